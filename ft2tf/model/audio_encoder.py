"""The streaming audio encoder: the first layers of Whisper, made causal, and a head that predicts each frame."""

import inspect
import math
from functools import cache
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional
from transformers import PreTrainedConfig
from transformers.audio_utils import mel_filter_bank

from ft2tf.errors import FT2TFError
from ft2tf.model.module import ConfiguredModule
from ft2tf.model.motion import MOTION_UNIT, SILENCE_FEATURE
from ft2tf.units import FPS, SPEECH_RATE

FORMAT_VERSION = 1
FRAME_SAMPLES = SPEECH_RATE // FPS
MEL_COUNT, MEL_WINDOW, MEL_HOP = 80, 400, 160  # Whisper's; the window and the hop are in samples
STEPS_PER_FRAME = FRAME_SAMPLES // MEL_HOP
DYNAMIC_RANGE = 8  # log10 units of mel power below the level
MIN_LEVEL = -5  # log10 of mel power, about -80 dBFS; quieter audio is not amplified further
LEVEL_STEPS = 300  # the level is the peak of this many mel steps
TOKENS_PER_FRAME = 2
HEAD_FRAMES = 4  # the kernel size of the head
# A stream starts with LEAD_IN_SAMPLES of silence, and the output lags the input by DELAY_FRAMES.
LEAD_IN_SAMPLES, DELAY_FRAMES = FRAME_SAMPLES // 2, 2
LOOKAHEAD_SAMPLES = (DELAY_FRAMES + 1) * FRAME_SAMPLES - LEAD_IN_SAMPLES  # after a frame's instant: 100 ms
GATE_RANGE = (0.65, 0.92)  # activity probabilities between which the outputs fade in from silence

type StreamState = dict[str, Tensor]  # the inputs that each layer retains for the next call


class AudioEncoderConfig(PreTrainedConfig):
    model_type = "ft2tf-audio-encoder"

    format_version: int = FORMAT_VERSION
    width: int = 384
    head_count: int = 6
    layer_count: int = 2
    attention_tokens: int = 50  # earlier tokens that each layer attends to
    moving_points: int = 67
    articulation_features: int = 25
    phone_count: int = 96

    # Training only.
    initial_weights: str = "openai/whisper-tiny"  # sets `width` and `head_count`; empty for random weights
    teacher_encoder: str = "openai/whisper-base"
    dropout: float = 0.1
    breath_frames: int = 2  # before speech, in which the lips may part; 15 takes in a breath
    augmentation: float = 1.0  # multiplies the probability of each distortion
    # Factors of the losses.
    video_weight: float = 0.5  # the tracked motion, beside 1 for the teacher's
    gap_weight: float = 1.0  # the teacher's lip gap
    closure_weight: float = 2.0  # a lip gap during p, b and m
    phone_weight: float = 1.0  # phones and articulation features

    @classmethod
    def from_dict(cls, config_dict: dict[str, Any], **kwargs: Any) -> Any:
        """Read only this class's fields: transformers has others that name code to download."""
        if (model_type := config_dict.get("model_type")) != cls.model_type:
            raise FT2TFError(f"its `model_type` must be {cls.model_type!r}, got {model_type!r}.")
        if (version := config_dict.get("format_version", FORMAT_VERSION)) > FORMAT_VERSION:
            raise FT2TFError(f"its `format_version` is {version}, but this ft2tf reads up to {FORMAT_VERSION}.")
        fields = {name: config_dict[name] for name in config_dict.keys() & CONFIG_TYPES}
        return super().from_dict(fields | {"dtype": "float32"}, **kwargs)


CONFIG_TYPES: dict[str, Any] = inspect.get_annotations(AudioEncoderConfig)


class FramePredictions(NamedTuple):
    motion: Tensor  # (B, T, M, 3) in eye spans
    articulation_logits: Tensor  # (B, T, S, F)
    phone_logits: Tensor  # (B, T, S, phone_count)
    activity_logits: Tensor  # (B, T), for speech in or shortly before the frame

    def apply_gate(self) -> tuple[Tensor, Tensor]:
        """Return the motion and the articulation features, which are exactly zero and silence away from speech."""
        low, high = GATE_RANGE
        gate = ((self.activity_logits.sigmoid() - low) / (high - low)).clamp(0, 1)[..., None, None]
        articulation = self.articulation_logits.sigmoid() * gate
        articulation[..., SILENCE_FEATURE] += 1 - gate[..., 0]
        return self.motion * gate, articulation


