"""Following one person through a video's frames."""

from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from ft2tf.errors import FT2TFError
from ft2tf.face.crops import resample_image
from ft2tf.face.detection import find_faces, refine_landmarks
from ft2tf.face.geometry import measure_bounds, measure_face_distance, measure_face_size
from ft2tf.face.landmarks import LIP_CENTER
from ft2tf.face.networks import FaceNetworks
from ft2tf.units import FPS

SEARCH_INTERVAL = 5  # frames between searches, once the face has been lost for that many
MAX_CROP_OFFSET = 1 / 16  # face sizes; a crop that is further off center makes the mesh less accurate
MAX_NEARBY_DISTANCE = 1.0  # face sizes from the last position

THUMBNAIL_SIZE = (24, 24)
# Mean 8-bit levels between two thumbnails. A cut exceeds the first by twice the motion in the frame before it.
MIN_CUT_CHANGE, MAX_MOTION = 8, 15
BLANK_CONTRAST = 0.5  # relative to the next frame's

DESCRIPTOR_GRID = 32  # pixels per face size, at which the appearance is sampled
GALLERY_INTERVAL, GALLERY_SIZE = 5, 256  # frames between stored descriptors, and their maximum count
WARMUP_FRAMES = FPS  # tracked by position alone, since a clip may start with a fade or with corrupt frames
MAX_RELOCATED_APPEARANCE_DISTANCE = 0.38  # below nearly every distance between two people, even in one studio
MAX_NEARBY_APPEARANCE_DISTANCE = 0.6  # above nearly every distance between two poses of one person


@dataclass(frozen=True)
class TrackedFrame:
    image: np.ndarray  # uint8 (H, W, 3)
    landmarks: np.ndarray | None  # float32 (478, 3); None if the person or their mouth is not visible
    bystanders: Sequence[np.ndarray] = ()  # the other faces' landmarks, from the frame where the person was selected


def track_face(
    networks: FaceNetworks, frames: Iterable[np.ndarray], face_index: int | None = None
) -> Iterator[TrackedFrame]:
    """Lazily track the largest face in the first frame that has any, or the one at `face_index` from the left."""
    return map(FaceTracker(networks, face_index).track_frame, frames)


def compute_appearance(image: np.ndarray, landmarks: np.ndarray) -> np.ndarray:
    """Return a unit vector of the log colors at the landmarks. Exposure and white balance cancel out of it."""
    low, high = measure_bounds(landmarks)
    step = float((high - low).max()) / DESCRIPTOR_GRID
    origin, side = low - 4 * step, DESCRIPTOR_GRID + 8
    crop = resample_image(image, np.column_stack([np.eye(2) * step, origin]), side, side)
    blurred = cv2.GaussianBlur(np.log(crop + np.float32(10)), (0, 0), 1)
    colors = cv2.remap(blurred, (landmarks[None, :, :2] - origin) / step, None, cv2.INTER_LINEAR)[0]
    centered = (colors - colors.mean(0)).ravel()
    return centered / (np.linalg.norm(centered) + 1e-6)


@dataclass(frozen=True, eq=False)
class _Face:
    landmarks: np.ndarray
    appearance: np.ndarray


