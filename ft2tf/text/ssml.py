"""Parsing W3C SSML into passages of spans."""

import re
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from xml.parsers.expat import ErrorString

from defusedxml import DefusedXmlException
from defusedxml.ElementTree import DefusedXMLParser, ParseError

from ft2tf.errors import FT2TFError
from ft2tf.model.presets import EMOTIONS
from ft2tf.text.espeak import check_language
from ft2tf.text.normalization import has_speech
from ft2tf.text.say_as import rewrite_text
from ft2tf.text.spans import Span, check_alias, normalize_ipa
from ft2tf.units import SPEED_RANGE

NAMESPACES = {"{http://www.w3.org/2001/10/synthesis}": "", "{http://www.w3.org/XML/1998/namespace}": "xml:"}
# Each element's attributes. A required one ends in "!".
ELEMENTS = {
    "speak": ("xml:lang",),  # its others, such as version, do not affect speech
    "p": ("xml:lang",),
    "s": ("xml:lang",),
    "break": ("time", "strength"),
    "phoneme": ("ph!", "alphabet"),
    "sub": ("alias!",),
    "say-as": ("interpret-as!", "format", "detail"),
    "prosody": ("rate!",),
    "emphasis": ("level",),
    "voice": ("name!", "xml:lang"),
    "lang": ("xml:lang!",),
    "emotion": ("name!",),
}
TEXT_ONLY_ELEMENTS = ("phoneme", "sub", "say-as", "break")
PASSAGE_ELEMENTS = ("p", "s", "voice", "emotion")
BREAK_SECONDS = {"none": None, "x-weak": 0.1, "weak": 0.25, "medium": 0.5, "strong": 0.8, "x-strong": 1.2}
PARAGRAPH_SECONDS = 0.8
MAX_BREAK_SECONDS = 60
RATES = {"x-slow": 0.65, "slow": 0.8, "medium": 1.0, "default": 1.0, "fast": 1.25, "x-fast": 1.5}
EMPHASES = {"strong": 1.6, "moderate": 1.0, "none": 0.0, "reduced": -1.0}
NUMBER = r"\d+\.?\d*|\.\d+"


@dataclass
class Passage:
    """Text in one voice and emotion, with no break in it."""

    voice: str | None
    emotion: str | None
    pause: float | None  # seconds of silence before it; None for the usual pause
    spans: list[Span] = field(default_factory=list)


@dataclass(frozen=True)
class _Scope:
    element: str
    attributes: Mapping[str, str]
    style: Span
    voice: str | None = None
    emotion: str | None = None


def parse_ssml(
    document: str, language: str, speed: float, check_voice: Callable[[str], None]
) -> tuple[list[Passage], float | None]:
    """Return the passages and the seconds of silence after them. The root `<speak>` is optional."""
    blank_line_count = document[: len(document) - len(document := document.lstrip("\ufeff \t\r\n"))].count("\n")
    if not re.match(r"(?:<!--.*?-->\s*)*+<(?:\?xml|!DOCTYPE|speak)\b", document, re.DOTALL):
        document = f"<speak>{document}</speak>"
    builder = _Builder(check_language(language), speed, check_voice)
    parser = DefusedXMLParser(target=builder)  # it refuses entity declarations, and fetches no DTD
    builder.get_line = lambda: parser.parser.CurrentLineNumber + blank_line_count
    try:
        parser.feed(document)
        parser.close()
    except ParseError as error:
        raise FT2TFError(
            f"SSML line {error.position[0] + blank_line_count}: The XML is invalid ({ErrorString(error.code)}). "
            "Close each element, use no prefixed ones, and write & as &amp; and < as &lt;."
        ) from None
    except DefusedXmlException:
        raise FT2TFError(f"SSML line {builder.get_line()}: Entity declarations are not supported.") from None
    except UnicodeEncodeError:
        raise FT2TFError("The SSML contains bytes that are not valid Unicode. Save it as UTF-8.") from None
    return builder.passages, builder.break_seconds


