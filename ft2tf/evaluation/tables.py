"""Rows of results as plain text."""

from collections.abc import Mapping, Sequence

NOT_MEASURED = "n/a"


def format_table(rows: Sequence[Mapping[str, object]]) -> str:
    """Format rows with identical keys, transposed, since a terminal is narrow."""
    lines = [[key, *(NOT_MEASURED if row[key] is None else str(row[key]) for row in rows)] for key in rows[0]]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    return "\n".join("   ".join(map(str.ljust, line, widths, strict=True)).rstrip() for line in lines)
