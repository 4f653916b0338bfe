"""The bounded queue of a live session's input."""

from collections import deque

import numpy as np

from ft2tf.errors import FT2TFError
from ft2tf.media.pcm import convert_to_float
from ft2tf.options import GenerationOptions
from ft2tf.realtime.audio_segment import AudioSegment
from ft2tf.realtime.span import SpanEncoder, SpeechSpan
from ft2tf.realtime.text_segment import Synthesizer, TextSegment
from ft2tf.units import FPS

MAX_QUEUED_SECONDS = 120  # of audio
MAX_BUFFER_SECONDS = 2
MAX_QUEUED_CHARACTERS = 10_000
MAX_QUEUED_SEGMENTS = 1000  # each utterance takes two, and each change of format within it one


class BufferFullError(FT2TFError):
    """A push would exceed a queue's limit, so none of it was queued. It can succeed once more frames are read."""


class UtteranceEnd:
    """The silent frame that follows a flushed utterance."""

    def __init__(self, encoder: SpanEncoder) -> None:
        self._encoder, self.is_exhausted = encoder, False

    def advance_clock(self, is_needed: bool) -> None:
        """It has no timeout."""

    def is_ready(self, frame_count: int = 1) -> bool:
        return True

    def read_span(self, max_frames: int) -> SpeechSpan:
        self.is_exhausted = True
        return self._encoder.encode_silence(1)


type Segment = AudioSegment | TextSegment | UtteranceEnd


class SpeechQueue:
    """Text and audio in the order of their pushes. Only the last segment can be open. The caller holds a lock."""

    def __init__(self, encoder: SpanEncoder, options: GenerationOptions, buffer_seconds: float) -> None:
        if not 0 <= buffer_seconds <= MAX_BUFFER_SECONDS:
            raise FT2TFError(f"`buffer_seconds` must be between 0 and {MAX_BUFFER_SECONDS}, got {buffer_seconds}.")
        self._start_frames = 1 + round(buffer_seconds * FPS)
        self._encoder, self.synthesizer = encoder, Synthesizer(encoder, options)
        self._segments: deque[Segment] = deque()
        self._has_open_utterance = False

    def push_text(self, text: str) -> None:
        queued_count = sum(len(each.characters) for each in self._segments if isinstance(each, TextSegment))
        _check_capacity(len(text), queued_count, MAX_QUEUED_CHARACTERS, "characters of text")
        if not isinstance(segment := self._get_open_segment(), TextSegment):
            self._end_segment()
            self._segments.append(segment := self.synthesizer.create_segment())
        segment.push_text(text)
        self._has_open_utterance = True

    def push_audio(self, samples: np.ndarray, sample_rate: int) -> None:
        """Append float or int16 (n, channels)."""
        queued_seconds = sum(each.queued_seconds for each in self._segments if isinstance(each, AudioSegment))
        _check_capacity(len(samples) / sample_rate, queued_seconds, MAX_QUEUED_SECONDS, "seconds of audio")
        segment = self._get_open_segment()
        if not isinstance(segment, AudioSegment) or segment.format != (sample_rate, samples.shape[1]):
            self._end_segment()
            segment = AudioSegment(self._encoder, sample_rate, samples.shape[1], self._start_frames)
            self._segments.append(segment)
        segment.push_samples(convert_to_float(samples))
        self._has_open_utterance = True

    def end_utterance(self) -> None:
        if segment := self._get_open_segment():
            segment.finish_input()
        if self._has_open_utterance:
            self._segments.append(UtteranceEnd(self._encoder))
        self._has_open_utterance = False

    def clear(self) -> None:
        self.synthesizer.cancel_segments()
        self._segments.clear()
        self._has_open_utterance = False

    def advance_clock(self, is_needed: bool) -> None:
        """Count one output frame. `is_needed` says that no speech has been planned for it."""
        first = self.get_first_segment()
        for segment in self._segments:
            segment.advance_clock(is_needed and segment is first)

    def get_first_segment(self) -> Segment | None:
        while self._segments and self._segments[0].is_exhausted:
            self._segments.popleft()
        return self._segments[0] if self._segments else None

    def _get_open_segment(self) -> AudioSegment | TextSegment | None:
        last = self._segments[-1] if self._segments else None
        return last if isinstance(last, AudioSegment | TextSegment) and last.is_open else None

    def _end_segment(self) -> None:
        _check_capacity(1, len(self._segments), MAX_QUEUED_SEGMENTS, "segments")
        if segment := self._get_open_segment():
            segment.finish_input()


def _check_capacity(size: float, queued_size: float, limit: int, unit: str) -> None:
    if size > limit:
        raise FT2TFError(f"One push can have at most {limit:,} {unit}, got {size:,g}. Push it in parts, as it plays.")
    if size + queued_size > limit:
        raise BufferFullError(f"A session can queue {limit:,} {unit}, and has {queued_size:,.0f}. Push the rest later.")
