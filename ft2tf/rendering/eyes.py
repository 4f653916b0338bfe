"""The motion of a photo's eyes, which is finer than the grid and so is computed for each pixel."""

from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np

from ft2tf.face import landmarks as mesh
from ft2tf.face.geometry import project_points
from ft2tf.face.reference import FaceFrame
from ft2tf.model.presets import EMOTIONS
from ft2tf.rendering.canvas import Canvas, Warp
from ft2tf.rendering.expression import ACTION_UNITS
from ft2tf.rendering.eyelids import EyeCoordinates, Eyelids
from ft2tf.rendering.grid import Grid, scale_positions, smoothstep

# In eye spans.
MEAN_OPENING = 0.107  # between the lids; an eye that is open less moves its lids less
UPPER_SKIN, LOWER_SKIN = 0.11, 0.07  # the skin that follows each lid
LID_THICKNESS = 0.02  # this much outside a lid's edge moves rigidly
EYEBALL_RADIUS = 0.13

SCLERA_FRACTION = 0.22  # of the eye's width, at each corner, that stretches as the iris moves
MIN_EMOTION_STRENGTH = 0.01  # a weaker emotion moves no lid visibly


@dataclass(frozen=True)
class LidOverlay:
    """The lowered lids of one frame."""

    area: Grid
    colors: np.ndarray  # float32 (H, W, 4) over `area`, premultiplied RGBA

    def blend_into(self, frame: np.ndarray) -> None:
        region = frame[self.area.pixels]
        colors = self.colors[: region.shape[0], : region.shape[1]]  # the last cells may extend past the image
        region[:] = (region * (1 - colors[..., 3:]) + colors[..., :3] + 0.5).clip(max=255)


class EyeMotion:
    """Displacement fields over both eyes, which each frame mixes linearly. Vectors are complex numbers."""

    def __init__(self, source: FaceFrame, grid: Grid, canvas: Canvas) -> None:
        lids = source.shape[[mesh.UPPER_LIDS, mesh.LOWER_LIDS]]
        lids[0, ..., 1] -= UPPER_SKIN
        lids[1, ..., 1] += LOWER_SKIN
        self._source, self._grid, self._scale = source, grid, canvas.scale
        self._eyes = Grid.from_points(project_points(source.pose, lids.reshape(-1, 3)), grid.cell, margin=0)
        self._to_eyes = -canvas.shift / canvas.scale - self._eyes.corner
        distances = np.linalg.norm(grid.nodes - self._eyes.nodes.mean((0, 1)), axis=-1)
        self._center_index = np.unravel_index(distances.argmin(), distances.shape)
        self._center = canvas.map_positions(grid.nodes)[self._center_index]

        self._coordinates = eye = EyeCoordinates.from_grid(source, self._eyes)
        self._right, self._down = (complex(*axis) for axis in (source.pose[:2, :2].T * canvas.scale).tolist())
        self._lid_fields = [_compute_lid_shift(eye, *ACTION_UNITS[name].lids) * self._down for name in EMOTIONS]
        self._iris_field = (EYEBALL_RADIUS * _compute_iris_weight(eye)).astype(np.complex64)
        self._overlays: dict[float, np.ndarray] = {}  # by closure, which takes only the values of BLINK_PROFILE

    def add_patch(self, warp: Warp, emotions: np.ndarray, gaze: np.ndarray, closure: float) -> LidOverlay | None:
        """Patch `warp` with one frame's emotions (E,) and gaze (2,). Returns the lids to draw over it, in a blink."""
        lid_fields = [
            field * strength
            for field, strength in zip(self._lid_fields, emotions.tolist(), strict=True)
            if strength > MIN_EMOTION_STRENGTH
        ]
        right, down = gaze.tolist()
        if not (lid_fields or right or down or closure) or not (area := self._locate_eyes(warp)):
            return None
        field = sum(lid_fields, self._iris_field * ((right * self._right + down * self._down) * (1 - float(closure))))
        origins = self._grid.upsample(warp.coarse, area)
        origins -= self._sample_at_origins(field[..., None].view(np.float32), origins)
        warp.patches.append((area, origins))
        return LidOverlay(area, self._sample_at_origins(self._get_overlay(closure), origins)) if closure else None

    @cached_property
    def _eyelids(self) -> Eyelids:
        return Eyelids(self._source, self._eyes, self._coordinates)

    def _get_overlay(self, closure: float) -> np.ndarray:
        if closure not in self._overlays:
            self._overlays[closure] = self._eyelids.draw_overlay(closure)
        return self._overlays[closure]

    def _sample_at_origins(self, values: np.ndarray, origins: np.ndarray) -> np.ndarray:
        """Read an array over the photo's eyes at positions (H, W, 2) on the canvas. It is zero outside."""
        return cv2.remap(values, scale_positions(origins, 1 / self._scale, self._to_eyes), None, cv2.INTER_LINEAR)

    def _locate_eyes(self, warp: Warp) -> Grid:
        """Return the cells that show the eyes once the head has moved."""
        eyes, shift = self._eyes, self._center - warp.coarse[self._center_index]
        x, y = (round(each / (self._scale * eyes.cell)) for each in shift.tolist())
        return Grid(eyes.cell, eyes.left + x, eyes.top + y, eyes.right + x, eyes.bottom + y) & warp.area


def _compute_iris_weight(eye: EyeCoordinates) -> np.ndarray:
    """Return 1 on the iris, falling to 0 at the corners of the eye and just outside its lids."""
    inward = np.minimum(eye.below, eye.opening - eye.below)
    to_corner = np.minimum(eye.lateral, 1 - eye.lateral)
    return smoothstep(inward / (1.5 * LID_THICKNESS) + 0.7) * smoothstep(to_corner / SCLERA_FRACTION)


def _compute_lid_shift(eye: EyeCoordinates, inner: float, outer: float, lower: float) -> np.ndarray:
    """Return how far down the image has moved at each pixel, when the lids move by these y offsets.

    A closing lid's motion ends before the pupil, so that it appears to cover the iris. An opening lid stretches the
    whole eye, which distorts the pupil least.
    """
    size = (eye.opening / MEAN_OPENING).clip(max=1)
    upper = (inner + (outer - inner) * smoothstep(2 * eye.lateral - 0.5)) * size**0.7
    shift = np.zeros_like(size)
    for offset, inward, skin, direction in (
        (upper, eye.below, UPPER_SKIN, 1),
        (lower * size, eye.opening - eye.below, LOWER_SKIN, -1),
    ):
        edge = direction * offset
        depth = eye.opening * (0.42 + 0.58 * smoothstep(-edge / 0.008))
        on_skin = smoothstep((inward + skin) / (skin - LID_THICKNESS))
        in_eye = 1 - ((inward - edge) / (np.maximum(depth - edge, 0) + 0.005)).clip(0, 1)
        shift += offset * on_skin * in_eye
    return shift
