"""Head pose, and shapes with the pose removed.

Landmarks are float32 (..., 478, 3) in pixels. A shape has the same layout in the face's own frame: x right, y down,
z back, the origin between the eyes, in eye spans. A pose is the (..., 3, 4) matrix from a shape to landmarks.
"""

import numpy as np

from ft2tf.face import landmarks as mesh

UPPER_LIP_FRACTION = 0.33  # of the lip gap that the upper lip travels to close it
CHIN_FRACTION = 0.45  # of the lip gap that is due to the jaw
REST_QUANTILE = 0.2  # the rest shape is estimated from the frames whose lip gap is below this quantile


def separate_pose(landmarks: np.ndarray, reference_shape: np.ndarray | None = None) -> tuple[np.ndarray, np.ndarray]:
    """Split one person's landmarks (T, 478, 3) into poses (T, 3, 4) and shapes aligned with `reference_shape`."""
    if reference_shape is None:
        skull = remove_pose(_estimate_initial_poses(landmarks), landmarks[:, mesh.SKULL]).mean(0)
    else:
        skull = reference_shape[mesh.SKULL]
    poses = _fit_poses(skull, landmarks[:, mesh.SKULL])
    return poses, remove_pose(poses, landmarks)


def project_points(pose: np.ndarray, points: np.ndarray) -> np.ndarray:
    """Return the pixel positions (..., N, 2) of points (..., N, 3) of a shape."""
    return points @ pose[..., :2, :3].swapaxes(-1, -2) + pose[..., None, :2, 3]


def measure_eye_span(pose: np.ndarray) -> np.ndarray:
    """Return the eye span in pixels."""
    return np.linalg.norm(pose[..., 0], axis=-1)


def measure_bounds(points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the minimum and maximum (x, y) of points (N, 2 or 3). NumPy is slow to reduce across short rows."""
    coordinates = points[:, :2].T.copy()
    return coordinates.min(1), coordinates.max(1)


def measure_face_size(landmarks: np.ndarray) -> float:
    """Return the longer side of the bounding box of landmarks (478, 3), in pixels."""
    low, high = measure_bounds(landmarks)
    return float((high - low).max())


def measure_face_distance(landmarks: np.ndarray, other: np.ndarray) -> float:
    """Return the distance between two heads, in face sizes of `other`."""
    return float(np.linalg.norm((landmarks[mesh.SKULL, :2] - other[mesh.SKULL, :2]).mean(0))) / measure_face_size(other)


def measure_head_angles(poses: np.ndarray) -> np.ndarray:
    """Return pitch, yaw and roll (..., 3) in radians; positive pitch looks down."""
    x_axis, y_axis = (poses[..., axis] / measure_eye_span(poses)[..., None] for axis in (0, 1))
    return np.stack(
        [np.arcsin(y_axis[..., 2]), np.arcsin(x_axis[..., 2]), np.arctan2(x_axis[..., 1], x_axis[..., 0])], -1
    )


def measure_lip_gap(shapes: np.ndarray) -> np.ndarray:
    """Return the distance between the lips at the middle of the mouth."""
    gaps = shapes[..., mesh.LOWER_MIDDLE, 1] - shapes[..., mesh.UPPER_MIDDLE, 1]
    return gaps.mean(-1).clip(0)


def measure_mouth_width(shapes: np.ndarray) -> np.ndarray:
    left, right = mesh.OUTER_CORNERS
    return shapes[..., right, 0] - shapes[..., left, 0]


def measure_eye_opening(shapes: np.ndarray) -> np.ndarray:
    return (shapes[..., mesh.LOWER_LIDS, 1] - shapes[..., mesh.UPPER_LIDS, 1]).max(-1).mean(-1)


def estimate_rest_shape(shapes: np.ndarray) -> np.ndarray:
    """Return a person's shape (478, 3) with the mouth closed, from one or more of their shapes (T, 478, 3)."""
    gaps = measure_lip_gap(shapes)
    return _close_mouth(np.median(shapes[gaps <= np.quantile(gaps, REST_QUANTILE)], axis=0))


def _close_mouth(shape: np.ndarray) -> np.ndarray:
    closed = shape.copy()
    separation = shape[mesh.LOWER_INNER] - shape[mesh.UPPER_INNER]
    for contour in (mesh.UPPER_INNER, mesh.UPPER_OUTER):
        closed[contour] += UPPER_LIP_FRACTION * separation
    for contour in (mesh.LOWER_INNER, mesh.LOWER_OUTER):
        closed[contour] -= (1 - UPPER_LIP_FRACTION) * separation
    gap = measure_lip_gap(shape)
    closed[mesh.CHIN + mesh.BELOW_LIP, 1] -= CHIN_FRACTION * gap
    closed[mesh.JAW_SIDES, 1] -= CHIN_FRACTION * gap / 2

    # An open jaw also lowers the corners. Without this correction, the closed mouth would frown.
    corner_offset = np.clip(closed[mesh.INNER_CORNERS, 1].mean() - closed[mesh.LIP_CENTER, 1], 0, gap / 3)
    relative_x = (closed[mesh.LIPS, 0] - closed[mesh.LIP_CENTER, 0]) / (measure_mouth_width(shape) / 2)
    closed[mesh.LIPS, 1] -= corner_offset * relative_x**2
    return closed


def _estimate_initial_poses(landmarks: np.ndarray) -> np.ndarray:
    def compute_centroid(points: list[int]) -> np.ndarray:
        return landmarks[:, points].mean(1)

    def normalize_vectors(vectors: np.ndarray) -> np.ndarray:
        return vectors / np.linalg.norm(vectors, axis=-1, keepdims=True)

    x_axis = normalize_vectors(compute_centroid(mesh.RIGHT_SIDE) - compute_centroid(mesh.LEFT_SIDE))
    z_axis = normalize_vectors(np.cross(x_axis, compute_centroid(mesh.NOSE_BASE) - compute_centroid(mesh.FOREHEAD)))
    eye_span = np.linalg.norm(np.diff(landmarks[:, mesh.EYE_CORNERS], axis=1), axis=-1)
    return np.stack(
        [x_axis * eye_span, np.cross(z_axis, x_axis) * eye_span, z_axis * eye_span, compute_centroid(mesh.EYE_CORNERS)],
        -1,
    )


def _fit_poses(template: np.ndarray, points: np.ndarray) -> np.ndarray:
    """Least-squares similarity transforms (Umeyama) from a template (N, 3) to each frame of points (T, N, 3)."""
    centered = template - template.mean(0)
    left, singular_values, right = np.linalg.svd((points - points.mean(1, keepdims=True)).swapaxes(1, 2) @ centered)
    linear = left @ right * (singular_values.sum(1) / np.square(centered).sum())[:, None, None]
    return np.concatenate([linear, (points.mean(1) - linear @ template.mean(0))[..., None]], -1)


def remove_pose(poses: np.ndarray, landmarks: np.ndarray) -> np.ndarray:
    return (landmarks - poses[:, None, :, 3]) @ np.linalg.inv(poses[..., :3]).swapaxes(1, 2)
