import numpy as np
from transformers.audio_utils import mel_filter_bank, spectrogram, window_function

from ft2tf.media.mel import compute_mel_spectrogram


def test_the_mel_spectrogram_equals_the_plain_computation():
    samples = np.random.default_rng(0).normal(0, 0.1, 210_050) * np.linspace(0, 1, 210_050) ** 4
    emphasized = samples - 0.97 * np.append(0, samples[:-1])
    filters = mel_filter_bank(401, 80, 55, 7600, 16_000, norm="slaney", mel_scale="slaney")
    mel = spectrogram(emphasized, window_function(800), 800, 200, pad_mode="constant", mel_filters=filters).T
    expected = np.clip(8 * (20 * np.log10(np.maximum(1e-5, mel)) - 20 + 100) / 100 - 4, -4, 4)
    actual = compute_mel_spectrogram(samples)
    assert actual.dtype == np.float32
    np.testing.assert_allclose(actual, expected, atol=1e-3)
    assert compute_mel_spectrogram(np.zeros(0)).tolist() == [[-4] * 80]
