"""Listing the clips and stills in a directory, with the labels that its layout implies."""

import mimetypes
import os
import re
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path

from ft2tf.data.lrs import SPLIT_LISTS, LrsReader
from ft2tf.data.source import Source
from ft2tf.data.store import is_prepared
from ft2tf.errors import FT2TFError
from ft2tf.media.container import get_video_stream, open_media
from ft2tf.media.image import is_image

AUDIO_SUFFIXES = {".wav", ".flac", ".mp3", ".m4a", ".ogg", ".opus"}
TRANSCRIPT_TABLE = "transcripts.tsv"  # for the audio files in its directory

# Words in a file name that label the emotion. The abbreviations are CREMA-D's.
EMOTION_LABELS = {
    **dict.fromkeys(["neutral", "NEU"], "neutral"),
    **dict.fromkeys(["happy", "smiling", "HAP"], "happy"),
    **dict.fromkeys(["sad", "SAD"], "sad"),
    **dict.fromkeys(["angry", "ANG"], "angry"),
    "surprised": "surprised",
}

GRID_NAME = re.compile(r"[blps][bgrw][abiw][a-z][1-9z][anps]")
GRID_DIGITS = ["zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine"]
GRID_WORDS = [
    {word[0]: word for word in ("bin", "lay", "place", "set")},
    {word[0]: word for word in ("blue", "green", "red", "white")},
    {word[0]: word for word in ("at", "by", "in", "with")},
    {letter: letter.upper() for letter in "abcdefghijklmnopqrstuvwxyz"},
    dict(zip("z123456789", GRID_DIGITS, strict=True)),
    {word[0]: word for word in ("again", "now", "please", "soon")},
]


def find_sources(
    path: Path, on_ignore: Callable[[Path], None] = lambda _: None, read_splits: bool = True
) -> list[Source]:
    """Return the clips, stills and audio files under a directory, or one file. Raises FT2TFError if there are none.

    `on_ignore` receives each other file that no source uses, and each directory that cannot be listed.
    Without `read_splits`, LRS2 needs no split lists.
    """
    if not path.exists():
        raise FT2TFError(f"{path} does not exist.")
    root = Path(os.path.abspath(path if path.is_dir() else path.parent))  # noqa: PTH100 - resolve() follows links
    corpus, lrs, sources = "/".join(root.parts[-2:]), LrsReader(read_splits), []
    for directory, files in _walk(root, on_ignore) if path.is_dir() else [(root, [root / path.name])]:
        siblings = files if path.is_dir() else directory.iterdir()
        transcripts = {file.stem: file for file in siblings if file.suffix.lower() == ".txt"}
        media = [file for file in files if file != transcripts.get(file.stem) and _is_visual_media(file)]
        for file in media:
            transcript = transcripts.get(file.stem)
            sources.append(lrs.make_source(file, transcript) or _make_source(file, root, corpus, transcript))
        used = {*media, *(transcripts.get(file.stem) for file in media)}
        for file in files:
            if file not in used and file.suffix.lower() in AUDIO_SUFFIXES and not file.name.startswith("."):
                transcript = transcripts.get(file.stem)
                sources.append(replace(_make_source(file, root, corpus, transcript), is_audio_only=True))
                used |= {file, transcript, directory / TRANSCRIPT_TABLE}
        for file in files:
            if file not in used and file.name not in SPLIT_LISTS:
                on_ignore(file)
    if not sources:
        raise FT2TFError(f"No clips or images in {path}.")
    return sources


def _walk(root: Path, on_skipped: Callable[[Path], None]) -> Iterator[tuple[Path, list[Path]]]:
    """Yield each directory that is neither hidden nor prepared, with its files. Links are followed once."""
    visited = set()
    for directory, subdirectories, names in root.walk(
        on_error=lambda error: on_skipped(Path(error.filename)), follow_symlinks=True
    ):
        if (target := directory.resolve()) in visited or (is_prepared(directory) and "index.jsonl" in names):
            subdirectories.clear()
            continue
        visited.add(target)
        for hidden in (directory / name for name in subdirectories if name.startswith(".")):
            for _ in (name for *_, names in hidden.walk() for name in names):
                on_skipped(hidden)  # once for each of its files
        subdirectories[:] = sorted(name for name in subdirectories if not name.startswith("."))
        yield directory, [directory / name for name in sorted(names)]


def _is_visual_media(path: Path) -> bool:
    """The content decides. A file with a media suffix is not probed, so that its damage is reported by name later."""
    if path.name.startswith("."):
        return False
    if (mimetypes.guess_file_type(path)[0] or "").startswith(("video/", "image/")):
        return True
    try:
        if is_image(path):
            return True
        with open_media(path) as container:
            return get_video_stream(container) is not None
    except FT2TFError:
        return False


def _make_source(path: Path, root: Path, corpus: str, transcript_path: Path | None) -> Source:
    """Outside GRID, each subdirectory of `root` is one speaker, and so is each file directly in `root`."""
    parts = path.parts[len(root.parts) :]
    name = "/".join(parts)
    if GRID_NAME.fullmatch(path.stem):
        text = " ".join(words[letter] for words, letter in zip(GRID_WORDS, path.stem, strict=True))
        return Source(path, corpus, name, f"{corpus}/{path.parent.name}", path.parent, shares_offset=True, text=text)
    emotion = next((EMOTION_LABELS[word] for word in re.split(r"[\W_]+", path.stem) if word in EMOTION_LABELS), None)
    speaker = f"{corpus}/{parts[0]}"
    return Source(path, corpus, name, speaker, root / parts[0], transcript_path=transcript_path, emotion=emotion)
