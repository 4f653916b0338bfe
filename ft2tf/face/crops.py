"""Cropping the face and the mouth from an image."""

import cv2
import numpy as np

from ft2tf.face.geometry import measure_eye_span, measure_head_angles, project_points
from ft2tf.face.mouth import CROP_HEIGHT, CROP_TO_PLANE, CROP_WIDTH, compute_mouth_plane
from ft2tf.units import FACE_SIZE

# The crop depends on the skull alone, so its size and position leak nothing about the mouth to a model.
FACE_CENTER = np.array([[0, 0.42, 0]], np.float32)
FACE_SIDE = 2.0  # eye spans
CROP_MARGIN = 24  # pixels around a face crop; the detector needs padding, and so does an opening jaw
MIN_HALVING_SCALE = 2.5  # image pixels for each pixel of a crop
# From a 16 x 10 patch to the pixels of a face crop. It covers the brows, eyes and nose, which speech does not change.
EXPOSURE_PATCH = np.array([[4, 0, 18], [0, 4, 16], [0, 0, 1]])


def get_square_transform(center: np.ndarray, side: float, angle: float, size: int) -> np.ndarray:
    """Return the affine map (2, 3) from the pixels of a size x size crop to those of the image."""
    linear = side / size * np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])
    return np.column_stack([linear, center - linear.sum(1) * (size - 1) / 2])


def get_face_transform(pose: np.ndarray) -> np.ndarray:
    """Return the affine map (2, 3) from a face crop's pixels to the image's."""
    side = FACE_SIDE * float(measure_eye_span(pose))
    return get_square_transform(project_points(pose, FACE_CENTER)[0], side, measure_head_angles(pose)[2], FACE_SIZE)


def crop_face(image: np.ndarray, pose: np.ndarray) -> np.ndarray:
    """Return the upright face, uint8 (96, 96, 3)."""
    return resample_image(image, get_face_transform(pose), FACE_SIZE, FACE_SIZE)


def pad_crop(crop: np.ndarray) -> np.ndarray:
    """Extend uint8 (96, 96, 3) to an image in which the face can be tracked and warped."""
    return np.pad(crop, ((CROP_MARGIN, CROP_MARGIN), (CROP_MARGIN, CROP_MARGIN), (0, 0)), "edge")


def crop_mouth(image: np.ndarray, pose: np.ndarray, rest: np.ndarray) -> np.ndarray:
    """Return the mouth in its own plane, uint8 (64, 128, 3)."""
    to_image = compute_mouth_plane(pose, rest) @ np.vstack([CROP_TO_PLANE, [0, 0, 1]])
    return resample_image(image, to_image, CROP_WIDTH, CROP_HEIGHT, cv2.INTER_CUBIC)


def measure_exposure(image: np.ndarray, pose: np.ndarray) -> tuple[np.ndarray, float]:
    """Return the mean color (3,) and the contrast of the upper face, in 8-bit levels."""
    mean, deviation = cv2.meanStdDev(resample_image(image, get_face_transform(pose) @ EXPOSURE_PATCH, 16, 10))
    return mean.ravel().astype(np.float32), max(float(deviation.mean()), 1e-3)


def resample_from_pyramid(image: np.ndarray, to_image: np.ndarray, size: int) -> np.ndarray:
    """Resample a large square. Halving the image first is several times as fast as supersampling it."""
    if np.linalg.norm(to_image[:, 0]) < MIN_HALVING_SCALE:
        return resample_image(image, to_image, size, size)
    corners = np.array([[-1, -1, 1], [size, -1, 1], [-1, size, 1], [size, size, 1]]) @ to_image.T
    origin = (corners.min(0) // 2 * 2).astype(int).clip(0)  # even, so that a moving crop averages the same pixels
    (left, top), (right, bottom) = origin, (corners.max(0) + 2).astype(int).clip(0)
    height, width = (length // 2 * 2 for length in image[top:bottom, left:right].shape[:2])
    if not height * width:
        return resample_image(image, to_image, size, size)
    halved = cv2.resize(image[top : top + height, left : left + width], None, None, 0.5, 0.5, cv2.INTER_AREA)
    return resample_from_pyramid(halved, (to_image - np.outer(origin + 0.5, (0, 0, 1))) / 2, size)


def resample_image(
    image: np.ndarray, to_image: np.ndarray, width: int, height: int, interpolation: int = cv2.INTER_LINEAR
) -> np.ndarray:
    """Resample an image through an affine map, averaging where it shrinks so that nothing aliases."""
    factor = int(np.clip(round(np.linalg.norm(to_image[:, 0])), 1, 4))
    centering = (1 / factor - 1) / 2
    supersampled = to_image @ np.array([[1 / factor, 0, centering], [0, 1 / factor, centering], [0, 0, 1]])
    flags = interpolation | cv2.WARP_INVERSE_MAP
    crop = cv2.warpAffine(
        image, supersampled, (width * factor, height * factor), flags=flags, borderMode=cv2.BORDER_REPLICATE
    )
    return crop if factor == 1 else cv2.resize(crop, (width, height), interpolation=cv2.INTER_AREA)
