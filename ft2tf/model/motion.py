"""The motion head: fused features to offsets of face points from the rest shape."""

from torch import Tensor, nn
from torch.nn import functional

from ft2tf.model.configuration import FT2TFConfig

MOTION_UNIT = 0.02  # eye spans for an output of 1, so that the layers work with numbers near 1
SILENCE_FEATURE = 0
FULL_GAIN_FRAMES = 1  # on each side of speech, in which the motion keeps its full gain
EASING_FRAMES = 2  # after those, in which the gain falls to 0


class MotionHead(nn.Sequential):
    """(B, T, W) to (B, T, M, 3) in eye spans. The low-rank bottleneck keeps the points' motion coherent."""

    def __init__(self, config: FT2TFConfig) -> None:
        super().__init__(
            nn.LayerNorm(config.width),
            nn.Linear(config.width, config.motion_rank),
            nn.Linear(config.motion_rank, config.moving_points * 3),
        )

    def forward(self, features: Tensor) -> Tensor:
        return super().forward(features).float().unflatten(-1, (-1, 3)) * MOTION_UNIT


def compute_speech_envelope(articulation: Tensor) -> Tensor:
    """(B, T, S, F) to (B, T): 1 in and near speech, easing to 0 in pauses, where the mouth must be closed."""
    is_speech = 1 - articulation[..., SILENCE_FEATURE].mean(-1).unsqueeze(1)
    radius, easing = FULL_GAIN_FRAMES + EASING_FRAMES // 2, EASING_FRAMES // 2
    dilated = functional.max_pool1d(is_speech, 2 * radius + 1, stride=1, padding=radius)
    return functional.avg_pool1d(dilated, 2 * easing + 1, stride=1, padding=easing, count_include_pad=False).squeeze(1)
