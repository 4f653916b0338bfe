"""A video's frames: read in order from a file, or kept on disk for random access."""

import tempfile
import threading
import weakref
from collections.abc import Iterator
from pathlib import Path

import av
import cv2
import numpy as np

from ft2tf.errors import FT2TFError
from ft2tf.media.container import DAMAGED, check_duration, get_frame_time, get_video_stream, open_media
from ft2tf.media.frame_converter import FrameConverter
from ft2tf.media.frame_rate import count_repeats
from ft2tf.media.size import MAX_FRAME_PIXELS, check_size
from ft2tf.media.source import make_read_error
from ft2tf.media.video_alpha import decode_with_alpha
from ft2tf.units import FPS

MAX_RAW_BYTES = 512 * 2**20  # of a store. Later frames are compressed, which costs a quarter of their rendering time
# With full-resolution color, this loses far less than the final H.264 encoding does.
JPEG_OPTIONS = (cv2.IMWRITE_JPEG_QUALITY, 95, cv2.IMWRITE_JPEG_SAMPLING_FACTOR, cv2.IMWRITE_JPEG_SAMPLING_FACTOR_444)


def read_frames(path: str | Path) -> Iterator[np.ndarray]:
    """Yield uint8 (H, W, 3) sRGB frames, upright and of one size, with even sides of at most `MAX_SIDE`.

    Frame k is at k / FPS seconds after the first frame of the video. The caller may modify each array.
    """
    with open_media(path) as container:
        stream = get_video_stream(container)
        if stream is None:
            raise make_read_error(path, "it has no video stream; give a photo or a video")
        converter = None
        frame_count = 0
        for frame, count in count_repeats(map(_attach_timing, decode_with_alpha(container, stream))):
            frame_count += count
            check_duration(path, frame_count / FPS)
            check_size(path, frame.width, frame.height, MAX_FRAME_PIXELS)
            converter = converter or FrameConverter(frame, float(stream.sample_aspect_ratio or 1))
            pixels = converter(frame)
            for _ in range(count - 1):
                yield pixels.copy()
            yield pixels
        if frame_count == 0:
            raise make_read_error(path, DAMAGED)


def _attach_timing(frame: av.VideoFrame) -> tuple[av.VideoFrame, float | None, float | None]:
    return frame, get_frame_time(frame), frame.duration * float(frame.time_base)


class FrameStore:
    """A list of uint8 (H, W, 3) frames stored in an anonymous temporary file. Thread-safe."""

    def __init__(self) -> None:
        try:
            self._file = tempfile.TemporaryFile()  # noqa: SIM115 - closed when the store is collected
        except OSError as error:
            raise _make_storage_error(error) from error
        weakref.finalize(self, self._file.raw.close)
        self._entries: list[tuple[int, tuple[int, ...]]] = []  # each one's offset and shape, which is (n,) for JPEG
        self._byte_count = 0
        self._lock = threading.Lock()

    def append(self, frame: np.ndarray) -> None:
        data = np.ascontiguousarray(frame)
        if self._byte_count + frame.nbytes > MAX_RAW_BYTES:
            data = cv2.imencode(".jpg", cv2.cvtColor(frame, cv2.COLOR_RGB2BGR), JPEG_OPTIONS)[1].ravel()
        with self._lock:
            try:
                offset = self._file.seek(0, 2)
                self._file.write(data.data)
                self._file.flush()
            except OSError as error:
                raise _make_storage_error(error) from error
            self._entries.append((offset, data.shape))
            self._byte_count = offset + data.nbytes

    def __len__(self) -> int:
        return len(self._entries)

    def __getitem__(self, index: int) -> np.ndarray:
        """Return a new array, which the caller may modify."""
        offset, shape = self._entries[index]
        data = np.empty(shape, np.uint8)
        with self._lock:
            self._file.seek(offset)
            self._file.readinto(data.data)
        return np.asarray(cv2.imdecode(data, cv2.IMREAD_COLOR_RGB)) if data.ndim == 1 else data


def _make_storage_error(error: OSError) -> FT2TFError:
    return FT2TFError(
        f"Cannot store the video's frames in the temporary directory: {str(error.strerror).lower()}. "
        "Free some space, set TMPDIR to another directory, or use a shorter clip."
    )
