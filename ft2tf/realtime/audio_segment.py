"""Consecutive PCM chunks of one format, encoded only as their frames are needed."""

from functools import cached_property

import numpy as np

from ft2tf.media.audio import MonoConverter
from ft2tf.model.audio_encoder import LOOKAHEAD_SAMPLES
from ft2tf.realtime.span import SpanEncoder, SpeechSpan
from ft2tf.speech.audio_features import BLOCK_FRAMES
from ft2tf.speech.audio_reader import AudioReader
from ft2tf.units import FPS, SPEECH_RATE

FIRST_BLOCK_FRAMES = 4  # enough for one frame and its lookahead, so that speech starts soon
RESUME_FRAMES = 3  # buffered after an underrun, so that slow input is not played in single frames
STALL_FRAMES = 5  # read with no new input, after which the last frames are played without their lookahead


class AudioSegment:
    def __init__(self, encoder: SpanEncoder, sample_rate: int, channel_count: int, start_frames: int) -> None:
        """`start_frames` must be ready before the first is played."""
        self.format, self.is_open = (sample_rate, channel_count), True
        self._encoder, self._sample_rate, self._channel_count = encoder, sample_rate, channel_count
        self._pending = bytearray()  # float32 samples; its size does not depend on the number of chunks
        self._output = np.empty(0, np.float32)  # at the session's sample rate
        self._sample_count = self._frame_count = 0  # pushed, and read
        self._stalled_frames, self._min_ready_count, self._is_encoded = 0, start_frames, False
        self._resume_frames = max(start_frames, RESUME_FRAMES)

    @property
    def queued_seconds(self) -> float:
        return max(self._sample_count / self._sample_rate - self._frame_count / FPS, 0)

    @property
    def is_exhausted(self) -> bool:
        return not self.is_open and self._frame_count * self._sample_rate >= self._sample_count * FPS

    def push_samples(self, samples: np.ndarray) -> None:
        """Append float32 (n,) or (n, channels)."""
        self._pending += samples.tobytes()
        self._sample_count += len(samples)
        self._stalled_frames *= not len(samples)

    def finish_input(self) -> None:
        self.is_open = False

    def advance_clock(self, is_needed: bool) -> None:
        """Count one output frame. `is_needed` says that this segment has to supply it."""
        self._stalled_frames += 1
        if is_needed and not self.is_ready():
            self._min_ready_count = self._resume_frames if self._frame_count else self._min_ready_count
            self.is_open &= self._stalled_frames <= STALL_FRAMES

    def is_ready(self, frame_count: int = 1) -> bool:
        """Return whether `frame_count` frames, or all that remain, can be read."""
        required_count = max(frame_count, self._min_ready_count)
        if self.is_open and self.queued_seconds < (required_count - 1) / FPS + LOOKAHEAD_SAMPLES / SPEECH_RATE:
            return False  # without encoding, which is cheaper for more frames at once
        self._encode_frames(required_count)
        return self._reader.ready_count >= (1 if self._is_encoded else required_count)

    def read_span(self, max_frames: int) -> SpeechSpan:
        self._encode_frames(max_frames)
        chunk = self._reader.read_chunk(min(max_frames, self._reader.ready_count))
        assert chunk is not None, "read_span requires is_ready"
        span = self._encoder.encode_chunk(chunk, self._output, self.queued_seconds)
        self._output, self._min_ready_count = self._output[span.audio.size :], 1
        self._frame_count += len(span)
        return span

    @cached_property
    def _reader(self) -> AudioReader:
        return AudioReader(self._sample_rate, block_frames=None)

    @cached_property
    def _converter(self) -> MonoConverter:
        """Separate from the reader's, which would limit the output's bandwidth."""
        return MonoConverter(self._sample_rate, self._encoder.sample_rate)

    def _encode_frames(self, frame_count: int) -> None:
        block_frames = BLOCK_FRAMES if self._frame_count else FIRST_BLOCK_FRAMES
        block_bytes = block_frames * self._sample_rate // FPS * self._channel_count * np.float32().itemsize
        while self._reader.ready_count < frame_count and not self._is_encoded:
            if self._pending:
                block = np.frombuffer(self._pending[:block_bytes], np.float32).reshape(-1, self._channel_count)
                del self._pending[:block_bytes]
                self._reader.push_block(block)
                converted = self._converter.push(block)
            elif self.is_open:
                return
            else:
                self._reader.push_block(None)
                converted, self._is_encoded = self._converter.finish(), True
            self._output = np.concatenate([self._output, converted])
