"""Estimating an image's exposure and color cast, so that a synthesized mouth can match them."""

import cv2
import numpy as np

from ft2tf import units
from ft2tf.face import landmarks as mesh

LUMA = np.array(units.LUMA, np.float32)
MID_FACE = [116, 168, 345, 425, 2, 205]  # a polygon over the nose and cheeks, clear of hair and beards
EYE_WHITE_SHADE = 0.8  # lids shade the whites of the eyes
EYE_CAST_DISCOUNT = 0.6  # fraction of a color cast in the eyes that is discarded if the scene lacks it
SCENE_WHITE_FACTOR = 0.85  # teeth are darker than the scene's brightest pixels
MAX_BACKLIGHT_RATIO = 1.6  # limits the scene's white level, relative to the face's, in a backlit image
FULL_COLOR_DEVIATION = 0.1  # a face whose colors vary at least this much has a colorfulness of 1


def measure_light(image: np.ndarray, landmarks: np.ndarray) -> np.ndarray:
    """Return float32 (7,) in 0..1: the image's black (RGB), its white at the face (RGB), and its colorfulness.

    Teeth are as light in a dark face as in a pale one, so white is the brightest of several estimates, not the skin's.
    """
    eyes = get_polygon_pixels(
        image, landmarks, *(a + b[::-1] for a, b in zip(mesh.UPPER_LIDS, mesh.LOWER_LIDS, strict=True))
    )
    skin = get_polygon_pixels(image, landmarks, MID_FACE)
    lips = get_polygon_pixels(image, landmarks, mesh.LOWER_INNER + mesh.LOWER_OUTER[::-1])
    scene = cv2.resize(image, (64, 64), interpolation=cv2.INTER_NEAREST).reshape(-1, 3) / np.float32(255)

    eye_white, highlight = _average_quantile_range(eyes, 0.8, 0.98), _average_quantile_range(skin, 0.9, 0.99)
    face_level = max(eye_white @ LUMA / EYE_WHITE_SHADE, highlight @ LUMA)
    scene_white = _average_quantile_range(scene, 0.9, 0.99)
    level = np.clip(SCENE_WHITE_FACTOR * scene_white @ LUMA, face_level, MAX_BACKLIGHT_RATIO * face_level)
    colorfulness = _measure_colorfulness(np.vstack([eyes, lips]), scene)
    # In a color photo, narrow eyes take on the skin's color. A cast counts fully only if the scene has it too.
    whitest = scene[np.argsort(scene.min(1))[-len(scene) // 50 :]].mean(0)  # bright skin can outshine a white shirt
    neutral_tint = min(map(_compute_tint, (eye_white, scene_white, whitest)), key=np.ptp)
    neutral_tint = np.median([neutral_tint, _compute_tint(eye_white), np.ones(3)], 0)  # a blue wall is not a blue light
    tint = _compute_tint(eye_white) + (neutral_tint - _compute_tint(eye_white)) * EYE_CAST_DISCOUNT * colorfulness
    white = tint * min(level, 1 / tint.max())
    black = 0.6 * min(
        _average_quantile_range(eyes, 0, 0.05), _average_quantile_range(scene, 0, 0.02), key=lambda color: color @ LUMA
    )
    return np.array([*black, *white, colorfulness], np.float32)


def get_polygon_pixels(image: np.ndarray, landmarks: np.ndarray, *polygons: list[int]) -> np.ndarray:
    """Return the colors, float32 (N, 3) in 0..1, inside polygons of mesh points. Never empty."""
    last_pixel = np.array(image.shape[1::-1]) - 1
    corners = [landmarks[polygon, :2].round().clip(0, last_pixel).astype(np.int32) for polygon in polygons]
    left, top, width, height = cv2.boundingRect(np.vstack(corners))
    mask = cv2.fillPoly(np.zeros((height, width), np.uint8), corners, 1, offset=(-left, -top))
    return image[top : top + height, left : left + width][mask > 0] / np.float32(255)


def _average_quantile_range(colors: np.ndarray, low: float, high: float) -> np.ndarray:
    """Return the mean color between two quantiles of brightness."""
    start = int(low * len(colors))
    return colors[np.argsort(colors @ LUMA)[start : max(int(high * len(colors)), start + 1)]].mean(0)


def _compute_tint(color: np.ndarray) -> np.ndarray:
    return (color + 0.01) / (color @ LUMA + 0.01)


def _measure_colorfulness(features: np.ndarray, scene: np.ndarray) -> float:
    """Return 0 where hue follows from brightness alone, as in a gray or sepia photo, up to 1 for natural color."""
    colors = np.vstack([features, scene[:: max(len(scene) // len(features), 1)]])
    powers = np.vander(colors @ LUMA, 4)
    residuals = colors - powers @ np.linalg.lstsq(powers, colors)[0]
    deviation = np.sqrt(np.square(residuals).sum(1).mean()) / ((features @ LUMA).mean() + 0.01)
    return float(np.clip(2 * deviation / FULL_COLOR_DEVIATION - 0.5, 0, 1))
