import itertools
import json
import os
import shutil
import socket
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from accelerate import Accelerator
from filelock import FileLock
from safetensors.torch import load_file
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from ft2tf import FT2TFModel
from ft2tf.training.command import main
from ft2tf.training.live.objective import LiveObjective

SCRIPT = Path(__file__).parents[2] / "train_accelerate.py"

# Trains where the media libraries cannot be imported, and is killed halfway through writing its second checkpoint.
KILLED_WHILE_SAVING = """
import os, runpy, signal, sys, torch
sys.modules.update(dict.fromkeys(["av", "cv2", "ai_edge_litert", "piper_tts", "moviepy", "gradio"]))
save = torch.save
def save_half(state, file):
    save(state, file)
    if state["step"] == 2:
        file.truncate(file.tell() // 2)
        os.kill(os.getpid(), signal.SIGKILL)
torch.save = save_half
del sys.argv[0]
runpy.run_path(sys.argv[0], run_name="__main__")
"""


def read_weights(run):
    return (run / "model/model.safetensors").read_bytes()


def test_training_needs_no_media_library_and_resumes_exactly_after_a_kill_while_saving(
    build_arguments, prepared, finished_run, tmp_path, capsys
):
    command = [sys.executable, "-c", KILLED_WHILE_SAVING, SCRIPT, *build_arguments(tmp_path, "--save-every", 1)]
    killed = subprocess.run(command, capture_output=True, text=True)
    assert killed.returncode == -9, killed.stderr
    FT2TFModel.from_pretrained(tmp_path / "model")
    assert (
        main(["--data", str(prepared.directory), "--output", str(tmp_path), f"--threads={torch.get_num_threads()}"])
        == 0
    )
    assert "at step 1 of 4" in capsys.readouterr().out
    assert read_weights(tmp_path) == read_weights(finished_run)


@pytest.mark.parametrize("move_count", range(9))
def test_an_interrupt_between_any_two_files_resumes_exactly(train, finished_run, tmp_path, monkeypatch, move_count):
    replace, count = Path.replace, itertools.count()

    def interrupt_once(path, target):
        if next(count) == move_count:
            raise KeyboardInterrupt
        return replace(path, target)

    monkeypatch.setattr(Path, "replace", interrupt_once)
    assert train(tmp_path, "--save-every", 3) == 130
    assert train(tmp_path) == 0
    assert read_weights(tmp_path) == read_weights(finished_run)


@pytest.mark.parametrize("save_every", [1, 2])
def test_non_finite_loss_stops_the_run_and_keeps_its_checkpoint(
    train, finished_run, tmp_path, monkeypatch, capsys, save_every
):
    forward = LiveObjective.forward

    def forward_with_nan(self, batch, discriminate, progress):
        losses = forward(self, batch, discriminate, progress)
        losses.terms["emotion"] = losses.terms["emotion"] * (torch.nan if progress == 0.5 else 1)
        return losses

    with monkeypatch.context() as patch:
        patch.setattr(LiveObjective, "forward", forward_with_nan)
        assert train(tmp_path, "--save-every", save_every) == 1
    assert "not finite at step 3" in capsys.readouterr().err
    assert torch.load(tmp_path / "state.pt")["step"] == 2
    assert all(value.isfinite().all() for value in load_file(tmp_path / "model/model.safetensors").values())
    assert train(tmp_path) == 0
    assert read_weights(tmp_path) == read_weights(finished_run)


def test_loader_workers_need_no_fork_and_give_the_same_weights(train, finished_run, tmp_path, monkeypatch):
    monkeypatch.delattr(os, "fork")
    assert train(tmp_path, "--loader-workers", 2) == 0
    assert read_weights(tmp_path) == read_weights(finished_run)


def test_error_in_a_loader_worker_is_one_line(train, prepared, tmp_path, capsys):
    data_directory = shutil.copytree(prepared.directory, tmp_path / "data")
    next(data_directory.glob(f"text/*gpt-neo*/{prepared.items[1].id}.*")).unlink()
    assert train(tmp_path / "run", "--data", data_directory, "--loader-workers", 1, preset="paper") == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert "gpt-neo" in line


