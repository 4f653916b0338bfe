"""Deciding which indexed item, and which speaker, each incoming item is.

An item is identified by its file's content. Paths and listings only link it to an earlier version and to its speaker.
"""

import os
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np

from ft2tf.data.lrs import LRS_CORPORA
from ft2tf.data.source import Source, hash_text
from ft2tf.data.store import Item, PreparedData, Provenance

SPLITS_BY_PRECEDENCE = ("test", "validation", "train")  # a duplicate never moves a held-out clip into training
MAX_LANDMARK_DISTANCE = 0.02  # mean, in eye spans, between two runs of tracking on one file
MAX_LIGHT_DIFFERENCE = 0.02  # separates aligned portraits, whose landmarks can be closer than that
FACE_ARRAYS = ("shapes", "poses", "light")


def describe_sources(selected: Iterable[Source], corpus: Sequence[Source], indexed: Sequence[Item]) -> list[Item]:
    """Return an item without frames for each of `selected`, a subset of `corpus`. This reads each file in full."""
    known_paths = {item.provenance.speaker_path for item in indexed if item.provenance}
    hash_path = cache(lambda path: hash_text(os.path.realpath(path)))

    def hash_speaker_path(source: Source) -> str:
        # Through another root, a file that is under a known speaker's directory is still that speaker's.
        ancestors = () if source.shares_offset else map(hash_path, (source.path, *source.path.parents))
        return next(filter(known_paths.__contains__, ancestors), hash_path(source.speaker_path))

    speakers = group_by(corpus, hash_speaker_path)
    hash_speaker_listing = cache(lambda key: _hash_listing(speakers[key], lambda source: source.path.name))
    corpus_listing = _hash_listing(corpus, lambda source: source.name) if corpus else ""

    def describe(source: Source) -> Item:
        key = hash_speaker_path(source)
        return Item(
            **{name: getattr(source, name) for name in ("id", "corpus", "speaker", "recording", "emotion")},
            split=source.split or "train",
            source=source.name,
            text="",
            frame_count=0,
            eye_span=0.0,
            has_images=False,
            source_bytes=source.path.stat().st_size,
            provenance=Provenance(source.id, hash_path(source.path), corpus_listing, key, hash_speaker_listing(key)),
        )

    return list(map(describe, selected))


def match_by_content(incoming: Iterable[Item], indexed: Iterable[Item]) -> dict[str, Item]:
    """Map incoming ids to the indexed items with the same content hash."""
    by_content = {item.provenance.content: item for item in indexed if item.provenance}
    return {new.id: old for new in incoming if new.provenance and (old := by_content.get(new.provenance.content))}


def has_same_name(path: Path, item: Item) -> bool:
    """Whether `path` ends with a clip's path within its corpus. Uncompressed stills often share a name and a size."""
    return not item.is_still and path.as_posix().endswith(f"/{item.source}")


def has_same_face(arrays: Mapping[str, np.ndarray], data: PreparedData, item: Item) -> bool:
    """Compare `FACE_ARRAYS` with `item`'s. For files of equal size, this replaces the hash that format 1 lacks."""
    stored = {name: data.read_array(item, name) for name in FACE_ARRAYS}
    if len(arrays["shapes"]) != item.frame_count or abs(arrays["light"] - stored["light"]).max() > MAX_LIGHT_DIFFERENCE:
        return False
    first, second = (
        face["shapes"] @ face["poses"][:, :2, :3].mT + face["poses"][:, None, :2, 3] for face in (arrays, stored)
    )
    return bool(np.linalg.norm(first - second, axis=-1).mean() < MAX_LANDMARK_DISTANCE * item.eye_span)


def reconcile_items(
    incoming: Sequence[Item], indexed: Sequence[Item], matches: Mapping[str, Item], *, is_merge: bool
) -> tuple[dict[int, Item], list[Item]]:
    """Return the incoming items by index, relabeled and without duplicates, and the indexed items that they outdate.

    `matches` maps an incoming id to the indexed item of the same file, whose id and speaker it then takes.
    """
    outdated = _find_outdated(incoming, indexed, matches, is_merge=is_merge)
    predecessors = {**outdated, **matches}
    corpora = {key: item.corpus for item in indexed for key in (item.speaker, _get_corpus_key(item))}
    corpora |= {_get_corpus_key(new): old.corpus for new in incoming if (old := predecessors.get(new.id))}

    def rank_duplicate(index: int) -> tuple[int, bool, bool]:
        item, old = incoming[index], matches.get(incoming[index].id)
        has_moved = old is None or _get_path_key(old) != _get_path_key(item)
        return SPLITS_BY_PRECEDENCE.index(item.split), has_moved, "/" not in item.source

    order = sorted(range(len(incoming)), key=rank_duplicate)
    speakers = _assign_speakers([incoming[index] for index in order], indexed, predecessors, is_merge=is_merge)
    taken_ids, seen_ids, accepted = {item.id for item in indexed}, set(), {}
    for index, speaker in zip(order, speakers, strict=True):
        item, match = incoming[index], matches.get(incoming[index].id)
        if item.id in seen_ids or (match and _is_held_out_copy(item, match)):
            continue
        seen_ids.add(item.id)
        item_id = match.id if match else item.id
        while not match and item_id in taken_ids:  # format 1 derived ids from names
            item_id = hash_text(item_id)
        taken_ids.add(item_id)
        old, old_provenance = predecessors.get(item.id), match.provenance if match else None
        corpus, provenance = item.corpus, item.provenance or old_provenance
        if corpus not in LRS_CORPORA:
            known_corpus = corpora.get(old.speaker if old else speaker) or corpora.get(_get_corpus_key(item), corpus)
            corpus = corpus if known_corpus in LRS_CORPORA else known_corpus
            if old and old.speaker != speaker:  # a copy in another speaker's directory must not link the two
                speaker, provenance = old.speaker, old_provenance or provenance
        recording = speaker if item.recording == item.speaker else item.recording
        accepted[index] = replace(
            item, id=item_id, corpus=corpus, speaker=speaker, recording=recording, provenance=provenance
        )
    return accepted, list(outdated.values())


