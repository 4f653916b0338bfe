"""The prepared format. Reading it needs no video, face-tracking or speech library.

format.json                 the format version
index.jsonl                 one `Item` per line
items/<id>.safetensors      arrays, with the timeline and a backup of the item in the header
text/<encoder>/<id>.npy     cached text features
audio/                      see `audio_store`
"""

import io
import json
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import quote

import numpy as np
from PIL import Image
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from ft2tf.errors import FT2TFError
from ft2tf.media.output import write_atomically
from ft2tf.text.timeline import Timeline, find_span_indices
from ft2tf.units import FPS

FORMAT_VERSION = 2
JPEG_QUALITY = 95
ANNOTATION_CACHE_SIZE = 1024
IMAGE_ARRAYS = frozenset({"faces", "faces_bounds", "mouths", "mouths_bounds"})


class Provenance(NamedTuple):
    """Hashes that recognize an item's file and speaker in a later run. They disclose no path."""

    content: str
    path: str  # where the file was last found
    corpus_listing: str  # a listing is the names and sizes of the files, with the content of the first and last
    speaker_path: str
    speaker_listing: str


@dataclass(frozen=True, slots=True)
class Item:
    """A prepared clip or still, as the index lists it."""

    id: str
    source: str  # the file, relative to its corpus
    corpus: str
    speaker: str
    recording: str  # clips of one recording share their audio-to-lip offset
    split: str  # "train", "validation" or "test"
    text: str  # empty for a still
    emotion: str | None
    frame_count: int
    eye_span: float  # pixels in the source
    has_images: bool
    offset: float = 0.0  # seconds by which the lips lag the audio
    source_bytes: int | None = None
    provenance: Provenance | None = None  # None for an item from format 1, until its file is found again
    language: str = "en-us"  # espeak's code

    @property
    def is_still(self) -> bool:
        return not self.text


@dataclass(frozen=True)
class Annotations:
    """An item's timing and per-face constants."""

    timeline: Timeline  # on the video's clock, with the offset removed
    word_index: np.ndarray  # int64 (T,), each frame's row of the cached word states; -1 in silence
    rest: np.ndarray  # float32 (478, 3), the shape with the mouth closed
    light: np.ndarray  # float32 (7,)


class PreparedData:
    """A prepared directory. Only the index is held in memory; arrays are read a slice at a time."""

    def __init__(self, directory: str | Path) -> None:
        self.directory = Path(directory)
        if not is_prepared(self.directory):
            raise FT2TFError(f"No prepared data in {directory}. Make it with: ft2tf prepare YOUR_CLIPS -o {directory}")
        with translate_read_errors(self.directory / "format.json") as file:
            self.format_version = int(json.loads(file.read_bytes())["format_version"])
        if self.format_version > FORMAT_VERSION:
            raise FT2TFError(
                f"{directory} has prepared format {self.format_version}, but this ft2tf reads formats up to "
                f"{FORMAT_VERSION}. Upgrade ft2tf."
            )
        with translate_read_errors(self.directory / "index.jsonl") as file, file.open() as lines:
            self.items = [_parse_item(line) for line in lines]
        self.read_annotations = lru_cache(ANNOTATION_CACHE_SIZE)(self._read_annotations)

    @classmethod
    def create(cls, directory: str | Path) -> PreparedData:
        """Open a prepared directory for writing: create it if it is missing, and migrate it if its format is older."""
        directory = Path(directory)
        try:
            (directory / "items").mkdir(parents=True, exist_ok=True)
            (directory / "index.jsonl").touch()
        except OSError as error:
            raise FT2TFError(f"Cannot write to {directory}: {error.strerror}. Choose another directory.") from error
        if not is_prepared(directory):
            _write_format_version(directory)
        data = cls(directory)
        if data.format_version < FORMAT_VERSION:
            _write_format_version(directory)  # first, so that an older ft2tf never parses the new index
            data.format_version = FORMAT_VERSION
            data.write_index(data.items)
        return data

    def read_array(self, item: Item, name: str, rows: slice = slice(None)) -> np.ndarray:
        """Return rows of "shapes" (T, 478, 3), "poses" (T, 3, 4), "light" (7,) or "mel" (columns, 80), as float32."""
        with open_item(get_item_path(self.directory, item.id)) as file:
            stored = file.get_slice(name)
            start, stop, _ = rows.indices(stored.get_shape()[0])
            if start >= stop:  # safetensors rejects an empty slice
                return np.empty((0, *stored.get_shape()[1:]), np.float32)
            return stored[start:stop].astype(np.float32)

    def read_images(self, item: Item, name: str, frames: Iterable[int]) -> np.ndarray:
        """Return "faces" (N, 96, 96, 3) or "mouths" (N, 64, 128, 3) as uint8."""
        with open_item(get_item_path(self.directory, item.id)) as file:
            bounds, encoded = file.get_tensor(f"{name}_bounds"), file.get_slice(name)
            jpegs = [encoded[int(bounds[frame]) : int(bounds[frame + 1])].tobytes() for frame in frames]
        return np.stack([np.asarray(Image.open(io.BytesIO(jpeg))) for jpeg in jpegs])

    def read_text_features(self, encoder: str, key: str) -> np.ndarray:
        """Return `encoder`'s cached output for `key`, which is usually an item's id, as float32."""
        path = self.get_text_features_path(encoder, key)
        if not path.is_file():
            raise FT2TFError(
                f"{self.directory} lacks text features from {encoder}. Add them with the same --preset and --set: "
                f"ft2tf prepare {self.directory} -o {self.directory}"
            )
        with translate_read_errors(path):
            return np.load(path).astype(np.float32)

    def get_text_features_path(self, encoder: str, key: str) -> Path:
        return self.directory / "text" / quote(encoder, safe="") / f"{key}.npy"

    def write_index(self, items: list[Item]) -> None:
        self.items = items
        self.read_annotations.cache_clear()
        with write_atomically(self.directory / "index.jsonl") as temporary, temporary.open("w") as lines:
            lines.writelines(_serialize_item(item) + "\n" for item in items)

    def _read_annotations(self, item: Item) -> Annotations:
        with open_item(get_item_path(self.directory, item.id)) as file:
            timeline = Timeline.from_dict(json.loads(file.metadata()["timeline"]))
            word_index = find_span_indices(timeline.words, np.arange(item.frame_count) / FPS - item.offset)
            return Annotations(
                timeline.shift_times(item.offset), word_index, file.get_tensor("rest"), file.get_tensor("light")
            )


