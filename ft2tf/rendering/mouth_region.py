"""The pixels in and around an open mouth."""

from dataclasses import dataclass

import numpy as np

from ft2tf.face.mouth import compute_pixel_features, interpolate_lip_heights, invert_affine

EDGE_SOFTNESS = 0.009  # eye spans over which a lip's edge fades into the mouth


@dataclass(frozen=True)
class MouthRegion:
    """The pixels between the lips in one frame."""

    plane: np.ndarray  # (2, 3), from the mouth's plane to the frame's pixels
    outline: np.ndarray  # (2, 11, 2), the lips' inner edges in the mouth's plane
    rows: np.ndarray  # (P,)
    columns: np.ndarray  # (P,)
    pixels: np.ndarray  # (P, 5), as the mouth decoder takes them
    coverage: np.ndarray  # (P,), 0..1


class MouthCoordinates:
    """A rectangle of pixels, each with its position relative to the lips."""

    def __init__(self, plane: np.ndarray, outline: np.ndarray, left: int, top: int, width: int, height: int) -> None:
        self._plane, self._outline, self._left, self._top = plane, outline, left, top
        inverse = invert_affine(plane)[:, :2]
        self.pixel_size = float(np.hypot(*inverse[1]))  # in eye spans
        x = np.arange(left, left + width, dtype=np.float32) - np.float32(plane[0, 2])
        y = np.arange(top, top + height, dtype=np.float32)[:, None] - np.float32(plane[1, 2])
        self.u, self.v = (along[0] * x + along[1] * y for along in inverse)
        self.upper, self.lower = interpolate_lip_heights(outline, self.u)

    def select_region(self) -> MouthRegion:
        softness = np.float32(max(EDGE_SOFTNESS, self.pixel_size))
        below, above = (
            ((distance / softness) + 0.5).clip(0, 1) for distance in (self.v - self.upper, self.lower - self.v)
        )
        coverage = below + above - 1
        inside = np.flatnonzero(coverage > 0.02)
        rows, columns = np.divmod(inside, coverage.shape[1])
        pixels = compute_pixel_features(
            self._outline, *(each.take(inside) for each in (self.u, self.v, self.upper, self.lower))
        )
        return MouthRegion(
            self._plane, self._outline, rows + self._top, columns + self._left, pixels, coverage.take(inside)
        )


def compute_lower_weight(
    outline: np.ndarray, u: np.ndarray, v: np.ndarray, middle: np.ndarray, min_edge_width: float
) -> np.ndarray:
    """Return 0 where skin moves with the upper lip and 1 where with the lower, with a soft edge past the corners."""
    left, right = outline[0, [0, -1], 0].tolist()
    past_corners = (np.abs(u - (left + right) / 2) - (right - left) / 2).clip(0)
    return ((v - middle) / (min_edge_width + 3 * past_corners) + 0.5).clip(0, 1)
