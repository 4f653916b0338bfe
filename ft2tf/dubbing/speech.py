"""The new speech, placed on the video's clock. Its duration is checked before any frame is made."""

import pickle
import re
import tempfile
import threading
import weakref
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Protocol

import numpy as np

from ft2tf.dubbing.cues import Cue, read_cues, select_cues
from ft2tf.dubbing.options import DubOptions
from ft2tf.dubbing.span import END_TOLERANCE, Span
from ft2tf.errors import FT2TFError
from ft2tf.media.output import DISK_FULL_ERRNOS
from ft2tf.media.pcm import open_audio
from ft2tf.media.subtitles import Caption
from ft2tf.options import GenerationOptions
from ft2tf.processing import FT2TFProcessor
from ft2tf.speech.chunk import SpeechChunk
from ft2tf.speech.script import LEAD_SECONDS
from ft2tf.text.clauses import split_clauses
from ft2tf.units import FPS, SPEED_RANGE

MAX_SPEEDUP = 1.5  # of a text, relative to `speed`
MIN_SPEED_STEP = 1.03  # between two attempts to fit a text
# After this much of a text, it is refused at once if all of it would take this many times the available duration.
MIN_ESTIMATE_SECONDS, MAX_ESTIMATE_RATIO = 30, 3
SSML_TAG = re.compile(r"<[^<>]*>")
SILENCE_AMPLITUDE = 1e-3  # -60 dB; quieter samples at the end of the speech need not fit


class Speech(Protocol):
    sample_rate: int
    channel_count: int
    end: float  # of its last audible sample
    speedup: float  # the largest factor by which a text was sped up
    captions: Sequence[Caption]

    def read_samples(self) -> Iterator[tuple[int, np.ndarray]]:
        """Yield the index of each block's first sample on the video's clock, and float32 (n, channels), in order."""

    def read_chunks(self) -> Iterator[tuple[float, SpeechChunk]]:
        """Yield the chunks with their start times, in order. The silent ends of two chunks may overlap."""


def create_speech(processor: FT2TFProcessor, options: DubOptions, span: Span) -> Speech:
    generation_options = options.generation_options
    if options.subtitles_file is not None:
        cues = _read_spoken_cues(options.subtitles_file, options.language, span)
        return SynthesizedSpeech(processor, generation_options, cues)
    if options.text is not None:
        return SynthesizedSpeech(processor, generation_options, [Cue(options.text, span.start, span.end, "`text`")])
    return RecordedSpeech(processor, generation_options, span)


class RecordedSpeech:
    """Audio that starts with the span. It is decoded again for each use, so that memory stays flat."""

    speedup: float = 1.0
    captions: Sequence[Caption] = ()

    def __init__(self, processor: FT2TFProcessor, options: GenerationOptions, span: Span) -> None:
        self._processor, self._options, self._start = processor, options, span.start
        self.sample_rate, blocks = self._open_blocks()
        sample_count = audible_count = 0
        for block in blocks:
            if len(audible := _find_audible_samples(block)):
                audible_count = sample_count + audible[-1] + 1
            sample_count, self.channel_count = sample_count + len(block), block.shape[1]
        self.end = span.start + audible_count / self.sample_rate
        if self.end > span.end + (END_TOLERANCE if span.is_at_end else 1 / self.sample_rate):
            raise FT2TFError(
                f"`audio` lasts {sample_count / self.sample_rate:.2f} s, but {span.name} lasts {span.duration:.2f} s. "
                "Shorten the audio, or give it a longer video or span."
            )

    def read_samples(self) -> Iterator[tuple[int, np.ndarray]]:
        index = round(self._start * self.sample_rate)
        for block in self._open_blocks()[1]:
            yield index, block
            index += len(block)

    def read_chunks(self) -> Iterator[tuple[float, SpeechChunk]]:
        return _attach_times(self._processor.generate_chunks(None, self._options), self._start)

    def _open_blocks(self) -> tuple[int, Iterator[np.ndarray]]:
        sample_rate, blocks = open_audio(self._options.audio, self._options.sample_rate)  # type: ignore[arg-type]
        return sample_rate, (np.column_stack([block]) for block in blocks)


