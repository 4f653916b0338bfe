"""Rendered frames to output frames: another background, another size, or both."""

import weakref
from collections.abc import Iterable, Iterator
from functools import cached_property

import cv2
import numpy as np

from ft2tf.face.matting import MatteEstimator
from ft2tf.face.reference import FaceReference
from ft2tf.media.video_alpha import VideoAlpha
from ft2tf.model.configuration import FT2TFConfig
from ft2tf.rendering.framing import Framer, Placement, crop_to_cover, resize_image
from ft2tf.rendering.matte_warper import MatteWarper
from ft2tf.rendering.motion import FaceMotion
from ft2tf.rendering.resampling import sample_motion

PADDING_SIDE = 64  # pixels; a frame's padding is the image at this size, blurred
PADDING_BLUR = 3  # of those pixels

# A matte layer is uint8 (H, W, 4): what the old background adds to each pixel's color, and the person's alpha.
_photo_mattes: weakref.WeakKeyDictionary[FaceReference, tuple[np.ndarray, MatteWarper]] = weakref.WeakKeyDictionary()


class Compositor:
    """Holds the framing and the matte of one video, so it takes that video's frames in order."""

    def __init__(
        self, face: FaceReference, size: tuple[int, int] | None, background: np.ndarray | None, config: FT2TFConfig
    ) -> None:
        """`background` is an RGB image of any size, or a transparent RGBA one."""
        self._face, self._source = face, face.get_frame(0)
        # The `paper` preset repaints its last reference frame, and moves nothing.
        is_still = config.preset == "paper"
        self._still_index = config.select_reference_frames(len(face.initial_shapes))[-1] if is_still else None
        height, width = self._source.image.shape[:2]
        self._size, self._background = size or (width, height), background
        self._framer = Framer((width, height), self._size, is_cut_out=background is not None)
        self._estimator = MatteEstimator(self._source.networks)
        self._video_alpha = None if face.is_still else VideoAlpha(face.paths[0])

    def compose_frames(self, batches: Iterable[np.ndarray], motion: FaceMotion) -> Iterator[np.ndarray]:
        """Yield uint8 (T, h, w, 3), or RGBA for a transparent background, for each batch of `motion`'s frames."""
        start = motion.start
        for frames in batches:
            positions, start = np.arange(start, start + len(frames)), start + len(frames)
            indices = positions.tolist() if self._still_index is None else [self._still_index] * len(frames)
            images: Iterable[np.ndarray] = frames
            if self._background is not None:
                images = self._extract_foregrounds(frames, sample_motion([motion], positions), indices)
            output = np.empty((len(frames), *self._backdrop.shape), np.uint8)
            for index, image, frame in zip(indices, images, output, strict=True):
                self._draw_image(image, self._framer.place_image(self._face.get_pose(index)), frame)
            yield output

    @cached_property
    def _backdrop(self) -> np.ndarray:
        """What shows behind and around the image."""
        if self._background is None:
            width, height = (max(side * PADDING_SIDE // max(self._size), 1) for side in self._size)
            small = crop_to_cover(self._source.image, (width, height))
            return resize_image(cv2.GaussianBlur(small, (0, 0), PADDING_BLUR), self._size)
        return crop_to_cover(self._background, self._size)

    def _draw_image(self, image: np.ndarray, placement: Placement, frame: np.ndarray) -> None:
        """`image` is RGB, or premultiplied RGBA."""
        image, target = placement.resize_image(image), frame[placement.target]
        if target.shape != frame.shape:
            frame[:] = self._backdrop
        if image.shape[2] == 3:
            target[:] = image
        elif frame.shape[2] == 4:
            cv2.cvtColor(image, cv2.COLOR_mRGBA2RGBA, target)
        else:
            transparency = cv2.cvtColor(cv2.bitwise_not(cv2.extractChannel(image, 3)), cv2.COLOR_GRAY2RGB)
            visible = cv2.multiply(self._backdrop[placement.target], transparency, scale=1 / 255)
            cv2.add(visible, cv2.cvtColor(image, cv2.COLOR_RGBA2RGB), target)

    def _extract_foregrounds(self, frames: np.ndarray, motion: FaceMotion, indices: list[int]) -> Iterator[np.ndarray]:
        """Yield premultiplied RGBA. A photo is matted once, so its matte cannot flicker."""
        if self._video_alpha is None:
            layer, warper = self._get_photo_matte()
            layers = warper.warp_layer(motion) if self._still_index is None else [layer] * len(frames)
            yield from map(_remove_background, frames, layers, strict=True)
            return
        for index, frame in zip(indices, frames, strict=True):
            if (alpha := self._video_alpha.get_alpha(self._face.get_source_index(index))) is not None:
                yield _remove_background(frame, _make_white_layer(alpha))
            else:
                pose = self._face.get_pose(index)
                yield self._estimator.extract_foreground(frame, [self._face.rest @ pose[:, :3].T + pose[:, 3]])

    def _get_photo_matte(self) -> tuple[np.ndarray, MatteWarper]:
        face, source = self._face, self._source
        if face not in _photo_mattes:
            if face.alpha is not None:
                layer = _make_white_layer(face.alpha)
            else:
                layer = self._estimator.extract_foreground(source.image, [source.landmarks, *source.bystanders])
                layer[..., :3] = cv2.subtract(source.image, layer[..., :3])
            _photo_mattes[face] = layer, MatteWarper(source, face.rest, layer)
        return _photo_mattes[face]


def _make_white_layer(alpha: np.ndarray) -> np.ndarray:
    """Return the matte layer of a source with its own alpha, which is read as lying on white."""
    return cv2.merge([cv2.bitwise_not(alpha)] * 3 + [alpha])


def _remove_background(frame: np.ndarray, layer: np.ndarray) -> np.ndarray:
    """Return premultiplied RGBA, whose colors never exceed its alpha."""
    alpha = cv2.extractChannel(layer, 3)
    foreground = cv2.cvtColor(cv2.subtract(frame, cv2.cvtColor(layer, cv2.COLOR_RGBA2RGB)), cv2.COLOR_RGB2RGBA)
    return cv2.min(foreground, cv2.merge([alpha] * 4))
