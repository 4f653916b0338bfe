"""The examples and loss of the duration predictor, which times videos without a voice."""

from itertools import groupby

import numpy as np
import torch
from torch import Tensor

from ft2tf.text.articulation import get_phone_features
from ft2tf.text.timeline import SILENCE, Timeline

MAX_PHONES = 32


def sample_duration_example(rng: np.random.Generator, timeline: Timeline) -> dict[str, np.ndarray]:
    """Return phones from between two pauses, padded to MAX_PHONES with zeros."""
    runs = [list(run) for silent, run in groupby(timeline.phones, lambda phone: phone.symbol == SILENCE) if not silent]
    run = runs[rng.integers(len(runs))]
    start = rng.integers(max(len(run) - MAX_PHONES, 0) + 1)
    phones = run[start : start + MAX_PHONES]
    padding = (0, MAX_PHONES - len(phones))
    return {
        "phones": np.pad([get_phone_features(phone.symbol, phone.stress) for phone in phones], (padding, (0, 0))),
        "seconds": np.pad([phone.end - phone.start for phone in phones], padding),
    }


def compute_duration_loss(log_seconds: Tensor, seconds: Tensor) -> Tensor:
    """A gamma likelihood. Squared error on the logarithm would predict the median, which is too short."""
    is_phone = seconds > 0
    ratio = torch.where(is_phone, seconds / log_seconds.exp(), 1)  # the loss is 0 at a ratio of 1
    return (ratio - ratio.log() - 1).sum() / is_phone.sum()
