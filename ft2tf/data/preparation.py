"""`ft2tf prepare`: from directories of clips and stills to one prepared data set."""

from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import chain, islice
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from tqdm import tqdm

from ft2tf.data.audio_preparation import prepare_audio
from ft2tf.data.audio_store import AudioStore, get_audio_path, write_audio
from ft2tf.data.corpus import find_sources
from ft2tf.data.extraction import extract_item
from ft2tf.data.identity import (
    describe_sources,
    group_by,
    has_same_face,
    has_same_name,
    match_by_content,
    reconcile_items,
)
from ft2tf.data.indexing import merge_items, remove_images, remove_items, update_index, upsert_items
from ft2tf.data.source import Source
from ft2tf.data.store import Item, PreparedData, get_item_path, is_prepared, read_item, write_item
from ft2tf.data.workers import map_in_workers
from ft2tf.errors import FT2TFError
from ft2tf.media.source import check_input, escape_unprintable, expand_home
from ft2tf.media.video import read_frames
from ft2tf.text.espeak import check_language

if TYPE_CHECKING:
    from ft2tf.model.configuration import FT2TFConfig

FAILED = "named above"


class SkipLog:
    """Reports files that fail by name, and counts every skipped file by reason."""

    def __init__(self, report: Callable[[str], None]) -> None:
        self.counts: Counter[str] = Counter()
        self._report = report

    def write(self, message: str) -> None:
        self._report(escape_unprintable(message))

    def add_failure(self, path: Path, cause: object) -> None:
        self.write(f"Skipped {path}: {cause}")
        self.counts[FAILED] += 1

    def add_ignored(self, path: Path) -> None:
        if path.name.startswith("."):
            self.counts["hidden"] += 1
        else:
            self.counts[f"not readable as video or image ({path.suffix or path.name})"] += 1

    def write_summary(self) -> None:
        if total := self.counts.total():
            reasons = "; ".join(f"{count} {reason}" for reason, count in (+self.counts).most_common())
            self.write(f"Skipped {total} {'file' if total == 1 else 'files'}: {reasons}.")


def prepare_data(
    sources: Sequence[str | Path],
    output: str | Path,
    config: FT2TFConfig,
    *,
    keep_images: bool = True,
    language: str | None = None,
    frames: range | None = None,
    shard: tuple[int, int] = (1, 1),
    workers: int | None = None,
    device: str | None = None,
    report: Callable[[str], None] = tqdm.write,
) -> PreparedData:
    """Add `sources` to the prepared directory `output`, skipping the files that it already has.

    A source is a file, a directory of files, or another prepared directory. Only clips with a frame count in `frames`
    are added, and with `shard` (i, n), only the i-th of n parts. Unless `keep_images`, the items of `sources` have no
    images in `output`; its other items are never changed. If `language` is None, it is detected for each clip.
    """
    from ft2tf.data.text_cache import cache_text_features, download_encoders  # imports torch, which workers do not need
    from ft2tf.devices import resolve_device

    paths, log = [expand_home(path) for path in sources], SkipLog(report)
    text_device = resolve_device(device, config.preset)
    others = [PreparedData(path) for path in paths if is_prepared(path)]
    corpora = [find_sources(path, log.add_ignored) for path in paths if not is_prepared(path)]
    if language:
        corpora = [[replace(source, language=check_language(language)) for source in corpus] for corpus in corpora]
    visual = [[source for source in corpus if not source.is_audio_only] for corpus in corpora]
    data = PreparedData.create(expand_home(output))
    remove_items(data, [])
    update_index(data)  # recover the items of a killed run
    merged = [item for other in others for item in merge_items(data, other, keep_images=keep_images)]

    pending, current = _plan_extraction(data, visual, log, shard=shard, keep_images=keep_images, workers=workers)
    if not keep_images:
        remove_images(data, {item.id for item in (*merged, *current)})
        if image_count := sum(item.has_images for item in data.items):
            log.write(f"{data.directory} still has the images of {image_count} items from other sources.")
    if pending:
        download_encoders(config)  # fail now, not after hours of tracking
    task = partial(_prepare_source, directory=data.directory, keep_images=keep_images, frames=frames)
    results = tqdm(map_in_workers(task, pending, workers=workers), "Preparing", len(pending), unit="file", disable=None)
    for (source, _), (skip_reason, message) in zip(pending, results, strict=True):
        if skip_reason == FAILED:
            log.add_failure(source.path, message)
        elif skip_reason:
            log.counts[skip_reason] += 1
        elif message:
            log.write(f"{source.path}: {message}.")
    update_index(data)
    selected = [source for source in chain(*corpora) if source.get_shard(shard[1]) == shard[0]]
    prepare_audio(data, selected, log.write, log.add_failure)
    log.write_summary()
    if not (data.items or AudioStore(data.directory).items) and (pending or log.counts[FAILED]):
        raise FT2TFError("None of the files could be prepared.")
    cache_text_features(data, data.items, config, text_device)
    return data


