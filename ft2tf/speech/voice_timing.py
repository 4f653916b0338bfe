"""Measures the time of each phone in the output of a Piper voice.

Piper's durations lag the audio, by an amount that differs between voices. They are the initial estimate, and each
boundary shifts to where the spectrum changes in the way that its two phones predict. No per-voice table is needed.
"""

from collections.abc import Sequence
from functools import cache
from itertools import pairwise

import numpy as np

from ft2tf.text.articulation import FEATURE_NAMES, get_phone_features
from ft2tf.text.ipa import IpaPhone
from ft2tf.text.phonemes import Pronunciation
from ft2tf.text.timeline import SILENCE

HOP_SECONDS = 0.005  # between spectral measurements
WINDOW_SECONDS = 0.02
BANDS = ((80, 500), (700, 3000), (4000, 8000))  # Hz: voicing, formants, friction
FLOOR_DB = -50.0  # relative to the peak; changes below it are inaudible
SILENCE_DB = -38.0  # relative to the peak; a pause is below it
DELTA_HOPS = 4  # a delta is the difference between the levels this many hops after and before
# Each class: its weight in the three bands, then the seconds to add to Piper's estimate of its start and end.
# Fitted to forced alignments of four voices. The first matching class applies.
PHONE_CLASSES = {
    "vowel": (1.0, 0.8, 0.1, -0.005, -0.005),
    "stop": (-0.3, 0.5, 0.3, 0.0, 0.01),
    "sibilant": (0.0, -0.1, 1.4, 0.0, 0.01),
    "fricative": (0.2, 0.1, 0.5, 0.0, 0.005),
    "nasal": (1.3, 0.2, -0.2, 0.005, 0.005),
    "approximant": (1.1, 0.7, -0.1, 0.0, 0.015),
    "silence": (0.0, 0.0, 0.0, 0.0, 0.0),
}
MAX_SHIFT = 0.08  # seconds that a boundary may move
LAG_DEVIATION = 0.03  # seconds; the typical deviation of a clause's lag, and of one boundary from that lag
DELTA_SCALE_DB = 6.0  # the delta that offsets the penalty for a shift of LAG_DEVIATION
MIN_PHONE_DURATION = 0.04  # seconds, at normal speed
MIN_WORD_GAP = 0.07  # seconds, at normal speed, excluding a closure and a decay
DECAY = 0.03  # seconds for which a last phone continues below SILENCE_DB
CLOSURE = 0.07  # seconds for which a stop is silent before its burst
ENDPOINT_MARGIN = 0.12  # seconds outside Piper's first and last phones in which audio still counts as speech


def estimate_boundaries(phones: Sequence[IpaPhone], spans: np.ndarray) -> np.ndarray:
    """float (N + 1,): the boundaries of phones, from (C, 2) start and end times of each character of their IPA.

    The pads, spaces and stress marks between two phones go half to each, but the last pad goes to the later phone.
    """
    ends = spans[[phone.end - 1 for phone in phones], 1]
    before = spans[[max(phone.start - 1, 0) for phone in phones[1:]], 1]
    return np.concatenate([[spans[phones[0].start, 0]], (ends[:-1] + before) / 2, [spans[-1, 1]]])


def refine_phone_times(
    pronunciation: Pronunciation, estimate: np.ndarray, samples: np.ndarray, sample_rate: int, speed: float
) -> tuple[np.ndarray, np.ndarray]:
    """Return the (N,) starts and ends of the phones in `samples`. The first start may be negative."""
    symbols = [phone.symbol for phone in pronunciation.phones]
    levels, loudness = _measure_levels(samples, sample_rate)
    times = np.arange(len(loudness)) * HOP_SECONDS
    speech_times = times[
        (loudness > SILENCE_DB) & (times >= estimate[0] - ENDPOINT_MARGIN) & (times <= estimate[-1] + ENDPOINT_MARGIN)
    ]
    boundaries = estimate.copy()
    boundaries[1:-1] = _snap_boundaries(symbols, estimate[1:-1], levels)
    if len(speech_times):
        boundaries[0], boundaries[-1] = speech_times[0] - _get_closure_duration(symbols[0]), speech_times[-1] + DECAY
    for index, symbol in enumerate(symbols[:-1]):
        if symbol == SILENCE:
            start, end = _find_pause(speech_times, estimate[index], estimate[index + 1])
            boundaries[index : index + 2] = start, max(start, end - _get_closure_duration(symbols[index + 1]))
    return _insert_word_gaps(
        _enforce_min_duration(boundaries, symbols, MIN_PHONE_DURATION / speed), pronunciation, speech_times, speed
    )


