"""Where a source image goes in an output frame of another size."""

from dataclasses import dataclass
from typing import cast

import cv2
import numpy as np

from ft2tf.face.geometry import measure_eye_span

# Widths and heights in eye spans.
HEAD_SIZE = np.array([2.1, 3.0])  # a crop that is smaller than this would cut into the head
PORTRAIT_SIZE = np.array([3.2, 4.6])  # what stays visible when the image cannot fill the frame
FACE_MARGIN = np.array([(0.9, 0.9), (0.9, 1.3)])  # around the eyes: left and above, then right and below
EYE_POSITION = np.array([0.5, 0.42])  # as fractions of the frame
CUT_DISTANCE = 1.0  # eye spans; a face that moves further between two frames is in a new shot


@dataclass(frozen=True)
class Placement:
    source: tuple[slice, slice]  # rows and columns of the image
    target: tuple[slice, slice]  # and of the frame

    def resize_image(self, image: np.ndarray) -> np.ndarray:
        rows, columns = self.target
        return resize_image(image[self.source], (columns.stop - columns.start, rows.stop - rows.start))


class Framer:
    """Frames one video's face. The crop stays still, unless the face would leave it or the shot changes."""

    def __init__(self, image_size: tuple[int, int], frame_size: tuple[int, int], is_cut_out: bool) -> None:
        """A person who `is_cut_out` of their background stands on the frame's bottom edge."""
        self._image_size, self._frame_size = np.array(image_size), np.array(frame_size)
        self._alignment = np.array([0.5, 1 if is_cut_out else 0.5])
        self._eyes = np.full(2, np.inf)
        self._corner, self._window, self._extent = np.zeros((3, 2), int)

    def place_image(self, pose: np.ndarray) -> Placement:
        eyes, span = pose[:2, 3], float(measure_eye_span(pose))
        if np.linalg.norm(eyes - self._eyes) > CUT_DISTANCE * span:
            self._start_shot(eyes, span)
        self._eyes = eyes
        corner = self._corner.clip(eyes + FACE_MARGIN[1] * span - self._window, eyes - FACE_MARGIN[0] * span)
        self._corner = corner.round().astype(int).clip(0, self._image_size - self._window)
        offset = ((self._frame_size - self._extent) * self._alignment).astype(int)
        return Placement(_make_slices(self._corner, self._window), _make_slices(offset, self._extent))

    def _start_shot(self, eyes: np.ndarray, span: float) -> None:
        def fit_scale(size_in_spans: np.ndarray) -> float:
            return (self._frame_size / np.minimum(size_in_spans * span, self._image_size)).min()

        cover_scale = (self._frame_size / self._image_size).max()
        scale = cover_scale if cover_scale <= fit_scale(HEAD_SIZE) else fit_scale(PORTRAIT_SIZE)
        self._window = np.minimum((self._frame_size / scale).round().astype(int), self._image_size)
        self._extent = np.minimum((self._image_size * scale).round().astype(int), self._frame_size)
        self._corner = (eyes - EYE_POSITION * self._window).round().astype(int)


def resize_image(image: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    return cv2.resize(image, size, interpolation=cv2.INTER_AREA if size[0] < image.shape[1] else cv2.INTER_CUBIC)


def crop_to_cover(image: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    """Return the middle of `image`, scaled to fill `size`."""
    image_size = np.array(image.shape[1::-1])
    window = np.ceil(np.multiply(size, (image_size / size).min())).astype(int).clip(1, image_size)
    return resize_image(image[_make_slices((image_size - window) // 2, window)], size)


def _make_slices(corner: np.ndarray, size: np.ndarray) -> tuple[slice, slice]:
    (left, top), (right, bottom) = corner.tolist(), (corner + size).tolist()
    return cast("tuple[slice, slice]", np.s_[top:bottom, left:right])
