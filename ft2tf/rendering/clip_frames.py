"""Replacing the speech in one frame of a clip."""

import cv2
import numpy as np

from ft2tf.face import landmarks as mesh
from ft2tf.face.geometry import measure_lip_gap, measure_mouth_width
from ft2tf.face.mouth import compute_mouth_plane
from ft2tf.face.reference import FaceFrame
from ft2tf.model.network import FT2TFNetwork
from ft2tf.rendering.face_warper import FaceWarper
from ft2tf.rendering.flow import SkinArea
from ft2tf.rendering.idle_motion import IdleMotion
from ft2tf.rendering.mouth_renderer import MouthRenderer
from ft2tf.rendering.mouth_selection import MouthSelection
from ft2tf.rendering.occlusion import Occlusion
from ft2tf.rendering.reference_mouths import blend_mouths, map_points_to_plane
from ft2tf.rendering.skin import warp_skin

UNTRACKED_CHIN_MOTION = 0.2  # relative to its landmarks' motion, as measured by optical flow

_LIPS = mesh.get_moving_indices(mesh.LIPS)
_JAW = mesh.get_moving_indices(mesh.CHIN + mesh.BELOW_LIP + mesh.JAW_SIDES)
_CHIN = mesh.get_moving_indices(mesh.CHIN + mesh.BELOW_LIP)
_NO_IDLE_MOTION = IdleMotion.zeros(1)


class ClipFrameRenderer:
    """Holds no state between frames, so threads may share it."""

    def __init__(self, model: FT2TFNetwork, teeth_frame: FaceFrame, rest: np.ndarray, area: SkinArea) -> None:
        self._mouth, self._rest, self.area = MouthRenderer(model, teeth_frame, rest), rest, area

    def render_frame(
        self,
        frame: np.ndarray,
        source: FaceFrame,
        mouth: MouthSelection,
        articulation: np.ndarray,
        contrast: float,
        occlusion: Occlusion,
    ) -> None:
        """Fill `frame`, uint8 (H, W, 3), with `source` in the shape of `mouth`. `contrast` is its upper face's."""
        rest = self._rest
        points = _remove_speech_motion(source.shape, rest) + mouth.offsets
        if mouth.opacity == 1 and mouth.is_in_range:  # the two warps differ slightly, so they must not alternate
            warp_skin(frame, source, points, self.area)
        else:
            warper = FaceWarper(source, rest, is_photo=False, area=self.area)
            regions = warper.warp_frames(points[None], _NO_IDLE_MOTION, frame[None])
            if mouth.opacity < 1:
                self._mouth.draw_mouths(frame[None], regions, articulation[None], [source])
        plane = compute_mouth_plane(source.pose, rest)
        occluder = occlusion.compute_opacity(plane, frame)
        if mouth.opacity:
            targets = map_points_to_plane(source.pose, points, rest)
            blend_mouths(frame, plane, targets, contrast, mouth.sources, mouth.opacity, occluder)
        if occluder is not None:
            frame[:] = cv2.blendLinear(source.image, frame, occluder, 1 - occluder)


def select_teeth_frame(shapes: np.ndarray) -> int:
    """Return the frame likeliest to show the upper teeth: open and wide, with the upper lip raised."""
    openness = measure_lip_gap(shapes).clip(max=0.12) + measure_mouth_width(shapes) / 2
    return int((openness - shapes[:, mesh.LIP_CENTER, 1]).argmax())


def measure_own_offsets(shape: np.ndarray, rest: np.ndarray) -> np.ndarray:
    """Return the offsets (M, 3) with which a frame of this shape would be rendered unchanged."""
    return shape[mesh.MOVING] - _remove_speech_motion(shape, rest)


def _remove_speech_motion(shape: np.ndarray, rest: np.ndarray) -> np.ndarray:
    """Return a shape's moving points (M, 3) with the lips and jaw at rest."""
    points = shape[mesh.MOVING]
    offsets = points - rest[mesh.MOVING]
    points[_LIPS] -= offsets[_LIPS]
    points[_JAW, 1] -= offsets[_JAW, 1]  # x stays, since the tracked jaw follows the outline of a turned head
    points[_CHIN, 1] -= UNTRACKED_CHIN_MOTION * offsets[_CHIN, 1]
    return points
