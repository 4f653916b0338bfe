"""A user's clip of someone speaking, read and tracked for a comparison."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import av
import cv2
import numpy as np
from av.container import InputContainer

from ft2tf.errors import FT2TFError
from ft2tf.face.networks import FaceNetworks
from ft2tf.face.tracking import track_face
from ft2tf.face.trajectory import FaceTrajectory
from ft2tf.media.container import END_TOLERANCE, get_video_stream, open_media
from ft2tf.media.image import is_image
from ft2tf.media.size import crop_to_even, fit_size
from ft2tf.media.source import escape_unprintable, make_read_error
from ft2tf.media.video import FrameStore, read_frames
from ft2tf.options import GenerationOptions
from ft2tf.units import FPS

MAX_SECONDS = 30
MAX_TEXT_LENGTH = 2_000  # characters, far more than anyone says in that time
MAX_SIDE = 960  # pixels, so that two images side by side are at most 1,920 wide
MIN_FACE_FRAMES = FPS // 2


@dataclass(frozen=True)
class Recording:
    """The clip's frames, from the first with a stable face."""

    _store: FrameStore
    trajectory: FaceTrajectory
    start: int  # that frame's index in the clip

    def __len__(self) -> int:
        return len(self._store) - self.start

    def __getitem__(self, index: int) -> np.ndarray:
        return self._store[self.start + index]


def check_clip(path: str | Path) -> bool:
    """Reject a file that is not a video or is too long, without decoding it. Returns whether it has audio."""
    if is_image(path):
        raise make_read_error(path, "it is a photo; give a video of someone speaking")
    with open_media(path) as container:
        if get_video_stream(container) is None:
            raise make_read_error(path, "it has no video stream; give a video of someone speaking")
        if exceeds_duration(container, MAX_SECONDS):
            raise _make_length_error(path)
        return bool(container.streams.audio)


def exceeds_duration(container: InputContainer, max_seconds: float) -> bool:
    """Read the packets' timestamps, since a browser's recording does not state its length."""
    end = (container.start_time or 0) / av.time_base + max_seconds + END_TOLERANCE
    return any(packet.pts is not None and packet.pts * float(packet.time_base) > end for packet in container.demux())


def check_transcript(path: str | Path, text: str, has_audio: bool, language: str | None) -> None:
    """Reject an invalid `text`, and an empty one for a clip without audio."""
    if len(text) > MAX_TEXT_LENGTH:
        raise FT2TFError(f"The text has {len(text):,} characters; the limit is {MAX_TEXT_LENGTH:,}. Type what is said.")
    options = GenerationOptions(language=language)
    if text:
        options.check_text(text)
    elif not has_audio:
        raise FT2TFError(
            f"{escape_unprintable(path)} has no audio track to transcribe. Type the words that are said in it."
        )


def read_recording(networks: FaceNetworks, path: str | Path) -> Recording:
    store = FrameStore()
    trajectory = FaceTrajectory.from_frames(track_face(networks, _read_and_store_frames(path, store)))
    if (found_count := trajectory.is_found.sum()) < MIN_FACE_FRAMES:
        cause = "A face is visible for under half a second" if found_count else "No face found"
        raise FT2TFError(f"{cause} in {escape_unprintable(path)}. Use a clip of someone speaking, seen from the front.")
    start = trajectory.find_first_stable_frame()
    return Recording(store, trajectory[start:], start)


def _read_and_store_frames(path: str | Path, store: FrameStore) -> Iterator[np.ndarray]:
    for index, frame in enumerate(read_frames(path)):
        if index / FPS > MAX_SECONDS + END_TOLERANCE:  # a raw stream's packets have no timestamps
            raise _make_length_error(path)
        size = fit_size(frame.shape[1], frame.shape[0], MAX_SIDE)
        resized = crop_to_even(cv2.resize(frame, np.maximum(size, 2).tolist(), interpolation=cv2.INTER_AREA))
        store.append(resized)
        yield resized


def _make_length_error(path: str | Path) -> FT2TFError:
    return FT2TFError(
        f"{escape_unprintable(path)} is longer than {MAX_SECONDS} seconds, the limit for comparing. Trim it."
    )