class SynthesizedSpeech:
    """Texts whose first sound is at the start of their cue. The chunks wait in an anonymous temporary file."""

    channel_count = 1

    def __init__(self, processor: FT2TFProcessor, options: GenerationOptions, cues: Sequence[Cue]) -> None:
        self._processor, self._options = processor, options
        self._file = tempfile.TemporaryFile()  # noqa: SIM115 - closed when the speech is collected
        weakref.finalize(self, self._file.raw.close)
        self._lock = threading.Lock()  # the audio and the motion are read on different threads
        self._chunks: list[tuple[float, int]] = []  # the start time and file offset of each
        self.sample_rate, self.end, self.speedup = 0, 0.0, 1.0
        try:
            self.captions: Sequence[Caption] = [caption for cue in cues for caption in self._fit_cue(cue)]
        except OSError as error:
            if error.errno not in DISK_FULL_ERRNOS:
                raise
            raise FT2TFError("The temporary directory is full. Free some space, or set TMPDIR to another.") from error

    def read_samples(self) -> Iterator[tuple[int, np.ndarray]]:
        for time, chunk in self.read_chunks():
            yield round(time * self.sample_rate), np.asarray(chunk.samples)[:, None]

    def read_chunks(self) -> Iterator[tuple[float, SpeechChunk]]:
        for time, offset in self._chunks:
            with self._lock:
                self._file.seek(offset)
                chunk = pickle.load(self._file)
            yield time, chunk

    def _fit_cue(self, cue: Cue) -> list[Caption]:
        """Store a cue's chunks at the lowest speed that fits, and return their captions."""
        available, first_offset = cue.end - cue.start, self._file.tell()
        speed, natural_duration = self._options.speed, None
        max_speed = min(MAX_SPEEDUP * speed, SPEED_RANGE[1])
        while True:
            self._file.seek(first_offset)
            chunks, captions, duration = self._store_chunks(cue, speed)
            natural_duration = natural_duration or duration
            if duration <= available:
                break
            if speed == max_speed:
                raise FT2TFError(
                    f"{cue.name} takes {natural_duration:.2f} s to say, and {duration:.2f} s at the limit of "
                    f"{max_speed:g} times normal speed, but only {available:.2f} s are available. Shorten it."
                )
            speed = min(speed * duration / available * MIN_SPEED_STEP, max_speed)
        shift = cue.start - LEAD_SECONDS
        self._chunks += [(time + shift, offset) for time, offset in chunks]
        self.end, self.speedup = cue.start + duration, max(self.speedup, speed / self._options.speed)
        shifted = (caption.shift_times(shift) for caption in captions)
        return [replace(caption, end=min(caption.end, cue.end)) for caption in shifted]

    def _store_chunks(self, cue: Cue, speed: float) -> tuple[list[tuple[float, int]], list[Caption], float]:
        """Return each chunk's time and file offset, the captions, and the seconds up to the last audible sample."""
        chunks, captions, end = [], [], LEAD_SECONDS
        options, spoken_length, spoken_seconds = replace(self._options, speed=speed), 0, 0.0
        text_length = len(SSML_TAG.sub("", cue.text) if options.ssml else cue.text)
        for time, chunk in _attach_times(self._processor.generate_chunks(cue.text, options), 0):
            # Breaks are not extrapolated.
            estimate = time + spoken_seconds * max(text_length / max(spoken_length, 1) - 1, 0)
            if time > MIN_ESTIMATE_SECONDS and spoken_length and estimate > MAX_ESTIMATE_RATIO * (cue.end - cue.start):
                raise FT2TFError(
                    f"{cue.name} takes about {estimate:.0f} s to say, but only {cue.end - cue.start:.2f} s are "
                    "available. Shorten it."
                )
            spoken_length += sum(len(caption.text) + 1 for caption in chunk.captions)
            spoken_seconds += sum(caption.end - caption.start for caption in chunk.captions)
            self.sample_rate = chunk.sample_rate or 0
            chunks.append((time, self._file.tell()))
            pickle.dump(chunk, self._file)
            self._file.flush()
            captions += [caption.shift_times(time) for caption in chunk.captions]
            if len(audible := _find_audible_samples(np.asarray(chunk.samples)[:, None])):
                end = time + int(audible[-1]) / self.sample_rate
        return chunks, captions, end - LEAD_SECONDS


def _read_spoken_cues(path: str | Path, language: str | None, span: Span) -> list[Cue]:
    cues = [cue for cue in read_cues(path) if next(split_clauses(cue.text, language or "en"), None)]
    if not cues or not (cues := select_cues(cues, span)):
        raise FT2TFError(f"`subtitles_file` has no words to say {span.describe_interval()}.")
    return cues


def _attach_times(chunks: Iterator[SpeechChunk], start: float) -> Iterator[tuple[float, SpeechChunk]]:
    frame_count = 0
    for chunk in chunks:
        yield start + frame_count / FPS, chunk
        frame_count += chunk.frame_count


def _find_audible_samples(block: np.ndarray) -> np.ndarray:
    return np.flatnonzero(np.abs(block) > SILENCE_AMPLITUDE) // block.shape[1]
