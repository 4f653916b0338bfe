"""Small turns of a photographed head, hair included, that leave the background still."""

import cv2
import numpy as np

from ft2tf.face.geometry import measure_eye_span, project_points
from ft2tf.face.mouth import map_to_plane
from ft2tf.face.reference import FaceFrame
from ft2tf.rendering.grid import Grid, sample_field, smoothstep

# In the face's own frame, in eye spans.
BOUNDS = np.array([(x, y, 0.3) for x in (-1.9, 1.9) for y in (-2.1, 2.3)], np.float32)
HEAD_CENTER = np.array([[0, 0.15, 0.35]], np.float32)
HEAD_RADII = (1.0, 1.35)
NECK = np.array([[0, 1.2, 0.8]], np.float32)  # the head turns about this point
SHOULDERS = (1.25, 2.1)  # motion fades between these heights
BACKGROUND_BAND = 0.16  # the width of the band of background that stretches to follow the head
SEGMENTER_SIZE = 256
MIN_MOVING_WEIGHT = 0.003  # a node that follows the head by less is static


class HeadMotion:
    def __init__(self, source: FaceFrame, grid: Grid) -> None:
        self._grid = grid
        span = float(measure_eye_span(source.pose))
        neck = NECK[0] @ source.pose[:, :3].T + source.pose[:, 3]
        face = map_to_plane(
            np.column_stack([source.pose[:2, :2], project_points(source.pose, HEAD_CENTER)[0]]), grid.nodes
        )
        radius = np.linalg.norm(face / HEAD_RADII, axis=-1)
        x, y = np.moveaxis(grid.nodes - neck[:2], -1, 0)
        z, zero = _interpolate_depth(source, grid, radius) - neck[2], np.zeros_like(x)
        moves = np.stack([(zero, -z), (z, zero), (-y, x), (zero + span, zero)]).transpose(0, 2, 3, 1)
        weight = _compute_person_weight(source, grid, radius, span) * _compute_border_weight(source, grid, face, span)
        self._moves = np.ascontiguousarray(moves * weight[..., None], np.float32)
        self.moving_nodes = grid.nodes[weight > MIN_MOVING_WEIGHT]  # (N, 2), in pixels

    def compute_field(self, head_motion: np.ndarray) -> np.ndarray:
        """Return how far the image has moved at each node, (rows, columns, 2), for pitch, yaw, roll and sway."""
        return np.einsum("g,g...->...", head_motion, self._moves)

    def move_points(self, field: np.ndarray, points: np.ndarray) -> np.ndarray:
        """Return pixel positions (N, 2) after the motion."""
        moved = points = points.astype(np.float32)
        for _ in range(2):  # the field is known where points arrive, not where they start
            moved = points + sample_field(field, self._grid.to_cells(moved)[None])[0]
        return moved


def _interpolate_depth(source: FaceFrame, grid: Grid, radius: np.ndarray) -> np.ndarray:
    """The mesh's depth on the face, falling to the ears' at the outline of the head."""
    landmarks = source.landmarks
    x, y, z = landmarks[::3].T
    squares = np.square(grid.nodes[:1, :, :1] - x) + np.square(grid.nodes[:, :1, 1:] - y)
    proximity = 1 / (squares / np.square(measure_eye_span(source.pose)) + 0.02)
    weights = proximity * proximity * proximity
    on_face = (weights * z).sum(-1) / weights.sum(-1)
    return on_face + (np.quantile(landmarks[:, 2], 0.97) - on_face) * smoothstep((radius - 0.6) / 0.6)


def _compute_person_weight(source: FaceFrame, grid: Grid, radius: np.ndarray, span: float) -> np.ndarray:
    region, (rows, columns) = source.image[grid.pixels], radius.shape
    mask = source.networks.segment_person(
        cv2.resize(region, (SEGMENTER_SIZE, SEGMENTER_SIZE), interpolation=cv2.INTER_AREA)
    )
    person = (cv2.resize(mask, (columns, rows), interpolation=cv2.INTER_AREA) > 0.3) | (radius < 0.8)
    distance = cv2.distanceTransform((~person).astype(np.uint8), cv2.DIST_L2, 5) * grid.cell / span
    return cv2.GaussianBlur(1 - smoothstep((distance - BACKGROUND_BAND / 4) / BACKGROUND_BAND), (0, 0), 0.7)


def _compute_border_weight(source: FaceFrame, grid: Grid, face: np.ndarray, span: float) -> np.ndarray:
    """1 on the head, and 0 at the shoulders, at the grid's sides and on other people."""
    down = face[..., 1] + HEAD_CENTER[0, 1]
    outwards = 0.8 * (np.abs(face[..., 0]) - 0.7).clip(0)  # long hair and shoulders settle sooner than the neck
    fade = 1 - smoothstep((down + outwards - SHOULDERS[0]) / (SHOULDERS[1] - SHOULDERS[0]))
    fade *= smoothstep((BOUNDS[:, 0].max() - np.abs(face[..., 0])) / 0.6) * smoothstep(
        (down - BOUNDS[:, 1].min()) / 0.4
    )
    to_edge = np.minimum(grid.nodes, np.array(source.image.shape[1::-1]) - grid.nodes).min(-1)
    fade *= smoothstep((to_edge - grid.cell) / (0.5 * span))  # nothing can be pulled in from outside the image
    for other in source.bystanders:
        other_distance, own_distance = (
            np.linalg.norm(grid.nodes - each[:, :2].mean(0), axis=-1) for each in (other, source.landmarks)
        )
        fade *= smoothstep((other_distance - own_distance) / (0.6 * span))
    return fade
