"""The part of an image that moves, ready to be sampled."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import cv2
import numpy as np

from ft2tf.face import landmarks as mesh
from ft2tf.face.geometry import measure_eye_span, measure_lip_gap
from ft2tf.face.light import get_polygon_pixels
from ft2tf.face.reference import FaceFrame
from ft2tf.rendering.grid import Grid, round_to_bytes, scale_positions

# A photo is upscaled once and then sampled at the nearest pixel. That is as sharp as cubic sampling, and ten times
# as fast. The factor is odd, so that static areas keep their exact pixels.
UPSCALE_FACTOR = 3
BAND_PIXELS = 70_000  # the part of the upscaled image that a band reads stays in a core's cache
MIN_OPEN_GAP = 0.012  # eye spans; lips further apart than this may show teeth
TRACKING_ERROR = 0.014  # eye spans by which teeth may extend past the tracked edge of a lip
CREASE_SHADE = 0.68


@dataclass(frozen=True)
class Warp:
    """Where one frame's pixels come from, as positions (..., 2) on the canvas."""

    area: Grid  # the cells that move, which leave out the rim of the canvas's grid
    coarse: np.ndarray  # at the nodes of the canvas's grid
    patches: list[tuple[Grid, np.ndarray]]  # pixel by pixel, where the grid is too coarse


class Canvas:
    def __init__(self, source: FaceFrame, grid: Grid, reused: bool) -> None:
        self._image, self._grid = source.image, grid
        region = source.image[grid.pixels].copy()
        if measure_lip_gap(source.shape) > MIN_OPEN_GAP:
            _hide_teeth(region, source.landmarks[:, :2] - grid.corner, float(measure_eye_span(source.pose)))
        self.scale = UPSCALE_FACTOR if reused else 1
        self.shift = (self.scale - 1) / 2 - grid.corner * self.scale  # image position * scale + shift is its own
        if reused:
            upscaled = cv2.resize(region, None, fx=self.scale, fy=self.scale, interpolation=cv2.INTER_CUBIC)
            # OpenCV copies a pixel as the bits of one float twice as fast as it copies three bytes.
            packed = upscaled if region.shape[2] == 4 else cv2.cvtColor(upscaled, cv2.COLOR_RGB2RGBA)
            self._pixels = packed.view(np.float32)
        else:
            self._pixels = region.astype(np.float32)

    def map_positions(self, positions: np.ndarray) -> np.ndarray:
        """Return the image's positions (..., 2) as the canvas's own."""
        return scale_positions(positions, self.scale, self.shift)

    def draw_frames(self, warps: Sequence[Warp], frames: np.ndarray) -> None:
        """Fill uint8 (T, H, W, 3). Each band is drawn in every frame before the next, which is twice as fast."""
        grid, pairs = self._grid, list(zip(warps, frames, strict=True))
        rows = max(BAND_PIXELS // (grid.cell**2 * (grid.right - grid.left)), 4)
        planes = [cv2.split(warp.coarse) for warp in warps]  # x and y upsample faster apart
        for top in range(grid.top, grid.bottom, rows):
            band = replace(grid, top=top, bottom=top + rows)
            for (warp, frame), (x, y) in zip(pairs, planes, strict=True):
                if part := band & warp.area:
                    self._sample_pixels(frame[part.pixels], grid.upsample(x, part), grid.upsample(y, part))
        for warp, frame in pairs:
            for patch_grid, origins in warp.patches:
                self._sample_pixels(frame[patch_grid.pixels], origins)
            self._copy_static_pixels(warp.area, frame)

    def _sample_pixels(self, output: np.ndarray, origins: np.ndarray, y: np.ndarray | None = None) -> None:
        """`origins` are positions (H, W, 2), or only their x (H, W) if `y` is given."""
        inside = np.s_[: output.shape[0], : output.shape[1]]  # the last cells may extend past the image
        maps = origins[inside], None if y is None else y[inside]
        interpolation = cv2.INTER_NEAREST if self.scale > 1 else cv2.INTER_CUBIC
        sampled = cv2.remap(self._pixels, *maps, interpolation, borderMode=cv2.BORDER_REFLECT)
        if self.scale == 1:
            round_to_bytes(sampled, output)
        elif output.shape[2] == 4:
            output[:] = sampled[..., None].view(np.uint8)
        else:
            cv2.cvtColor(sampled[..., None].view(np.uint8), cv2.COLOR_RGBA2RGB, output)

    def _copy_static_pixels(self, moving: Grid, frame: np.ndarray) -> None:
        rows, columns = moving.pixels
        for still in (
            np.s_[: rows.start],
            np.s_[rows.stop :],
            np.s_[rows, : columns.start],
            np.s_[rows, columns.stop :],
        ):
            frame[still] = self._image[still]


def _hide_teeth(image: np.ndarray, landmarks: np.ndarray, span: float) -> None:
    """Fill an open mouth with the color of the lips in shadow, so that no tooth is warped with a lip."""
    radius = max(round(TRACKING_ERROR * span), 1)
    outline = landmarks[mesh.UPPER_EDGE + mesh.LOWER_EDGE[::-1]]
    left, top = (outline.min(0).astype(int) - 3 * radius).clip(0)
    right, bottom = (outline.max(0).astype(int) + 3 * radius).clip(0)
    region = image[top:bottom, left:right]
    if not region.size:
        return
    lip = 255 * np.median(get_polygon_pixels(image, landmarks, mesh.LOWER_INNER + mesh.LOWER_OUTER[::-1])[::7], axis=0)
    corners = ((outline - (left, top)) * 16).astype(np.int32)
    inside = cv2.fillPoly(np.zeros(region.shape[:2], np.uint8), [corners], 255, cv2.LINE_AA, 4) / np.float32(255)
    near = cv2.dilate(inside, cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (2 * radius + 1, 2 * radius + 1)))
    filling, dimming = (cv2.GaussianBlur(mask, (0, 0), radius / 3)[..., None] for mask in (inside, near))
    dimmed = region + (np.minimum(region, lip) - region) * dimming
    region[:] = dimmed + (CREASE_SHADE * lip - dimmed) * filling
