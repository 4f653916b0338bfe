"""Learning the look of upper teeth from the training stills: a mean, and the main ways in which people differ."""

from collections.abc import Sequence

import numpy as np
import torch
from scipy import ndimage

from ft2tf.data.store import Item, PreparedData
from ft2tf.face.geometry import measure_head_angles, measure_lip_gap
from ft2tf.face.mouth import CROP_SCALE, CROP_TO_PLANE, compute_lip_outline, interpolate_lip_heights
from ft2tf.model.teeth import COLUMNS, EDGE_ROW, ROWS, SHIFT_UNIT, TEXEL, MouthTextures

MIN_GAP, MAX_YAW = 0.1, 0.2  # eye spans and radians; a wide frontal smile shows the whole row
MIN_ENAMEL = 0.55  # of the image's white; darker teeth are in shadow, and mostly noise
MIN_UNIFORMITY = 0.65  # of the enamel's median; darker parts are a shadow, or the gap above the lower teeth
LIP_INSET = 0.014  # eye spans below the upper lip's tracked edge, where the lip itself ends
MIN_CROWN, MAX_CROWN = 0.055, 0.14  # eye spans of a front tooth that show
FULL_CROWN = 0.09  # shorter ones are stretched to this
GUM = np.array([0.7, 0.42, 0.46])[:, None, None]  # relative to the enamel
GUM_REDNESS = 0.2
FRONT_WIDTH = 0.15  # eye spans from the middle to the canines
MIN_ROWS = 10  # with fewer, the components would reproduce single stills
ALIGNMENT_ROUNDS, MAX_SHIFT = 3, 14  # the shift is in texels
VISIBLE_ROWS = slice(EDGE_ROW - 20, EDGE_ROW + 5)  # in speech
U = np.arange(1 - COLUMNS, COLUMNS) * TEXEL
V = np.arange(-40, 72)[:, None] * TEXEL
IS_FRONT = np.abs(U) < FRONT_WIDTH


def fit_teeth_model(textures: MouthTextures, data: PreparedData, items: Sequence[Item]) -> None:
    """Fill `textures.components`, unless they are off or filled, or fewer than MIN_ROWS stills show their teeth."""
    if textures.components is None or textures.components.any():
        return
    found = [row for item in items if item.is_still and item.has_images and (row := _extract_row(data, item))]
    if len(found) < MIN_ROWS:
        return
    weights, rows = (np.array(values) for values in zip(*sorted(found, key=lambda row: -row[0]), strict=True))
    weights, rows = np.tile(weights, 2) / (2 * weights.sum()), np.concatenate([rows, rows[..., ::-1]])
    mean = rows[0] / 2 + rows[0, ..., ::-1] / 2
    for _ in range(ALIGNMENT_ROUNDS):  # unaligned teeth would average into a white band
        aligned = np.stack([_align_row(row, mean) for row in rows])
        mean = np.tensordot(weights, aligned, 1)
    residuals = (aligned - mean) * np.sqrt(weights)[:, None, None, None]
    visible = residuals[:, :, VISIBLE_ROWS][..., np.abs(U) < 1.5 * FRONT_WIDTH].reshape(len(rows), -1)
    mixtures = np.linalg.svd(visible, full_matrices=False)[0].T[: len(textures.components) - 1]
    components = np.concatenate([mean[None], np.tensordot(mixtures, residuals, 1)])
    components[:, :3] += components[:, :3] - ndimage.gaussian_filter1d(components[:, :3], 2)  # averaging blurs the gaps
    textures.components.copy_(torch.from_numpy(components))


def _align_row(row: np.ndarray, target: np.ndarray) -> np.ndarray:
    """Shift each column of an RGBA row to put its teeth on the target's. The shifts become a fifth channel."""
    details = [each[1, VISIBLE_ROWS] * each[3, VISIBLE_ROWS] for each in (row, target)]
    detail, target_detail = (each - ndimage.gaussian_filter1d(each, 6) for each in details)
    columns, shifts = np.arange(len(U)), np.arange(-MAX_SHIFT, MAX_SHIFT + 1)
    candidates = detail[:, (columns + shifts[:, None]).clip(0, len(U) - 1)]
    scores = (candidates * target_detail[:, None]).mean(0) / (detail.std() * target_detail.std())
    shift = ndimage.gaussian_filter1d(shifts[_find_smooth_path(scores, stiffness=1.0)].astype(float), 4)
    shifted = np.apply_along_axis(lambda line: np.interp(columns + shift, columns, line), -1, row)
    return np.concatenate([shifted, np.broadcast_to(shift / SHIFT_UNIT, shifted[:1].shape)])


