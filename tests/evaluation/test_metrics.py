import numpy as np
import pytest
import torch

from ft2tf.evaluation.estimates import FrechetDistance, estimate_mean
from ft2tf.evaluation.metrics import MAX_PSNR, compute_image_scores, compute_lip_scores
from ft2tf.evaluation.transcript import Transcript
from ft2tf.face import landmarks as mesh
from ft2tf.text.timeline import Phone, Timeline, Word

INDICES = np.arange(50)
PHONES = [Phone("m", 0.4, 0.48), Phone("ɑ", 0.48, 1.0), Phone("p", 1.0, 1.08), Phone("ɑ", 1.08, 1.6)]
TIMELINE = Timeline.from_spans(PHONES, [Word("ma", 0.4, 1.0), Word("pa", 1.0, 1.6)], 2.0)


def create_shapes(gaps):
    shapes = np.zeros((len(gaps), 478, 3), np.float32)
    shapes[:, mesh.LOWER_LIP, 1] = gaps[:, None]
    return shapes


def test_psnr_is_a_mean_over_frames_and_stays_finite():
    real = np.full((17, 96, 96, 3), 100, np.uint8)
    generated = real + 10
    generated[0] = real[0]
    assert compute_image_scores(generated, real)["psnr"] == pytest.approx((16 * 20 * np.log10(25.5) + MAX_PSNR) / 17)
    assert compute_image_scores(real, real)["ssim"] == pytest.approx(1)


def test_correlation_counts_only_speech_and_a_static_mouth_scores_zero():
    real = np.random.default_rng(0).uniform(0, 0.1, 50)
    generated = 2 * real
    generated[:10] = generated[40:] = 0.5
    assert compute_lip_scores(create_shapes(generated), create_shapes(real), INDICES, TIMELINE)[
        "gap_correlation"
    ] == pytest.approx(1)
    assert (
        compute_lip_scores(create_shapes(np.full(50, 0.1)), create_shapes(real), INDICES, TIMELINE)["gap_correlation"]
        == 0
    )
    assert (
        compute_lip_scores(create_shapes(generated)[:9], create_shapes(real)[:9], INDICES[:9], TIMELINE)[
            "gap_correlation"
        ]
        is None
    )


def test_closure_rate_is_the_fraction_of_bilabials_with_closed_lips():
    gaps = np.full(50, 0.1)
    gaps[[11, 20]] = 0  # on the m, and in a vowel
    assert compute_lip_scores(create_shapes(gaps), create_shapes(gaps), INDICES, TIMELINE)["closure_rate"] == 0.5


def test_lip_distance_depends_on_shape_but_not_position():
    closed, opened = create_shapes(np.zeros(50)), create_shapes(np.full(50, 0.1))
    assert compute_lip_scores(opened + 0.3, opened, INDICES, TIMELINE)["lip_lmd"] == pytest.approx(0, abs=1e-6)
    lower_fraction = len(mesh.LOWER_LIP) / len(mesh.LIPS)
    assert compute_lip_scores(opened, closed, INDICES, TIMELINE)["lip_lmd"] == pytest.approx(
        0.1 * 2 * lower_fraction * (1 - lower_fraction), rel=1e-4
    )


def test_intervals_have_95_percent_coverage():
    estimates = [estimate_mean(sample) for sample in np.random.default_rng(0).normal(3, 1, (600, 6))]
    assert np.mean([each.low < 3 < each.high for each in estimates]) == pytest.approx(0.95, abs=0.025)
    assert estimate_mean([None, 2.0]).low is None
    assert estimate_mean([None]) is None


@pytest.mark.parametrize("clip_count", [1, 7])
def test_frechet_distance_matches_the_closed_form_for_gaussians(clip_count):
    distance, generator = FrechetDistance(4), torch.Generator().manual_seed(0)
    for _ in range(clip_count):
        generated, real = torch.randn(2, 4000, 4, generator=generator)
        distance.add_clip(2 * generated + 1, real)
    estimate = distance.compute_estimate()
    assert estimate.value == pytest.approx(4 * (1**2 + (2 - 1) ** 2), rel=0.05)
    assert estimate.low is None if clip_count == 1 else 7.5 < estimate.low < 8 < estimate.high < 8.5


def test_wrong_words_keep_the_times_of_the_right_ones():
    wrong = Transcript("ma pa", TIMELINE).replace_words(np.random.default_rng(0))
    assert [(word.start, word.end) for word in wrong.timeline.words] == [(0.4, 1.0), (1.0, 1.6)]
    assert not {"ma", "pa"} & set(wrong.text.split())
    assert wrong.timeline.frame_count == TIMELINE.frame_count
