"""Text with instructions on how to say it, from SSML or a lexicon."""

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass, replace
from difflib import SequenceMatcher
from itertools import accumulate, pairwise

from ft2tf.errors import FT2TFError
from ft2tf.text.articulation import CONSONANTS, VOWELS, is_modifier, is_vowel
from ft2tf.text.ipa import parse_ipa
from ft2tf.text.normalization import normalize_text
from ft2tf.text.phonemes import WORD_PATTERN, Pronunciation, phonemize_word, pronounce_text
from ft2tf.text.timeline import SILENCE

MAX_REPLACEMENT_LENGTH = 500  # characters of an alias or of IPA, which are synthesized in one piece
# Dictionaries' notation, in espeak's. Syllable dots and tie bars are dropped.
IPA_SPELLINGS = str.maketrans(
    {"'": "ˈ", "’": "ˈ", ":": "ː", "g": "ɡ", "ʧ": "tʃ", "ʤ": "dʒ", "ʦ": "ts", "ʣ": "dz", "ɝ": "ɜː"}
    | dict.fromkeys(".·-()‿\u0361\u035c")
)
_VOWEL = f"[{''.join(VOWELS)}]"


@dataclass(frozen=True)
class Span:
    text: str  # as written, and as captions show it
    alias: str | None = None  # what is said instead
    ipa: str | None = None  # the same, as phones in espeak's notation
    language: str | None = None  # if it is declared
    rate: float = 1.0  # multiplies the speed
    emphasis: float = 0.0  # 1 is moderate; negative is reduced

    @property
    def is_replaced(self) -> bool:
        return self.alias is not None or self.ipa is not None

    def get_spoken_words(self, language: str) -> list[str]:
        """Return its words as they are said in isolation. IPA is one word."""
        if self.ipa is not None:
            return [self.text]
        text = self.text if self.alias is None else self.alias
        if not (letters := text.rstrip(" ,.;:!?")) or letters.isalpha():  # normalization is slow
            return WORD_PATTERN.findall(letters)
        try:
            return WORD_PATTERN.findall(normalize_text(text, language))
        except FT2TFError:  # a symbol that can be read only beside a number
            return [text]


def check_alias(alias: str) -> str:
    if not any(map(str.isalnum, alias)) or len(alias) > MAX_REPLACEMENT_LENGTH:
        raise FT2TFError(f"A respelling must have from 1 to {MAX_REPLACEMENT_LENGTH} letters, got {alias[:40]!r}.")
    return alias


def normalize_ipa(ipa: str) -> str:
    """Return a transcription in espeak's notation, in which a stress mark directly precedes its vowel."""
    text = unicodedata.normalize("NFD", " ".join(ipa.strip().strip("/[]").split())).translate(IPA_SPELLINGS)
    for letter in text:
        if not (letter in VOWELS or letter in CONSONANTS or letter == " " or is_modifier(letter)):
            raise FT2TFError(f"{letter!r} in {ipa[:40]!r} is not an IPA letter.")
    if all(letter == " " or is_modifier(letter) for letter in text) or len(text) > MAX_REPLACEMENT_LENGTH:
        raise FT2TFError(f"IPA must have from 1 to {MAX_REPLACEMENT_LENGTH} letters, got {ipa[:40]!r}.")
    text = re.sub(rf"([ˈˌ])(.*?)(?={_VOWEL})", r"\2\1", text)
    return text if "ˈ" in text else re.sub(rf"(?=(?!ə){_VOWEL})ˌ?", "ˈ", text, count=1)


def pronounce_spans(spans: Sequence[Span], language: str) -> Pronunciation:
    """Pronounce a clause as a whole, so that the words around a replaced one keep their weak forms."""
    if all(span.ipa is None and span.emphasis <= 0 for span in spans):
        return pronounce_text("".join(span.alias or span.text for span in spans), language)
    # espeak reads a placeholder in place of each transcription, and its phones are then replaced.
    texts = [span.alias or span.text if span.ipa is None else f" {_make_placeholder(span.ipa)}\0" for span in spans]
    pronunciation = pronounce_text(re.sub(r"\0(?!['’])", " ", "".join(texts)).replace("\0", ""), language)
    index = -1
    for span in spans:
        if span.ipa is not None:
            placeholder = _make_placeholder(span.ipa)
            index = next(i for i, word in enumerate(pronunciation.words) if i > index and word.startswith(placeholder))
            pronunciation = _replace_word(
                pronunciation, index, span, len(phonemize_word(placeholder, language)), language
            )
    for index, span in enumerate(assign_spans(spans, pronunciation.words, language)):
        if span.emphasis > 0:
            pronunciation = _stress_word(pronunciation, index, language)
    return pronunciation


