"""The mel spectrogram input of the paper's SyncNet."""

from functools import cache

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from transformers.audio_utils import mel_filter_bank, window_function

from ft2tf.units import SPEECH_RATE

MEL_BIN_COUNT = 80
WINDOW_LENGTH = 800  # samples
HOP_LENGTH = 200  # samples
MEL_RATE = SPEECH_RATE // HOP_LENGTH  # columns per second
MIN_FREQUENCY, MAX_FREQUENCY = 55, 7600  # Hz
PRE_EMPHASIS = 0.97
REFERENCE_DB, RANGE_DB = 20, 100
MEL_PEAK = 4  # the output ranges from -MEL_PEAK to MEL_PEAK
BLOCK_COLUMNS = 1024  # columns transformed at once, which bounds the memory that a long recording takes


def compute_mel_spectrogram(samples: np.ndarray) -> np.ndarray:
    """Convert (samples,) at `SPEECH_RATE` to float32 (1 + samples // HOP_LENGTH, MEL_BIN_COUNT) from -4 to 4.

    Column c is centered on sample c * HOP_LENGTH.
    """
    padded = np.pad(samples.astype(np.float32, copy=False), WINDOW_LENGTH // 2)
    signal = padded[WINDOW_LENGTH // 2 : -WINDOW_LENGTH // 2]
    signal[1:] -= PRE_EMPHASIS * signal[:-1]
    columns = sliding_window_view(padded, WINDOW_LENGTH)[::HOP_LENGTH]
    window = window_function(WINDOW_LENGTH, "hann").astype(np.float32)
    blocks = (columns[start : start + BLOCK_COLUMNS] for start in range(0, len(columns), BLOCK_COLUMNS))
    mel = np.concatenate([np.abs(np.fft.rfft(block * window)) @ _create_filter_bank() for block in blocks])
    decibels = 20 * np.log10(np.maximum(mel, 1e-5)) - REFERENCE_DB
    return np.clip(2 * MEL_PEAK * (decibels + RANGE_DB) / RANGE_DB - MEL_PEAK, -MEL_PEAK, MEL_PEAK)


@cache
def _create_filter_bank() -> np.ndarray:
    bank = mel_filter_bank(
        WINDOW_LENGTH // 2 + 1,
        MEL_BIN_COUNT,
        MIN_FREQUENCY,
        MAX_FREQUENCY,
        SPEECH_RATE,
        norm="slaney",
        mel_scale="slaney",
    )
    return bank.astype(np.float32)
