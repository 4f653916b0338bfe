"""A text, plain or SSML, as the utterances that a front end synthesizes one at a time."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import groupby

import regex

from ft2tf.errors import FT2TFError
from ft2tf.speech.voice import DEFAULT_VOICE, VOICE_NAME
from ft2tf.text.clauses import split_clauses
from ft2tf.text.espeak import check_language
from ft2tf.text.lexicon import Lexicon
from ft2tf.text.normalization import has_speech
from ft2tf.text.phonemes import pronounce_text
from ft2tf.text.spans import Span
from ft2tf.text.ssml import Passage, parse_ssml
from ft2tf.units import FPS

# Seconds of silence around a clause. The lips need the lead to reach the first phone.
LEAD_SECONDS, CLAUSE_TAIL_SECONDS, SENTENCE_TAIL_SECONDS = 0.18, 0.12, 0.3
MAX_LEAD_FRACTION = 0.6  # of a short break
OUTER_PUNCTUATION = regex.compile(r"^([\s\p{P}]*)(.+?)([\s\p{P}]*)$")
REPLACED_MASK = "Xxxx"  # stands for a replaced span while clauses are split, so that none ends inside it


@dataclass(frozen=True)
class Utterance:
    """One clause, and how to say it."""

    spans: tuple[Span, ...]
    sentence: str  # its sentence so far, this clause included
    language: str
    lead: float  # seconds of silence before it
    tail: float  # and after it
    voice: str | None = None  # unless it is the video's
    emotion: str | None = None

    @property
    def text(self) -> str:
        return "".join(span.text for span in self.spans)


@dataclass(frozen=True)
class ScriptReader:
    is_ssml: bool = False
    lexicon: Lexicon | None = None

    def read_utterances(self, text: Iterable[str], language: str, speed: float) -> Iterator[Utterance]:
        """Plain text is read lazily. SSML is read whole, so that an error in it precedes any speech."""
        language = check_language(language)
        if self.is_ssml:
            utterances: Iterable[Utterance] = _read_ssml("".join(filter(None, text)), language, speed)
        else:
            utterances = (
                Utterance(
                    (Span(clause.text),), clause.sentence, language, LEAD_SECONDS, _get_tail(clause.ends_sentence)
                )
                for clause in split_clauses(text, language)
            )
        for utterance in utterances:
            spans = utterance.spans
            if self.lexicon:
                spans = tuple(part for span in spans for part in self.lexicon.apply_entries(span))
            yield replace(utterance, spans=tuple(_transcribe_foreign_spans(spans, utterance.language)))


def _get_tail(ends_sentence: bool) -> float:
    return SENTENCE_TAIL_SECONDS if ends_sentence else CLAUSE_TAIL_SECONDS


def _read_ssml(document: str, language: str, speed: float) -> list[Utterance]:
    passages, final_pause = parse_ssml(document, language, speed, _check_voice_name)
    utterances: list[Utterance] = []
    for passage in passages:
        first, *others = _split_passage(passage, language)
        if passage.pause and utterances:
            first = replace(first, lead=min(LEAD_SECONDS, MAX_LEAD_FRACTION * passage.pause))
            # A tail is rounded up to whole frames, which adds half a frame on average.
            utterances[-1] = replace(utterances[-1], tail=max(passage.pause - first.lead - 0.5 / FPS, 0))
        elif passage.pause:
            first = replace(first, lead=max(passage.pause, LEAD_SECONDS))
        utterances += [first, *others]
    if final_pause and utterances:
        utterances[-1] = replace(utterances[-1], tail=final_pause)
    return utterances


def _check_voice_name(name: str) -> None:
    """A script may come from someone else, so it cannot name a file."""
    if not VOICE_NAME.fullmatch(name):
        raise FT2TFError(f"`name` must be a Piper voice such as {DEFAULT_VOICE}, got {name!r}.")


def _split_passage(passage: Passage, default_language: str) -> Iterator[Utterance]:
    masked, owners = "", []  # the text with single spaces, and the index of each character's span
    for index, span in enumerate(passage.spans):
        text = REPLACED_MASK if span.is_replaced else re.sub(r"\s+", " ", span.text)
        text = text.lstrip() if masked.endswith(" ") else text
        masked += text
        owners += [index] * len(text)
    offset, sentence = 0, ""
    for clause in split_clauses(masked, passage.spans[0].language or default_language, has_markup=False):
        start = masked.index(clause.text, offset)
        offset, spans = start + len(clause.text), []
        for index, positions in groupby(range(start, offset), owners.__getitem__):
            span, text = passage.spans[index], "".join(masked[position] for position in positions)
            if not span.is_replaced:
                spans.append(replace(span, text=text, language=span.language or default_language))
            elif text.startswith(REPLACED_MASK[0]):
                spans.append(replace(span, language=span.language or default_language))
        lengths: Counter[str] = Counter()
        for span in spans:
            lengths[str(span.language)] += len(span.text) * (span.is_replaced or has_speech(span.text))
        if not lengths.total():
            continue
        ((language, _),) = lengths.most_common(1)
        sentence = f"{sentence} {''.join(span.text for span in spans)}".strip()
        tail = _get_tail(clause.ends_sentence)
        yield Utterance(tuple(spans), sentence, language, LEAD_SECONDS, tail, passage.voice, passage.emotion)
        sentence = "" if clause.ends_sentence else sentence


def _transcribe_foreign_spans(spans: Sequence[Span], language: str) -> Iterator[Span]:
    """A clause is phonemized in one language, so words in another are given as IPA."""
    for span in spans:
        if span.language in (None, language) or span.ipa is not None or not has_speech(span.alias or span.text):
            yield span
            continue
        before, words, after = ("", span.text, "") if span.alias else OUTER_PUNCTUATION.split(span.text)[1:4]
        ipa = pronounce_text(span.alias or words, str(span.language)).ipa.rstrip(" ,.;:!?")
        parts = Span(before), replace(span, text=words, alias=None, ipa=ipa), Span(after)
        yield from (part for part in parts if part.text)
