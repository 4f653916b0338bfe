"""Warping a clip frame's skin when its lips will be drawn over. One sheet suffices then, which is much faster."""

import cv2
import numpy as np
import torch

from ft2tf.face import landmarks as mesh
from ft2tf.face.geometry import measure_eye_span, project_points
from ft2tf.face.reference import FaceFrame
from ft2tf.rendering.flow import FIXED_POINTS, SKIN_REGULARIZATION, SkinArea, evaluate_multiquadric
from ft2tf.rendering.grid import Grid, round_to_bytes, sample_cubic, scale_positions

CELL = 0.08  # eye spans
MIN_SHIFT = 0.003  # eye spans, subtracted from every shift, so that skin that barely moves keeps its exact pixels
MAX_CUBIC_EYE_SPAN = 300  # pixels; a larger face has little detail in single pixels, so linear sampling suffices

_POINTS = [
    *(mesh.UPPER_OUTER[::2] + mesh.LOWER_OUTER[::2] + mesh.OUTER_CORNERS),
    *(point for point in mesh.MOVING if point not in mesh.LIPS),
]
_INDICES = mesh.get_moving_indices(_POINTS)


def warp_skin(frame: np.ndarray, source: FaceFrame, points: np.ndarray, area: SkinArea) -> None:
    """Fill `frame`, uint8 (H, W, 3), with `source`, its moving points at `points` (M, 3)."""
    frame[:] = source.image
    span = float(measure_eye_span(source.pose))
    fixed = np.vstack([source.shape[FIXED_POINTS], area.rim])
    starts, ends = (
        project_points(source.pose, np.vstack([each, fixed])) for each in (source.shape[_POINTS], points[_INDICES])
    )
    cell, origin = max(round(CELL * span), 2), ends.mean(0)
    if not (inner := Grid.from_points(ends[-len(area.rim) :], cell, margin=0) & Grid.from_image(frame, cell)):
        return
    grid, centers = inner.expand(1), (ends - origin) / span

    # The functions are centered on the targets, so the field needs no inversion.
    system = evaluate_multiquadric(centers, centers).numpy() - SKIN_REGULARIZATION * np.eye(len(centers))
    weights = torch.from_numpy(np.linalg.solve(system, starts - ends)).float()
    basis = evaluate_multiquadric(scale_positions(grid.nodes, 1 / span, -origin / span).reshape(-1, 2), centers)
    shifts = (basis @ weights).numpy().view(np.complex64).reshape(grid.nodes.shape[:2])
    lengths = np.abs(shifts) + 1e-6
    shifts *= (lengths * area.compute_fade(source.pose, grid.nodes) - MIN_SHIFT * span).clip(0) / lengths

    if len(moving_nodes := grid.nodes[shifts != 0]) and (inner := inner & Grid.from_points(moving_nodes, cell)):
        context, target = inner.expand(2) & Grid.from_image(frame, cell), frame[inner.pixels]
        origins = scale_positions(grid.nodes + shifts[..., None].view(np.float32), 1, -context.corner)
        origins = grid.upsample(origins, inner)[: target.shape[0], : target.shape[1]]
        if span < MAX_CUBIC_EYE_SPAN:
            round_to_bytes(sample_cubic(source.image[context.pixels], origins), target)
        else:
            padded = cv2.cvtColor(source.image[context.pixels], cv2.COLOR_RGB2RGBA)  # four channels are vectorized
            sampled = cv2.remap(padded, origins, None, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REFLECT)
            cv2.cvtColor(sampled, cv2.COLOR_RGBA2RGB, target)
