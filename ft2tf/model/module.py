"""Networks that run without transformers' modeling code, which takes two seconds to import."""

import json
from pathlib import Path
from typing import Any, Self

import torch
from safetensors.torch import load_file
from torch import nn


class ConfiguredModule(nn.Module):
    """A subclass that also inherits `PreTrainedModel` adds saving, the Hub, and checks for untrusted checkpoints."""

    config: Any
    config_class: Any

    def create_layers(self) -> None:
        """Add the layers that `self.config` describes."""
        raise NotImplementedError

    @classmethod
    def from_directory(cls, directory: Path) -> Self:
        """Load a checkpoint that this release wrote, for inference on the CPU."""
        module = cls()
        module.config = cls.config_class.from_dict(json.loads((directory / "config.json").read_bytes()))
        with torch.random.fork_rng(devices=[]):  # the initial weights must not advance the caller's generator
            module.create_layers()
        module.load_state_dict(load_file(directory / "model.safetensors"))
        return module.eval().requires_grad_(False)

    @property
    def device(self) -> torch.device:
        return next(self.parameters()).device
