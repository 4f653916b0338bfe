"""A file to prepare, with the labels that its corpus gives it."""

import hashlib
import re
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from ft2tf.errors import FT2TFError
from ft2tf.media.image import is_image
from ft2tf.text.files import read_text

HASH_LENGTH = 20  # hexadecimal digits
LRS_TEXT_LINE = re.compile(r"\s*Text:(.*)")
LRS_NOISE_TAG = re.compile(r"\{\w*\}")  # such as {LG}, a laugh


@dataclass(frozen=True)
class Source:
    """A clip with neither `text` nor `transcript_path` is transcribed."""

    path: Path
    corpus: str
    name: str  # the path within the corpus
    speaker: str
    speaker_path: Path  # the speaker's directory, or `path` if the file is a speaker of its own
    shares_offset: bool = False  # whether all of the speaker's clips come from one recording
    split: str | None = "train"  # None if the corpus has split lists, and none of them includes the file
    text: str | None = None
    transcript_path: Path | None = None
    emotion: str | None = None
    language: str | None = None  # None if it is unknown
    is_audio_only: bool = False

    @cached_property
    def id(self) -> str:
        """The hash of the file's content."""
        with self.path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()[:HASH_LENGTH]

    @property
    def recording(self) -> str:
        return self.speaker if self.shares_offset else self.id

    @property
    def is_still(self) -> bool:
        """False for an unreadable file."""
        try:
            return is_image(self.path)
        except FT2TFError:
            return False

    def get_shard(self, shard_count: int) -> int:
        """Return a number from 1 to `shard_count`, whatever the corpus's location. A recording stays in one shard."""
        return int(hash_text(self.speaker_path.name if self.shares_offset else self.name), 16) % shard_count + 1

    def read_transcript(self) -> str | None:
        if not self.transcript_path:
            return self.text
        text = read_text(self.transcript_path)
        if match := LRS_TEXT_LINE.match(text):
            text = LRS_NOISE_TAG.sub(" ", match[1]).lower()  # uppercase words would be read as initialisms
        return " ".join(text.split()) or None


def hash_text(text: str) -> str:
    return hashlib.sha256(text.encode(errors="surrogateescape")).hexdigest()[:HASH_LENGTH]
