"""A coarse grid over part of an image. Motion is smooth, so it is computed here and then upsampled."""

from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np

from ft2tf.face.geometry import measure_bounds


@dataclass(frozen=True)
class Grid:
    """Square cells of `cell` pixels, counted from the image's top left. It may reach past the image's edges."""

    cell: int
    left: int
    top: int
    right: int
    bottom: int

    @classmethod
    def from_points(cls, points: np.ndarray, cell: int, margin: int = 1) -> Grid:
        """Return the cells that hold pixel positions (N, 2), and `margin` more on each side."""
        (left, top), (right, bottom) = ((each // cell).tolist() for each in measure_bounds(points))
        return cls(cell, int(left) - margin, int(top) - margin, int(right) + margin + 1, int(bottom) + margin + 1)

    @classmethod
    def from_image(cls, image: np.ndarray, cell: int) -> Grid:
        return cls(cell, 0, 0, -(-image.shape[1] // cell), -(-image.shape[0] // cell))

    def __and__(self, other: Grid) -> Grid:
        left, top = max(self.left, other.left), max(self.top, other.top)
        return Grid(
            self.cell, left, top, max(min(self.right, other.right), left), max(min(self.bottom, other.bottom), top)
        )

    def __bool__(self) -> bool:
        return self.right > self.left and self.bottom > self.top

    def expand(self, cells: int) -> Grid:
        return Grid(self.cell, self.left - cells, self.top - cells, self.right + cells, self.bottom + cells)

    @cached_property
    def corner(self) -> np.ndarray:
        """The position of its first pixel."""
        return np.array([self.left, self.top], np.float32) * self.cell

    @cached_property
    def nodes(self) -> np.ndarray:
        """The pixel positions of the cell centers, float32 (rows, columns, 2)."""
        nodes = np.empty((self.bottom - self.top, self.right - self.left, 2), np.float32)
        nodes[..., 0], nodes[..., 1] = np.arange(self.left, self.right), np.arange(self.top, self.bottom)[:, None]
        return nodes * self.cell + (self.cell - 1) / 2

    def get_slices(self, outer: Grid, scale: int = 1) -> tuple[slice, slice]:
        """Return its slices in an array over `outer` that has `scale` entries to a cell."""
        rows = slice((self.top - outer.top) * scale, (self.bottom - outer.top) * scale)
        return rows, slice((self.left - outer.left) * scale, (self.right - outer.left) * scale)

    @property
    def pixels(self) -> tuple[slice, slice]:
        """Its slices in the image. It must not start outside it."""
        return np.s_[self.top * self.cell : self.bottom * self.cell, self.left * self.cell : self.right * self.cell]

    def upsample(self, field: np.ndarray, part: Grid) -> np.ndarray:
        """Turn values at the nodes into values at the pixels of a part, which must leave out the rim."""
        cell = self.cell
        return cv2.resize(field[part.expand(1).get_slices(self)], None, fx=cell, fy=cell)[cell:-cell, cell:-cell]

    def to_cells(self, positions: np.ndarray) -> np.ndarray:
        """Return pixel positions (..., 2) as fractional indices of the nodes."""
        return scale_positions(positions, 1 / self.cell, self.nodes[0, 0] / -self.cell)

    def to_pixels(self, cells: np.ndarray) -> np.ndarray:
        return scale_positions(cells, self.cell, self.nodes[0, 0])


def scale_positions(positions: np.ndarray, scale: float, shift: np.ndarray) -> np.ndarray:
    """Return float32 positions (..., 2) * scale + shift. As complex numbers they avoid NumPy's slow short axis."""
    return (positions.view(np.complex64) * scale + complex(*shift.tolist())).view(np.float32)


def blend_positions(first: np.ndarray, second: np.ndarray, weight: np.ndarray) -> np.ndarray:
    """Mix float32 positions (H, W, 2), with this weight (H, W) of the second."""
    start, end = first.view(np.complex64), second.view(np.complex64)
    return (start + (end - start) * weight[..., None].astype(np.float32)).view(np.float32)


def sample_field(field: np.ndarray, cells: np.ndarray) -> np.ndarray:
    """Read a field at fractional node indices (rows, columns, 2)."""
    return cv2.remap(field, cells, None, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)


def sample_cubic(image: np.ndarray, positions: np.ndarray) -> np.ndarray:
    """Return float32 pixels at positions (H, W, 2). OpenCV samples floats nearly twice as fast as bytes."""
    pixels = image.astype(np.float32, copy=False)
    return cv2.remap(pixels, positions, None, cv2.INTER_CUBIC, borderMode=cv2.BORDER_REFLECT)


def round_to_bytes(pixels: np.ndarray, output: np.ndarray | None = None) -> np.ndarray:
    """Round and saturate float32 pixels. OpenCV has no plain conversion, and this one is faster than NumPy's."""
    return cv2.addWeighted(pixels, 1, pixels, 0, 0, output, cv2.CV_8U)


def smoothstep(values: np.ndarray) -> np.ndarray:
    values = values.clip(0, 1)
    return values * values * (3 - 2 * values)
