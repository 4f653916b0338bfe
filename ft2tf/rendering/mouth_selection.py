"""Selecting the reference frames that supply each output frame's mouth."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import compress

import numpy as np
import torch

from ft2tf.face import landmarks as mesh
from ft2tf.face.geometry import measure_eye_span, measure_head_angles
from ft2tf.face.mouth_shape import MouthCalibration, compute_mouth_descriptors, measure_offset_gap, measure_offset_width
from ft2tf.face.reference import FaceFrame, FaceReference
from ft2tf.model.mouth_attention import MouthAttention
from ft2tf.rendering.grid import smoothstep
from ft2tf.rendering.occlusion import MouthPatch, Occlusion, OcclusionDetector, confirm_occlusion
from ft2tf.rendering.reference_mouths import ReferenceMouth

MAX_REFERENCE_FRAMES = 250
MIN_RELATIVE_CONTRAST = 0.7  # of the median; a frame below it is part of a fade
OCCLUSION_MARGIN = 6  # frames on each side of an occlusion, where a skin-colored occluder may go undetected
SHARPNESS = 2  # multiplies the logits, since the training loss tolerates more blur than a viewer does
MAX_SOURCES = 2  # for one output frame; more would blur the teeth
MIN_WEIGHT = 0.1  # subtracted from each source's weight, so that an invisible source is not warped
CONTINUITY_BONUS = 1.5  # logits, for the frames next to those that the previous output frame used
CONTINUITY_KERNEL = np.array([0.4, 0.8, 1, 1, 0.6], np.float32)  # from two frames before a source to two after
# The interior's change from the previous output frame is measured in multiples of the reference's own mean change.
CHANGE_PENALTY, FREE_CHANGE = 3, 0.7  # logits for each multiple above the second value
MIN_OWN_CHANGE = 0.04
OPEN_GAP_LIMITS = (0.02, 0.05)  # eye spans of lip gap from which that interior shows, and at which it counts in full
SCALE_PENALTY = 10  # logits for each squared log ratio of face sizes, which separates the shots of a clip
GAP_DEVIATION = 0.015  # eye spans of lip gap error that cost one logit, since warping to the gap stretches the teeth
SHAPE_FOLLOWING = 0.6  # how far the target shape moves to a speaking reference's, except in its lip gap
GAP_TOLERANCE = 0.005  # eye spans of lip gap that are left uncorrected, since closed lips are tracked with such a gap
# Each pair is the mismatch at which the reference's mouth starts to fade out, and that at which it is gone.
OPENING_LIMITS = (0.015, 0.04)  # eye spans of missing lip gap, after the source is stretched by MAX_STRETCH
MAX_STRETCH = 1.8
CLOSING_LIMITS = (0.05, 0.09)  # eye spans of excess lip gap
WIDTH_LIMITS = (0.07, 0.11)  # eye spans, as between a smile and a neutral mouth
ANGLE_LIMITS = (0.25, 0.45)  # radians
UPSCALING_LIMITS = (1.6, 2.4)

_IS_MOUTH_POINT = np.isin(mesh.MOVING, mesh.LIPS + mesh.BELOW_LIP)[:, None]


@dataclass(frozen=True, eq=False)
class MouthSelection:
    """One output frame's mouth."""

    offsets: np.ndarray  # (M, 3), the speech and expression offsets in the person's own range
    sources: list[tuple[ReferenceMouth, float]]  # with their attention weights, which sum to 1
    opacity: float  # 0 where the reference lacks the shape, so that the mouth decoder renders it
    is_in_range: bool = False  # whether the reference shows a whole range of speech, and so seldom fades out


