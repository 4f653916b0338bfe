from dataclasses import replace
from functools import partial
from itertools import compress, pairwise

import cv2
import numpy as np
import pytest
from PIL import Image

from ft2tf import FT2TFModel, FT2TFPipeline
from ft2tf.face import landmarks as mesh
from ft2tf.face.geometry import measure_lip_gap, separate_pose
from ft2tf.face.light import get_polygon_pixels
from ft2tf.face.mouth_shape import measure_offset_gap
from ft2tf.face.reference import FaceReference, OtherPhoto
from ft2tf.face.tracking import TrackedFrame
from ft2tf.options import GenerationOptions
from ft2tf.rendering.mouth_selection import MouthSelector
from tests.measure import find_landmarks, measure_lip_gaps, track_landmarks

TEXT = "Father palmed a map."
OPTIONS = {"voice": None, "emotion": "neutral", "gestures": False}
MOUTH_INTERIOR = mesh.UPPER_EDGE + mesh.LOWER_EDGE[::-1]
OCCLUDER_COLOR = (30, 60, 220)


@pytest.fixture(scope="module")
def photo(portrait):
    return np.array(Image.open(portrait))[80:380, 120:400]


@pytest.fixture(scope="module")
def speaking_frames(pipe, photo):
    """A tracked clip of speech. The mouth's interior is green, which the mouth decoder never renders."""
    images = pipe("Ah, my mother baked a warm apple pie.", face=photo, **OPTIONS).frames
    frames = [TrackedFrame(*pair) for pair in zip(images, track_landmarks(images), strict=True)]
    for frame, gap in zip(frames, measure_lip_gaps(images), strict=True):
        if gap > 0.02:
            cv2.fillPoly(frame.image, [frame.landmarks[MOUTH_INTERIOR, :2].round().astype(np.int32)], (40, 160, 40))
    return frames


@pytest.fixture(scope="module")
def load_clip(face):
    return partial(FaceReference, face.get_frame(0).networks)


@pytest.fixture(scope="module")
def speaking_face(load_clip, speaking_frames):
    return load_clip(speaking_frames)


def predict_motion(pipe, face):
    options = GenerationOptions(**OPTIONS)
    [(_, motion)] = pipe.create_session(face, options).predict_motion(pipe.processor.generate_chunks(TEXT, options))
    return motion


def measure_greenness(pipe, face):
    """Return green minus red, in 0..1, inside the widest generated mouth."""
    index = measure_offset_gap(predict_motion(pipe, face).speech).argmax()
    frame = pipe(TEXT, face=face, **OPTIONS).frames[index]
    red, green, _ = np.median(get_polygon_pixels(frame, find_landmarks(frame), MOUTH_INTERIOR), 0)
    return green - red


def create_ablated_pipe(pipe, **changes):
    model = FT2TFModel(replace(pipe.model.config, **changes))
    model.load_state_dict(pipe.model.state_dict(), strict=False)
    return FT2TFPipeline(model)


def test_mouth_comes_from_the_reference_unless_local_attention_is_off(pipe, speaking_face):
    assert measure_greenness(pipe, speaking_face) > 0.3
    assert measure_greenness(create_ablated_pipe(pipe, local_attention=False), speaking_face) < 0.15


def test_attended_frames_have_the_target_lip_gap(pipe, speaking_face):
    motion = predict_motion(pipe, speaking_face)
    gaps = [sum(weight * measure_offset_gap(each.offsets) for each, weight in mouth.sources) for mouth in motion.mouths]
    assert np.corrcoef(gaps, measure_offset_gap(motion.speech))[0, 1] > 0.95
    assert all(mouth.opacity == 1 for mouth in motion.mouths)


def test_selection_does_not_depend_on_chunk_boundaries(pipe, speaking_face):
    motion = predict_motion(pipe, speaking_face)
    selector, mouths = MouthSelector(pipe.renderers.get_renderer(speaking_face).mouth_memory), []
    for start, stop in pairwise([0, 1, 2, 9, 10, len(motion.speech)]):
        mouths += selector.select_mouths(start, motion.speech[start:stop], motion.expression[start:stop])
    for actual, expected in zip(mouths, motion.mouths, strict=True):
        assert actual.sources == expected.sources and np.array_equal(actual.offsets, expected.offsets)


def test_reference_that_never_opens_its_mouth_falls_back_to_the_mouth_decoder(pipe, photo, load_clip):
    face = load_clip([TrackedFrame(photo, find_landmarks(photo))] * 5)
    actual, expected = (
        each(TEXT, face=face, **OPTIONS).frames for each in (pipe, create_ablated_pipe(pipe, mouth_attention=False))
    )
    opacities = np.array([mouth.opacity for mouth in predict_motion(pipe, face).mouths])
    assert min(opacities) == 0 and max(opacities) == 1 and any(0 < opacity < 1 for opacity in opacities)
    errors = np.abs(actual - expected.astype(int))
    assert errors[opacities == 0].mean() < 0.02 and errors.mean((1, 2, 3)).max() < 0.3


def test_passing_occluder_stays_in_front_and_in_its_own_frames(pipe, speaking_frames, load_clip):
    x, y = speaking_frames[0].landmarks[mesh.LIP_CENTER, :2].astype(int).tolist()
    occluded, frames = range(6, 16), list(speaking_frames)
    for index in occluded:
        image = cv2.line(frames[index].image.copy(), (x, y - 8), (x, y + 90), OCCLUDER_COLOR, 16)
        frames[index] = replace(frames[index], image=image)
    output = pipe(TEXT, face=load_clip(frames), **OPTIONS).frames[: len(frames)]
    is_occluder = (np.abs(output[:, y - 6 : y + 30, x - 5 : x + 6] - np.array(OCCLUDER_COLOR)) < 30).all(-1)
    assert is_occluder[occluded].all() and not np.delete(is_occluder, occluded, 0).any()


def test_second_photo_supplies_the_open_mouth(pipe, photo, speaking_frames, load_clip):
    gaps = measure_lip_gap(separate_pose(np.array([frame.landmarks for frame in speaking_frames]))[1])
    open_frame = speaking_frames[np.abs(gaps - 0.11).argmin()]
    first, second = TrackedFrame(photo, find_landmarks(photo)), OtherPhoto(open_frame.image, open_frame.landmarks, None)
    face = load_clip([first], other_photos=[second])
    assert face.is_still and measure_greenness(pipe, face) > 0.3
    assert np.abs(pipe(TEXT, face=face, **OPTIONS).frames[0] - photo.astype(int)).mean() < 0.1


def test_selection_does_not_alternate_between_takes_with_different_teeth(pipe, speaking_frames, load_clip, monkeypatch):
    second_take = [replace(frame, image=frame.image.copy()) for frame in speaking_frames]
    for frame in second_take:
        frame.image[(frame.image == (40, 160, 40)).all(-1)] = 240
    is_kept = np.arange(len(speaking_frames)) % 2 == 0  # each take has shapes that the other lacks
    face = load_clip([*compress(speaking_frames, is_kept), *compress(second_take, ~is_kept)])

    def measure_take_changes():
        mouths = predict_motion(pipe, face).mouths
        shares = [sum(weight for each, weight in mouth.sources if each.index < is_kept.sum()) for mouth in mouths]
        is_open = np.array([measure_offset_gap(mouth.offsets) for mouth in mouths]) > 0.04
        return np.abs(np.diff(shares))[is_open[1:] & is_open[:-1]].sum()

    actual = measure_take_changes()
    monkeypatch.setattr("ft2tf.rendering.mouth_selection.CHANGE_PENALTY", 0)
    assert actual < 0.6 * measure_take_changes()
