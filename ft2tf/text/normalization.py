"""Converts written text to spoken form. Nothing in the result is markup to espeak or Piper."""

import unicodedata
from collections.abc import Callable
from html.entities import html5

import regex

from ft2tf.errors import FT2TFError
from ft2tf.text.english import spell_out_english
from ft2tf.text.espeak import check_language, phonemize
from ft2tf.text.multilingual import spell_out_symbols
from ft2tf.text.quantities import SYMBOLS

CANONICAL_CHARACTERS = str.maketrans("‘’ʼ`“”„«»。、،؟।‐‑‒∗⋅∙∕⩽⩾⟶➔➜٪∼➕➖✖➗", '\'\'\'\'""""".,,?.---*××/≤≥→→→%~+−×÷')
INVISIBLE = r"[\p{Cf}\p{Variation_Selector}\p{Me}]"
DECORATION = (  # emoji, bullets, borders and spacing accents
    r"(?![©↔‼⁉✓✗✘➔➜^`￣＾]|[➕➖✖➗] ?\d)[\p{Extended_Pictographic}\p{Emoji_Modifier}\p{Regional_Indicator}"
    r"\p{Sk}\p{Block=Box_Drawing}\p{Block=Block_Elements}\p{Block=Geometric_Shapes}★☆♪♫♡✦✧❖➢➤]"
)
SUPERSCRIPTS = "⁰¹²³⁴-⁹⁺⁻⁽⁾ⁿⁱˣ"
UPPERCASE_RUN = r"\b\p{Lu}[\p{Lu}']+(?:[ ,]+\p{Lu}[\p{Lu}']*\b)*[ ,]+\p{Lu}[\p{Lu}']+\b"  # one word may be an acronym
OPERAND_END, OPERAND_START = r"(?:[\d)]|\b\d*\p{L})", r"(?:[\d(√−]|\p{L}\b)"
RELATION, TERMS = "[=≠≈<>≤≥]", r"(?:[\d .+−×/^()√-]|\p{L}(?!\p{L}{2})){0,40}"
LATEX_COMMANDS = {"cdot": "×", "sqrt": "√", "infty": "∞", "neq": "≠", "to": "→"} | dict.fromkeys(
    ["text", "mathrm", "mathbf", "boxed", "left", "right"], " "
)  # most others have the name of an HTML entity
# ASCII notation becomes the Unicode symbol, or is removed where it is only punctuation. Earlier rules take precedence.
NOTATION_RULES: tuple[tuple[str, str | Callable[[regex.Match[str]], str]], ...] = (
    (r"\$\$|\$(?=[^$]*[\\^_=]|\p{L}\$)(?=\S)([^$]*[^\s$])\$(?!\d)", r" \1 "),  # LaTeX, which language models write
    (r"\\[dt]?frac\{([^{}]*)\}\{([^{}]*)\}", r" \1 / \2 "),
    (r"(?<!:\S*)\\([A-Za-z]+)", lambda match: LATEX_COMMANDS.get(match[1], html5.get(f"{match[1]};", match[0]))),
    (r"\^[{(](-?\w+)[})]", r"^\1"),
    (r"</?(\p{L}[\w.@:/-]*(?: [\w-]+=[^<>]*)? ?/?)>", r" \1 "),  # the brackets of a tag
    (r"<<+(?= ?\p{L}{2})|(?<=\p{L}{2}[.!?]? ?)>>+|^>>+|={4,}|(?<![\w)] ?)={2,}|={2,}$|#{2,}|~{2,}", " "),
    (r"<-+>|<=>", "↔"),
    (r"-+>|=+>", "→"),
    (r"(?<=[\w)] ?)!==?|<>(?= ?\w)", "≠"),
    (r"<=", "≤"),
    (r">=", "≥"),
    (r"==+", "="),
    (r"&&", "&"),
    (r"\+/-|\+-(?= ?\d)", "±"),
    (r"(?<=[\w)] ?)\*\*(?= ?-?\d)(?<! \*\*(?=\S))", "^"),
    (rf"(?<={OPERAND_END} ?)[*·](?= ?(?:-?{OPERAND_START}))|(?<=\p{{Ll}} )\*(?= \w)", "×"),
    (r"\*{2,}|\*(?=[\w\"'–−-])|(?<=\w\w[^\w\s]?)\*|(?<=\p{L})~(?!\w)", " "),  # emphasis, footnote marks and "hi~"
    (r"(?<=\s)\|(?=\s)", ","),
    (r"(?<=(?:^|[\s(\[{=≠≈<>≤≥~×÷/^+,;:—\p{Han}])[\"'_]*)[-–](?=\p{Sc}?\.?\d)", "−"),
    (r"(\p{Sc})[-–−](?=\.?\d)", r"−\1"),
    (r"(?<=\d[eE]|\d[%°]?[CF]?–|(?<![\w'./-])[ijknxyz])-(?=\d)|(?<=[=^(] ?)-(?=\p{L}\b)", "−"),
    (rf"(?<={OPERAND_END} ?)[-–](?= ?{OPERAND_START}{TERMS}{RELATION})", "−"),
    (rf"(?<={RELATION}{TERMS}{OPERAND_END} ?)[-–](?= ?{OPERAND_START})(?!(?<=\d.)\d)", "−"),  # "n = 10-20" is a range
    (r"(?<=(?<![\w'])\d*[b-z](?:\^\d)? )[-–](?= (?:\d|[b-z]\b))|(?<=[\da] )[-–](?= \d*[b-z]\b(?<![hms]))", "−"),
    (r"(?<![\w.])(\d+(?:\.\d+)?)[eE]\+?(−?\d{1,3})\b", r"\1 × 10^\2"),
)
UNSPOKEN = rf"[^\p{{L}}\p{{M}}\p{{N}}{SYMBOLS}',.;:!?-]|(?<!\p{{L}})['-]|['-](?!\p{{L}})"
UNSPOKEN_IN_ENGLISH = r"[^\p{L}\p{M}\p{Nd}',.;:!?]|(?<!\p{L})'|'(?!\p{L})"
NOT_ENGLISH = (  # Greek letters have English names, when they are not part of a Greek word
    r"(?!(?<!\p{Greek})\p{Greek}(?!\p{Greek}))(?:(?!\p{Latin}|\p{Common})\p{L}\p{M}*)+"
)
NOT_LATIN = r"\p{Han}+|(?:(?!\p{Latin}|\p{Han}|\p{Common})\p{L}\p{M}*){2,}"
MAX_PHONES_PER_LETTER = 7  # with more, espeak is saying "Chinese letter" or similar for each


