"""Timed phones and words: the common output of a voice, forced alignment and the duration predictor."""

import math
from bisect import bisect_right
from collections.abc import Iterable, Sequence
from dataclasses import astuple, dataclass
from typing import Any

import numpy as np

from ft2tf.units import FPS

SILENCE = "_"
TOLERANCE = 1e-6  # seconds; times closer than this differ only by rounding


@dataclass(frozen=True)
class Phone:
    """One IPA phone, or SILENCE. Times are seconds; stress is 0 (none), 1 (primary) or 2 (secondary)."""

    symbol: str
    start: float
    end: float
    stress: int = 0


@dataclass(frozen=True)
class Word:
    """One word as spoken ("fifty", not "50"). Times are seconds."""

    text: str
    start: float
    end: float


@dataclass(frozen=True)
class Timeline:
    """Phones, ordered and gap-free from 0 to the end of the audio, and their words. Frame k is the instant k / FPS."""

    phones: tuple[Phone, ...]
    words: tuple[Word, ...]

    @classmethod
    def from_spans(cls, phones: Iterable[Phone], words: Iterable[Word], duration: float) -> Timeline:
        """Clip ordered phones and words to 0..duration, and fill each gap with one silence."""
        filled: list[Phone] = []
        cursor = 0.0
        for phone in phones:
            end = float(min(phone.end, duration))
            if phone.symbol == SILENCE or end - max(phone.start, cursor) < TOLERANCE:
                continue
            if phone.start - cursor > TOLERANCE:
                filled.append(Phone(SILENCE, cursor, float(phone.start)))
                cursor = float(phone.start)
            filled.append(Phone(phone.symbol, cursor, end, phone.stress))
            cursor = end
        if duration - cursor > TOLERANCE:
            filled.append(Phone(SILENCE, cursor, float(duration)))
        clipped = (Word(word.text, float(max(word.start, 0.0)), float(min(word.end, duration))) for word in words)
        return cls(tuple(filled), tuple(word for word in clipped if word.end - word.start > TOLERANCE))

    @property
    def duration(self) -> float:
        return self.phones[-1].end if self.phones else 0.0

    @property
    def frame_count(self) -> int:
        """The number of frame instants before the end."""
        return count_frames(self.duration)

    def to_dict(self) -> dict[str, Any]:
        """Return JSON-serializable lists. Prepared data stores this format."""
        return {"phones": [list(astuple(p)) for p in self.phones], "words": [list(astuple(w)) for w in self.words]}

    @classmethod
    def from_dict(cls, data: dict[str, Any]) -> Timeline:
        return cls(tuple(Phone(*row) for row in data["phones"]), tuple(Word(*row) for row in data["words"]))

    def shift_times(self, seconds: float) -> Timeline:
        """Return a copy delayed by `seconds`. The duration is unchanged, so spans outside it are clipped."""
        phones = (Phone(p.symbol, p.start + seconds, p.end + seconds, p.stress) for p in self.phones)
        words = (Word(w.text, w.start + seconds, w.end + seconds) for w in self.words)
        return Timeline.from_spans(phones, words, self.duration)

    def get_word_indices(self, start: int, count: int) -> np.ndarray:
        """int64 (count,): the index of the word at each frame from `start`; -1 in silence and outside the timeline."""
        return find_span_indices(self.words, (start + np.arange(count)) / FPS)


def count_frames(seconds: float) -> int:
    """Return the minimum number of frames that last at least `seconds`."""
    return math.ceil((seconds - TOLERANCE) * FPS)


def find_span_indices[Span: (Phone, Word)](spans: Sequence[Span], times: np.ndarray) -> np.ndarray:
    """int64 (N,): the index of the span that contains each ascending time, or -1. Uses binary search."""
    if len(times) == 0:
        return np.empty(0, np.int64)
    times = times + TOLERANCE  # an instant on a boundary belongs to the later span
    first = bisect_right(spans, times[0], key=lambda span: span.end)
    candidates: Sequence[Span] = spans[first : bisect_right(spans, times[-1], key=lambda span: span.start)]
    indices = np.searchsorted([span.end for span in candidates], times, side="right")
    starts = np.array([*(span.start for span in candidates), np.inf])
    return np.where(starts[indices] <= times, indices + first, -1).astype(np.int64)
