"""Text to phones, and which word each phone belongs to."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from ft2tf.text import espeak
from ft2tf.text.articulation import FEATURE_NAMES, get_phone_features
from ft2tf.text.espeak import check_language
from ft2tf.text.ipa import IpaPhone, parse_ipa
from ft2tf.text.normalization import normalize_text
from ft2tf.text.phone_matching import match_phones
from ft2tf.text.timeline import SILENCE, Phone, Timeline, Word, count_frames
from ft2tf.units import FPS

WORD_PATTERN = re.compile(r"[\u3400-\u9fff]|(?:\d[,.:]\d|[^\s,.;:!?\u3400-\u9fff])+")  # a Han character is one word
LETTER_A = re.compile(  # "plan A", "A I", "a plus b"; espeak would read the article
    r"(?<=\w )A\b(?! [A-Z][a-z])|\bA(?= [A-Z]\b)|\b[Aa](?= (?:equals|not equal to|squared|cubed|to the power of"
    r"|(?:plus|minus|times|over|(?:less|greater) than(?: or equal to)?) [b-z])\b)"
)


@dataclass(frozen=True)
class Pronunciation:
    """The phones of a text, without times. Punctuation inside the text is a SILENCE phone."""

    ipa: str
    phones: tuple[IpaPhone, ...]
    words: tuple[str, ...]
    word_indices: tuple[int, ...]  # for each phone, the index of its word; -1 for SILENCE

    def get_features(self) -> np.ndarray:
        """float32 (N, F): the articulation of each phone."""
        rows = [get_phone_features(phone.symbol, phone.stress) for phone in self.phones]
        return np.array(rows, np.float32).reshape(len(rows), len(FEATURE_NAMES))

    def apply_durations(self, durations: np.ndarray, lead: float, tail: float) -> Timeline:
        """Return a timeline of whole frames from (N,) phone durations and the two silences around them, in seconds."""
        boundaries = lead + np.concatenate([[0.0], np.cumsum(durations, dtype=np.float64)])
        return self.apply_spans(boundaries[:-1], boundaries[1:], boundaries[-1] + tail)

    def apply_spans(self, starts: np.ndarray, ends: np.ndarray, duration: float) -> Timeline:
        """Return a timeline from (N,) phone starts and ends in seconds. `duration` is rounded up to whole frames."""
        phones = []
        spans: dict[int, tuple[float, float]] = {}
        for phone, word_index, start, end in zip(self.phones, self.word_indices, starts, ends, strict=True):
            phones.append(Phone(phone.symbol, start, end, phone.stress))
            if word_index >= 0:
                spans[word_index] = (spans.get(word_index, (start, end))[0], end)
        words = [Word(self.words[word_index], *span) for word_index, span in spans.items()]
        return Timeline.from_spans(phones, words, count_frames(duration) / FPS)


def pronounce_text(text: str, language: str) -> Pronunciation:
    """Normalize a clause or a sentence, and find its phones."""
    language = check_language(language)
    spoken = normalize_text(text, language)
    respelled = LETTER_A.sub("eigh", spoken) if language.startswith("en") else spoken
    ipa = espeak.phonemize(respelled, language)
    phones = parse_ipa(ipa, language)
    word_indices = _assign_word_indices(phones, WORD_PATTERN.findall(respelled), language)
    return Pronunciation(ipa, tuple(phones), tuple(WORD_PATTERN.findall(spoken)), word_indices)


@lru_cache(maxsize=20_000)
def phonemize_word(word: str, language: str) -> tuple[str, ...]:
    """Return the phones of a word in isolation."""
    return tuple(
        phone.symbol for phone in parse_ipa(espeak.phonemize(word, language), language) if phone.symbol != SILENCE
    )


def _assign_word_indices(phones: Sequence[IpaPhone], words: Sequence[str], language: str) -> tuple[int, ...]:
    """espeak merges words ("in the" is "ɪnðə"), so match its phones with those of the isolated words."""
    isolated = [(symbol, index) for index, word in enumerate(words) for symbol in phonemize_word(word, language)]
    if not isolated:
        return (-1,) * len(phones)
    spoken = [phone.symbol for phone in phones if phone.symbol != SILENCE]
    matches = iter(match_phones(spoken, [symbol for symbol, _ in isolated]))
    return tuple(-1 if phone.symbol == SILENCE else isolated[next(matches)][1] for phone in phones)
