"""Drawing a photo's upper lids over its eyes, for a blink."""

from dataclasses import dataclass

import cv2
import numpy as np

from ft2tf.face import landmarks as mesh
from ft2tf.face.geometry import measure_eye_span, project_points
from ft2tf.face.mouth import map_to_plane
from ft2tf.face.reference import FaceFrame
from ft2tf.rendering.grid import Grid, smoothstep

# In eye spans.
LASH_LINE = 0.014  # the band of the photo above a lid's edge that comes down with it
LID_TOP = (0.03, 0.06)  # the drawn lid fades out between these heights above the open lid's edge
SKIN_BLUR, DETAIL_BLUR = 0.03, 0.012
DETAIL_SHIFT = 0.15  # the lid has the fine texture of the skin this far below it
LASH_LENGTH, LASH_WIDTH = 0.03, 0.003
OVERLAP = 0.008  # a closed lid passes the lower one, so that no white is left between them

MAX_DETAIL = 0.07  # relative to the skin's brightness; a larger contrast is a lash or the rim of glasses
MIN_LID_BRIGHTNESS = 0.8  # relative to the skin under the eye; above a deep-set eye there is only shadow
CREASE_SHADOW, MARGIN_SHADOW, EYE_SHADOW = 0.08, 0.62, 0.45
LASH_COUNT, LASH_OPACITY, LASH_BRIGHTNESS = 44, 0.75, 0.4
_SUBPIXEL_BITS = 4


@dataclass(frozen=True)
class EyeCoordinates:
    """The position of each pixel (H, W) relative to the nearer eye, in eye spans along the face's axes."""

    lateral: np.ndarray  # 0 at the inner corner, and 1 at the outer
    below: np.ndarray  # the distance below the edge of the upper lid
    opening: np.ndarray  # the distance between the lids; 0 past the corners

    @classmethod
    def from_grid(cls, source: FaceFrame, grid: Grid) -> EyeCoordinates:
        lids = _get_lids(source)
        pixels = Grid(1, *(grid.cell * side for side in (grid.left, grid.top, grid.right, grid.bottom))).nodes
        across, down = np.moveaxis(map_to_plane(source.pose[:2, [0, 1, 3]], pixels), -1, 0)
        upper, lower = (_interpolate_height(both_eyes.reshape(-1, 2), across) for both_eyes in lids)
        lateral = np.interp(across, np.maximum.accumulate(lids[0][:, [0, -1], 0].ravel()), [1, 0, 0, 1])
        return cls(*np.array([lateral, down - upper, (lower - upper).clip(0)], np.float32))


