"""Text fragments, synthesized on a background thread a few clauses ahead of playback."""

import atexit
import logging
import threading
from collections import deque
from collections.abc import Callable, Iterator

import numpy as np

from ft2tf.errors import FT2TFError
from ft2tf.media.audio import MonoConverter
from ft2tf.options import EMPTY_TEXT_MESSAGE, GenerationOptions
from ft2tf.prefetch import JOIN_TIMEOUT_SECONDS
from ft2tf.realtime.span import SpanEncoder, SpeechSpan
from ft2tf.speech.chunk import SpeechChunk
from ft2tf.text.clauses import CLOSERS, SENTENCE_MARKS
from ft2tf.units import FPS

MAX_BUFFERED_CLAUSES = 3
SENTENCE_TIMEOUT_SECONDS = 0.25  # without another fragment, after which a final "." is not a decimal point
SKIPPED_LEAD_FRAMES = 3  # of the silence before the first word; the transition from idle replaces them

_logger = logging.getLogger(__name__)


class TextSegment:
    """Consecutive fragments. It shares its synthesizer's condition variable."""

    def __init__(self, condition: threading.Condition) -> None:
        self._condition = condition
        self.characters: deque[str] = deque()  # not yet synthesized
        self.spans: deque[SpeechSpan] = deque()
        self.is_open, self.is_synthesized = True, False
        self.error: Exception | None = None

    @property
    def is_exhausted(self) -> bool:
        return self.is_synthesized and not self.spans and not self.error

    def push_text(self, text: str) -> None:
        with self._condition:
            self.characters += text
            self._condition.notify_all()

    def finish_input(self) -> None:
        with self._condition:
            self.is_open = False
            self._condition.notify_all()

    def advance_clock(self, is_needed: bool) -> None:
        """Raise the synthesizer's error, once, when playback reaches it."""
        if is_needed and not self.spans and (error := self.error):
            self.error = None
            raise error

    def is_ready(self, frame_count: int = 1) -> bool:
        return bool(self.spans)

    def read_span(self, max_frames: int) -> SpeechSpan:
        with self._condition:
            span = self.spans.popleft()
            if len(span) > max_frames:
                self.spans.appendleft(span[max_frames:])
            self._condition.notify_all()
        return span[:max_frames]


class Synthesizer:
    """Synthesizes one session's segments in order, on at most one thread, which ends when none is left."""

    def __init__(self, encoder: SpanEncoder, options: GenerationOptions) -> None:
        self._encoder, self._options = encoder, options
        self._condition = threading.Condition()
        self._segments: deque[TextSegment] = deque()  # those that are not cancelled or exhausted
        self._thread: threading.Thread | None = None
        self.report_error: Callable[[str], object] = _logger.warning

    def create_segment(self) -> TextSegment:
        with self._condition:
            self._segments = deque(segment for segment in self._segments if not segment.is_exhausted)
            self._segments.append(segment := TextSegment(self._condition))
            if self._thread is None:
                # Not an executor: Python would join it at exit, while it waits for a fragment.
                self._thread = threading.Thread(target=self._synthesize_segments, name="ft2tf-voice", daemon=True)
                atexit.register(self._stop_thread)
                self._thread.start()
        return segment

    def cancel_segments(self) -> None:
        with self._condition:
            self._segments.clear()
            self._condition.notify_all()

    def _stop_thread(self) -> None:
        """A thread that is inside a native library at interpreter shutdown can abort the process."""
        self.cancel_segments()
        if thread := self._thread:
            thread.join(JOIN_TIMEOUT_SECONDS)

    def _synthesize_segments(self) -> None:
        while True:
            with self._condition:
                if (segment := next((each for each in self._segments if not each.is_synthesized), None)) is None:
                    self._thread = None
                    return atexit.unregister(self._stop_thread)
            try:
                self._synthesize_segment(segment)
            except _CancelledError:
                pass
            except FT2TFError as error:  # a reply that cannot be spoken must not end the video
                if str(error) != EMPTY_TEXT_MESSAGE:
                    self.report_error(f"The rest of a text was skipped: {error}")
            except Exception as error:
                segment.error = error
            segment.is_open, segment.is_synthesized = False, True

    def _synthesize_segment(self, segment: TextSegment) -> None:
        chunks = self._encoder.processor.generate_chunks(self._read_characters(segment), self._options)
        for index, chunk in enumerate(chunks):
            span = self._encoder.encode_chunk(chunk, self._resample_chunk(chunk), chunk.frame_count / FPS)
            is_skipped = index == 0 and len(span) > SKIPPED_LEAD_FRAMES and not span.audio[:SKIPPED_LEAD_FRAMES].any()
            with self._condition:
                segment.spans.append(span[SKIPPED_LEAD_FRAMES:] if is_skipped else span)
                self._wait_until(
                    segment, lambda: sum(len(each.spans) for each in self._segments) < MAX_BUFFERED_CLAUSES
                )

    def _read_characters(self, segment: TextSegment) -> Iterator[str]:
        """The clause splitter needs the character after a sentence, so a pause after one stands for a space."""
        ends_sentence = False
        while True:
            with self._condition:
                timeout = SENTENCE_TIMEOUT_SECONDS if ends_sentence else None
                self._wait_until(segment, lambda: bool(segment.characters) or not segment.is_open, timeout)
                if not segment.characters and not segment.is_open:
                    return
                character = segment.characters.popleft() if segment.characters else " "
            ends_sentence = character in SENTENCE_MARKS or (ends_sentence and character in CLOSERS)
            yield character

    def _wait_until(self, segment: TextSegment, predicate: Callable[[], bool], timeout: float | None = None) -> None:
        self._condition.wait_for(lambda: predicate() or segment not in self._segments, timeout)
        if segment not in self._segments:
            raise _CancelledError

    def _resample_chunk(self, chunk: SpeechChunk) -> np.ndarray:
        if chunk.samples is None or chunk.sample_rate is None:
            return np.empty(0, np.float32)
        converter = MonoConverter(chunk.sample_rate, self._encoder.sample_rate)
        return np.concatenate([converter.push(chunk.samples), converter.finish()])


class _CancelledError(Exception):
    """Unwinds the front end of a segment that was interrupted."""
