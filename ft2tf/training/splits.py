"""Splitting items into training and validation sets. The test split is in neither."""

import hashlib
from collections.abc import Sequence

from ft2tf.data.store import Item


def split_items(items: Sequence[Item], validation_share: float) -> tuple[list[Item], list[Item]]:
    """Return the training and the validation items.

    A corpus with a validation split of its own keeps it. Others hold out `validation_share` of their speakers, by a
    hash of the name, so that adding clips changes no speaker's split. If that is 0, or would leave no training clip,
    every item is for training.
    """
    usable = [item for item in items if item.split != "test"]
    presplit_corpora = {item.corpus for item in usable if item.split == "validation"}

    def is_held_out(item: Item) -> bool:
        return (
            item.split == "validation"
            if item.corpus in presplit_corpora
            else _hash_speaker(item.speaker) < validation_share
        )

    train = [item for item in usable if not is_held_out(item)]
    if validation_share == 0 or all(item.is_still for item in train):
        return usable, []
    return train, [item for item in usable if is_held_out(item)]


def _hash_speaker(speaker: str) -> float:
    """Return a uniformly distributed number in 0..1."""
    return int.from_bytes(hashlib.sha256(speaker.encode(errors="surrogateescape")).digest()[:8]) / 2**64
