"""Separating people from their background.

The segmenter finds the outline to within a few percent of the image. Near it, each pixel is then placed between the
local colors of the two sides, which gives the edges and strands of hair, and the background's share in their color.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from ft2tf.face.geometry import measure_face_size
from ft2tf.face.networks import FaceNetworks
from ft2tf.media.size import fit_size

SEGMENTER_SIZE = (256, 256)
PERSON_BOUNDS = np.array([(-5, -3), (5, 12)])  # face sizes from a face's center; only this window is segmented
WORKING_SIDE = 256  # pixels; the color models are fitted at this size, and applied at the full one
CELL = 4  # working pixels on a side of a cell, which has one color model
FACE_CORE = 0.85  # the part of a face's outline that is always opaque

# Distances from the segmenter's outline, in face sizes.
FOREGROUND_MARGIN, BACKGROUND_MARGIN = 0.025, 0.04  # pixels further than this are the first samples of each side
INWARD_REACHES = (0.03, 0.14)  # within this, color decides the alpha; for similar and for distinct colors
SEPARATIONS = (0.25, 0.45)  # the distances between those colors; a fold in white cloth can match a gray wall
OUTWARD_REACHES = (0.18, 0.04)  # the same, over a plain and over a busy background
BUSY_DEVIATIONS = (0.05, 0.14)  # of the color of a plain and of a busy background
FACE_MARGIN = 0.12  # no gap is this close to the face's core, or further than this below the chin
MAX_GAP_DEPTH = 0.3  # of a gap between strands of hair that the segmenter fills in
GAP_TOLERANCE = 0.07  # the distance in color between such a gap and the background
MIN_HAIR_CONTRAST = 0.7  # the same, for the hair around it
MIN_GAP_LEVEL = 0.25  # a darker gap cannot be told from a shadow
MIN_PURE_CONTRAST = 0.5  # of the highest nearby
COLOR_NOISE = 0.012  # the minimum deviation of a color, from 0 to 1

MIN_UPDATE = 0.1  # the weight of a new estimate where the image is static
FULL_UPDATE_CHANGE = 24  # gray levels of change, at which a new estimate replaces the last


@dataclass(frozen=True)
class _ColorModel:
    """Float32 fields over the cells. A pixel's raw alpha is (weights * color).sum() + offset."""

    weights: np.ndarray  # (h, w, 3)
    offset: np.ndarray
    difference: np.ndarray  # (h, w, 3), the foreground's color less the background's
    low: np.ndarray  # a raw alpha below this is the background's own variation
    high: np.ndarray  # and one above this the foreground's
    confidence: np.ndarray  # 0 where color does not separate the two sides
    busyness: np.ndarray  # 0 for a plain background, 1 for a busy one

    def predict_alpha(self, colors: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the raw alpha (H, W) of float32 (H, W, 3), and the same with each side's variation removed."""
        weights, offset, low, high = (_resize(f, colors) for f in (self.weights, self.offset, self.low, self.high))
        raw = _sum_channels(weights * colors) + offset
        return raw, ((raw - low) / (high - low)).clip(0, 1)


class MatteEstimator:
    """Estimates the matte of a photo, or of a video's frames in order."""

    def __init__(self, networks: FaceNetworks) -> None:
        self._networks = networks
        self._flow = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_ULTRAFAST)
        self._window: tuple[slice, slice] | None = None
        self._face_center, self._face_size = np.zeros(2), 0.0  # when the window was set
        self._last_segmentation: tuple[np.ndarray, np.ndarray] | None = None  # its gray image and probabilities
        self._last_matte: tuple[np.ndarray, np.ndarray] | None = None  # its gray image and alpha

    def extract_foreground(self, image: np.ndarray, faces: Sequence[np.ndarray]) -> np.ndarray:
        """Return uint8 (H, W, 4), premultiplied, for uint8 (H, W, 3). `faces` are landmarks, the speaker's first."""
        rows, columns = window = self._update_window(image, faces)
        foreground = np.zeros((*image.shape[:2], 4), np.uint8)
        foreground[window] = self._matte_window(image[window], faces[0][:, :2] - (columns.start, rows.start))
        return foreground

    def _update_window(self, image: np.ndarray, faces: Sequence[np.ndarray]) -> tuple[slice, slice]:
        """Return the part of the image that may hold the people. It changes only when the speaker moves far."""
        center, size = faces[0][:, :2].mean(0), measure_face_size(faces[0])
        if self._window is None or np.linalg.norm(center - self._face_center) + 4 * abs(size - self._face_size) > size:
            bounds = np.vstack([each[:, :2].mean(0) + PERSON_BOUNDS * measure_face_size(each) for each in faces])
            (left, top), (right, bottom) = np.clip([bounds.min(0), bounds.max(0)], 0, image.shape[1::-1]).astype(int)
            if (window := (slice(top, bottom), slice(left, right))) != self._window:
                self._last_segmentation = self._last_matte = None
            self._window, self._face_center, self._face_size = window, center, size
        return self._window

    def _matte_window(self, image: np.ndarray, face: np.ndarray) -> np.ndarray:
        small = cv2.resize(image, fit_size(image.shape[1], image.shape[0], WORKING_SIDE), interpolation=cv2.INTER_AREA)
        face = face * small.shape[1] / image.shape[1]
        model, influence, prior = _fit_matte(
            small * np.float32(1 / 255), _resize(self._segment_people(image), small), face
        )

        colors = image * np.float32(1 / 255)
        raw, alpha = model.predict_alpha(colors)
        influence, prior = _resize(influence, image), _resize(prior, image)
        alpha = self._stabilize_alpha(image, prior + influence * (alpha - prior))
        # A pixel at the edge may count as opaque, and still hold enough of the background to show as a halo.
        is_edge = cv2.blur((alpha < 0.5).astype(np.float32), (2 + max(image.shape) // 150 | 1,) * 2)
        spill = (1 - raw.clip(0, 1)) * influence * np.maximum(4 * is_edge, 3 - 3 * alpha).clip(0, 1)
        colors += _resize(model.difference, image) * cv2.merge([spill] * 3)
        straight = cv2.merge([*cv2.split(cv2.convertScaleAbs(cv2.max(colors, 0), alpha=255)), _to_uint8(alpha)])
        return cv2.cvtColor(straight, cv2.COLOR_RGBA2mRGBA)

    def _segment_people(self, image: np.ndarray) -> np.ndarray:
        """Return the probability of a person. It is averaged with the last frame's, moved by the optical flow."""
        square = cv2.resize(image, SEGMENTER_SIZE, interpolation=cv2.INTER_AREA)
        probability, gray = self._networks.segment_person(square), cv2.cvtColor(square, cv2.COLOR_RGB2GRAY)
        if self._last_segmentation is None:  # the mirror image is a second sample
            probability = (probability + self._networks.segment_person(square[:, ::-1])[:, ::-1]) / 2
        else:
            last_gray, last_probability = self._last_segmentation
            flow = self._flow.calc(gray, last_gray, None)  # type: ignore[call-overload]
            error = cv2.blur(cv2.absdiff(gray, _apply_flow(last_gray, flow)), (15, 15))
            probability = _update_estimate(_apply_flow(last_probability, flow), probability, error)
        self._last_segmentation = gray, probability
        return probability

    def _stabilize_alpha(self, image: np.ndarray, alpha: np.ndarray) -> np.ndarray:
        """Average with the last frame's where the image has not changed, so that noise does not flicker."""
        gray = cv2.cvtColor(image, cv2.COLOR_RGB2GRAY).astype(np.float32)
        if self._last_matte is not None:
            last_gray, last_alpha = self._last_matte
            change = cv2.dilate(cv2.blur(cv2.absdiff(gray, last_gray), (3, 3)), np.ones((5, 5), np.uint8))
            # The gray image is averaged too, so that slow motion adds up to a change.
            gray, alpha = _update_estimate(last_gray, gray, change), _update_estimate(last_alpha, alpha, change)
        self._last_matte = gray, alpha
        return alpha


def _fit_matte(
    colors: np.ndarray, probability: np.ndarray, face: np.ndarray
) -> tuple[_ColorModel, np.ndarray, np.ndarray]:
    """Return the color model, the weight (h, w) of its alpha, and the segmenter's alpha, which has the rest."""
    unit = max(measure_face_size(face), max(probability.shape) / 6)  # the segmenter's error follows the image's size
    core = face.mean(0) + (face - face.mean(0)) * FACE_CORE
    is_face = cv2.fillConvexPoly(np.zeros(probability.shape, np.uint8), cv2.convexHull(core.astype(np.int32)), 1) > 0
    probability = np.maximum(probability, is_face)
    prior, is_person = _ramp(probability, 0.35, 0.8), probability > 0.5
    depth, distance = _measure_depth(is_person) / unit, _measure_depth(~is_person) / unit

    background = _estimate_colors(colors, _measure_depth(probability < 0.2) > BACKGROUND_MARGIN * unit)
    contrast = np.sqrt(_sum_channels(np.square(colors - _resize(background[0], colors))))
    peak_contrast = cv2.dilate(contrast, np.ones((round(MAX_GAP_DEPTH * unit) | 1,) * 2, np.uint8))
    is_gap = (contrast < GAP_TOLERANCE) & (peak_contrast > MIN_HAIR_CONTRAST) & (depth < MAX_GAP_DEPTH)
    is_gap &= (_sum_channels(colors) > 3 * MIN_GAP_LEVEL) & (_measure_depth(~is_face) > FACE_MARGIN * unit)
    is_gap &= np.ptp(colors[is_face].mean(0)) > COLOR_NOISE  # in a gray image, skin can match the background too
    is_gap[round(face[:, 1].max() + FACE_MARGIN * unit) :] = False  # clothes can have the background's color
    is_gap = cv2.morphologyEx(is_gap.view(np.uint8), cv2.MORPH_OPEN, np.ones((2, 2), np.uint8)) > 0  # not highlights
    # Around a gap, most pixels mix hair and background. Only those furthest from the background are samples of hair.
    is_near_gap = _measure_depth(~(is_gap & (depth > FOREGROUND_MARGIN))) < MAX_GAP_DEPTH * unit
    is_pure = (_measure_depth(~is_gap) > 2) & (~is_near_gap | (contrast > MIN_PURE_CONTRAST * peak_contrast)) | is_face
    is_foreground = (_measure_depth(probability > 0.8) > FOREGROUND_MARGIN * unit) & is_pure

    def weigh_model(model: _ColorModel) -> np.ndarray:
        separation = np.sqrt(_sum_channels(np.square(model.difference)))
        inward, outward = (
            _resize(reach.astype(np.float32), colors)
            for reach in (
                np.interp(separation, SEPARATIONS, INWARD_REACHES),
                np.interp(model.busyness, (0, 1), OUTWARD_REACHES),
            )
        )
        is_near = _ramp(distance / outward, 1, 0.5) * _ramp(depth / inward, 1, 0.5)
        return _resize(model.confidence, colors) * is_near * ~is_face

    model = _fit_color_model(_estimate_colors(colors, is_foreground), background)
    # A second pass takes its samples from the first matte, closer to the edge and without the segmenter's errors.
    influence, color_alpha = weigh_model(model), model.predict_alpha(colors)[1]
    alpha = prior + influence * (color_alpha - prior)
    is_gap &= (color_alpha < 0.15) & (_resize(model.confidence - model.busyness, colors) > 0.8)
    is_background = (_measure_depth(alpha < 0.1) > 1.5) & ((probability < 0.2) | (influence > 0.8))
    depth = _measure_depth(is_person & ~is_gap) / unit
    model = _fit_color_model(
        _estimate_colors(colors, (alpha > 0.9) & (probability > 0.6) & is_pure),
        _estimate_colors(colors, is_background),
    )
    return model, weigh_model(model), prior


def _fit_color_model(foreground: Sequence[np.ndarray], background: Sequence[np.ndarray]) -> _ColorModel:
    """Fisher's discriminant for each cell, from each side's mean and covariance."""
    difference = foreground[0] - background[0]
    noise = np.eye(3, dtype=np.float32) * COLOR_NOISE**2
    weights = np.linalg.solve(0.3 * foreground[1] + background[1] + 2 * noise, difference[..., None])[..., 0]
    weights /= _sum_channels(weights * difference)[..., None] + 1e-9
    outer = weights[..., None] * weights[..., None, :]
    foreground_deviation, background_deviation = (
        np.sqrt(np.einsum("hwij,hwij->hw", outer, side[1] + noise).clip(0)) for side in (foreground, background)
    )
    variance = cv2.GaussianBlur(np.einsum("hwii->hw", background[1]).clip(0), (0, 0), max(difference.shape) / 25)
    return _ColorModel(
        weights,
        -_sum_channels(weights * background[0]),
        difference,
        (2.5 * background_deviation).clip(0.03, 0.4),
        1 - foreground_deviation.clip(0.05, 0.4),
        _ramp(background_deviation, 0.3, 0.1) * _ramp(foreground_deviation, 0.9, 0.5) * difference.any(-1),
        _ramp(np.sqrt(variance), *BUSY_DEVIATIONS),
    )


def _estimate_colors(colors: np.ndarray, is_sample: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the mean (h, w, 3) and covariance (h, w, 3, 3) of the samples nearest to each cell."""
    weight = is_sample.astype(np.float32)
    red, green, blue = (channel * weight for channel in cv2.split(colors))
    planes = [weight, red, green, blue, red * red, green * green, blue * blue, red * green, red * blue, green * blue]
    row_count, column_count = (-(-length // CELL) for length in weight.shape)
    padding = (0, row_count * CELL - weight.shape[0], 0, column_count * CELL - weight.shape[1], cv2.BORDER_REPLICATE)
    size = column_count, row_count
    cells = [cv2.resize(cv2.copyMakeBorder(plane, *padding), size, interpolation=cv2.INTER_AREA) for plane in planes]
    moments = _fill_holes(cv2.GaussianBlur(cv2.merge(cells), (5, 5), 1))
    mean = np.ascontiguousarray(moments[..., 1:4])
    return mean, moments[..., [[4, 7, 8], [7, 5, 9], [8, 9, 6]]] - mean[..., None] * mean[..., None, :]


def _fill_holes(sums: np.ndarray) -> np.ndarray:
    """Divide weighted sums (h, w, C) by their weight, channel 0. Cells without weight take a coarser level's value."""
    if max(sums.shape[:2]) <= 2:
        total = sums.sum((0, 1))
        return np.tile(total / (total[0] + 1e-12), (*sums.shape[:2], 1))
    coarse = cv2.pyrUp(_fill_holes(cv2.pyrDown(sums)), dstsize=sums.shape[1::-1])
    coarse_weight = 0.03 * (1 - sums[..., :1])
    return (sums + coarse_weight * coarse) / (sums[..., :1] + coarse_weight)


def _update_estimate(last: np.ndarray, new: np.ndarray, change: np.ndarray) -> np.ndarray:
    return last + (new - last) * np.square(change * np.float32(1 / FULL_UPDATE_CHANGE)).clip(MIN_UPDATE, 1)


def _apply_flow(image: np.ndarray, flow: np.ndarray) -> np.ndarray:
    flags = cv2.INTER_LINEAR | cv2.WARP_RELATIVE_MAP
    return cv2.remap(image, flow, None, flags, borderMode=cv2.BORDER_REPLICATE)


def _measure_depth(mask: np.ndarray) -> np.ndarray:
    """Return each pixel's distance to the nearest one outside `mask`."""
    return cv2.distanceTransform(mask.view(np.uint8), cv2.DIST_L2, 3).clip(max=sum(mask.shape))


def _ramp(values: np.ndarray, zero_at: float, one_at: float) -> np.ndarray:
    return ((values - zero_at) / (one_at - zero_at)).clip(0, 1)


def _resize(field: np.ndarray, like: np.ndarray) -> np.ndarray:
    return cv2.resize(field, like.shape[1::-1])


def _sum_channels(values: np.ndarray) -> np.ndarray:
    return cv2.transform(values, np.ones((1, 3), np.float32))


def _to_uint8(fractions: np.ndarray) -> np.ndarray:
    return cv2.convertScaleAbs(fractions, alpha=255)
