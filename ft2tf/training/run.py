"""A whole run: resolve its settings, build its model and objective, and train."""

import hashlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch
from accelerate import Accelerator
from filelock import FileLock, Timeout

from ft2tf.data.audio_store import AudioStore
from ft2tf.data.store import Item, PreparedData
from ft2tf.errors import FT2TFError
from ft2tf.hub import suppress_logging
from ft2tf.model.modeling import FT2TFConfig, FT2TFModel
from ft2tf.training.audio.stages import build_audio_objective, initialize_encoder
from ft2tf.training.live.mouth_attention import MouthAttentionObjective
from ft2tf.training.live.objective import LiveObjective
from ft2tf.training.live.teeth import fit_teeth_model
from ft2tf.training.loop import RuntimeOptions, fit_model
from ft2tf.training.migration import migrate_changes
from ft2tf.training.objective import Objective
from ft2tf.training.paper.stages import build_paper_objective
from ft2tf.training.run_directory import RunDirectory
from ft2tf.training.settings import PRESET_SETTINGS, Settings
from ft2tf.training.splits import split_items


def run_training(data: PreparedData, output: Path, options: dict[str, Any], runtime: RuntimeOptions) -> Path:
    """Train or resume the run in `output`, and return its model's directory. `options` are fields of `Settings`."""
    accelerator, directory = runtime.accelerator, RunDirectory(output)
    description = directory.read_description()
    fingerprint = _compute_fingerprint(data, description[0].preset if description else options.get("preset"))
    if description:
        stored_settings = _resolve_resumed_settings(directory, *description, options, fingerprint)
    else:
        stored_settings = replace(_resolve_new_settings(options), process_count=accelerator.num_processes)
    if stored_settings.process_count is None:
        stored_settings = replace(stored_settings, process_count=accelerator.num_processes)
        accelerator.print(
            f"This run did not record its process count, which sets the effective batch size. Assuming "
            f"{accelerator.num_processes}; if that is wrong, stop and correct process_count in {output / 'run.json'}."
        )
    settings = _distribute_batches(stored_settings, accelerator)
    train_items, validation_items = split = split_items(data.items, settings.validation_share)
    if all(item.is_still for item in train_items):
        raise FT2TFError(f"{data.directory} has no clips of speech to train on, outside its test split.")
    torch.manual_seed(settings.seed)
    is_audio = settings.preset == "audio"
    model: Any = (
        initialize_encoder(settings, directory) if is_audio else _build_model(settings, directory, data, train_items)
    )
    if settings.preset == "live":
        fit_teeth_model(model.mouth_decoder.textures, data, train_items)
    if settings.mouth_attention_only:
        _check_mouth_attention_run(settings, model, train_items)
    accelerator.print(
        f"Training the {settings.preset} preset ({model.num_parameters() / 1e6:.1f} M parameters) on "
        f"{len(train_items)} items, validating on {len(validation_items)}; {accelerator.num_processes} x "
        f"{accelerator.device.type}, effective batch size {settings.effective_batch_size}."
    )
    accelerator.wait_for_everyone()
    with suppress_logging(), _lock_directory(directory, accelerator.is_main_process):
        if accelerator.is_main_process:
            directory.write_description(stored_settings, fingerprint)
        if settings.preset == "paper":
            objective: Objective = build_paper_objective(model, data, split, settings, directory, runtime)
        elif is_audio:
            objective = build_audio_objective(model, data, split, settings, directory, runtime)
        elif settings.mouth_attention_only:
            objective = MouthAttentionObjective(model, data, *split)
        else:
            objective = LiveObjective(model, data, *split)
            model.config.idle_motion |= settings.changes.get("idle_motion", {})  # these override the measured values
        fit_model(objective, settings, directory, runtime)
    return directory.model


def _resolve_new_settings(options: dict[str, Any]) -> Settings:
    preset = options.get("preset", "live")
    if "init_from" in options and preset != "audio":
        preset = FT2TFModel.from_pretrained(options["init_from"]).config.preset
        if options.get("preset", preset) != preset:
            raise FT2TFError(f"{options['init_from']} is a {preset} model. Omit --preset.")
    for name in options:
        if (owner := {"syncnet": "paper", "teacher": "audio"}.get(name.partition("_")[0], preset)) != preset:
            raise FT2TFError(f"--{name.replace('_', '-')} applies only to the `{owner}` preset, not to `{preset}`.")
    return replace(PRESET_SETTINGS[preset], **options)


