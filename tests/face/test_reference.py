import numpy as np
import pytest
from PIL import Image

from ft2tf.cli import main
from ft2tf.errors import DroppedFramesWarning, FT2TFError
from ft2tf.face import reference
from ft2tf.face.geometry import measure_head_angles
from ft2tf.face.reference import FaceReference, load_face
from ft2tf.face.tracking import TrackedFrame, track_face
from ft2tf.media.clip import Clip

pytestmark = pytest.mark.filterwarnings("error::ft2tf.errors.DroppedFramesWarning")


@pytest.fixture(scope="module")
def frame(photo, landmarks):
    return TrackedFrame(photo[::4, ::4], landmarks / 4)


@pytest.fixture(scope="module")
def empty_frame(frame):
    return TrackedFrame(frame.image, None)


def test_tilted_face_is_found_at_its_angle(photo):
    images = (photo, np.array(Image.fromarray(photo).rotate(-30)))
    upright, tilted = (measure_head_angles(load_face(image).get_frame(0).pose)[2] for image in images)
    assert np.degrees(tilted - upright) == pytest.approx(30, abs=2)


def test_largest_face_is_selected_unless_face_index_is_given(photo, compose_scene):
    group = compose_scene((1100, 600), (photo, 0, 100, 0.55), (photo, 300, 0, 1), (photo, 820, 100, 0.5))
    assert [load_face(group, index).get_frame(0).pose[0, 3] // 400 for index in (None, 0, 1, 2)] == [1, 0, 1, 2]
    with pytest.raises(FT2TFError, match="found 3"):
        load_face(group, 3)


def test_face_without_its_mouth_is_rejected(photo):
    with pytest.raises(FT2TFError, match="with its mouth"):
        load_face(photo[:240])


def test_read_error_is_not_mistaken_for_the_end_of_the_clip(networks, frame):
    def generate_frames():
        yield from [frame] * 55
        raise FT2TFError("damaged")

    face = FaceReference(networks, generate_frames())
    for cause in ("damaged", "failed earlier"):
        with pytest.raises(FT2TFError, match=cause):
            face.get_frame(70)


def test_clip_plays_forward_and_backward_without_its_faceless_frames(networks, photo):
    images = [np.roll(photo, 8 * step, axis=1) for step in range(4)]
    images.insert(2, np.zeros_like(photo))
    face = FaceReference(networks, track_face(networks, images), "clip.mp4")
    with pytest.warns(DroppedFramesWarning) as caught:
        positions = np.array([face.get_frame(index).pose[0, 3] for index in range(9)])
    assert ((positions - positions[0]) / 8).round().tolist() == [0, 1, 2, 3, 2, 1, 0, 1, 2]
    assert [str(each.message) for each in caught] == [
        "Dropped 1 of the 5 frames read from clip.mp4: 1 without the face."
    ]


def test_clip_starts_when_its_exposure_is_stable(networks, frame, empty_frame):
    face = FaceReference(networks, [empty_frame] + [TrackedFrame(frame.image // 3, frame.landmarks)] * 2 + [frame] * 5)
    with pytest.warns(DroppedFramesWarning, match="3 of the 8 frames.*1 without the face, 2 with unstable color"):
        assert all(abs(face.get_frame(index).image.mean() - frame.image.mean()) < 1 for index in range(12))


def test_long_absence_ends_the_clip_and_is_reported(networks, frame, empty_frame, monkeypatch):
    monkeypatch.setattr(reference, "MAX_ABSENT_FRAMES", 50)
    face = FaceReference(networks, [frame] * 60 + [empty_frame] * 70 + [frame] * 10)
    with pytest.warns(DroppedFramesWarning, match="50 of the 110 frames.*The rest was not read.*absent for 2 s"):
        face.get_frame(65)


def test_long_clip_is_read_only_as_far_as_it_is_played(networks, frame):
    frames = iter([frame] * 1000)
    FaceReference(networks, frames).get_frame(100)
    assert len(list(frames)) > 850


def test_lazily_found_drops_are_reported_once_when_the_video_ends(pipe, networks, frame, empty_frame):
    frames = [frame] * 52 + [empty_frame] * 2 + [frame] * 8 + [empty_frame] * 3 + [frame] * 500
    face, text = FaceReference(networks, frames), "My mother baked a warm apple pie, and we all had a big piece."
    with pytest.warns(DroppedFramesWarning, match="Dropped 5 of") as caught:
        pipe(text, face=face, voice=None)
        pipe(text, face=face, voice=None)
    assert sum(each.category is DroppedFramesWarning for each in caught) == 1


def test_say_prints_dropped_frames_as_one_line(photo, tmp_path, capsys):
    frames = np.stack([photo[::2, ::2]] * 8)
    frames[3:5] = 0
    path = tmp_path / "clip.mp4"
    Clip(frames).save(path)
    assert main(["say", "Hello.", "--silent", "--face", str(path), "-o", str(tmp_path / "output.mp4")]) == 0
    assert capsys.readouterr().err == f"ft2tf: Dropped 2 of the 8 frames read from {path}: 2 without the face.\n"


def test_first_of_several_photos_is_animated_and_all_are_sampled(portrait, photo):
    face = load_face([portrait, photo[::2, ::2]])
    assert face.is_still and face.paths == [portrait] and face.get_frame(3).image.shape == photo.shape
    assert [frame.image.shape[1] for frame in face.read_samples(250)] == [512, 256]


def test_invalid_item_among_photos_is_named(photo, tmp_path):
    clip = Clip(np.stack([photo[::4, ::4]] * 2)).save(tmp_path / "clip.mp4")
    for sources, cause in [([], "got 0"), ([photo, 0 * photo], "image at index 1"), ([photo, clip], "not a photo")]:
        with pytest.raises(FT2TFError, match=cause):
            load_face(sources)
