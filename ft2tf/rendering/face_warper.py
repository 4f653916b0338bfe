"""Warping one image of a face to given landmark positions."""

from dataclasses import replace

import numpy as np

from ft2tf.face import landmarks as mesh
from ft2tf.face.geometry import measure_eye_span, measure_lip_gap, project_points
from ft2tf.face.mouth import (
    OUTLINE_INDICES,
    compute_lip_outline,
    compute_mouth_plane,
    interpolate_lip_heights,
    map_to_plane,
)
from ft2tf.face.reference import FaceFrame
from ft2tf.rendering import flow, head
from ft2tf.rendering.canvas import Canvas, Warp
from ft2tf.rendering.expression import ExpressionControls
from ft2tf.rendering.eyes import EyeMotion
from ft2tf.rendering.grid import Grid, blend_positions, smoothstep
from ft2tf.rendering.idle_motion import IdleMotion
from ft2tf.rendering.mouth_region import MouthCoordinates, MouthRegion, compute_lower_weight
from ft2tf.rendering.smile import estimate_smile_offsets
from ft2tf.threads import small_array_lock

CELL = 0.055  # eye spans
MIN_VISIBLE_SHIFT = (
    0.003  # eye spans; a smaller move of the upper face is dropped, and one twice as large is kept whole
)
# The soft edges of parted lips are moved inwards as they close. Left out, they would show as a gap.
_LIP_INSET = np.zeros((len(mesh.MOVING), 3), np.float32)
_LIP_INSET[mesh.get_moving_indices(mesh.UPPER_INNER), 1], _LIP_INSET[mesh.get_moving_indices(mesh.LOWER_INNER), 1] = (
    -0.004,
    0.004,
)
_AXES = np.array([[0, 0], [0.25, 0], [0, 0.25]], np.float32)  # three points that fix the mouth's plane to the head


