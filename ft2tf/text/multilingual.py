"""Symbols in languages other than English. espeak reads numbers, but omits each symbol that it has no word for."""

import unicodedata

import regex

from ft2tf.errors import FT2TFError
from ft2tf.text.english import YEAR
from ft2tf.text.espeak import get_symbol_language
from ft2tf.text.quantities import CURRENCY_CODES, SYMBOLS, UNIT_PATTERN, get_english_unit_name, localize_quantity

MINUS_WORDS = dict.fromkeys(["cs", "da", "de", "nb", "pl", "ro", "sv"], "minus") | {
    "es": "menos", "pt": "menos", "fr": "moins", "it": "meno", "nl": "min", "fi": "miinus", "tr": "eksi",
    "ru": "минус", "uk": "мінус", "ar": "سالب", "cmn": "负", "ja": "マイナス", "ko": "마이너스",
}  # fmt: skip
SYMBOL_WORDS = {
    language: dict(zip("–→^=≠≈<>≤≥×÷/", words.split(", "), strict=True))
    for language, words in {
        "de": "bis, zu, hoch, gleich, ungleich, etwa, kleiner als, größer als, kleiner gleich, größer gleich, mal, "
        "geteilt durch, pro",
        "es": "a, a, elevado a, igual a, distinto de, aproximadamente, menor que, mayor que, menor o igual que, "
        "mayor o igual que, por, entre, por",
        "fr": "à, vers, puissance, égale, différent de, environ, inférieur à, supérieur à, inférieur ou égal à, "
        "supérieur ou égal à, fois, divisé par, par",
        "it": "a, a, elevato a, uguale a, diverso da, circa, minore di, maggiore di, minore o uguale a, "
        "maggiore o uguale a, per, diviso, per",
        "pt": "a, para, elevado a, igual a, diferente de, aproximadamente, menor que, maior que, menor ou igual a, "
        "maior ou igual a, vezes, dividido por, por",
    }.items()
}
LOANWORD_SYMBOLS = "%&+=@#"  # espeak's English name is understood where a language has none
NOTATION_NAMES = {"^": "a power or superscript", "×": "multiplication, also written '*'", "−": "a minus sign"}
FRACTIONS = {unicodedata.normalize("NFKC", fraction): fraction for fraction in "¼½¾⅐⅑⅒⅓⅔⅕⅖⅗⅘⅙⅚⅛⅜⅝⅞"}
AMOUNT = r"(?<![\d.,])(?P<amount>\d+(?:[.,]\d+)*)"
CURRENCY = r"(?P<sign>R\$|\p{Sc})"
DATE = rf"(?<!\d)(?:\d+/\d+/\d+|(?:[012]\d|3[01])/(?:0?\d|1[0-2])|\d/0\d|{YEAR}/\d+|\d+/{YEAR})(?!\d)"  # 1/2/24, 25/12
SYMBOL = rf"(?!(?<=\b[Nn])°)[{SYMBOLS}]"  # "n°" is a word


def spell_out_symbols(text: str, language: str) -> str:
    """Replace the symbols that espeak cannot read in `language` with words, or raise an error that names one."""
    words = SYMBOL_WORDS.get(language.partition("-")[0], {})
    text = regex.sub(
        r"(?<![\p{Cased}\d.,])[1-9]\d{0,2}(?: \d{3})+(?! ?\d)", lambda match: match[0].replace(" ", ""), text
    )
    text = regex.sub(r"(?<=\d ?\p{Sc}|\p{Sc} ?[\d.,]+)/(?=\p{L})", lambda _: _read_symbol("/", language, words), text)
    text = regex.sub(rf"{CURRENCY} ?{AMOUNT}(?<!\d ?\p{{Sc}} ?[\d.,]+)", r"\g<amount> \g<sign>", text)
    text = regex.sub(rf"{AMOUNT} ?{CURRENCY}", lambda match: _read_money(match, language), text)
    text = regex.sub(rf"{AMOUNT}(?<![/⁄]\d+){UNIT_PATTERN}", lambda match: _read_unit(match, language), text)
    if not _is_native("%", language):
        text = regex.sub(rf"{AMOUNT} ?%", lambda m: localize_quantity(m["amount"], "percent", language) or m[0], text)
    text = regex.sub(DATE, lambda match: match[0].replace("/", " "), text)
    text = regex.sub(r"\d+ ?[/⁄] ?\d+", lambda match: _read_fraction(match[0], language), text)
    text = regex.sub(r"(?<![\d-])\d{3}-\d{4}\b", lambda match: " ".join(match[0].replace("-", ",")), text)
    text = regex.sub(r"(?<![\d.,-])(\d+)[-–](\d+)(?![\d-])", lambda match: _read_range(match, words.get("–")), text)
    return regex.sub(SYMBOL, lambda match: _read_symbol(match[0], language, words), text)


def _read_range(match: regex.Match[str], word: str | None) -> str:
    is_ascending = float(match[1]) < float(match[2])  # "2-1" is a score
    return f"{match[1]} {word} {match[2]}" if word and is_ascending else match[0]


def _read_money(match: regex.Match[str], language: str) -> str:
    if match["sign"] not in CURRENCY_CODES or (match["sign"] != "R$" and _is_native(match["sign"], language)):
        return match[0]
    code = "CNY" if (match["sign"], language) == ("¥", "cmn") else CURRENCY_CODES[match["sign"]]
    return f"{localize_quantity(match['amount'], code, language) or match[0]} "


def _read_unit(match: regex.Match[str], language: str) -> str:
    if len(match["unit"]) == 1 and match["unit"].isascii() and match["unit"] not in "mg":  # a word in some languages
        return match[0]
    name = get_english_unit_name(match.groupdict(), is_plural=False)
    return localize_quantity(match["amount"], name, language) or match[0]


def _read_fraction(fraction: str, language: str) -> str:
    symbol = FRACTIONS.get(regex.sub(" ?[/⁄] ?", "⁄", fraction))
    if symbol and _is_native(symbol, language):
        return symbol
    raise FT2TFError(f"The fraction {fraction.replace('⁄', '/')!r} cannot be read in {language!r}. Write it in words.")


def _read_symbol(symbol: str, language: str, words: dict[str, str]) -> str:
    if word := MINUS_WORDS.get(language.partition("-")[0]) if symbol == "−" else words.get(symbol):
        return f" {word} "
    if _is_native(symbol, language) or (symbol in LOANWORD_SYMBOLS and get_symbol_language(symbol, language)):
        return f" {symbol} "
    name = NOTATION_NAMES.get(symbol, unicodedata.name(symbol, "symbol").lower())
    raise FT2TFError(f"{symbol!r} ({name}) cannot be read in {language!r}. Write it as a word.")


def _is_native(symbol: str, language: str) -> bool:
    return get_symbol_language(symbol, language) == language
