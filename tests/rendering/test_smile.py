import numpy as np
import pytest

from ft2tf.face import landmarks as mesh
from ft2tf.face.geometry import measure_mouth_width
from ft2tf.rendering.smile import MEAN_SMILE, estimate_smile_offsets
from tests.measure import track_poses_and_shapes

TEXT = "We all saw the long road home."


@pytest.fixture(scope="module")
def smiling_face(pipe, face):
    return pipe.load_face(pipe("Hello.", face=face, voice=None, gestures=False, emotion="happy").frames[-1])


def measure_curve(shapes):
    return shapes[..., mesh.LIP_CENTER, 1] - shapes[..., mesh.OUTER_CORNERS, 1].mean(-1)


def test_neutral_face_has_no_smile_to_remove(face):
    assert not estimate_smile_offsets(face.rest).any()


def test_removing_the_estimated_smile_restores_the_neutral_mouth(face):
    shape = face.rest.copy()
    shape[mesh.MOVING] += MEAN_SMILE
    shape[mesh.MOVING] -= estimate_smile_offsets(shape)
    assert measure_curve(shape) == pytest.approx(measure_curve(face.rest), abs=0.005)
    assert measure_mouth_width(shape) == pytest.approx(measure_mouth_width(face.rest), abs=0.02)


def test_smile_relaxes_in_speech_and_not_before(pipe, smiling_face, monkeypatch):
    def render_frames():
        return pipe(TEXT, face=smiling_face, voice=None, gestures=False, emotion="neutral").frames[:35]

    relaxed = render_frames()
    monkeypatch.setattr("ft2tf.rendering.expression.SPEECH_RELAXATION", 0)
    monkeypatch.setattr("ft2tf.rendering.expression.ROUNDING_RELAXATION", 0)
    frozen = render_frames()
    relaxed_width, frozen_width = (
        measure_mouth_width(track_poses_and_shapes(frames[15::4])[1]).mean() for frames in (relaxed, frozen)
    )
    assert np.array_equal(relaxed[0], frozen[0]) and relaxed_width < frozen_width - 0.015


def test_smiling_photo_can_turn_sad(pipe, smiling_face):
    frames = pipe("Hello.", face=smiling_face, voice=None, gestures=False, emotion="sad").frames
    assert measure_curve(smiling_face.rest) > 0.01 and measure_curve(track_poses_and_shapes(frames[-1:])[1][0]) < -0.02
