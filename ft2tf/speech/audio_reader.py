"""Reading a stream of audio as SpeechChunks."""

from collections.abc import Iterable

import numpy as np

from ft2tf.media.audio import MonoConverter
from ft2tf.model.audio_encoder import FRAME_SAMPLES, LOOKAHEAD_SAMPLES
from ft2tf.speech.audio_features import BLOCK_FRAMES, AudioFeatureStream, load_audio_encoder
from ft2tf.speech.chunk import CONTEXT_FRAMES, SpeechChunk
from ft2tf.speech.prosody import WINDOW_SAMPLES, AccentDetector
from ft2tf.text.articulation import STEPS_PER_FRAME, get_phone_features
from ft2tf.text.timeline import SILENCE
from ft2tf.units import FPS, get_sample_slice

# A frame shows the middle of its display interval: 20 ms, less up to 2 ms that the resampler looks ahead.
DISPLAY_LEAD_SAMPLES = 288
SPEECH_THRESHOLD = 0.5


class AudioReader:
    """Encodes blocks as they are needed, in constant memory. The frames do not depend on the blocks' sizes.

    `read_chunk` pulls from `blocks`. A caller that must not wait uses `push_block` and `ready_count` instead.
    """

    def __init__(
        self, sample_rate: int, blocks: Iterable[np.ndarray] = (), block_frames: int | None = BLOCK_FRAMES
    ) -> None:
        self._sample_rate, self._blocks = sample_rate, iter(blocks)
        self._converter = MonoConverter(sample_rate)
        self._encoder = AudioFeatureStream(load_audio_encoder(), block_frames)
        self._accent_detector = AccentDetector()
        self._source_length = self._mono_length = self._next_frame = 0
        self._is_finished = False
        # These buffers start at `_next_frame`, and the articulation CONTEXT_FRAMES before it.
        self._features = self._encoder.push(np.empty(0, np.float32))
        self._articulation = np.tile(get_phone_features(SILENCE), (CONTEXT_FRAMES, STEPS_PER_FRAME, 1))
        self._source: list[np.ndarray] = []
        self._mono = np.empty(0, np.float32)

    @property
    def ready_count(self) -> int:
        """The number of frames that `read_chunk` can return without another block."""
        return min(len(self._features), count_audio_frames(self._source_length, self._sample_rate) - self._next_frame)

    def read_chunk(self, frame_count: int | None = None, context_frames: int = 0) -> SpeechChunk | None:
        """Return the next `frame_count` frames, or by default all that are ready. None marks the end.

        This waits for at least one frame, and for `context_frames` after the last. Further context repeats the last.
        """
        while not self._is_finished and len(self._features) < (frame_count or 1) + context_frames:
            self.push_block(next(self._blocks, None))
        count = min(frame_count or self.ready_count, self.ready_count)
        return self._pop_chunk(count) if count else None

    def push_block(self, block: np.ndarray | None) -> None:
        """Encode float32 (n,) or (n, channels). None ends the stream."""
        if block is None:
            self._is_finished = True
            tail = np.zeros(LOOKAHEAD_SAMPLES + (CONTEXT_FRAMES + 2) * FRAME_SAMPLES, np.float32)
            mono = np.concatenate([self._converter.finish(), tail])
        else:
            self._source.append(block)
            self._source_length += len(block)
            mono = self._converter.push(block)
        skipped = max(DISPLAY_LEAD_SAMPLES - self._mono_length, 0)
        self._mono_length += len(mono)
        features = self._encoder.push(mono[skipped:])
        self._mono = np.concatenate([self._mono, mono[skipped:]])
        self._features = self._features.concatenate([self._features, features])
        self._articulation = np.concatenate([self._articulation, features.articulation])

    def _pop_chunk(self, count: int) -> SpeechChunk:
        features, self._features = self._features[:count], self._features[count:]
        rows = np.arange(count + 2 * CONTEXT_FRAMES)
        articulation, self._articulation = self._articulation.take(rows, 0, mode="clip"), self._articulation[count:]

        # A nod takes time to build up, so prosody is measured at the end of each frame's lookahead.
        windows = self._mono[LOOKAHEAD_SAMPLES - WINDOW_SAMPLES :][: count * FRAME_SAMPLES].reshape(count, -1)
        accents = self._accent_detector.detect_accents(windows, features.speech_probability > SPEECH_THRESHOLD)
        self._mono = self._mono[count * FRAME_SAMPLES :]

        bounds = get_sample_slice(self._next_frame, self._next_frame + count, self._sample_rate)
        source = np.concatenate(self._source)
        samples = np.zeros((bounds.stop - bounds.start, *source.shape[1:]), np.float32)
        samples[: len(source)], self._source = source[: len(samples)], [source[len(samples) :]]
        self._next_frame += count
        return SpeechChunk(
            articulation,
            np.full(len(rows), -1),
            accents=accents,
            motion=features.motion,
            samples=samples,
            sample_rate=self._sample_rate,
        )


def count_audio_frames(sample_count: int, sample_rate: int) -> int:
    return -(-sample_count * FPS // sample_rate)
