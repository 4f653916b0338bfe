"""Sampling items by speaker, and stacking examples into batches."""

from collections import Counter
from collections.abc import Sequence

import numpy as np
import torch
from accelerate.utils import recursively_apply

from ft2tf.data.audio_store import AudioItem
from ft2tf.data.store import Item
from ft2tf.training.objective import Batch

SPEAKER_EXPONENT = 0.35  # a speaker with 100 times the frames is sampled 5 times as often


class SpeakerSampler[Sampled: (Item, AudioItem)]:
    """Sampling clips uniformly would bias the model towards the speakers with the most clips."""

    def __init__(self, items: Sequence[Sampled], exponent: float = SPEAKER_EXPONENT) -> None:
        self._items: Sequence[Sampled] = items
        frame_counts: Counter[str] = Counter()
        for item in items:
            frame_counts[item.speaker] += item.frame_count
        self._cumulative_weights = np.cumsum(
            [item.frame_count * frame_counts[item.speaker] ** (exponent - 1) for item in items]
        )

    def sample_items(self, rng: np.random.Generator, count: int) -> list[Sampled]:
        indices = self._cumulative_weights.searchsorted(rng.random(count) * self._cumulative_weights[-1])
        return [self._items[index] for index in indices]


def subsample_evenly(items: Sequence[Item], max_count: int) -> Sequence[Item]:
    return items[:: max(-(-len(items) // max_count), 1)]


def collate_examples(examples: Sequence[dict[str, np.ndarray]]) -> dict[str, torch.Tensor]:
    """Stack examples, with floats as float32. Images stay uint8, which is a quarter of the bytes to copy."""
    batch = {name: torch.from_numpy(np.stack([example[name] for example in examples])) for name in examples[0]}
    return {name: values.float() if values.is_floating_point() else values for name, values in batch.items()}


def move_to_device(batch: Batch, device: torch.device) -> Batch:
    """Copy a batch without blocking, and convert its uint8 images to float32 in 0..1."""

    def move_tensor(tensor: torch.Tensor) -> torch.Tensor:
        tensor = tensor.to(device, non_blocking=True)
        return tensor / 255 if tensor.dtype == torch.uint8 else tensor

    return recursively_apply(move_tensor, batch)
