import copy
import subprocess
import sys

import numpy as np
import pytest
import torch
from accelerate import Accelerator
from accelerate.utils import convert_to_fp32
from torch.overrides import TorchFunctionMode

from ft2tf import FT2TFConfig, FT2TFModel
from ft2tf.errors import FT2TFError
from ft2tf.model.configuration import PAPER_ONLY_SETTINGS
from ft2tf.training.discriminator import Discriminator
from ft2tf.training.live.objective import LiveObjective
from ft2tf.training.objective import Losses
from ft2tf.training.paper.objective import PaperObjective
from ft2tf.training.paper.sync_objective import SyncObjective
from ft2tf.training.paper.syncnet import SyncNet, SyncNetConfig
from ft2tf.training.sampling import move_to_device
from ft2tf.training.settings import Settings
from ft2tf.training.trainer import Trainer

SETTINGS = Settings(steps=10, discriminator_channels=1)
LATE_STEP = 7  # by which every loss has started
SMALL_MODEL = {"width": 8, "visual_channels": 1, "dropout": 0.1, "context_dropout": 0.0}
SMALL_PAPER_MODEL = {"reference_frames": 2, "painted_frames": 5, "whole_face": False}


def build_objective(data, kind, **changes):
    torch.manual_seed(0)
    clips = [item for item in data.items if not item.is_still]
    syncnet = SyncNet(SyncNetConfig(channels=1))
    if kind == "syncnet":
        return SyncObjective(syncnet, data, clips, clips)
    if kind == "live":
        return LiveObjective(FT2TFModel(FT2TFConfig.from_preset(kind, **SMALL_MODEL | changes)), data, data.items, [])
    config = FT2TFConfig(preset=kind, **SMALL_MODEL | SMALL_PAPER_MODEL | changes)
    return PaperObjective(FT2TFModel(config), syncnet, data, clips, [])


def build_trainer(objective):
    trainer = Trainer(objective.train(), SETTINGS, Accelerator())
    trainer.step = LATE_STEP
    return trainer, [objective.examples.sample_batch(np.random.default_rng(0), 2)]


def compute_terms(objective):
    batch = move_to_device(objective.examples.sample_batch(np.random.default_rng(1), 4), objective.model.device)
    with torch.no_grad():
        terms = objective.train()(batch, Discriminator(1), LATE_STEP / SETTINGS.steps).terms
    return {name: float(term) for name, term in terms.items()}


FACE_TERMS = {"pixels", "sync", "adversarial"}
CHANGED_TERMS = [  # preset, setting, value, the terms that it must change, and whether it may change others
    ("live", "adversarial_loss", False, {"adversarial"}, False),
    ("live", "dropout", 0.5, {"points"}, True),
    ("live", "context_dropout", 0.5, {"points"}, True),
    ("paper", "adversarial_loss", False, {"adversarial"}, False),
    ("paper", "sync_loss", False, {"sync"}, False),
    ("paper", "mouth_weight", 0, {"pixels"}, False),
    ("paper", "landmark_weight", 0, {"landmarks"}, False),
    ("paper", "judges_from", 0.5, {"sync", "adversarial"}, False),
    ("paper", "late_weights_from", 0.9, FACE_TERMS, False),
    ("paper", "dropout", 0.5, {"landmarks"}, True),
    ("paper", "context_dropout", 0.5, {"landmarks"}, True),
    ("paper", "shift", 0, {"pixels"}, True),
    ("paper", "other_moment_share", 0, {"pixels"}, True),
    ("paper", "reference_frames", 1, {"pixels"}, True),
    ("paper", "painted_frames", 10, {"pixels"}, True),
    ("paper", "keep_reference", False, {"pixels"}, True),
    ("paper", "whole_face", True, {"pixels"}, True),
]


@pytest.fixture(scope="module")
def default_terms(prepared):
    return {preset: compute_terms(build_objective(prepared, preset)) for preset in ("live", "paper")}


@pytest.mark.parametrize(("preset", "name", "value", "expected", "may_change_others"), CHANGED_TERMS)
def test_setting_changes_its_loss_terms(prepared, default_terms, preset, name, value, expected, may_change_others):
    terms = compute_terms(build_objective(prepared, preset, **{name: value}))
    changed = {term for term, default in default_terms[preset].items() if terms.get(term) != default}
    assert changed >= expected if may_change_others else changed == expected


