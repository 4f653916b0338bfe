import numpy as np
import pytest

from ft2tf.media.label import CORNERS, draw_label


@pytest.mark.parametrize("corner", CORNERS)
@pytest.mark.parametrize("level", [0, 255])
def test_a_label_has_contrast_and_changes_only_its_corner(corner, level):
    frames = np.full((2, 288, 360, 3), level, np.uint8)
    draw_label(frames, "AI-generated", corner)
    rows, columns = np.nonzero(frames[1, ..., 0] != level)
    assert set(rows < 144) == {corner.startswith("top")}
    assert set(columns < 180) == {corner.endswith("left")}
    assert np.ptp(frames) > 150


def test_a_label_shrinks_to_fit_a_tiny_image():
    frames = np.full((1, 32, 32, 3), 255, np.uint8)
    draw_label(frames, "A title that is far wider than the image")
    assert frames.min() < 255


def test_a_label_is_visible_on_transparent_frames():
    opaque, transparent = np.zeros((1, 90, 160, 3), np.uint8), np.zeros((1, 90, 160, 4), np.uint8)
    for frames in (opaque, transparent):
        draw_label(frames, "AI-generated")
    on_black = transparent[..., :3] * (transparent[..., 3:] / 255)
    assert opaque.max() > 200 and np.abs(on_black - opaque).max() < 3 and not transparent[0, :40].any()
