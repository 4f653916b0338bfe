import numpy as np

from ft2tf.face.tracking import TrackedFrame
from ft2tf.face.trajectory import FaceTrajectory, find_cuts, smooth_landmarks


def add_jitter(landmarks):
    return landmarks + np.random.default_rng(0).normal(0, 0.4, landmarks.shape).astype(np.float32)


def test_smoothing_removes_jitter_without_lag(landmarks):
    expected = landmarks + np.arange(40, dtype=np.float32)[:, None, None] * np.float32([3, 0, 0])
    error = (smooth_landmarks(add_jitter(expected)) - expected)[4:-4, :, 0]
    assert error.std() < 0.26 and abs(error.mean()) < 0.02


def test_shots_are_smoothed_independently(landmarks):
    shots = [add_jitter(np.stack([each] * 6)) for each in (landmarks, landmarks + 50, 1.5 * landmarks - 80)]
    assert find_cuts(np.concatenate(shots)).tolist() == [6, 12]
    assert np.array_equal(smooth_landmarks(np.concatenate(shots)), np.concatenate(list(map(smooth_landmarks, shots))))


def test_lost_face_keeps_its_last_landmarks(photo):
    first, second = np.zeros((478, 3)), np.ones((478, 3))
    trajectory = FaceTrajectory.from_frames((TrackedFrame(photo, each) for each in (None, second, None)), first)
    assert trajectory.landmarks[:, 0, 0].tolist() == [0, 1, 1]
    assert trajectory.is_found.tolist() == [False, True, False]