@pytest.mark.parametrize("preset", ["live", "paper"])
def test_training_needs_no_language_encoder(train, prepared, use_syncnet, tmp_path, preset):
    data_directory = shutil.copytree(prepared.directory, tmp_path / "data", ignore=shutil.ignore_patterns("*gpt-neo*"))
    options = (*use_syncnet, "--set=language_encoder=null") if preset == "paper" else ()
    assert train(tmp_path / "run", "--data", data_directory, "--steps", 2, *options, preset=preset) == 0
    assert FT2TFModel.from_pretrained(tmp_path / "run/model").config.language_encoder is None


def test_two_processes_train_in_bf16_and_one_resumes_with_the_same_batch_size(build_arguments, train, tmp_path, capsys):
    with socket.create_server(("127.0.0.1", 0)) as server:
        port = server.getsockname()[1]
    launch = (
        f"-m accelerate.commands.launch --multi_gpu --num_processes 2 --mixed_precision bf16 --main_process_port {port}"
    )
    options = build_arguments(tmp_path, "--gradient-accumulation", 2, "--threads", 1, "--steps", 3, preset="paper")
    environment = os.environ | {"ACCELERATE_USE_CPU": "true"}
    result = subprocess.run(
        [sys.executable, *launch.split(), SCRIPT, *options], env=environment, capture_output=True, text=True
    )
    assert result.returncode == 0, result.stderr
    assert "2 x cpu" in result.stdout and result.stdout.count("Step 3: saved") == 1
    assert FT2TFModel.from_pretrained(tmp_path / "model").config.preset == "paper"

    def count_batches():
        return torch.load(tmp_path / "state.pt")["model"]["visual_encoder.stages.0.norm.num_batches_tracked"]

    assert count_batches() == 3 * 2
    assert train(tmp_path, "--gradient-accumulation", 2, preset="paper") == 0
    assert "effective batch size 8" in result.stdout and "effective batch size 8" in capsys.readouterr().out
    assert count_batches() == 3 * 2 + 4


