"""The times of a clause's words as written ("$3.50"), from those of its words as spoken."""

import re
from collections.abc import Sequence
from itertools import accumulate

import numpy as np

from ft2tf.media.subtitles import WORD, Caption
from ft2tf.text.spans import Span, match_words
from ft2tf.text.timeline import Word


def time_written_words(spans: Sequence[Span], spoken: Sequence[Word], language: str) -> tuple[Caption, ...]:
    """Return the words of the spans' text. One that is not said, such as a dash, is part of its neighbor."""
    pieces = [piece for span in spans for piece in _split_span(span)]
    offsets = list(accumulate((len(piece.text) for piece in pieces), initial=0))
    text = "".join(piece.text for piece in pieces)
    starts, ends = np.full((2, len(text)), np.nan)  # for each character
    for index, indices in enumerate(match_words(pieces, [word.text for word in spoken], language)):
        if indices:
            first, after = offsets[index : index + 2]
            times = np.linspace(spoken[indices[0]].start, spoken[indices[-1]].end, after - first + 1)
            starts[first:after], ends[first:after] = times[:-1], times[1:]
    matches = [match for match in WORD.finditer(text) if np.isfinite(starts[match.start() : match.end()]).any()]
    cuts = [0, *(match.start() for match in matches[1:]), len(text)]
    return tuple(
        Caption(
            text[cuts[index] : cuts[index + 1]].strip(),
            float(np.nanmin(starts[match.start() : match.end()])),
            float(np.nanmax(ends[match.start() : match.end()])),
        )
        for index, match in enumerate(matches)
    )


def _split_span(span: Span) -> list[Span]:
    if span.is_replaced:
        return [span]
    return [Span(piece) for part in re.split(r"(\s+)", span.text) for piece in WORD.findall(part) or [part] if piece]
