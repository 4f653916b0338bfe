"""Keeping a prepared directory's index consistent with its item files, even if the process is killed."""

import os
import shutil
from collections.abc import Iterable, Set
from dataclasses import replace
from pathlib import Path

from tqdm import tqdm

from ft2tf.data.audio_store import AudioStore, get_audio_path
from ft2tf.data.identity import FACE_ARRAYS, group_by, has_same_face, match_by_content, reconcile_items
from ft2tf.data.offsets import estimate_offset
from ft2tf.data.store import Item, PreparedData, contains_images, copy_item, get_item_path, read_item
from ft2tf.face.geometry import measure_lip_gap
from ft2tf.media.output import write_atomically


def remove_items(data: PreparedData, items: Iterable[Item]) -> None:
    """Delete `items` with their text features and audio, and drop the index entries whose files are missing."""
    encoders = list(data.directory.glob("text/*"))
    for item in items:
        for path in [*(encoder / f"{item.id}.npy" for encoder in encoders), get_item_path(data.directory, item.id)]:
            path.unlink(missing_ok=True)
        get_audio_path(data.directory, item.id).unlink(missing_ok=True)
    data.write_index([item for item in data.items if get_item_path(data.directory, item.id).exists()])


def upsert_items(data: PreparedData, items: Iterable[Item]) -> None:
    """Add `items` to the index, in id order, replacing any entries with the same ids."""
    by_id = {item.id: item for item in (*data.items, *items)}
    data.write_index([by_id[item_id] for item_id in sorted(by_id)])


def remove_images(data: PreparedData, item_ids: Set[str]) -> None:
    """Replace those items' files that contain images. Other links to the files keep their images."""
    items = [replace(item, has_images=False) for item in data.items if item.id in item_ids]
    upsert_items(data, items)
    for path in data.directory.glob("items/.ft2tf-*"):  # partial files from a killed run
        path.unlink()
    for item in tqdm(items, "Removing images", unit="item", disable=None, leave=False):
        if contains_images(path := get_item_path(data.directory, item.id)):
            copy_item(path, data.directory, item)


def merge_items(data: PreparedData, other: PreparedData, *, keep_images: bool) -> list[Item]:
    """Add the items of `other`, their text features and audio, by hard links where possible. Return them as stored."""
    if data.directory.samefile(other.directory):
        return data.items
    matches = _match_prepared_items(data, other)
    accepted, outdated = reconcile_items(other.items, data.items, matches, is_merge=True)
    originals = (other.items[index] for index in accepted)
    retranscribed = [old for new in originals if (old := matches.get(new.id)) and old.text != new.text]
    remove_items(data, outdated + retranscribed)

    encoders, merged = [path.relative_to(other.directory) for path in other.directory.glob("text/*")], []
    for index, item in tqdm(accepted.items(), f"Merging {other.directory}", unit="item", disable=None):
        original = other.items[index]
        source_path, path = get_item_path(other.directory, original.id), get_item_path(data.directory, item.id)
        item, old = replace(item, has_images=item.has_images and keep_images), matches.get(original.id)
        if old and path.exists() and old.has_images >= item.has_images:
            item = replace(old, split=item.split, provenance=item.provenance, source=item.source)
        elif item == original and (keep_images or not contains_images(source_path)):
            _link_file(source_path, path)
        else:
            copy_item(source_path, data.directory, item)
        for encoder in encoders:
            if (features := other.directory / encoder / f"{original.id}.npy").exists():
                _link_file(features, data.directory / encoder / f"{item.id}.npy")
        if (audio := get_audio_path(other.directory, original.id)).exists():
            _link_file(audio, get_audio_path(data.directory, item.id))
        merged.append(item)
    audio_items = AudioStore(other.directory).items
    for audio_item in audio_items:
        _link_file(get_audio_path(other.directory, audio_item.id), get_audio_path(data.directory, audio_item.id))
    AudioStore(data.directory).add_items(audio_items)
    for features in other.directory.glob("text/*/sentences-*.npy"):
        _link_file(features, data.directory / features.relative_to(other.directory))
    upsert_items(data, merged)
    return merged


def update_index(data: PreparedData) -> None:
    """Index the item files that are not yet listed, and estimate the offset of each recording that gained a clip."""
    indexed_ids = {item.id for item in data.items}
    added = [read_item(path) for path in data.directory.glob("items/[!.]*.safetensors") if path.stem not in indexed_ids]
    if not added:
        return
    clips = sorted((item for item in data.items + added if not item.is_still), key=lambda item: item.id)
    recordings, updated = group_by(clips, lambda item: item.recording), []
    changed = {item.recording for item in added if not item.is_still}
    for name in tqdm(changed, "Estimating offsets", unit="recording", disable=None, leave=False):
        offset = estimate_offset(
            (
                data.read_annotations(replace(clip, offset=0.0)).timeline,
                measure_lip_gap(data.read_array(clip, "shapes")),
            )
            for clip in recordings[name]
        )
        updated += [replace(clip, offset=offset) for clip in recordings[name]]
    upsert_items(data, added + updated)


def _match_prepared_items(data: PreparedData, other: PreparedData) -> dict[str, Item]:
    """Map ids in `other` to the items of the same files in `data`."""
    matches = match_by_content(other.items, data.items)
    by_size = group_by(data.items, lambda item: (item.source_bytes, item.frame_count))
    for new in other.items:
        for old in by_size.get((new.source_bytes, new.frame_count), []):
            if new.id not in matches and not (new.provenance and old.provenance):
                arrays = {name: other.read_array(new, name) for name in FACE_ARRAYS}
                if has_same_face(arrays, data, old):
                    matches[new.id] = old
    return matches


def _link_file(source: Path, destination: Path) -> None:
    """Sharing a file is safe, because prepared files are replaced atomically and never modified."""
    if destination.exists() and destination.samefile(source):
        return
    destination.parent.mkdir(parents=True, exist_ok=True)
    destination.unlink(missing_ok=True)
    try:
        os.link(source, destination)
    except OSError:
        with write_atomically(destination) as temporary:
            shutil.copyfile(source, temporary)