def match_words(spans: Sequence[Span], spoken: Sequence[str], language: str) -> list[range]:
    """Return each span's consecutive indices in `spoken`, its clause's words. An emoji or a dash has none."""
    readings = [span.get_spoken_words(language) for span in spans]
    isolated = [word.casefold() for reading in readings for word in reading]
    starts = []  # for each isolated word, its index in `spoken`
    matcher = SequenceMatcher(None, isolated, [word.casefold() for word in spoken], autojunk=False)
    for _, start, stop, spoken_start, spoken_stop in matcher.get_opcodes():
        starts += [spoken_start + (spoken_stop - spoken_start) * i // (stop - start) for i in range(stop - start)]
    starts = [0, *starts[1:], len(spoken)]
    bounds = [starts[offset] for offset in accumulate(map(len, readings[:-1]), initial=0)]
    return [range(*pair) for pair in pairwise([*bounds, len(spoken)])]


def assign_spans(spans: Sequence[Span], spoken: Sequence[str], language: str) -> list[Span]:
    """Return the span of each spoken word."""
    if len(spans) == 1:
        return [spans[0]] * len(spoken)
    return [span for span, indices in zip(spans, match_words(spans, spoken, language), strict=True) for _ in indices]


def _make_placeholder(ipa: str) -> str:
    """Return a nonsense word whose ends are like the transcription's, as "the" and "'s" depend on them."""
    letters = [letter for letter in ipa if not is_modifier(letter)]
    ending = "ss" if letters[-1] in "szʃʒ" else "p" if letters[-1] in "ptkfθ" else "b"
    return f"{'' if letters[0] in VOWELS else 'b'}amlo{ending}"


def _replace_word(old: Pronunciation, index: int, span: Span, phone_count: int, language: str) -> Pronunciation:
    """Replace the first `phone_count` phones of a word, which leaves a suffix, with `span.ipa`."""
    positions = [position for position, word_index in enumerate(old.word_indices) if word_index == index]
    positions = positions[:phone_count] if "'" in old.words[index] else positions
    start, end = len(old.ipa[: old.phones[positions[0]].start].rstrip("ˈˌ")), old.phones[positions[-1]].end
    ipa = str(span.ipa).replace("r", "ɹ") if language.startswith("en") else str(span.ipa)
    new = _splice_ipa(old, index, start, end, ipa, language)
    return replace(new, words=(*old.words[:index], span.text, *old.words[index + 1 :]))


def _stress_word(old: Pronunciation, index: int, language: str) -> Pronunciation:
    """Give a primary stress to a word that has none, such as a pronoun."""
    phones = (phone for phone, word_index in zip(old.phones, old.word_indices, strict=True) if word_index == index)
    vowels = [phone for phone in phones if is_vowel(phone.symbol)]
    if not vowels or any(vowel.stress == 1 for vowel in vowels):
        return old
    position = max(vowels, key=lambda vowel: vowel.stress).start
    return _splice_ipa(old, index, len(old.ipa[:position].rstrip("ˌ")), position, "ˈ", language)


def _splice_ipa(old: Pronunciation, index: int, start: int, end: int, inserted: str, language: str) -> Pronunciation:
    """Replace the characters from `start` to `end` of the IPA. The new phones belong to the word at `index`."""
    ipa, growth = old.ipa[:start] + inserted + old.ipa[end:], len(inserted) - (end - start)
    word_indices = {
        phone.start + growth * (phone.start >= end): word_index
        for phone, word_index in zip(old.phones, old.word_indices, strict=True)
        if not start <= phone.start < end
    }
    phones = tuple(parse_ipa(ipa, language))
    indices = tuple(-1 if phone.symbol == SILENCE else word_indices.get(phone.start, index) for phone in phones)
    return Pronunciation(ipa, phones, old.words, indices)
