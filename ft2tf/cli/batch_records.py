"""What a batch has made, so that a second run makes only what is missing or changed."""

import hashlib
import json
import os
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import Any

from ft2tf.cli.batch_table import FILE_COLUMNS, NAME_OR_FILE_COLUMNS
from ft2tf.cli.job import Job
from ft2tf.errors import FT2TFError
from ft2tf.media.output import write_atomically
from ft2tf.media.source import expand_home

RECORD_DIRECTORY = ".ft2tf-batch"
FORMAT_VERSION = 1


class BatchRecords:
    """Each video has its own record, so that processes never write the same file."""

    def __init__(self, output_directory: Path) -> None:
        self._output_directory = output_directory
        self._hash_input = cache(_hash_input)

    def compute_fingerprint(self, settings: Mapping[str, Any]) -> str:
        """Input files count by their contents, so moving or copying a project changes nothing."""
        values = {name: value for name, value in settings.items() if name not in ("output", "subtitles", "device")}
        for name in values.keys() & (FILE_COLUMNS + NAME_OR_FILE_COLUMNS):
            sources = values[name] if isinstance(values[name], list) else [values[name]]
            values[name] = [self._hash_input(source, name == "model") for source in sources]
        return hashlib.sha256(json.dumps(values, sort_keys=True).encode()).hexdigest()

    def is_current(self, job: Job, fingerprint: str) -> bool:
        try:
            record, expected = json.loads(self._get_path(job).read_bytes()), self._make_record(job, fingerprint)
            return record["fingerprint"] == fingerprint and record["sizes"].items() >= expected["sizes"].items()
        except OSError, ValueError, KeyError:
            return False

    def start_record(self, job: Job) -> None:
        """Remove the old record first, so that a run that stops part way leaves no stale one."""
        try:
            self._get_path(job).parent.mkdir(exist_ok=True)
            self._get_path(job).unlink(missing_ok=True)
        except OSError as error:
            raise FT2TFError(f"Cannot write {error.filename}: {str(error.strerror).lower()}.") from error

    def write_record(self, job: Job, fingerprint: str) -> None:
        with write_atomically(self._get_path(job)) as temporary:
            temporary.write_text(json.dumps(self._make_record(job, fingerprint)))

    def _make_record(self, job: Job, fingerprint: str) -> dict[str, Any]:
        sizes = {self._get_name(path): path.stat().st_size for path in job.get_output_paths()}
        return {"format_version": FORMAT_VERSION, "fingerprint": fingerprint, "sizes": sizes}

    def _get_path(self, job: Job) -> Path:
        digest = hashlib.sha256(os.fsencode(self._get_name(Path(job.output)))).hexdigest()
        return self._output_directory / RECORD_DIRECTORY / f"{digest[:32]}.json"

    def _get_name(self, path: Path) -> str:
        return path.relative_to(self._output_directory).as_posix()


def _hash_input(source: str, is_model: bool = False) -> str | list[str]:
    """Return the digest of a file, or those of a checkpoint directory's files; or `source` itself if it is a name."""
    path = expand_home(source)
    if is_model and path.is_dir():
        return [str(_hash_input(str(file))) for file in sorted(path.iterdir()) if file.is_file()]
    if not path.is_file():
        return source
    try:
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    except OSError as error:
        raise FT2TFError(f"Cannot read {source}: {str(error.strerror).lower()}.") from error
