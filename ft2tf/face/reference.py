"""The face to animate: a photo, or a clip that plays forward and backward."""

import threading
import warnings
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import batched, chain, islice
from pathlib import Path

import numpy as np
from PIL import Image

from ft2tf.errors import DroppedFramesWarning, FT2TFError
from ft2tf.face.geometry import estimate_rest_shape, remove_pose, separate_pose
from ft2tf.face.networks import FaceNetworks, load_face_networks
from ft2tf.face.tracking import TrackedFrame, track_face
from ft2tf.face.trajectory import INITIAL_FRAMES, SMOOTHING_RADIUS, FaceTrajectory, smooth_landmarks
from ft2tf.hub import DEFAULT_DOWNLOAD_OPTIONS, DownloadOptions
from ft2tf.media.image import is_image, read_alpha, read_image
from ft2tf.media.source import escape_unprintable
from ft2tf.media.video import FrameStore, read_frames
from ft2tf.prefetch import prefetch
from ft2tf.units import FPS

BLOCK_FRAMES = 12  # decoded or tracked per prefetch step
MAX_ABSENT_FRAMES = 60 * FPS  # in a row without the face, after which the rest of a clip is not read
MAX_PHOTOS = 32
NO_FACE_MESSAGE = "No face found in {}. Use one that shows it from the front, with its mouth."

type ImageSource = str | Path | Image.Image | np.ndarray
type FaceSource = ImageSource | Sequence[ImageSource]


@dataclass(frozen=True)
class FaceFrame:
    """One image of the face."""

    image: np.ndarray  # uint8 (H, W, 3)
    pose: np.ndarray  # float32 (3, 4)
    shape: np.ndarray  # float32 (478, 3)
    bystanders: Sequence[np.ndarray]  # the landmarks of the other faces in a photo
    networks: FaceNetworks
    index: int  # among the reference's frames

    @property
    def landmarks(self) -> np.ndarray:
        return self.shape @ self.pose[:, :3].T + self.pose[:, 3]


@dataclass(frozen=True)
class OtherPhoto:
    """A further photo of the person, which supplies only a mouth."""

    image: np.ndarray
    landmarks: np.ndarray
    path: str | Path | None


class FaceReference:
    """Reusable, and safe to share between threads. A clip is tracked only as far as it is used."""

    def __init__(
        self,
        networks: FaceNetworks,
        frames: Iterable[TrackedFrame],
        source: str | Path | None = None,
        other_photos: Sequence[OtherPhoto] = (),
        alpha: np.ndarray | None = None,
    ) -> None:
        self.alpha = alpha  # a photo's own, if it has one
        self._networks, self._other_photos = networks, other_photos
        self.paths = [path for path in (source, *(photo.path for photo in other_photos)) if path]
        self._name = escape_unprintable(source or "the image")
        self._lock = threading.Lock()
        self._has_failed, self._reported_count = False, 0
        self._geometry: dict[int, tuple[np.ndarray, np.ndarray]] = {}  # the pose and shape, by frame index

        frames = iter(frames)
        first_two = list(islice(frames, 2))
        self._bystanders = first_two[0].bystanders
        self._images: FrameStore | list[np.ndarray] = FrameStore() if len(first_two) > 1 else []
        stored_frames = _store_images(chain(first_two, frames), self._images)
        initial = FaceTrajectory.from_frames(_take_initial_frames(stored_frames))
        if not initial.is_found.any():
            raise FT2TFError(NO_FACE_MESSAGE.format(self._name))
        start = initial.find_first_stable_frame()
        self._unstable_count = int(initial.is_found[:start].sum())
        self._is_found: list[bool] = initial.is_found.tolist()  # for each frame that has been read
        self._landmarks = list(initial.landmarks[initial.is_found][self._unstable_count :])
        self._source_indices: list[int] = np.flatnonzero(initial.is_found)[self._unstable_count :].tolist()
        # The next block is tracked while this one is rendered.
        self._blocks = prefetch(batched((frame.landmarks for frame in stored_frames), BLOCK_FRAMES, strict=False))

        self.is_still = len(self._images) == 1
        self.is_single_photo = self.is_still and not other_photos
        self.initial_shapes = separate_pose(np.array(self._landmarks))[1]  # float32 (T, 478, 3)
        self.rest = estimate_rest_shape(self.initial_shapes)  # float32 (478, 3), with the mouth closed

    def get_frame(self, frame_index: int) -> FaceFrame:
        """Return the reference frame for a frame of the output."""
        index, pose, shape = self._locate_face(frame_index)
        return FaceFrame(
            self._images[self._unstable_count + index], pose, shape, self._bystanders, self._networks, index
        )

    def get_pose(self, frame_index: int) -> np.ndarray:
        """Return `get_frame(frame_index).pose`, without decoding the image."""
        return self._locate_face(frame_index)[1]

    def get_source_index(self, frame_index: int) -> int:
        """Return the index of `get_frame(frame_index)` among all the clip's frames, including those dropped."""
        return self._source_indices[self._locate_face(frame_index)[0]]

    def read_samples(self, max_count: int) -> Iterator[FaceFrame]:
        """Yield the photos, or a clip's first `max_count` frames. Shapes are not smoothed, so they fit the pixels."""
        with self._lock:
            self._read_until(max_count - 1)
            landmarks = np.array(self._landmarks[:max_count])
        images = (self._images[self._unstable_count + index] for index in range(len(landmarks)))
        others = [photo.landmarks[None] for photo in self._other_photos]
        poses = separate_pose(np.vstack([smooth_landmarks(landmarks), *others]), self.rest)[0]
        shapes = remove_pose(poses, np.vstack([landmarks, *others]))
        for index, image in enumerate(chain(images, (photo.image for photo in self._other_photos))):
            yield FaceFrame(image, poses[index], shapes[index], (), self._networks, index)

    def report_dropped_frames(self) -> None:
        """Issue one DroppedFramesWarning for all the frames read so far, unless they have been reported."""
        with self._lock:
            dropped_count = len(self._is_found) - len(self._landmarks)
            is_new, self._reported_count = dropped_count != self._reported_count, dropped_count
        if is_new:
            warnings.warn(self.describe_dropped_frames(self._name), DroppedFramesWarning, stacklevel=2)

    def describe_dropped_frames(self, name: str) -> str:
        """Return a sentence on the frames dropped so far from the clip called `name`, or nothing."""
        with self._lock:
            read_count = len(self._is_found)
            dropped_count = read_count - len(self._landmarks)
            is_truncated = read_count > MAX_ABSENT_FRAMES and not any(self._is_found[-MAX_ABSENT_FRAMES:])
        absent_count = dropped_count - self._unstable_count
        counts = {"without the face": absent_count, "with unstable color at the start": self._unstable_count}
        causes = ", ".join(f"{count} {cause}" for cause, count in counts.items() if count)
        message = f"Dropped {dropped_count} of the {read_count} frames read from {name}: {causes}."
        if is_truncated:
            message += f" The rest was not read, since the face is absent for {MAX_ABSENT_FRAMES // FPS} s."
        return message if dropped_count else ""

    def _locate_face(self, frame_index: int) -> tuple[int, np.ndarray, np.ndarray]:
        """Return the index of the reference frame for a frame of the output, its smoothed pose and its shape."""
        with self._lock:
            self._read_until(frame_index + SMOOTHING_RADIUS)
            is_at_end = len(self._landmarks) <= frame_index + SMOOTHING_RADIUS
            period = max(2 * len(self._landmarks) - 2, 1)
            index = min(frame_index % period, period - frame_index % period)
            start = max(index - SMOOTHING_RADIUS, 0)
            window = self._landmarks[start : index + SMOOTHING_RADIUS + 1]
        if is_at_end:
            self.report_dropped_frames()
        if index not in self._geometry:
            poses = separate_pose(smooth_landmarks(np.array(window))[[index - start]], self.rest)[0]
            self._geometry[index] = poses[0], remove_pose(poses, window[index - start][None])[0]
        return index, *self._geometry[index]

    def _read_until(self, index: int) -> None:
        if len(self._landmarks) <= index and self._has_failed:
            raise FT2TFError("Reading this face's clip failed earlier. Load it again.")
        try:
            while len(self._landmarks) <= index and (block := next(self._blocks, None)):
                self._source_indices += [i for i, each in enumerate(block, len(self._is_found)) if each is not None]
                self._is_found += [landmarks is not None for landmarks in block]
                self._landmarks += [landmarks for landmarks in block if landmarks is not None]
        except BaseException:
            self._has_failed = True  # the iterator is exhausted, which would otherwise look like the end of the clip
            raise