class Eyelids:
    """Draws both upper lids, in the photo's own pixel positions over `grid`."""

    def __init__(self, source: FaceFrame, grid: Grid, eye: EyeCoordinates) -> None:
        self._source, self._corner, self._eye = source, grid.corner, eye
        self._span = float(measure_eye_span(source.pose))
        image, cheek = self._sample_image(0), self._sample_image(DETAIL_SHIFT)
        self._lash_color = LASH_BRIGHTNESS * self._average_color(image, np.abs(eye.below) < LASH_LINE)

        above = self._average_color(image, (eye.below < -LID_TOP[0]) & (eye.below > -LID_TOP[1] - LASH_LINE))
        under = self._average_color(image, eye.below > eye.opening + 2 * LASH_LINE)
        progress = ((eye.below + LID_TOP[0]) / (eye.opening + LID_TOP[0])).clip(0, 1)[..., None]
        bulge = np.sin(0.7 * np.pi * progress) * smoothstep(eye.opening / 0.08)[..., None]
        skin = above + (np.maximum(above, MIN_LID_BRIGHTNESS * under) - above) * bulge
        gray = cheek.mean(-1) + 1
        detail = MAX_DETAIL * np.tanh((gray / self._blur_image(gray, DETAIL_BLUR) - 1) / MAX_DETAIL)
        crease = CREASE_SHADOW * np.exp(-np.square((eye.below + LID_TOP[0]) / LASH_LINE))
        self._skin = skin * (1 + detail - crease)[..., None]

    def draw_overlay(self, closure: float) -> np.ndarray:
        """Return premultiplied RGBA, float32 (H, W, 4), for a closure from 0 (as in the photo) to 1 (closed)."""
        eye, pixel = self._eye, 1 / self._span
        drop = _compute_drop(eye.opening, closure)
        height = drop - eye.below  # above the lowered edge
        lowered = smoothstep(drop / (1.5 * LASH_LINE))
        skin_weight = smoothstep(height / LASH_LINE - 0.55)[..., None]
        margin = np.minimum(self._sample_image(-drop), self._skin)
        color = margin + (self._skin - margin) * skin_weight
        color *= 1 - MARGIN_SHADOW * closure**0.5 * np.exp(-np.square(height / (0.7 * LASH_LINE)))[..., None]

        top = smoothstep((eye.below + LID_TOP[1]) / (LID_TOP[1] - LID_TOP[0]))
        alpha = lowered * top * (height / (1.5 * pixel) + 0.5).clip(0, 1)
        shadow = EYE_SHADOW * lowered * np.exp(-np.square(height / LASH_LINE))
        overlay = np.dstack([color * alpha[..., None], alpha + (1 - alpha) * shadow])
        lashes = self._draw_lashes(closure)[..., None]
        return (overlay + (np.dstack([self._lash_color, np.ones_like(alpha)]) - overlay) * lashes).astype(np.float32)

    def _draw_lashes(self, closure: float) -> np.ndarray:
        """Return the coverage (H, W) of the lashes. They point at the camera, and turn down as the lid closes."""
        rng, plane, curves = np.random.default_rng(0), self._source.pose[:2, [0, 1, 3]], []
        steps = np.linspace(0, 1, 4)[:, None]
        for outward, (upper, lower) in zip((-1, 1), _get_lids(self._source).swapaxes(0, 1), strict=True):
            lateral = np.linspace(0.14, 0.97, LASH_COUNT) + rng.uniform(-0.015, 0.015, LASH_COUNT)
            inner_x, outer_x = upper[[0, -1], 0][::outward]
            x = inner_x + (outer_x - inner_x) * lateral
            edge = _interpolate_height(upper, x)
            y = edge + _compute_drop((_interpolate_height(lower, x) - edge).clip(0), closure) - LASH_LINE / 4
            length = LASH_LENGTH * np.sin(0.8 * np.pi * lateral) * rng.uniform(0.5, 1.1, LASH_COUNT)
            slant = outward * (1.3 * lateral - 0.3 + rng.normal(0, 0.18, LASH_COUNT))
            curves += list(np.stack([x + slant * length * steps**1.5, y + closure**2 * length * steps]).T)
        points = (np.array(curves) @ plane[:, :2].T + plane[:, 2] - self._corner) * 2**_SUBPIXEL_BITS
        coverage, width = np.zeros(self._eye.below.shape, np.uint8), LASH_WIDTH * self._span
        thickness = max(int(width), 1)
        cv2.polylines(
            coverage, list(points.round().astype(np.int32)), False, 255, thickness, cv2.LINE_AA, _SUBPIXEL_BITS
        )
        return self._blur_image(coverage * np.float32(LASH_OPACITY * closure * min(width, 1) / 255), LASH_WIDTH * 0.6)

    def _sample_image(self, down: np.ndarray | float) -> np.ndarray:
        """Return the photo's colors, float32 (H, W, 3), at `down` eye spans below each pixel."""
        rows, columns = np.indices(self._eye.below.shape)
        x, y = (
            (indices + corner + down * axis).astype(np.float32)
            for indices, corner, axis in zip((columns, rows), self._corner, self._source.pose[:2, 1], strict=True)
        )
        return cv2.remap(self._source.image, x, y, cv2.INTER_CUBIC, borderMode=cv2.BORDER_REFLECT).astype(np.float32)

    def _average_color(self, image: np.ndarray, mask: np.ndarray) -> np.ndarray:
        """Return, for each pixel, the mean color of the nearby pixels in `mask`."""
        weight = mask.astype(np.float32)[..., None] + 1e-6
        blurred = self._blur_image(np.dstack([image * weight, weight]), SKIN_BLUR)
        return blurred[..., :3] / blurred[..., 3:]

    def _blur_image(self, image: np.ndarray, sigma: float) -> np.ndarray:
        return cv2.GaussianBlur(image, (0, 0), sigma * self._span)


def _get_lids(source: FaceFrame) -> np.ndarray:
    """Return (lid, eye, point, 2) along the face's axes."""
    pixels = project_points(source.pose, source.shape[[mesh.UPPER_LIDS, mesh.LOWER_LIDS]])
    return map_to_plane(source.pose[:2, [0, 1, 3]], pixels)


def _interpolate_height(contour: np.ndarray, x: np.ndarray) -> np.ndarray:
    return np.interp(x, np.maximum.accumulate(contour[:, 0]), contour[:, 1])


def _compute_drop(opening: np.ndarray, closure: float) -> np.ndarray:
    """Return how far the edge of the upper lid has come down."""
    return closure * (opening + OVERLAP * smoothstep(opening / (3 * OVERLAP)))
