"""Parses espeak's IPA into phones. English is mapped to the ARPAbet inventory, on which the model is trained."""

import re
from dataclasses import dataclass, replace

from ft2tf.text.articulation import VOWELS, is_modifier
from ft2tf.text.timeline import SILENCE

# Distinctions that espeak's English makes and ARPAbet does not.
ENGLISH_ALLOPHONES = {
    "ɾ": "t", "ʔ": "t", "ɐ": "ə", "ᵻ": "ɪ", "ɜ": "ɚ", "o": "ɔ", "ɒ": "ɑ", "a": "æ", "e": "ɛ", "əʊ": "oʊ",
    "r": "ɹ", "x": "k", "c": "h", "ɬ": "l", "ɫ": "l", "ʍ": "w",
}  # fmt: skip
NON_IPA_LETTERS = str.maketrans("εΦAXSZ?", "ɛɸɑχʃʒʔ")  # missing from espeak's IPA table
STRESS_MARKS = {"ˈ": 1, "ˌ": 2}
PAUSE = re.compile(r"[,.;:!?](?= |$)")  # inside a word, "." is espeak's mark for retroflex phones
TONE_LANGUAGES = ("cmn", "yue", "hak", "vi", "th", "shn", "my")
THIRD_TONE = "ɜ"  # espeak writes tones as digits, and its IPA table turns "3" into this vowel
SYLLABIC = "\u0329"
ENGLISH_DIGRAPHS = "aɪ|aʊ|eɪ|oʊ|əʊ|ɔɪ|tʃ|dʒ"
OTHER_DIGRAPHS = "[aɑeoɔ][ɪʊ]|ɔ[øʏ]|t[ʃsɕʂ]|d[ʒzʑʐ]|pf|c\u0327"
MANDARIN_DIGRAPHS = r"a[iɪ]|ɑu|ei|o[uʊ]|(?:ts\.?|tɕ|[ptk])h?|s\."


@dataclass(frozen=True)
class IpaPhone:
    """A phone without times. `start` and `end` count characters of the IPA, its marks included."""

    symbol: str
    stress: int
    start: int
    end: int


def parse_ipa(ipa: str, language: str) -> list[IpaPhone]:
    """Return the phones of espeak's output, with SILENCE for punctuation between them."""
    family = language.partition("-")[0]
    digraphs = {"en": ENGLISH_DIGRAPHS, "cmn": MANDARIN_DIGRAPHS}.get(family, OTHER_DIGRAPHS)
    phones: list[IpaPhone] = []
    stress = 0
    for match in re.finditer(f"{digraphs}|.", ipa):
        text = (_convert_mandarin_phone(match[0]) if family == "cmn" else match[0]).translate(NON_IPA_LETTERS)
        if text in STRESS_MARKS:
            stress = STRESS_MARKS[text]
        elif PAUSE.match(ipa, match.start()):
            phones.append(IpaPhone(SILENCE, 0, *match.span()))
        elif text == THIRD_TONE and family in TONE_LANGUAGES:
            continue
        elif is_modifier(text[0]):
            if phones and phones[-1].symbol != SILENCE:
                phones[-1] = replace(phones[-1], symbol=phones[-1].symbol + text, end=match.end())
        elif text[0] in VOWELS:
            phones.append(IpaPhone(text, stress, *match.span()))
            stress = 0
        elif text[0].isalpha():
            phones.append(IpaPhone(text, 0, *match.span()))
    while phones and phones[-1].symbol == SILENCE:
        phones.pop()
    return _map_to_english_inventory(phones) if family == "en" else phones


def reduce_vowel(symbol: str, stress: int) -> str:
    """ARPAbet has one phone for ʌ and ə, so stress alone distinguishes them, whatever the source."""
    return ("ʌ" if stress else "ə") if symbol in ("ʌ", "ə") else symbol


def _convert_mandarin_phone(text: str) -> str:
    """espeak writes Mandarin's ʈʂʰ as "ts.h"."""
    return re.sub("(?<=.)h", "ʰ", text.replace("s.", "ʂ"))


def _map_to_english_inventory(phones: list[IpaPhone]) -> list[IpaPhone]:
    result: list[IpaPhone] = []
    for phone in phones:
        letters = "".join(letter for letter in phone.symbol if not is_modifier(letter))
        symbol = reduce_vowel(ENGLISH_ALLOPHONES.get(letters, letters), phone.stress)
        if symbol == "ɹ" and result and result[-1].symbol == "ɚ" and result[-1].end == phone.start:
            result[-1] = replace(result[-1], end=phone.end)  # espeak's linking r is part of the r-colored vowel
        elif SYLLABIC in phone.symbol:
            result += [IpaPhone("ə", 0, phone.start, phone.start + 1), IpaPhone(symbol, 0, phone.start + 1, phone.end)]
        else:
            result.append(replace(phone, symbol=symbol))
    return result
