"""The interface between the training loop and a preset."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import numpy as np
from torch import Tensor, nn
from transformers import PreTrainedModel

Batch = dict[str, Any]  # nested tensors
Discriminate = Callable[[Tensor], Tensor]  # images (B, 3, 48, 96) in 0..1 to logits (B,) that they are real


class Losses(NamedTuple):
    """A tuple, because Accelerate converts only tuples, lists and dicts from bf16 to fp32."""

    terms: dict[str, Tensor]  # already weighted; the loop minimizes their sum
    real: Tensor | None = None  # (B, 3, 48, 96), the discriminator's training images; None to skip its update
    fake: Tensor | None = None


@dataclass
class ValidationResult:
    scores: dict[str, float]
    image: np.ndarray | None = None  # uint8 (H, W, 3), rows of real images above rows of generated ones


class Examples(Protocol):
    """A source of batches. It is pickled for the loader's worker processes, so it must not refer to a model."""

    def sample_batch(self, rng: np.random.Generator, size: int) -> Batch:
        """Return a batch that depends on `rng` alone, so that a resumed run repeats it."""


class Objective[Model: PreTrainedModel](nn.Module, ABC):
    """A model together with its examples and losses."""

    examples: Examples

    def __init__(self, model: Model) -> None:
        super().__init__()
        self.model = model

    @abstractmethod
    def forward(self, batch: Batch, discriminate: Discriminate, progress: float) -> Losses:
        """Compute the losses of a batch from `move_to_device`. `progress` is the completed fraction of the run.

        Reading a tensor's value here, as indexing with a boolean mask does, would block until the GPU is idle.
        """

    @abstractmethod
    def validate(self) -> ValidationResult:
        """Score the model on the validation speakers. Called in eval mode, without gradients."""