class FaceWarper:
    """Holds no state between frames, so threads may share it."""

    def __init__(
        self, source: FaceFrame, rest: np.ndarray, is_photo: bool, area: flow.SkinArea = flow.WHOLE_FACE
    ) -> None:
        self._source = source
        cell = max(round(CELL * float(measure_eye_span(source.pose))), 2)
        whole = Grid.from_image(source.image, cell)
        self._face = Grid.from_points(project_points(source.pose, area.rim), cell) & whole
        self._grid = (
            Grid.from_points(project_points(source.pose, head.BOUNDS), cell) & whole if is_photo else self._face
        )
        self._head = head.HeadMotion(source, self._grid) if is_photo else None
        self._area = self._grid.expand(-1)  # nothing moves at the rim
        if self._head:  # the static background is copied, which is faster than sampling it
            self._area &= Grid.from_points(np.vstack([self._head.moving_nodes, *self._face.nodes]), cell)
        self._flow = flow.SkinFlow(source, self._face, area)
        self._canvas = Canvas(source, self._grid, reused=is_photo)
        self._eyes = EyeMotion(source, self._grid, self._canvas) if is_photo else None
        self._points = project_points(
            source.pose, source.shape[mesh.MOVING] + _LIP_INSET * np.minimum(measure_lip_gap(source.shape) / 0.05, 1)
        )
        self._smile = estimate_smile_offsets(rest) if is_photo else 0
        self._plane = compute_mouth_plane(source.pose, rest)
        closed_outline = compute_lip_outline(source.pose, rest, rest)
        u, v = np.moveaxis(map_to_plane(self._plane, self._face.nodes), -1, 0)
        self._lower_weight = compute_lower_weight(
            closed_outline, u, v, interpolate_lip_heights(closed_outline, u)[1] + CELL / 4, CELL / 4
        )

    def warp_frames(
        self, points: np.ndarray, idle: IdleMotion, frames: np.ndarray, controls: ExpressionControls | None = None
    ) -> list[MouthRegion | None]:
        """Draw frames (T, H, W, 3) with the moving points at (T, M, 3). Returns the mouth regions to fill.

        `controls` and the motion of the head and eyes apply to a photo only.
        """
        if controls:
            points = points - controls.relaxation[:, None, None] * self._smile
        targets = project_points(self._source.pose, points.astype(np.float32))
        fields = map(self._flow.compute_fields, targets - self._points)
        overlays = []
        with small_array_lock:
            warps, regions = zip(*map(self._plan_frame, targets, fields, idle.head, strict=True), strict=True)
            if self._eyes and controls:
                overlays = list(map(self._eyes.add_patch, warps, controls.emotions, idle.gaze, idle.lids, strict=True))
        self._canvas.draw_frames(warps, frames)
        for index, overlay in enumerate(overlays):
            if overlay:
                overlay.blend_into(frames[index])
        return list(regions)

    def _plan_frame(
        self, targets: np.ndarray, sheets: np.ndarray, head_motion: np.ndarray
    ) -> tuple[Warp, MouthRegion | None]:
        lips, plane, coarse = self._turn_head(targets[OUTLINE_INDICES], head_motion)
        upper, lower = self._move_skin(coarse, sheets)
        inner = self._area
        if self._head is None:
            inner = self._exclude_static_rows(inner, coarse, lips)
        warp = Warp(inner, self._canvas.map_positions(coarse), [])
        return warp, self._add_mouth_patch(warp, upper, lower, lips, plane)

    def _turn_head(self, lips: np.ndarray, head_motion: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return the lips and the mouth's plane once the head has turned, and where each node's skin was before."""
        if self._head is None:
            return lips, self._plane, self._grid.nodes.copy()
        field = self._head.compute_field(head_motion)
        moved = self._head.move_points(field, np.vstack([_AXES @ self._plane[:, :2].T + self._plane[:, 2], *lips]))
        plane = np.column_stack([*((moved[1:3] - moved[0]) / _AXES[1, 0]), moved[0]])
        return moved[3:].reshape(lips.shape), plane, self._grid.nodes - field

    def _move_skin(self, coarse: np.ndarray, sheets: np.ndarray) -> list[np.ndarray]:
        """Add the face's own motion to `coarse`. Returns the origins of the upper and of the lower sheet."""
        on_face = coarse[self._face.get_slices(self._grid)]
        arrivals = self._face.to_cells(on_face)
        upper, lower = (self._face.to_pixels(self._flow.invert_field(sheet, arrivals)) for sheet in sheets)
        on_face[:] = blend_positions(upper, lower, self._lower_weight)
        return [upper, lower]

    def _exclude_static_rows(self, inner: Grid, coarse: np.ndarray, lips: np.ndarray) -> Grid:
        """Return `inner` without the top rows, where they barely move. They are copied, which is faster and exact."""
        grid = self._grid
        shifts = coarse - grid.nodes
        weight = smoothstep(np.abs(shifts).reshape(len(shifts), -1).max(1) / (grid.cell * MIN_VISIBLE_SHIFT / CELL) - 1)
        mouth = Grid.from_points(lips.reshape(-1, 2), grid.cell, margin=3)
        weight[max(mouth.top - grid.top, 0) :] = 1
        coarse[:] = grid.nodes + shifts * weight[:, None, None]
        return inner & replace(inner, top=grid.top + int(np.argmax(weight > 0)) - 1)

    def _add_mouth_patch(
        self, warp: Warp, upper: np.ndarray, lower: np.ndarray, lips: np.ndarray, plane: np.ndarray
    ) -> MouthRegion | None:
        """Patch the warp with the discontinuity between the two sheets."""
        cell, outline = self._face.cell, map_to_plane(plane, lips)
        mouth = Grid.from_points(lips.reshape(-1, 2), cell) & self._face.expand(-1)
        if not mouth:
            return None
        above, below = (self._face.upsample(self._canvas.map_positions(sheet), mouth) for sheet in (upper, lower))
        area = MouthCoordinates(plane, outline, mouth.left * cell, mouth.top * cell, *above.shape[1::-1])
        weight = compute_lower_weight(outline, area.u, area.v, (area.upper + area.lower) / 2, area.pixel_size / 2)
        warp.patches.append((mouth, blend_positions(above, below, weight)))
        return area.select_region()
