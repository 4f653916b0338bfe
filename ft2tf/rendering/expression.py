"""The emotions' expressions: the checkpoint's mean offsets, plus facial action units that are defined here."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ft2tf.face import landmarks as mesh
from ft2tf.model.presets import EMOTIONS
from ft2tf.text.articulation import FEATURE_NAMES

EXPRESSION_FRAMES = 4  # the time constant of a change of expression
MAX_LEARNED_OFFSET = 0.055  # eye spans; the training portraits' posed smiles are too wide for speech
# The fraction of a photo's own smile that speech removes, and the further fraction for rounded lips.
SPEECH_RELAXATION, ROUNDING_RELAXATION = 0.45, 0.45
SPEECH_FRAMES, ROUNDING_FRAMES = 8, 1.5  # their time constants

_UPPER, _LOWER = mesh.get_moving_indices(mesh.UPPER_INNER), mesh.get_moving_indices(mesh.LOWER_INNER)
_JAW = mesh.get_moving_indices(mesh.CHIN + mesh.JAW_SIDES)
_SILENCE, _ROUNDING = FEATURE_NAMES.index("silence"), FEATURE_NAMES.index("rounding")
_OUTER_BROW, _MIDDLE_BROW, _INNER_BROW = mesh.BROWS[:3]
_UPPER_CHEEK, _LOWER_CHEEK = mesh.CHEEKS[:2]
_NOSTRIL, _JOWL = mesh.NOSE_BASE[0], mesh.JAW_SIDES[2]
# The mean x of each contour's points, from -1 at the left corner of the mouth to 1 at the right.
_INNER_X = np.array([-0.75, -0.62, -0.44, -0.23, 0, 0.23, 0.44, 0.62, 0.75])
_OUTER_X = np.array([-0.9, -0.77, -0.57, -0.29, 0, 0.29, 0.57, 0.77, 0.9])


def build_offsets(
    corner: tuple[float, float], lips: tuple[float, float, float, float], points: dict[int, tuple[float, float]]
) -> np.ndarray:
    """Return symmetric offsets (M, 3), given (x, y) for the mouth's left corner and for other points on the left.

    `lips` are the y offsets at the middle of the four lip contours, from top to bottom.
    """
    offsets = np.zeros((len(mesh.MOVING), 3))
    contours = (mesh.UPPER_OUTER, mesh.UPPER_INNER, mesh.LOWER_INNER, mesh.LOWER_OUTER)
    for contour, x, middle in zip(contours, (_OUTER_X, _INNER_X, _INNER_X, _OUTER_X), lips, strict=True):
        offsets[mesh.get_moving_indices(contour), :2] = np.c_[-corner[0] * x, middle + (corner[1] - middle) * x**2]
    corners = {mesh.OUTER_CORNERS[0]: corner, mesh.INNER_CORNERS[0]: (0.92 * corner[0], 0.9 * corner[1])}
    for point, (right, down) in (corners | points).items():
        index = mesh.MOVING.index(point)
        offsets[index, :2], offsets[mesh.MIRRORED[index], :2] = (right, down), (-right, down)
    return offsets


@dataclass(frozen=True)
class ActionUnits:
    """What one emotion adds at a strength of 1. Offsets are in eye spans, with y down."""

    offsets: np.ndarray | float = 0.0  # (M, 3)
    opening: np.ndarray | float = 0.0  # (M, 3), per eye span of the lip gap that speech opens
    lids: tuple[float, float, float] = (0, 0, 0)  # y of the upper lid's inner and outer half, and of the lower lid
    relaxation: float = 0.0  # the fraction of a photo's own smile that the emotion replaces


# A mean of unrelated faces loses the slant of the brows, and the checkpoint predicts no eyelids.
# The numbers in the comments are those of the Facial Action Coding System.
ACTION_UNITS = {
    "neutral": ActionUnits(),
    "happy": ActionUnits(lids=(0, 0, -0.01), relaxation=0.5),  # 6
    "sad": ActionUnits(  # 1, 4, 15, 17, 41
        build_offsets(
            (-0.014, 0.022),
            (-0.006, -0.014, -0.014, -0.02),
            {
                _INNER_BROW: (0.02, -0.068),
                _MIDDLE_BROW: (0.012, 0.006),
                _OUTER_BROW: (0.004, 0.024),
                mesh.BELOW_LIP[1]: (0, -0.014),
                _JOWL: (-0.008, 0.008),
            },
        ),
        lids=(0.0, 0.019, 0),
        relaxation=1,
    ),
    "angry": ActionUnits(  # 4, 7, 9, 10, 23
        build_offsets(
            (-0.01, 0.022),
            (0.032, 0.019, 0.019, 0.006),
            {
                _INNER_BROW: (0.04, 0.04),
                _MIDDLE_BROW: (0.026, -0.004),
                _OUTER_BROW: (0.012, -0.022),
                _NOSTRIL: (-0.016, -0.016),
                _UPPER_CHEEK: (-0.004, -0.012),
            },
        ),
        opening=build_offsets((-0.12, 0), (-0.08, -0.08, -0.08, -0.08), {_NOSTRIL: (0, -0.04)}),
        lids=(0.015, -0.004, -0.012),
        relaxation=1,
    ),
    "surprised": ActionUnits(  # 1, 2, 5, 26
        build_offsets(
            (0.004, -0.016),
            (-0.018, -0.012, -0.012, -0.008),
            {
                _INNER_BROW: (-0.004, -0.055),
                _MIDDLE_BROW: (-0.004, -0.058),
                _OUTER_BROW: (-0.004, -0.025),
                **dict.fromkeys(mesh.BELOW_LIP[:2] + mesh.CHIN[:3], (0, 0.022)),
            },
        ),
        opening=build_offsets(
            (0.05, 0.12), (0, 0, 0.22, 0.22), dict.fromkeys(mesh.BELOW_LIP[:2] + mesh.CHIN[:3], (0, 0.22))
        ),
        lids=(-0.017, -0.017, 0),
        relaxation=0.7,
    ),
}


@dataclass(frozen=True)
class ExpressionControls:
    """The part of T frames' expression that depends on the photo, so that the renderer applies it."""

    emotions: np.ndarray  # float32 (T, E), the strength of each of EMOTIONS
    relaxation: np.ndarray  # (T,), the fraction of the photo's own smile to remove

    def __getitem__(self, frames: slice) -> ExpressionControls:
        return ExpressionControls(self.emotions[frames], self.relaxation[frames])