class _Builder:
    """The XML parser's target."""

    def __init__(self, language: str, speed: float, check_voice: Callable[[str], None]) -> None:
        self._language, self._speed, self._check_voice = language, speed, check_voice
        self.get_line: Callable[[], int] = int
        self.passages: list[Passage] = []
        self.break_seconds: float | None = None  # since the last text
        self._scopes = [_Scope("", {}, Span(""))]
        self._text = ""  # since the last tag
        self._opening_marks = ""  # before the next passage's first word
        self._starts_passage, self._starts_paragraph = True, False

    def data(self, text: str) -> None:
        self._text += text

    def start(self, tag: str, attributes: dict[str, str]) -> None:
        with self._locate_errors():
            element, parent = _get_local_name(tag), self._scopes[-1]
            attributes = {_get_local_name(name): value.strip() for name, value in attributes.items()}
            _check_element(element, attributes, parent.element)
            self._add_span(replace(parent.style, text=self._text))
            self._scopes.append(self._open_scope(replace(parent, element=element, attributes=attributes)))
            self._mark_boundary(element)

    def end(self, _: str) -> None:
        with self._locate_errors():
            scope = self._scopes[-1]
            span = replace(scope.style, text=self._text)
            if scope.element == "break":
                self._add_break(scope.attributes)
            elif scope.element in TEXT_ONLY_ELEMENTS:
                span = self._replace_text(span, scope.element, scope.attributes)
            self._add_span(span)
            self._mark_boundary(self._scopes.pop().element)

    def close(self) -> None:
        pass

    @contextmanager
    def _locate_errors(self) -> Iterator[None]:
        try:
            yield
        except FT2TFError as error:
            raise FT2TFError(f"SSML line {self.get_line()}: {error}") from None

    def _open_scope(self, scope: _Scope) -> _Scope:
        style, attributes = scope.style, scope.attributes
        match scope.element:
            case "prosody":
                style = replace(style, rate=self._parse_rate(attributes["rate"], style.rate))
            case "emphasis":
                style = replace(style, emphasis=EMPHASES[_check_choice("level", attributes, EMPHASES, "moderate")])
            case "emotion":
                scope = replace(scope, emotion=_check_choice("name", attributes, EMOTIONS))
            case "voice":
                self._check_voice(name := attributes["name"])
                scope, own_language = replace(scope, voice=name), check_language(name.partition("-")[0])
                if style.language is None or style.language[:2] == own_language[:2]:  # a voice keeps its accent
                    style = replace(style, language=own_language)
        if "xml:lang" in attributes:
            style = replace(style, language=check_language(attributes["xml:lang"]))
        return replace(scope, style=style)

    def _parse_rate(self, text: str, outer_rate: float) -> float:
        """A name is relative to the video's speed, and a number to the enclosing rate."""
        if match := re.fullmatch(rf"([+-]?(?:{NUMBER}))%|({NUMBER})", text):
            rate = outer_rate * (float(match[2]) if match[2] else float(match[1]) / 100 + (text[0] in "+-"))
        else:
            rate = RATES[_check_choice("rate", {"rate": text}, [*RATES, "a percentage such as 80%"])]
        low, high = SPEED_RANGE
        if not low <= rate * self._speed <= high:
            raise FT2TFError(f"`rate` times `speed` must be between {low} and {high}, got {rate * self._speed:g}.")
        return rate

    def _replace_text(self, span: Span, element: str, attributes: Mapping[str, str]) -> Span:
        """Return the span of a `phoneme`, `sub` or `say-as`. The spaces around its text are added now."""
        text = " ".join(span.text.split())
        if not text:
            raise FT2TFError(f"<{element}> must contain the text as it is written.")
        if span.text[0].isspace():
            self._add_span(replace(span, text=" "))
        if element == "phoneme":
            _check_choice("alphabet", attributes, ["ipa"], "ipa")
            replaced = replace(span, text=text, ipa=normalize_ipa(attributes["ph"]))
        elif element == "sub":
            replaced = replace(span, text=text, alias=check_alias(attributes["alias"]))
        else:
            alias = rewrite_text(
                text, attributes["interpret-as"], attributes.get("format"), span.language or self._language
            )
            replaced = replace(span, text=text, alias=check_alias(alias))
        self._add_span(replaced)
        return replace(span, text=" " * span.text[-1].isspace())

    def _add_break(self, attributes: Mapping[str, str]) -> None:
        seconds = BREAK_SECONDS[_check_choice("strength", attributes, BREAK_SECONDS, "medium")]
        if "time" in attributes:
            if not (match := re.fullmatch(rf"({NUMBER}) ?(m?s)", attributes["time"])):
                raise FT2TFError(f"`time` must be such as 500ms or 1.5s, got {attributes['time']!r}.")
            seconds = float(match[1]) / (1000 if match[2] == "ms" else 1)
        if seconds:
            self.break_seconds, self._starts_passage = (self.break_seconds or 0) + seconds, True
            if self.break_seconds > MAX_BREAK_SECONDS:
                raise FT2TFError(f"A break must last at most {MAX_BREAK_SECONDS} s, got {self.break_seconds:g} s.")
        else:
            self._add_span(replace(self._scopes[-1].style, text=f" {self._text}"))

    def _mark_boundary(self, element: str) -> None:
        self._starts_passage |= element in PASSAGE_ELEMENTS
        self._starts_paragraph |= element == "p" and bool(self.passages)

    def _add_span(self, span: Span) -> None:
        self._text = ""
        if self._starts_passage and self.passages and not span.is_replaced:  # as in "<s>Hello</s>!"
            punctuation = span.text[: len(span.text) - len(span.text.lstrip(".,;:!?…”)"))]
            if not span.text[len(punctuation) :][:1].isalnum():
                self.passages[-1].spans.append(replace(span, text=punctuation))
                span = replace(span, text=span.text.removeprefix(punctuation))
        if self._starts_passage:
            if not (span.is_replaced or has_speech(span.text)):
                self._opening_marks += span.text.strip()
                return
            pause = self.break_seconds or (PARAGRAPH_SECONDS if self._starts_paragraph else None)
            self.passages.append(Passage(self._scopes[-1].voice, self._scopes[-1].emotion, pause))
            self.passages[-1].spans.append(Span(self._opening_marks, language=span.language))
            self._opening_marks = ""
            self.break_seconds, self._starts_passage, self._starts_paragraph = None, False, False
        self.passages[-1].spans.append(span)


def _get_local_name(name: str) -> str:
    return re.sub(r"^\{.*\}", lambda match: NAMESPACES.get(match[0], match[0]), name)


def _check_element(element: str, attributes: Collection[str], parent: str) -> None:
    if element not in ELEMENTS:
        raise FT2TFError(f"<{element}> is not supported. Use {', '.join(list(ELEMENTS)[1:])}.")
    if parent in TEXT_ONLY_ELEMENTS or (element == "speak" and parent):
        raise FT2TFError(f"<{parent}> cannot contain <{element}>.")
    supported = [name.removesuffix("!") for name in ELEMENTS[element]]
    for name in attributes:
        if name not in supported and element != "speak":
            raise FT2TFError(f"`{name}` of <{element}> is not supported. Use {', '.join(supported)}.")
    for name in supported:
        if f"{name}!" in ELEMENTS[element] and name not in attributes:
            raise FT2TFError(f"<{element}> requires `{name}`.")


def _check_choice(name: str, attributes: Mapping[str, str], choices: Collection[str], default: str = "") -> str:
    if (value := attributes.get(name, default)) not in choices:
        raise FT2TFError(f"`{name}` must be one of {', '.join(choices)}, got {value!r}.")
    return value
