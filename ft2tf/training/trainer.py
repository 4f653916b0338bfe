"""One training step, and all the state that the next one depends on."""

from collections.abc import Sequence
from contextlib import ExitStack
from typing import Any

import torch
from accelerate import Accelerator
from diffusers.optimization import get_cosine_schedule_with_warmup
from torch import Tensor
from torch.nn.utils import clip_grad_norm_

from ft2tf.errors import FT2TFError
from ft2tf.training.discriminator import Discriminator, compute_discriminator_loss
from ft2tf.training.objective import Batch, Objective
from ft2tf.training.optimizers import WeightAverage, build_discriminator_optimizer, build_model_optimizer
from ft2tf.training.sampling import move_to_device
from ft2tf.training.settings import Settings

MAX_GRADIENT_NORM = 5.0


class Trainer:
    def __init__(self, objective: Objective, settings: Settings, accelerator: Accelerator) -> None:
        self.step = 0
        self._settings, self._accelerator, self._model = settings, accelerator, objective.model
        self._discriminator = Discriminator(settings.discriminator_channels)
        self._wrapped_objective, self._wrapped_discriminator = accelerator.prepare(objective, self._discriminator)
        self._optimizer = build_model_optimizer(self._model, settings)
        self._discriminator_optimizer = build_discriminator_optimizer(self._discriminator, settings)
        self._scheduler = get_cosine_schedule_with_warmup(
            self._optimizer, int(settings.warmup_fraction * settings.steps), settings.steps
        )
        self.average = WeightAverage(self._model, settings.ema_decay)
        self._losses: dict[str, Tensor] = {}
        # Every step from the first non-finite one is skipped, so their count also identifies that step.
        self._skipped_step_count = torch.zeros((), device=accelerator.device)

    def run_step(self, batches: Sequence[Batch]) -> None:
        """Take one step on the batches' mean gradient, without reading any value from the device."""
        sums: dict[str, Tensor] = {}
        for batch in batches:
            with ExitStack() as stack:
                if batch is not batches[-1]:
                    stack.enter_context(self._accelerator.no_sync(self._wrapped_objective))
                    stack.enter_context(self._accelerator.no_sync(self._wrapped_discriminator))
                for name, loss in self._accumulate_gradients(batch, 1 / len(batches)).items():
                    sums[name] = loss.detach() + sums.get(name, 0)
        losses = self._accelerator.reduce(torch.stack([*sums.values()]) / len(batches), "mean")
        self._losses = dict(zip(sums, losses, strict=True))

        should_skip = (self._skipped_step_count > 0) | ~losses.isfinite().all()
        for network in (self._model, self._discriminator):
            if parameters := [parameter for parameter in network.parameters() if parameter.grad is not None]:
                should_skip |= ~clip_grad_norm_(parameters, MAX_GRADIENT_NORM).isfinite()
        self._skipped_step_count += should_skip
        for optimizer in (self._optimizer, self._discriminator_optimizer):
            optimizer.found_inf = should_skip.float()  # type: ignore[attr-defined]  # a fused kernel then does nothing
            optimizer.step()
            optimizer.zero_grad()
        self._scheduler.step()
        self.average.update()
        self.step += 1

    def read_losses(self) -> dict[str, float]:
        """Return the last step's losses, averaged over all processes. Raises if any step so far was not finite."""
        self._check_finite()
        return {name: float(loss) for name, loss in self._losses.items()}

    def state_dict(self) -> dict[str, Any]:
        self._check_finite()
        return {"step": self.step} | {name: part.state_dict() for name, part in self._get_components().items()}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.step = state["step"]
        for name, component in self._get_components().items():
            component.load_state_dict(state[name])

    def _check_finite(self) -> None:
        if skipped_step_count := int(self._skipped_step_count):
            raise FT2TFError(
                f"The loss or its gradient is not finite at step {self.step - skipped_step_count + 1}, so training "
                "stopped; the last checkpoint is intact. Start a new run with a lower --learning-rate."
            )

    def _accumulate_gradients(self, batch: Batch, weight: float) -> dict[str, Tensor]:
        self._discriminator.requires_grad_(False)  # the model's adversarial loss must not train it
        batch = move_to_device(batch, self._accelerator.device)
        losses = self._wrapped_objective(batch, self._discriminator, self.step / self._settings.steps)
        self._accelerator.backward(weight * sum(losses.terms.values()))
        self._discriminator.requires_grad_(True)
        if losses.real is None:
            return losses.terms
        logits = self._wrapped_discriminator(torch.cat([losses.real, losses.fake.detach()]))
        loss = compute_discriminator_loss(*logits.chunk(2))
        self._accelerator.backward(weight * loss)
        return losses.terms | {"discriminator": loss}

    def _get_components(self) -> dict[str, Any]:
        return {
            "model": self._model,
            "discriminator": self._discriminator,
            "optimizer": self._optimizer,
            "discriminator_optimizer": self._discriminator_optimizer,
            "scheduler": self._scheduler,
            "average": self.average,
        }