def test_every_paper_setting_is_tested():
    assert {row[1] for row in CHANGED_TERMS} >= PAPER_ONLY_SETTINGS


@pytest.mark.parametrize("preset", ["live", "paper"])
@pytest.mark.parametrize("adversarial_loss", [True, False])
def test_discriminator_is_trained_only_with_the_adversarial_loss(prepared, preset, adversarial_loss):
    trainer, batches = build_trainer(build_objective(prepared, preset, adversarial_loss=adversarial_loss))
    initial_weight = trainer.state_dict()["discriminator"]["0.weight"].clone()
    trainer.run_step(batches)
    assert ("discriminator" in trainer.read_losses()) == adversarial_loss
    assert torch.equal(trainer.state_dict()["discriminator"]["0.weight"], initial_weight) != adversarial_loss


def test_accelerate_converts_losses_to_fp32():
    value = torch.ones((), dtype=torch.bfloat16)
    terms, real, fake = convert_to_fp32(Losses({"pixels": value}, value, value))
    assert terms["pixels"].dtype == real.dtype == fake.dtype == torch.float32


@pytest.mark.parametrize("is_loss_finite", [True, False])
def test_no_weight_changes_from_the_first_non_finite_step(prepared, is_loss_finite):
    objective = build_objective(prepared, "live")
    trainer, batches = build_trainer(objective)
    trainer.run_step(batches)
    state = trainer.state_dict()  # its tensors are views of the trainer's
    tensors = [list(objective.parameters()), state["discriminator"], state["optimizer"]["state"]]
    expected = copy.deepcopy(tensors)
    if is_loss_finite:
        hook = objective.model.mouth_decoder.mean_fit.register_hook(lambda gradient: gradient * torch.inf)
    else:
        hook = objective.register_forward_hook(lambda _, __, losses: losses.terms.update(x=torch.tensor(torch.nan)))
    trainer.run_step(batches)
    hook.remove()
    trainer.run_step(batches)
    torch.testing.assert_close(tensors, expected, atol=0, rtol=0)
    for method in (trainer.read_losses, trainer.state_dict):
        with pytest.raises(FT2TFError, match=f"not finite at step {LATE_STEP + 2},"):
            method()


class HostReadRecorder(TorchFunctionMode):
    """Records the calls that would copy a value from a GPU to the host."""

    NAMES = "item tolist numpy cpu nonzero masked_select masked_scatter __bool__ __float__ __int__ __index__"

    def __init__(self):
        super().__init__()
        self.calls = []

    def __torch_function__(self, function, types, args=(), kwargs=None):
        name = function.__name__
        indices = args[1] if name in ("__getitem__", "__setitem__") else ()
        indices = indices if isinstance(indices, tuple) else (indices,)
        if name in self.NAMES.split() or any(getattr(index, "dtype", None) == torch.bool for index in indices):
            self.calls.append(name)
        return function(*args, **kwargs or {})


@pytest.mark.parametrize("kind", ["live", "paper", "syncnet"])
def test_step_reads_no_value_from_the_device(prepared, kind):
    trainer, batches = build_trainer(build_objective(prepared, kind))
    with HostReadRecorder() as recorder:
        trainer.run_step(batches)
        assert recorder.calls == []
        trainer.read_losses()
    assert "__float__" in recorder.calls


SIMULATION = """
import sys
from tests.simulated_device import NAME, register_device
libraries = register_device()
from ft2tf.data.store import PreparedData
from ft2tf.training.discriminator import Discriminator
from ft2tf.training.sampling import move_to_device
from tests.training.test_trainer import build_objective, np, torch
torch.set_grad_enabled(False)
for kind in "live", "paper", "syncnet":
    objective = build_objective(PreparedData(sys.argv[1]), kind).to(NAME)
    batch = move_to_device(objective.examples.sample_batch(np.random.default_rng(0), 2), objective.model.device)
    terms = objective(batch, Discriminator(1).to(NAME), 1.0).terms
    assert all(term.device.type == NAME and term.isfinite() for term in terms.values())
"""


def test_losses_stay_on_a_simulated_device(prepared):
    result = subprocess.run([sys.executable, "-c", SIMULATION, prepared.directory], capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
