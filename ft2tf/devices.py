"""Choosing where the networks run."""

import torch

from ft2tf.errors import FT2TFError


def resolve_device(name: str | None, preset: str = "live") -> torch.device:
    """Return the named device if this machine has it; "auto" is its GPU, or else the CPU.

    That is the `paper` preset's default. The `live` preset's is the CPU, where its images are warped anyway.
    """
    if name == "auto" or (not name and preset == "paper"):
        return torch.accelerator.current_accelerator(check_available=True) or torch.device("cpu")
    try:
        return torch.empty(0, device=name or "cpu").device
    except RuntimeError, AssertionError, ImportError:  # which one depends on the device and on how torch was built
        raise FT2TFError(f"`device` {name!r} is not available. Use auto, cpu, or cuda or mps if present.") from None