def test_process_count_that_would_change_the_batch_size_is_refused(train, finished_run, tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(Accelerator, "num_processes", 2)
    assert train(shutil.copytree(finished_run, tmp_path / "run"), "--steps", 5) == 1
    assert "--num_processes 1" in capsys.readouterr().err


def test_the_model_is_the_average_and_the_logs_have_losses_and_speed(finished_run):
    saved, last = load_file(finished_run / "model/model.safetensors"), torch.load(finished_run / "state.pt")["model"]
    for name in ("speech_queries.articulation.weight", "visual_encoder.stages.0.norm.running_mean"):
        assert not torch.equal(saved[name], last[name])
        torch.testing.assert_close(saved[name], last[name], atol=0.05, rtol=0)
    events = EventAccumulator(str(finished_run / "logs")).Reload()
    assert {"loss/emotion", "validation/emotion_accuracy"} <= set(events.Tags()["scalars"])
    assert events.Scalars("speed/samples_per_second")[-1].value > 0
    assert 0 < events.Scalars("speed/data_wait_fraction")[-1].value < 1


def test_fine_tuning_starts_from_the_given_weights(train, finished_run, tmp_path):
    assert train(tmp_path, "--init-from", finished_run / "model", "--seed", 5, "--learning-rate", 1e-5) == 0
    before, after = (
        load_file(run / "model/model.safetensors")["speech_queries.articulation.weight"]
        for run in (finished_run, tmp_path)
    )
    assert 0 < (after - before).abs().max() < 1e-3


def test_more_steps_extend_a_finished_run_and_the_result_is_pushed(train, finished_run, tmp_path, monkeypatch):
    pushed, run = [], shutil.copytree(finished_run, tmp_path / "run")
    monkeypatch.setattr(FT2TFModel, "push_to_hub", lambda model, name: pushed.append((name, model.name_or_path)))
    assert train(run, "--steps", 6, "--push-to-hub", "me/mine") == 0
    assert torch.load(run / "state.pt")["step"] == 6 and read_weights(run) != read_weights(finished_run)
    assert pushed == [("me/mine", str(run / "model"))]


def edit_state(run, **changes):
    torch.save(torch.load(run / "state.pt") | changes, run / "state.pt")


def edit_description(run, **changes):
    (run / "run.json").write_text(json.dumps(json.loads((run / "run.json").read_text()) | changes))


@pytest.mark.parametrize(
    ("damage", "options", "cause"),
    [
        (lambda run: None, ["--seed", 1], "has seed 0, not 1"),
        (lambda run: None, ["--data", "nowhere"], "ft2tf prepare YOUR_CLIPS -o nowhere"),
        (lambda run: edit_description(run, data="other"), [], "other data"),
        (lambda run: edit_description(run, format_version=99), [], "run format 99"),
        (lambda run: (run / "state.pt").write_bytes(b"damaged"), [], "state.pt is missing or damaged"),
        (lambda run: [(run / name).unlink() for name in ("state.pt", "run.json")], [], "would overwrite"),
        (
            lambda run: (run / "state.pt").unlink(),
            ["--save-every", 1],
            "state.pt is missing, so training would overwrite",
        ),
        (lambda run: edit_state(run, step=2), ["--save-every", 1], "from step 2, before the model's 4"),
        (lambda run: edit_state(run, format_version=99), [], "run format 99"),
        (lambda run: None, ["--set", "width=24"], "has changes {}, not {'width': 24}"),
        (lambda run: None, ["--steps", 3], "has steps 4, not 3"),
    ],
)
def test_run_that_cannot_resume_reports_the_cause_and_keeps_its_model(
    train, finished_run, tmp_path, capsys, damage, options, cause
):
    damage(run := shutil.copytree(finished_run, tmp_path / "run"))
    assert train(run, *options) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert cause in line and read_weights(run) == read_weights(finished_run)


def test_two_runs_cannot_share_a_directory(train, tmp_path, capsys):
    with FileLock(tmp_path / ".lock"):
        assert train(tmp_path) == 1
    assert "Another run" in capsys.readouterr().err


def test_fine_tuning_can_drop_a_module_but_not_reshape_one(train, finished_run, tmp_path, capsys):
    start = ("--init-from", finished_run / "model", "--steps", 1)
    assert train(tmp_path, *start, "--set", "width=24") == 1
    assert "no weights of the right shape" in capsys.readouterr().err
    assert train(tmp_path, *start, "--set", "local_attention=false") == 0
    assert FT2TFModel.from_pretrained(tmp_path / "model").local_attention is None


@pytest.mark.parametrize(
    "option",
    [
        ("--seed", 1),
        ("--batch-size", 3),
        ("--gradient-accumulation", 2),
        ("--learning-rate", 1e-3),
        ("--validation-share", 0.75),
        ("--discriminator-channels", 2),
        ("--discriminator-learning-rate", 1e-2),
    ],
    ids=lambda option: option[0],
)
def test_option_changes_the_trained_weights(train, finished_run, tmp_path, option):
    assert train(tmp_path, *option) == 0
    network = "discriminator" if "discriminator" in option[0] else "model"
    actual, default = (torch.load(run / "state.pt")[network] for run in (tmp_path, finished_run))
    assert not all(torch.equal(actual[name], default[name]) for name in default)


def test_idle_motion_setting_overrides_the_measured_value(train, tmp_path, monkeypatch):
    monkeypatch.setattr("ft2tf.training.live.idle_motion.MIN_CLIP_FRAMES", 30)
    assert train(tmp_path, "--steps", 1, '--set=idle_motion={"nod": 0.5}') == 0
    idle_motion = FT2TFModel.from_pretrained(tmp_path / "model").config.idle_motion
    assert idle_motion["nod"] == 0.5 and idle_motion["pitch"] > 0


def test_syncnet_options_are_refused_for_live(train, tmp_path, capsys):
    assert train(tmp_path, "--syncnet-steps", 5) == 1
    assert "--syncnet-steps applies only to the `paper` preset" in capsys.readouterr().err