class AudioEncoder(ConfiguredModule):
    """16 kHz mono audio to face motion, articulation features and phone scores, with 100 ms of lookahead."""

    config: AudioEncoderConfig
    config_class = AudioEncoderConfig

    def create_layers(self) -> None:
        config = self.config
        width, feature_count = config.width, config.articulation_features
        self.first_convolution = _CausalConvolution(MEL_COUNT, width, kernel_size=3, stride=1)
        self.second_convolution = _CausalConvolution(width, width, kernel_size=3, stride=2)
        self.position = nn.Parameter(torch.zeros(width))  # replaces Whisper's absolute position embeddings
        strides = [1] * (config.layer_count - 1) + [TOKENS_PER_FRAME]
        self.layers = nn.ModuleList(_CausalLayer(config, stride) for stride in strides)
        self.norm = nn.LayerNorm(width)
        self.head = _CausalConvolution(width, width, HEAD_FRAMES, stride=1)
        self.output_sizes = [config.moving_points * 3, STEPS_PER_FRAME * (feature_count + config.phone_count), 1]
        self.output = _PackableLinear(width, sum(self.output_sizes))
        self.phone_features = nn.Buffer(torch.zeros(config.phone_count, feature_count))  # of each phone class

    def forward(self, samples: Tensor) -> FramePredictions:
        """Predict all frames of (B, N) samples at once. Frame k is the instant k / FPS."""
        tail = -samples.shape[1] % FRAME_SAMPLES + DELAY_FRAMES * FRAME_SAMPLES - LEAD_IN_SAMPLES
        predictions = self.predict_block(functional.pad(samples, (LEAD_IN_SAMPLES, tail)), {})
        return FramePredictions(*(values[:, DELAY_FRAMES:] for values in predictions))

    def predict_block(self, samples: Tensor, state: StreamState) -> FramePredictions:
        """Continue a stream by (B, T * FRAME_SAMPLES) samples, and update `state`, which is empty at its start."""
        log_mel = compute_log_mel(_prepend_history(samples, MEL_WINDOW - MEL_HOP, state, "samples"))
        peaks = _prepend_history((log_mel.amax(-1) - MIN_LEVEL).relu(), LEVEL_STEPS - 1, state, "peaks")
        hidden = normalize_log_mel(log_mel, peaks.unfold(1, LEVEL_STEPS, 1).amax(-1, keepdim=True) + MIN_LEVEL)
        hidden = self.second_convolution(self.first_convolution(hidden, state, "mel"), state, "steps") + self.position
        for index, layer in enumerate(self.layers):
            hidden = layer(hidden, state, f"attention{index}")
        outputs = self.output(self.head(self.norm(hidden), state, "tokens")).float()
        motion, steps, activity = outputs.split(self.output_sizes, -1)
        sizes = [self.config.articulation_features, self.config.phone_count]
        articulation, phones = steps.unflatten(-1, (STEPS_PER_FRAME, -1)).split(sizes, -1)
        return FramePredictions(motion.unflatten(-1, (-1, 3)) * MOTION_UNIT, articulation, phones, activity[..., 0])

    def pack_weights(self) -> None:
        """Switch to FBGEMM's fp16-weight kernels on x86 CPUs, for inference only.

        A block has few rows, so reading the weights dominates its cost.
        """
        if "fbgemm" in torch.backends.quantized.supported_engines:
            for module in self.modules():
                if isinstance(module, _PackableLinear):
                    module.packed = torch.ops.quantized.linear_prepack_fp16(module.weight.detach(), module.bias)


class _PackableLinear(nn.Linear):
    packed: Any = None

    def forward(self, inputs: Tensor) -> Tensor:
        if self.packed is None:
            return super().forward(inputs)
        return torch.ops.quantized.linear_dynamic_fp16(inputs, self.packed)


