"""SSML's `say-as`: text rewritten so that it is read as a given type."""

import re
from datetime import date
from decimal import Decimal

from babel import Locale, UnknownLocaleError
from babel.dates import format_skeleton
from babel.numbers import parse_decimal
from num2words import num2words

from ft2tf.errors import FT2TFError

SPELLED_TYPES = ("characters", "spell-out", "verbatim", "digits", "telephone")
ORDINARY_TYPES = ("time", "currency", "fraction", "unit")  # normalization reads these without a hint
TYPES = (*SPELLED_TYPES, "cardinal", "number", "ordinal", "date", *ORDINARY_TYPES)
DATE_FORMATS = ("mdy", "dmy", "ymd", "md", "dm", "ym", "my", "d", "m", "y")
LEAP_YEAR = 2000  # stands in for a missing year, so that February 29 is valid


def rewrite_text(text: str, kind: str, date_format: str | None, language: str) -> str:
    """Return what to say for `<say-as interpret-as=kind format=date_format>text</say-as>`."""
    if kind not in TYPES:
        raise FT2TFError(f"`interpret-as` must be one of {', '.join(TYPES)}, got {kind!r}.")
    if kind in SPELLED_TYPES:
        return _spell_characters(text, language)
    if kind in ORDINARY_TYPES or (kind == "date" and date_format is None):
        return text
    try:
        locale = Locale.parse(language if language in ("en-gb", "pt-br") else language.partition("-")[0], "-")
        if kind == "date":
            return _rewrite_date(text, str(date_format), locale)
        if kind == "ordinal":
            return num2words(int(re.sub(r"(?<=\d)(?:[,. ](?=\d{3})|\D{1,3}$)", "", text)), True, locale.language)
        number: Decimal = parse_decimal(text, locale, strict=True)
        # In English, 1999 would be read as a year.
        return num2words(number).replace(",", "") if locale.language == "en" else text
    except FT2TFError:
        raise
    except (ValueError, ArithmeticError, TypeError, NotImplementedError, UnknownLocaleError) as error:
        raise FT2TFError(f"{text[:40]!r} cannot be read as {kind!r} in the language {language!r}.") from error


def _spell_characters(text: str, language: str) -> str:
    """Separators become pauses. In English, espeak would read "A" as the article."""
    groups = (" ".join(group) for group in re.split(r"[\s().,/-]+", text.upper()) if group)
    spelled = re.sub(r"(?<=\d) (?=\D)", ", ", ", ".join(groups))  # or "9 V" would be read as a quantity
    return spelled.replace("A", "eigh") if language.startswith("en") else spelled


def _rewrite_date(text: str, date_format: str, locale: Locale) -> str:
    if date_format not in DATE_FORMATS:
        raise FT2TFError(f"A date's `format` must be one of {', '.join(DATE_FORMATS)}, got {date_format!r}.")
    parts = dict(zip(date_format, re.findall(r"\d+", text), strict=True))
    year = int(parts.get("y", LEAP_YEAR))
    if len(parts.get("y", "")) == 2:
        raise FT2TFError(f"The year of {text!r} must have four digits.")
    skeleton = "".join(symbols for field, symbols in (("y", "y"), ("m", "MMMM"), ("d", "d")) if field in parts)
    return format_skeleton(skeleton, date(year, int(parts.get("m", 1)), int(parts.get("d", 1))), locale=locale)
