"""The audio in a prepared directory. Data without it is still valid, but cannot train the audio encoder.

audio/<id>.safetensors    int16 samples at SPEECH_RATE, of a clip or of an audio-only item
audio/index.jsonl         one `AudioItem` for each audio-only item
"""

import json
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np
from safetensors.numpy import save

from ft2tf.data.store import open_item, translate_read_errors, write_bytes
from ft2tf.speech.viterbi import PronouncedWord

FULL_SCALE = 32_767


@dataclass(frozen=True, slots=True)
class AudioItem:
    """A recording without video."""

    id: str
    source: str  # the file, relative to its corpus
    speaker: str
    is_speech: bool  # False for music and noise
    text: str  # empty if there is no transcript
    frame_count: int
    language: str = "en"  # of the transcript


class AudioStore:
    def __init__(self, prepared_directory: Path) -> None:
        self.directory = prepared_directory / "audio"
        with translate_read_errors(self.directory / "index.jsonl") as index:
            lines = index.read_bytes().splitlines() if index.exists() else []
            self.items = [AudioItem(**json.loads(line)) for line in lines]

    def get_path(self, item_id: str) -> Path:
        return get_audio_path(self.directory.parent, item_id)

    def read_samples(self, item_id: str, start: int, count: int) -> np.ndarray:
        """Return float32 (count,) in -1..1, with zeros outside the recording. A clip's first frame is sample 0."""
        samples = np.zeros(count, np.float32)
        with open_item(self.get_path(item_id)) as file:
            stored = file.get_slice("samples")
            first, stop = max(start, 0), min(start + count, stored.get_shape()[0])
            if first < stop:
                samples[first - start : stop - start] = stored[first:stop]
        return samples / FULL_SCALE

    def read_words(self, item_id: str) -> list[PronouncedWord]:
        with open_item(self.get_path(item_id)) as file:
            return [PronouncedWord(*word) for word in json.loads(file.metadata()["words"])]

    def write_samples(self, item_id: str, samples: np.ndarray, words: Sequence[PronouncedWord] = ()) -> None:
        write_audio(self.get_path(item_id), samples, words)

    def add_items(self, items: Iterable[AudioItem]) -> None:
        """Update the index. An item replaces any other with its id."""
        if added := {item.id: item for item in items}:
            self.items = [item for _, item in sorted(({item.id: item for item in self.items} | added).items())]
            lines = "".join(json.dumps(asdict(item)) + "\n" for item in self.items)
            self.directory.mkdir(exist_ok=True)
            write_bytes(self.directory / "index.jsonl", lines.encode())


def get_audio_path(prepared_directory: Path, item_id: str) -> Path:
    return prepared_directory / "audio" / f"{item_id}.safetensors"


def write_audio(path: Path, samples: np.ndarray, words: Sequence[PronouncedWord] = ()) -> None:
    path.parent.mkdir(exist_ok=True)
    arrays = {"samples": (samples * FULL_SCALE).round().astype(np.int16)}
    write_bytes(path, save(arrays, {"words": json.dumps(words)}))
