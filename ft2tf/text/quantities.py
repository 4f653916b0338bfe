"""The names of units and currencies: English from tables and Unicode names, other languages from CLDR."""

import re
import unicodedata
from decimal import Decimal

from babel import Locale, UnknownLocaleError
from babel.numbers import get_currency_name
from babel.units import UnknownUnitError, format_unit, get_unit_name

SYMBOLS = r"\p{S}\p{No}%‰‱&@#§¶†‡*\\′"  # the contents of a character class; Unicode calls the last few punctuation
PREFIXES = {
    "p": "pico", "n": "nano", "μ": "micro", "m": "milli", "c": "centi", "d": "deci", "h": "hecto", "k": "kilo",
    "K": "kilo", "M": "mega", "G": "giga", "T": "tera", "P": "peta",
}  # fmt: skip
# Symbol: (name, prefixes). Prefixes are listed because others spell words: "5 pm", "2 TV". "~" marks the plural's s.
METRIC_UNITS = {
    "m": ("meter~", "nμmck"), "g": ("gram~", "pnμmk"), "s": ("second~", "nμm"), "L": ("liter~", "μmcd"),
    "l": ("liter~", "μmcd"), "mol": ("mole~", "nμm"), "Hz": ("hertz", "kMGT"), "W": ("watt~", "μmkMGT"),
    "Wh": ("watt hour~", "kMGT"), "V": ("volt~", "μmk"), "A": ("ampere~", "nμmk"), "Ah": ("ampere hour~", "m"),
    "Ω": ("ohm~", "mkMG"), "F": ("farad~", "pnμ"), "J": ("joule~", "mkMG"), "N": ("newton~", "k"),
    "Pa": ("pascal~", "hkMG"), "eV": ("electronvolt~", "kMGT"), "cal": ("calorie~", "k"), "Sv": ("sievert~", "μm"),
    "B": ("byte~", "kKMGTP"), "bps": ("bit~ per second", "kKMG"), "M": ("molar", "nμm"),
}  # fmt: skip
AMBIGUOUS_SYMBOLS = {"l", "A", "F", "N", "B", "M", "bps"}  # units only with a prefix: "plan 5 B", "up 25 bps"
UNITS = {
    prefix + symbol: PREFIXES.get(prefix, "") + name
    for symbol, (name, prefixes) in METRIC_UNITS.items()
    for prefix in ("", *prefixes)
    if prefix + symbol not in AMBIGUOUS_SYMBOLS
} | {
    "mph": "mile~ per hour", "lb": "pound~", "lbs": "pound~", "oz": "ounce~", "min": "minute~", "ft": "feet",
    "°C": "degree~ Celsius", "°F": "degree~ Fahrenheit", "°": "degree~", "¢": "cent~", "dB": "decibel~",
    "m2": "square meter~", "km2": "square kilometer~", "mcg": "microgram~", "tsp": "teaspoon~", "tbsp": "tablespoon~",
}  # fmt: skip
DIVISOR_UNITS = UNITS | {"h": "hour", "hr": "hour", "l": "liter", "yr": "year", "mo": "month"}
CURRENCIES = {  # sign: (singular, plural, singular of a hundredth, plural of a hundredth)
    "$": ("dollar", "dollars", "cent", "cents"), "€": ("euro", "euros", "cent", "cents"),
    "£": ("pound", "pounds", "penny", "pence"), "¥": ("yen", "yen", "sen", "sen"),
    "₹": ("rupee", "rupees", "paisa", "paise"), "₪": ("shekel", "shekels", "agora", "agorot"),
}  # fmt: skip
UNINFLECTED_CURRENCIES = "₩₫฿₦₺₿₭₸₾"
CURRENCY_CODES = {
    "$": "USD", "€": "EUR", "£": "GBP", "¥": "JPY", "₹": "INR", "₪": "ILS", "₩": "KRW", "₫": "VND", "฿": "THB",
    "₦": "NGN", "₺": "TRY", "₽": "RUB", "₴": "UAH", "₱": "PHP", "₸": "KZT", "₾": "GEL", "R$": "BRL",
}  # fmt: skip
CLDR_LANGUAGES = {"cmn": "zh"}
# A one-letter unit needs a space before it: "5m" may be five million.
UNIT_PATTERN = (
    rf"(?: ?(?P<unit>{'|'.join(sorted((unit for unit in UNITS if len(unit) > 1), key=len, reverse=True))}|[°¢Ω])"
    rf"| (?P<unit>{'|'.join(unit for unit in UNITS if len(unit) == 1)})(?!-\w|\.\w))(?:\^(?P<power>[23]))?"
    rf"(?:/(?P<divisor>{'|'.join(DIVISOR_UNITS)})(?:\^(?P<divisor_power>[23]))?)?(?![\p{{Cased}}\d'])"
)


def get_english_unit_name(parts: dict[str, str | None], is_plural: bool) -> str:
    """Return the name for the groups of a match of UNIT_PATTERN, such as "square meters per second"."""
    name = _get_power_name(UNITS[str(parts["unit"])], parts["power"])
    name = name.replace("~", "s") if is_plural else name.replace("~", "").replace("feet", "foot")
    if divisor := parts["divisor"]:
        is_acceleration = (divisor, parts["divisor_power"]) == ("s", "2")
        per = "second squared" if is_acceleration else _get_power_name(DIVISOR_UNITS[divisor], parts["divisor_power"])
        name += " per " + per.replace("~", "").replace("feet", "foot")
    return name


def get_english_currency_names(sign: str) -> tuple[str, str, str, str]:
    """Return a row of CURRENCIES for any currency sign. The names of a hundredth are empty if unknown."""
    name = re.sub(r" sign|currency symbol ", "", unicodedata.name(sign, "currency").lower())
    return CURRENCIES.get(sign, (name, name if sign in UNINFLECTED_CURRENCIES else f"{name}s", "", ""))


def localize_quantity(amount: str, unit: str, language: str) -> str | None:
    """Return `amount` with the name of a unit (in English) or an ISO currency code, or None if CLDR has no name."""
    family = language.partition("-")[0]
    # Only the plural form depends on the value. Three digits after a separator are thousands.
    value = Decimal(re.sub(r"[.,](?=\d{3}\b)|[.,](?=.*[.,])", "", amount).replace(",", ".")[-15:])
    try:
        locale = Locale.parse(CLDR_LANGUAGES.get(family, family))
        if unit.isupper():
            name = get_currency_name(unit, value, locale)
            return None if name == unit else f"{amount} {name}"
        unit_id = unit.lower().replace("degree ", "").replace("second squared", "square second").replace(" ", "-")
        text = format_unit(value, unit_id, "long", "0", locale)
        if not any(map(str.isalpha, text)):  # some languages have a word only as the unit's title
            text = f"0 {get_unit_name(unit_id, locale=locale) or ''}"
    except UnknownLocaleError, UnknownUnitError, ValueError:
        return None
    return re.sub(r"\d+", amount, text, count=1) if any(map(str.isalpha, text)) else None


def _get_power_name(name: str, power: str | None) -> str:
    return {None: "", "2": "square ", "3": "cubic "}[power] + name
