"""The settings that determine a run's result, and each preset's defaults."""

from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True)
class Settings:
    """The defaults are the `live` preset's."""

    preset: str = "live"
    changes: dict[str, Any] = field(default_factory=dict)  # to the preset's FT2TFConfig
    init_from: str | None = None
    mouth_attention_only: bool = False  # if true, every other weight of `init_from` is kept
    seed: int = 0
    validation_share: float = 0.1

    steps: int = 800
    batch_size: int = 24  # for one process and one accumulation step
    gradient_accumulation: int = 1
    process_count: int | None = None  # that the run started with; None if unknown
    learning_rate: float = 2e-3
    warmup_fraction: float = 0.03  # of `steps`
    weight_decay: float = 0.05
    ema_decay: float = 0.995
    discriminator_channels: int = 4
    discriminator_learning_rate: float = 8e-4

    # For the `paper` preset only.
    syncnet: str | None = None  # the directory of a trained SyncNet
    syncnet_steps: int = 50_000
    syncnet_channels: int = 32

    # For the `audio` preset only.
    teacher_rounds: int = 2
    teacher_steps: int = 900  # in each round

    @property
    def effective_batch_size(self) -> int:
        return self.batch_size * self.gradient_accumulation * (self.process_count or 1)


PRESET_SETTINGS = {
    "live": Settings(),
    "audio": Settings("audio", steps=5000, batch_size=64, learning_rate=1e-3, ema_decay=0.998),
    "paper": Settings(
        "paper",
        steps=200_000,
        batch_size=16,
        learning_rate=1e-4,
        weight_decay=0.01,
        ema_decay=0.999,
        discriminator_channels=32,
    ),
}
