import cv2
import numpy as np
import pytest
from PIL import Image

from ft2tf.errors import FT2TFError
from ft2tf.face.reference import load_face
from ft2tf.media.clip import Clip
from ft2tf.rendering.framing import Framer

OPTIONS = {"voice": None, "emotion": "neutral"}


@pytest.fixture(scope="module")
def cutout(portrait):
    """Half-size RGBA, whose alpha is an ellipse that cuts through the cap and the ears."""
    image = np.array(Image.open(portrait).reduce(2))
    alpha = cv2.ellipse(np.zeros(image.shape[:2], np.uint8), (132, 110), (46, 70), 0, 0, 360, 255, -1)
    return np.dstack([image, alpha])


def make_pose(x, y, span):
    return np.column_stack([np.eye(3) * span, (x, y, 0)])


def test_a_background_replaces_only_the_pixels_around_the_person(pipe, face):
    plain, colored, transparent = (
        pipe("Hi.", face=face, background=background, **OPTIONS).frames for background in (None, "red", "transparent")
    )
    assert (colored[:, :250, :120] == (255, 0, 0)).all() and not transparent[:, :250, :120].any()
    np.testing.assert_array_equal(colored[:, 150:300, 220:310], plain[:, 150:300, 220:310])
    alpha = transparent[..., 3:] / 255
    assert np.abs(transparent[..., :3] * alpha + (255, 0, 0) * (1 - alpha) - colored).max() < 2


def test_a_photos_own_alpha_is_used_and_follows_the_head(pipe, cutout):
    face = pipe.load_face(cutout)
    on_white, transparent = (pipe("Hello there.", face=face, background=b, **OPTIONS) for b in (None, "transparent"))
    alpha = transparent.frames[..., 3:] / 255
    assert np.abs(alpha[0, ..., 0] - cutout[..., 3] / 255).mean() < 0.01 and np.ptp(alpha, axis=0).max() > 0.9
    assert np.quantile(np.abs(transparent.frames[..., :3] * alpha + 255 * (1 - alpha) - on_white.frames), 0.999) < 8


@pytest.mark.parametrize("suffix", [".mov", ".webm"])
def test_a_clips_own_alpha_is_used_for_each_frame(pipe, cutout, tmp_path, suffix):
    frames = np.stack([np.roll(cutout, 3 * index, 1) for index in range(6)])
    source = Clip(frames).save(tmp_path / f"face{suffix}")
    output = pipe("Hi.", face=source, background="transparent", **OPTIONS).frames
    expected = frames[[0, 1, 2, 3, 4, 5, 4, 3]]
    assert np.abs(output[:8, ..., 3].astype(int) - expected[..., 3]).mean() < 1
    assert np.abs(output[:8, :80].astype(int) - expected[:, :80])[expected[:, :80, :, 3] > 0].mean() < 6


def test_an_opaque_clip_is_matted_over_an_image(pipe, cutout, tmp_path):
    source = Clip(cutout[None, ..., :3].repeat(3, 0)).save(tmp_path / "face.mp4")
    backdrop = np.zeros((100, 400, 3), np.uint8)
    backdrop[:, 200:] = 0, 255, 0
    frames = pipe("Hi.", face=source, background=backdrop, size="400x100", **OPTIONS).frames
    assert (
        frames.shape[1:] == backdrop.shape and np.abs(frames[:, :40].astype(int) - backdrop[:40])[:, :, :175].max() == 0
    )
    assert (frames[:, :40, 225:] == (0, 255, 0)).all() and (frames[:, 40, 200, 0] > 100).all()


@pytest.mark.parametrize("size", [(180, 320), (480, 200)])
def test_size_keeps_the_whole_face_centered_and_undistorted(pipe, face, size):
    frame = pipe("Hi.", face=face, size=size, gestures=False, **OPTIONS).frames[0]
    actual, expected = load_face(frame).get_frame(0).landmarks[:, :2], face.get_frame(0).landmarks[:, :2]
    assert frame.shape[1::-1] == size and actual[:, 0].mean() == pytest.approx(size[0] / 2, rel=0.06)
    assert (actual.min(0) > 0).all() and (actual.max(0) < size).all()
    assert np.divide(*np.ptp(actual, axis=0)) == pytest.approx(np.divide(*np.ptp(expected, axis=0)), rel=0.05)


def test_the_crop_is_still_until_the_face_would_leave_it_and_is_centered_again_after_a_cut():
    framer = Framer((1920, 1080), (540, 1080), is_cut_out=False)
    lefts = [framer.place_image(make_pose(x, 400, 100)).source[1].start for x in (500, 550, 640, 700, 1500)]
    assert lefts == [230, 230, 230, 250, 1230]


def test_write_refuses_to_replace_its_background_or_to_drop_alpha(pipe, face, cutout, tmp_path):
    Image.fromarray(cutout).save(background := tmp_path / "wall.gif")
    with pytest.raises(FT2TFError, match="also an input"):
        pipe.write("Hi.", face=face, path=background, background=background)
    with pytest.raises(FT2TFError, match=r"needs \.webm or \.mov"):
        pipe.write("Hi.", face=face, path=tmp_path / "a.mp4", background="transparent")


def test_a_gif_keeps_an_explicit_size(pipe, face, tmp_path):
    path = pipe("Hi.", face=face, size="600x100", fps=5, **OPTIONS).save(tmp_path / "a.gif")
    assert Image.open(path).size == (600, 100)