def group_by[T, K](values: Iterable[T], get_key: Callable[[T], K]) -> dict[K, list[T]]:
    groups = defaultdict(list)
    for value in values:
        groups[get_key(value)].append(value)
    return dict(groups)


def _find_outdated(
    incoming: Sequence[Item], indexed: Sequence[Item], matches: Mapping[str, Item], *, is_merge: bool
) -> dict[str, Item]:
    """Map the ids of changed files to their previous items: at the same path, or of the same name in a moved corpus."""
    matched_ids = {item.id for item in matches.values()}
    unmatched = [item for item in indexed if item.id not in matched_ids]
    by_name = group_by(unmatched, lambda item: item.source)
    conflicts = [(new, old) for new in incoming if new.id not in matches for old in by_name.get(new.source, [])]
    # Positive for two corpora in which most same-named files are identical.
    balance = Counter(_get_corpus_keys(new, matches[new.id]) for new in incoming if new.id in matches)
    overlapping = set(balance)
    balance.subtract(_get_corpus_keys(new, old) for new, old in conflicts)
    outdated = {
        new.id: old
        for new, old in conflicts
        if balance[keys := _get_corpus_keys(new, old)] > 0
        or (keys in overlapping and not old.provenance and old.corpus == new.corpus)  # format 1 has no path hash
    }
    if not is_merge:  # on another machine, the same path is another file
        by_path = {_get_path_key(item): item for item in unmatched}
        for new in incoming:
            is_unchanged = new.id in matches and _get_path_key(matches[new.id]) == _get_path_key(new)
            if not is_unchanged and _get_path_key(new) in by_path:
                outdated[new.id] = by_path[_get_path_key(new)]
    return outdated


def _assign_speakers(
    incoming: Sequence[Item], indexed: Sequence[Item], predecessors: Mapping[str, Item], *, is_merge: bool
) -> list[str]:
    """Return the speaker of each incoming item: a known one if there is evidence for it, or else an unused name."""
    relocated_ids = {item.id for item in predecessors.values()}
    by_key = {key: item.speaker for item in indexed if item.id not in relocated_ids for key in _get_speaker_keys(item)}
    by_id = {item_id: item.speaker for item_id, item in predecessors.items()}
    members = group_by(indexed, lambda item: item.speaker)

    def get_group_key(item: Item) -> str:
        return item.speaker if is_merge or not item.provenance else item.provenance.speaker_path

    speakers = {}
    for group_key, group in group_by(incoming, get_group_key).items():
        keys = [key for item in group for key in _get_speaker_keys(item)]
        overlaps = Counter(by_id[item.id] for item in group if item.id in by_id).most_common()
        known = [name for name, count in overlaps if 2 * count >= min(len(group), len(members[name]))]
        known += [by_key[key] for key in keys if key in by_key]
        speaker = group[0].speaker
        if group[0].corpus not in LRS_CORPORA:  # whose names are globally unique
            while not known and _is_other_speaker(group, members.get(speaker, [])):
                speaker += f"#{group[0].id[:8]}"
            speaker = known[0] if known else speaker
        speakers[group_key] = speaker
        members.setdefault(speaker, []).extend(item for item in group if item.id not in by_id)
        by_key |= dict.fromkeys(keys, speaker)
        by_id |= {item.id: speaker for item in group if item.id not in by_id}
    return [speakers[get_group_key(item)] for item in incoming]


def _is_other_speaker(group: Sequence[Item], namesakes: Sequence[Item]) -> bool:
    """Without provenance, one name is one speaker, unless a file name occurs on both sides."""
    if all(any(item.provenance for item in side) for side in (group, namesakes)):
        return True
    return not {item.source for item in group}.isdisjoint(item.source for item in namesakes)


def _is_held_out_copy(item: Item, match: Item) -> bool:
    rank = SPLITS_BY_PRECEDENCE.index
    return item.source != match.source and rank(item.split) > rank(match.split)


def _hash_listing(sources: Sequence[Source], get_name: Callable[[Source], str]) -> str:
    entries = [(get_name(source), source.path.stat().st_size) for source in sources]
    return hash_text(ascii([sources[0].id, sources[-1].id, entries]))


def _get_path_key(item: Item) -> str | None:
    return item.provenance.path if item.provenance else None


def _get_corpus_key(item: Item) -> str:
    return item.provenance.corpus_listing if item.provenance else item.corpus


def _get_corpus_keys(*items: Item) -> tuple[str, ...]:
    return tuple(map(_get_corpus_key, items))


def _get_speaker_keys(item: Item) -> tuple[str, ...]:
    return (item.provenance.speaker_path, item.provenance.speaker_listing) if item.provenance else ()
