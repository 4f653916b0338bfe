"""English numbers, money, dates, times, abbreviations and web addresses, as words."""

import unicodedata
from collections.abc import Callable, Iterable

import regex
from num2words import num2words

from ft2tf.text.quantities import SYMBOLS, UNIT_PATTERN, get_english_currency_names, get_english_unit_name

type Match = regex.Match[str]

MONTHS = (
    *("January", "February", "March", "April", "May", "June"),
    *("July", "August", "September", "October", "November", "December"),
)
TITLES = {  # these never end a sentence
    "mr": "mister", "mrs": "missus", "ms": "miz", "dr": "doctor", "prof": "professor", "rev": "reverend",
    "gen": "general", "sen": "senator", "rep": "representative", "gov": "governor", "lt": "lieutenant",
    "sgt": "sergeant", "capt": "captain", "col": "colonel", "mt": "mount", "st": "saint", "fig": "figure",
}  # fmt: skip
ABBREVIATIONS = {
    "e.g": "for example", "i.e": "that is", "vs": "versus", "etc": "et cetera", "approx": "approximately",
    "jr": "junior", "sr": "senior", "inc": "incorporated", "ltd": "limited", "corp": "corporation",
    "dept": "department", "ave": "avenue", "blvd": "boulevard", "rd": "road", "vol": "volume", "ph.d": "P H D",
}  # fmt: skip
SCALES = {"k": "thousand", "m": "million", "b": "billion", "bn": "billion", "t": "trillion"}
SYMBOL_WORDS = {  # any other symbol is read as its Unicode name
    "&": "and", "%": "percent", "‰": "per mille", "+": "plus", "−": "minus", "=": "equals", "@": "at", "×": "times",
    "÷": "divided by", "⁄": "over", "±": "plus or minus", "<": "less than", ">": "greater than", "≈": "approximately",
    "≤": "less than or equal to", "≥": "greater than or equal to", "≠": "not equal to", "≪": "much less than",
    "≫": "much greater than", "√": "square root of", "∑": "sum of", "∏": "product of", "∂": "partial", "∆": "delta",
    "∈": "in", "∉": "not in", "→": "to", "⇒": "implies", "↑": "up", "↓": "down", "°": "degrees", "′": "prime",
    "#": "hash", "*": "star", "^": "caret", "|": "bar", "\\": "backslash", "№": "number", "¶": "paragraph",
    "⌘": "command", "✗": "cross mark", "✘": "cross mark", "¢": "cents",
}  # fmt: skip
ADDRESS_SYMBOL_WORDS = {".": "dot", "/": "slash", "-": "dash", "_": "underscore", ":": "colon", "?": "", "#": ""}
REGNAL_NAMES = "Charles|Edward|Elizabeth|George|Henry|James|John|Leo|Louis|Napoleon|Paul|Philip|Pius|Richard|William"
ROMAN_UNITS = ("", "I", "II", "III", "IV", "V", "VI", "VII", "VIII", "IX")
ROMAN = {"X" * (number // 10) + ROMAN_UNITS[number % 10]: number for number in range(2, 40) if number not in (5, 10)}
MAX_NUMBER_DIGITS = 15  # longer numbers are read one digit at a time

NUMBER = r"(?:\d{1,3}(?:,\d{3})+(?!\d)|\d+)(?:\.\d+)?"
MONTH = "|".join([*MONTHS, *(rf"{month[:3]}\.?" for month in MONTHS), r"Sept\.?"])
DAY = r"(3[01]|[12]\d|0?[1-9])"
YEAR = r"(?:19|20)\d\d"
DOMAINS = "com|org|net|edu|gov|io|ai|co|dev|app|info|uk|de|fr"
ADDRESS = rf"(?:https?://|www\.|(?<![\w.+@-])(?:[\w.+-]+@)?(?:[\w-]+\.)+(?=(?:{DOMAINS})\b))[^\s<>\"]*[\w/]"


def spell_out_english(text: str) -> str:
    """Replace numbers, symbols and abbreviations with words. Earlier rules take precedence."""
    for pattern, replacement in RULES:
        text = regex.sub(pattern, replacement, text)
    return text


def _spell_number(number: int, kind: str = "cardinal") -> str:
    return str(num2words(number, to=kind)).replace(",", "").replace(" and ", " ").replace("-", " ")


def _spell_digits(digits: str) -> str:
    return " ".join(_spell_number(int(digit)) for digit in digits if digit.isdecimal())


def _read_number(text: str) -> str:
    whole, _, decimals = text.replace(",", "").partition(".")
    is_code = len(whole) > MAX_NUMBER_DIGITS or whole.startswith("0")
    words = _spell_digits(whole) if is_code else _spell_number(int(whole))
    return f" {words} point {_spell_digits(decimals)} " if decimals else f" {words} "


def _read_address(match: Match) -> str:
    address = regex.sub(r"^https?://|/$", "", match[0]).replace("www.", "W W W.")
    return regex.sub(r"[./_:?#-]", lambda sign: f" {ADDRESS_SYMBOL_WORDS[sign[0]]} ", address)


def _read_money(match: Match) -> str:
    singular, plural, minor_singular, minor_plural = get_english_currency_names(match["sign"])
    amount, scale = match["amount"], (match.groupdict().get("scale") or "").strip().lower()
    whole, _, minor = amount.partition(".")
    if scale or len(minor) not in (0, 2) or (minor and not minor_singular):
        return f"{_read_number(amount)}{SCALES.get(scale, scale)} {plural} "
    parts = (
        [f"{_read_number(whole)}{singular if whole == '1' else plural}"] if whole != "0" or not minor.strip("0") else []
    )
    if minor.strip("0"):
        parts.append(f"{_spell_number(int(minor))} {minor_singular if int(minor) == 1 else minor_plural}")
    return f" {' and '.join(parts)} "


def _read_time(match: Match) -> str:
    hour, minute, meridiem = int(match[1]), int(match[2] or 0), match[3]
    minutes = (
        f"oh {_spell_number(minute)}"
        if 0 < minute < 10
        else _spell_number(minute)
        if minute
        else ""
        if meridiem
        else "o'clock"
    )
    return f" {_spell_number(hour)} {minutes} {f'{meridiem.upper()} M ' if meridiem else ''}"


def _read_date(month: int, day: int, year: str) -> str:
    return f" {MONTHS[month - 1]} {_spell_number(day, 'ordinal')} {_read_year(year)} "


def _read_year(year: str) -> str:
    return f"oh {_spell_number(int(year))}" if year.startswith("0") else _spell_number(int(year), "year")


def _read_numeric_date(match: Match) -> str:
    """The order of day and month in 03/04/2024 depends on the country, so such a date is read as its numbers."""
    first, second, year = int(match[1]), int(match[2]), match[3]
    month, day = sorted((first, second))
    if month <= 12 and (day > 12 or day == month):
        return _read_date(month, day, year)
    return f" {_spell_number(first)} {_spell_number(second)} {_read_year(year)} "


def _expand_month(text: str) -> str:
    return next(month for month in MONTHS if month.startswith(text[:3]))


def _read_fraction(match: Match) -> str:
    numerator, denominator = int(match[1]), int(match[2])
    if numerator >= denominator:
        return match[0]
    ordinal = _spell_number(denominator, "ordinal")
    singular, plural = {2: ("half", "halves"), 4: ("quarter", "quarters")}.get(denominator, (ordinal, f"{ordinal}s"))
    return f"{_spell_number(numerator)} {singular if numerator == 1 else plural} "


def _read_decade(match: Match) -> str:
    return regex.sub("y$", "ie", _spell_number(int(match[1]), "year")) + "s"


def _read_unit(match: Match) -> str:
    is_fraction = regex.search(r"(?<!and )\b\d[/⁄]$", match.string, endpos=match.start()) is not None
    name = get_english_unit_name(match.groupdict(), is_plural=match["amount"] != "1" and not is_fraction)
    return f"{match['amount']} {name} {'per ' if match['per'] else ''}"


def _read_spaced_dash(match: Match) -> str:
    first, second = (float(number.replace("−", "-")) for number in match.groups())
    return f"{match[1]} {'to' if first < second else 'minus'} {match[2]}"


def _read_phone_number(match: Match) -> str:
    groups = ", ".join(map(_spell_digits, regex.findall(r"\d+", match[0])))
    return f"plus {groups}" if match[0].startswith("+") else groups


def _read_number_groups(match: Match) -> str:
    """Three or more hyphenated numbers are not a range. If one is long, they are an identifier such as an ISBN."""
    groups = match[0].split("-")
    return ", ".join(map(_spell_digits, groups) if max(map(len, groups)) > 2 else groups)


def _read_symbol(match: Match) -> str:
    symbol = match[0]
    if symbol not in SYMBOL_WORDS and regex.match(r"\p{Sc}", symbol):
        return f" {get_english_currency_names(symbol)[1]} "
    name = regex.sub(r" (?:sign|symbol|operator)$|^n-ary ", "", unicodedata.name(symbol, "symbol").lower())
    return f" {SYMBOL_WORDS.get(symbol, name)} "


def _read_roman_numeral(match: Match) -> str:
    """espeak would say "roman two". With no name before them, the letters are more likely an abbreviation: "an IV"."""
    name, numeral = match[1] or "", match[2].upper()
    if regex.fullmatch(REGNAL_NAMES, name.strip().title()):
        return f"{name}the {_spell_number(ROMAN[numeral], 'ordinal')}"
    return name + _spell_number(ROMAN[numeral]) if name or numeral not in ("IV", "XX", "XXX") else " ".join(numeral)


def _join_alternatives(options: Iterable[str]) -> str:
    return "|".join(regex.escape(option) for option in sorted(options, key=len, reverse=True))


SCALE = r"(?P<scale> (?:thousand|million|billion|trillion|lakh|crore)\b|(?i:bn|[kmbt])\b)?"
MERIDIEM = r" ?([AaPp])(?:\.[Mm]\b(?:\.(?!$))?|[Mm]\b)"
PHONE_NUMBER = (  # seven digits that end in a round number are a range: 500-1000
    r"(?<![\w.,-])(?:\+\d{1,3}(?:[ -]\(?\d{1,4}\)?){2,4}(?<=(?:\d\D{0,2}){8})"
    r"|(?:\(\d{3}\) ?|(?:1-)?\d{3}[-. ])\d{3}[-. ]\d{4}"
    r"|(?:[2-9]\d\d|1\d[1-9](?!-\d+0\b)|\d{5})-\d{4}(?<!\b\d\d0-\d{3}0|\b\d{3}-(?:1024|2048|4096|8192)))\b"
)
UNSPOKEN_SLASH = (  # idioms, and dates without a day or a year
    rf"(?<!\d)(?:24/7|50/50|20/20|(?:0?\d|1[0-2])/(?:[012]\d|3[01])(?! of (?!\d))|{YEAR}/\d+|\d+/{YEAR})\b(?<!10/10)"
)
RULES: tuple[tuple[str, str | Callable[[Match], str]], ...] = (
    (ADDRESS, _read_address),
    (r"(?<=\w )St\.(?! [A-Z])", "street"),
    (r"(?<=\w )Dr\.(?! [A-Z])", "drive"),
    (rf"\b(?=[A-Z])((?i:{_join_alternatives(TITLES)}))\.(?= )", lambda match: TITLES[match[1].lower()]),
    (r"\b(Mr|Mrs|Ms|Dr)(?= [A-Z])", lambda match: TITLES[match[1].lower()]),
    (rf"(?i)\b({_join_alternatives(ABBREVIATIONS)})(?:\.(?!$)|(?=\.$))", lambda match: ABBREVIATIONS[match[1].lower()]),
    (r"\bvs\b", "versus"),
    (rf"\b((?!The )[A-Z][a-z]{{2,}} )?({_join_alternatives(ROMAN)}|v?iii?)\b", _read_roman_numeral),
    (r"(?<=World War )I\b", "one"),
    (r"(?i)\b(call|dial) (911|999|112)\b", lambda match: f"{match[1]} {_spell_digits(match[2])}"),
    (PHONE_NUMBER, _read_phone_number),
    (r"(?<=\d)(?<!\b0)x(?=\d)|(?<=\d )x(?= \d)", "×"),
    (r"\bC#", "C sharp"),
    (r"(?<=[\d)]|\b[a-z]) / (?=[\d(]|[a-z]\b)", " over "),
    (r"(?<![A-Z]\w* −?|[\d:.,])(−?\d+) [-–] (−?\d+)\b(?!:| ?[ap]\.?m\b)", _read_spaced_dash),
    (r"(?i)(\d|\d ?[ap]\.?m\.?) ?[-–] ?(?=\d\d?(?::[0-5]\d| ?[ap]\.?m\b))", r"\1 to "),
    (r"(?:\bNo\. ?|#)(?=\d+\b)", "number "),
    (r"\b([12]\d{3})[/-](0[1-9]|1[0-2])[/-](3[01]|[12]\d|0[1-9])\b", lambda m: _read_date(int(m[2]), int(m[3]), m[1])),
    (rf"\b{DAY}[/.-]{DAY}[/.-]([12]\d{{3}})\b", _read_numeric_date),
    (rf"\b{DAY}/{DAY}/(\d\d)\b", _read_numeric_date),
    (r"(?<![\d.,:])\d+(?:-\d+){2,}+(?![.,:]\d)", _read_number_groups),
    (
        rf"\b({MONTH}) {DAY}(?:st|nd|rd|th)?\b(?![:.,]\d)",
        lambda m: f"{_expand_month(m[1])} {_spell_number(int(m[2]), 'ordinal')}",
    ),
    (
        rf"\b{DAY}(?:st|nd|rd|th)? ({MONTH})(?!\w)",
        lambda m: f"{_spell_number(int(m[1]), 'ordinal')} of {_expand_month(m[2])}",
    ),
    (rf"\b({MONTH})(?= \d{{4}}\b)", lambda match: _expand_month(match[1])),
    (rf"\b(1[0-2]|0?[1-9])(?:[:.]([0-5]\d))?{MERIDIEM}", _read_time),
    (r"\b(2[0-3]|[01]?\d):([0-5]\d)\b()", _read_time),
    (r"\b(?:[A-Za-z]\.){2,}(?:[A-Za-z]\b)?", lambda match: match[0].replace(".", " ").upper()),
    (r"\b([A-HJ-Z])\.(?= [A-Z])", r"\1"),
    (r"(?<= )v\.(?= )", "V"),
    (r"(?<![\w.,])[1-9]\d{0,2}(?: \d{3})+(?! ?\d)", lambda match: match[0].replace(" ", ",")),
    (r"\b(\d)['′] ?(\d\d?)(?:\"|′′|'')", r"\1 foot \2 "),
    (r"(?<=\d°[ \d.′]*\d)′′?", lambda match: " minutes " if match[0] == "′" else " seconds "),
    (r"(?<=\d)′′?", lambda match: " feet " if match[0] == "′" else " inches "),
    (rf"(\p{{Sc}})({NUMBER})[-–]\1?({NUMBER}){SCALE}", lambda m: f"{m[2]} to {m[1]}{m[3]}{m['scale'] or ''}"),
    (r"(?<=\d[%°]?|\d°[CF])[-–~](?=[−\p{Sc}]?\d)", " to "),
    (r"~(?= ?[−\p{Sc}]?\d)", " about "),
    (r"(?<![\w.])\.(?=\d)", "0."),
    (rf"(?<=\p{{Sc}}{NUMBER}[kKM]?|%|\d [a-z]{{4,}}(?<!mol|kcal))/(?=[a-z])", " per "),
    (rf"(?P<sign>[^\P{{Sc}}¢]) ?(?P<amount>{NUMBER}){SCALE}", _read_money),
    (rf"(?<![\d,])(?P<amount>{NUMBER}) ?(?P<sign>[^\P{{Sc}}¢])", _read_money),
    (r"(?<=\d) +(?=[1-9]/[2-9]\b|\d⁄)", " and "),
    (rf"(?<![\d,])(?P<amount>{NUMBER}){UNIT_PATTERN}(?P<per>/)?", _read_unit),
    (r"\^2(?!\.?\d)", " squared "),
    (r"\^3(?!\.?\d)", " cubed "),
    (r"(?<=[\w)] ?)\^(?= ?[\w(+−{])", " to the power of "),
    (r"(?<![\d.,/])([1-9]|1[0-5](?=/16))[/⁄]([2-9]|10|16|32|64|1000?)\b(?![/.,]\d)", _read_fraction),
    (UNSPOKEN_SLASH, lambda match: match[0].replace("/", " ")),
    (r"\b(\d+)/\1\b", r"\1 out of \1"),
    (r"(?<=\d)/(?=[a-z]{2})", " per "),
    (r"\bw/(o\b|(?= ))", lambda match: "without" if match[1] else "with"),
    (r"(?<=[\d)]|\b[a-z])/(?=[\d(]|[a-z]\b)", " over "),
    (r"(?<=(?<!\S)[~.]*(?:/[\w.-]+)*)/(?=\w)", " slash "),
    (
        r"\b(\d{1,3}(?:,\d{3}){0,3}|\d{4,9})(?:st|nd|rd|th)\b",
        lambda m: _spell_number(int(m[1].replace(",", "")), "ordinal"),
    ),
    (r"\b(\d{1,3}0)'?s\b", _read_decade),
    (r"(?<![\d.,])\b(1[1-9]\d\d|20\d\d)\b(?![.,]\d|%)", lambda match: _spell_number(int(match[1]), "year")),
    (r"(?<!\d)\d+(?:\.\d+){2,}", lambda match: "point".join(map(_read_number, match[0].split(".")))),
    (NUMBER, lambda match: _read_number(match[0])),
    (f"[{SYMBOLS}]", _read_symbol),
    (r"(?<=[a-z])\.(?=[a-z])", " dot "),
)
