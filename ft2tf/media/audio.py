"""Decoding of audio files and videos' audio tracks, and conversion to mono."""

from collections.abc import Iterable, Iterator
from itertools import chain, groupby
from pathlib import Path

import av
import numpy as np
from av.container import InputContainer

from ft2tf.errors import FT2TFError
from ft2tf.media.container import DAMAGED, check_duration, open_media, read_video_start_time
from ft2tf.media.downmix import Downmixer
from ft2tf.media.source import make_read_error
from ft2tf.units import MAX_MINUTES, SPEECH_RATE

MAX_STREAM_MINUTES = 4 * 60
MAX_DRIFT = 0.04  # seconds; a larger gap in the timestamps is a dropout, and is filled with silence
MAX_INVALID_PACKETS = 10  # tags in the middle or at the end of an MP3 file reach the decoder as invalid packets
HOP_SECONDS = 0.02


def read_audio(path: str | Path, sample_rate: int = SPEECH_RATE) -> np.ndarray:
    """Return the first audio track as mono float32 (samples,), -1 to 1. In a video, it starts at the first frame."""
    source_rate, blocks = stream_audio(path, MAX_MINUTES)
    converter = MonoConverter(source_rate, sample_rate)
    return np.concatenate([*map(converter.push, blocks), converter.finish()])


def stream_audio(path: str | Path, max_minutes: int = MAX_STREAM_MINUTES) -> tuple[int, Iterator[np.ndarray]]:
    """Return the first audio track's sample rate and its blocks: float32 (n,) or (n, channels), full scale 1.

    The blocks are gapless and, in a video, start at the first frame. All have the rate and the channel count of the
    first. The file is validated by this call, and decoded in constant memory as the iterator advances.
    """
    blocks = _decode_blocks(path, max_minutes)
    if (first := next(blocks, None)) is None:
        raise make_read_error(path, "its audio track is empty")
    sample_rate, samples = first
    return sample_rate, _match_channels((block for _, block in chain([first], blocks)), samples.shape[1], sample_rate)


def check_audio(path: str | Path) -> None:
    """Reject a file that is too long, is truncated or has no audio track, without decoding it."""
    with open_media(path, MAX_STREAM_MINUTES) as container:
        _get_audio_stream(path, container)


class MonoConverter:
    """Converts one stream of blocks at `source_rate` to mono at `target_rate`, without phase cancellation.

    Input is processed in hops of `HOP_SECONDS`, so the output is bit-identical for any block sizes. It lags the input
    by less than one hop plus the resampling filter's half width, which is 16 samples at the lower rate.
    """

    def __init__(self, source_rate: int, target_rate: int = SPEECH_RATE) -> None:
        if min(source_rate, target_rate) <= 0:
            raise FT2TFError(f"Sample rates must be positive, got {source_rate} and {target_rate}.")
        self._source_rate = source_rate
        self._hop_length = max(1, round(HOP_SECONDS * source_rate))
        self._downmixer = Downmixer(HOP_SECONDS)
        self._resampler = av.AudioResampler(format="flt", rate=target_rate)
        self._buffer: np.ndarray | None = None  # (n, channels), shorter than a hop

    def push(self, block: np.ndarray) -> np.ndarray:
        """Take float (n,) or (n, channels), and return the float32 (samples,) that are ready, -1 to 1."""
        if block.dtype.kind != "f" or block.ndim not in (1, 2) or 0 in block.shape[1:] or not np.isfinite(block).all():
            raise FT2TFError(f"Audio must be finite float (n,) or (n, channels), got {block.dtype} {block.shape}.")
        samples = np.column_stack([block]).astype(np.float32, copy=False)
        if self._buffer is not None:
            if samples.shape[1] != self._buffer.shape[1]:
                raise FT2TFError(f"The channel count changed from {self._buffer.shape[1]} to {samples.shape[1]}.")
            samples = np.concatenate([self._buffer, samples])
        *hops, self._buffer = np.split(samples, range(self._hop_length, len(samples) + 1, self._hop_length))
        return self._convert_hops(hops)

    def finish(self) -> np.ndarray:
        """End the stream, and return its remaining samples."""
        has_partial_hop = self._buffer is not None and len(self._buffer) > 0
        return self._convert_hops([self._buffer, None] if has_partial_hop else [None])

    def _convert_hops(self, hops: Iterable[np.ndarray | None]) -> np.ndarray:
        """A hop of None flushes the resampler."""
        blocks = [np.empty(0, np.float32)]
        for hop in hops:
            frame = None if hop is None else make_audio_frame(self._downmixer.mix_hop(hop), self._source_rate)
            blocks += (resampled.to_ndarray()[0] for resampled in self._resampler.resample(frame))
        return np.concatenate(blocks).clip(-1, 1)