def _resolve_resumed_settings(
    directory: RunDirectory, stored: Settings, stored_fingerprint: str, options: dict[str, Any], fingerprint: str
) -> Settings:
    """A resumed run keeps its settings, except that `steps` may increase."""
    advice = f"Choose another --output; add --init-from {directory.model} to start from its weights."
    if stored_fingerprint != fingerprint:
        raise FT2TFError(f"The run in {directory.path} was trained on other data. {advice}")
    settings = replace(stored, steps=max(stored.steps, options.get("steps", 0)))
    for name, value in options.items():
        if name == "changes" and migrate_changes(value, stored.preset, stored.init_from) == stored.changes:
            continue  # the command line that started the run in format 1
        if value != getattr(settings, name):
            raise FT2TFError(f"The run in {directory.path} has {name} {getattr(settings, name)}, not {value}. {advice}")
    return settings


def _check_mouth_attention_run(settings: Settings, model: FT2TFModel, items: Sequence[Item]) -> None:
    if not (settings.init_from and model.mouth_attention):
        raise FT2TFError(
            "--mouth-attention-only needs --init-from with a `live` model, and `mouth_attention` and `local_attention` "
            "set to true."
        )
    if not any(item.has_images and not item.is_still for item in items):
        raise FT2TFError("--mouth-attention-only needs clips that were prepared without --geometry-only.")


def _distribute_batches(settings: Settings, accelerator: Accelerator) -> Settings:
    """Keep the effective batch size on any number of processes, by changing the gradient accumulation."""
    batch_count, process_count = settings.effective_batch_size // settings.batch_size, accelerator.num_processes
    if batch_count % process_count:
        raise FT2TFError(
            f"The run's effective batch size is {batch_count} x {settings.batch_size}, which {process_count} processes "
            f"cannot divide into whole batches. Launch with --num_processes {settings.process_count}."
        )
    return replace(settings, process_count=process_count, gradient_accumulation=batch_count // process_count)


def _build_model(settings: Settings, directory: RunDirectory, data: PreparedData, items: Sequence[Item]) -> FT2TFModel:
    if settings.init_from and (directory.model / "config.json").exists():
        # The state has all the weights, and the source model may have changed since the run started.
        return FT2TFModel(FT2TFConfig.from_pretrained(directory.model))
    if settings.init_from:
        return _load_with_changes(settings.init_from, settings.changes)
    config = FT2TFConfig.from_preset(settings.preset, **settings.changes)
    clip = next(item for item in items if not item.is_still)
    config.emotion_width = data.read_text_features(config.emotion_encoder, clip.id).shape[-1]
    if config.language_key:
        config.language_width = data.read_text_features(config.language_key, clip.id).shape[-1]
    return FT2TFModel(config)


def _load_with_changes(name: str, changes: dict[str, Any]) -> FT2TFModel:
    """A change may disable a module or add the mouth attention or learned teeth, but no other weight."""
    source = FT2TFModel.from_pretrained(name)
    FT2TFConfig.check_changes(changes, source.config.preset)
    model, weights = FT2TFModel(replace(source.config, **changes)), source.state_dict()
    for key, expected in model.state_dict().items():
        if key.startswith(("mouth_attention.", "mouth_decoder.textures.components")):
            continue
        if key not in weights or weights[key].shape != expected.shape:
            raise FT2TFError(f"With these --set changes, {name} has no weights of the right shape for {key}.")
    model.load_state_dict(weights, strict=False)
    return model


def _compute_fingerprint(data: PreparedData, preset: str | None) -> str:
    digest = hashlib.sha256(ascii(AudioStore(data.directory).items).encode() if preset == "audio" else b"")
    for item in data.items:
        if item.split != "test":
            digest.update(ascii((item.id, item.split, item.text, item.frame_count)).encode())
    return digest.hexdigest()[:16]


@contextmanager
def _lock_directory(directory: RunDirectory, is_main_process: bool) -> Iterator[None]:
    """Exclude other runs. The operating system releases the lock even if this process is killed."""
    lock = FileLock(directory.path / ".lock", blocking=False)
    try:
        if is_main_process:
            lock.acquire()
    except Timeout:
        raise FT2TFError(f"Another run is training in {directory.path}. Choose another --output.") from None
    try:
        yield
    finally:
        lock.release()
