"""Redrawing the lower face in the source's frames."""

from collections.abc import Generator, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace

import cv2
import numpy as np
import torch

from ft2tf.dubbing.motion import MotionSampler
from ft2tf.dubbing.segments import Segment, TrackedFace, shift_pose
from ft2tf.dubbing.source import SourceFrame
from ft2tf.dubbing.span import Span
from ft2tf.face import landmarks as mesh
from ft2tf.face.geometry import measure_eye_span, measure_head_angles, project_points
from ft2tf.media.label import draw_label
from ft2tf.media.planes import FramePlanes
from ft2tf.model.network import FT2TFNetwork
from ft2tf.rendering.clip_frames import ClipFrameRenderer, measure_own_offsets
from ft2tf.rendering.flow import SkinArea
from ft2tf.rendering.mouth_selection import MouthSelection
from ft2tf.threads import limit_to_one_thread

CROSSFADE_SECONDS = 0.1
YAW_LIMITS = (0.65, 0.85)  # radians at which the new mouth starts to fade out, and at which it is gone
SKIN_TOP, SKIN_BELOW_CHIN, SKIN_RADIUS = 0.1, 0.45, 1.05  # eye spans; the skin that moves starts below the eyes
REGION_MARGIN = 0.1  # eye spans around that skin
THREAD_COUNT, QUEUED_FRAMES = 2, 4


@dataclass(frozen=True, eq=False)
class _Edit:
    """All that is needed to redraw one frame, in any order."""

    renderer: ClipFrameRenderer
    face: TrackedFace
    mouth: MouthSelection
    articulation: np.ndarray
    weight: float  # of the new speech, against the source's


class FrameDubber:
    """Holds one dub's state."""

    def __init__(
        self, model: FT2TFNetwork, span: Span, segments: Iterator[Segment], motion: MotionSampler, label: str | None
    ) -> None:
        self._model, self._span, self._segments, self._motion, self._label = model, span, segments, motion, label
        self._segment = Segment(-np.inf)
        self._renderer: ClipFrameRenderer | None = None
        self._attention_weights: np.ndarray | None = None
        self._was_dubbed = True
        self.undubbed_spans: list[tuple[float, float]] = []
        self.dubbed_count = 0

    def dub_frames(self, frames: Iterable[SourceFrame]) -> Generator[SourceFrame]:
        """Edit the video's frames in place, and yield them in order."""
        with ThreadPoolExecutor(THREAD_COUNT, "ft2tf-dub") as executor:
            tasks = ((frame, self._plan_frame(frame)) for frame in frames)
            yield from executor.map(lambda task: self._draw_frame(*task), tasks, buffersize=QUEUED_FRAMES)

    def _plan_frame(self, frame: SourceFrame) -> _Edit | None:
        if not self._span.start <= frame.time < self._span.end:
            return None
        while self._segment.end_time < frame.time and (segment := next(self._segments, None)):
            self._segment, self._renderer, self._attention_weights = segment, None, None
        face = self._segment.faces.get(frame.time)
        frontality = 0 if face is None else np.interp(abs(measure_head_angles(face.pose)[1]), YAW_LIMITS, (1, 0))
        was_dubbed, self._was_dubbed = self._was_dubbed, bool(frontality)
        if face is None or not frontality:
            start = frame.interval[0] if was_dubbed else self.undubbed_spans.pop()[0]
            self.undubbed_spans.append((start, frame.interval[1]))
            return None
        self.dubbed_count += 1
        weight = float(frontality * self._span.compute_weights(np.array(frame.time), CROSSFADE_SECONDS))
        return self._plan_face(face, frame.time, weight)

    @torch.inference_mode()
    @limit_to_one_thread()
    def _plan_face(self, face: TrackedFace, time: float, weight: float) -> _Edit:
        appearance = face.appearance
        rest, mouths = appearance.rest, appearance.mouths
        if self._renderer is None:
            self._renderer = ClipFrameRenderer(self._model, appearance.teeth_frame, rest, _compute_skin_area(rest))
        offsets, articulation = self._motion.sample_motion(time)
        offsets = mouths.calibration.calibrate_offsets(offsets) if mouths else offsets
        if weight < 1:  # the shapes are mixed as well as the pixels, so that a crossfade does not show two mouths
            offsets = weight * offsets + (1 - weight) * measure_own_offsets(face.shape, rest)
        mouth = MouthSelection(offsets, [], 0)
        if mouths:
            [mouth], self._attention_weights = mouths.select_mouths(
                offsets[None], face.pose[None], self._attention_weights
            )
        return _Edit(self._renderer, face, mouth, articulation, weight)

    def _draw_frame(self, frame: SourceFrame, edit: _Edit | None) -> SourceFrame:
        if edit:
            _draw_face(frame.planes, edit)
        if self._label:
            region = frame.planes.read_region()
            image = region.image.copy()
            draw_label(image[None], self._label)
            frame.planes.write_region(region, image)
        return frame


@torch.inference_mode()
@limit_to_one_thread()
def _draw_face(planes: FramePlanes, edit: _Edit) -> None:
    face = edit.face
    points = project_points(face.pose, np.vstack([edit.renderer.area.rim, face.shape[mesh.BROWS]]))
    margin = REGION_MARGIN * measure_eye_span(face.pose)
    region = planes.read_region(np.vstack([points - margin, points + margin]))
    pose, image = shift_pose(face.pose, -region.corner), np.empty_like(region.image)
    source = replace(face.appearance.teeth_frame, image=region.image, pose=pose, shape=face.shape)
    edit.renderer.render_frame(image, source, edit.mouth, edit.articulation, face.contrast, face.occlusion)
    if (opacity := 2 * edit.weight) < 1:
        image = cv2.addWeighted(image, opacity, region.image, 1 - opacity, 0)
    planes.write_region(region, image)


def _compute_skin_area(rest: np.ndarray) -> SkinArea:
    bottom = float(rest[mesh.CHIN, 1].max()) + SKIN_BELOW_CHIN
    return SkinArea((SKIN_TOP + bottom) / 2, (SKIN_RADIUS, (bottom - SKIN_TOP) / 2))
