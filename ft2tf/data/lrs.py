"""LRS2 and LRS3, which are recognized by their layout together with the "Text:" line of their transcripts.

LRS2    mvlrs_v1/{main,pretrain}/<program>/<5 digits>.mp4, with train.txt, val.txt and test.txt in or beside mvlrs_v1
LRS3    {pretrain,trainval,test}/<talk>/<5 digits>.mp4
"""

import re
from functools import cache
from pathlib import Path

from ft2tf.data.source import LRS_TEXT_LINE, Source
from ft2tf.errors import FT2TFError
from ft2tf.text.files import read_text

LRS_CORPORA = ("lrs2", "lrs3")
CLIP_PATH = re.compile(r"(main|pretrain|trainval|test)/([^/]+)/(\d{5})\.\w+")
SPLIT_LISTS = {"train.txt": "train", "val.txt": "validation", "test.txt": "test"}  # the last one to list a clip wins
LISTED_CLIP = re.compile(r"([\w-]+)[/\\](\d{5})\b")  # in test.txt, NF or MV follows


class LrsReader:
    """Caches what it reads from each directory."""

    def __init__(self, read_splits: bool) -> None:
        self._is_lrs2 = cache(_is_lrs2)
        self._read_splits = cache(_read_splits if read_splits else lambda _: {})
        self._has_lrs_transcripts = cache(_has_lrs_transcripts)

    def make_source(self, path: Path, transcript_path: Path | None) -> Source | None:
        """Return None for a file of any other corpus. LRS has no speaker labels, so each directory is one speaker."""
        match = CLIP_PATH.fullmatch("/".join(path.parts[-3:]))
        # An LRS test clip whose transcript is missing must still not be trained on.
        if not match or not self._has_lrs_transcripts(path.parent if transcript_path else path.parents[1]):
            return None
        (subset, video, clip), root = match.groups(), path.parents[2]
        split: str | None = "test" if subset == "test" else "train"
        if subset == "main":
            split = self._read_splits(root).get((video, clip))
        corpus = "lrs2" if self._is_lrs2(root) else "lrs3"
        speaker = f"{corpus}/{video}"
        return Source(
            path,
            corpus,
            match[0],
            speaker,
            path.parent,
            shares_offset=True,
            split=split,
            transcript_path=transcript_path,
        )


def _has_lrs_transcripts(directory: Path) -> bool:
    return any(map(_is_lrs_transcript, directory.rglob("*.txt", case_sensitive=False)))


def _is_lrs_transcript(path: Path) -> bool:
    try:
        return bool(LRS_TEXT_LINE.match(read_text(path)))
    except FT2TFError:  # reported when its clip is prepared
        return False


def _is_lrs2(root: Path) -> bool:
    return root.name == "mvlrs_v1" or (root / "main").is_dir()


def _read_splits(root: Path) -> dict[tuple[str, str], str]:
    lists = [(directory / name, split) for name, split in SPLIT_LISTS.items() for directory in (root.parent, root)]
    lists = [(path, split) for path, split in lists if path.is_file()]
    if not lists:
        raise FT2TFError(f"{root} has the LRS2 layout, but no split lists. Put {', '.join(SPLIT_LISTS)} in it.")
    return {clip: split for path, split in lists for clip in LISTED_CLIP.findall(read_text(path))}