class _CausalConvolution(nn.Module):
    """A convolution over the time axis of (B, L, C), as a linear layer, followed by GELU."""

    def __init__(self, input_width: int, output_width: int, kernel_size: int, stride: int) -> None:
        super().__init__()
        self.kernel_size, self.stride = kernel_size, stride
        self.linear = _PackableLinear(kernel_size * input_width, output_width)

    def forward(self, inputs: Tensor, state: StreamState, key: str) -> Tensor:
        inputs = _prepend_history(inputs, self.kernel_size - self.stride, state, key)
        return functional.gelu(self.linear(inputs.unfold(1, self.kernel_size, self.stride).mT.flatten(2)))


class _CausalLayer(nn.Module):
    """Whisper's encoder layer, with a sliding attention window and a learned bias for each relative position.

    It attends to every token, but computes an output only for the last of every `stride` tokens.
    """

    def __init__(self, config: AudioEncoderConfig, stride: int) -> None:
        super().__init__()
        self.stride = stride
        width, self.head_count, self.history_length = config.width, config.head_count, config.attention_tokens
        self.attention_norm, self.feedforward_norm = nn.LayerNorm(width), nn.LayerNorm(width)
        self.query_key_value, self.projection = _PackableLinear(width, 3 * width), _PackableLinear(width, width)
        self.expansion, self.contraction = _PackableLinear(width, 4 * width), _PackableLinear(4 * width, width)
        self.dropout = nn.Dropout(config.dropout)
        # Each head starts out focused on its own delay, so the layer begins as a convolution.
        delays = 1.8 ** torch.arange(self.head_count)[:, None]
        self.position_bias = nn.Parameter(-4 * (torch.arange(self.history_length, -1, -1) / delays - 1).abs())

    def forward(self, hidden: Tensor, state: StreamState, key: str) -> Tensor:
        length, kept = hidden.shape[1], slice(self.stride - 1, None, self.stride)
        projected = _prepend_history(self.query_key_value(self.attention_norm(hidden)), self.history_length, state, key)
        queries, keys, values = projected.unflatten(-1, (3, self.head_count, -1)).permute(2, 0, 3, 1, 4)
        bias = functional.pad(self.position_bias, (length - 1, length - 1), value=-math.inf)
        bias = bias.unfold(1, length + self.history_length, self.stride).flip(1)  # (heads, queries, keys)
        attended = functional.scaled_dot_product_attention(
            queries[:, :, -length:][:, :, kept], keys, values, bias[None]
        )
        hidden = hidden[:, kept] + self.dropout(self.projection(attended.transpose(1, 2).flatten(2)))
        return hidden + self.dropout(self.contraction(functional.gelu(self.expansion(self.feedforward_norm(hidden)))))


def compute_log_mel(samples: Tensor) -> Tensor:
    """(B, N) to log10 of mel power (B, steps, MEL_COUNT), with no padding."""
    window, filters = _build_mel_constants(samples.device)
    spectrum = torch.view_as_real(torch.fft.rfft(samples.unfold(1, MEL_WINDOW, MEL_HOP) * window)).square()
    with torch.autocast(samples.device.type, enabled=False):
        return ((spectrum[..., 0] + spectrum[..., 1]) @ filters).clamp_min(10 ** (MIN_LEVEL - DYNAMIC_RANGE)).log10()


def normalize_log_mel(log_mel: Tensor, level: Tensor) -> Tensor:
    """Map the DYNAMIC_RANGE below `level` to -0.75..1.25, the range that Whisper gets from speech at a usual level."""
    return (log_mel - level).clamp_min(-DYNAMIC_RANGE) / 4 + 1.25


@cache
def _build_mel_constants(device: torch.device) -> tuple[Tensor, Tensor]:
    filters = mel_filter_bank(MEL_WINDOW // 2 + 1, MEL_COUNT, 0, SPEECH_RATE / 2, SPEECH_RATE, "slaney", "slaney")
    return torch.hann_window(MEL_WINDOW, device=device), torch.from_numpy(filters.astype(np.float32)).to(device)


def _prepend_history(inputs: Tensor, length: int, state: StreamState, key: str) -> Tensor:
    """Prepend the last `length` rows of earlier calls, or zeros, along the time axis."""
    history = state[key] if key in state else inputs.new_zeros(len(inputs), length, *inputs.shape[2:])
    joined = torch.cat([history, inputs], 1)
    state[key] = joined[:, -length:]
    return joined
