"""Checking a batch's rows, and finding those that are not made yet."""

import os
import unicodedata
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path, PureWindowsPath
from typing import Any

from ft2tf.cli.batch_records import BatchRecords
from ft2tf.cli.batch_table import FILE_COLUMNS, Row, parse_settings
from ft2tf.cli.job import Job
from ft2tf.errors import FT2TFError
from ft2tf.media.output import make_write_error
from ft2tf.media.source import expand_home
from ft2tf.media.subtitles import SUBTITLE_SUFFIXES
from ft2tf.speech.voice import DEFAULT_VOICE, VOICE_NAME
from ft2tf.text.lexicon import Lexicon
from ft2tf.text.normalization import normalize_text

OUTSIDE_DIRECTORY = "it is outside the output directory; give a name relative to -o"
SOURCE_SETTINGS = ("voice", "silent", "audio")  # a row that has one replaces the command's choice among them


@dataclass(frozen=True)
class Task:
    row_number: int
    job: Job
    fingerprint: str
    model: str | None
    device: str | None


class BatchPlanner:
    def __init__(
        self, rows: Mapping[int, Row], table: Path, output_directory: Path, defaults: Mapping[str, Any]
    ) -> None:
        """`defaults` fill the rows' empty cells. It reads all `rows`, since one can conflict with another."""
        self._rows, self._table, self._output_directory, self._defaults = rows, table, output_directory, defaults
        self.records = BatchRecords(output_directory)
        self._load_lexicon = cache(Lexicon)
        self._input_rows: dict[str, int] = {}  # the first row that reads each file
        self._output_rows: dict[str, int] = {}  # and that writes it
        for number, row in rows.items():
            for name in (*FILE_COLUMNS, "background"):  # one at a time, so that a bad row's inputs are protected too
                with suppress(FT2TFError):
                    cell = {name: row[name]} if isinstance(row, Mapping) and name in row else {}
                    paths = parse_settings(cell, table.parent).get(name, defaults.get(name, []))
                    for path in paths if isinstance(paths, list) else [paths]:
                        self._input_rows.setdefault(_get_file_key(path), number)
            with suppress(FT2TFError):  # reported when the row is checked
                for path in self._resolve_outputs(self._get_settings(number)).values():
                    self._output_rows.setdefault(_get_file_key(path), number)

    def plan_row(self, number: int) -> Task | None:
        """Return a row's task, or None if its outputs are current. Raises FT2TFError for a bad row."""
        settings = self._get_settings(number)
        outputs = self._resolve_outputs(settings)
        for path in outputs.values():
            if (other := self._output_rows[_get_file_key(path)]) != number:
                raise make_write_error(path, f"it is also the output of row {other}")
            if other := self._input_rows.get(_get_file_key(path), 0):
                raise make_write_error(path, f"it is an input of row {other}")
        if "face" not in settings:
            raise FT2TFError("It has no `face`. Fill in that column, or pass --face.")
        if not settings.keys() & {"text", "text_file", "audio"} or settings.keys() >= {"text", "text_file"}:
            raise FT2TFError("It must have one of `text` and `text_file`, or `audio`.")
        lexicon = {"lexicon": self._load_lexicon(settings["lexicon"])} if "lexicon" in settings else {}
        job, fingerprint = Job.from_settings(settings | outputs | lexicon), self.records.compute_fingerprint(settings)
        if self.records.is_current(job, fingerprint):
            return None
        for output in job.get_output_paths():
            create_directory(output.parent)
        _check_job(job)
        return Task(number, job, fingerprint, settings.get("model"), settings.get("device"))

    def _get_settings(self, number: int) -> dict[str, Any]:
        cells = parse_settings(self._rows[number], self._table.parent)
        has_source = any(cells.get(name) for name in SOURCE_SETTINGS)
        return {k: v for k, v in self._defaults.items() if not (has_source and k in SOURCE_SETTINGS)} | cells

    def _resolve_outputs(self, settings: Mapping[str, Any]) -> dict[str, str]:
        if "output" not in settings:
            raise FT2TFError("It has no `output`. Name the video, such as intro.mp4.")
        video = self._resolve_output(settings["output"])
        outputs = {"output": video if video.suffix else video.with_name(f"{video.name}.mp4")}
        if subtitles := settings.get("subtitles"):
            is_suffix = (suffix := f".{subtitles.lower().lstrip('.')}") in SUBTITLE_SUFFIXES
            outputs["subtitles"] = (
                outputs["output"].with_suffix(suffix) if is_suffix else self._resolve_output(subtitles)
            )
        root = Path(os.path.realpath(self._output_directory))
        for path in outputs.values():
            if root not in Path(os.path.realpath(path)).parents:  # through a link
                raise make_write_error(path, OUTSIDE_DIRECTORY)
        return {name: str(path) for name, path in outputs.items()}

    def _resolve_output(self, name: str) -> Path:
        path = PureWindowsPath(name)  # it accepts both separators
        if path.anchor or ".." in path.parts or not path.parts:
            raise make_write_error(name, OUTSIDE_DIRECTORY)
        return self._output_directory.joinpath(*path.parts)


def create_directory(path: Path) -> None:
    try:
        path.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise make_write_error(path, f"its directory cannot be created ({str(error.strerror).lower()})") from error


def _get_file_key(path: str) -> str:
    """Names that differ only in case are one file on macOS and Windows."""
    return unicodedata.normalize("NFC", os.path.realpath(expand_home(path))).casefold()


def _check_job(job: Job) -> None:
    """Beyond the checks of `say`, find the words that cannot be read, which would otherwise stop a video part way."""
    options = job.check_settings()
    voice = VOICE_NAME.fullmatch(str(options.voice or DEFAULT_VOICE))
    if job.text and options.audio is None and (language := options.language or (voice and voice[1])):
        for utterance in options.script_reader.read_utterances(job.text, language, options.speed):
            spoken = "".join(span.alias or span.text for span in utterance.spans if span.ipa is None)
            normalize_text(spoken, utterance.language)
