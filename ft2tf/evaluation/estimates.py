"""Means over clips and Fréchet distances, each with a 95% confidence interval."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
from scipy import stats
from torch import Tensor, nn
from torchmetrics.image.fid import FrechetInceptionDistance

CONFIDENCE = 0.95
JACKKNIFE_GROUPS = 5  # of clips; each costs one more eigendecomposition, of 2,048 rows for FID


@dataclass(frozen=True)
class Estimate:
    value: float
    low: float | None  # None for a single clip
    high: float | None
    clips: int


def estimate_mean(values: Iterable[float | None]) -> Estimate | None:
    """Return the mean of the clips that have a value, with Student's t interval."""
    measured = [value for value in values if value is not None]
    if not measured:
        return None
    standard_error = float(stats.sem(measured)) if len(measured) > 1 else None
    return _create_estimate(float(np.mean(measured)), standard_error, len(measured) - 1, len(measured))


class FrechetDistance:
    """Between generated and real features, over all frames. Its memory does not grow with the clips."""

    def __init__(self, width: int) -> None:
        self._width, self._clip_count = width, 0
        self._groups: defaultdict[int, FrechetInceptionDistance] = defaultdict(self._create_metric)

    def add_clip(self, generated: Tensor, real: Tensor) -> None:
        """Accumulate one clip's features, (T, D) twice."""
        group = self._groups[self._clip_count % JACKKNIFE_GROUPS]
        group.update(generated.double(), real=False)
        group.update(real.double(), real=True)
        self._clip_count += 1

    def compute_estimate(self) -> Estimate:
        """The interval is a jackknife estimate that omits each group of clips in turn."""
        groups = list(self._groups.values())
        standard_error = None
        if len(groups) > 1:
            distances = [self._compute_distance([other for other in groups if other is not group]) for group in groups]
            standard_error = float(np.sqrt((len(groups) - 1) * np.var(distances)))
        return _create_estimate(self._compute_distance(groups), standard_error, len(groups) - 1, self._clip_count)

    def _compute_distance(self, groups: Sequence[FrechetInceptionDistance]) -> float:
        merged = self._create_metric()
        for group in groups:
            merged.merge_state(group)
        # `compute` warns unless `update` was called.
        merged.update(groups[0].real_features_sum.new_empty(0, self._width), real=True)
        return float(merged.compute())

    def _create_metric(self) -> FrechetInceptionDistance:
        return FrechetInceptionDistance(_IdentityExtractor(self._width))


class _IdentityExtractor(nn.Identity):
    """Lets torchmetrics take precomputed features, since the real frames' features serve several rows."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.num_features = width


def _create_estimate(value: float, standard_error: float | None, degrees_of_freedom: int, clips: int) -> Estimate:
    if standard_error is None:
        return Estimate(value, None, None, clips)
    half_width = float(stats.t.ppf((1 + CONFIDENCE) / 2, degrees_of_freedom)) * standard_error
    return Estimate(value, value - half_width, value + half_width, clips)
