"""The teacher: a small non-causal head on the middle layers of a frozen Whisper encoder."""

import math
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional
from transformers import PreTrainedConfig

from ft2tf import hub
from ft2tf.model.audio_encoder import (
    MEL_COUNT,
    MEL_HOP,
    MEL_WINDOW,
    MIN_LEVEL,
    STEPS_PER_FRAME,
    FramePredictions,
    compute_log_mel,
    normalize_log_mel,
)
from ft2tf.model.loading import StrictModel
from ft2tf.model.motion import MOTION_UNIT

LAYERS_OF_TWELVE = (3, 5, 7, 9)  # scaled to Whisper's depth; its last layers know less about the lips
WINDOW_SAMPLES = 20 * 16_000  # longer audio is encoded in windows, as Whisper's positions end at 30 s


class TeacherConfig(PreTrainedConfig):
    model_type = "ft2tf-audio-teacher"

    encoder: str = "openai/whisper-base"
    input_width: int = 0
    moving_points: int = 67
    articulation_features: int = 25
    phone_count: int = 96
    width: int = 256
    motion_width: int = 128
    motion_rank: int = 16
    dropout: float = 0.2
    motion_dropout: float = 0.5


class WhisperFeatures(nn.Module):
    """(B, T * FRAME_SAMPLES) samples to (B, 2 * T, width): hidden states, and mels for their finer timing."""

    def __init__(self, name: str) -> None:
        super().__init__()
        self.encoder = load_whisper_encoder(name).requires_grad_(False)
        self._depths = [math.ceil(layer * len(self.encoder.layers) / 12) for layer in LAYERS_OF_TWELVE]
        self.encoder.layers = self.encoder.layers[: self._depths[-1]]
        self.width = len(self._depths) * self.encoder.config.d_model + 2 * MEL_COUNT

    @torch.no_grad()
    def forward(self, samples: Tensor) -> Tensor:
        return torch.cat([self._encode_window(window) for window in samples.split(WINDOW_SAMPLES, 1)], 1)

    def _encode_window(self, samples: Tensor) -> Tensor:
        delay = MEL_HOP * (STEPS_PER_FRAME - 1) // 2  # centers the mel steps on the articulation steps
        log_mel = compute_log_mel(functional.pad(samples, (MEL_WINDOW // 2 + delay, MEL_WINDOW // 2 - delay - 1)))
        mel = normalize_log_mel(log_mel, log_mel.amax((1, 2), keepdim=True).clamp_min(MIN_LEVEL))
        hidden = functional.gelu(self.encoder.conv2(functional.gelu(self.encoder.conv1(mel.mT)))).mT
        states = [hidden + self.encoder.embed_positions.weight[: hidden.shape[1]]]
        for layer in self.encoder.layers:
            states.append(layer(states[-1], None))
        normalized = [functional.layer_norm(states[depth], hidden.shape[2:]) for depth in self._depths]
        return torch.cat([part.to(hidden.dtype) for part in (*normalized, 3 * mel.reshape(*hidden.shape[:2], -1))], -1)


class Teacher(StrictModel):
    """The motion branch has little video to learn from, so it also reads the phones, which all transcripts train."""

    config: TeacherConfig
    config_class = TeacherConfig
    main_input_name = "features"

    def __init__(self, config: TeacherConfig) -> None:
        super().__init__(config)
        self._step_sizes = [config.articulation_features, config.phone_count]
        self.phone_branch = _build_branch(config.input_width, config.width, config.dropout)
        self.phone_output = nn.Linear(config.width, 2 * sum(self._step_sizes))
        self.motion_input = nn.Sequential(
            nn.Dropout(config.motion_dropout), nn.Linear(config.input_width, config.motion_width // 2)
        )
        input_width = config.motion_width + STEPS_PER_FRAME * config.articulation_features
        self.motion_branch = _build_branch(input_width, config.motion_width, config.dropout)
        self.motion_output = nn.Sequential(
            nn.Linear(config.motion_width, config.motion_rank), nn.Linear(config.motion_rank, config.moving_points * 3)
        )
        self.post_init()

    def forward(self, features: Tensor) -> FramePredictions:
        """Its activity logits are a constant that keeps the gate open."""
        size, frame_count = len(features), features.shape[1] // 2
        steps = self.phone_output(self.phone_branch(features)).float().reshape(size, frame_count, STEPS_PER_FRAME, -1)
        articulation, phones = steps.split(self._step_sizes, -1)
        inputs = [self.motion_input(features), 3 * articulation.detach().sigmoid()]
        hidden = self.motion_branch(torch.cat([part.reshape(size, frame_count, -1) for part in inputs], -1))
        motion = self.motion_output(hidden).float().unflatten(-1, (-1, 3)) * MOTION_UNIT
        return FramePredictions(motion, articulation, phones, motion.new_full((size, frame_count), torch.inf))


class _ResidualConvolution(nn.Module):
    def __init__(self, width: int, dropout: float) -> None:
        super().__init__()
        self.norm, self.convolution = nn.LayerNorm(width), nn.Conv1d(width, width, 5, padding="same")
        self.output = nn.Sequential(nn.GELU(), nn.Dropout(dropout), nn.Linear(width, width))

    def forward(self, hidden: Tensor) -> Tensor:
        return hidden + self.output(self.convolution(self.norm(hidden).mT).mT)


def load_whisper_encoder(name: str) -> Any:
    from transformers import WhisperModel

    with hub.open_model_directory(name) as directory:
        return WhisperModel.from_pretrained(directory, use_safetensors=True, dtype=torch.float32).encoder


def _build_branch(input_width: int, width: int, dropout: float) -> nn.Sequential:
    blocks = (_ResidualConvolution(width, dropout) for _ in range(3))
    return nn.Sequential(nn.Dropout(dropout), nn.Linear(input_width, width), *blocks, nn.LayerNorm(width))
