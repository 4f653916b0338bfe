import cv2
import numpy as np
import pytest
from PIL import Image

from ft2tf.face import landmarks as mesh
from ft2tf.face.geometry import measure_eye_opening, measure_eye_span, measure_lip_gap, project_points
from ft2tf.face.light import get_polygon_pixels
from ft2tf.media.clip import Clip
from ft2tf.units import FPS
from tests.measure import find_landmarks, generate_open_mouth_frame, measure_lip_gaps, track_poses_and_shapes

MOUTH_INTERIOR = mesh.UPPER_EDGE + mesh.LOWER_EDGE[::-1]


@pytest.fixture(scope="module")
def photo(portrait):
    return np.array(Image.open(portrait))


@pytest.fixture(scope="module")
def frames(pipe, face):
    text = "The harbour was calm that morning. Nobody wanted to leave. So we stayed until the last boat came."
    return pipe(text, face=face, voice=None).frames


def test_a_resting_face_is_the_photo(pipe, face, photo):
    first = pipe("Hello.", face=face, voice=None, gestures=False, emotion="neutral").frames[0]
    assert (first != photo).any(-1).mean() < 0.01


def test_the_background_and_the_body_stay_still(frames, photo):
    for part in (np.s_[:, :50], np.s_[:, -50:], np.s_[480:]):
        assert (frames[(slice(None), *np.index_exp[part])] == photo[part]).all()


def test_the_moving_face_keeps_the_photos_sharpness(frames, photo):
    def measure_sharpness(image):
        return cv2.Laplacian(image[150:260, 190:340], cv2.CV_32F).std()

    assert min(map(measure_sharpness, frames)) > 0.8 * measure_sharpness(photo)


def test_the_head_moves_gently_and_never_jumps(frames):
    poses, _ = track_poses_and_shapes(frames)
    nose = project_points(poses, np.float32([[0, 0.1, -0.3]]))[:, 0] / measure_eye_span(poses).mean()
    assert 0.015 < np.linalg.norm(nose.std(0)) < 0.15
    assert np.linalg.norm(np.diff(nose, axis=0), axis=1).max() < 0.035


def test_the_eyes_close(frames):
    opening = measure_eye_opening(track_poses_and_shapes(frames)[1])
    assert opening.min() < 0.4 * np.median(opening)


def test_the_words_set_the_expression_unless_it_is_given(pipe, face):
    def measure_corner_height(text, **options):
        last = pipe(text, face=face, voice=None, gestures=False, **options).frames[-1:]
        return -track_poses_and_shapes(last)[1][0, mesh.OUTER_CORNERS, 1].mean()

    happy, sad = "What a wonderful day, I am so glad you came!", "I miss her terribly and I feel so alone."
    assert measure_corner_height(happy) > measure_corner_height(sad) + 0.02
    assert measure_corner_height(sad, emotion="happy") > measure_corner_height(happy, emotion="sad") + 0.02
    plain = "The shelf is eighty centimetres wide."
    assert measure_corner_height(plain) == measure_corner_height(plain, emotion="neutral")


def test_a_gray_photo_gets_a_gray_mouth(pipe, portrait):
    frames = pipe("Father.", face=Image.open(portrait).convert("L"), voice=None).frames
    assert measure_lip_gaps(frames).max() > 0.07 and np.ptp(frames, axis=-1).max() <= 1


def test_an_open_mouth_has_light_teeth_and_a_dark_cavity(pipe, face):
    frame = generate_open_mouth_frame(pipe, face)
    inside = get_polygon_pixels(frame, find_landmarks(frame), MOUTH_INTERIOR).mean(1)
    assert np.quantile(inside, 0.95) > 0.45 and np.quantile(inside, 0.05) < 0.25


def test_open_mouthed_reference_is_closed_at_rest(pipe, face):
    reference = generate_open_mouth_frame(pipe, face)
    closed = pipe("Hello.", face=reference, voice=None, gestures=False).frames[:1]
    assert measure_lip_gaps([reference])[0] > 0.08 and measure_lip_gaps(closed)[0] < 0.02


def test_a_tilted_mouth_opens_along_the_faces_own_axis(pipe, portrait):
    frame = generate_open_mouth_frame(pipe, pipe.load_face(Image.open(portrait).rotate(30)))
    shape = track_poses_and_shapes([frame])[1][0]
    across, down, _ = shape[14] - shape[13]
    assert measure_lip_gap(shape) > 0.07 and abs(across) < 0.2 * down


def test_a_face_at_the_images_edge_talks(pipe, photo):
    frames = pipe("Father.", face=photo[:322, 170:], voice=None).frames
    assert frames.shape[1:] == (322, 342, 3) and np.abs(np.diff(frames[:, 270:].astype(int), axis=0)).max() > 50


def test_bystanders_do_not_change(pipe, photo):
    pair = np.hstack([photo[:, :380], photo[:, 150:]])
    frames = pipe("Father.", face=pipe.load_face(pair, face_index=0), voice=None).frames
    other = np.s_[110:330, 400:580]
    assert (frames[(slice(None), *other)] == pair[other]).all() and (frames[8] != pair).any()


def test_a_clip_keeps_its_head_motion_and_loses_its_speech(pipe, recordings):
    face = pipe.load_face(recordings / "clip2.mp4")
    frames = pipe("Hm. " * 6, face=face, voice=None, emotion="neutral").frames
    own_frames = [face.get_frame(t).image for t in range(len(frames))]
    shapes, own_shapes = (track_poses_and_shapes(each)[1] for each in (frames, own_frames))
    resting = np.zeros(len(frames), bool)
    for caption in pipe("Hm. " * 6, face=face, voice=None).captions:
        resting[round(caption.end * FPS) - 3 : round(caption.end * FPS) + 1] = True
    assert measure_lip_gap(own_shapes)[resting].max() > 0.06 and measure_lip_gap(shapes)[resting].max() < 0.025
    for pair in zip(frames, own_frames, strict=True):  # the tracked pose is biased by blinks and by the mouth's shape
        shift, _ = cv2.phaseCorrelate(*(image[130:226, 200:328].mean(-1) for image in pair))
        assert np.abs(shift).max() < 0.5


@pytest.mark.parametrize("fade_color", [0, 255])
def test_mouth_follows_each_frames_light(pipe, photo, tmp_path, fade_color):
    opacities = np.interp(np.arange(100), [50, 55], [1, 0.35])[:, None, None, None]
    path = Clip((fade_color + (photo[60:400, 110:410] - np.float32(fade_color)) * opacities).astype(np.uint8))
    path = path.save(tmp_path / "fade.mp4")
    text, options = "Father. Ah. " * 3, {"voice": None, "emotion": "neutral", "speed": 0.6}
    faded = pipe(text, face=path, **options).frames[60:100]
    steady = pipe(text, face=photo[60:400, 110:410], gestures=False, **options).frames[60:100]
    index = measure_lip_gaps(steady).argmax()
    landmarks = find_landmarks(steady[index])
    actual, unfaded = (
        255 * np.quantile(get_polygon_pixels(frames[index], landmarks, MOUTH_INTERIOR).mean(1), [0.05, 0.95])
        for frames in (faded, steady)
    )
    assert actual == pytest.approx(fade_color + (unfaded - fade_color) * 0.35, abs=12)


def test_frames_do_not_depend_on_the_batch_size(pipe, face, monkeypatch):
    expected = pipe("Father.", face=face, voice=None).frames
    monkeypatch.setattr("ft2tf.rendering.live.CLIP_FRAMES", 1)
    assert np.array_equal(pipe("Father.", face=face, voice=None).frames, expected)