def _plan_extraction(
    data: PreparedData,
    corpora: Sequence[Sequence[Source]],
    log: SkipLog,
    *,
    shard: tuple[int, int],
    keep_images: bool,
    workers: int | None,
) -> tuple[list[tuple[Source, Item]], list[Item]]:
    """Return the sources to extract, with their labels, and the items that are already current.

    Outdated items are removed first, in case extraction fails.
    """
    sources: list[Source] = []
    incoming: list[Item] = []
    for corpus in corpora:
        readable = []
        for source in corpus:
            try:
                check_input(source.path)
                readable.append(source)
            except FT2TFError as error:
                if source.get_shard(shard[1]) == shard[0]:
                    log.add_failure(source.path, error)
        selected = [source for source in readable if source.get_shard(shard[1]) == shard[0]]
        sources += selected
        incoming += describe_sources(
            tqdm(selected, "Hashing", unit="file", disable=None, leave=False), readable, data.items
        )
    matches = match_by_content(incoming, data.items)
    matches |= _match_format_1(
        data, [pair for pair in zip(sources, incoming, strict=True) if pair[1].id not in matches], workers
    )
    accepted, outdated = reconcile_items(incoming, data.items, matches, is_merge=False)
    log.counts["identical to another file"] += len(incoming) - len(accepted)
    if outdated:
        log.write(f"Replacing the items of changed files: {len(outdated)}.")

    pending, current = [], []
    for index, item in sorted(accepted.items()):
        source, old = sources[index], matches.get(incoming[index].id)
        if old and _is_current(source, old, data.directory, keep_images, log):
            current.append(
                replace(_copy_extracted_fields(old, item), offset=old.offset, emotion=item.emotion or old.emotion)
            )
            continue
        outdated += [old] if old else []
        if source.split is None:
            log.add_failure(source.path, "It is in none of the corpus's split lists.")
        else:
            pending.append((source, item))
    remove_items(data, outdated)
    upsert_items(data, current)
    return pending, current


def _match_format_1(
    data: PreparedData, incoming: Sequence[tuple[Source, Item]], workers: int | None
) -> dict[str, Item]:
    """Match files to the items that lack a content hash: by size and name for a clip, or else by size and face."""
    by_size = group_by((item for item in data.items if not item.provenance), lambda item: item.source_bytes)
    matches: dict[str, Item] = {}

    def claim_first(source: Source, item: Item, is_match: Callable[[Item], bool]) -> None:
        candidates = by_size.get(item.source_bytes, [])
        if item.id not in matches and (old := next(filter(is_match, candidates), None)):
            # Format 1 gave any clip in the LRS layout the LRS name and split.
            matches[item.id] = replace(old, source=item.source) if has_same_name(source.path, old) else old
            candidates.remove(old)

    for source, item in incoming:
        claim_first(source, item, partial(has_same_name, source.path))
    uncertain = [
        (source, item) for source, item in incoming if item.id not in matches and by_size.get(item.source_bytes)
    ]
    faces = map_in_workers(_extract_face_arrays, [source for source, _ in uncertain], workers=workers)
    for (source, item), arrays in zip(uncertain, faces, strict=True):
        if arrays:
            claim_first(source, item, partial(has_same_face, arrays, data))
    return matches


def _extract_face_arrays(source: Source) -> dict[str, np.ndarray] | None:
    with suppress(Exception):  # _prepare_source reports it
        return extract_item(source, keep_images=False).arrays
    return None


def _is_current(source: Source, item: Item, directory: Path, keep_images: bool, log: SkipLog) -> bool:
    try:
        read_item(get_item_path(directory, item.id))
    except FT2TFError:  # the item file is damaged
        return False
    try:
        has_same_text = item.is_still or source.read_transcript() in (None, item.text)
    except FT2TFError as error:  # nothing shows that the text changed, and the item could not be made again
        log.add_failure(source.path, f"{error} Its item is kept.")
        return True
    has_same_text &= item.is_still or source.language in (None, item.language)
    return has_same_text and source.split is not None and item.has_images >= keep_images


def _copy_extracted_fields(extracted: Item, labels: Item) -> Item:
    return replace(
        labels,
        **{name: getattr(extracted, name) for name in ("text", "language", "frame_count", "eye_span", "has_images")},
    )


def _prepare_source(
    task: tuple[Source, Item], directory: Path, keep_images: bool, frames: range | None
) -> tuple[str | None, str | None]:
    """Write one item. Return the reason if it was skipped, and a message if there is one."""
    source, labels = task
    try:
        if (
            frames
            and not source.is_still
            and sum(1 for _ in islice(read_frames(source.path), frames.stop)) not in frames
        ):
            return f"not {frames[0]} to {frames[-1]} frames long", None
        extracted = extract_item(source, keep_images)
    except FT2TFError as error:
        return FAILED, str(error)
    except Exception as error:  # one malformed clip must not abort a run of days
        return FAILED, f"Unexpected {type(error).__name__}: {error}"
    write_item(directory, _copy_extracted_fields(extracted.item, labels), extracted.timeline, extracted.arrays)
    if extracted.samples is not None:
        write_audio(get_audio_path(directory, labels.id), extracted.samples)
    return None, extracted.note
