"""Running the audio encoder on a stream of samples."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from functools import cache
from pathlib import Path

import numpy as np
import torch

from ft2tf.errors import FT2TFError
from ft2tf.model.audio_encoder import (
    DELAY_FRAMES,
    FRAME_SAMPLES,
    LEAD_IN_SAMPLES,
    STEPS_PER_FRAME,
    AudioEncoder,
    StreamState,
)
from ft2tf.model.motion import SILENCE_FEATURE
from ft2tf.threads import limit_to_one_thread

PACKAGED_ENCODER = Path(__file__).parents[1] / "checkpoint" / "audio_encoder"
NO_SAMPLES = np.empty(0, np.float32)
BLOCK_FRAMES = 24  # with fewer, reading the weights dominates; with more, so does recomputing an incomplete block


@dataclass(frozen=True)
class AudioFeatures:
    """Consecutive frames, as float32. Frame k of a stream is the instant k / FPS."""

    motion: np.ndarray  # (T, 67, 3) in eye spans from the closed-mouth rest shape
    articulation: np.ndarray  # (T, 4, 25) in 0..1
    speech_probability: np.ndarray  # (T,)
    phone_probabilities: np.ndarray  # (T, 4, K), over the encoder's `phone_features`

    def __len__(self) -> int:
        return len(self.motion)

    def __getitem__(self, frames: slice) -> AudioFeatures:
        return AudioFeatures(*(getattr(self, field.name)[frames] for field in fields(self)))

    @classmethod
    def concatenate(cls, parts: Sequence[AudioFeatures]) -> AudioFeatures:
        return cls(*(np.concatenate([getattr(part, field.name) for part in parts]) for field in fields(cls)))


class AudioFeatureStream:
    """Encodes one stream in constant memory. The result is bit-identical however the samples are split.

    Floating-point kernels round differently for different shapes, so the encoder only ever runs on whole blocks at
    fixed positions. An incomplete block is padded, and is computed again when more of it has arrived. A
    `block_frames` of None computes each frame only once, in blocks of what has arrived, so its rounding varies.
    """

    def __init__(self, encoder: AudioEncoder, block_frames: int | None = BLOCK_FRAMES) -> None:
        self._encoder, self._block_frames = encoder, block_frames
        self._state: StreamState = {}  # at the start of the current block
        self._pending = np.zeros(LEAD_IN_SAMPLES, np.float32)  # from the start of the current block
        self._next_frame = DELAY_FRAMES  # the first frame not yet returned, from the start of the current block
        self._is_finished = False
        config = encoder.config
        steps = [(STEPS_PER_FRAME, size) for size in (config.articulation_features, config.phone_count)]
        shapes = [(config.moving_points, 3), steps[0], (), steps[1]]
        self._no_frames = AudioFeatures(*(np.empty((0, *shape), np.float32) for shape in shapes))

    @limit_to_one_thread()
    def push(self, samples: np.ndarray) -> AudioFeatures:
        """Add float32 (N,) samples at SPEECH_RATE. Returns the frames whose 100 ms of lookahead they complete."""
        if self._is_finished:
            raise RuntimeError("The audio stream is finished. Create a new AudioFeatureStream.")
        if samples.ndim != 1:
            raise FT2TFError(f"`samples` must have shape (N,), got {samples.shape}.")
        if not np.isfinite(samples).all():
            raise FT2TFError("`samples` must be finite, got NaN or infinity.")
        pending, parts = np.concatenate([self._pending, samples], dtype=np.float32), [self._no_frames]
        while (available := len(pending) // FRAME_SAMPLES) > self._next_frame:
            block_frames = self._block_frames or min(available, BLOCK_FRAMES)
            frame_count, state = min(available, block_frames), dict(self._state)
            parts.append(self._encode_block(pending, block_frames, state)[self._next_frame : frame_count])
            self._next_frame = max(self._next_frame, frame_count)
            if frame_count == block_frames:
                self._state, pending = state, pending[block_frames * FRAME_SAMPLES :]
                self._next_frame -= frame_count
        self._pending = pending.copy()  # a view would retain the whole input
        return AudioFeatures.concatenate(parts)

    def finish(self, samples: np.ndarray = NO_SAMPLES) -> AudioFeatures:
        """Add the last samples. Returns the remaining frames, for a total of ceil(sample count / FRAME_SAMPLES)."""
        to_whole_frame = (LEAD_IN_SAMPLES - len(self._pending) - len(samples)) % FRAME_SAMPLES
        features = self.push(np.pad(samples, (0, to_whole_frame + DELAY_FRAMES * FRAME_SAMPLES - LEAD_IN_SAMPLES)))
        self._is_finished = True
        return features

    def _encode_block(self, samples: np.ndarray, frame_count: int, state: StreamState) -> AudioFeatures:
        with torch.inference_mode():
            block = torch.zeros(1, frame_count * FRAME_SAMPLES)
            block[0, : len(samples)] = torch.from_numpy(samples[: block.shape[1]])
            predictions = self._encoder.predict_block(block.to(self._encoder.position.device), state)
            motion, articulation = predictions.apply_gate()
            speech_probability = 1 - articulation[..., SILENCE_FEATURE].mean(-1)
            outputs = (motion, articulation, speech_probability, predictions.phone_logits.softmax(-1))
            return AudioFeatures(*(output[0].cpu().numpy() for output in outputs))


@cache
def load_audio_encoder(directory: Path = PACKAGED_ENCODER) -> AudioEncoder:
    """Load an encoder for inference on the CPU. Streams and threads may share it."""
    encoder = AudioEncoder.from_directory(directory)
    encoder.pack_weights()
    return encoder


def encode_audio(samples: np.ndarray, encoder: AudioEncoder | None = None) -> AudioFeatures:
    """Encode a whole float32 (N,) recording at SPEECH_RATE, by default with the packaged encoder."""
    return AudioFeatureStream(encoder or load_audio_encoder()).finish(samples)
