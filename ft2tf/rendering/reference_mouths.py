"""The mouths that a reference shows, and blending them into a frame."""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np
import torch

from ft2tf.face import landmarks as mesh
from ft2tf.face.geometry import measure_eye_span, project_points
from ft2tf.face.mouth import OUTLINE_INDICES, compute_mouth_plane, map_to_plane
from ft2tf.face.reference import FaceFrame
from ft2tf.rendering.flow import evaluate_multiquadric
from ft2tf.rendering.grid import Grid, blend_positions, round_to_bytes, sample_cubic, smoothstep
from ft2tf.rendering.mouth_region import MouthCoordinates
from ft2tf.rendering.occlusion import MouthPatch

# Lengths are in eye spans, in the mouth's plane.
STORED_BOUNDS = np.array([[-0.6, -0.3], [0.6, -0.3], [-0.6, 0.6], [0.6, 0.6]], np.float32)
MAX_STORED_EYE_SPAN = 320  # pixels, which limits ten seconds of mouths to 85 MB
MARGINS = np.array([[0.17, 0.13], [0.17, 0.19]])  # of the blended area at the lips' top left and bottom right
FEATHER = 0.3  # of that area's radius
CELL = 0.03
KERNEL_RADIUS = 0.1
MIN_SEAM_WIDTH = 0.014  # over which the upper lip's warp becomes the lower lip's; a narrower seam is jagged
CONTRAST_TOLERANCE = 1.12  # blinks and head turns change the measured contrast by up to this factor

_INTERIOR_ROWS = np.linspace(0.15, 0.85, 8)[:, None, None]  # from the upper lip to the lower
_POINTS = mesh.LIPS + mesh.NOSE_BASE + mesh.CHEEKS + mesh.BELOW_LIP + mesh.CHIN
_POINT_INDICES, _LIP_INDICES = mesh.get_moving_indices(_POINTS), mesh.get_moving_indices(mesh.LIPS)
# For the upper and the lower sheet. A point of the other sheet is regularized so strongly that it has no effect.
_REGULARIZATION = np.array(
    [
        np.diag([1e6 if point in excluded else 0.03 if point in mesh.LIPS else 0.3 for point in _POINTS])
        for excluded in (mesh.LOWER_LIP + mesh.BELOW_LIP, mesh.UPPER_LIP)
    ],
    np.float32,
)


@dataclass(frozen=True, eq=False)
class ReferenceMouth:
    """The mouth and the skin around it in one reference frame."""

    index: int  # of that frame in the reference
    image: np.ndarray  # uint8 (H, W, 3)
    plane: np.ndarray  # (2, 3), from (u, v) to the pixels of `image`
    points: np.ndarray  # (M, 2), the moving points in (u, v)
    offsets: np.ndarray  # (M, 3), from the rest shape
    pose: np.ndarray  # (3, 4), in the reference frame
    patch: MouthPatch
    interior: np.ndarray  # float32 (N,), coarse colors from lip to lip, relative to the brightness of `image`

    @classmethod
    def from_frame(
        cls, frame: FaceFrame, rest: np.ndarray, max_eye_span: float = MAX_STORED_EYE_SPAN
    ) -> ReferenceMouth:
        plane, shape = compute_mouth_plane(frame.pose, rest), frame.shape[mesh.MOVING]
        points = map_points_to_plane(frame.pose, shape, rest)
        corners = (STORED_BOUNDS @ plane[:, :2].T + plane[:, 2]).clip(0, np.array(frame.image.shape[1::-1]) - 1)
        left, top, width, height = cv2.boundingRect(corners.astype(np.int32))
        scale = min(max_eye_span / float(measure_eye_span(frame.pose)), 1)
        size = np.ceil(np.array([width, height]) * scale).astype(int)
        image = cv2.resize(
            frame.image[top : top + height, left : left + width], size.tolist(), interpolation=cv2.INTER_AREA
        )
        plane[:, 2] += (0.5 - left, 0.5 - top)
        plane *= (size / (width, height))[:, None]
        plane[:, 2] -= 0.5
        offsets, interior = shape - rest[mesh.MOVING], _sample_interior(image, plane, points)
        return cls(frame.index, image, plane, points, offsets, frame.pose, MouthPatch.from_frame(frame, rest), interior)


def map_points_to_plane(pose: np.ndarray, points: np.ndarray, rest: np.ndarray) -> np.ndarray:
    """Return a shape's points (M, 3) as float32 (M, 2) in the mouth's plane."""
    return map_to_plane(compute_mouth_plane(pose, rest), project_points(pose, points)).astype(np.float32)


