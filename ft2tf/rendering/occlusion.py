"""Finding what passes in front of the mouth in a clip, as a deviation from the skin's usual appearance."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from ft2tf.face import landmarks as mesh
from ft2tf.face.crops import measure_exposure, resample_image
from ft2tf.face.geometry import measure_head_angles, project_points
from ft2tf.face.mouth import compute_mouth_plane, map_to_plane
from ft2tf.face.reference import FaceFrame

WIDTH, HEIGHT, CELL = 44, 36, 0.03  # of a patch, in cells, and of a cell, in eye spans
PATCH_TO_PLANE = np.array([[CELL, 0, -CELL * (WIDTH - 1) / 2], [0, CELL, -0.3], [0, 0, 1]])
# The jaw's outline, closed below the nose.
LOWER_FACE = [132, 58, 172, 136, 150, 149, 148, 152, 377, 378, 379, 365, 397, 288, 361, 425, 327, 2, 98, 205]
LOG_OFFSET = 15  # 8-bit levels, so that noise in shadows stays small
LOG_RGB_TO_FEATURES = np.array([[1 / 3, 1 / 3, 1 / 3], [2, -2, 0], [0, 2, -2]], np.float32)  # brightness and two hues
MIN_TOLERANCE, DEVIATION_FACTOR = 0.08, 2  # in those features, and in a cell's median absolute deviations
MIN_AREA = 8  # cells
MIN_TURN, TURN_TOLERANCE = 0.12, 3  # radians from the usual pose, and the tolerance for each further radian
MAX_ANGLE = 0.3  # radians from the usual pose, beyond which the usual appearance does not apply
MAX_CONTRAST_RATIO = 1.4  # to the usual contrast, likewise
MAX_COLORS = 12  # that represent an occluder
MIN_OCCLUDED_FRAMES = 4  # among a frame and the three on each side of it
MAX_PATCHES = 80  # from which the usual appearance is estimated

_NEIGHBORS, _WIDE_NEIGHBORS = np.ones((3, 3), np.uint8), np.ones((5, 5), np.uint8)


@dataclass(frozen=True, eq=False)
class MouthPatch:
    """A coarse image of the lower face, aligned with the skull."""

    features: np.ndarray  # float32 (HEIGHT, WIDTH, 3)
    contrast: float  # of the upper face, in 8-bit levels
    is_skin: np.ndarray  # bool (HEIGHT, WIDTH)
    is_outside: np.ndarray  # the same, for the cells below the nose that are not on the face
    angles: np.ndarray  # pitch and yaw

    @classmethod
    def from_frame(cls, frame: FaceFrame, rest: np.ndarray) -> MouthPatch:
        to_image = compute_mouth_plane(frame.pose, rest) @ PATCH_TO_PLANE
        colors = np.log(resample_image(frame.image, to_image, WIDTH, HEIGHT) + np.float32(LOG_OFFSET))
        points = map_to_plane(to_image, project_points(frame.pose, frame.shape)).round().astype(np.int32)
        face, lips = np.zeros((2, HEIGHT, WIDTH), np.uint8)
        cv2.fillPoly(face, [points[LOWER_FACE]], 1)
        cv2.fillConvexPoly(lips, cv2.convexHull(points[mesh.LIPS]), 1)
        is_skin = cv2.dilate(lips, _NEIGHBORS) < cv2.erode(face, _WIDE_NEIGHBORS)
        is_outside = (face == 0) & (np.arange(HEIGHT) > points[mesh.NOSE_BASE, 1].max())[:, None]
        contrast, angles = measure_exposure(frame.image, frame.pose)[1], measure_head_angles(frame.pose)[:2]
        return cls(cv2.transform(colors, LOG_RGB_TO_FEATURES), contrast, is_skin, is_outside, angles)


@dataclass(frozen=True, eq=False)
class Occlusion:
    is_suspected: bool = False  # true if the skin is unusual, so that the frame must not supply a mouth
    cells: np.ndarray | None = None  # uint8 (HEIGHT, WIDTH), 1 on the occluder

    def compute_opacity(self, plane: np.ndarray, image: np.ndarray) -> np.ndarray | None:
        """Return the occluder's opacity, float32 (H, W), in an image with this mouth plane."""
        if self.cells is None:
            return None
        return cv2.warpAffine(self.cells.astype(np.float32), plane @ PATCH_TO_PLANE, image.shape[1::-1])


