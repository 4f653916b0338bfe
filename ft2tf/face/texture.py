"""Estimating an image's sharpness and grain, so that a synthesized mouth can match them."""

import cv2
import numpy as np

from ft2tf.face import landmarks as mesh
from ft2tf.face.light import LUMA, MID_FACE

PROBE_BLUR = 1.5  # pixels


def measure_texture(image: np.ndarray, landmarks: np.ndarray) -> tuple[float, float]:
    """Return the approximate blur of the eyes' edges in pixels, and the skin's relative noise."""
    eyes = _crop_luma(image, landmarks[[*mesh.UPPER_LIDS[0], *mesh.LOWER_LIDS[1], *mesh.NOSE_BRIDGE[:2]]])
    sharp, blurred = (
        np.quantile(np.hypot(*np.gradient(each)), 0.98) + 1e-3
        for each in (eyes, cv2.GaussianBlur(eyes, (0, 0), PROBE_BLUR))
    )
    blur = PROBE_BLUR / np.sqrt(max((sharp / blurred) ** 2 - 1, 0.05))  # an edge's slope is inverse to its blur
    skin = _crop_luma(image, landmarks[MID_FACE])
    noise = np.median(np.abs(skin - cv2.GaussianBlur(skin, (0, 0), 1))) / (skin.mean() + 10)
    return float(blur), float(noise)


def _crop_luma(image: np.ndarray, points: np.ndarray) -> np.ndarray:
    """Return float32 (H, W), at least 2 by 2, around `points`."""
    left, top, width, height = cv2.boundingRect(
        points[:, :2].clip(0, np.array(image.shape[1::-1]) - 2).astype(np.int32)
    )
    return image[top : top + height + 1, left : left + width + 1] @ LUMA
