"""The mouth's own plane, which is fixed to the skull, and the pixels between the lips.

Its coordinates (u, v) are in eye spans, right and down from the middle of the closed lips.
"""

from typing import Any

import numpy as np

from ft2tf.face import landmarks as mesh
from ft2tf.face.geometry import project_points

CROP_WIDTH, CROP_HEIGHT = 128, 64
CROP_SCALE = 160  # pixels per eye span
CROP_CORNER = (-0.4, -0.125)  # (u, v) of the crop's top left
CROP_TO_PLANE = np.array(
    [[1 / CROP_SCALE, 0, CROP_CORNER[0] + 0.5 / CROP_SCALE], [0, 1 / CROP_SCALE, CROP_CORNER[1] + 0.5 / CROP_SCALE]],
    np.float32,
)

_OUTLINE = [*mesh.UPPER_EDGE, *mesh.LOWER_EDGE]
OUTLINE_INDICES = mesh.get_moving_indices(_OUTLINE).reshape(2, -1)
_POINTS_PER_SEGMENT = 4
_TABLE_SCALE = 2048  # entries for each eye span; a lookup is three times as fast as interpolating each pixel


def compute_mouth_plane(pose: np.ndarray, rest: np.ndarray) -> np.ndarray:
    """Return the affine map (2, 3) from (u, v) to pixels."""
    return np.column_stack([pose[:2, :2], project_points(pose, rest[[mesh.LIP_CENTER]])[0]])


def map_to_plane(plane: np.ndarray, pixels: np.ndarray) -> np.ndarray:
    """Return (u, v) for pixel positions (..., 2)."""
    inverse = invert_affine(plane)
    return (pixels.reshape(-1, 2) @ inverse[:, :2].T + inverse[:, 2]).reshape(pixels.shape)


def invert_affine(affine: np.ndarray) -> np.ndarray:
    """Return the inverse, float32 (2, 3), of an affine map. It runs several times a frame, where LAPACK is slow."""
    (a, b, x), (c, d, y) = affine.tolist()
    return np.array([[d, -b, b * y - d * x], [-c, a, c * x - a * y]], np.float32) / (a * d - b * c)


def compute_lip_outline(pose: np.ndarray, shape: np.ndarray, rest: np.ndarray) -> np.ndarray:
    """Return the inner edges of the upper and lower lip, (2, 11, 2), in (u, v)."""
    return map_to_plane(compute_mouth_plane(pose, rest), project_points(pose, shape[_OUTLINE])).reshape(2, -1, 2)


def get_crop_coordinates() -> tuple[np.ndarray, np.ndarray]:
    """Return u and v, each (CROP_HEIGHT, CROP_WIDTH), of a mouth crop's pixels."""
    rows, columns = np.mgrid[:CROP_HEIGHT, :CROP_WIDTH].astype(np.float32)
    return columns / CROP_SCALE + CROP_TO_PLANE[0, 2], rows / CROP_SCALE + CROP_TO_PLANE[1, 2]


def interpolate_lip_heights(outline: np.ndarray, u: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return v of the upper and of the lower lip's edge at each u. Past the corners both are constant."""
    edges, step = _SPLINE_MATRIX @ outline, 1 / _TABLE_SCALE
    start = float(edges[..., 0].min())
    samples = np.arange(start, edges[..., 0].max() + step, step)
    table = np.array([np.interp(samples, np.maximum.accumulate(edge[:, 0]), edge[:, 1]) for edge in edges], np.float32)
    upper, lower = table.take(((u - start) * _TABLE_SCALE + 0.5).astype(np.intp), 1, mode="clip")
    return upper, lower


def compute_pixel_features(
    outline: np.ndarray, u: np.ndarray, v: np.ndarray, upper: np.ndarray, lower: np.ndarray
) -> np.ndarray:
    """Return the mouth decoder's input for each pixel, float32 (..., 5).

    That is u, v, the distances below the upper lip and above the lower, and the offset toward a corner from 0 to 1.
    """
    left, right = outline[0, [0, -1], 0]
    lateral_offset = np.abs(2 * u - left - right) / max(right - left, 1e-3)
    return np.stack([u, v, v - upper, lower - v, lateral_offset], -1, dtype=np.float32)


def compute_crop_features(outline: np.ndarray) -> np.ndarray:
    """Return `compute_pixel_features` for a whole mouth crop, (CROP_HEIGHT, CROP_WIDTH, 5)."""
    u, v = get_crop_coordinates()
    return compute_pixel_features(outline, u, v, *interpolate_lip_heights(outline, u[:1]))


def measure_interior_depth[Array: Any](pixels: Array) -> Array:
    """Return each pixel's distance from the nearer lip, given its features; negative outside the mouth."""
    return pixels[..., 2].clip(max=pixels[..., 3])


def _compute_catmull_rom_matrix(count: int) -> np.ndarray:
    """Return the matrix that turns a contour's points into a smooth curve, since a polygon shows on a large face."""
    points = np.eye(count)[[0, *range(count), count - 1]]
    t = np.linspace(0, 1, _POINTS_PER_SEGMENT, endpoint=False)[:, None]
    weights = t ** np.arange(4) @ np.array([[0, 2, 0, 0], [-1, 0, 1, 0], [2, -5, 4, -1], [-1, 3, -3, 1]]) / 2
    return np.vstack([*(weights @ points[start : start + 4] for start in range(count - 1)), points[-1]])


_SPLINE_MATRIX = _compute_catmull_rom_matrix(len(mesh.UPPER_EDGE))
