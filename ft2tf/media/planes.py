"""A decoded frame's planes: their orientation, and editing part of them as RGB while all else stays exact."""

from dataclasses import dataclass
from functools import cache

import av
import cv2
import numpy as np
from av.video.plane import VideoPlane
from av.video.reformatter import ColorRange, Colorspace

UNSPECIFIED_MATRIX = 2
MIN_HD_SIDE = 720  # players assume BT.709 for untagged video with at least this shorter side, and BT.601 below
# The weights of red and blue in luma, by FFmpeg's matrix tag. All other tags are read as BT.601.
LUMA_WEIGHTS: dict[int, tuple[float, float]] = {
    Colorspace.ITU709: (0.2126, 0.0722),
    Colorspace.BT2020: (0.2627, 0.0593),
    Colorspace.SMPTE240M: (0.212, 0.087),
}
BT601_WEIGHTS = (0.299, 0.114)


@dataclass(frozen=True, eq=False)
class ImageRegion:
    """Part of a frame, upright and with square pixels. HDR stays in its own transfer function."""

    image: np.ndarray  # uint8 (H, W, 3)
    corner: np.ndarray  # (2,), the position of its first pixel in the image of the whole frame
    bounds: np.ndarray  # int (2, 2), its first and past-the-last (x, y) in the upright luma plane


class FramePlanes:
    """Upright views of a planar YUV frame's samples. An alpha plane is left alone."""

    def __init__(self, frame: av.VideoFrame, orientation: np.ndarray, pixel_aspect: float = 1) -> None:
        self._extra_bits = frame.format.components[0].bits - 8
        dtype = np.uint16 if self._extra_bits else np.uint8
        self._planes = [apply_orientation(get_plane_samples(plane, dtype), orientation) for plane in frame.planes[:3]]
        self._size = np.array(self._planes[0].shape[::-1])
        self._steps = [self._size // plane.shape[::-1] for plane in self._planes]
        # Non-square pixels are upscaled, never downscaled, so that no detail is lost.
        self._stretch = np.array([max(pixel_aspect, 1), max(1 / pixel_aspect, 1)]) @ np.abs(orientation)
        matrix_tag = infer_colorspace(frame) or frame.colorspace
        self._to_yuv, self._to_rgb = _compute_color_matrices(matrix_tag, frame.color_range == ColorRange.JPEG)

    def read_region(self, points: np.ndarray | None = None) -> ImageRegion:
        """Return the whole frame, or the part of it that holds `points` (N, 2) of the whole frame's image."""
        bounds = np.array([(0, 0), self._size])
        if points is not None:
            pairs = np.stack([points.min(0), points.max(0)]) / self._stretch // 2  # to keep chroma samples whole
            bounds = (2 * (pairs.astype(int) + np.array([[0], [1]]))).clip(0, self._size)
        channels = []
        for samples, step in zip(self._get_views(bounds), self._steps, strict=True):
            if self._extra_bits:
                samples = cv2.convertScaleAbs(samples, alpha=2**-self._extra_bits)
            channels.append(_scale_image(samples, step * self._stretch))
        height, width = np.min([channel.shape for channel in channels], 0)
        image = cv2.transform(cv2.merge([channel[:height, :width] for channel in channels]), self._to_rgb)
        return ImageRegion(image, bounds[0] * self._stretch, bounds)

    def write_region(self, region: ImageRegion, image: np.ndarray) -> None:
        """Store the pixels of `image` that differ from those of `region`."""
        is_changed = cv2.bitwise_not(cv2.inRange(image, region.image, region.image))
        yuv = cv2.transform(image, self._to_yuv)
        for index, view in enumerate(self._get_views(region.bounds)):
            samples, mask = (
                cv2.resize(each, view.shape[::-1]) for each in (cv2.extractChannel(yuv, index), is_changed)
            )
            if self._extra_bits:
                samples = samples.astype(np.uint16) << self._extra_bits
            view[:] = cv2.copyTo(samples, mask, view.copy())

    def _get_views(self, bounds: np.ndarray) -> list[np.ndarray]:
        corners = (bounds // step for step in self._steps)
        return [
            plane[top:bottom, left:right]
            for plane, ((left, top), (right, bottom)) in zip(self._planes, corners, strict=True)
        ]


def get_plane_samples(plane: VideoPlane, dtype: type[np.unsignedinteger]) -> np.ndarray:
    """Return a view (H, W) of a plane, without its padding."""
    return np.frombuffer(memoryview(plane), dtype).reshape(plane.height, -1)[:, : plane.width]


def infer_colorspace(frame: av.VideoFrame) -> Colorspace | None:
    if frame.colorspace != UNSPECIFIED_MATRIX:
        return None
    return Colorspace.ITU709 if min(frame.width, frame.height) >= MIN_HD_SIDE else Colorspace.ITU601


def get_display_matrix(frame: av.VideoFrame) -> np.ndarray | None:
    """Return FFmpeg's fixed-point matrix, int32 (3, 3), which takes a stored row vector (x, y, 1) to the screen."""
    matrix = frame.side_data.get("DISPLAYMATRIX")
    return None if matrix is None else np.frombuffer(bytes(matrix), np.int32).reshape(3, 3)


def get_orientation(frame: av.VideoFrame) -> np.ndarray:
    """Return the display matrix's nearest flip or quarter turn, (2, 2)."""
    if (matrix := get_display_matrix(frame)) is None:
        return np.eye(2)
    axes = np.eye(2)[::-1] if abs(matrix[0, 1]) > abs(matrix[0, 0]) else np.eye(2)
    return np.copysign(axes, matrix[:2, :2])


def apply_orientation(pixels: np.ndarray, matrix: np.ndarray) -> np.ndarray:
    """Return an upright view of (H, W, ...)."""
    if matrix[0, 1]:
        pixels, matrix = pixels.swapaxes(0, 1), matrix[::-1]
    return pixels[:: int(matrix[1, 1]), :: int(matrix[0, 0])]


def _scale_image(image: np.ndarray, factors: np.ndarray) -> np.ndarray:
    return image if (factors == 1).all() else cv2.resize(image, None, fx=factors[0], fy=factors[1])


@cache
def _compute_color_matrices(matrix_tag: int, is_full_range: bool) -> tuple[np.ndarray, np.ndarray]:
    """Return the affine maps (3, 4) from 8-bit RGB to YUV, and back."""
    red, blue = LUMA_WEIGHTS.get(matrix_tag, BT601_WEIGHTS)
    luma, axes = np.array([red, 1 - red - blue, blue]), np.eye(3)
    linear = np.stack([luma, (axes[2] - luma) / (2 - 2 * blue), (axes[0] - luma) / (2 - 2 * red)])
    gains, black = ([255, 255, 255], 0) if is_full_range else ([219, 224, 224], 16)
    to_yuv = np.column_stack([linear * np.c_[gains] / 255, [black, 128, 128]])
    return to_yuv, np.linalg.inv(np.vstack([to_yuv, [0, 0, 0, 1]]))[:3]
