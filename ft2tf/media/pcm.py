"""Audio from a file, an array or an iterator of arrays, as one stream of validated blocks."""

from collections.abc import Iterable, Iterator
from numbers import Integral
from pathlib import Path

import numpy as np

from ft2tf.errors import FT2TFError
from ft2tf.media.audio import check_audio, stream_audio
from ft2tf.media.clip_data import MAX_CHANNELS

SAMPLE_RATE_RANGE = (4_000, 384_000)  # Hz
MAX_FLOAT_AMPLITUDE = 16  # decoders and filters overshoot 1, but larger values are on an integer scale
INT16_SCALE = 2**15
BLOCK_SECONDS = 4  # the maximum; smaller blocks cost more per second, and larger ones delay the first frame

type AudioSource = str | Path | np.ndarray | Iterable[np.ndarray]


def check_audio_source(source: AudioSource, sample_rate: int | None) -> None:
    """Refuse an unusable file, array or `sample_rate`. An iterator is not read."""
    if isinstance(source, str | Path):
        if sample_rate is not None:
            raise FT2TFError(f"`sample_rate` applies only to arrays, and `audio` is a file; got {sample_rate!r}.")
        return check_audio(source)
    if not isinstance(source, Iterable) or isinstance(source, bytes | bytearray):
        raise TypeError(f"`audio` must be a path, an array or an iterator of arrays, got {type(source).__name__}.")
    check_sample_rate(sample_rate)
    if hasattr(source, "__array__"):
        check_samples(np.asarray(source))
    return None


def check_sample_rate(sample_rate: object) -> None:
    low, high = SAMPLE_RATE_RANGE
    if not isinstance(sample_rate, Integral) or not low <= int(sample_rate) <= high:
        raise FT2TFError(f"`sample_rate` must be an integer from {low} to {high} for arrays, got {sample_rate!r}.")


def convert_to_float(samples: np.ndarray) -> np.ndarray:
    """Return a float32 copy of float or int16 samples, with a full scale of 1."""
    return samples.astype(np.float32) / (INT16_SCALE if samples.dtype.kind == "i" else 1)


def convert_to_int16(samples: np.ndarray) -> np.ndarray:
    return (samples * INT16_SCALE).round().clip(-INT16_SCALE, INT16_SCALE - 1).astype(np.int16)


def open_audio(source: AudioSource, sample_rate: int | None) -> tuple[int, Iterator[np.ndarray]]:
    """Return the sample rate and the float32 blocks, (n,) or (n, channels), of a source that has been checked.

    An iterator's chunks are passed on as they arrive.
    """
    if isinstance(source, str | Path):
        file_rate, blocks = stream_audio(source)
        return file_rate, _merge_blocks(blocks, BLOCK_SECONDS * file_rate)
    rate = int(sample_rate or 0)
    return rate, _convert_chunks([source] if hasattr(source, "__array__") else source, BLOCK_SECONDS * rate)


def _convert_chunks(chunks: Iterable[object], max_length: int) -> Iterator[np.ndarray]:
    channel_shape = None
    for chunk in chunks:
        samples = check_samples(np.asarray(chunk))
        if len(samples) and samples.shape[1:] != (channel_shape := channel_shape or [samples.shape[1:]])[0]:
            raise FT2TFError(f"All `audio` chunks must have the channels of the first, got shape {samples.shape}.")
        for start in range(0, len(samples), max_length):
            yield convert_to_float(samples[start : start + max_length])  # a copy, as the caller may reuse its buffer
    if channel_shape is None:
        raise FT2TFError("`audio` has no samples.")


def check_samples(samples: np.ndarray) -> np.ndarray:
    if samples.dtype.kind != "f" and (samples.dtype.kind, samples.itemsize) != ("i", 2):
        hint = " Convert PCM bytes with np.frombuffer(chunk, np.int16)." if samples.dtype.kind == "S" else ""
        raise FT2TFError(f"`audio` must be float or int16, got {samples.dtype.name}.{hint}")
    if samples.ndim != 1 and not (samples.ndim == 2 and 1 <= samples.shape[1] <= MAX_CHANNELS):
        raise FT2TFError(
            f"`audio` must have shape (samples,) or (samples, 1 to {MAX_CHANNELS} channels), got {samples.shape}."
        )
    if samples.dtype.kind == "f":
        peak = np.maximum(samples.max(initial=0), -samples.min(initial=0))
        if not np.isfinite(peak):
            raise FT2TFError("`audio` must be finite, got NaN or infinity.")
        if peak > MAX_FLOAT_AMPLITUDE:
            raise FT2TFError(
                f"Float `audio` must be between -1 and 1, got a peak of {peak:g}. Scale it, or pass int16."
            )
    return samples


def _merge_blocks(blocks: Iterable[np.ndarray], min_length: int) -> Iterator[np.ndarray]:
    pending, length = [], 0
    for block in blocks:
        pending.append(block)
        if (length := length + len(block)) >= min_length:
            yield np.concatenate(pending)
            pending, length = [], 0
    if pending:
        yield np.concatenate(pending)
