"""A portrait with drawn strands of hair, on a known background."""

import cv2
import numpy as np
import pytest

from ft2tf.face.matting import MatteEstimator

HAIR, WALL = (45, 30, 25), (215, 220, 225)


@pytest.fixture(scope="module")
def scene(face):
    """The image, its true alpha, and a mask of the strands' surroundings."""
    source = face.get_frame(0)
    person = MatteEstimator(source.networks).extract_foreground(source.image, [source.landmarks])
    strands = np.zeros(source.image.shape[:2], np.uint8)
    for y in range(95, 140, 7):
        cv2.line(strands, (345, y), (368, y + 9), 255, 1, cv2.LINE_AA)
    coverage = strands[..., None] / 255
    backdrop = HAIR * coverage + WALL * (1 - coverage)
    image = person[..., :3] + backdrop * (1 - person[..., 3:] / 255)
    alpha = 1 - (1 - coverage[..., 0]) * (1 - person[..., 3] / 255)
    return image.round().astype(np.uint8), alpha, np.s_[90:150, 355:380]


def test_strands_are_kept_without_the_color_of_the_old_background(face, scene):
    (image, alpha, region), source = scene, face.get_frame(0)
    foreground = MatteEstimator(source.networks).extract_foreground(image, [source.landmarks])
    assert np.abs(foreground[..., 3] / 255 - alpha).mean() < 0.02
    assert np.corrcoef(foreground[region][..., 3].ravel(), alpha[region].ravel())[0, 1] > 0.9
    assert foreground[region][..., :3].max() < max(HAIR) + 25  # on black, a halo would approach the wall's level


def test_sensor_noise_does_not_make_the_matte_flicker(face, scene):
    source, rng = face.get_frame(0), np.random.default_rng(0)
    image = source.image[:400]
    frames = [(image + rng.normal(0, 4, image.shape)).clip(0, 255).astype(np.uint8) for _ in range(6)]

    def measure_flicker(estimators):
        pairs = zip(estimators, frames, strict=True)
        alphas = [estimator.extract_foreground(frame, [source.landmarks])[..., 3] for estimator, frame in pairs]
        return np.abs(np.diff(np.array(alphas, float), axis=0)).mean()

    independent = measure_flicker([MatteEstimator(source.networks) for _ in frames])
    assert measure_flicker([MatteEstimator(source.networks)] * len(frames)) < independent / 5


def test_a_cut_leaves_no_trace_of_the_last_matte(face, scene):
    source, estimator = face.get_frame(0), MatteEstimator(face.get_frame(0).networks)
    estimator.extract_foreground(scene[0], [source.landmarks])
    moved = estimator.extract_foreground(np.roll(scene[0], 60, 1), [source.landmarks + np.array([60, 0, 0])])
    assert moved[90:250, 170:205, 3].mean() < 5 and moved[90:250, 370:400, 3].mean() > 240
