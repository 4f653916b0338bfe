"""Spreading the motion of face points over the skin, as two sheets that part at the lips."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch

from ft2tf.face import landmarks as mesh
from ft2tf.face.geometry import measure_eye_span, project_points
from ft2tf.face.mouth import map_to_plane
from ft2tf.face.reference import FaceFrame
from ft2tf.rendering.grid import Grid, sample_field, scale_positions, smoothstep

FADE = 0.22  # of a radius
RIM_POINTS = 14
FIXED_POINTS = [33, 133, 362, 263, 159, 386, 145, 374, 168, 6, 4, 10, 127, 356]  # the eyes, nose, forehead and temples

STIFFNESS = 0.05  # eye spans; skin bends no tighter than this
LIP_REGULARIZATION, SKIN_REGULARIZATION = (
    0.001,
    0.03,
)  # how loosely points are followed; where a turned head hides one, the lips have priority
INVERSION_STEPS = 4

_POINT_COUNT = len(mesh.MOVING) + len(FIXED_POINTS) + RIM_POINTS
_REGULARIZATION = np.full((2, _POINT_COUNT), SKIN_REGULARIZATION)
_REGULARIZATION[:, mesh.get_moving_indices(mesh.LIPS)] = LIP_REGULARIZATION
_REGULARIZATION[0, mesh.get_moving_indices(mesh.LOWER_LIP + mesh.BELOW_LIP)] = _REGULARIZATION[
    1, mesh.get_moving_indices(mesh.UPPER_LIP)
] = 1e6


@dataclass(frozen=True)
class SkinArea:
    """An ellipse in the face's own frame, in eye spans. Nothing moves outside it."""

    center: float  # its y
    radii: tuple[float, float]

    @cached_property
    def rim(self) -> np.ndarray:
        """Points (RIM_POINTS, 3) on its outline."""
        angles, (width, height) = np.linspace(0, 2 * np.pi, RIM_POINTS, endpoint=False), self.radii
        return np.column_stack(
            [width * np.sin(angles), self.center + height * np.cos(angles), np.full(RIM_POINTS, 0.1)]
        )

    def compute_fade(self, pose: np.ndarray, positions: np.ndarray) -> np.ndarray:
        """Return 1 inside the ellipse, falling to 0 at its outline, for pixel positions (..., 2)."""
        center = project_points(pose, np.array([[0, self.center, 0.1]]))[0]
        face = map_to_plane(np.column_stack([pose[:2, :2] * self.radii, center]), positions)
        return smoothstep((1 - np.hypot(face[..., 0], face[..., 1])) / FADE)


WHOLE_FACE = SkinArea(0.58, (1.15, 1.3))


class SkinFlow:
    """Interpolates with multiquadric radial basis functions, once for each sheet."""

    def __init__(self, source: FaceFrame, grid: Grid, area: SkinArea) -> None:
        self._grid = grid
        span = float(measure_eye_span(source.pose))
        origin = project_points(source.pose, np.array([[0, area.center, 0.1]]))[0]
        points = (
            project_points(source.pose, np.vstack([source.shape[mesh.MOVING + FIXED_POINTS], area.rim])) - origin
        ) / span
        nodes = scale_positions(grid.nodes, 1 / span, -origin / span).reshape(-1, 2)
        fade = _to_tensor(area.compute_fade(source.pose, grid.nodes)).flatten()
        self._basis = evaluate_multiquadric(points, nodes).mul_(fade / grid.cell)

        # A point of the other sheet is regularized so strongly that it has no effect.
        systems = evaluate_multiquadric(points, points) - torch.diag_embed(_to_tensor(_REGULARIZATION))
        self._solutions = torch.linalg.inv(systems.double())[..., : len(mesh.MOVING)].contiguous().numpy()

    def compute_fields(self, moves: np.ndarray) -> np.ndarray:
        """Interpolate one frame's point moves (M, 2), in pixels, to two fields (2, rows, columns, 2) in cells.

        A batched product would round differently for each batch size, and so change pixels.
        """
        weights = _to_tensor((self._solutions @ moves).mT.reshape(4, -1))
        fields = (weights @ self._basis).numpy().reshape(2, 2, *self._grid.nodes.shape[:2])
        return np.stack([fields[:, 0], fields[:, 1]], -1)

    @staticmethod
    def invert_field(field: np.ndarray, arrivals: np.ndarray) -> np.ndarray:
        """Return the source positions of the skin at `arrivals`. All three are (rows, columns, 2), in cells."""
        origins = arrivals
        for _ in range(INVERSION_STEPS):
            origins = arrivals - sample_field(field, origins)
        return origins


def evaluate_multiquadric(positions: np.ndarray, centers: np.ndarray, stiffness: float = STIFFNESS) -> torch.Tensor:
    """Return sqrt(distance ** 2 + stiffness ** 2) from each position (N, 2) to each center, with one matrix product."""
    left, right = np.ones((len(positions), 4), np.float32), np.ones((4, len(centers)), np.float32)
    left[:, :2], left[:, 2] = positions, positions[:, 0] ** 2 + positions[:, 1] ** 2
    right[:2], right[3] = -2 * centers.T, centers[:, 0] ** 2 + centers[:, 1] ** 2 + stiffness**2
    return (torch.from_numpy(left) @ torch.from_numpy(right)).sqrt_()


def _to_tensor(values: np.ndarray) -> torch.Tensor:
    return torch.from_numpy(values).float()