def load_face(
    source: FaceSource, face_index: int | None = None, download_options: DownloadOptions = DEFAULT_DOWNLOAD_OPTIONS
) -> FaceReference:
    """Find the largest face, or the one at `face_index` from the left, in a photo, several photos or a clip."""
    if isinstance(source, Sequence) and not isinstance(source, str | bytes):
        return _load_photos(source, face_index, load_face_networks(download_options))
    path = source if isinstance(source, str | Path) else None
    images: Iterable[np.ndarray]
    alpha = None
    if path is None or is_image(path):
        images, alpha = [read_image(source)], read_alpha(source)
    else:  # the next block is decoded while this one is tracked
        images = chain.from_iterable(prefetch(batched(read_frames(path), BLOCK_FRAMES, strict=False)))
    networks = load_face_networks(download_options)
    return FaceReference(networks, track_face(networks, images, face_index), path, alpha=alpha)


def _load_photos(sources: Sequence[ImageSource], face_index: int | None, networks: FaceNetworks) -> FaceReference:
    if not 1 <= len(sources) <= MAX_PHOTOS:
        raise FT2TFError(f"A list of photos must have between 1 and {MAX_PHOTOS} items, got {len(sources)}.")
    photos = []
    for index, source in enumerate(sources):
        path = source if isinstance(source, str | Path) else None
        name = escape_unprintable(path or f"the image at index {index}")
        if path is not None and not is_image(path):
            raise FT2TFError(f"{name} is not a photo. Give one clip, or a list of photos.")
        frame = next(track_face(networks, [read_image(source)], face_index))
        if frame.landmarks is None:
            raise FT2TFError(NO_FACE_MESSAGE.format(name))
        photos.append((frame, OtherPhoto(frame.image, frame.landmarks, path)))
    first_frame, first_photo = photos[0]
    other_photos = [photo for _, photo in photos[1:]]
    return FaceReference(networks, [first_frame], first_photo.path, other_photos, read_alpha(sources[0]))


def _store_images(frames: Iterable[TrackedFrame], images: FrameStore | list[np.ndarray]) -> Iterator[TrackedFrame]:
    """Pass the frames through, and store those that show the face. Stop after MAX_ABSENT_FRAMES without it."""
    absent_count = 0
    for frame in frames:
        absent_count = absent_count + 1 if frame.landmarks is None else 0
        if not absent_count:
            images.append(frame.image)
        yield frame
        if absent_count == MAX_ABSENT_FRAMES:
            return


def _take_initial_frames(frames: Iterator[TrackedFrame]) -> Iterator[TrackedFrame]:
    """Yield frames until INITIAL_FRAMES of them have shown the face."""
    found_count = 0
    while found_count < INITIAL_FRAMES and (frame := next(frames, None)):
        found_count += frame.landmarks is not None
        yield frame
