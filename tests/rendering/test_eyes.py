from dataclasses import replace

import cv2
import numpy as np
import pytest

from ft2tf.face import landmarks as mesh
from ft2tf.face.geometry import measure_eye_span
from ft2tf.face.light import get_polygon_pixels
from ft2tf.model.idle_motion import IdleMotionStats
from ft2tf.model.presets import EMOTIONS
from ft2tf.rendering.expression import ExpressionControls
from ft2tf.rendering.eyes import EYEBALL_RADIUS
from ft2tf.rendering.face_warper import FaceWarper
from ft2tf.rendering.idle_motion import SACCADE_RANGE, IdleMotion, IdleMotionGenerator
from ft2tf.units import FPS

IRISES, NOSE_TIP = [468, 473], 4


def render_frame(face, **motion):
    source = face.get_frame(0)
    idle = replace(IdleMotion.zeros(1), **{name: np.float32([value]) for name, value in motion.items()})
    controls = ExpressionControls(np.zeros((1, len(EMOTIONS)), np.float32), np.zeros(1))
    frames = np.empty((1, *source.image.shape), np.uint8)
    FaceWarper(source, face.rest, is_photo=True).warp_frames(face.rest[None, mesh.MOVING], idle, frames, controls)
    return frames[0]


def measure_motion(face, frame, points):
    """Return the mean motion (2,) of landmarks from the resting face to `frame`, in eye spans."""
    source = face.get_frame(0)
    start = np.ascontiguousarray(source.landmarks[points, :2])
    end = cv2.calcOpticalFlowPyrLK(render_frame(face), frame, start, None, winSize=(7, 7), maxLevel=1)[0]
    return (end - start).mean(0) / measure_eye_span(source.pose)


def test_gaze_moves_the_irises_and_not_the_corners_of_the_eyes(face):
    frame = render_frame(face, gaze=(0.1, 0))
    assert measure_motion(face, frame, IRISES) == pytest.approx((0.1 * EYEBALL_RADIUS, 0), abs=0.003)
    assert measure_motion(face, frame, mesh.EYE_CORNERS) == pytest.approx((0, 0), abs=0.002)


def test_gaze_counters_the_head_rotation(face, monkeypatch):
    monkeypatch.setattr("ft2tf.rendering.idle_motion.SACCADE_RANGE", (0, 0))
    motion = IdleMotionGenerator(IdleMotionStats(roll=0, sway=0), seed=0).generate_motion(range(10 * FPS), ())
    for axis in (0, 1):
        index = np.abs(motion.gaze[:, axis]).argmax()
        nose_motion = measure_motion(face, render_frame(face, head=motion.head[index]), [NOSE_TIP])
        assert nose_motion[axis] * motion.gaze[index, axis] < 0
    assert np.abs(motion.gaze) == pytest.approx(np.abs(motion.head[:, [1, 0]]))


def test_saccades_are_small_and_return_to_the_camera(monkeypatch):
    monkeypatch.setattr("ft2tf.rendering.idle_motion.BREATH_PITCH", 0)  # the eyes counter all head motion
    stats = IdleMotionStats(pitch=0, yaw=0)
    gaze = IdleMotionGenerator(stats, seed=0).generate_motion(range(120 * FPS), ()).gaze
    saccades_per_second = np.diff(gaze, axis=0).any(1).mean() * FPS
    assert 0.5 < saccades_per_second < 2 and (np.abs(gaze) <= SACCADE_RANGE).all()
    assert (~gaze.any(1)).mean() > 0.3


def test_gaze_does_not_depend_on_chunk_boundaries():
    whole, by_frame = (IdleMotionGenerator(IdleMotionStats(), seed=3) for _ in range(2))
    expected = whole.generate_motion(range(200), ()).gaze
    assert np.array_equal([by_frame.generate_motion(range(t, t + 1), ()).gaze[0] for t in range(200)], expected)


def test_closed_lid_is_skin_above_dark_lashes(face):
    frame, landmarks = render_frame(face, lids=1), face.get_frame(0).landmarks
    for iris, lower_lid in zip(IRISES, mesh.LOWER_LIDS, strict=True):
        (x, y), bottom = landmarks[iris, :2].round().astype(int), round(landmarks[lower_lid[4], 1])
        lid, lashes = frame[y - 1, x].mean(), frame[bottom - 1 : bottom + 3, x].mean(1).min()
        assert lid > 2 * face.get_frame(0).image[y - 2 : y + 3, x - 2 : x + 3].mean(-1).min() and lashes < 0.5 * lid


def test_eyes_stay_still_without_gestures(pipe, face):
    text = "The shelf is eighty centimetres wide, and the door is a little wider."
    frames, source = pipe(text, face=face, voice=None, gestures=False).frames, face.get_frame(0)
    outline = mesh.UPPER_LIDS[0] + mesh.LOWER_LIDS[0][::-1]
    eyes = np.array([get_polygon_pixels(frame, source.landmarks, outline) for frame in frames])
    assert (eyes == eyes[0]).all(-1).mean() > 0.99


def test_eyes_at_the_edge_of_the_image_blink(pipe, face):
    cropped = pipe.load_face(face.get_frame(0).image[165:, :322])
    assert np.abs(render_frame(cropped, lids=1, gaze=(0.1, 0.1)).astype(int) - render_frame(cropped)).max() > 50
