"""The `live` preset's renderer: it warps the reference's own pixels, and synthesizes only the mouth's interior."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from ft2tf.face import landmarks as mesh
from ft2tf.face.reference import FaceReference
from ft2tf.model.network import FT2TFNetwork
from ft2tf.model.visual import VisualFeatures
from ft2tf.rendering.clip_frames import ClipFrameRenderer, select_teeth_frame
from ft2tf.rendering.face_warper import FaceWarper
from ft2tf.rendering.flow import WHOLE_FACE
from ft2tf.rendering.motion import FaceMotion
from ft2tf.rendering.mouth_renderer import MouthRenderer
from ft2tf.rendering.mouth_selection import MouthMemory, MouthSelection
from ft2tf.rendering.occlusion import Occlusion
from ft2tf.rendering.reference_mouths import blend_mouths, map_points_to_plane
from ft2tf.rendering.smile import estimate_smile_offsets
from ft2tf.threads import limit_to_one_thread
from ft2tf.units import CLIP_FRAMES

_BROWS = mesh.get_moving_indices(mesh.BROWS)


class LiveRenderer:
    def __init__(self, model: FT2TFNetwork, visual: VisualFeatures, face: FaceReference) -> None:
        self.visual, self._face = visual, face
        first_frame = face.get_frame(0)
        self._image_shape = first_frame.image.shape
        attention = None if face.is_single_photo else model.mouth_attention
        self.mouth_memory = MouthMemory(attention, face) if attention else None
        teeth_frame = face.get_frame(select_teeth_frame(face.initial_shapes))
        if not face.is_still:
            self._clip_renderer = ClipFrameRenderer(model, teeth_frame, face.rest, WHOLE_FACE)
            return
        if not face.is_single_photo:
            photos = list(face.read_samples(1))
            teeth_frame = photos[select_teeth_frame(np.stack([photo.shape for photo in photos]))]
        self._mouth = MouthRenderer(model, teeth_frame, face.rest)
        self._photo_warper = FaceWarper(first_frame, face.rest, is_photo=True)

    def render_frames(self, motion: FaceMotion) -> Iterator[np.ndarray]:
        offsets = (
            np.stack([mouth.offsets for mouth in motion.mouths]) if motion.mouths else motion.speech + motion.expression
        )
        offsets[:, _BROWS, 1] -= motion.idle.brows[:, None]
        draw_frames = self._draw_photo_frames if self._face.is_still else self._draw_clip_frames
        for start in range(0, len(offsets), CLIP_FRAMES):
            batch = slice(start, start + CLIP_FRAMES)
            frames = np.empty((len(offsets[batch]), *self._image_shape), np.uint8)
            with limit_to_one_thread():
                draw_frames(frames, motion, batch, offsets[batch])
            yield frames

    def _draw_photo_frames(self, frames: np.ndarray, motion: FaceMotion, batch: slice, offsets: np.ndarray) -> None:
        rest, controls, mouths = self._face.rest, motion.controls[batch], motion.mouths[batch]
        points = rest[mesh.MOVING] + offsets
        regions = self._photo_warper.warp_frames(points, motion.idle[batch], frames, controls)
        if not mouths or self.mouth_memory is None:
            self._mouth.draw_mouths(frames, regions, motion.articulation[batch])
            return
        source = self._face.get_frame(0)
        uncovered = [None if mouth.opacity == 1 else region for mouth, region in zip(mouths, regions, strict=True)]
        self._mouth.draw_mouths(frames, uncovered, motion.articulation[batch], [source] * len(frames))
        points = points - controls.relaxation[:, None, None] * estimate_smile_offsets(rest)  # as the warper does
        contrast = self.mouth_memory.inspect_frame(source)[0]
        for frame, frame_points, region, mouth in zip(frames, points, regions, mouths, strict=True):
            if region and mouth.opacity:
                targets = map_points_to_plane(source.pose, frame_points, rest)
                blend_mouths(frame, region.plane, targets, contrast, mouth.sources, mouth.opacity, None)

    def _draw_clip_frames(self, frames: np.ndarray, motion: FaceMotion, batch: slice, offsets: np.ndarray) -> None:
        for index, (frame, frame_offsets) in enumerate(zip(frames, offsets, strict=True), batch.start):
            source = self._face.get_frame(motion.start + index)
            mouth, contrast, occlusion = MouthSelection(frame_offsets, [], 0), 0.0, Occlusion()
            if motion.mouths and self.mouth_memory:
                mouth = replace(motion.mouths[index], offsets=frame_offsets)
                contrast, occlusion = self.mouth_memory.inspect_frame(source)
            self._clip_renderer.render_frame(frame, source, mouth, motion.articulation[index], contrast, occlusion)
