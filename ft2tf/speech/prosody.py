"""Causal detection of accents from the energy and pitch of speech."""

import numpy as np

from ft2tf.speech.chunk import Accent
from ft2tf.units import FPS, SPEECH_RATE

WINDOW_SAMPLES = SPEECH_RATE // FPS
PERIOD_RANGE = (SPEECH_RATE // 400, SPEECH_RATE // 70)  # samples, for a pitch of 400 to 70 Hz
MIN_VOICING = 0.5  # the normalized autocorrelation at the period
BASELINE_FRAMES = 2 * FPS  # voiced frames over which the speaker's usual energy and pitch are averaged
MIN_INTERVAL_FRAMES = 10
# From the excess over the baseline that starts an accent, to the one that has strength 1.
ENERGY_RANGE = (2, 8)  # dB
PITCH_RANGE = (1.5, 5)  # semitones
MIN_STRENGTH = 0.4


class AccentDetector:
    """Finds the voiced frames that are louder or higher than the speaker's recent speech."""

    def __init__(self) -> None:
        self._baseline = np.zeros(2)  # dB and semitones
        self._voiced_count = 0
        self._frames_since_accent = MIN_INTERVAL_FRAMES

    def detect_accents(self, windows: np.ndarray, is_speech: np.ndarray) -> tuple[Accent, ...]:
        """Take the next frames' samples (T, WINDOW_SAMPLES) and flags (T,). Accents are timed from the first."""
        accents = []
        for index, window in enumerate(windows):
            self._frames_since_accent += 1
            if not is_speech[index] or (prosody := _measure_prosody(window)) is None:
                continue
            self._voiced_count += 1
            self._baseline += (prosody - self._baseline) / min(self._voiced_count, BASELINE_FRAMES)
            nod, brow_lift = (
                float(np.interp(excess, bounds, (MIN_STRENGTH, 1), left=0))
                for excess, bounds in zip(prosody - self._baseline, (ENERGY_RANGE, PITCH_RANGE), strict=True)
            )
            if (nod or brow_lift) and self._frames_since_accent >= MIN_INTERVAL_FRAMES:
                accents.append(Accent(index, nod, brow_lift))
                self._frames_since_accent = 0
        return tuple(accents)


def _measure_prosody(window: np.ndarray) -> np.ndarray | None:
    """Return the energy in dB and the pitch in semitones, or None if the window is unvoiced."""
    centered = window.astype(np.float64) - window.mean()
    autocorrelation = np.fft.irfft(np.abs(np.fft.rfft(centered, 2 * len(window))) ** 2)
    # The estimate is biased towards short lags, which avoids choosing a multiple of the period.
    period = PERIOD_RANGE[0] + int(autocorrelation[slice(*PERIOD_RANGE)].argmax())
    if period == PERIOD_RANGE[0] or autocorrelation[period] <= MIN_VOICING * autocorrelation[0]:
        return None
    return np.array([10 * np.log10(autocorrelation[0]), 12 * np.log2(SPEECH_RATE / period)])
