import numpy as np
import pytest

from ft2tf.dubbing.loudness import compute_speech_power, measure_window_powers


@pytest.mark.parametrize("sample_rate", [16_000, 48_000])
def test_full_scale_tone_has_the_standards_loudness_despite_pauses(sample_rate):
    tone = np.sin(2 * np.pi * 997 * np.arange(sample_rate) / sample_rate)[:, None]
    blocks = np.array_split(np.vstack([tone, 0.01 * tone, 0 * tone]), 7)
    loudness = 10 * np.log10(compute_speech_power(measure_window_powers(blocks, sample_rate))) - 0.691
    assert loudness == pytest.approx(-3.01, abs=0.3)
