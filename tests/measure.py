"""Measuring generated frames by tracking the face in them."""

import numpy as np

from ft2tf.face.geometry import measure_lip_gap, separate_pose
from ft2tf.face.networks import load_face_networks
from ft2tf.face.tracking import track_face
from ft2tf.hub import DEFAULT_DOWNLOAD_OPTIONS


def track_landmarks(frames):
    """Return each frame's landmarks, or None where the face is not found."""
    return [frame.landmarks for frame in track_face(load_face_networks(DEFAULT_DOWNLOAD_OPTIONS), frames)]


def find_landmarks(image):
    return track_landmarks([image])[0]


def track_poses_and_shapes(frames):
    """Return the poses and shapes of the face in frames."""
    return separate_pose(np.array(track_landmarks(frames)))


def measure_lip_gaps(frames):
    return measure_lip_gap(track_poses_and_shapes(frames)[1])


def generate_open_mouth_frame(pipe, face):
    """Return a frame in which the face says "ah"."""
    frames = pipe("Father. Ah.", face=face, voice=None, gestures=False, speed=0.6).frames
    return frames[measure_lip_gaps(frames).argmax()]
