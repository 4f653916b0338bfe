import numpy as np
import pytest

from ft2tf.speech.prosody import WINDOW_SAMPLES, AccentDetector
from ft2tf.units import SPEECH_RATE


def make_vowel(hertz, amplitude):
    times = np.arange(WINDOW_SAMPLES) / SPEECH_RATE
    return amplitude * sum(np.sin(2 * np.pi * hertz * harmonic * times) / harmonic for harmonic in range(1, 8))


@pytest.mark.parametrize("hertz", [90, 220])
def test_energy_sets_the_nod_and_pitch_the_brow_lift(hertz):
    windows = np.array([make_vowel(hertz, 0.1)] * 100)
    windows[40:43], windows[70:73] = make_vowel(hertz, 0.3), make_vowel(1.4 * hertz, 0.1)
    louder, higher = AccentDetector().detect_accents(windows, np.ones(100, bool))
    assert (louder.frame, louder.strength, louder.pitch_strength) == (40, 1, 0)
    assert (higher.frame, higher.strength, higher.pitch_strength) == (70, 0, 1)
    assert AccentDetector().detect_accents(windows, np.zeros(100, bool)) == ()
