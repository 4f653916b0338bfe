"""Migration of runs from format 1 to format 2.

run.json and each state.pt are replaced at different times, so each carries its own format version.
"""

from typing import Any

from ft2tf.model.configuration import PAPER_ONLY_SETTINGS
from ft2tf.model.migration import migrate_settings, migrate_weight_name

FORMAT_VERSION = 2

RENAMED_STATE_KEYS = {
    "optimiser": "optimizer",
    "discriminator_optimiser": "discriminator_optimizer",
    "schedule": "scheduler",
}


def migrate_run_settings(settings: dict[str, Any]) -> dict[str, Any]:
    """Convert the fields of `Settings`. Format 1 did not record `process_count`."""
    renamed = {"warmup_fraction" if name == "warm_up" else name: value for name, value in settings.items()}
    changes = migrate_changes(settings["changes"], settings["preset"], settings["init_from"])
    return renamed | {"changes": changes, "process_count": None}


def migrate_changes(changes: dict[str, Any], preset: str, init_from: str | None) -> dict[str, Any]:
    """Return the `--set` values that give the model that `changes` gave in format 1."""
    migrated = migrate_settings(changes, 1, preset)
    if init_from and "language_encoder" not in changes:  # it comes from that model, not from the preset
        migrated.pop("language_encoder", None)
    # Format 1 accepted these for `live`, and ignored them.
    return {name: value for name, value in migrated.items() if preset == "paper" or name not in PAPER_ONLY_SETTINGS}


def migrate_state(state: dict[str, Any]) -> dict[str, Any]:
    weights = {migrate_weight_name(name): value for name, value in state["model"].items()}
    return {RENAMED_STATE_KEYS.get(key, key): value for key, value in state.items()} | {"model": weights}
