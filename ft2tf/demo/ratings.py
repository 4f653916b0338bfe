"""A study's ratings.csv, which a spreadsheet may have saved since the last rating."""

import csv
import io
import os
import re
import threading
import unicodedata
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

import webencodings

from ft2tf.errors import FT2TFError
from ft2tf.media.output import check_output
from ft2tf.media.source import escape_unprintable, make_read_error

CRITERIA = ("Smoothness", "Lip sync", "Facial detail", "Video quality")
COLUMNS = ("Time", "Participant", "Method", "Video", *CRITERIA)
SCALE = (1, 2, 3, 4, 5)
SCORE = re.compile(r"([1-5])(?:[.,]0*)?(?:E\+?0+)?", re.IGNORECASE)  # in any of a spreadsheet's number formats
HEADER_DELIMITER = re.compile(r'\bLip sync[" ]*([,;\t])|([,;\t])[" ]*Lip sync\b', re.IGNORECASE)
FORMULA_PREFIXES = ("=", "+", "-", "@", "'")  # a spreadsheet would evaluate the first four, and drop the last


@dataclass(frozen=True)
class Rating:
    method: str
    scores: tuple[int, ...]  # one for each of CRITERIA
    video: str
    participant: str


class RatingsFile:
    """Reads the file again for every operation, and only ever appends to it. Thread-safe."""

    def __init__(self, path: Path) -> None:
        self._path = check_output(path, suffixes=[".csv"])
        self._lock = threading.Lock()

    def read_ratings(self) -> list[Rating]:
        with self._lock:
            text, _ = self._read_text()
        return self._parse_table(text)[2]

    def append_rating(self, participant: str, video: Path, scores: Sequence[int | None]) -> None:
        """Add a row in the file's own encoding, delimiter and column order, unless the file is invalid."""
        time = datetime.now(UTC).isoformat(timespec="seconds")
        values = [time, f"p{participant}", _escape_cell(video.parent.name), _escape_cell(video.name), *scores]
        row = dict(zip(COLUMNS, values, strict=True))
        with self._lock:
            text, encoding = self._read_text()
            delimiter, header, _ = self._parse_table(text)
            newline = match[0] if (match := re.search(r"\r\n?|\n", text)) else "\r\n"
            output = io.StringIO(newline="")
            if text and not text.endswith(("\r", "\n")):
                output.write(newline)
            writer = csv.writer(output, delimiter=delimiter, lineterminator=newline)
            if not header:
                writer.writerow(COLUMNS)
            writer.writerow(row.get(name, "") for name in header or COLUMNS)
            self._append_bytes(output.getvalue().encode(encoding))

    def _read_text(self) -> tuple[str, str]:
        """Return the text and the name of its codec: UTF-8, unless a byte order mark says UTF-16."""
        try:
            text, encoding = webencodings.decode(self._path.read_bytes(), "utf-8", errors="strict")
        except FileNotFoundError:
            return "", "utf-8"
        except OSError as error:
            raise make_read_error(self._path.name, str(error.strerror).lower()) from error
        except UnicodeDecodeError as error:
            raise make_read_error(self._path.name, "its encoding is not UTF-8; save it as CSV in UTF-8") from error
        return text, encoding.codec_info.name

    def _append_bytes(self, data: bytes) -> None:
        size = None
        try:
            with self._path.open("ab") as file:
                size = file.tell()
                file.write(data)
        except OSError as error:
            if size is not None:
                with suppress(OSError):
                    os.truncate(self._path, size)  # remove a partial row
            raise FT2TFError(f"Cannot write {self._path.name}: {str(error.strerror).lower()}.") from error

    def _parse_table(self, text: str) -> tuple[str, list[str], list[Rating]]:
        """Return the delimiter, the header (empty if the file has no rows) and the ratings."""
        match = HEADER_DELIMITER.search(text)
        delimiter = (match[1] or match[2]) if match else ","
        reader = csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True, strict=True)
        rows = filter(any, ([cell.strip() for cell in row] for row in reader))
        try:
            header = _parse_header(cells) if (cells := next(rows, None)) else []
            records = (dict(zip(header, row, strict=False)) for row in rows)
            return delimiter, header, [_parse_rating(record) for record in records if any(map(record.get, COLUMNS))]
        except (ValueError, csv.Error) as error:
            cause = f"line {reader.line_num}: {error}; repair the file or move it"
            raise make_read_error(self._path.name, cause) from error


def _parse_header(cells: list[str]) -> list[str]:
    """Return the column names, with those in `COLUMNS` spelled as they are there."""
    names = {name.casefold(): name for name in COLUMNS}
    header = [names.get(cell.casefold(), cell) for cell in cells]
    for name in COLUMNS:
        if header.count(name) != 1:
            raise ValueError(f"the first row must be a header with one {name!r} column, found {header.count(name)}")
    return header


def _parse_rating(record: dict[str, str]) -> Rating:
    scores = []
    for name in CRITERIA:
        if not (match := SCORE.fullmatch(value := record.get(name, ""))):
            raise ValueError(f"{name!r} must be a whole number from 1 to 5, got {value!r}")
        scores.append(int(match[1]))
    if not (record.get("Method") and record.get("Video")):
        raise ValueError("'Method' and 'Video' must not be empty")
    participant = record.get("Participant", "").removeprefix("p")
    return Rating(_parse_name(record["Method"]), tuple(scores), _parse_name(record["Video"]), participant)


def get_video_key(video: Path) -> tuple[str, str]:
    """Return the `method` and the `video` of a rating of this file, as they are read back."""
    return _parse_name(_escape_cell(video.parent.name)), _parse_name(_escape_cell(video.name))


def _parse_name(cell: str) -> str:
    return unicodedata.normalize("NFC", cell.strip().removeprefix("'"))


def _escape_cell(name: str) -> str:
    """Keep a spreadsheet from converting `name` to a formula, a number or a date."""
    text = escape_unprintable(name)
    return f"'{text}" if text.startswith(FORMULA_PREFIXES) or not any(map(str.isalpha, text)) else text
