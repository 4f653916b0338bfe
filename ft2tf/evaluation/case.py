"""The scoring and the figures of one clip, which `compare` and `evaluate` share."""

from dataclasses import dataclass

import numpy as np
from torch import Tensor

from ft2tf.evaluation.attention import compute_attention_maps, compute_frame_attention, draw_attention
from ft2tf.evaluation.figures import draw_gaps, draw_strip
from ft2tf.evaluation.metrics import (
    FROZEN,
    MODEL,
    REAL,
    WRONG_WORDS,
    Scores,
    compute_image_scores,
    compute_lip_scores,
    compute_motion_scores,
)
from ft2tf.evaluation.networks import MetricNetworks
from ft2tf.evaluation.transcript import Transcript
from ft2tf.face.geometry import measure_lip_gap
from ft2tf.pipeline import FT2TFPipeline
from ft2tf.text.timeline import Timeline


@dataclass(frozen=True)
class FaceSequence:
    """The scored frames of one table row, or of the ground truth."""

    faces: np.ndarray  # uint8 (T, 96, 96, 3)
    shapes: np.ndarray  # float32 (T, 478, 3)
    is_found: np.ndarray | None = None  # bool (T,), if `face_found` is to be scored
    motion: np.ndarray | None = None  # float32 (T, M, 3), if the predicted offsets are to be scored

    def select_frames(self, indices: np.ndarray) -> FaceSequence:
        arrays = {name: array[indices] for name, array in vars(self).items() if array is not None}
        return FaceSequence(**arrays)


@dataclass(frozen=True)
class EvaluationCase:
    references: np.ndarray  # uint8 (K, 96, 96, 3), the model's visual input
    transcript: Transcript  # the model's text input
    real_timeline: Timeline | None  # aligned with the recording; None if that has no audio
    frame_indices: np.ndarray  # (T,), of the scored frames
    ground_truth: FaceSequence
    rows: dict[str, FaceSequence]

    def extract_features(self, networks: MetricNetworks) -> dict[str, dict[str, Tensor]]:
        """Return features (T, D) by row, then by network."""
        features = {row: networks.extract_features(each.faces) for row, each in self.rows.items() if row != FROZEN}
        frozen = networks.extract_features(self.rows[FROZEN].faces[:1])
        return features | {FROZEN: {name: each.expand(len(self.frame_indices), -1) for name, each in frozen.items()}}

    def compute_scores(self) -> dict[str, Scores]:
        """Return each row's scores on the metrics that need no pretrained network."""
        targets = self.ground_truth.shapes, self.frame_indices, self.real_timeline
        scores = {}
        for row, sequence in self.rows.items():
            scores[row] = compute_lip_scores(sequence.shapes, *targets)
            if sequence.is_found is not None:
                scores[row]["face_found"] = float(sequence.is_found.mean())
            if sequence.motion is not None:
                scores[row] |= compute_motion_scores(sequence.motion, *targets)
            if row != REAL:
                scores[row] |= compute_image_scores(sequence.faces, self.ground_truth.faces)
        return scores

    def draw_figures(self, pipe: FT2TFPipeline) -> dict[str, np.ndarray]:
        words = (self.real_timeline or self.transcript.timeline).words
        real_gaps, generated_gaps = measure_lip_gap(self.ground_truth.shapes), measure_lip_gap(self.rows[MODEL].shapes)
        strip_rows = {"Ground truth": self.ground_truth.faces, "Generated": self.rows[MODEL].faces}
        if WRONG_WORDS in self.rows:
            strip_rows[WRONG_WORDS] = self.rows[WRONG_WORDS].faces
        attention_maps = compute_attention_maps(pipe, self.references, self.transcript)
        frame_attention = compute_frame_attention(pipe, self.ground_truth.faces, self.frame_indices, self.transcript)
        return {
            "strip": draw_strip(strip_rows, self.frame_indices, real_gaps, words),
            "plot": draw_gaps(real_gaps, generated_gaps, self.frame_indices, words),
            "attention": draw_attention(self.references[-1], attention_maps, frame_attention),
        }
