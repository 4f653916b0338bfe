import cv2
import numpy as np
import pytest

from ft2tf.face.crops import get_square_transform, resample_from_pyramid, resample_image


@pytest.mark.parametrize("side", [100, 170, 333])
@pytest.mark.parametrize("center", [(250, 201), (3, 390), (-900, -900)], ids=["inside", "corner", "outside"])
def test_a_crop_from_the_pyramid_is_aligned_with_a_supersampled_one(center, side):
    rng = np.random.default_rng(0)
    image = cv2.resize(rng.integers(256, size=(10, 12, 3), dtype=np.uint8), (501, 401), interpolation=cv2.INTER_CUBIC)
    to_image = get_square_transform(np.array(center), side, 0.3, 48)
    difference = resample_from_pyramid(image, to_image, 48).astype(int) - resample_image(image, to_image, 48, 48)
    # A replicated border repeats an average of several pixels, so it differs more.
    assert np.abs(difference).mean() < (1 if center == (250, 201) else 5)
