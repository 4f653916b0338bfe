"""Storing the audio of prepared clips, and audio-only corpora, for training the audio encoder."""

import csv
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from functools import cache
from pathlib import Path

from tqdm import tqdm

from ft2tf.data.audio_store import AudioItem, AudioStore
from ft2tf.data.corpus import TRANSCRIPT_TABLE
from ft2tf.data.source import Source
from ft2tf.data.store import Item, PreparedData
from ft2tf.errors import FT2TFError
from ft2tf.media.audio import read_audio
from ft2tf.media.mel import HOP_LENGTH
from ft2tf.media.source import check_input
from ft2tf.speech.alignment import pronounce_words
from ft2tf.text.files import read_text
from ft2tf.text.timeline import count_frames
from ft2tf.units import FPS, SPEECH_RATE

NON_SPEECH_DIRECTORIES = {"non-speech", "noise", "music"}
TABLE_COLUMNS = {"file", "speaker", "text"}
MAX_TABLE_BYTES = 1_000_000_000  # about 20,000 hours of speech


def prepare_audio(
    data: PreparedData,
    sources: Iterable[Source],
    report: Callable[[str], None],
    add_failure: Callable[[Path, object], None],
) -> None:
    """Store the audio of each audio-only source and of each prepared clip, unless it is already stored."""
    store, read_table, added = AudioStore(data.directory), cache(_read_transcript_table), []
    clips = {item.provenance.content: item for item in data.items if item.provenance and not item.is_still}
    stored = {item.id: item for item in store.items if store.get_path(item.id).exists()}
    try:
        for source in tqdm(sources, "Storing audio", unit="file", disable=None, leave=False):
            try:
                if source.is_audio_only:
                    item = _describe_source(source, read_table(source.path.parent).get(source.path.name))
                    if (old := stored.get(item.id)) is None or replace(old, frame_count=0) != item:
                        added.append(_store_item(store, item, source.path, report))
                elif (clip := _find_clip(source, clips)) and not store.get_path(clip.id).exists():
                    _store_clip_audio(data, store, clip, source.path)
            except FT2TFError as error:
                add_failure(source.path, error)
    finally:  # an interrupted run keeps its work
        store.add_items(added)


def _find_clip(source: Source, clips: Mapping[str, Item]) -> Item | None:
    try:
        check_input(source.path)
    except FT2TFError:  # already reported
        return None
    return clips.get(source.id)


def _store_clip_audio(data: PreparedData, store: AudioStore, clip: Item, path: Path) -> None:
    """The mel spectrogram starts at the first retained frame, so its length gives the number of dropped frames."""
    samples, frame_samples = read_audio(path), SPEECH_RATE // FPS
    first_frame = round((len(samples) - (len(data.read_array(clip, "mel")) - 0.5) * HOP_LENGTH) / frame_samples)
    store.write_samples(clip.id, samples[max(first_frame, 0) * frame_samples :])


def _describe_source(source: Source, row: Mapping[str, str] | None) -> AudioItem:
    """`row` is from a transcript table, whose directory is named for its language."""
    check_input(source.path)
    directory = source.path.parent.name
    text = row["text"] if row else source.read_transcript() or ""
    directories = {source.corpus.rpartition("/")[2], *source.name.split("/")[:-1]}
    return AudioItem(
        source.id,
        source.name,
        speaker=f"{directory}/{row['speaker']}" if row else source.speaker,
        is_speech=bool(text) or NON_SPEECH_DIRECTORIES.isdisjoint(directories),
        text=text,
        frame_count=0,
        language=source.language or (directory if row else "en"),
    )


def _store_item(store: AudioStore, item: AudioItem, path: Path, report: Callable[[str], None]) -> AudioItem:
    samples, words = read_audio(path), []
    try:
        words = list(pronounce_words(item.text, item.language))
    except FT2TFError as error:
        report(f"Stored {path} without its transcript: {error}")
    store.write_samples(item.id, samples, words)
    return replace(item, frame_count=count_frames(len(samples) / SPEECH_RATE))


def _read_transcript_table(directory: Path) -> dict[str, dict[str, str]]:
    path = directory / TRANSCRIPT_TABLE
    if not path.is_file():
        return {}
    lines = read_text(path, MAX_TABLE_BYTES).split("\n")
    reader = csv.DictReader(lines, delimiter="\t", quoting=csv.QUOTE_NONE, restval="")
    if not TABLE_COLUMNS.issubset(reader.fieldnames or ()):
        raise FT2TFError(f"{path} must have the columns file, speaker and text, got {reader.fieldnames}.")
    return {row["file"]: row for row in reader}
