"""Finding where an aligned text differs from its recording.

The aligner alone would reject breaths, names and accents, and Whisper alone drops and hallucinates words. So a text is
rejected only where both find an error, and Whisper runs only on segments that the aligner finds suspect.
"""

from collections.abc import Iterator, Sequence
from difflib import SequenceMatcher

import numpy as np

from ft2tf.errors import FT2TFError
from ft2tf.speech.transcription import MAX_SEGMENT_SAMPLES, Transcriber
from ft2tf.speech.viterbi import STEP_RATE, AlignmentPath
from ft2tf.text.normalization import normalize_text
from ft2tf.text.phonemes import WORD_PATTERN, phonemize_word
from ft2tf.units import SPEECH_RATE

STEP_SAMPLES = SPEECH_RATE // STEP_RATE
SEGMENT_STEPS = MAX_SEGMENT_SAMPLES // STEP_SAMPLES
TOLERATED_COST = 1.2  # for each step; true words cost 0.3 to 1.2, and other words about 2
MAX_EXCESS_COST = 40  # beyond that, summed over any run of steps
MAX_UNCHECKED_MEAN_COST = 1.8  # in a language that Whisper cannot transcribe
CONTEXT_WORDS = 2  # on each side of a difference, which the aligner squeezes or stretches
MIN_ANCHOR_LETTERS = 4
MIN_WORDS, MIN_LETTERS = 2, 5  # by which two readings must differ in length; a misheard name does not
MIN_PHONE_SIMILARITY, MIN_COMPARED_PHONES = 0.45, 24  # Whisper misspells many words, so readings are compared by phones
MAX_QUOTED_WORDS = 10


def find_mismatch(
    samples: np.ndarray, path: AlignmentPath, language: str, transcriber: Transcriber, *, proofread: bool
) -> str | None:
    """Describe the first mismatch. With `proofread`, two missing or added words of English are one."""
    proofread = proofread and language.startswith("en")
    for steps in _split_segments(path):
        costs, word_indices = path.costs[steps], path.word_indices[steps]
        if not is_suspect(costs):
            continue
        indices = np.unique(word_indices[word_indices >= 0])
        words = [path.timeline.words[index].text for index in indices]
        # The first step of each word, and the segment's end.
        edges = np.append(np.searchsorted(np.maximum.accumulate(word_indices), indices), len(costs))
        segment = samples[steps.start * STEP_SAMPLES : steps.stop * STEP_SAMPLES]
        if (actual := _transcribe_words(segment, language, transcriber)) is None:
            if words and costs[word_indices >= 0].mean() > MAX_UNCHECKED_MEAN_COST:
                return _describe_position(steps.start + edges[0], words)
            continue
        for start, stop, spoken in _find_differences([word.lower() for word in words], actual):
            first_step = edges[start - CONTEXT_WORDS] if start > CONTEXT_WORDS else 0
            if not is_suspect(costs[first_step : edges[min(stop + CONTEXT_WORDS, len(words))]]):
                continue
            written = words[start:stop]
            is_other_text = _is_dissimilar(written, spoken, language, is_whole_segment=len(written) == len(words))
            if (proofread or is_other_text) and len(written) < MIN_WORDS and _is_longer(spoken, written):
                return f"it also says {_quote_words(spoken)}"
            if (proofread or is_other_text) and len(spoken) < MIN_WORDS and _is_longer(written, spoken):
                return f"it does not say {_quote_words(written)}"
            if is_other_text:
                return _describe_position(steps.start + edges[start], written)
    return None


def _split_segments(path: AlignmentPath) -> Iterator[slice]:
    """Yield ranges of steps that fit Whisper's window. Each ends in the longest pause of its second half."""
    start, indices = 0, path.word_indices
    while len(indices) - start > SEGMENT_STEPS:
        first = start + SEGMENT_STEPS // 2
        window = indices[first : start + SEGMENT_STEPS]
        edges = np.flatnonzero(np.diff(window, prepend=-2, append=-2))
        run = int((np.diff(edges) * (window[edges[:-1]] < 0)).argmax())
        stop = first + int((edges[run] + edges[run + 1]) // 2 if window[edges[run]] < 0 else edges[-2])
        yield slice(start, stop)
        start = stop
    yield slice(start, len(indices))


def is_suspect(costs: np.ndarray) -> bool:
    totals = np.cumsum(np.append(0, costs - TOLERATED_COST))
    return bool((totals - np.minimum.accumulate(totals)).max() > MAX_EXCESS_COST)


def _transcribe_words(samples: np.ndarray, language: str, transcriber: Transcriber) -> list[str] | None:
    if not transcriber.supports_language(language):
        return None
    text = transcriber.transcribe(samples, language).text
    if language.startswith("en"):
        text = "".join(filter(str.isascii, text))
    try:
        return WORD_PATTERN.findall(normalize_text(text, language).lower())
    except FT2TFError:  # Whisper wrote it in a script that espeak cannot read in this language
        return None


def _find_differences(expected: list[str], actual: list[str]) -> Iterator[tuple[int, int, list[str]]]:
    """Yield each range of `expected` between common runs, with its `actual` words.

    A short word in common is no anchor, since it can match by chance.
    """
    start = actual_start = 0
    for stop, actual_stop, size in SequenceMatcher(None, expected, actual, autojunk=False).get_matching_blocks():
        if size != 1 or len(expected[stop]) >= MIN_ANCHOR_LETTERS:
            if (start, actual_start) != (stop, actual_stop):
                yield start, stop, actual[actual_start:actual_stop]
            start, actual_start = stop + size, actual_stop + size


def _is_dissimilar(written: Sequence[str], spoken: Sequence[str], language: str, is_whole_segment: bool) -> bool:
    first, second = (
        [phone[0] for word in words for phone in phonemize_word(word, language)] for words in (written, spoken)
    )
    is_long = is_whole_segment or max(len(first), len(second)) >= MIN_COMPARED_PHONES
    return is_long and SequenceMatcher(None, first, second, autojunk=False).ratio() < MIN_PHONE_SIMILARITY


def _is_longer(words: Sequence[str], others: Sequence[str]) -> bool:
    return len(words) - len(others) >= MIN_WORDS and len("".join(words)) - len("".join(others)) >= MIN_LETTERS


def _describe_position(step: int, words: Sequence[str]) -> str:
    minutes, seconds = divmod(step // STEP_RATE, 60)
    return f"they differ at about {minutes}:{seconds:02}" + (f" near {_quote_words(words)}" if words else "")


def _quote_words(words: Sequence[str]) -> str:
    return '"' + " ".join(words[:MAX_QUOTED_WORDS]) + '"'