def _extract_row(data: PreparedData, item: Item) -> tuple[float, np.ndarray] | None:
    """Return the row's clarity and its RGBA texture, in which enamel averages 1, or None if the still hides it."""
    pose, shape, annotations = (
        data.read_array(item, "poses")[0],
        data.read_array(item, "shapes")[0],
        data.read_annotations(item),
    )
    if measure_lip_gap(shape) < MIN_GAP or abs(measure_head_angles(pose)[1]) > MAX_YAW:
        return None
    crop = data.read_images(item, "mouths", [0])[0] / 255
    upper, lower = interpolate_lip_heights(compute_lip_outline(pose, shape, annotations.rest), U)
    top = np.maximum(upper + LIP_INSET, CROP_TO_PLANE[1, 2])
    edge, contrast = _trace_biting_edge(_sample_crop(crop, V)[1], top, lower)
    weights = np.abs(U) < 1.5 * FRONT_WIDTH
    arch = np.polyval(np.polyfit(U[weights], edge[weights], 2), U)
    crown = float(np.mean((edge - top)[IS_FRONT]))
    v = arch + (np.arange(ROWS)[:, None] - EDGE_ROW) * TEXEL * min(crown / FULL_CROWN, 1)
    color = _sample_crop(crop, v.clip(top, np.maximum(edge - TEXEL, top)))
    is_enamel = IS_FRONT & (v > top + 0.01) & (v < edge - 0.005)
    enamel = np.median(color[:, is_enamel], axis=1)
    if crown < MIN_CROWN or enamel[1] < MIN_ENAMEL * annotations.light[4]:
        return None
    color /= enamel[:, None, None]
    if np.quantile(color[1, is_enamel], 0.05) < MIN_UNIFORMITY:
        return None
    # The decoder shades the sides itself, and the still's light may come from one side.
    column_level = ndimage.gaussian_filter1d(np.quantile(color[1, EDGE_ROW - 16 : EDGE_ROW], 0.7, axis=0), 12).clip(0.7)
    color *= np.sqrt((column_level + column_level[::-1]) / 2) / column_level
    brightness = color.mean(0)
    tint = ndimage.gaussian_filter(color - brightness, (0, 2, 2))  # JPEG's chroma is mostly noise on enamel
    tint *= ((tint[0] - tint[1]) / GUM_REDNESS).clip(0, 1)
    detail = brightness - ndimage.gaussian_filter(brightness, 2.5)
    color = brightness + tint + detail * max(CROP_SCALE / item.eye_span - 0.8, 0)  # a small face's teeth are soft
    color += (GUM - color) * ((top - v) / 0.02).clip(0, 1)  # where the lip hid them
    alpha = ((edge - v) / (2.5 * TEXEL) + 0.5).clip(0, 1) * ndimage.gaussian_filter1d((edge > top).astype(float), 2)
    gap_contrast = np.abs(np.gradient(ndimage.gaussian_filter1d(brightness, 4, axis=0), axis=1))[is_enamel].mean()
    asymmetry = np.abs((edge - arch) - (edge - arch)[::-1])[IS_FRONT].mean()  # large if the trace failed
    return contrast * gap_contrast * crown / (asymmetry + TEXEL), np.concatenate([color, alpha[None]])


def _sample_crop(crop: np.ndarray, v: np.ndarray) -> np.ndarray:
    """Return the colors (3, R, len(U)) at heights `v` (R, len(U) or 1)."""
    positions = np.broadcast_arrays((v - CROP_TO_PLANE[1, 2]) * CROP_SCALE, (U - CROP_TO_PLANE[0, 2]) * CROP_SCALE)
    return np.stack(
        [ndimage.map_coordinates(channel, positions, mode="nearest") for channel in np.moveaxis(crop, -1, 0)]
    )


def _trace_biting_edge(green: np.ndarray, top: np.ndarray, lower: np.ndarray) -> tuple[np.ndarray, float]:
    """Return v of the first strong fall in brightness below the upper lip, for each column, and its mean contrast."""
    inside = (top < V) & (lower + 0.01 > V)
    peak = np.maximum.accumulate(green * inside)
    level = np.quantile(green[inside], 0.9)
    fall = -ndimage.gaussian_filter1d(green, 1.5, axis=0, order=1) / (peak + 0.2 * level)
    crossed = np.cumsum((peak - green) * inside / (peak + 0.2 * level), 0)  # so that it stops above the lower teeth
    scores = fall * inside - 0.01 * crossed - ((V - top > MAX_CROWN) | (IS_FRONT & (V - top < MIN_CROWN)))
    path = _find_smooth_path(scores, stiffness=0.012)
    return ndimage.gaussian_filter1d(V[path, 0], 1.5), float(fall[path, np.arange(len(U))][IS_FRONT].mean())


def _find_smooth_path(scores: np.ndarray, stiffness: float) -> list[int]:
    """Return the row for each column that maximizes the total score, less `stiffness` times each squared step."""
    penalties = stiffness * np.square(np.arange(len(scores))[:, None] - np.arange(len(scores)))
    totals, origins = scores[:, 0], []
    for column in scores.T[1:]:
        origins.append((totals - penalties).argmax(1))
        totals = column + (totals - penalties).max(1)
    path = [int(totals.argmax())]
    for origin in reversed(origins):
        path.append(origin[path[-1]])
    return path[::-1]
