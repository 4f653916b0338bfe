"""A few frames of speech or silence, ready for the motion predictor."""

from dataclasses import dataclass, replace

import numpy as np
from torch import Tensor

from ft2tf.face.landmarks import MOVING
from ft2tf.processing import FT2TFProcessor
from ft2tf.speech.chunk import CONTEXT_FRAMES, SpeechChunk
from ft2tf.text.articulation import STEPS_PER_FRAME, get_phone_features
from ft2tf.text.timeline import SILENCE
from ft2tf.units import FPS


@dataclass(frozen=True, eq=False)
class SpeechSpan:
    """T frames. Its chunk has no samples, since `audio` replaces them."""

    chunk: SpeechChunk
    inputs: dict[str, Tensor]  # the processor's encoding of `chunk`
    audio: np.ndarray  # float32 (T, samples per frame), at the session's sample rate
    durations: np.ndarray  # (T,), the seconds of speech in each frame, without padding

    def __len__(self) -> int:
        return len(self.audio)

    def __getitem__(self, frames: slice) -> SpeechSpan:
        start, stop, _ = frames.indices(len(self))
        chunk, with_context = self.chunk, slice(start, stop + 2 * CONTEXT_FRAMES)
        accents = (replace(each, frame=each.frame - start) for each in chunk.accents if start <= each.frame < stop)
        part = replace(
            chunk,
            articulation=chunk.articulation[with_context],
            word_indices=chunk.word_indices[with_context],
            accents=tuple(accents),
            motion=None if chunk.motion is None else chunk.motion[frames],
        )
        inputs = {name: value[:, with_context] if value.ndim > 2 else value for name, value in self.inputs.items()}
        return SpeechSpan(part, inputs, self.audio[frames], self.durations[frames])


@dataclass(frozen=True)
class SpanEncoder:
    """Makes the spans of one session."""

    processor: FT2TFProcessor
    emotion: str | None
    sample_rate: int

    def encode_chunk(self, chunk: SpeechChunk, samples: np.ndarray, seconds: float) -> SpeechSpan:
        """Pad or cut `samples` to the chunk's frames, whose first `seconds` are speech."""
        audio = np.zeros((chunk.frame_count, self.sample_rate // FPS), np.float32)
        audio.reshape(-1)[: len(samples)] = samples[: audio.size]
        durations = (seconds - np.arange(len(audio)) / FPS).clip(0, 1 / FPS)
        inputs = self.processor.encode_speech([chunk], self.emotion)
        return SpeechSpan(replace(chunk, samples=None), inputs, audio, durations)

    def encode_silence(self, frame_count: int) -> SpeechSpan:
        row_count = frame_count + 2 * CONTEXT_FRAMES
        articulation = np.tile(get_phone_features(SILENCE), (row_count, STEPS_PER_FRAME, 1))
        motion = np.zeros((frame_count, len(MOVING), 3), np.float32)
        return self.encode_chunk(SpeechChunk(articulation, np.full(row_count, -1), motion=motion), np.empty(0), 0)