class MouthIndex:
    """The attention's keys and values. It is immutable, so sessions share it."""

    def __init__(self, attention: MouthAttention, mouths: list[ReferenceMouth], is_clip: bool = True) -> None:
        self.attention, self.mouths = attention, mouths
        self._offsets, poses = np.stack([mouth.offsets for mouth in mouths]), np.stack([mouth.pose for mouth in mouths])
        self._angles, self._log_sizes = measure_head_angles(poses)[:, :2], np.log(measure_eye_span(poses))
        self._keys = self._embed_descriptors(compute_mouth_descriptors(self._offsets, poses))
        self._gaps, self._widths = measure_offset_gap(self._offsets), measure_offset_width(self._offsets)
        self._interiors = np.stack([mouth.interior for mouth in mouths])
        self._openness = np.interp(self._gaps, OPEN_GAP_LIMITS, (0, 1))
        changes = np.abs(np.diff(self._interiors, axis=0)).mean(1)
        visibility = np.minimum(self._openness[1:], self._openness[:-1]) + 1e-6
        self._own_change = max(np.average(changes, weights=visibility), MIN_OWN_CHANGE) if len(changes) else np.inf
        spoken = self._offsets if is_clip else np.zeros_like(self._offsets)  # a posed smile is no range of speech
        self.calibration = MouthCalibration.from_offsets(spoken, attention.mean_opening.float().cpu().numpy())

    def select_mouths(
        self, targets: np.ndarray, poses: np.ndarray, weights: np.ndarray | None = None
    ) -> tuple[list[MouthSelection], np.ndarray]:
        """Select for consecutive offsets (T, M, 3) and poses (T, 3, 4). Also return the last frame's weights (K,).

        `weights` are those of the frame before. Frames run one at a time, so the size of a batch changes nothing.
        """
        weights = np.zeros(len(self.mouths), np.float32) if weights is None else weights
        descriptors, gaps = compute_mouth_descriptors(targets, poses), measure_offset_gap(targets)
        angles, log_sizes = measure_head_angles(poses)[:, :2], np.log(measure_eye_span(poses))
        penalties = SCALE_PENALTY * (self._log_sizes - log_sizes[:, None]) ** 2
        penalties += ((self._gaps - gaps[:, None]) / GAP_DEVIATION) ** 2
        selections = []
        for index, target in enumerate(targets):
            logits = self.attention.compute_logits(self._embed_descriptors(descriptors[[index]]), self._keys)[0]
            continuity = self._compute_continuity(weights, gaps[index])
            weights = _compute_sparse_weights(SHARPNESS * logits.float().cpu().numpy() - penalties[index] + continuity)
            selections.append(self._make_selection(target, gaps[index], angles[index], log_sizes[index], weights))
        return selections, weights

    def _compute_continuity(self, previous_weights: np.ndarray, gap: float) -> np.ndarray:
        """Favor the neighbors of the frames just used, and those that show the same teeth and tongue."""
        logits = CONTINUITY_BONUS * np.convolve(previous_weights, CONTINUITY_KERNEL)[2:-2]
        indices = np.flatnonzero(previous_weights)
        weights = previous_weights[indices]
        visibility = min(weights @ self._openness[indices], np.interp(gap, OPEN_GAP_LIMITS, (0, 1)))
        changes = np.abs(self._interiors - weights @ self._interiors[indices]).mean(1) / self._own_change
        return logits - CHANGE_PENALTY * visibility * (changes - FREE_CHANGE).clip(0)

    def _make_selection(
        self, target: np.ndarray, gap: float, angles: np.ndarray, log_size: float, all_weights: np.ndarray
    ) -> MouthSelection:
        indices = np.flatnonzero(all_weights)
        weights = all_weights[indices]
        attended, attended_gap = np.einsum("k,k...", weights, self._offsets[indices]), weights @ self._gaps[indices]
        # Calibration keeps the target within a speaking reference's range. There, other teeth would only flash.
        strictness = 1 - self.calibration.coverage
        mismatches = {
            OPENING_LIMITS: strictness * (gap - MAX_STRETCH * attended_gap),
            CLOSING_LIMITS: strictness * (attended_gap - gap),
            WIDTH_LIMITS: strictness * abs(weights @ self._widths[indices] - measure_offset_width(target)),
            ANGLE_LIMITS: weights @ np.hypot(*(self._angles[indices] - angles).T),
            UPSCALING_LIMITS: np.exp(log_size - weights @ self._log_sizes[indices]),
        }
        mismatch = max((value - low) / (high - low) for (low, high), value in mismatches.items())
        opacity = 1 - float(smoothstep(np.asarray(mismatch)))
        excess_gap = attended_gap - gap - np.clip(attended_gap - gap, -GAP_TOLERANCE, GAP_TOLERANCE)
        residual = (attended - excess_gap * self.calibration.opening - target) * _IS_MOUTH_POINT
        sources = [(self.mouths[index], weight) for index, weight in zip(indices, weights.tolist(), strict=True)]
        following = SHAPE_FOLLOWING * self.calibration.coverage * opacity
        return MouthSelection(target + following * residual, sources, opacity, self.calibration.coverage == 1)

    @torch.inference_mode()
    def _embed_descriptors(self, descriptors: np.ndarray) -> torch.Tensor:
        return self.attention.embed_descriptors(torch.from_numpy(descriptors).to(self.attention.projection))


