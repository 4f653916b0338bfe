"""Splits text, whole or arriving in fragments, into clauses that can be synthesized one at a time."""

import html
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from ft2tf.errors import FT2TFError
from ft2tf.text.english import ABBREVIATIONS, MONTHS, TITLES
from ft2tf.text.espeak import check_language
from ft2tf.text.markup import LINK_END, remove_block_markup, remove_inline_markup
from ft2tf.text.normalization import has_speech

# Lengths are in letters of speech, about 15 a second.
MIN_CLAUSE_LENGTH = 20  # a comma before this does not end the clause
CONJUNCTION_SPLIT_LENGTH = 100  # past this, a conjunction starts a new clause
MAX_CLAUSE_LENGTH = 200
MAX_WORD_LENGTH = 100
SYLLABLE_LENGTH = 4  # of a digit, or a Chinese, Japanese or Korean character
MIN_WRAPPED_LINE_LENGTH = 45  # a shorter line is a heading or a list item
MAX_SENTENCE_LENGTH = 1000  # characters in `Clause.sentence`

CLOSERS = "\"'”’»)]}*_`~」』）" + LINK_END
SENTENCE_MARKS = tuple(".!?…。！？؟।")
CLAUSE_MARKS = tuple(",;:—–，、；：،")
UNSPACED_MARKS = "。！？，、；：—"  # no space follows these
CONJUNCTIONS = frozenset(["and", "but", "or", "so", "because", "which", "while", "when", "although", "that", "then"])
MAY_END_SENTENCE = frozenset(["etc", "inc", "ltd", "corp", "jr", "ave", "blvd", "rd", "a.m", "p.m", "no", "al", "usw"])
NEVER_END_SENTENCE = {
    "en": frozenset([*TITLES, *ABBREVIATIONS, *(month[:3].lower() for month in MONTHS), "sept"]) - {"may"},
    "es": frozenset(["sr", "sra", "srta", "dr", "dra", "ud", "uds", "pág"]),
    "de": frozenset(["dr", "prof", "hr", "fr", "nr", "bzw", "ca", "vgl", "str", *map(str, range(1, 32))]),
    "fr": frozenset(["mme", "mlle", "mm", "dr", "st", "av"]),
}
INITIALS = re.compile(r"(?:[^\W\d]\.)+[^\W\d]|[^\W\dI]")
LIST_NUMBER = re.compile(r"\d\d?[.)]")


@dataclass(frozen=True)
class Clause:
    text: str  # as a reader sees it: without Markdown syntax, and with single spaces
    sentence: str  # its sentence so far, this clause included
    ends_sentence: bool


@dataclass(frozen=True)
class _Token:
    text: str  # empty at a blank line
    separator: str  # the preceding whitespace: "", " ", "\n" or, for a blank line, "\n\n"


def split_clauses(text: str | Iterable[str], language: str = "en-us", has_markup: bool = True) -> Iterator[Clause]:
    """Yield each clause as soon as it is complete. The result does not depend on the fragments' boundaries."""
    abbreviations = NEVER_END_SENTENCE.get(check_language(language).partition("-")[0], frozenset(["dr"]))
    splitter, characters = _Splitter(abbreviations, has_markup), _iterate_characters(text)
    for token in _tokenize(remove_block_markup(characters) if has_markup else characters):
        yield from splitter.add_token(token)
    yield from splitter.finish_clause(ends_sentence=True)


def _iterate_characters(fragments: Iterable[str]) -> Iterator[str]:
    for fragment in filter(None, fragments):
        if not isinstance(fragment, str):  # a language model's raw chunk is a dict, whose keys would be spoken
            raise TypeError(f"Each fragment of the text must be a str, not {type(fragment).__name__}.")
        if re.search("[\ud800-\udfff]", fragment):  # Python decodes a terminal's non-UTF-8 bytes to surrogates
            raise FT2TFError("The text contains bytes that are not valid Unicode. Type it again, or use a text file.")
        yield from fragment


def _measure_length(text: str) -> int:
    return sum(SYLLABLE_LENGTH if letter.isdigit() or "\u3040" <= letter <= "\ud7af" else 1 for letter in text)


