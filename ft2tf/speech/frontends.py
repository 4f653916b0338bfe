"""Front ends turn one kind of input into SpeechChunks. These two take text, with and without a voice."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from itertools import pairwise
from typing import Protocol

import numpy as np
import torch

from ft2tf.imports import import_lock
from ft2tf.media.subtitles import Caption
from ft2tf.model.network import FT2TFNetwork
from ft2tf.speech.chunk import ACCENT_LEAD_SECONDS, Accent, SpeechChunk
from ft2tf.speech.script import ScriptReader, Utterance
from ft2tf.speech.voice import Voice, compute_phone_rates
from ft2tf.text.clauses import split_clauses
from ft2tf.text.phonemes import pronounce_text
from ft2tf.text.spans import Span, assign_spans, pronounce_spans
from ft2tf.text.timeline import SILENCE, TOLERANCE, Timeline
from ft2tf.text.word_times import time_written_words
from ft2tf.threads import limit_to_one_thread
from ft2tf.units import FPS

COMMA_SECONDS = 0.15  # for punctuation inside a clause
MAX_CAPTION_TAIL_SECONDS = 1  # for which a caption stays in a long break
# A frame is displayed until the next, so with audio it shows the middle of that interval, not the start.
HALF_FRAME = 0.5 / FPS


class SpeechFrontend(Protocol):
    def generate_chunks(self, text: Iterable[str]) -> Iterator[SpeechChunk]:
        """Yield consecutive chunks for a text, which may be a string or its fragments."""


@dataclass(frozen=True)
class VoiceFrontend:
    """Synthesizes each clause, and takes the timing from the voice."""

    voice: Voice
    language: str
    speed: float
    seed: int
    reader: ScriptReader = field(default_factory=ScriptReader)
    load_voice: Callable[[str], Voice] = Voice  # for the others that a script names

    def generate_chunks(self, text: Iterable[str]) -> Iterator[SpeechChunk]:
        for seed, utterance in enumerate(self.reader.read_utterances(text, self.language, self.speed), self.seed):
            voice = self.voice if utterance.voice is None else self.load_voice(utterance.voice)
            speech = voice.synthesize_speech(
                utterance.spans,
                language=utterance.language,
                speed=self.speed,
                seed=seed,
                lead=utterance.lead,
                tail=utterance.tail,
            )
            chunk, samples = _make_chunk(utterance, speech.timeline, HALF_FRAME), speech.samples
            if voice.sample_rate != self.voice.sample_rate:
                with import_lock:
                    from scipy.signal import resample_poly  # slow to import

                samples = resample_poly(samples, self.voice.sample_rate, voice.sample_rate).astype(np.float32)
            yield replace(chunk, samples=samples, sample_rate=self.voice.sample_rate)


@dataclass(frozen=True)
class SilentFrontend:
    """Takes the timing from the model's duration predictor, and makes no audio."""

    model: FT2TFNetwork
    language: str
    speed: float = 1.0
    reader: ScriptReader = field(default_factory=ScriptReader)

    def generate_chunks(self, text: Iterable[str]) -> Iterator[SpeechChunk]:
        return (_make_chunk(utterance, timeline) for utterance, timeline in self.predict_timelines(text))

    def predict_timelines(self, text: Iterable[str]) -> Iterator[tuple[Utterance, Timeline]]:
        for utterance in self.reader.read_utterances(text, self.language, self.speed):
            pronunciation = pronounce_spans(utterance.spans, utterance.language)
            if not pronunciation.phones:
                continue
            features = torch.from_numpy(pronunciation.get_features())[None].to(self.model.device)
            with torch.inference_mode(), limit_to_one_thread():
                seconds = self.model.duration_predictor(features)[0].exp().cpu().numpy()
            seconds = np.where([phone.symbol == SILENCE for phone in pronunciation.phones], COMMA_SECONDS, seconds)
            speeds = self.speed * compute_phone_rates(utterance.spans, pronunciation, utterance.language)
            yield utterance, pronunciation.apply_durations(seconds / speeds, utterance.lead, utterance.tail)


def split_timeline(timeline: Timeline, text: str, language: str, frames: range | None = None) -> Iterator[SpeechChunk]:
    """Cut the timeline of a text into one chunk for each clause, within `frames` if given."""
    clauses, words = list(split_clauses(text, language)), timeline.words
    frames = range(timeline.frame_count) if frames is None else frames
    word_counts = np.cumsum([0, *(len(pronounce_text(clause.text, language).words) for clause in clauses)])
    bounds = (word_counts * len(words) // word_counts[-1]).tolist()  # scaled, since a cut timeline may lack words
    start = frames.start
    for clause, (first, after) in zip(clauses, pairwise(bounds), strict=True):
        if first == after:
            continue
        end = words[after - 1].end
        stop = min(round(FPS * (end + words[after].start) / 2), frames.stop) if after < len(words) else frames.stop
        if stop > start:
            written_words = time_written_words([Span(clause.text)], words[first:after], language)
            caption = Caption(clause.text, words[first].start, end, written_words)
            yield SpeechChunk.from_timeline(timeline, range(start, stop), clause.sentence, caption)
            start = stop


def _make_chunk(utterance: Utterance, timeline: Timeline, advance: float = 0) -> SpeechChunk:
    """The motion runs `advance` seconds ahead of the timeline."""
    words = time_written_words(utterance.spans, timeline.words, utterance.language)
    end = min(timeline.duration, words[-1].end + MAX_CAPTION_TAIL_SECONDS) if words else timeline.duration
    caption = Caption(utterance.text, utterance.lead, end, words)
    timeline = timeline.shift_times(-advance)
    chunk = SpeechChunk.from_timeline(timeline, range(timeline.frame_count), utterance.sentence, caption)
    accents = _emphasize_accents(chunk.accents, utterance, timeline)
    return replace(chunk, accents=tuple(accents), emotion=utterance.emotion)


def _emphasize_accents(accents: Iterable[Accent], utterance: Utterance, timeline: Timeline) -> Iterator[Accent]:
    """An emphasized word always gets a nod and a brow lift, and a reduced one never does."""
    spans = assign_spans(utterance.spans, [word.text for word in timeline.words], utterance.language)
    marked = [(word, span.emphasis) for word, span in zip(timeline.words, spans, strict=True) if span.emphasis]
    for accent in accents:
        time = accent.frame / FPS + ACCENT_LEAD_SECONDS + TOLERANCE
        emphasis = next((emphasis for word, emphasis in marked if word.start <= time < word.end), 0)
        if emphasis >= 0:
            yield Accent(accent.frame, 1, 1) if emphasis else accent
