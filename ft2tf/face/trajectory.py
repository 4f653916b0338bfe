"""A tracked face over a run of frames: its cuts, its smoothed poses and its shapes."""

from collections.abc import Iterable
from dataclasses import dataclass

import cv2
import numpy as np

from ft2tf.face.crops import crop_face
from ft2tf.face.geometry import measure_face_size, remove_pose, separate_pose
from ft2tf.face.landmarks import SKULL
from ft2tf.face.tracking import TrackedFrame
from ft2tf.units import FPS

INITIAL_FRAMES = 2 * FPS  # from which the rest shape and the typical color are estimated
COLOR_TOLERANCE = 0.1  # relative deviation from the face's typical color, for a frame to count as stable
MIN_CUT_DISPLACEMENT = 0.2  # face sizes from one frame to the next
SMOOTHING_SIGMA, SMOOTHING_RADIUS = 1.2, 3  # frames
MAX_JITTER = 0.01  # face sizes; larger changes are real motion, which smoothing must preserve


@dataclass(frozen=True)
class FaceTrajectory:
    landmarks: np.ndarray  # float32 (T, 478, 3), in pixels; the last found ones where `is_found` is false
    is_found: np.ndarray  # bool (T,)
    colors: np.ndarray  # uint8 (T, 478, 3): the pixel at each landmark, or zeros where `is_found` is false

    @classmethod
    def from_frames(cls, frames: Iterable[TrackedFrame], initial_landmarks: np.ndarray | None = None) -> FaceTrajectory:
        """Keep no image. `initial_landmarks`, or zeros, fill the frames before the face is first found."""
        landmarks = [np.zeros((478, 3), np.float32) if initial_landmarks is None else initial_landmarks]
        is_found, colors = [], []
        for frame in frames:
            is_found.append(frame.landmarks is not None)
            landmarks.append(landmarks[-1] if frame.landmarks is None else frame.landmarks)
            x, y = landmarks[-1][:, :2].clip(0, np.array(frame.image.shape[1::-1]) - 1).astype(int).T
            colors.append(frame.image[y, x] * is_found[-1])
        return cls(np.array(landmarks)[1:], np.array(is_found, bool), np.array(colors, np.uint8))

    def __len__(self) -> int:
        return len(self.is_found)

    def __getitem__(self, index: slice) -> FaceTrajectory:
        return FaceTrajectory(self.landmarks[index], self.is_found[index], self.colors[index])

    def find_first_stable_frame(self) -> int:
        """Return the index of the first frame in which the face has its typical color.

        A fade, a webcam's exposure adjustment or a corrupt frame still shows a face, but makes a poor reference.
        """
        indices = np.flatnonzero(self.is_found)[:INITIAL_FRAMES]
        colors = self.colors[indices].mean(1)
        typical = np.median(colors, axis=0)
        return int(indices[(np.abs(colors - typical) <= COLOR_TOLERANCE * typical).all(1).argmax()])

    def compute_poses(self, reference_shape: np.ndarray | None = None) -> np.ndarray:
        """Return smoothed poses (T, 3, 4), aligned with `reference_shape` if it is given."""
        return separate_pose(smooth_landmarks(self.landmarks), reference_shape)[0]

    def compute_shapes(self, reference_shape: np.ndarray | None = None) -> np.ndarray:
        """Return float32 (T, 478, 3). Only the pose is smoothed, since smoothing would weaken lip closures."""
        return remove_pose(self.compute_poses(reference_shape), self.landmarks).astype(np.float32)

    def crop_faces(self, images: Iterable[np.ndarray], reference_shape: np.ndarray) -> np.ndarray:
        """Return uint8 (T, 96, 96, 3), cropped from the images that were tracked."""
        poses = self.compute_poses(reference_shape)
        return np.stack([crop_face(image, pose) for image, pose in zip(images, poses, strict=True)])


def find_cuts(landmarks: np.ndarray) -> np.ndarray:
    """Return the indices of the frames of landmarks (T, 478, 3) at which the head's position or size jumps."""
    displacements = np.linalg.norm(np.diff(landmarks[:, SKULL, :2], axis=0), axis=-1).max(1)
    sizes = np.maximum(np.ptp(landmarks[1:, :, 0], axis=1), np.ptp(landmarks[1:, :, 1], axis=1))
    return np.flatnonzero(displacements > MIN_CUT_DISPLACEMENT * sizes) + 1


def smooth_landmarks(landmarks: np.ndarray) -> np.ndarray:
    """Remove jitter from landmarks (T, 478, 3), within each shot. The window is centered, so nothing lags."""
    return np.concatenate([_smooth_shot(shot) for shot in np.split(landmarks, find_cuts(landmarks))])


def _smooth_shot(landmarks: np.ndarray) -> np.ndarray:
    rows, kernel_size = landmarks.reshape(len(landmarks), -1), (1, 2 * SMOOTHING_RADIUS + 1)
    blurred = cv2.GaussianBlur(rows, kernel_size, sigmaX=0, sigmaY=SMOOTHING_SIGMA, borderType=cv2.BORDER_REPLICATE)
    change = blurred.reshape(landmarks.shape) - landmarks
    tolerance = MAX_JITTER * measure_face_size(landmarks[0])
    return landmarks + change * np.exp(-(change[..., :1] ** 2 + change[..., 1:2] ** 2) / tolerance**2)
