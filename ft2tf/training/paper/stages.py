"""The `paper` preset's first stage: train a SyncNet, test it, and freeze it."""

from collections.abc import Sequence
from dataclasses import replace

import torch

from ft2tf.data.store import Item, PreparedData
from ft2tf.errors import FT2TFError
from ft2tf.model.modeling import FT2TFModel
from ft2tf.training.loop import RuntimeOptions, fit_model
from ft2tf.training.paper.objective import PaperObjective
from ft2tf.training.paper.sync_objective import SyncObjective
from ft2tf.training.paper.syncnet import SyncNet, SyncNetConfig
from ft2tf.training.paper.windows import MIN_CLIP_FRAMES, select_usable_clips
from ft2tf.training.run_directory import RunDirectory
from ft2tf.training.settings import Settings

MIN_ACCURACY = 0.65  # on held-out speakers, where chance is 0.5
SYNCNET_LEARNING_RATE = 1e-3


def build_paper_objective(
    model: FT2TFModel,
    data: PreparedData,
    split: tuple[Sequence[Item], Sequence[Item]],
    settings: Settings,
    directory: RunDirectory,
    runtime: RuntimeOptions,
) -> PaperObjective:
    """Return the objective, with a SyncNet if one reaches MIN_ACCURACY. `config.sync_loss` records whether it did."""
    train, validation = map(select_usable_clips, split)
    if not train:
        raise FT2TFError(f"{data.directory} has no training clip with images and at least {MIN_CLIP_FRAMES} frames.")
    syncnet, accelerator = None, runtime.accelerator
    if model.config.sync_loss and not validation:
        accelerator.print("Training WITHOUT the sync loss: no held-out speaker can test SyncNet (--validation-share).")
    elif model.config.sync_loss:
        is_trained = directory.state.exists() and directory.syncnet.model.exists()  # the second stage has started
        if not (settings.syncnet or is_trained):
            _train_syncnet(data, (train, validation), settings, directory.syncnet, runtime)
            torch.manual_seed(settings.seed)  # the discriminator's weights must not depend on where that stage resumed
        syncnet = SyncNet.from_pretrained(settings.syncnet or directory.syncnet.model).to(accelerator.device)
        with torch.no_grad():
            accuracy = SyncObjective(syncnet, data, train, validation).validate().scores["accuracy"]
        accelerator.print(f"SyncNet is right on {accuracy:.1%} of pairs from held-out speakers; chance is 50%.")
        if accuracy < MIN_ACCURACY:
            accelerator.print(f"Training WITHOUT the sync loss, which needs {MIN_ACCURACY:.0%} (--syncnet-steps).")
            syncnet = None
    model.config.sync_loss = syncnet is not None
    return PaperObjective(model, syncnet, data, train, validation)


def _train_syncnet(
    data: PreparedData,
    split: tuple[list[Item], list[Item]],
    settings: Settings,
    directory: RunDirectory,
    runtime: RuntimeOptions,
) -> None:
    runtime.accelerator.print(f"First, SyncNet for {settings.syncnet_steps} steps.")
    objective = SyncObjective(SyncNet(SyncNetConfig(channels=settings.syncnet_channels)), data, *split)
    settings = replace(settings, steps=settings.syncnet_steps, learning_rate=SYNCNET_LEARNING_RATE)
    fit_model(objective, settings, directory, runtime)
