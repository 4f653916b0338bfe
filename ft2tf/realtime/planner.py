"""Planning a live session's frames ahead of its clock, and discarding those that new input replaces.

A frame costs less than half as much in a batch as alone, so batches are planned and rendered before they are read.
"""

from collections import deque
from concurrent.futures import Future
from dataclasses import dataclass, field, replace

import cv2
import numpy as np

from ft2tf.media.label import draw_label
from ft2tf.realtime.audio_segment import AudioSegment
from ft2tf.realtime.span import SpanEncoder, SpeechSpan
from ft2tf.realtime.speech_queue import Segment, SpeechQueue, UtteranceEnd
from ft2tf.rendering.motion import FaceMotion, MotionPredictor
from ft2tf.session import GenerationSession

MAX_BATCH_FRAMES = 12
MAX_IDLE_BATCH_FRAMES = 6  # fewer, since speech discards them
REFILL_FRAMES = 7  # planned frames at or below which the next batch is planned


@dataclass(frozen=True, eq=False)
class Batch:
    span: SpeechSpan
    segment: Segment | None  # None for idle frames
    motion: FaceMotion
    initial_state: MotionPredictor
    next_frame_weight: float  # of the reference clip's next frame, where the loop is between two
    images: Future[list[np.ndarray]] = field(default_factory=Future)

    @property
    def is_speech(self) -> bool:
        return not isinstance(self.segment, UtteranceEnd | None)


class FramePlanner:
    """The caller holds a lock, except for `render_batch`. Idle frames are only ever planned after all others."""

    def __init__(
        self,
        generation: GenerationSession,
        queue: SpeechQueue,
        encoder: SpanEncoder,
        loop_positions: np.ndarray | None,
        label: str | None,
    ) -> None:
        self._generation, self._queue, self._encoder = generation, queue, encoder
        self._loop_positions, self._label = loop_positions, label
        self.batches_per_refill = 1 if loop_positions is None else MAX_BATCH_FRAMES
        self._frames: deque[tuple[Batch, int]] = deque()  # planned, with the index in their batch
        self._read_count, self._batch_size = 0, 1
        self._last_segment: Segment | None = None  # of the last planned frame
        self._last_speech: Segment | None = None  # the same, or None if that frame is silent
        self._is_continuous = True

    def pop_frame(self) -> tuple[Batch, int, bool]:
        """Return the next frame's batch, its index there, and whether the caller has to render that batch."""
        self._queue.advance_clock(is_needed=not self._frames or self._frames[0][0].segment is None)
        segment = self._queue.get_first_segment() if self._last_segment is None or not self._frames else None
        is_ready = segment is not None and segment.is_ready()
        if is_ready and self._last_segment is None:
            self.discard_frames(sum(batch.segment is not None for batch, _ in self._frames))
        if is_new := not self._frames:
            if is_ready:
                self._plan_batch(segment, self._batch_size)
            else:  # audio that is waiting for its lookahead is likely to be ready for the next frame
                self._plan_batch(None, 1 if isinstance(segment, AudioSegment) else self._batch_size)
        self._read_count += 1
        return *self._frames.popleft(), is_new

    @property
    def planned_count(self) -> int:
        return len(self._frames)

    @property
    def needs_refill(self) -> bool:
        return len(self._frames) <= REFILL_FRAMES

    def plan_ahead(self) -> Batch | None:
        """Plan the next batch, unless enough frames are planned or the input is too incomplete to tell."""
        if not self.needs_refill:
            return None
        segment, is_idle = self._queue.get_first_segment(), self._last_segment is None
        if segment is None:
            return self._plan_batch(None, self._batch_size)
        if not is_idle and segment.is_ready(self._batch_size if len(self._frames) > 1 else 1):
            return self._plan_batch(segment, self._batch_size)
        if isinstance(segment, AudioSegment) or segment.is_ready():
            return None  # only `pop_frame` decides on an underrun or a start
        return self._plan_batch(None, self._batch_size)

    def discard_speech(self) -> None:
        if not self._frames or self._frames[0][0].segment is not None:
            self.discard_frames(0)

    def discard_frames(self, kept_count: int) -> None:
        """Drop the planned frames after the first `kept_count`, and return the predictor to that point."""
        if kept_count < len(self._frames):
            batch, index = self._frames[kept_count]
            self._generation.predictor = predictor = batch.initial_state.copy_state()
            if index:
                played = batch.span[:index]
                predictor.predict_motion(played.chunk, played.inputs)
        while len(self._frames) > kept_count:
            self._frames.pop()
        self._last_segment = self._frames[-1][0].segment if self._frames else None
        self._batch_size, self._is_continuous = max(kept_count, 1), False  # a small batch is ready sooner

    def render_batch(self, batch: Batch) -> None:
        try:
            images = self._render_images(batch, batch.motion)
            if weight := batch.next_frame_weight:
                (next_image,) = self._render_images(batch, replace(batch.motion, start=batch.motion.start + 1))
                images = [cv2.addWeighted(images[0], 1 - weight, next_image, weight, 0)]
            for image in images if self._label else ():
                draw_label(image[None], str(self._label))
            batch.images.set_result(images)
        except BaseException as error:  # raised again in the reader
            batch.images.set_exception(error)

    def _render_images(self, batch: Batch, motion: FaceMotion) -> list[np.ndarray]:
        return [image for clip in self._generation.render_clips(batch.span.chunk, motion) for image in clip.frames]

    def _plan_batch(self, segment: Segment | None, max_frames: int) -> Batch:
        predictor, position = self._generation.predictor, 0.0
        if self._loop_positions is not None:  # a clip's frames share no work, and its turns need single frames
            position = float(self._loop_positions.take(self._read_count + len(self._frames), mode="wrap"))
            predictor.seek_frame(int(position))
            max_frames = 1
        idle_count = min(max_frames, MAX_IDLE_BATCH_FRAMES)
        span = segment.read_span(max_frames) if segment else self._encoder.encode_silence(idle_count)
        speech = None if isinstance(segment, UtteranceEnd) else segment
        if speech is not self._last_speech or not self._is_continuous:
            predictor.start_transition()
        initial_state = predictor.copy_state()
        batch = Batch(span, segment, predictor.predict_motion(span.chunk, span.inputs), initial_state, position % 1)
        self._frames += ((batch, index) for index in range(len(span)))
        self._last_segment, self._last_speech, self._is_continuous = segment, speech, True
        self._batch_size = min(2 * self._batch_size, MAX_BATCH_FRAMES)
        return batch
