"""These fixtures import no media library and download nothing, so that test_cuda.py runs on a bare GPU machine."""

import shutil
from dataclasses import replace
from pathlib import Path

import pytest
import torch

from ft2tf.data.store import PreparedData
from ft2tf.training.command import main
from ft2tf.training.live.mouths import SHARP_CLIP_SPAN

FORMAT_1_FIXTURES = Path(__file__).parents[1] / "fixtures/format1"
SMALL_PAPER_SETTINGS = {
    "emotion_encoder": "sentence-transformers/all-MiniLM-L6-v2",
    "language_encoder": "EleutherAI/gpt-neo-125m",
    **{"language_layers": 2, "width": 32, "visual_channels": 1, "reference_frames": 2, "painted_frames": 5},
    "whole_face": "false",
}


@pytest.fixture(scope="session")
def prepared(tmp_path_factory):
    """Two clips and a still, labeled as sharp so that `live` trains its discriminator on them."""
    directory = tmp_path_factory.mktemp("data")
    shutil.unpack_archive(FORMAT_1_FIXTURES / "prepared.tar.xz", directory, filter="data")
    data = PreparedData(directory / "prepared")
    data.write_index([replace(item, eye_span=SHARP_CLIP_SPAN) for item in data.items])
    return data


@pytest.fixture(scope="session")
def build_arguments(prepared):
    """Builds the command line of a tiny run."""

    def build(output, *extra, preset="live"):
        arguments = ["--data", prepared.directory, "--output", output, "--preset", preset, "--steps", 4]
        arguments += ["--batch-size", 2, "--validation-share", 0, "--discriminator-channels", 1]
        if preset == "paper":
            arguments += [f"--set={name}={value}" for name, value in SMALL_PAPER_SETTINGS.items()]
        return [*map(str, [*arguments, "--threads", torch.get_num_threads(), *extra])]

    return build


@pytest.fixture(scope="session", autouse=True)
def use_cpu():
    """Resuming is exact only on a CPU. Accelerate reads this variable once for each process."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("ACCELERATE_USE_CPU", "true")
        yield


@pytest.fixture(scope="session")
def train(build_arguments):
    """Runs that command line in this process, and returns the exit status."""
    return lambda output, *extra, **options: main(build_arguments(output, *extra, **options))


@pytest.fixture(scope="session")
def finished_run(train, use_cpu, tmp_path_factory):
    """The directory of an uninterrupted `live` run."""
    directory = tmp_path_factory.mktemp("finished")
    assert train(directory) == 0
    return directory


@pytest.fixture
def use_syncnet(monkeypatch):
    """Holds out one clip, and accepts a SyncNet of any accuracy."""
    monkeypatch.setattr("ft2tf.training.run.split_items", lambda items, share: (items[1:], items[:1]))
    monkeypatch.setattr("ft2tf.training.paper.sync_objective.VALIDATION_BATCHES", 1)
    monkeypatch.setattr("ft2tf.training.paper.stages.MIN_ACCURACY", 0)
    return ("--syncnet-steps", 2, "--syncnet-channels", 1)
