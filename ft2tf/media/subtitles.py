"""Captions and subtitle files."""

import html
import re
import unicodedata
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
import regex

from ft2tf.media.output import check_output, write_atomically

SUBTITLE_SUFFIXES = (".srt", ".vtt")
MAX_LINE_WIDTH = 42  # columns, of which a Chinese, Japanese or Korean character takes two
MAX_CUE_SECONDS = 7
PUNCTUATION_BONUS = 14  # columns of imbalance that are accepted in order to break after punctuation
# Text may break at a space, and between the characters of scripts that are written without spaces.
UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}"
WORD = regex.compile(rf"[\p{{Ps}}\p{{Pi}}]*[{UNSPACED}][^\s\p{{L}}\p{{N}}\p{{Ps}}\p{{Pi}}]*|[^\s{UNSPACED}]+")
# SRT has no escapes, and players obey <tags>, {\overrides} and \N in it, so these become full-width forms.
SRT_FULL_WIDTH_FORMS = str.maketrans("<>{}\\", "＜＞｛｝＼")
CONTROL_CHARACTERS = re.compile(r"[\x00-\x1f\x7f-\x9f\ud800-\udfff]")


@dataclass(frozen=True)
class Caption:
    """Text and its interval, in seconds from the start of the clip. It may end after the clip."""

    text: str
    start: float
    end: float
    words: tuple[Caption, ...] = field(default=(), repr=False)  # consecutive parts of `text`, if their times are known

    def shift_times(self, seconds: float) -> Caption:
        words = tuple(word.shift_times(seconds) for word in self.words)
        return Caption(self.text, self.start + seconds, self.end + seconds, words)

    def divide_evenly(self) -> tuple[Caption, ...]:
        """Return the words of `text`, which share its interval in proportion to their lengths."""
        words = WORD.findall(self.text)
        offsets = np.cumsum([0, *map(len, words)])
        times = np.interp(offsets, (0, offsets[-1]), (self.start, self.end)).tolist()
        return tuple(Caption(word, *interval) for word, interval in zip(words, pairwise(times), strict=True))


class LazyCaptions(Sequence[Caption]):
    """Captions that are computed on first access, because that takes speech recognition."""

    def __init__(self, compute_captions: Callable[[], tuple[Caption, ...]]) -> None:
        self._get_captions = cache(compute_captions)

    def __len__(self) -> int:
        return len(self._get_captions())

    def __getitem__(self, index: Any) -> Any:
        return self._get_captions()[index]

    def __reduce__(self) -> tuple[Any, ...]:
        return tuple, (self._get_captions(),)


def write_subtitles(captions: Iterable[Caption], path: str | Path) -> Path:
    """Write SubRip (.srt) or WebVTT (.vtt) in UTF-8. No caption's text can act as markup or start a cue."""
    path = check_output(path, suffixes=SUBTITLE_SUFFIXES)
    is_vtt = path.suffix.lower() == ".vtt"
    separator = "." if is_vtt else ","
    blocks = ["WEBVTT\n\n"] if is_vtt else []
    for number, cue in enumerate((cue for caption in captions for cue in _split_into_cues(caption)), 1):
        text = html.escape(cue.text, quote=False) if is_vtt else cue.text.translate(SRT_FULL_WIDTH_FORMS)
        start, end = (_format_timestamp(time, separator) for time in (cue.start, cue.end))
        blocks.append(f"{number}\n{start} --> {end}\n{text}\n\n")
    with write_atomically(path) as temporary:
        temporary.write_text("".join(blocks), encoding="utf-8", newline="\n")
    return path


def _split_into_cues(caption: Caption) -> list[Caption]:
    """Return cues of one or two lines. A cue stays until the first word of the next."""
    caption = replace(caption, text=_collapse_whitespace(caption.text))
    words = caption.words or caption.divide_evenly()
    is_too_slow = bool(caption.words) and caption.end - caption.start > MAX_CUE_SECONDS
    if len(words) < 2 or (_measure_width(caption.text) <= MAX_LINE_WIDTH and not is_too_slow):
        return [caption] if caption.text else []
    breaks = _rank_breaks(caption.text, words)
    for _, first, second in breaks:
        if not is_too_slow and max(_measure_width(first), _measure_width(second)) <= MAX_LINE_WIDTH:
            return [replace(caption, text=f"{first}\n{second}")]
    index, first, second = breaks[0]
    return [
        *_split_into_cues(Caption(first, caption.start, words[index].start, caption.words[:index])),
        *_split_into_cues(Caption(second, words[index].start, caption.end, caption.words[index:])),
    ]


def _rank_breaks(text: str, words: Sequence[Caption]) -> list[tuple[int, str, str]]:
    """Return the index of each word after the first, with the text before and from it. The best break is first."""
    breaks, offset, total_width = [], 0, _measure_width(text)
    for index, word in enumerate(words[:-1], 1):
        word_text = _collapse_whitespace(word.text)
        offset = text.find(word_text, offset) + len(word_text)
        breaks.append((index, text[:offset], text[offset:].lstrip()))

    def compute_cost(first: str) -> int:
        follows_punctuation = bool(regex.search(r"\p{Terminal_Punctuation}\W*$|[–—]$", first))
        return abs(2 * _measure_width(first) - total_width) - PUNCTUATION_BONUS * follows_punctuation

    return sorted(breaks, key=lambda each: compute_cost(each[1]))


def _measure_width(text: str) -> int:
    return len(text) + sum(unicodedata.east_asian_width(character) in "WF" for character in text)


def _collapse_whitespace(text: str) -> str:
    return " ".join(CONTROL_CHARACTERS.sub(" ", text).split())


def _format_timestamp(time: float, decimal_separator: str) -> str:
    seconds, milliseconds = divmod(max(0, round(time * 1000)), 1000)
    return f"{seconds // 3600:02}:{seconds // 60 % 60:02}:{seconds % 60:02}{decimal_separator}{milliseconds:03}"
