import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from ft2tf.face import landmarks as mesh
from ft2tf.face.geometry import estimate_rest_shape, measure_lip_gap, separate_pose


def test_shape_does_not_depend_on_pose(landmarks):
    rotated = 0.4 * Rotation.from_euler("xyz", [15, -25, 30], degrees=True).apply(landmarks) + 70
    _, shapes = separate_pose(np.stack([landmarks, rotated]))
    assert np.abs(shapes[0] - shapes[1]).max() < 1e-3
    assert np.linalg.norm(np.diff(shapes[0, mesh.EYE_CORNERS], axis=0)) == pytest.approx(1, abs=1e-3)


def test_rest_shape_closes_an_open_mouth(landmarks):
    shape = separate_pose(landmarks[None])[1]
    shape[:, mesh.LOWER_LIP + mesh.CHIN, 1] += 0.15
    rest = estimate_rest_shape(shape)
    assert measure_lip_gap(rest) < 1e-6 and (rest[mesh.CHIN, 1] < shape[0, mesh.CHIN, 1]).all()


def test_mirrored_points_are_symmetric(landmarks):
    points = separate_pose(landmarks[None])[1][0, mesh.MOVING]
    assert np.abs(points[mesh.MIRRORED] * (-1, 1, 1) - points).max() < 0.12
