import numpy as np
import pytest
from PIL import Image

from ft2tf.face import landmarks as mesh
from ft2tf.rendering.visemes import shape_visemes
from ft2tf.text.articulation import get_phone_features
from ft2tf.text.timeline import SILENCE

UPPER, LOWER = mesh.get_moving_indices(mesh.UPPER_INNER), mesh.get_moving_indices(mesh.LOWER_INNER)
CORNERS = mesh.get_moving_indices(mesh.OUTER_CORNERS)


def shape_phone(symbol, gap=0.0, narrowing=0.0):
    speech = np.zeros((1, len(mesh.MOVING), 3), np.float32)
    speech[:, LOWER, 1], speech[:, CORNERS, 0] = gap, [narrowing / 2, -narrowing / 2]
    offsets = shape_visemes(speech, get_phone_features(symbol)[None])[0]
    assert offsets[CORNERS[0], 0] <= speech[0, CORNERS[0], 0]  # the mouth never narrows further
    return offsets[LOWER, 1] - offsets[UPPER, 1]


@pytest.mark.parametrize("symbol", [SILENCE, "m", "p"])
def test_closed_lips_stay_closed_beside_a_rounded_sound(symbol):
    assert not shape_phone(symbol, narrowing=0.08).any()


def test_pursed_lips_meet_at_the_sides_and_leave_a_hole():
    gaps = shape_phone("u", gap=0.01, narrowing=0.05)
    assert gaps[4] > 0.02 and gaps[[0, 1, -2, -1]].max() < 0.003


@pytest.mark.parametrize(("symbol", "minimum"), [("f", 0.02), ("θ", 0.05)])
def test_lips_part_to_show_the_teeth_or_the_tongue(symbol, minimum):
    assert shape_phone(symbol)[4] > minimum
    assert shape_phone(symbol, gap=0.1)[4] == pytest.approx(0.1)


def test_pursed_mouth_of_a_gray_photo_is_gray(pipe, portrait):
    frames = pipe("Who? You two.", face=Image.open(portrait).convert("L"), voice=None, emotion="neutral").frames
    assert np.ptp(frames, axis=-1).max() <= 1
