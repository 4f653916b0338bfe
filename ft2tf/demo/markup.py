"""HTML fragments with every value escaped."""

from collections.abc import Iterable, Sequence
from html import escape


class Markup(str):
    """A table cell that is already HTML."""


def render_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    html_rows = [_render_row("th", header), *(_render_row("td", row) for row in rows)]
    return f'<div class="figures"><table>{"".join(html_rows)}</table></div>'


def render_note(text: str) -> str:
    return f'<p class="note">{escape(text)}</p>' if text else ""


def render_error(text: str) -> str:
    return f'<p class="error-message" role="alert">{escape(text)}</p>'


def render_counter(count: int, limit: int) -> str:
    """The counter's initial value. `renderCounter` in page.js updates it."""
    return f'<p class="counter">{count:,} / {limit:,} characters</p>'


def render_term(term: str, definition: str) -> Markup:
    return Markup(f"<b>{escape(term)}</b><small>{escape(definition)}</small>")


def render_quotation(text: str) -> str:
    return f'<p class="quotation">“{escape(text)}”</p>'


def _render_row(tag: str, cells: Sequence[object]) -> str:
    contents = (cell if isinstance(cell, Markup) else escape(str(cell)) for cell in cells)
    return "<tr>" + "".join(f"<{tag}>{content}</{tag}>" for content in contents) + "</tr>"
