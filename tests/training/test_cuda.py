"""Training on a GPU. Each run is a subprocess, because Accelerate chooses its device once for each process."""

import os
import shutil
import subprocess
import sys

import numpy as np
import pytest
import torch
from safetensors.torch import load_file

from ft2tf import FT2TFModel
from ft2tf.training.live.speech import SpeechExamples
from ft2tf.training.sampling import collate_examples, move_to_device

DEVICE = torch.device("cuda")
pytestmark = [pytest.mark.cuda, pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")]

# Trains without the media libraries, accepts any SyncNet, and copies the run after its second step.
SCRIPT = """
import shutil, sys
sys.modules.update(dict.fromkeys(["av", "cv2", "ai_edge_litert", "onnxruntime", "piper_tts"]))
from ft2tf.training import command, run_directory
from ft2tf.training.paper import stages
stages.MIN_ACCURACY = 0
write_model = run_directory.RunDirectory.write_model
def write_model_and_copy(directory, model):
    write_model(directory, model)
    if directory.path.name == "run" and not directory.path.with_name("resumed").exists():
        shutil.copytree(directory.path, directory.path.with_name("resumed"))
run_directory.RunDirectory.write_model = write_model_and_copy
sys.exit(command.main())
"""


def run_training(arguments, precision):
    environment = {"ACCELERATE_USE_CPU": str(DEVICE.type == "cpu"), "ACCELERATE_MIXED_PRECISION": precision}
    command = [sys.executable, "-c", SCRIPT, *arguments, "--loader-workers=2"]
    result = subprocess.run(command, env=os.environ | environment, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    assert f"1 x {DEVICE.type}" in result.stdout
    return result.stdout


@pytest.fixture(scope="module", params=["live-no", "live-bf16", "paper-no", "paper-bf16"])
def trained_run(request, build_arguments, tmp_path_factory):
    """The directory, arguments and precision of a finished run of four steps."""
    preset, precision = request.param.split("-")
    directory = tmp_path_factory.mktemp(request.param) / "run"
    options = ["--save-every", 2, "--gradient-accumulation", 2, "--validation-share", 0.75, "--learning-rate", 1e-3]
    if preset == "paper":
        options += ["--syncnet-steps", 2, "--syncnet-channels", 1]
    arguments = build_arguments(directory, *options, preset=preset)
    run_training(arguments, precision)
    return directory, arguments, precision


def load_parameters(run):
    model = FT2TFModel.from_pretrained(run / "model")
    return torch.nn.utils.parameters_to_vector(each.contiguous() for each in model.parameters()).detach()


def test_training_updates_the_model_and_the_discriminator(trained_run):
    directory = trained_run[0]
    state = torch.load(directory / "state.pt", map_location="cpu")
    assert state["step"] == state["optimizer"]["state"][0]["step"] == 4
    assert state["discriminator_optimizer"]["state"][0]["step"] >= 1
    assert all(weight.isfinite().all() for weight in load_file(directory / "model/model.safetensors").values())
    assert FT2TFModel.from_pretrained(directory / "model").config.sync_loss


def test_resumed_run_follows_the_uninterrupted_one(trained_run, tmp_path):
    """CUDA kernels are not deterministic, so the difference is compared with the size of the update."""
    directory, arguments, precision = trained_run
    resumed = shutil.copytree(directory.with_name("resumed"), tmp_path / "copy")
    start, expected = load_parameters(resumed), load_parameters(directory)
    assert "at step 2 of 4" in run_training([*arguments, f"--output={resumed}"], precision)
    assert (load_parameters(resumed) - expected).norm() < 0.5 * (expected - start).norm()


@torch.no_grad()
def test_model_gives_the_same_output_as_on_the_cpu(trained_run, prepared):
    model, clip = FT2TFModel.from_pretrained(trained_run[0] / "model"), prepared.items[0]
    example = SpeechExamples(prepared, [clip], model.config).load_window(clip, np.arange(15), reference_frame=0)
    example["embedding"] = prepared.read_text_features(model.config.emotion_encoder, clip.id)
    outputs = []
    for device in (torch.device("cpu"), DEVICE):
        batch = move_to_device(collate_examples([example]), device)
        inputs = [batch.get(name) for name in ("reference", "articulation", "word_states", "embedding")]
        output = model.to(device)(*inputs)
        outputs.append((output.motion if output.faces is None else output.faces).cpu())
    expected, actual = outputs
    torch.testing.assert_close(actual, expected, rtol=0, atol=0.02 * float(expected.abs().max()))  # allows TF32
