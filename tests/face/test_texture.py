import cv2
import numpy as np

from ft2tf.face.texture import measure_texture


def test_blur_and_grain_follow_the_image(photo, landmarks):
    blurred = cv2.GaussianBlur(photo, (0, 0), 2)
    noisy = (blurred + np.random.default_rng(0).normal(0, 8, photo.shape[:2])[..., None]).clip(0, 255).astype(np.uint8)
    original_blur, blurred_blur = (measure_texture(image, landmarks)[0] for image in (photo, blurred))
    assert original_blur < 1 and blurred_blur > 2 * original_blur
    assert measure_texture(noisy, landmarks)[1] > 4 * measure_texture(blurred, landmarks)[1]
