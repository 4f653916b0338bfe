"""A run's directory. Every file is replaced atomically, so a run that is killed at any moment can resume.

run.json    the format version, the settings, and a fingerprint of the data
state.pt    all that the next step depends on
step.json   the step of the last state that was saved, which identifies an older copy of state.pt
model/      the averaged weights, for `from_pretrained`; written after the state
logs/       TensorBoard's event files
syncnet/    the last four again, for the `paper` preset's SyncNet
"""

import json
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import torch
from transformers import PreTrainedModel

from ft2tf.errors import FT2TFError
from ft2tf.training.migration import FORMAT_VERSION, migrate_run_settings, migrate_state
from ft2tf.training.settings import Settings


@dataclass(frozen=True)
class RunDirectory:
    path: Path

    @property
    def model(self) -> Path:
        return self.path / "model"

    @property
    def logs(self) -> Path:
        return self.path / "logs"

    @property
    def state(self) -> Path:
        return self.path / "state.pt"

    @property
    def syncnet(self) -> RunDirectory:
        return RunDirectory(self.path / "syncnet")

    def get_teacher_directory(self, index: int) -> RunDirectory:
        return RunDirectory(self.path / f"teacher{index + 1}")

    def read_description(self) -> tuple[Settings, str] | None:
        """Return the run's settings and data fingerprint, or None if it has saved no state."""
        if not (self._has_state() or self.syncnet.state.exists() or self.get_teacher_directory(0).state.exists()):
            return None
        with _report_read_errors(self.path / "run.json") as file:
            description = json.loads(file.read_bytes())
            settings = description["settings"]
            if self._check_version(description["format_version"]) == 1:
                settings = migrate_run_settings(settings)
            return Settings(**settings), description["data"]

    def write_description(self, settings: Settings, fingerprint: str) -> None:
        description = {"format_version": FORMAT_VERSION, "settings": asdict(settings), "data": fingerprint}
        with self._stage_files(self.path) as staging:
            (staging / "run.json").write_text(json.dumps(description, indent=2) + "\n")

    def read_state(self) -> dict[str, Any] | None:
        """Return the trainer's state, or None if there is none and training from step 0 would overwrite nothing."""
        if not self._has_state():
            return None
        with _report_read_errors(self.state):
            state = torch.load(self.state, map_location="cpu", weights_only=True)
            if self._check_version(state.get("format_version", 1)) == 1:
                state = migrate_state(state)
        with _report_read_errors(self.path / "step.json") as file:
            model_step = json.loads(file.read_bytes()) if file.exists() and self.model.exists() else 0
            if state["step"] < model_step:
                raise self._build_overwrite_error(f"is from step {state['step']}, before the model's {model_step}")
        return state

    def write_state(self, state: dict[str, Any]) -> None:
        with self._stage_files(self.path) as staging:
            with (staging / self.state.name).open("wb") as file:
                torch.save(state | {"format_version": FORMAT_VERSION}, file)
            (staging / "step.json").write_text(json.dumps(state["step"]))

    def write_model(self, model: PreTrainedModel) -> None:
        with self._stage_files(self.model) as staging:
            model.save_pretrained(staging)

    def _has_state(self) -> bool:
        if self.model.exists() and not self.state.exists():
            raise self._build_overwrite_error("is missing")
        return self.state.exists()

    def _build_overwrite_error(self, problem: str) -> FT2TFError:
        option = "--syncnet" if self.path.name == "syncnet" else "--init-from"
        return FT2TFError(
            f"{self.state} {problem}, so training would overwrite {self.model} from an earlier step. "
            f"Choose another --output; add {option} {self.model} to use its weights."
        )

    def _check_version(self, version: int) -> int:
        if version > FORMAT_VERSION:
            raise FT2TFError(f"{self.path} has run format {version}, but this ft2tf reads up to {FORMAT_VERSION}.")
        return version

    @contextmanager
    def _stage_files(self, destination: Path) -> Iterator[Path]:
        """Yield an empty directory, then move its files to `destination` in the order of their names."""
        staging = self.path / ".saving"  # a fixed name, so that the next save deletes what a killed one left
        shutil.rmtree(staging, ignore_errors=True)
        self.path.mkdir(parents=True, exist_ok=True)
        staging.mkdir(mode=0o700)  # the files that it replaces may be private
        yield staging
        destination.mkdir(exist_ok=True)
        for file in sorted(staging.iterdir()):
            with file.open("rb+") as written:
                os.fsync(written.fileno())
            if (target := destination / file.name).exists():
                shutil.copymode(target, file)
            file.replace(target)
        staging.rmdir()


@contextmanager
def _report_read_errors(file: Path) -> Iterator[Path]:
    try:
        yield file
    except FT2TFError:
        raise
    except Exception as error:  # each parser has its own error types
        raise FT2TFError(f"{file} is missing or damaged, so the run cannot resume. Choose another --output.") from error