class ExpressionGenerator:
    """The expression of one video. It advances frame by frame, so chunk boundaries do not affect the result."""

    def __init__(self, strength: float) -> None:
        self._strength = strength
        self._emotions = np.zeros(len(EMOTIONS))
        self._offsets, self._opening = np.zeros((2, len(mesh.MOVING), 3))
        self._speaking = self._rounding = 0.0

    def generate_expression(
        self, emotion: str, learned_offsets: np.ndarray, speech: np.ndarray, articulation: np.ndarray
    ) -> tuple[np.ndarray, ExpressionControls]:
        """Return the next frames' offsets (T, M, 3) and controls, given their speech (T, M, 3) and features (T, F)."""
        units, strength = ACTION_UNITS[emotion], self._strength * (emotion != "neutral")
        target_emotions = strength * (np.array(EMOTIONS) == emotion)
        target_offsets = strength * (_constrain_offsets(learned_offsets) + units.offsets)
        offsets, emotions, relaxation = [], [], []
        gaps = speech[:, _LOWER[4], 1] - speech[:, _UPPER[4], 1]
        for gap, features in zip(gaps.tolist(), articulation.tolist(), strict=True):
            self._emotions = _approach_target(self._emotions, target_emotions)
            self._offsets = _approach_target(self._offsets, target_offsets)
            self._opening = _approach_target(self._opening, strength * units.opening)
            offsets.append(self._offsets + gap * self._opening)
            emotions.append(self._emotions)
            relaxation.append(self._advance_relaxation(features))
        return np.array(offsets), ExpressionControls(np.array(emotions, np.float32), np.array(relaxation))

    def _advance_relaxation(self, features: list[float]) -> float:
        """Return the next frame's relaxation. Speech removes a fraction of the smile that the emotion leaves."""
        self._speaking = _approach_target(self._speaking, 1 - features[_SILENCE], SPEECH_FRAMES)
        self._rounding = _approach_target(self._rounding, features[_ROUNDING], ROUNDING_FRAMES)
        by_emotion = min(float(self._emotions @ [ACTION_UNITS[name].relaxation for name in EMOTIONS]), 1)
        by_speech = SPEECH_RELAXATION * self._speaking + ROUNDING_RELAXATION * self._rounding
        return by_emotion + (1 - by_emotion) * by_speech


def _constrain_offsets(learned_offsets: np.ndarray) -> np.ndarray:
    """Limit the size of offsets (M, 3), and keep the lips and jaw closed: only speech opens the mouth."""
    offsets = learned_offsets / max(np.abs(learned_offsets[:, :2]).max() / MAX_LEARNED_OFFSET, 1)
    offsets[_UPPER] = offsets[_LOWER] = (offsets[_UPPER] + offsets[_LOWER]) / 2
    offsets[_JAW] = 0
    return offsets


def _approach_target[Value: Any](
    value: Value, target: Value | float, time_constant: float = EXPRESSION_FRAMES
) -> Value:
    return target + (value - target) * np.exp(-1 / time_constant)
