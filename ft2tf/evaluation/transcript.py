"""The words and timing that the model is given: the recording's, its own, or deliberately wrong ones."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from ft2tf.model.configuration import FT2TFConfig
from ft2tf.model.network import FT2TFNetwork
from ft2tf.speech.alignment import LANGUAGE
from ft2tf.speech.chunk import SpeechChunk
from ft2tf.speech.frontends import SilentFrontend, split_timeline
from ft2tf.text.phonemes import phonemize_word, pronounce_text
from ft2tf.text.timeline import Phone, Timeline, Word
from ft2tf.units import FPS

FROM_RECORDING, FROM_TEXT = "the recording", "text alone"

# Another clip's words are unsuitable: in a corpus with a fixed grammar, such as GRID, many of them are right.
REPLACEMENT_WORDS = """
    oh eye we of to my the how up are she you go off map far food wash them keep love join chair home thick young
    over jump small from which cloth very table north money window father garden simple morning kitchen yellow paper
    problem holiday machine remember November surprise umbrella beautiful tomorrow important information comfortable
    photograph understand opportunity
"""
CANDIDATE_COUNT = 8  # a replacement is drawn from this many words with the closest durations
PHONE_SECONDS = 0.08


def get_reference_count(config: FT2TFConfig, available_count: int, frame_count: int) -> int:
    """Return how many of a clip's first frames the model is given: its maximum, but at most half."""
    return len(config.select_reference_frames(min(available_count, frame_count // 2)))


def get_timing_source(config: FT2TFConfig, use_timing: bool) -> str:
    return FROM_RECORDING if use_timing and config.phoneme_timing else FROM_TEXT


@dataclass(frozen=True)
class Transcript:
    text: str
    timeline: Timeline  # on the clip's clock, and as long as the clip
    language: str = LANGUAGE

    @classmethod
    def from_predicted_timing(cls, model: FT2TFNetwork, text: str, language: str, frame_count: int) -> Transcript:
        """Time `text` by the model's predicted durations, truncated or padded to `frame_count`."""
        phones: list[Phone] = []
        words: list[Word] = []
        start_time = 0.0
        for _, timeline in SilentFrontend(model, language).predict_timelines(text):
            phones += (
                replace(phone, start=phone.start + start_time, end=phone.end + start_time) for phone in timeline.phones
            )
            words += (
                replace(word, start=word.start + start_time, end=word.end + start_time) for word in timeline.words
            )
            if (start_time := start_time + timeline.duration) * FPS > frame_count:
                break
        return cls(text, Timeline.from_spans(phones, words, frame_count / FPS), language)

    def generate_chunks(self, frames: range | None = None) -> Iterator[SpeechChunk]:
        return split_timeline(self.timeline, self.text, self.language, frames)

    def replace_words(self, rng: np.random.Generator) -> Transcript:
        """Replace each word with an unrelated English one in the same time span."""
        words = [replace(word, text=_choose_replacement(word, rng)) for word in self.timeline.words]
        phones: list[Phone] = []
        for word in words:
            pronunciation = pronounce_text(word.text, LANGUAGE).phones
            spans = pairwise(np.linspace(word.start, word.end, len(pronunciation) + 1))
            phones += (
                Phone(phone.symbol, *span, phone.stress) for phone, span in zip(pronunciation, spans, strict=True)
            )
        return Transcript(
            " ".join(word.text for word in words), Timeline.from_spans(phones, words, self.timeline.duration)
        )


def _choose_replacement(word: Word, rng: np.random.Generator) -> str:
    def measure_duration_error(candidate: str) -> float:
        return abs(len(phonemize_word(candidate, LANGUAGE)) * PHONE_SECONDS - (word.end - word.start))

    candidates = [
        str(candidate)
        for candidate in rng.permutation(REPLACEMENT_WORDS.split())
        if candidate.lower() != word.text.lower()
    ]
    return sorted(candidates, key=measure_duration_error)[rng.integers(CANDIDATE_COUNT)]
