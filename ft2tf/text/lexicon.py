"""A table of words and how to say them."""

import unicodedata
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from pathlib import Path

import regex

from ft2tf.errors import FT2TFError
from ft2tf.media.subtitles import UNSPACED
from ft2tf.text.spans import Span, check_alias, normalize_ipa
from ft2tf.text.tables import normalize_heading, read_table

WORD_HEADINGS = frozenset(["word", "words", "term", "grapheme", "text", "name"])
IPA_HEADINGS = frozenset(["ipa", "phoneme", "phonemes"])
PRONUNCIATION_HEADINGS = frozenset(["pronunciation", "respelling", "alias", "say", "say_as", "replacement"])
LETTER = rf"[[\p{{L}}\p{{M}}\p{{N}}]--[{UNSPACED}]]"  # scripts without spaces have no word boundaries

type LexiconSource = str | Path | Mapping[str, str]


class Lexicon:
    """A lowercase letter in an entry matches either case, and a capital only itself."""

    def __init__(self, source: LexiconSource) -> None:
        """`source` is a table's file, or a mapping from words to respellings or /IPA/."""
        self._entries: dict[str, dict[str, Span]] = {}  # by lowercase word, then by word
        if isinstance(source, Mapping):
            rows: Iterable[tuple[str, str, str]] = ((f"`lexicon[{word!r}]`", word, source[word]) for word in source)
        else:
            rows = _read_rows(source)
        for location, word, pronunciation in rows:
            try:
                self._add_entry(" ".join(_normalize_characters(word).split()), pronunciation.strip())
            except FT2TFError as error:
                raise FT2TFError(f"{location}: {error}") from None
        self._pattern = regex.compile(
            rf"(?V1i-f)(?<!{LETTER}(?={LETTER}))\L<words>(?!(?<={LETTER}){LETTER}|'(?!s\b){LETTER})",
            words=list(self._entries),
        )

    def apply_entries(self, span: Span) -> list[Span]:
        """Return `span` cut at each word that has an entry."""
        if span.is_replaced or not self._entries:
            return [span]
        spans, offset, text = [], 0, unicodedata.normalize("NFC", span.text)
        for match in self._pattern.finditer(_normalize_characters(text)):
            if entry := self._find_entry(match[0]):
                spans.append(replace(span, text=text[offset : match.start()]))
                spans.append(replace(span, text=text[slice(*match.span())], alias=entry.alias, ipa=entry.ipa))
                offset = match.end()
        return [each for each in (*spans, replace(span, text=text[offset:])) if each.text]

    def _add_entry(self, word: str, pronunciation: str) -> None:
        if not word or not pronunciation:
            raise FT2TFError(f"Expected a word and its respelling or /IPA/, got {word or pronunciation!r} alone.")
        if pronunciation[0] in "/[" or regex.search(r"[\p{IPA_Extensions}ˈˌː]", pronunciation):
            entry = Span(word, ipa=normalize_ipa(pronunciation))
        else:
            entry = Span(word, alias=check_alias(pronunciation))
        if self._entries.setdefault(word.lower(), {}).setdefault(word, entry) != entry:
            raise FT2TFError(f"{word!r} already has another pronunciation.")

    def _find_entry(self, word: str) -> Span | None:
        candidates = self._entries.get(word.lower(), {})
        matching = (
            entry
            for key, entry in candidates.items()
            if all(expected in (actual, actual.lower()) for expected, actual in zip(key, word, strict=False))
        )
        return candidates.get(word) or next(matching, None)


def _normalize_characters(text: str) -> str:
    return unicodedata.normalize("NFC", text).replace("’", "'")


def _read_rows(path: str | Path) -> Iterator[tuple[str, str, str]]:
    """Yield each entry's location, word and pronunciation. Without a header, those are the first two columns."""
    rows, header_number, headings = read_table(path), 0, ["word", "pronunciation"]
    known_headings = IPA_HEADINGS | PRONUNCIATION_HEADINGS
    for number, cells in rows.items():
        if WORD_HEADINGS & set(names := list(map(normalize_heading, cells))) and known_headings & set(names):
            header_number, headings = number, names
            break
    first_cells = next(iter(rows.values()), [""])
    if not header_number and normalize_heading(first_cells[0]) in WORD_HEADINGS:
        raise FT2TFError(
            f"{path} seems to start with a header, {', '.join(first_cells)[:60]!r}. Name its columns word and "
            "pronunciation, or add that header above this entry."
        )
    for number, cells in rows.items():
        if number <= header_number or (cells[0].startswith("#") and not any(cells[1:])):
            continue
        if any(cells[len(headings) :]):
            raise FT2TFError(
                f"{path}, row {number}: It has {len(cells)} cells, and the table has {len(headings)} columns."
            )
        pairs = [(name, cell) for name, cell in zip(headings, cells, strict=False) if cell]
        words = (cell for name, cell in pairs if name in WORD_HEADINGS)
        transcriptions = (f"/{cell}/" for name, cell in pairs if name in IPA_HEADINGS)
        respellings = (cell for name, cell in pairs if name in PRONUNCIATION_HEADINGS)
        yield f"{path}, row {number}", next(words, ""), next(transcriptions, next(respellings, ""))
