"""What released versions stored still opens. See fixtures/format1/README.md."""

import json
import math
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from safetensors.torch import load_file

from ft2tf import FT2TFModel
from ft2tf.cli import main
from ft2tf.data.store import PreparedData
from ft2tf.training import command as training_command

FIXTURES = Path(__file__).parent / "fixtures" / "format1"
each_preset = pytest.mark.parametrize("preset", ["live", "paper"])


@pytest.fixture
def stored(tmp_path):
    for archive in FIXTURES.glob("*.tar.xz"):
        shutil.unpack_archive(archive, tmp_path, filter="data")
    return tmp_path


@pytest.fixture
def fast_cpu_training(monkeypatch):
    monkeypatch.setenv("ACCELERATE_USE_CPU", "true")
    monkeypatch.setattr("ft2tf.training.paper.sync_objective.VALIDATION_BATCHES", 1)


def make_input(*shape):
    return torch.arange(math.prod(shape), dtype=torch.float64).mul(0.37).sin().add(1).div(2).float().reshape(shape)


@each_preset
@torch.no_grad()
def test_checkpoint_gives_its_original_output(stored, preset):
    model = FT2TFModel.from_pretrained(stored / f"{preset}_run/model")
    output = model(make_input(1, 2, 3, 96, 96), make_input(1, 3, 4, 25), make_input(1, 3, 768), make_input(1, 384))
    actual = output.motion if preset == "live" else output.faces[..., ::8, ::8]
    np.testing.assert_allclose(actual, np.load(FIXTURES / "expected_outputs.npz")[preset], atol=1e-5)


@each_preset
def test_migrated_checkpoint_is_saved_in_the_current_format(stored, preset):
    model = FT2TFModel.from_pretrained(stored / f"{preset}_run/model")
    model.save_pretrained(stored / "saved")
    config = json.loads((stored / "saved/config.json").read_text())
    assert (config["format_version"], config["language_encoder"]) == (2, "EleutherAI/gpt-neo-125m")
    assert load_file(stored / "saved/model.safetensors").keys() == model.state_dict().keys()


@pytest.mark.parametrize(("open_data", "version"), [(PreparedData, 1), (PreparedData.create, 2)])
def test_prepared_data_keeps_every_item(stored, open_data, version):
    open_data(stored / "prepared")
    data = PreparedData(stored / "prepared")
    assert data.format_version == version
    assert ("has_pictures" in (data.directory / "index.jsonl").read_text()) == (version == 1)
    assert [item.speaker for item in data.items] == [f"corpus/clips/{name}" for name in ("second", "first", "first")]
    assert {item.source: (item.text, item.frame_count, item.emotion) for item in data.items} == {
        "first/take.mp4": ("Father bought a map.", 39, None),
        "second/take.mp4": ("Please move my farm.", 49, None),
        "first/portrait_happy.jpg": ("", 1, "happy"),
    }
    for item in data.items:
        assert item.has_images
        assert data.read_images(item, "faces", range(item.frame_count)).shape == (item.frame_count, 96, 96, 3)
        assert len(data.read_annotations(item).timeline.words) == len(item.text.split())


@pytest.mark.parametrize("output", ["prepared", "merged"])
def test_run_resumes_on_migrated_data(stored, output, capsys):
    assert main(["prepare", str(stored / "prepared"), "-o", str(stored / output)]) == 0
    assert PreparedData(stored / output).format_version == 2
    arguments = ["--data", str(stored / output), "--output", str(stored / "live_run"), "--steps", "2"]
    assert training_command.main(arguments) == 0
    assert "at step 1 of 2" in capsys.readouterr().out


@each_preset
def test_checkpoint_is_evaluated_on_prepared_data(stored, preset):
    options = ["--model", stored / f"{preset}_run/model", "-o", stored / "report", "--frames", 10, "--limit", 1]
    assert main(["evaluate", str(stored / "prepared"), "--no-networks", *map(str, options)]) == 0
    results = json.loads((stored / "report/results.json").read_text())
    assert results["preset"] == preset
    assert results["corpora"]["corpus/clips"]["rows"]["FT2TF"]["psnr"]["value"] > 10


@each_preset
def test_run_resumes_from_its_stored_state(stored, fast_cpu_training, preset, capsys):
    run = stored / f"{preset}_run"
    before = load_file(run / "model/model.safetensors")["motion_head.1.weight"].clone()
    assert training_command.main(["--data", str(stored / "prepared"), "--output", str(run), "--steps", "3"]) == 0
    assert "at step 1 of 3" in capsys.readouterr().out
    after = load_file(run / "model/model.safetensors")["motion_head.1.weight"]
    assert 0 < (after - before).abs().max() < 0.01


def build_original_command(run):
    """Return the arguments that gave a format 1 run its settings."""
    settings = json.loads((run / "run.json").read_text())["settings"]
    arguments = [f"--data={run.parent / 'prepared'}", f"--output={run}", f"--preset={settings['preset']}"]
    arguments += [f"--set={name}={json.dumps(value)}" for name, value in settings["changes"].items()]
    names = ("steps", "batch_size", "validation_share", "discriminator_channels", "init_from")
    return arguments + [f"--{name.replace('_', '-')}={settings[name]}" for name in names if settings[name] is not None]


@pytest.mark.parametrize(
    ("preset", "changes", "is_fine_tuned"),
    [
        ("live", {}, False),
        ("paper", {}, False),
        ("live", {"habits": {"nod": 0.01}, "shift": 0}, False),  # since renamed, and since refused for `live`
        ("live", {}, True),
    ],
)
def test_run_resumes_with_its_original_command(
    stored, fast_cpu_training, monkeypatch, capsys, preset, changes, is_fine_tuned
):
    def raise_interrupt(*args):
        raise KeyboardInterrupt

    run = stored / f"{preset}_run"
    description = json.loads((run / "run.json").read_text())
    description["settings"]["changes"] |= changes
    description["settings"] |= {"steps": 2, "init_from": str(stored / "deleted_model") if is_fine_tuned else None}
    (run / "run.json").write_text(json.dumps(description))
    command = build_original_command(run)

    with monkeypatch.context() as patch:  # leaves run.json in format 2 and state.pt in format 1
        patch.setattr(torch, "save", raise_interrupt)
        assert training_command.main(command) == 130
    assert "did not record its process count" in capsys.readouterr().out
    migrated = json.loads((run / "run.json").read_text())
    assert migrated["format_version"] == 2
    assert ("language_encoder" in migrated["settings"]["changes"]) != is_fine_tuned

    assert training_command.main(command) == 0
    assert "at step 1 of 2" in capsys.readouterr().out
    state = torch.load(run / "state.pt")
    assert state["format_version"] == 2 and state["optimizer"]["state"][0]["step"] == 2
    assert FT2TFModel.from_pretrained(run / "model").config.language_encoder == "EleutherAI/gpt-neo-125m"
    assert training_command.main([*command, "--set=language_encoder=null"]) == 1
