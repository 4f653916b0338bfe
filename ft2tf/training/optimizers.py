"""The optimizers, and the moving average of the weights that becomes the checkpoint."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from diffusers.training_utils import EMAModel
from torch import nn

from ft2tf.training.settings import Settings

# A texel is one logit that few pixels reach, so it needs a higher rate, and decay would pull it to 0.
LEARNING_RATE_MULTIPLIERS = {"face_decoder.opacity": 10}


def build_model_optimizer(model: nn.Module, settings: Settings) -> torch.optim.Optimizer:
    """AdamW, with weight decay on matrices and kernels only."""
    groups = defaultdict(list)
    for name, parameter in model.named_parameters():
        decays = parameter.ndim > 1 and name not in LEARNING_RATE_MULTIPLIERS
        groups[LEARNING_RATE_MULTIPLIERS.get(name, 1), decays].append(parameter)
    return torch.optim.AdamW(
        [
            {"params": parameters, "lr": scale * settings.learning_rate, "weight_decay": decays * settings.weight_decay}
            for (scale, decays), parameters in groups.items()
        ],
        fused=True,
    )


def build_discriminator_optimizer(discriminator: nn.Module, settings: Settings) -> torch.optim.Optimizer:
    return torch.optim.Adam(discriminator.parameters(), settings.discriminator_learning_rate, (0.5, 0.999), fused=True)


class WeightAverage:
    """An exponential moving average of a model's parameters and of the batch-norm statistics that go with them."""

    def __init__(self, model: nn.Module, decay: float) -> None:
        self._model = model
        self._average = EMAModel(self._get_tensors(), decay=decay, foreach=True)

    def update(self) -> None:
        self._average.step(self._get_tensors())

    @contextmanager
    def swap_weights(self) -> Iterator[None]:
        """Give the model the averaged weights inside the context."""
        self._average.store(self._get_tensors())
        self._average.copy_to(self._get_tensors())
        try:
            yield
        finally:
            self._average.restore(self._get_tensors())

    def state_dict(self) -> dict[str, Any]:
        return self._average.state_dict()

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._average.load_state_dict(state)
        self._average.to(self._get_tensors()[0].device)

    def _get_tensors(self) -> list[nn.Parameter]:
        """Return views of the weights. EMAModel averages only tensors with `requires_grad`, which buffers lack."""
        return [nn.Parameter(tensor) for tensor in self._model.state_dict().values() if tensor.is_floating_point()]
