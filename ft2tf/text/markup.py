"""Removes ANSI escape sequences and Markdown syntax from text that is still arriving.

A Markdown parser needs a whole document, but a clause is synthesized before the rest exists. So block syntax is parsed
from the start of each line, and inline syntax from each clause.
"""

from collections.abc import Iterable, Iterator
from itertools import chain

import regex
from markdown_it import MarkdownIt
from markdown_it.rules_inline import StateInline

LINK_END = "\ufdd0"  # a Unicode noncharacter that replaces "](url)", so that the URL does not affect clause boundaries
CONTEXT_LENGTH = 300  # characters that a streaming pattern can look behind
ANSI_ESCAPE = regex.compile(
    r"(?:\x1b\[|\x9b)[0-?]{0,99}[ -/]{0,9}[@-~]|\x1b\][^\a\x1b\n]{0,2000}(?:\a|\x1b\\)|\x1b[ -/]{0,9}[0-Z\\^-~]"
)
URL = r"<?(?:[a-z]+:|[/#.]|[\w-]*[a-z][./][a-z])"  # stricter than Markdown, in which "f[i](x)" is a link
LINK_DESTINATION = regex.compile(
    rf"\](?<=(?<!\\)\[[^]]*\])(?<!\n[^`\n]*(?:`[^`\n]*`[^`\n]*)*`[^`\n]*)"  # after a label, and outside a code span
    rf"\((?={URL})(?:[^\s()]|\([^\s()]{{0,99}}\)){{1,2000}}(?: \"[^\"\n]{{0,200}}\")?\)"
)
# A line is buffered while it matches: markers, then a table row, a code fence, a link definition or a checkbox.
LINE_PREFIX = regex.compile(r"[ \t>#*+•_=:~-]{0,200}(?:(?:\||```|~~~|\[\w{1,30}\]:)[^\n]{0,2000}|\[[ xX]\] )?")
INLINE_SYNTAX = regex.compile(r"[\\`*_~\[&<]")
OPERAND_ASTERISKS = regex.compile(r"(?<=[A-Za-z\d)\]])\*{1,2}(?=[A-Za-z\d(])")  # Markdown would read 2*3*4 as 234
COMPARISON = regex.compile(r">(?==|-?\p{Sc}?\.?\d)")  # Markdown would read ">50%" as a quotation of "50%"
REFERENCE_LINK = regex.compile(r"(?<![\w\]])\[([^][]*\p{L}{2}[^][]*)\]\[[\w-]*\]")  # "[the guide][1]", not "a[i][j]"
FOOTNOTE_CARET = regex.compile(r"(?<=\[)\^(?=\d+\])")


def remove_block_markup(characters: Iterable[str]) -> Iterator[str]:
    """Yield the characters without escape sequences, block syntax and link destinations."""
    visible = _replace_in_stream(characters, ANSI_ESCAPE, "")
    return _replace_in_stream(_remove_line_prefixes(visible), LINK_DESTINATION, LINK_END)


def remove_inline_markup(clause: str, open_markers: str = "") -> tuple[str, str]:
    """Return the text that a reader sees, and the emphasis markers that remain open for the next clause."""
    source = OPERAND_ASTERISKS.sub(lambda match: r"\*" * len(match[0]), clause.replace(LINK_END, "]()"))
    environment = {"open_markers": ""}
    (inline,) = _parser.parseInline(open_markers + source, environment)
    tokens = chain.from_iterable(token.children or [token] for token in inline.children or [])
    text = FOOTNOTE_CARET.sub("", REFERENCE_LINK.sub(r"\1", "".join(token.content for token in tokens)))
    # A link or a code span may continue in another clause.
    text = text.replace("]()", "") if LINK_END in clause else text
    text = regex.sub(r"(?<!\w)`+|`+(?!\w)|(?<!\S)!?\[(?=\p{L}[^]]*$)|(?<=^[^[]*)\]", "", text)
    return " ".join(text.split()), environment["open_markers"][-3:]


