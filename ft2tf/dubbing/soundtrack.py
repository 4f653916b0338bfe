"""The output's audio: the source's outside the span, and the new speech inside it."""

import math
from collections.abc import Iterable, Iterator
from itertools import chain, islice, repeat, zip_longest

import av
import numpy as np

from ft2tf.dubbing.loudness import WINDOW_SECONDS, compute_speech_power, measure_window_powers, regroup_samples
from ft2tf.dubbing.source import SourceVideo
from ft2tf.dubbing.span import Span
from ft2tf.dubbing.speech import Speech
from ft2tf.media.audio import MonoConverter, make_audio_frame, stream_audio
from ft2tf.media.codecs import AAC

CROSSFADE_SECONDS = 0.015
CONTEXT_SECONDS = 10  # on each side of the span, from which the loudness is taken
MIN_CONTEXT_POWER = 0.03  # relative to the replaced audio's; quieter surroundings hold no speech
MIN_SPEECH_POWER = 1e-5  # -50 dB
LIMITER_KNEE, MAX_LIMITED_PEAK = 0.7, 2.0  # peaks between these are compressed to below full scale


class Soundtrack:
    """It has the source's sample rate and channels, or the speech's if the source has no audio."""

    def __init__(self, source: SourceVideo, speech: Speech, span: Span) -> None:
        self._source, self._speech, self._span = source, speech, span
        self.sample_rate = source.sample_rate or speech.sample_rate
        self.channel_count = source.channel_count or speech.channel_count
        self._gain, self._needs_limiter = 1.0, False
        if source.sample_rate and span.duration < span.video_duration:
            self._match_loudness()

    def generate_blocks(self) -> Iterator[np.ndarray]:
        """Yield float32 (n, channels), a second at a time."""
        span, rate = self._span, self.sample_rate
        source: Iterator[np.ndarray] = iter(())
        if not span.is_at_end:
            source = self._read_source()
        elif span.start:
            source = islice(self._read_source(), math.ceil(span.start + CROSSFADE_SECONDS))
        min_count = round(max(span.end, self._speech.end) * rate) if span.is_at_end else round(span.end * rate)
        if not self._source.sample_rate:
            min_count = max(min_count, round(span.video_duration * rate))
        silence = np.zeros((0, self.channel_count), np.float32)
        pairs = chain(zip_longest(source, self._read_speech(), fillvalue=silence), repeat((silence, silence)))
        for second, (old, new) in enumerate(pairs):
            length = min(max(min_count - second * rate, 0 if span.is_at_end else len(old)), rate)
            if length <= 0:
                return
            angles = np.pi / 2 * span.compute_weights(second + np.arange(length) / rate, CROSSFADE_SECONDS)[:, None]
            mixed = _resize_block(old, length) * np.cos(angles) + _resize_block(new, length) * np.sin(angles)
            yield mixed.astype(np.float32)

    def _read_source(self) -> Iterator[np.ndarray]:
        blocks = stream_audio(self._source.path)[1] if self._source.sample_rate else ()
        return regroup_samples((np.column_stack([block]) for block in blocks), self.sample_rate)

    def _read_speech(self) -> Iterator[np.ndarray]:
        blocks = self._convert_speech(_overlap_blocks(self._speech))
        for block in regroup_samples(blocks, self.sample_rate):
            yield _limit_peaks(block * self._gain) if self._needs_limiter else block * self._gain

    def _convert_speech(self, blocks: Iterable[np.ndarray]) -> Iterator[np.ndarray]:
        speech = self._speech
        if self.channel_count == 1:
            converter = MonoConverter(speech.sample_rate, self.sample_rate)
            yield from (converter.push(block)[:, None] for block in blocks)
            yield converter.finish()[:, None]
            return
        resampler = av.AudioResampler("flt", AAC.layouts[self.channel_count - 1], self.sample_rate)
        frames = (make_audio_frame(block, speech.sample_rate, AAC.layouts[block.shape[1] - 1]) for block in blocks)
        for frame in chain(frames, [None]):
            yield from (each.to_ndarray().reshape(each.samples, -1) for each in resampler.resample(frame))

    def _match_loudness(self) -> None:
        span, rate = self._span, self.sample_rate
        first_second = max(int(span.start) - CONTEXT_SECONDS, 0)
        powers = measure_window_powers(islice(self._read_source(), first_second, int(span.end) + CONTEXT_SECONDS), rate)
        times = first_second + (np.arange(len(powers)) + 0.5) * WINDOW_SECONDS
        is_inside = (times > span.start) & (times < span.end)
        replaced, surrounding = compute_speech_power(powers[is_inside]), compute_speech_power(powers[~is_inside])
        target = surrounding if surrounding > MIN_CONTEXT_POWER * replaced else replaced
        own = compute_speech_power(measure_window_powers(islice(self._read_speech(), int(span.start), None), rate))
        if own and target > MIN_SPEECH_POWER:
            peak = max(float(np.abs(block).max()) for block in self._read_speech())
            self._gain = min(math.sqrt(target / own), MAX_LIMITED_PEAK / peak)
            self._needs_limiter = self._gain * peak > 1


def _overlap_blocks(speech: Speech) -> Iterator[np.ndarray]:
    """Yield the speech without gaps from time 0. Blocks that overlap are summed."""
    pending, position = np.zeros((0, speech.channel_count), np.float32), 0  # the index of its first sample
    for start, block in speech.read_samples():
        block, start = block[max(position - start, 0) :], max(start, position)
        while position < start:
            length = min(start - position, speech.sample_rate)
            yield _resize_block(pending, length)
            pending, position = pending[length:], position + length
        length = max(len(pending), len(block))
        pending = _resize_block(pending, length) + _resize_block(block, length)
    if len(pending):
        yield pending


def _resize_block(block: np.ndarray, length: int) -> np.ndarray:
    return np.pad(block[:length], ((0, max(length - len(block), 0)), (0, 0)))


def _limit_peaks(samples: np.ndarray) -> np.ndarray:
    within = samples.clip(-LIMITER_KNEE, LIMITER_KNEE)
    return within + (1 - LIMITER_KNEE) * np.tanh((samples - within) / (1 - LIMITER_KNEE))
