"""Choosing the clips to evaluate on. This loads no model."""

from collections import defaultdict
from dataclasses import dataclass

import numpy as np

from ft2tf.data.store import Item, PreparedData
from ft2tf.errors import FT2TFError
from ft2tf.units import FPS

MIN_SCORED_FRAMES, MAX_SCORED_FRAMES = 5, 30 * FPS  # per clip


@dataclass(frozen=True)
class Selection:
    split: str  # "test", "validation", "train" or "all"
    corpora: dict[str, list[Item]]


def select_clips(data: PreparedData, split: str | None = None, limit: int | None = None) -> Selection:
    """Take a split: by default the test split, or everything if there is none. `limit` is for each corpus."""
    if limit is not None and limit < 1:
        raise FT2TFError(f"`limit` must be at least 1, got {limit}.")
    clips = [item for item in data.items if not item.is_still]
    split = split or ("test" if any(item.split == "test" for item in clips) else "all")
    corpora = defaultdict(list)
    for item in clips:
        if split in ("all", item.split) and item.has_images:
            corpora[item.corpus].append(item)
    if not corpora:
        qualifier = "" if split == "all" else f" in its {split} split"
        raise FT2TFError(
            f"{data.directory} has no clips with images{qualifier}. Prepare some, without --geometry-only."
        )
    return Selection(
        split, {name: _sample_evenly(items, limit or len(items)) for name, items in sorted(corpora.items())}
    )


def _sample_evenly(items: list[Item], max_count: int) -> list[Item]:
    return [items[index] for index in np.linspace(0, len(items), min(max_count, len(items)), endpoint=False, dtype=int)]