def _insert_word_gaps(
    boundaries: np.ndarray, pronunciation: Pronunciation, speech_times: np.ndarray, speed: float
) -> tuple[np.ndarray, np.ndarray]:
    """Insert a gap between two words where the voice pauses without punctuation."""
    starts, ends = boundaries[:-1].copy(), boundaries[1:].copy()
    for index, (before, after) in enumerate(pairwise(pronunciation.word_indices), start=1):
        if 0 <= before < after:
            start, end = _find_pause(
                speech_times, boundaries[index] - MIN_PHONE_DURATION, boundaries[index] + MIN_PHONE_DURATION
            )
            start = max(start + DECAY, starts[index - 1] + MIN_PHONE_DURATION)
            end = min(end - _get_closure_duration(pronunciation.phones[index].symbol), ends[index] - MIN_PHONE_DURATION)
            if end - start > MIN_WORD_GAP / speed:
                ends[index - 1], starts[index] = start, end
    return starts, ends


def _measure_levels(samples: np.ndarray, sample_rate: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the level of each band (T, 3) and their total (T,) at each hop, in dB relative to the peak."""
    size = round(WINDOW_SECONDS * sample_rate)
    starts = np.round(np.arange(0, len(samples), HOP_SECONDS * sample_rate)).astype(int)
    windows = np.lib.stride_tricks.sliding_window_view(np.pad(samples, (size // 2, size)), size)[starts]
    padded = 1 << size.bit_length()
    power = np.abs(np.fft.rfft(windows * np.hanning(size).astype(np.float32), padded)) ** 2
    frequencies = np.fft.rfftfreq(padded, 1 / sample_rate)
    bands = (
        np.stack([power[:, (frequencies >= low) & (frequencies < high)].sum(axis=1) for low, high in BANDS], axis=1)
        + 1e-12
    )
    total = bands.sum(axis=1)
    return 10 * np.log10(bands / total.max() + 10 ** (FLOOR_DB / 10)), 10 * np.log10(total / total.max())


def _snap_boundaries(symbols: Sequence[str], estimate: np.ndarray, levels: np.ndarray) -> np.ndarray:
    """Find the lag that best fits all inner boundaries, then the best shift near it for each one."""
    padded = np.pad(levels, ((DELTA_HOPS, DELTA_HOPS), (0, 0)), mode="edge")
    delta = padded[2 * DELTA_HOPS :] - padded[: -2 * DELTA_HOPS]  # (T, 3)
    classes = np.array([PHONE_CLASSES[_classify_phone(symbol)] for symbol in symbols])
    expected = np.diff(classes[:, : len(BANDS)], axis=0)  # (N - 1, 3)
    estimate = estimate + classes[1:, -2] + classes[:-1, -1]
    shifts = np.arange(-MAX_SHIFT, MAX_SHIFT + HOP_SECONDS / 2, HOP_SECONDS)
    steps = np.round((estimate[:, None] + shifts) / HOP_SECONDS).astype(int).clip(0, len(levels) - 1)
    fit = np.einsum("nmb,nb->nm", delta[steps], expected) / DELTA_SCALE_DB
    lag = shifts[np.argmax(fit.sum(axis=0) - (shifts / LAG_DEVIATION) ** 2)]
    return estimate + shifts[np.argmax(fit - ((shifts - lag) / LAG_DEVIATION) ** 2, axis=1)]


@cache
def _classify_phone(symbol: str) -> str:
    features = get_phone_features(symbol)
    return next(name for name in PHONE_CLASSES if features[FEATURE_NAMES.index(name)])


def _get_closure_duration(symbol: str) -> float:
    return CLOSURE if _classify_phone(symbol) == "stop" else 0.0


def _find_pause(speech_times: np.ndarray, start: float, end: float) -> tuple[float, float]:
    """Return the longest gap in `speech_times` that overlaps start..end, or an empty span if there is no pause."""
    overlapping = np.flatnonzero((speech_times[1:] > start) & (speech_times[:-1] < end))
    if len(overlapping):
        longest = overlapping[np.argmax(np.diff(speech_times)[overlapping])]
        if speech_times[longest + 1] - speech_times[longest] > MIN_PHONE_DURATION:
            return speech_times[longest], speech_times[longest + 1]
    return (start + end) / 2, (start + end) / 2


def _enforce_min_duration(boundaries: np.ndarray, symbols: Sequence[str], min_duration: float) -> np.ndarray:
    """Move boundaries apart symmetrically, so that each phone lasts at least `min_duration`."""
    min_offsets = np.cumsum([0.0, *(0.0 if symbol == SILENCE else min_duration for symbol in symbols)])
    slack = boundaries - min_offsets
    return min_offsets + (np.maximum.accumulate(slack) + np.minimum.accumulate(slack[::-1])[::-1]) / 2
