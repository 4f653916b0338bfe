"""Finding the faces in one image."""

from collections.abc import Iterator
from itertools import product

import numpy as np

from ft2tf.face.crops import get_square_transform, resample_from_pyramid, resample_image
from ft2tf.face.geometry import measure_bounds, measure_face_distance, measure_face_size
from ft2tf.face.landmarks import EYE_CORNERS
from ft2tf.face.networks import INPUT_SIZE, FaceNetworks

MESH_MARGIN = 1.5  # the mesh network expects a crop this many times the face's size
SMALL_FACE_FRACTION = 0.12  # of the longer side; the detector sees 192 px, so smaller faces need a tiled search
MAX_DUPLICATE_DISTANCE = 0.5  # face sizes between two detections of one face

type Window = tuple[int, int, int, int]  # left, top, width, height


def find_faces(networks: FaceNetworks, image: np.ndarray, exhaustive: bool = False) -> list[np.ndarray]:
    """Return the landmarks (478, 3) of each face in a uint8 (H, W, 3) image, from left to right.

    Unless `exhaustive`, the search for small faces runs only if there is no large one.
    """
    height, width = image.shape[:2]
    faces = _add_faces(networks, [], image, (0, 0, width, height))
    if exhaustive or not faces or max(map(measure_face_size, faces)) < SMALL_FACE_FRACTION * max(height, width):
        for window in _generate_search_windows(width, height):
            faces = _add_faces(networks, faces, image, window)
    return sorted(faces, key=lambda face: face[:, 0].mean())


def refine_landmarks(networks: FaceNetworks, image: np.ndarray, estimate: np.ndarray) -> np.ndarray | None:
    """Return the landmarks of the face in a crop around `estimate`, or None if there is none."""
    low, high = measure_bounds(estimate)
    dx, dy = estimate[EYE_CORNERS[1], :2] - estimate[EYE_CORNERS[0], :2]
    return _fit_mesh(networks, image, (low + high) / 2, float((high - low).max()), np.arctan2(dy, dx))


def _generate_search_windows(width: int, height: int) -> Iterator[Window]:
    longer_side = max(width, height)
    side = longer_side * 2 // 5
    lefts, tops = (
        np.linspace(0, max(size - side, 0), -(-size * 3 // (side * 2 + 1)), dtype=int) for size in (width, height)
    )
    yield from ((left, top, side, side) for left, top in product(set(lefts), set(tops)))
    yield -longer_side // 2, -longer_side // 2, 2 * longer_side, 2 * longer_side  # pads a face that fills the image


def _add_faces(networks: FaceNetworks, faces: list[np.ndarray], image: np.ndarray, window: Window) -> list[np.ndarray]:
    left, top, width, height = window
    scale = max(width, height) / INPUT_SIZE
    to_image = np.array([[scale, 0, left], [0, scale, top]])
    crop = resample_image(image, to_image, max(round(width / scale), 1), max(round(height / scale), 1))
    for detection in networks.detect_faces(crop):
        center = detection.center * scale + (left, top)
        face = _fit_mesh(networks, image, center, detection.size * scale, detection.roll)
        for _ in range(2):  # each fit centers the next one's crop better
            face = None if face is None else refine_landmarks(networks, image, face)
        if face is not None and all(measure_face_distance(face, other) > MAX_DUPLICATE_DISTANCE for other in faces):
            faces = [*faces, face]
    return faces


def _fit_mesh(
    networks: FaceNetworks, image: np.ndarray, center: np.ndarray, size: float, roll: float
) -> np.ndarray | None:
    to_image = get_square_transform(center, size * MESH_MARGIN, roll, INPUT_SIZE)
    points = networks.predict_landmarks(resample_from_pyramid(image, to_image, INPUT_SIZE))
    if points is None:
        return None
    depth = points[:, 2] * size * MESH_MARGIN / INPUT_SIZE
    return np.column_stack([points[:, :2] @ to_image[:, :2].T + to_image[:, 2], depth]).astype(np.float32)
