"""Loading a run's batches. Each depends only on the seed, the rank and the step, so resuming needs no random state."""

import copyreg
import multiprocessing
from collections.abc import Iterator

import numpy as np
from torch.utils.data import DataLoader, Dataset

from ft2tf.data.store import PreparedData
from ft2tf.errors import FT2TFError
from ft2tf.training.objective import Batch, Examples
from ft2tf.training.settings import Settings

# A worker process opens the directory again, and has its own cache of records.
copyreg.pickle(PreparedData, lambda data: (PreparedData, (data.directory,)))


class StepBatches(Dataset):
    """Item n is one process's input for step n: a seed for dropout, and a batch for each accumulation step."""

    def __init__(self, examples: Examples, settings: Settings, rank: int) -> None:
        self._examples, self._settings, self._rank = examples, settings, rank

    def __getitem__(self, step: int) -> tuple[int, list[Batch]] | FT2TFError:
        settings = self._settings
        rng = np.random.default_rng([settings.seed, self._rank, step])
        seed, batch_count = int(rng.integers(2**63)), settings.gradient_accumulation
        try:
            return seed, [self._examples.sample_batch(rng, settings.batch_size) for _ in range(batch_count)]
        except FT2TFError as error:
            return error  # if a worker raised it, the loader would add a traceback to its message

    def load(self, first_step: int, worker_count: int, pin_memory: bool) -> Iterator[tuple[int, list[Batch]]]:
        """Yield the items from `first_step` to the end of the run."""
        steps = range(first_step, self._settings.steps)
        multiprocessing.set_forkserver_preload(["ft2tf.training.run"])  # or each worker imports torch, in turn
        for item in DataLoader(
            self, None, sampler=steps, num_workers=worker_count if steps else 0, pin_memory=pin_memory
        ):
            if isinstance(item, FT2TFError):
                raise item
            yield item