def _tokenize(characters: Iterable[str]) -> Iterator[_Token]:
    """Yield each word with its punctuation, as soon as the next character shows that it is complete."""
    word, separator, length = "", "", 0
    for character in characters:
        after_mark = word.rstrip(CLOSERS)[-1:] in tuple(UNSPACED_MARKS) and character not in CLOSERS + UNSPACED_MARKS
        if word and (character.isspace() or after_mark or length >= MAX_WORD_LENGTH):
            yield _Token(word, separator)
            word, separator, length = "", "", 0
        if character == "\n":
            if separator == "\n":
                yield _Token("", "\n\n")
            separator = "\n\n" if "\n" in separator else "\n"
        elif character.isspace():
            separator = separator or " "
        else:
            word += character
            length += _measure_length(character)
    if word:
        yield _Token(word, separator)


class _Splitter:
    """The state of the current clause, sentence and line."""

    def __init__(self, abbreviations: frozenset[str], has_markup: bool) -> None:
        self.abbreviations, self.has_markup = abbreviations, has_markup
        self.clause = self.sentence = self.previous_word = self.open_markers = ""
        self.line_length = 0

    def add_token(self, token: _Token) -> Iterator[Clause]:
        ends_sentence = self._ends_sentence(token)
        if self._starts_sentence(token):
            yield from self.finish_clause(ends_sentence=True)
            self.open_markers = "" if token.separator == "\n\n" else self.open_markers
        elif self._starts_clause(token, is_last_word=ends_sentence):
            yield from self.finish_clause(ends_sentence=False)
        text = f" {token.text}" if token.separator else token.text
        self.clause += text
        self.line_length = len(text) + (0 if "\n" in token.separator else self.line_length)
        self.previous_word = html.unescape(token.text).rstrip(CLOSERS)  # the ";" of "&amp;" ends no clause
        if ends_sentence:
            yield from self.finish_clause(ends_sentence=True)

    def finish_clause(self, ends_sentence: bool) -> Iterator[Clause]:
        if text := self.clause.strip():
            if self.has_markup:
                text, self.open_markers = remove_inline_markup(text, self.open_markers)
            if has_speech(text):
                self.sentence = (self.sentence + " " * self.clause.startswith(" ") + text)[-MAX_SENTENCE_LENGTH:]
                yield Clause(text, self.sentence.strip(), ends_sentence)
        self.clause = ""
        if ends_sentence:
            self.sentence = ""

    def _ends_sentence(self, token: _Token) -> bool:
        """Whether the token ends a sentence, whatever follows it."""
        word = token.text.rstrip(CLOSERS)
        if not word.endswith("."):
            return word.endswith(SENTENCE_MARKS)
        stem = _get_stem(word)
        is_list_number = stem.isdigit() and ("\n" in token.separator or not self.previous_word)
        is_abbreviation = stem.lower() in self.abbreviations and (stem.lower() not in TITLES or not stem.islower())
        return not (is_list_number or is_abbreviation or stem.lower() in MAY_END_SENTENCE or INITIALS.fullmatch(stem))

    def _starts_sentence(self, token: _Token) -> bool:
        if token.separator == "\n\n" or (token.separator == "\n" and LIST_NUMBER.fullmatch(token.text)):
            return True
        first_letter = token.text.lstrip("*_[")[:1]
        follows_short_line = token.separator == "\n" and self.line_length < MIN_WRAPPED_LINE_LENGTH
        if follows_short_line and not self.previous_word.endswith(CLAUSE_MARKS):
            return not first_letter.islower()
        is_ambiguous = self.previous_word.endswith(".") and _get_stem(self.previous_word).lower() in MAY_END_SENTENCE
        return is_ambiguous and first_letter.isupper()

    def _starts_clause(self, token: _Token, is_last_word: bool) -> bool:
        clause_length, token_length = _measure_length(self.clause), _measure_length(token.text)
        if clause_length + token_length >= MAX_CLAUSE_LENGTH:
            return True
        if (is_last_word and token_length < MIN_CLAUSE_LENGTH) or not has_speech(token.text):
            return False
        if self.previous_word.endswith(CLAUSE_MARKS):
            return clause_length >= MIN_CLAUSE_LENGTH
        return clause_length >= CONJUNCTION_SPLIT_LENGTH and token.text in CONJUNCTIONS


def _get_stem(word: str) -> str:
    """Return a word without its full stop, and without leading brackets, quotes or the digits of a time."""
    return re.sub(r"^(?:[^\w°]|_)+|^[\d:]+(?=[ap]\.m)", "", word[:-1])
