"""Reading the cues of a SubRip or WebVTT file."""

import html
import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path

from ft2tf.dubbing.span import Span
from ft2tf.errors import FT2TFError
from ft2tf.media.source import check_input, make_read_error
from ft2tf.text.files import read_text

TIMESTAMP = r"(?:(\d{1,3}):)?([0-5]?\d):([0-5]?\d)(?:[.,](\d{1,3}))?"
TIMING = re.compile(rf"{TIMESTAMP}\s*-->\s*{TIMESTAMP}(?:\s.*)?")  # position settings may follow
MALFORMED_TIMING = re.compile(r"[\d:.,\s]+:[\d:.,\s]+[-–—>→\s]+\d+:\d+[:.,].*")
VTT_METADATA = re.compile(r"(WEBVTT|NOTE|STYLE|REGION)\b")
TAGS = re.compile(
    r"<rt>.*?</rt>|</?(?:[biucsv]|em|strong|span|font|lang|ruby|\d+:[\d:.]+)(?:[.\s][^<>]*)?>|\{\\[^{}]*\}", re.I
)
LINE_BREAK = re.compile(r"<br ?/?>", re.I)
NON_SPEECH = re.compile(r"\[[^\[\]]*\]|[♪♫]|^\s*(?:-\s|>>)|^\s*\([^()]*\)\s*$", re.MULTILINE)

type Line = tuple[int, str]  # with its number


@dataclass(frozen=True)
class Cue:
    """A text, and the interval in seconds that it must fit."""

    text: str
    start: float
    end: float
    name: str  # what a message calls it


def read_cues(path: str | Path) -> list[Cue]:
    """Return the cues in order of time, without their markup and sound descriptions."""
    lines = [(number, line.strip()) for number, line in enumerate(read_text(check_input(path)).split("\n"), 1)]
    if not any(TIMING.fullmatch(line) for _, line in lines):
        raise make_read_error(path, "it has no line such as 00:00:01,000 --> 00:00:02,500; give an SRT or WebVTT file")
    blocks = (list(block) for has_text, block in groupby(lines, lambda line: bool(line[1])) if has_text)
    cues = [cue for block in blocks for cue in _parse_block(path, block)]
    return sorted(cues, key=lambda cue: cue.start)


def _parse_block(path: str | Path, lines: list[Line]) -> Iterator[Cue]:
    """Parse the lines between two blank lines. They hold several cues if a blank line is missing."""
    starts = [index for index, (_, line) in enumerate(lines) if "-->" in line or MALFORMED_TIMING.fullmatch(line)]
    if VTT_METADATA.match(lines[0][1]) and not starts:
        return
    if not starts or (starts[0] > 1 and not VTT_METADATA.match(lines[0][1])):
        raise make_read_error(path, f"line {lines[0][0]} is not in a cue; remove it, or the blank line above it")
    for start, stop in zip(starts, [*starts[1:], None], strict=True):
        (number, timing), *text_lines = lines[start:stop]
        if stop is not None and text_lines and text_lines[-1][1].isdigit():
            text_lines.pop()  # the next cue's counter
        if not (match := TIMING.fullmatch(timing)):
            raise make_read_error(path, f"line {number} must have the form 00:00:01,000 --> 00:00:02,500")
        start_time, end_time = _parse_time(*match.groups()[:4]), _parse_time(*match.groups()[4:])
        if end_time <= start_time:
            raise make_read_error(path, f"the cue at line {number} must end after it starts")
        text = LINE_BREAK.sub("\n", "\n".join(line for _, line in text_lines))
        text = NON_SPEECH.sub(" ", html.unescape(TAGS.sub("", text)))
        yield Cue(" ".join(text.replace("\\N", " ").split()), start_time, end_time, f"The cue at line {number}")


def _parse_time(hours: str | None, minutes: str, seconds: str, fraction: str | None) -> float:
    return int(hours or 0) * 3600 + int(minutes) * 60 + float(f"{seconds}.{fraction or 0}")


def select_cues(cues: list[Cue], span: Span) -> list[Cue]:
    """Return the cues in `span`. Each ends by the start of the next, since one person speaks."""
    start, end, is_at_end, selected = span.start, span.end, span.is_at_end, []
    for cue, following in zip(cues, [*cues[1:], None], strict=True):
        if is_at_end and cue.start >= end:
            raise FT2TFError(f"{cue.name} starts at {cue.start:.2f} s, but the video lasts {end:.2f} s.")
        if following and following.start == cue.start:
            raise FT2TFError(f"{cue.name} and the next both start at {cue.start:.2f} s. Merge them, or move one.")
        cue_end = min(cue.end, following.start if following else cue.end, end if is_at_end else cue.end)
        if cue_end <= start or cue.start >= end:
            continue
        if cue.start < start or cue_end > end:
            raise FT2TFError(
                f"{cue.name}, from {cue.start:.3f} to {cue_end:.3f} s, is only partly between `start` and `end`."
            )
        selected.append(Cue(cue.text, cue.start, cue_end, cue.name))
    return selected
