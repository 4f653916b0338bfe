"""Describing a mouth's shape, and mapping an average speaker's shapes onto one person's."""

from dataclasses import dataclass

import numpy as np

from ft2tf.face import landmarks as mesh
from ft2tf.face.geometry import measure_head_angles

LENGTH_UNIT, ANGLE_UNIT = 0.03, 0.12  # eye spans and radians for a descriptor value of 1
WIDE_QUANTILE = 0.95
PREDICTED_WIDE_GAP = 0.125  # eye spans; that quantile of the lip gap that the model predicts
MIN_GAIN, MAX_GAIN = 0.6, 1.3
SPEECH_RANGE_LIMITS = (0.04, 0.065)  # eye spans by which the lip gap varies in a silent reference, and in speech
MAX_EXTRAPOLATION = 1.2  # times the widest lip gap of a reference that speaks
UNLIMITED_GAP = 0.3  # eye spans, more than the model predicts
PRIOR_WEIGHT = 0.02  # of the average speaker, in square eye spans of lip gap; about two frames with an open mouth

_UPPER, _LOWER, _OUTER_UPPER, _OUTER_LOWER, _CORNERS, _INNER_CORNERS, _CHIN = map(
    mesh.get_moving_indices,
    (
        *(mesh.UPPER_MIDDLE, mesh.LOWER_MIDDLE, mesh.UPPER_OUTER[3:6], mesh.LOWER_OUTER[3:6]),
        *(mesh.OUTER_CORNERS, mesh.INNER_CORNERS, mesh.CHIN),
    ),
)
_BROWS = mesh.get_moving_indices(mesh.BROWS)


def measure_offset_gap(offsets: np.ndarray) -> np.ndarray:
    """Return the lip gap (...) of offsets (..., M, 3) from the rest shape."""
    return (offsets[..., _LOWER, 1] - offsets[..., _UPPER, 1]).mean(-1).clip(0)


def measure_offset_width(offsets: np.ndarray) -> np.ndarray:
    """Return the change of the mouth's width (...) for offsets (..., M, 3) from the rest shape."""
    return offsets[..., _CORNERS[1], 0] - offsets[..., _CORNERS[0], 0]


def compute_mouth_descriptors(offsets: np.ndarray, poses: np.ndarray) -> np.ndarray:
    """Map offsets (T, M, 3) from the rest shape and poses (T, 3, 4) to the mouth attention's input, float32 (T, 10)."""
    upper, lower, outer_upper, outer_lower, corners, chin = (
        offsets[:, points, 1].mean(1) for points in (_UPPER, _LOWER, _OUTER_UPPER, _OUTER_LOWER, _CORNERS, _CHIN)
    )
    widths = [offsets[:, right, 0] - offsets[:, left, 0] for left, right in (_CORNERS, _INNER_CORNERS)]
    lengths = [measure_offset_gap(offsets), upper, upper - outer_upper, outer_lower - lower, corners, chin, *widths]
    angles = measure_head_angles(poses)[:, :2]
    return np.hstack([np.stack(lengths, 1) / LENGTH_UNIT, angles / ANGLE_UNIT], dtype=np.float32)


def fit_opening(offsets: np.ndarray, prior: np.ndarray) -> np.ndarray:
    """Regress offsets (T, M, 3) on their lip gap. The slope (M, 3) tends to `prior` if the mouth barely opens."""
    gaps = measure_offset_gap(offsets)
    slope = (np.tensordot(gaps, offsets, 1) + PRIOR_WEIGHT * prior) / (gaps @ gaps + PRIOR_WEIGHT)
    slope[_BROWS] = prior[_BROWS]
    return slope.astype(np.float32)


@dataclass(frozen=True)
class MouthCalibration:
    """How far one person opens their mouth, and how the rest of it moves when they do."""

    coverage: float  # 1 if the reference shows a whole range of speech, 0 if it is silent
    gain: float
    max_gap: float  # eye spans
    opening: np.ndarray  # float32 (M, 3), offsets for each unit of lip gap
    mean_opening: np.ndarray  # the same for the average speaker

    @classmethod
    def from_offsets(cls, offsets: np.ndarray, mean_opening: np.ndarray) -> MouthCalibration:
        """Measure a reference's offsets (K, M, 3). One without speech keeps the average speaker's range."""
        gaps = measure_offset_gap(offsets)
        narrow_gap, wide_gap = np.quantile(gaps, [1 - WIDE_QUANTILE, WIDE_QUANTILE])
        own_gain = np.clip(wide_gap / PREDICTED_WIDE_GAP, MIN_GAIN, MAX_GAIN)
        coverage = float(np.interp(wide_gap - narrow_gap, SPEECH_RANGE_LIMITS, [0, 1]))
        gain = np.interp(coverage, [0, 1], [1, own_gain])
        max_gap = np.interp(coverage, [0, 1], [UNLIMITED_GAP, MAX_EXTRAPOLATION * gaps.max()])
        return cls(coverage, float(gain), float(max_gap), fit_opening(offsets, mean_opening), mean_opening)

    def calibrate_offsets(self, offsets: np.ndarray) -> np.ndarray:
        """Map one frame's predicted offsets (M, 3) to the person's. The rest shape stays the rest shape."""
        gap = float(measure_offset_gap(offsets))
        gain = self.gain if self.gain * gap <= self.max_gap else self.max_gap / gap
        return gain * (offsets + gap * (self.opening - self.mean_opening))
