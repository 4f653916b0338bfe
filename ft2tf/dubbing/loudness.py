"""The loudness of speech. It follows ITU-R BS.1770, with windows short enough for a single word."""

from collections.abc import Iterable, Iterator

import numpy as np

WINDOW_SECONDS = 0.05
SILENCE_POWER = 1e-6  # -60 dB
RELATIVE_GATE = 0.1  # of the mean power; a quieter window is a pause
HIGH_PASS_HZ, SHELF_HZ, SHELF_POWER_GAIN = 38, 1500, 2.5  # the K-weighting curve


def measure_window_powers(blocks: Iterable[np.ndarray], sample_rate: int) -> np.ndarray:
    """Return the K-weighted power of each window of float blocks (n, channels), summed over the channels."""
    length = round(WINDOW_SECONDS * sample_rate)
    frequencies = np.fft.rfftfreq(length, 1 / sample_rate)
    shelf = 1 + (SHELF_POWER_GAIN - 1) * frequencies**4 / (frequencies**4 + SHELF_HZ**4)
    weights = shelf * (frequencies**2 / (frequencies**2 + HIGH_PASS_HZ**2)) ** 2 * 2 / length**2
    spectra = (np.fft.rfft(window, length, axis=0) for window in regroup_samples(blocks, length))
    return np.fromiter((weights @ np.square(np.abs(spectrum)).sum(1) for spectrum in spectra), float)


def compute_speech_power(window_powers: np.ndarray) -> float:
    """Return the mean power outside pauses, or 0 for silence."""
    audible = window_powers[window_powers > SILENCE_POWER]
    return float(audible[audible > RELATIVE_GATE * audible.mean()].mean()) if len(audible) else 0.0


def regroup_samples(blocks: Iterable[np.ndarray], length: int) -> Iterator[np.ndarray]:
    """Yield the same samples in blocks of `length`. The last may be shorter."""
    pending: list[np.ndarray] = []
    pending_count = 0
    for block in blocks:
        pending.append(block)
        if (pending_count := pending_count + len(block)) >= length:
            *whole, rest = np.split(np.concatenate(pending), range(length, pending_count + 1, length))
            pending, pending_count = [rest], len(rest)
            yield from whole
    if pending_count:
        yield np.concatenate(pending)
