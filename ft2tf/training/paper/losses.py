"""The paper's loss schedule, and the landmark loss."""

from typing import NamedTuple

import numpy as np
from torch import Tensor

from ft2tf.model.configuration import FT2TFConfig
from ft2tf.model.motion import MOTION_UNIT
from ft2tf.units import FACE_SIZE


class LossWeights(NamedTuple):
    pixels: float
    sync: float
    adversarial: float


EARLY_WEIGHTS, LATE_WEIGHTS = LossWeights(0.7, 0.09, 0.21), LossWeights(0.9, 0.03, 0.07)


def compute_loss_weights(config: FT2TFConfig, progress: float) -> LossWeights:
    """The sync and adversarial weights ramp up, because at full weight from the start they distort faces."""
    weights = EARLY_WEIGHTS if progress < config.late_weights_from else LATE_WEIGHTS
    ramp = float(np.interp(progress, [config.judges_from, 2 * config.judges_from], [0, 1]))
    return LossWeights(
        weights.pixels, weights.sync * ramp * config.sync_loss, weights.adversarial * ramp * config.adversarial_loss
    )


def crop_lower_half(faces: Tensor) -> Tensor:
    """Crop faces (B, T, 3, 96, 96) to the discriminator's input, (B * T, 3, 48, 96)."""
    return faces.flatten(0, 1)[:, :, FACE_SIZE // 2 :]


def compute_landmark_loss(motion: Tensor, target: Tensor) -> Tensor:
    """Compare changes within each example (B, T, M, 3). A constant error is due to the speaker's face shape."""
    return ((motion - target) / MOTION_UNIT).var(dim=1).mean()