class OcclusionDetector:
    """An object that covers the mouth in most of `patches` is part of the usual appearance, and is not detected."""

    def __init__(self, patches: Sequence[MouthPatch]) -> None:
        patches = patches[:: -(-len(patches) // MAX_PATCHES)]
        self._angles = np.median([patch.angles for patch in patches], 0)
        self._contrast = float(np.median([patch.contrast for patch in patches]))
        self._median = np.median([patch.features for patch in patches], 0)
        features = np.stack([self._remove_exposure(patch) for patch in patches])
        is_skin = np.stack([patch.is_skin for patch in patches])
        features[~is_skin & (is_skin.mean(0) > 0.3)] = np.nan  # the lips pass over these cells
        self._median = np.nanmedian(features, 0)
        tolerances = MIN_TOLERANCE + DEVIATION_FACTOR * np.nanmedian(_measure_distances(features, self._median), 0)
        # Skin moves by about a cell, so a neighbor's color is usual too.
        self._low = cv2.erode(self._median, _NEIGHBORS) - tolerances[..., None]
        self._high = cv2.dilate(self._median, _NEIGHBORS) + tolerances[..., None]

    def detect_occlusion(self, patch: MouthPatch) -> Occlusion:
        contrast_ratio = max(patch.contrast / self._contrast, self._contrast / patch.contrast)
        angle = float(np.linalg.norm(patch.angles - self._angles))
        if angle > MAX_ANGLE or contrast_ratio > MAX_CONTRAST_RATIO:
            return Occlusion()
        features = self._remove_exposure(patch)
        excess = np.maximum(self._low - features, features - self._high).max(-1)
        excess -= TURN_TOLERANCE * max(angle - MIN_TURN, 0)
        if (seeds := patch.is_skin & (excess > 0)).sum() < MIN_AREA:
            return Occlusion()
        # The lips vary too much to have outliers, so there the occluder is followed by its color.
        colors = features[seeds & (excess >= np.median(excess[seeds]))]
        distances = _measure_distances(features, colors[:: -(-len(colors) // MAX_COLORS), None, None]).min(0)
        is_similar = distances < _measure_distances(features, self._median) / 2
        candidates = cv2.morphologyEx((seeds | is_similar).view(np.uint8), cv2.MORPH_CLOSE, _WIDE_NEIGHBORS)
        cells = np.zeros_like(candidates)
        for contour in cv2.findContours(candidates, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]:
            component = cv2.fillPoly(np.zeros_like(cells), [contour], 1)
            # An occluder extends past the jaw's outline, and an unusual crease does not.
            if component[seeds].sum() >= MIN_AREA and component[patch.is_outside & (excess > 0)].sum() >= MIN_AREA:
                cv2.fillPoly(cells, [contour], 1)
        return Occlusion(True, cv2.dilate(cells, _NEIGHBORS) if cells.any() else None)

    def _remove_exposure(self, patch: MouthPatch) -> np.ndarray:
        differences = (patch.features - self._median)[patch.is_skin]
        return patch.features - np.median(differences, 0) if len(differences) else patch.features


def detect_occlusions(patches: Sequence[MouthPatch]) -> list[Occlusion]:
    """Return the occlusion of each of one shot's consecutive patches."""
    occlusions = list(map(OcclusionDetector(patches).detect_occlusion, patches))
    return [confirm_occlusion(index, lambda at: occlusions[min(at, len(patches) - 1)]) for index in range(len(patches))]


def confirm_occlusion(index: int, get_occlusion: Callable[[int], Occlusion]) -> Occlusion:
    """Return a frame's occlusion, without the occluder if it is brief, since that is an unusual expression."""
    if (occlusion := get_occlusion(index)).cells is None:
        return occlusion
    neighbors = range(max(index - MIN_OCCLUDED_FRAMES + 1, 0), index + MIN_OCCLUDED_FRAMES)
    is_lasting = sum(get_occlusion(neighbor).cells is not None for neighbor in neighbors) >= MIN_OCCLUDED_FRAMES
    return occlusion if is_lasting else Occlusion(is_suspected=True)


def _measure_distances(features: np.ndarray, others: np.ndarray) -> np.ndarray:
    return np.maximum.reduce([np.abs(features[..., channel] - others[..., channel]) for channel in range(3)])