def make_audio_frame(samples: np.ndarray, sample_rate: int, layout: str = "mono") -> av.AudioFrame:
    """Wrap float (n,) or (n, channels) for FFmpeg."""
    frame = av.AudioFrame.from_ndarray(np.ascontiguousarray(samples, np.float32).reshape(1, -1), "flt", layout)
    frame.sample_rate = sample_rate
    return frame


def _get_audio_stream(path: str | Path, container: InputContainer) -> av.AudioStream:
    if not container.streams.audio:
        raise make_read_error(path, "it has no audio track; give a recording with speech in it")
    return container.streams.audio[0]


def _decode_blocks(path: str | Path, max_minutes: int) -> Iterator[tuple[int, np.ndarray]]:
    """Yield the sample rate with each (n, channels) block, padded or trimmed to match its timestamp."""
    with open_media(path, max_minutes) as container:
        packets = container.demux(_get_audio_stream(path, container))
        start_time, sample_count = read_video_start_time(path), 0
        for frame in _resample_to_first_rate(_decode_packets(path, packets)):
            sample_rate, samples = frame.sample_rate, frame.to_ndarray().reshape(frame.samples, -1)
            if not np.isfinite(samples).all():
                raise make_read_error(path, DAMAGED)
            gap = 0
            if frame.time is not None:
                start_time = frame.time if start_time is None else start_time
                offset = round((frame.time - start_time) * sample_rate) - sample_count
                if sample_count == 0 or offset > MAX_DRIFT * sample_rate:
                    gap, samples = max(offset, 0), samples[max(-offset, 0) :]
            sample_count += gap + len(samples)
            check_duration(path, sample_count / sample_rate, max_minutes)
            for remaining in range(gap, 0, -sample_rate):
                yield sample_rate, np.zeros((min(remaining, sample_rate), samples.shape[1]), np.float32)
            if len(samples):
                yield sample_rate, samples


def _decode_packets(path: str | Path, packets: Iterable[av.Packet]) -> Iterator[av.AudioFrame]:
    invalid_count = 0
    for packet in packets:
        try:
            yield from packet.decode()
        except av.InvalidDataError as error:
            invalid_count += 1
            if invalid_count > MAX_INVALID_PACKETS:
                raise make_read_error(path, DAMAGED) from error


def _resample_to_first_rate(frames: Iterable[av.AudioFrame]) -> Iterator[av.AudioFrame]:
    """Yield interleaved float frames. The rate and layout can change mid-stream, as in concatenated MP3 files."""
    first_rate = None
    for (rate, *_), group in groupby(frames, lambda frame: (frame.sample_rate, frame.layout.name, frame.format.name)):
        first_rate = first_rate or rate
        resampler = av.AudioResampler(format="flt", rate=first_rate)
        for frame in chain(group, [None]):
            yield from resampler.resample(frame)


def _match_channels(blocks: Iterable[np.ndarray], channel_count: int, sample_rate: int) -> Iterator[np.ndarray]:
    """Downmix any section that has another channel count, and copy it to every channel. Mono becomes (n,)."""
    for count, group in groupby(blocks, lambda block: block.shape[1]):
        section: Iterable[np.ndarray] = group
        if count != channel_count:
            section = (np.tile(block[:, None], channel_count) for block in _downmix_blocks(group, sample_rate))
        yield from (block[:, 0] if channel_count == 1 else block for block in section if len(block))


def _downmix_blocks(blocks: Iterable[np.ndarray], sample_rate: int) -> Iterator[np.ndarray]:
    converter = MonoConverter(sample_rate, sample_rate)
    yield from map(converter.push, blocks)
    yield converter.finish()
