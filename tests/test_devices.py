"""Generating on a GPU gives the CPU's frames. A simulated device finds misplaced tensors where there is no GPU."""

import copy
import subprocess
import sys

import numpy as np
import pytest
import torch

from ft2tf.devices import resolve_device

SIMULATION = """
import sys
from tests.simulated_device import NAME, register_device
libraries = register_device()
from tests.test_devices import check_generation
for preset in "live", "paper":
    check_generation(preset, NAME, sys.argv[1])
"""


def check_generation(preset, device, portrait):
    from ft2tf import FT2TFConfig, FT2TFModel, FT2TFPipeline
    from ft2tf.processing import PACKAGED_CHECKPOINT

    if preset == "live":
        model = FT2TFModel.from_pretrained(PACKAGED_CHECKPOINT)
    else:
        torch.manual_seed(0)
        model = FT2TFModel(FT2TFConfig.from_preset(preset, width=16, visual_channels=1, language_encoder=None))
    expected_pipe, pipe = FT2TFPipeline(model), FT2TFPipeline(copy.deepcopy(model).to(device))
    speech = expected_pipe("Ah.", face=portrait, emotion="neutral")
    for face, options in (
        (portrait, {"text": "Ah.", "voice": None, "emotion": "happy"}),
        (
            [portrait, speech.frames[len(speech.frames) // 3]],
            {"audio": speech.audio, "sample_rate": speech.sample_rate},
        ),
    ):
        expected, actual = (each(face=face, **options).frames for each in (expected_pipe, pipe))
        assert np.abs(actual.astype(int) - expected).mean() < 0.1


@pytest.mark.cuda
@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")
@pytest.mark.parametrize("preset", ["live", "paper"])
def test_cuda_generates_the_same_frames(preset, portrait):
    check_generation(preset, "cuda", portrait)


def test_simulated_device_generates_the_same_frames(portrait):
    result = subprocess.run([sys.executable, "-c", SIMULATION, portrait], capture_output=True, text=True)
    assert result.returncode == 0, result.stderr


@pytest.mark.parametrize("accelerator", [None, torch.device("cuda")])
def test_only_the_paper_preset_defaults_to_the_accelerator(accelerator, monkeypatch):
    monkeypatch.setattr(torch.accelerator, "current_accelerator", lambda check_available: accelerator)
    cpu = torch.device("cpu")
    assert resolve_device("auto") == resolve_device(None, "paper") == (accelerator or cpu)
    assert resolve_device(None, "live") == resolve_device("cpu", "paper") == cpu
