"""The rows of a batch's table, as the settings of `say`."""

import json
import re
from collections.abc import Mapping
from difflib import get_close_matches
from pathlib import Path
from typing import Any

from ft2tf.errors import FT2TFError
from ft2tf.media.source import URL, expand_home
from ft2tf.media.subtitles import CONTROL_CHARACTERS
from ft2tf.text.files import read_text
from ft2tf.text.tables import normalize_heading, read_table

TEXT_COLUMNS = ("text", "output", "subtitles", "language", "emotion", "size", "fps", "device")
FILE_COLUMNS = ("face", "text_file", "audio", "lexicon")
NAME_OR_FILE_COLUMNS = ("voice", "background", "model")
BOOLEAN_COLUMNS = ("silent", "ssml", "gestures")
INTEGER_COLUMNS = ("seed", "face_index")
DECIMAL_COLUMNS = ("speed", "emotion_strength")
COLUMNS = TEXT_COLUMNS + FILE_COLUMNS + NAME_OR_FILE_COLUMNS + BOOLEAN_COLUMNS + INTEGER_COLUMNS + DECIMAL_COLUMNS
BOOLEANS = dict.fromkeys(["true", "yes", "y", "1"], True) | dict.fromkeys(["false", "no", "n", "0"], False)
MIN_MISSPELLING_SIMILARITY = 0.8

type Row = dict[str, Any] | FT2TFError  # its cells that are not empty, or why it could not be parsed


def read_rows(path: Path) -> tuple[dict[int, Row], list[str]]:
    """Return the rows by their number in a spreadsheet or their line in JSONL, and the columns that are ignored."""
    is_json = path.suffix.lower() in (".jsonl", ".ndjson", ".json")
    rows = _read_json_rows(path) if is_json else _read_csv_rows(path)
    names = dict.fromkeys(name for row in rows.values() if isinstance(row, dict) for name in row)
    ignored = [name for name in names if name not in COLUMNS]
    for name in ignored:
        if matches := get_close_matches(name, COLUMNS, 1, MIN_MISSPELLING_SIMILARITY):
            raise FT2TFError(f"{path} has a column {name!r}. Rename it to {matches[0]!r}, or to something else.")
    rows = {number: row for number, row in rows.items() if not isinstance(row, dict) or row.keys() & COLUMNS}
    if not rows:
        raise FT2TFError(f"{path} has no rows. Each needs `text` or `audio`, `face` and `output`.")
    return rows, ignored


def parse_settings(row: Row, directory: Path) -> dict[str, Any]:
    """Return a row's values with their types. Its input files are relative to `directory`."""
    if isinstance(row, FT2TFError):
        raise row
    return {name: _parse_cell(name, value, directory) for name, value in row.items() if name in COLUMNS}


def _read_csv_rows(path: Path) -> dict[int, Row]:
    """Rows above the header, such as a title, are skipped. So are comments and repetitions of the header."""
    table = read_table(path)
    header_number = next((number for number in table if "output" in _get_headings(table[number])), None)
    if header_number is None:
        raise FT2TFError(f"{path} has no header. Its first row must name the columns, such as text,face,output.")
    headings = _get_headings(table[header_number])
    if duplicates := [name for name in COLUMNS if headings.count(name) > 1]:
        raise FT2TFError(f"{path} has more than one column named {duplicates[0]!r}.")
    rows: dict[int, Row] = {}
    for number, cells in table.items():
        is_comment = cells[0].startswith("#") and not any(cells[1:])
        if number < header_number or is_comment or _get_headings(cells) == headings:
            continue
        if any(cells[len(headings) :]):
            rows[number] = FT2TFError(
                f"It has {len(cells)} cells, and the header {len(headings)}. Quote a cell that contains a separator."
            )
        else:
            rows[number] = {name: cell for name, cell in zip(headings, cells, strict=False) if name and cell}
    return rows


def _read_json_rows(path: Path) -> dict[int, Row]:
    text = read_text(path)
    if text.lstrip().startswith("["):
        try:
            lines = list(map(json.dumps, json.loads(text)))
        except (ValueError, RecursionError) as error:
            raise FT2TFError(f"{path} is not valid JSON: {error}.") from None
    else:
        lines = text.split("\n")
    return {number: _parse_json_row(line) for number, line in enumerate(lines, 1) if line.strip()}


def _parse_json_row(line: str) -> Row:
    try:
        row = json.loads(line)
    except ValueError, RecursionError:
        row = None
    if not isinstance(row, Mapping):
        return FT2TFError('It is not a JSON object on one line, such as {"text": "Hi.", "output": "hi.mp4"}.')
    return {normalize_heading(name): value for name, value in row.items() if value not in (None, "")}


def _get_headings(cells: list[str]) -> list[str]:
    return [normalize_heading(cell) for cell in cells]


def _parse_cell(name: str, value: Any, directory: Path) -> Any:
    if name == "face" and isinstance(value, list) and value:
        return [_parse_cell(name, str(item), directory) for item in value]
    if name == "size" and isinstance(value, list):
        return tuple(value)
    if isinstance(value, list | dict):
        raise FT2TFError(f"`{name}` must be a string or a number, got {json.dumps(value)[:40]}.")
    text = str(value).strip()
    if name != "text" and CONTROL_CHARACTERS.search(text):
        raise FT2TFError(f"`{name}` must not contain line breaks or control characters, got {text[:40]!r}.")
    if name in FILE_COLUMNS + NAME_OR_FILE_COLUMNS:
        return _resolve_input(text, directory, name)
    if name in BOOLEAN_COLUMNS:
        if text.lower() not in BOOLEANS:
            raise FT2TFError(f"`{name}` must be true or false, got {text!r}.")
        return BOOLEANS[text.lower()]
    if name in INTEGER_COLUMNS:
        if not (match := re.fullmatch(r"\+?(\d{1,30})(?:[.,]00?)?", text)):
            raise FT2TFError(f"`{name}` must be a non-negative integer without separators, got {text!r}.")
        return int(match[1])
    if name in DECIMAL_COLUMNS:
        try:
            return float(text.removesuffix("%").replace(",", ".")) / (100 if text.endswith("%") else 1)
        except ValueError:
            raise FT2TFError(f"`{name}` must be a number, got {text!r}.") from None
    return text.lower() if name == "emotion" else text.replace(",", ".") if name == "fps" else text


def _resolve_input(text: str, directory: Path, column: str) -> str:
    """A color, a voice's name and a Hub id have no suffix, and are kept unless such a file exists."""
    path = directory / expand_home(text.replace("\\", "/"))
    exists = path.exists() if column == "model" else path.is_file()
    is_name = column in NAME_OR_FILE_COLUMNS and not exists and not re.fullmatch(r"\.[A-Za-z]\w{1,4}", path.suffix)
    return text if is_name or URL.match(text) else str(path)