class FaceTracker:
    """Holds the state of one person's track. Frames arrive in order."""

    def __init__(self, networks: FaceNetworks, face_index: int | None) -> None:
        self.networks, self._face_index = networks, face_index
        self._last: _Face | None = None
        self._bystanders: list[_Face] = []
        self._gallery: deque[np.ndarray] = deque(maxlen=GALLERY_SIZE)  # the person's earlier appearances
        self._found_count = self._lost_count = 0
        self._thumbnail: np.ndarray | None = None
        self._change = 0.0
        self._is_after_cut = False  # until the person is found again

    def track_frame(self, image: np.ndarray) -> TrackedFrame:
        self._detect_cut(image)
        face = self._last and self._follow_face(image, self._last)
        if face is None and (self._lost_count < SEARCH_INTERVAL or self._lost_count % SEARCH_INTERVAL == 0):
            faces = find_faces(self.networks, image, exhaustive=self._face_index is not None)
            face = self._select_face([_Face(each, compute_appearance(image, each)) for each in faces])
        if face is None:
            self._lost_count += 1
            return TrackedFrame(image, None)
        if self._found_count % GALLERY_INTERVAL == 0:
            self._gallery.append(face.appearance)
        self._last, self._found_count, self._lost_count = face, self._found_count + 1, 0
        self._is_after_cut = False
        x, y, _ = face.landmarks[LIP_CENTER]
        landmarks = face.landmarks if 0 <= x < image.shape[1] and 0 <= y < image.shape[0] else None
        return TrackedFrame(image, landmarks, [other.landmarks for other in self._bystanders])

    def mark_cut(self) -> None:
        """Search the next frame at once, and by appearance alone, since another person may have the same position."""
        self._is_after_cut, self._lost_count = True, 0

    def _detect_cut(self, image: np.ndarray) -> None:
        previous, self._thumbnail = self._thumbnail, cv2.resize(image, THUMBNAIL_SIZE, interpolation=cv2.INTER_NEAREST)
        motion = self._change
        self._change = 0 if previous is None else float(cv2.absdiff(previous, self._thumbnail).mean())
        if previous is None or self._change < MIN_CUT_CHANGE + 2 * min(motion, MAX_MOTION):
            return
        self._lost_count = 0
        # The person's appearance is not known yet if the clip started with blank or corrupt frames.
        if self._found_count >= WARMUP_FRAMES or previous.std() > BLANK_CONTRAST * self._thumbnail.std():
            self.mark_cut()

    def _follow_face(self, image: np.ndarray, last: _Face) -> _Face | None:
        landmarks = refine_landmarks(self.networks, image, last.landmarks)
        if landmarks is not None and measure_face_distance(landmarks, last.landmarks) > MAX_CROP_OFFSET:
            landmarks = refine_landmarks(self.networks, image, landmarks)
        if landmarks is None:
            return None
        face = _Face(landmarks, compute_appearance(image, landmarks))
        return face if self._could_be_person(face, last) else None

    def _select_face(self, faces: list[_Face]) -> _Face | None:
        if not faces:
            return None
        if (last := self._last) is None:
            selected = self._select_initial_face(faces)
        elif nearby := [face for face in faces if self._is_nearby(face, last) and self._could_be_person(face, last)]:
            return min(nearby, key=lambda face: measure_face_distance(face.landmarks, last.landmarks))
        elif matches := [face for face in faces if self._matches_person(face, last)]:  # as after a cut
            selected = min(matches, key=lambda face: self._measure_appearance_distance(face, last))
        else:
            return None
        self._bystanders = [face for face in faces if face is not selected]
        return selected

    def _select_initial_face(self, faces: list[_Face]) -> _Face:
        if self._face_index is None:
            return max(faces, key=lambda face: measure_face_size(face.landmarks))
        if not 0 <= self._face_index < len(faces):
            raise FT2TFError(
                f"Face index {self._face_index} is out of range: found {len(faces)}, counted from 0 at the left."
            )
        return faces[self._face_index]

    def _is_nearby(self, face: _Face, last: _Face) -> bool:
        distances = [measure_face_distance(face.landmarks, other.landmarks) for other in self._bystanders]
        return measure_face_distance(face.landmarks, last.landmarks) < min([MAX_NEARBY_DISTANCE, *distances])

    def _could_be_person(self, face: _Face, last: _Face) -> bool:
        """The check for a face at the expected position, which is lenient within one shot."""
        is_warming_up = self._found_count < WARMUP_FRAMES
        if self._is_after_cut:
            return self._matches_person(face, last)
        if np.linalg.norm(face.appearance - last.appearance) < MAX_NEARBY_APPEARANCE_DISTANCE:
            return True  # the usual case, which needs no search of the gallery
        return is_warming_up or self._measure_appearance_distance(face, last) < MAX_NEARBY_APPEARANCE_DISTANCE

    def _matches_person(self, face: _Face, last: _Face) -> bool:
        """The strict check, for a face at any position."""
        distances = [float(np.linalg.norm(face.appearance - other.appearance)) for other in self._bystanders]
        return self._measure_appearance_distance(face, last) < min([MAX_RELOCATED_APPEARANCE_DISTANCE, *distances])

    def _measure_appearance_distance(self, face: _Face, last: _Face) -> float:
        return float(np.linalg.norm(np.array([last.appearance, *self._gallery]) - face.appearance, axis=1).min())