def _replace_in_stream(characters: Iterable[str], pattern: regex.Pattern[str], replacement: str) -> Iterator[str]:
    """Replace each match, buffering only while one is possible. `pattern` must end in a fixed terminator."""
    context, pending = "\n", ""
    for character in characters:
        pending += character
        while pending:
            match = pattern.match(context + pending, len(context), partial=True)
            if match and match.partial:
                break
            length = len(match[0]) if match else 1
            output = replacement if match else pending[0]
            context, pending = (context + pending[:length])[-CONTEXT_LENGTH:], pending[length:]
            yield from output
    yield from pending


def _remove_line_prefixes(characters: Iterable[str]) -> Iterator[str]:
    prefix, fence, line_end, is_buffering = "", "", "", True
    for character in chain(characters, "\n"):
        if character == "\r":
            character = " "
        if is_buffering:
            prefix += character
            if LINE_PREFIX.fullmatch(prefix, partial=True):
                continue
            if not fence:
                text, line_end, fence = _parse_line_prefix(prefix)
            elif regex.fullmatch(rf"[\s>]*{fence}+\s*", prefix):
                text, fence = "\n\n", ""
            else:
                text = _escape(prefix)
            yield from text
        else:
            yield from _escape(character) if fence else character
        prefix, is_buffering = "", character == "\n"
        if is_buffering:
            yield from line_end
            line_end = ""


def _parse_line_prefix(prefix: str) -> tuple[str, str, str]:
    """Return the prefix's visible text, the text to append to its line, and the code fence that it opens, if any."""
    if regex.fullmatch(r"[\s>]*[|:=-]{2,}[\s|:=-]*|[\s>]*\|[\s|:-]*", prefix):  # a table's or a heading's underline
        return "\n\n", "", ""
    if row := regex.fullmatch(r"[\s>]*\|(.+)\|\s*", prefix):
        cells = (regex.sub(r"<br ?/?>", " ", cell).strip() for cell in regex.split(r"(?<!\\)\|", row[1]))
        return f"\n\n{', '.join(filter(None, cells))}\n\n", "", ""
    tokens = _parser.parse(regex.sub(r"^\s*•\s*", "- ", COMPARISON.sub(r"\\>", prefix)).lstrip())
    kinds = {token.type: token for token in tokens}
    if fence := kinds.get("fence"):
        is_decoration = "~" in fence.markup and not regex.fullmatch(r"[\w+#.-]*\s*", fence.info)  # "~~~ The End ~~~"
        return (prefix, "", "") if is_decoration else ("\n\n", "", fence.markup)
    text = kinds["inline"].content + prefix[len(prefix.rstrip()) :] if "inline" in kinds else "\n"
    if kinds.keys() & {"heading_open", "list_item_open", "hr"}:
        text = "\n\n" + regex.sub(r"^\[[ xX]\] ", "", text)
    return text, "\n" if "heading_open" in kinds else "", ""


def _escape(code: str) -> str:
    return INLINE_SYNTAX.sub(r"\\\g<0>", code)


def _remove_unclosed_markers(state: StateInline) -> None:
    """Remove the markers of emphasis that a later clause may close. One before a number is an operator: "5 *3"."""
    for delimiter in state.delimiters:
        token = state.tokens[delimiter.token]
        following = "".join(each.content for each in state.tokens[delimiter.token + 1 : delimiter.token + 5])
        is_unclosed = delimiter.open and delimiter.end < 0 and not delimiter.close
        if is_unclosed and (delimiter.length != 1 or regex.match(r"[\p{L}\"“‘'\[]", following)):
            state.env["open_markers"] = state.env.get("open_markers", "") + token.content
            token.content = ""


class _Parser(MarkdownIt):
    def validateLink(self, url: str) -> bool:
        return not url or regex.match(URL, url) is not None


_parser = _Parser("commonmark", {"html": False}).enable("strikethrough").disable("code")
_parser.inline.ruler2.after("balance_pairs", "unclosed_markers", _remove_unclosed_markers)
