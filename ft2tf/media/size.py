"""The size rules that images and video frames share."""

import numpy as np

from ft2tf.media.source import make_read_error

MAX_SIDE = 1920
MIN_SIDE = 2
MAX_IMAGE_PIXELS = 120_000_000  # above a phone's 108 MP mode
MAX_FRAME_PIXELS = 40_000_000  # above 8K video


def check_size(name: object, width: int, height: int, max_pixels: int) -> None:
    """Reject an image that is too large to decode, or too narrow to encode."""
    if width * height > max_pixels:
        limit = f"{max_pixels // 1_000_000} megapixels"
        raise make_read_error(name, f"{width}x{height} pixels is over the limit of {limit}; scale it down")
    if min(fit_size(width, height)) < MIN_SIDE:
        raise make_read_error(name, f"{width}x{height} pixels is too small or too narrow to contain a face")


def fit_size(width: float, height: float, max_side: int = MAX_SIDE) -> tuple[int, int]:
    """Return the (width, height) of the same aspect ratio whose longer side is at most `max_side`."""
    scale = max_side / max(width, height, max_side)
    return round(width * scale), round(height * scale)


def crop_to_even(image: np.ndarray) -> np.ndarray:
    """Drop an odd last row or column, which H.264 in yuv420p cannot hold. The result is contiguous."""
    height, width = image.shape[:2]
    return np.ascontiguousarray(image[: height - height % 2, : width - width % 2])
