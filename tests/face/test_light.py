import cv2
import numpy as np
import pytest

from ft2tf.face.light import measure_light


def test_light_follows_tint_and_exposure(photo, landmarks):
    sepia = (cv2.cvtColor(photo, cv2.COLOR_RGB2GRAY)[..., None] * [1, 0.8, 0.55]).astype(np.uint8)
    original, dim, tinted = (measure_light(image, landmarks) for image in (photo, photo // 2, sepia))
    assert original[6] == 1 and tinted[6] == 0
    assert tinted[3:6] / tinted[3] == pytest.approx([1, 0.8, 0.55], abs=0.03)
    assert 0.45 < dim[4] / original[4] < 0.7


def test_pale_blue_wall_does_not_tint_the_light_blue(photo, landmarks):
    image = photo.copy()
    image[:, :120] = image[:, -120:] = 200, 215, 255
    red, _, blue = measure_light(image, landmarks)[3:6]
    assert blue <= red
