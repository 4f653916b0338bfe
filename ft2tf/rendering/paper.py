"""The `paper` preset's renderer: it decodes 96 px faces, and blends them into the last reference frame."""

from collections.abc import Iterator
from dataclasses import dataclass

import cv2
import numpy as np

from ft2tf.face.crops import crop_face, get_face_transform
from ft2tf.face.reference import FaceFrame
from ft2tf.model.fast import FastDecoder
from ft2tf.model.visual import VisualFeatures
from ft2tf.rendering.motion import FaceMotion
from ft2tf.units import CLIP_FRAMES, FACE_SIZE

FEATHER = 8  # crop pixels over which a generated face fades out
CHANGE_BLUR = 1.5  # crop pixels
FULL_CHANGE = 10  # gray levels; a pixel that changes this much keeps none of the image's fine detail


class FaceBlender:
    """Adds to an image what a generated face changes in its crop.

    Pasting the face itself would show as a blurred box. This way, unchanged areas keep their pixels.
    """

    def __init__(self, source: FaceFrame) -> None:
        self._image, self._crop = source.image, crop_face(source.image, source.pose).astype(np.float32)
        to_image = get_face_transform(source.pose)
        corners = np.array([[x, y, 1] for x in (0, FACE_SIZE) for y in (0, FACE_SIZE)]) @ to_image.T
        limits = np.stack([np.floor(corners.min(0)), np.ceil(corners.max(0))]).clip(0, source.image.shape[1::-1])
        (left, top), (right, bottom) = limits.astype(int).tolist()
        self._region, self._size = np.s_[top:bottom, left:right], (right - left, bottom - top)
        self._to_region = to_image - [[0, 0, left], [0, 0, top]]
        self._detail = source.image[self._region] - self._warp_to_region(self._crop)
        ramp = np.sin(np.pi / 2 * ((np.arange(FACE_SIZE, dtype=np.float32) - 1) / FEATHER).clip(0, 1)) ** 2
        self._fade = np.outer(ramp * ramp[::-1], ramp * ramp[::-1])[..., None]

    def __call__(self, faces: np.ndarray) -> np.ndarray:
        """Faces, float32 (T, 96, 96, 3) in 0..255, to frames, uint8 (T, H, W, 3)."""
        frames = np.repeat(self._image[None], len(faces), axis=0)
        for frame, change in zip(frames, (faces - self._crop) * self._fade, strict=True):
            magnitude = cv2.GaussianBlur(np.abs(change), (0, 0), CHANGE_BLUR).mean(2, keepdims=True)
            detail_loss = (magnitude / FULL_CHANGE).clip(0, 1) * self._fade
            lost_detail = cv2.multiply(self._detail, cv2.merge([self._warp_to_region(detail_loss)] * 3))
            frame[self._region] = cv2.add(
                frame[self._region], self._warp_to_region(change) - lost_detail, dtype=cv2.CV_8U
            )
        return frames

    def _warp_to_region(self, crop: np.ndarray) -> np.ndarray:
        return cv2.warpAffine(crop, self._to_region, self._size, borderMode=cv2.BORDER_REPLICATE)


@dataclass(frozen=True)
class PaperRenderer:
    decoder: FastDecoder
    visual: VisualFeatures
    blender: FaceBlender | None  # None to yield the decoder's own 96 px faces
    mouth_memory: None = None

    def render_frames(self, motion: FaceMotion) -> Iterator[np.ndarray]:
        skips = self.decoder.compute_skips(self.visual, motion.fusion.emotion_features)
        for features in motion.fusion.speech_features.split(CLIP_FRAMES, dim=1):
            faces = self.decoder(features, skips)[0].permute(0, 2, 3, 1).mul(255).contiguous().cpu().numpy()
            yield self.blender(faces) if self.blender else faces.round().astype(np.uint8)
