"""The training loop: steps, logging, validation and checkpoints."""

from collections.abc import Iterator
from dataclasses import dataclass
from time import perf_counter

import torch
from accelerate import Accelerator
from torch.utils.tensorboard import SummaryWriter
from tqdm import tqdm

from ft2tf.training.batches import StepBatches
from ft2tf.training.objective import Objective
from ft2tf.training.run_directory import RunDirectory
from ft2tf.training.settings import Settings
from ft2tf.training.trainer import Trainer

LOG_INTERVAL = 10  # steps


@dataclass(frozen=True)
class RuntimeOptions:
    """How a run uses the hardware."""

    accelerator: Accelerator
    save_every: int
    loader_workers: int


class ThroughputMeter:
    """Measures the training speed since the last `reset`."""

    def __init__(self, samples_per_step: int) -> None:
        self._samples_per_step = samples_per_step
        self.reset()

    def reset(self) -> None:
        self._start_time, self._wait_seconds, self._step_count = perf_counter(), 0.0, 0

    def time_loader[Item](self, loader: Iterator[Item]) -> Iterator[Item]:
        """Yield the loader's items. The wait for the first is the workers' start-up, and is not counted."""
        request_time = None
        for item in loader:
            if request_time is None:
                self.reset()
            else:
                self._wait_seconds += perf_counter() - request_time
            self._step_count += 1
            yield item
            request_time = perf_counter()

    def compute_metrics(self) -> dict[str, float]:
        seconds = perf_counter() - self._start_time
        return {
            "samples_per_second": self._step_count * self._samples_per_step / seconds,
            "data_wait_fraction": self._wait_seconds / seconds,
        }


def fit_model(objective: Objective, settings: Settings, directory: RunDirectory, runtime: RuntimeOptions) -> None:
    """Train to `settings.steps`, from the directory's state if it has one."""
    accelerator = runtime.accelerator
    trainer = Trainer(objective, settings, accelerator)
    if state := directory.read_state():
        trainer.load_state_dict(state)
        accelerator.print(f"Resuming {directory.path} at step {trainer.step} of {settings.steps}.")
    accelerator.wait_for_everyone()
    writer = SummaryWriter(directory.logs, purge_step=trainer.step + 1) if accelerator.is_main_process else None
    dataset = StepBatches(objective.examples, settings, accelerator.process_index)
    loader = dataset.load(trainer.step, runtime.loader_workers, pin_memory=accelerator.device.type == "cuda")
    meter = ThroughputMeter(settings.effective_batch_size)
    if writer and trainer.step == settings.steps:  # the run may have been killed between its last state and its model
        _save_checkpoint(trainer, objective, directory, writer, {})
    objective.train()
    with tqdm(desc="Training", total=settings.steps, initial=trainer.step, disable=None if writer else True) as bar:
        for seed, batches in meter.time_loader(loader):
            torch.manual_seed(seed)
            trainer.run_step(batches)
            bar.update()
            should_save = trainer.step % runtime.save_every == 0 or trainer.step == settings.steps
            if not should_save and trainer.step % LOG_INTERVAL:
                continue
            losses = trainer.read_losses()  # on every process, so that all stop together
            if writer:
                speed = meter.compute_metrics()
                _log_scalars(writer, "loss", losses, trainer.step)
                _log_scalars(writer, "speed", speed, trainer.step)
                bar.set_postfix(speed, loss=sum(losses.values()) - losses.get("discriminator", 0))
                if should_save:
                    _save_checkpoint(trainer, objective, directory, writer, speed)
                    meter.reset()
    if writer:
        writer.close()
    accelerator.wait_for_everyone()


def _save_checkpoint(
    trainer: Trainer, objective: Objective, directory: RunDirectory, writer: SummaryWriter, speed: dict[str, float]
) -> None:
    directory.write_state(trainer.state_dict())
    with trainer.average.swap_weights(), torch.no_grad():
        directory.write_model(objective.model)
        validation = objective.eval().validate()
    objective.train()
    _log_scalars(writer, "validation", validation.scores, trainer.step)
    if validation.image is not None:
        writer.add_image("validation/frames", validation.image, trainer.step, dataformats="HWC")
    writer.flush()
    summary = "".join(f", {name} {value:.4g}" for name, value in (validation.scores | speed).items())
    with tqdm.external_write_mode():
        print(f"Step {trainer.step}: saved{summary}", flush=True)


def _log_scalars(writer: SummaryWriter, group: str, values: dict[str, float], step: int) -> None:
    for name, value in values.items():
        writer.add_scalar(f"{group}/{name}", value, step)