def normalize_text(text: str, language: str) -> str:
    """Return words and the marks , . ; : ! ? with single spaces. In English, numbers and symbols become words too.

    Raises FT2TFError for a word or a symbol that cannot be read in `language`.
    """
    language = check_language(language)
    is_english = language.startswith("en")
    text = _normalize_characters(text)
    _check_script(text, language)
    for pattern, replacement in NOTATION_RULES:
        text = regex.sub(pattern, replacement, text)
    text = spell_out_english(text) if is_english else spell_out_symbols(text, language)
    text = regex.sub(r" [-–—]+ |—|--+| \(|\)(?= )", ", ", text)
    text = regex.sub(UNSPOKEN_IN_ENGLISH if is_english else UNSPOKEN, " ", text)
    return _merge_punctuation(text)


def has_speech(text: str) -> bool:
    """Whether the text contains a letter, a number, or a mathematical or currency symbol that is not ASCII."""
    pattern = r"[\p{Lu}\p{Ll}\p{Lt}\p{Lo}\p{Nd}]|(?!\p{ASCII})[\p{Sm}\p{Sc}]"
    return regex.search(pattern, _normalize_characters(text)) is not None


def _normalize_characters(text: str) -> str:
    text = regex.sub(DECORATION, " ", regex.sub(INVISIBLE, "", regex.sub(r"(?<=\p{L})´(?=\p{L})", "'", text)))
    text = regex.sub(r"(?<=\d)[，、](?=\d)", ", ", text)  # never a decimal separator
    # NFKC alone would turn 10⁶ into 106, 1½ into 11⁄2, 25ºC into 25oC and № into No.
    text = regex.sub(rf"(?<=[\p{{L}}\d)])(?<![{SUPERSCRIPTS}])(?=[{SUPERSCRIPTS}]++(?<![⁺⁻])(?!⁄))", "^", text)
    text = regex.sub(
        rf"(?<=[{SUPERSCRIPTS}₀-₉])(?=\d)|(?<![₀-₉⁄])(?=[₀-₉])|(?<=[\d₀-₉])(?=[{SUPERSCRIPTS}])", " ", text
    )
    text = regex.sub(rf"(?![{SUPERSCRIPTS}₀-₉])\p{{No}}", r" \g<0> ", regex.sub(r"(?<=\d ?)º(?=[CF]\b)", "°", text))
    text = regex.sub(r"[^№]+", lambda match: unicodedata.normalize("NFKC", match[0]), text)
    text = regex.sub(r"(?![0-9])\p{N}", lambda match: f"{unicodedata.numeric(match[0], 0):.12g}", text)
    text = " ".join(text.translate(CANONICAL_CHARACTERS).split())
    return regex.sub(UPPERCASE_RUN, lambda match: match[0] if _is_acronyms(match[0], text) else match[0].lower(), text)


def _is_acronyms(uppercase_run: str, text: str) -> bool:
    """Among lowercase letters, a few short uppercase words are acronyms and not emphasis: "the US GDP"."""
    words = regex.findall(r"[\w']+", uppercase_run)
    return not text.isupper() and len(words) <= 3 and max(map(len, words)) <= 3


def _check_script(text: str, language: str) -> None:
    """Reject a word in a script that the language does not use, which espeak would spell out."""
    if "\ufffd" in text:
        raise FT2TFError("The text contains '\ufffd', which marks a decoding error. Save the original text as UTF-8.")
    is_english = language.startswith("en")
    for word in regex.findall(NOT_ENGLISH if is_english else NOT_LATIN, text):
        if is_english or len(regex.findall(r"\p{Ll}", phonemize(word, language))) > MAX_PHONES_PER_LETTER * len(word):
            raise FT2TFError(
                f"{word[:30]!r} cannot be read in {'English' if is_english else repr(language)}. "
                "Write it as it sounds in that language's own letters, or use a voice or a language that reads it."
            )


def _merge_punctuation(text: str) -> str:
    """Keep the strongest mark of each run, directly after its word. A mark between two digits is part of a number."""
    pattern = r"(?!(?<=\d)[,.:]\d) *([,.;:!?])[ ,.;:!?]*"
    text = regex.sub(pattern, lambda match: next(mark for mark in "?!.;:," if mark in match[0]) + " ", text)
    return " ".join(text.lstrip(" ,.;:!?").split())
