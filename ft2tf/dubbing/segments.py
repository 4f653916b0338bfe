"""Tracking the person ahead of the renderer, a few seconds at a time, and collecting their mouths."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from itertools import batched, chain, islice, repeat, takewhile
from typing import cast

import numpy as np

from ft2tf.dubbing.source import SourceVideo
from ft2tf.dubbing.span import Span
from ft2tf.face import landmarks as mesh
from ft2tf.face.geometry import estimate_rest_shape, measure_bounds, remove_pose, separate_pose
from ft2tf.face.reference import FaceFrame
from ft2tf.face.tracking import WARMUP_FRAMES, FaceTracker
from ft2tf.face.trajectory import find_cuts, smooth_landmarks
from ft2tf.model.mouth_attention import MouthAttention
from ft2tf.prefetch import prefetch
from ft2tf.rendering.clip_frames import select_teeth_frame
from ft2tf.rendering.mouth_selection import MouthIndex, select_clear_mouths
from ft2tf.rendering.occlusion import Occlusion, detect_occlusions
from ft2tf.rendering.reference_mouths import ReferenceMouth
from ft2tf.threads import limit_to_one_thread

SEGMENT_FRAMES, SEGMENT_BYTES = 250, 200 * 2**20  # the limits of one segment, and of its face crops
CONTEXT_SECONDS = 8  # a shorter span takes mouths from the footage around it
BLOCK_FRAMES = 3  # decoded per prefetch step
CROP_POINTS, CROP_MARGIN = mesh.EYE_CORNERS + mesh.BROWS + mesh.CHIN + mesh.LIPS, 0.2  # in heights of those points


@dataclass(frozen=True, eq=False)
class Appearance:
    """What the frames of one segment share."""

    rest: np.ndarray  # (478, 3), the same for the whole video
    mouths: MouthIndex | None  # None if the model has no mouth attention
    teeth_frame: FaceFrame


@dataclass(frozen=True, eq=False)
class TrackedFace:
    """The person in one frame."""

    pose: np.ndarray  # (3, 4), in the image of the whole frame
    shape: np.ndarray  # (478, 3), not smoothed, so that it fits the pixels
    contrast: float
    occlusion: Occlusion
    appearance: Appearance


@dataclass(frozen=True, eq=False)
class Segment:
    end_time: float  # of its last frame
    faces: dict[float, TrackedFace] = field(default_factory=dict)  # by the frame's time


@dataclass(frozen=True, eq=False)
class _FaceCrop:
    image: np.ndarray
    corner: np.ndarray  # (2,), in the whole frame
    landmarks: np.ndarray  # in the whole frame


type _Sample = tuple[float, _FaceCrop | None]  # with the frame's time


class SegmentReader:
    """Iterates over consecutive segments that cover a span. Another thread starts on the first one at once."""

    def __init__(
        self,
        source: SourceVideo,
        pixel_format: str,
        span: Span,
        tracker: FaceTracker,
        attention: MouthAttention | None,
    ) -> None:
        self._source, self._pixel_format, self._tracker, self._attention = source, pixel_format, tracker, attention
        self._rest: np.ndarray | None = None
        self._kept_mouths: MouthIndex | None = None  # from the latest segment with the widest range of speech
        self._is_closed = False
        # One lasting thread reuses its own heap. With `prefetch`, each segment could leave its memory in another.
        self._executor, segments = ThreadPoolExecutor(1, "ft2tf-tracker"), self._generate_segments(span)
        results = self._executor.map(next, repeat(segments), repeat(None), buffersize=1)
        self.segments = cast("Iterator[Segment]", takewhile(bool, results))

    def close(self) -> None:
        self._is_closed = True
        self._executor.shutdown(cancel_futures=True)

    def _generate_segments(self, span: Span) -> Iterator[Segment]:
        margin = max(CONTEXT_SECONDS - span.duration, 0)
        start = max(min(span.start - margin / 2, span.video_duration - CONTEXT_SECONDS), 0)
        if start < span.start:  # the person is selected in the span, since the footage before may show another
            crops = filter(None, (crop for _, crop in self._track_frames(span.start, span.end)))
            if not sum(1 for _ in islice(crops, WARMUP_FRAMES)):
                return
            self._tracker.mark_cut()
        samples = self._track_frames(start, max(start + CONTEXT_SECONDS, span.end))
        while (group := _take_segment(samples)) and not self._is_closed:
            end_time, crops_by_time = group[-1][0], {time: crop for time, crop in group if crop}
            faces = self._analyze_crops(list(crops_by_time.values())) if crops_by_time else []
            segment = Segment(end_time, dict(zip(crops_by_time, faces, strict=True)))
            del group, crops_by_time  # the crops are the largest part of the memory
            yield segment

    def _track_frames(self, start: float, end: float) -> Iterator[_Sample]:
        frames = self._source.read_frames(self._pixel_format, start)
        needed = takewhile(lambda frame: frame.interval[0] < end and not self._is_closed, frames)
        images = ((frame.time, frame.planes.read_region().image) for frame in needed)
        for time, image in chain.from_iterable(prefetch(batched(images, BLOCK_FRAMES, strict=False))):
            landmarks = self._tracker.track_frame(image).landmarks
            yield time, None if landmarks is None else _crop_face(image, landmarks)

    @limit_to_one_thread()
    def _analyze_crops(self, crops: list[_FaceCrop]) -> list[TrackedFace]:
        landmarks = np.array([crop.landmarks for crop in crops])
        if self._rest is None:
            self._rest = estimate_rest_shape(separate_pose(landmarks)[1])
        poses = separate_pose(smooth_landmarks(landmarks), self._rest)[0]
        shapes = remove_pose(poses, landmarks)
        frames = [
            FaceFrame(crop.image, shift_pose(pose, -crop.corner), shape, (), self._tracker.networks, index)
            for index, (crop, pose, shape) in enumerate(zip(crops, poses, shapes, strict=True))
        ]
        mouths = [ReferenceMouth.from_frame(frame, self._rest, max_eye_span=np.inf) for frame in frames]
        shots = np.split(np.arange(len(mouths)), find_cuts(landmarks))
        occlusions = [each for shot in shots for each in detect_occlusions([mouths[index].patch for index in shot])]
        clear_mouths = select_clear_mouths(mouths, occlusions)
        teeth_index = clear_mouths[select_teeth_frame(shapes[[mouth.index for mouth in clear_mouths]])].index
        appearance = Appearance(self._rest, self._index_mouths(clear_mouths), frames[teeth_index])
        return [
            TrackedFace(pose, shape, mouth.patch.contrast, occlusion, appearance)
            for pose, shape, mouth, occlusion in zip(poses, shapes, mouths, occlusions, strict=True)
        ]

    def _index_mouths(self, mouths: list[ReferenceMouth]) -> MouthIndex | None:
        """Add earlier mouths to a segment's own, since it may be short, or the person silent in it."""
        if self._attention is None:
            return None
        own, kept = MouthIndex(self._attention, mouths), self._kept_mouths
        if kept is None or (
            own.calibration.coverage >= kept.calibration.coverage and 2 * len(mouths) > len(kept.mouths)
        ):
            self._kept_mouths = own
        return own if kept is None else MouthIndex(self._attention, kept.mouths + mouths)


def shift_pose(pose: np.ndarray, shift: np.ndarray) -> np.ndarray:
    """Return a pose (3, 4) that is translated by `shift` (2,), in pixels."""
    shifted = pose.copy()
    shifted[:2, 3] += shift
    return shifted


def _crop_face(image: np.ndarray, landmarks: np.ndarray) -> _FaceCrop:
    low, high = measure_bounds(landmarks[CROP_POINTS])
    margin = CROP_MARGIN * (high - low).max()
    (left, top), (right, bottom) = np.array([low - margin, high + margin]).astype(int).clip(0)
    return _FaceCrop(image[top:bottom, left:right].copy(), np.array([left, top]), landmarks)


def _take_segment(samples: Iterator[_Sample]) -> list[_Sample]:
    group, byte_count = [], 0
    for time, crop in samples:
        group.append((time, crop))
        byte_count += crop.image.nbytes if crop else 0
        if len(group) == SEGMENT_FRAMES or byte_count > SEGMENT_BYTES:
            break
    return group