def blend_mouths(
    frame: np.ndarray,
    plane: np.ndarray,
    points: np.ndarray,
    contrast: float,
    sources: Sequence[tuple[ReferenceMouth, float]],
    opacity: float,
    occluder: np.ndarray | None,
) -> None:
    """Warp weighted `sources` to the moving `points` (M, 2) in `plane`, and blend them into `frame` in place.

    They take the frame's `contrast`, and the color of its skin outside `occluder` (H, W).
    """
    low = points[_LIP_INDICES].min(0) - MARGINS[0]
    high = points[_LIP_INDICES].max(0) + MARGINS[1]
    corners = np.array([low, high, [low[0], high[1]], [high[0], low[1]]]) @ plane[:, :2].T + plane[:, 2]
    cell = max(round(CELL * float(np.hypot(*plane[:, 1]))), 2)
    if not (area := Grid.from_points(corners, cell, margin=0) & Grid.from_image(frame, cell)):
        return
    grid, target = area.expand(1), frame[area.pixels]
    nodes, inside = map_to_plane(plane, grid.nodes), np.s_[: target.shape[0], : target.shape[1]]
    x, y = (np.abs((2 * nodes[..., axis] - low[axis] - high[axis]) / (high[axis] - low[axis])) for axis in (0, 1))
    mask = smoothstep((1 - (x**2.5 + y**2.5) ** 0.4) / FEATHER).astype(np.float32)

    lips = MouthCoordinates(plane, points[OUTLINE_INDICES], area.left * cell, area.top * cell, *target.shape[1::-1])
    gap = np.maximum(lips.lower - lips.upper, max(MIN_SEAM_WIDTH, 2 * lips.pixel_size))
    lower_weight = smoothstep((lips.v - (lips.upper + lips.lower) / 2) / gap + 0.5)
    mouth = np.zeros(target.shape, np.float32)
    for (source, weight), sheets in zip(sources, _interpolate_origins(points, sources, nodes), strict=True):
        upper, lower = (grid.upsample(sheet, area)[inside] for sheet in sheets)
        origins = blend_positions(upper, lower, lower_weight)
        pixels = sample_cubic(source.image, origins)
        ratio = contrast / source.patch.contrast
        gain = ratio / np.clip(ratio, 1 / CONTRAST_TOLERANCE, CONTRAST_TOLERANCE)
        cv2.addWeighted(pixels, weight * gain, mouth, 1, 0, mouth)

    alpha = np.ascontiguousarray(grid.upsample(mask, area)[inside])
    border = cv2.inRange(alpha, 0.02, 0.9)
    if occluder is not None:
        border[occluder[area.pixels] > 0] = 0
    shift = np.subtract(cv2.mean(target, border), cv2.mean(mouth, border))
    matched = round_to_bytes(cv2.transform(mouth, np.column_stack([np.eye(3), shift[:3]])))
    alpha *= opacity
    target[:] = cv2.blendLinear(matched, target, alpha, 1 - alpha)


def _sample_interior(image: np.ndarray, plane: np.ndarray, points: np.ndarray) -> np.ndarray:
    upper, lower = points[OUTLINE_INDICES[:, 2:-2]] @ plane[:, :2].T + plane[:, 2]
    positions = cv2.resize((upper + _INTERIOR_ROWS * (lower - upper)).astype(np.float32), None, fx=3, fy=1)
    colors = cv2.remap(image, positions, None, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE).astype(np.float32)
    brightness = sum(cv2.mean(image)) / 3 + 1
    return cv2.resize(colors, None, fx=1 / 3, fy=1 / 2, interpolation=cv2.INTER_AREA).ravel() / brightness


def _interpolate_origins(
    points: np.ndarray, sources: Sequence[tuple[ReferenceMouth, float]], nodes: np.ndarray
) -> list[np.ndarray]:
    """Return, for each source, the pixels (2, rows, columns, 2) that the upper and the lower sheet show at `nodes`."""
    centers, positions = points[_POINT_INDICES], nodes.reshape(-1, 2)
    shifts = np.hstack([source.points[_POINT_INDICES] - centers for source, _ in sources])
    weights = np.linalg.solve(_evaluate_kernel(centers, centers).numpy() + _REGULARIZATION, shifts)
    fields = np.split((_evaluate_kernel(positions, centers) @ torch.from_numpy(weights)).numpy(), len(sources), -1)
    return [
        cv2.transform((positions + field).astype(np.float32), source.plane).reshape(2, *nodes.shape)
        for (source, _), field in zip(sources, fields, strict=True)
    ]


def _evaluate_kernel(positions: np.ndarray, centers: np.ndarray) -> torch.Tensor:
    """The inverse multiquadric decays, so that distant skin follows the head's pose alone."""
    return KERNEL_RADIUS / evaluate_multiquadric(positions, centers, KERNEL_RADIUS)
