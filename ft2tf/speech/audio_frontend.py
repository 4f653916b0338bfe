"""The front end for recorded or streamed speech."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from ft2tf.errors import FT2TFError
from ft2tf.media.audio import MonoConverter
from ft2tf.media.pcm import AudioSource, open_audio
from ft2tf.media.subtitles import Caption
from ft2tf.model.configuration import FT2TFConfig
from ft2tf.model.text import SPEECH_KERNEL
from ft2tf.speech.alignment import align_transcript
from ft2tf.speech.audio_features import encode_audio
from ft2tf.speech.audio_reader import SPEECH_THRESHOLD, AudioReader, count_audio_frames
from ft2tf.speech.chunk import CONTEXT_FRAMES, SpeechChunk
from ft2tf.speech.frontends import HALF_FRAME, split_timeline
from ft2tf.speech.transcription import Transcriber
from ft2tf.units import CLIP_FRAMES, FPS, MAX_MINUTES


@dataclass(frozen=True)
class AudioFrontend:
    """Takes the motion from the audio encoder. A text must match the audio, and adds its phones and captions."""

    source: AudioSource
    sample_rate: int | None
    language: str | None
    config: FT2TFConfig
    transcriber: Transcriber

    def generate_chunks(self, text: Iterable[str]) -> Iterator[SpeechChunk]:
        if (text := "".join(filter(None, text)).strip()) or not self.config.phoneme_timing:
            yield from self._generate_aligned_chunks(text)
            return
        reader = AudioReader(*open_audio(self.source, self.sample_rate))
        frame_count, context_frames = None, 0
        if self.config.preset == "paper":
            # Its decoder reads future articulation, and would round differently for each batch size.
            frame_count = CLIP_FRAMES
            context_frames = min(self.config.speech_blocks * (SPEECH_KERNEL // 2), CONTEXT_FRAMES)
        while chunk := reader.read_chunk(frame_count, context_frames):
            yield chunk

    def transcribe_captions(self) -> tuple[Caption, ...]:
        """Return the words that Whisper recognizes, timed from the start of the audio."""
        sample_rate, blocks = open_audio(self.source, self.sample_rate)
        mono, frame_count = _convert_to_mono(sample_rate, _limit_duration(sample_rate, blocks))
        if encode_audio(mono).speech_probability.max() < SPEECH_THRESHOLD:
            return ()  # Whisper would invent words
        captions, start = [], 0
        for chunk in self._align_text(mono, frame_count, ""):
            captions += [caption.shift_times(start / FPS) for caption in chunk.captions]
            start += chunk.frame_count
        return tuple(captions)

    def _generate_aligned_chunks(self, text: str) -> Iterator[SpeechChunk]:
        sample_rate, blocks = open_audio(self.source, self.sample_rate)
        if isinstance(self.source, str | Path):  # decoded twice, so that only its mono copy is held in memory
            first_pass = _limit_duration(*open_audio(self.source, None))
        else:
            stored = list(_limit_duration(sample_rate, blocks))
            first_pass, blocks = iter(stored), iter(stored)
        reader = AudioReader(sample_rate, blocks)
        for aligned in self._align_text(*_convert_to_mono(sample_rate, first_pass), text):
            if chunk := reader.read_chunk(aligned.frame_count):
                motion = chunk.motion if self.config.phoneme_timing else None
                yield replace(
                    aligned, motion=motion, accents=chunk.accents, samples=chunk.samples, sample_rate=sample_rate
                )

    def _align_text(self, mono: np.ndarray, frame_count: int, text: str) -> Iterator[SpeechChunk]:
        text, language, timeline = align_transcript(mono, text, self.language, transcriber=self.transcriber)
        return split_timeline(timeline.shift_times(-HALF_FRAME), text, language, range(frame_count))


def _limit_duration(sample_rate: int, blocks: Iterable[np.ndarray]) -> Iterator[np.ndarray]:
    sample_count = 0
    for block in blocks:
        if (sample_count := sample_count + len(block)) > MAX_MINUTES * 60 * sample_rate:
            raise FT2TFError(f"`audio` must last at most {MAX_MINUTES} minutes to be aligned with its text.")
        yield block


def _convert_to_mono(sample_rate: int, blocks: Iterable[np.ndarray]) -> tuple[np.ndarray, int]:
    """Return the samples at SPEECH_RATE, and the number of video frames that cover them."""
    converter, parts, sample_count = MonoConverter(sample_rate), [], 0
    for block in blocks:
        parts.append(converter.push(block))
        sample_count += len(block)
    return np.concatenate([*parts, converter.finish()]), count_audio_frames(sample_count, sample_rate)