def is_prepared(directory: Path) -> bool:
    return (directory / "format.json").is_file()


def get_item_path(directory: Path, item_id: str) -> Path:
    return directory / "items" / f"{item_id}.safetensors"


def write_item(directory: Path, item: Item, timeline: Timeline, arrays: dict[str, np.ndarray]) -> None:
    header = {"item": _serialize_item(item), "timeline": json.dumps(timeline.to_dict())}
    write_bytes(
        get_item_path(directory, item.id), save({name: np.ascontiguousarray(a) for name, a in arrays.items()}, header)
    )


def read_item(path: Path) -> Item:
    with open_item(path) as file:
        return replace(_parse_item(file.metadata()["item"]), id=path.stem)


def copy_item(source_path: Path, directory: Path, item: Item) -> None:
    """Write the arrays of `source_path` as `item`, without the images unless `item.has_images`."""
    with open_item(source_path) as file:
        names = set(file.keys()) - (set() if item.has_images else IMAGE_ARRAYS)
        arrays, timeline = {name: file.get_tensor(name) for name in names}, json.loads(file.metadata()["timeline"])
    write_item(directory, item, Timeline.from_dict(timeline), arrays)


def contains_images(path: Path) -> bool:
    with open_item(path) as file:
        return not IMAGE_ARRAYS.isdisjoint(file.keys())


def encode_image(image: np.ndarray) -> bytes:
    encoded = io.BytesIO()
    Image.fromarray(image).save(encoded, "JPEG", quality=JPEG_QUALITY, subsampling=0)
    return encoded.getvalue()


def pack_images(name: str, jpegs: Sequence[bytes]) -> dict[str, np.ndarray]:
    """Return the arrays that `PreparedData.read_images` reads."""
    return {name: np.frombuffer(b"".join(jpegs), np.uint8), f"{name}_bounds": np.cumsum([0, *map(len, jpegs)])}


@contextmanager
def open_item(path: Path) -> Iterator[Any]:
    with translate_read_errors(path), safe_open(path, "np") as file:
        yield file


@contextmanager
def translate_read_errors(path: Path) -> Iterator[Path]:
    try:
        yield path
    except (OSError, EOFError, SafetensorError, ValueError, KeyError, TypeError) as error:
        raise FT2TFError(f"{path} is missing or damaged. Delete it and run ft2tf prepare again.") from error


def _write_format_version(directory: Path) -> None:
    write_bytes(directory / "format.json", json.dumps({"format_version": FORMAT_VERSION}).encode())


def write_bytes(path: Path, content: bytes) -> None:
    if path.is_symlink():  # its target belongs to another prepared directory
        path.unlink()
    with write_atomically(path) as temporary:
        temporary.write_bytes(content)


def _serialize_item(item: Item) -> str:
    return json.dumps({name: getattr(item, name) for name in Item.__slots__})


def _parse_item(text: str) -> Item:
    """Parse either format. Item files are never migrated, because they are large and may be hard-linked."""
    fields = json.loads(text)
    if "has_pictures" in fields:  # format 1
        fields["has_images"] = fields.pop("has_pictures")
    if fields.get("provenance"):
        fields["provenance"] = Provenance(*fields["provenance"])
    return Item(**fields)
