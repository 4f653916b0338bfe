"""Estimating how much a photo smiles, so that the smile can be subtracted."""

import numpy as np

from ft2tf.face import landmarks as mesh
from ft2tf.face.geometry import measure_mouth_width
from ft2tf.rendering.expression import build_offsets

# Means over 20 people of the Face Research Lab London Set, each neutral and smiling, with the lips closed.
MEAN_SMILE = build_offsets(
    (-0.043, -0.055),
    (-0.002, -0.017, -0.017, -0.029),
    {
        **{194: (-0.015, -0.024), 200: (0, -0.012), 214: (-0.019, -0.034)},  # below the lip, and the jowl
        **{205: (-0.022, -0.02), 216: (-0.029, -0.034), 98: (-0.02, -0.018)},  # the cheek and the nostril
    },
)
NEUTRAL_WIDTH, SMILING_WIDTH = 0.561, 0.649  # of the mouth, in eye spans
NEUTRAL_CURVE, SMILING_CURVE = -0.003, 0.034  # the height of its corners above its middle

CURVE_WEIGHT = 0.6  # against the width, which varies more between neutral faces
SMILE_THRESHOLDS = (0.3, 0.8)  # neutral faces vary as much as the first; from the second, a smile counts in full
MAX_WIDTH, MAX_CURVE = 1.8, 2.4  # multiples of MEAN_SMILE; removing more would visibly stretch the cheeks
WIDTH_GAIN = 0.7  # the folds beside a smile stay in the image, and make a mouth of neutral width look too narrow


def estimate_smile_offsets(rest: np.ndarray) -> np.ndarray:
    """Return the offsets (M, 3) of a rest shape (478, 3) from the same face without a smile."""
    height = rest[mesh.LIP_CENTER, 1] - rest[mesh.OUTER_CORNERS, 1].mean()
    curve = (height - NEUTRAL_CURVE) / (SMILING_CURVE - NEUTRAL_CURVE)
    width = (measure_mouth_width(rest) - NEUTRAL_WIDTH) / (SMILING_WIDTH - NEUTRAL_WIDTH)
    confidence = np.interp(CURVE_WEIGHT * curve + (1 - CURVE_WEIGHT) * width, SMILE_THRESHOLDS, (0, 1))
    return confidence * MEAN_SMILE * (WIDTH_GAIN * np.clip(width, 0, MAX_WIDTH), np.clip(curve, 0, MAX_CURVE), 0)
