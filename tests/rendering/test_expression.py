from itertools import pairwise

import cv2
import numpy as np
import pytest
import torch

from ft2tf import FT2TFError
from ft2tf.face import landmarks as mesh
from ft2tf.face.geometry import measure_eye_span
from ft2tf.model.configuration import FT2TFConfig
from ft2tf.model.modeling import FT2TFModel
from ft2tf.model.presets import EMOTIONS
from ft2tf.options import MAX_EMOTION_STRENGTH, GenerationOptions
from ft2tf.rendering.expression import ExpressionGenerator
from ft2tf.rendering.motion import MotionPredictor
from ft2tf.text.articulation import FEATURE_NAMES

POINT_COUNT = len(mesh.MOVING)


def render_last_frame(pipe, face, **options):
    return pipe("Hello.", face=face, voice=None, gestures=False, **options).frames[-1]


def measure_vertical_motion(face, before, after):
    """Return how far down the image moved at each landmark, in eye spans. The tracker underestimates brow motion."""
    grays = (cv2.cvtColor(frame, cv2.COLOR_RGB2GRAY) for frame in (before, after))
    flow = cv2.calcOpticalFlowFarneback(*grays, None, 0.5, 3, 7, 5, 5, 1.1, 0)
    source = face.get_frame(0)
    columns, rows = source.landmarks[:, :2].round().astype(int).T
    return flow[rows, columns, 1] / measure_eye_span(source.pose)


def test_emotions_differ_in_brows_eyelids_and_mouth(pipe, face):
    neutral = render_last_frame(pipe, face, emotion="neutral")
    sad, angry, surprised = (
        measure_vertical_motion(face, neutral, render_last_frame(pipe, face, emotion=name))
        for name in ("sad", "angry", "surprised")
    )
    inner_brows, middle_brows, upper_lids = [107, 336], [105, 334], [159, 386]
    assert sad[inner_brows].mean() < -0.03 and angry[inner_brows].mean() > 0.03
    assert surprised[middle_brows].mean() < -0.04 and abs(sad[middle_brows].mean()) < 0.02
    assert surprised[upper_lids].mean() < -0.005 and sad[upper_lids].mean() > 0.003
    assert sad[mesh.OUTER_CORNERS].mean() > sad[mesh.LIP_CENTER] + 0.02


def test_emotion_strength_scales_the_expression(pipe, face):
    neutral = render_last_frame(pipe, face, emotion="neutral").astype(int)
    changes = [
        np.abs(render_last_frame(pipe, face, emotion="sad", emotion_strength=strength) - neutral).mean()
        for strength in (0, 0.5, 1, MAX_EMOTION_STRENGTH)
    ]
    assert changes[0] == 0 and all(weaker < stronger for weaker, stronger in pairwise(changes))


@pytest.mark.parametrize("strength", [-0.1, MAX_EMOTION_STRENGTH + 0.1, float("nan")])
def test_emotion_strength_out_of_range_is_refused(strength):
    with pytest.raises(FT2TFError, match="`emotion_strength` must be between"):
        GenerationOptions(emotion_strength=strength)


def test_paper_preset_refuses_emotion_strength():
    with torch.device("meta"):
        model = FT2TFModel(FT2TFConfig(preset="paper"))
    with pytest.raises(FT2TFError, match="`emotion_strength` must be 1"):
        MotionPredictor(model, None, seed=0, has_idle_motion=False, emotion_strength=0.5)


@pytest.mark.parametrize("emotion", EMOTIONS)
def test_expression_keeps_closed_lips_closed(emotion):
    learned_offsets = np.random.default_rng(0).normal(0, 0.02, (POINT_COUNT, 3))
    generator = ExpressionGenerator(MAX_EMOTION_STRENGTH)
    offsets, _ = generator.generate_expression(
        emotion, learned_offsets, np.zeros((20, POINT_COUNT, 3)), np.zeros((20, len(FEATURE_NAMES)))
    )
    upper, lower = (offsets[:, mesh.get_moving_indices(lip)] for lip in (mesh.UPPER_INNER, mesh.LOWER_INNER))
    assert np.array_equal(upper, lower)


def test_expression_does_not_depend_on_chunk_boundaries():
    rng = np.random.default_rng(0)
    learned_offsets, speech = rng.normal(0, 0.02, (POINT_COUNT, 3)), rng.normal(0, 0.02, (30, POINT_COUNT, 3))
    articulation = rng.random((30, len(FEATURE_NAMES)))

    def generate_in_chunks(size):
        generator = ExpressionGenerator(1)
        results = [
            generator.generate_expression(
                "angry" if start < 15 else "surprised",
                learned_offsets,
                speech[start : start + size],
                articulation[start : start + size],
            )
            for start in range(0, len(speech), size)
        ]
        rows = [np.c_[offsets.reshape(size, -1), *vars(controls).values()] for offsets, controls in results]
        return np.vstack(rows)

    assert np.array_equal(generate_in_chunks(1), generate_in_chunks(15))
