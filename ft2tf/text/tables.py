"""Reading tables as spreadsheets save them."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from ft2tf.errors import FT2TFError
from ft2tf.text.files import MAX_TEXT_FILE_BYTES, read_text

DELIMITERS = "\t;,"  # in order of preference
SAMPLE_LENGTH = 100_000  # characters from which the delimiter is chosen
DELIMITER_LINE = re.compile(r'"?sep=(.)"?\n')  # Excel reads it, and does not show it as a row

csv.field_size_limit(max(csv.field_size_limit(), MAX_TEXT_FILE_BYTES))  # a cell may hold a whole script


def read_table(path: str | Path) -> dict[int, list[str]]:
    """Return the trimmed cells of each row that is not blank, by its number in a spreadsheet."""
    text = read_text(path)
    if declaration := DELIMITER_LINE.match(text):
        text, delimiter = text[declaration.end() :], declaration[1]
    else:
        delimiter = max(DELIMITERS, key=lambda each: _count_regular_rows(text[:SAMPLE_LENGTH], each))
    rows: list[list[str]] = []
    try:
        for row in _parse_rows(text, delimiter, strict=True):
            rows.append([cell.strip() for cell in row])
    except csv.Error as error:
        raise FT2TFError(
            f'{path}, row {len(rows) + 1}: A quotation mark is unmatched. Quote the cell, and double each " in it.'
        ) from error
    return {number: row for number, row in enumerate(rows, 1) if any(row)}


def normalize_heading(heading: str) -> str:
    """Return "emotion_strength" for "Emotion strength" or "--emotion-strength"."""
    return re.sub(r"[\s_-]+", "_", heading.lower()).strip("_")


def _parse_rows(text: str, delimiter: str, strict: bool = False) -> Iterator[list[str]]:
    return csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True, strict=strict)


def _count_regular_rows(text: str, delimiter: str) -> int:
    """Return the size of the largest group of rows that have the same number of cells, two or more."""
    counts = Counter(len(row) for row in _parse_rows(text, delimiter) if len(row) > 1)
    return max(counts.values(), default=0)
