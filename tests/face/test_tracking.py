import numpy as np
import pytest

from ft2tf.face.detection import find_faces
from ft2tf.face.tracking import WARMUP_FRAMES
from tests.measure import track_landmarks

SIZE = (700, 360)
LEFT, RIGHT = (0, 0, 0.6), (400, 0, 0.5)


@pytest.fixture(scope="module")
def other_person(photo):
    """The portrait with a dark beard and a brighter forehead."""
    gain = np.interp(np.arange(600), [170, 200, 235, 255], [1.6, 1, 1, 0.3])
    return (photo * gain[:, None, None]).clip(0, 255).astype(np.uint8)


def get_sides(frames):
    """Return the half of each frame in which the tracked face is, or None."""
    tracked = track_landmarks(frames)
    return [None if each is None else "left" if each[:, 0].mean() < SIZE[0] / 2 else "right" for each in tracked]


def test_small_face_in_a_large_image_is_found(networks, photo, compose_scene):
    (face,) = find_faces(networks, compose_scene((1920, 1440), (photo, 1400, 900, 0.35)))
    assert 1400 < face[:, 0].mean() < 1580


def test_face_is_found_again_after_a_cut(photo, compose_scene):
    darker = (photo * [0.8, 0.7, 0.6]).astype(np.uint8)
    first_shot, second_shot = compose_scene(SIZE, (photo, *LEFT)), compose_scene(SIZE, (darker, *RIGHT))
    assert get_sides([first_shot, second_shot, second_shot, first_shot]) == ["left", "right", "right", "left"]


def test_tracking_does_not_move_to_an_identical_bystander(photo, compose_scene):
    both, bystander = compose_scene(SIZE, (photo, *LEFT), (photo, *RIGHT)), compose_scene(SIZE, (photo, *RIGHT))
    assert get_sides([both, bystander, bystander, both]) == ["left", None, None, "left"]


def test_tracking_does_not_move_to_a_person_who_arrives_later(photo, other_person, compose_scene):
    person, stranger = compose_scene(SIZE, (photo, *LEFT)), compose_scene(SIZE, (other_person, *RIGHT))
    assert get_sides([stranger]) == ["right"]
    assert get_sides([person, stranger, person]) == ["left", None, "left"]


def test_cut_to_another_person_at_the_same_position_is_not_followed(photo, other_person, compose_scene):
    person, stranger = (compose_scene(SIZE, (image, *LEFT)) for image in (photo, other_person))
    swapped = compose_scene(SIZE, (other_person, *LEFT), (photo, *RIGHT))
    assert get_sides([stranger]) == ["left"]
    assert get_sides([person] * WARMUP_FRAMES + [stranger, person, swapped])[-3:] == [None, "left", "right"]