class MouthMemory(MouthIndex):
    """The mouths of a face's photos, or of the start of its clip."""

    def __init__(self, attention: MouthAttention, face: FaceReference) -> None:
        self.face = face
        mouths = [ReferenceMouth.from_frame(frame, face.rest) for frame in face.read_samples(MAX_REFERENCE_FRAMES)]
        self._detector = None if face.is_still else OcclusionDetector([mouth.patch for mouth in mouths])
        self._inspections = {mouth.index: self._inspect_patch(mouth.patch) for mouth in mouths}
        occlusions = [occlusion for _, occlusion in self._inspections.values()]
        super().__init__(attention, select_clear_mouths(mouths, occlusions), is_clip=not face.is_still)

    def inspect_frame(self, frame: FaceFrame) -> tuple[float, Occlusion]:
        """Return the contrast of a frame's upper face, and its occlusion."""
        contrast = self._inspect_index(frame.index, frame)[0]
        return contrast, confirm_occlusion(frame.index, lambda index: self._inspect_index(index)[1])

    def _inspect_index(self, index: int, frame: FaceFrame | None = None) -> tuple[float, Occlusion]:
        if index not in self._inspections:
            patch = MouthPatch.from_frame(frame or self.face.get_frame(index), self.face.rest)
            self._inspections[index] = self._inspect_patch(patch)
        return self._inspections[index]

    def _inspect_patch(self, patch: MouthPatch) -> tuple[float, Occlusion]:
        return patch.contrast, self._detector.detect_occlusion(patch) if self._detector else Occlusion()


class MouthSelector:
    """Holds one video's attention state."""

    def __init__(self, memory: MouthMemory) -> None:
        self._memory = memory
        self._weights: np.ndarray | None = None

    def select_mouths(self, start: int, speech: np.ndarray, expression: np.ndarray) -> Sequence[MouthSelection]:
        """Continue from the video's frame `start`, given the predicted offsets, each (T, M, 3)."""
        memory = self._memory
        targets = np.array([memory.calibration.calibrate_offsets(offsets) for offsets in speech]) + expression
        poses = np.array([memory.face.get_pose(start + index) for index in range(len(speech))])
        selections, self._weights = memory.select_mouths(targets, poses, self._weights)
        return selections


def select_clear_mouths(mouths: list[ReferenceMouth], occlusions: list[Occlusion]) -> list[ReferenceMouth]:
    """Return the mouths that are neither fading nor possibly occluded, or all of them if that leaves none."""
    contrasts = np.array([mouth.patch.contrast for mouth in mouths])
    is_clear = contrasts >= MIN_RELATIVE_CONTRAST * np.median(contrasts)
    for index, occlusion in enumerate(occlusions):
        if occlusion.is_suspected:
            margin = 0 if occlusion.cells is None else OCCLUSION_MARGIN
            is_clear[max(index - margin, 0) : index + margin + 1] = False
    return list(compress(mouths, is_clear)) or mouths


def _compute_sparse_weights(logits: np.ndarray) -> np.ndarray:
    """Return a softmax with at most MAX_SOURCES nonzero weights. A source enters and leaves it with a weight of 0."""
    order = np.argsort(-logits, kind="stable")[: MAX_SOURCES + 1]
    scores = np.exp(logits[order] - logits[order[0]])
    threshold = max(MIN_WEIGHT, *scores[MAX_SOURCES:], 0)
    weights = np.zeros(len(logits), np.float32)
    weights[order[:MAX_SOURCES]] = (scores[:MAX_SOURCES] - min(threshold, 1 - MIN_WEIGHT)).clip(0)
    return weights / weights.sum()
