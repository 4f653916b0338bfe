"""Running the model on speech, and adding idle motion."""

from collections.abc import Sequence
from copy import copy
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from ft2tf.errors import FT2TFError
from ft2tf.face import landmarks as mesh
from ft2tf.model.idle_motion import IdleMotionStats
from ft2tf.model.network import FT2TFNetwork, FusionOutput
from ft2tf.model.presets import EMOTIONS
from ft2tf.model.visual import VisualFeatures
from ft2tf.rendering.expression import ExpressionControls, ExpressionGenerator
from ft2tf.rendering.idle_motion import IdleMotion, IdleMotionGenerator
from ft2tf.rendering.mouth_selection import MouthMemory, MouthSelection, MouthSelector
from ft2tf.rendering.visemes import shape_visemes
from ft2tf.speech.chunk import CONTEXT_FRAMES, WITHOUT_CONTEXT, SpeechChunk
from ft2tf.threads import limit_to_one_thread

MIN_TRANSITION_FRAMES = 4
MAX_TRANSITION_STEP = 0.03  # eye spans a frame, about half the top speed of the lips in speech

_UPPER, _LOWER = mesh.get_moving_indices(mesh.UPPER_INNER), mesh.get_moving_indices(mesh.LOWER_INNER)


@dataclass(frozen=True, eq=False)
class FaceMotion:
    """T frames of motion. Offsets are in eye spans from the rest shape."""

    start: int  # the index of the first frame in the video
    speech: np.ndarray  # float32 (T, M, 3), offsets
    expression: np.ndarray  # (T, M, 3), offsets
    controls: ExpressionControls
    idle: IdleMotion
    articulation: np.ndarray  # float32 (T, F), which positions the tongue and lower teeth
    fusion: FusionOutput  # the same motion as latent features, for a pixel decoder; `live` skips them for audio
    mouths: Sequence[MouthSelection] = ()  # for each frame, if the reference shows several mouths


class MotionPredictor:
    """Holds the motion state that carries over from one chunk of a video to the next."""

    def __init__(
        self,
        model: FT2TFNetwork,
        visual: VisualFeatures,
        seed: int,
        has_idle_motion: bool,
        emotion_strength: float = 1.0,
        mouth_memory: MouthMemory | None = None,
    ) -> None:
        if model.expression_head is None and emotion_strength != 1:
            raise FT2TFError(
                f"`emotion_strength` must be 1 with the `paper` preset, which has no expression offsets to scale, "
                f"got {emotion_strength}."
            )
        self._model, self._visual = model, visual
        self._mouth_selector = MouthSelector(mouth_memory) if mouth_memory else None
        # A speaking clip's own mouths have these shapes already.
        self._viseme_share = 1 - mouth_memory.calibration.coverage if mouth_memory else 1
        self._idle = IdleMotionGenerator(IdleMotionStats(**model.config.idle_motion), seed) if has_idle_motion else None
        self._expression = ExpressionGenerator(emotion_strength)
        self._frame_count = 0
        self._audio_outputs: dict[int | None, tuple[FusionOutput, np.ndarray]] = {}  # by emotion id
        self._last_frame: tuple[np.ndarray, ...] = ()  # its speech offsets and articulation
        self._transition_frames = 0  # that remain

    def copy_state(self) -> MotionPredictor:
        """Return a predictor that continues from the same frame, independently of this one."""
        other = copy(self)
        other._idle, other._expression = copy(self._idle), copy(self._expression)  # these only rebind their state
        other._mouth_selector = copy(self._mouth_selector)
        return other

    def seek_frame(self, frame_index: int) -> None:
        """Set the index of the next frame, which selects a clip's reference frame. Idle motion cannot seek."""
        self._frame_count = frame_index

    def start_transition(self) -> None:
        """Limit the mouth's speed until it has joined the next frames, which do not continue the last."""
        self._transition_frames = MIN_TRANSITION_FRAMES if self._last_frame else 0

    @torch.inference_mode()
    @limit_to_one_thread()
    def predict_motion(self, chunk: SpeechChunk, inputs: dict[str, Tensor]) -> FaceMotion:
        """`inputs` are the processor's encoding of `chunk`."""
        fusion, speech, learned_offsets = self._run_model(chunk, inputs)
        emotion = EMOTIONS[int(fusion.emotion_ids)]
        has_timing, frames = (
            self._model.config.phoneme_timing,
            range(self._frame_count, self._frame_count + len(speech)),
        )
        self._frame_count = frames.stop
        idle = self._idle and self._idle.generate_motion(frames, chunk.accents if has_timing else ())
        speech = _separate_lips(speech)
        articulation = chunk.articulation[WITHOUT_CONTEXT].mean(1) * has_timing
        if self._viseme_share and speech.any():
            speech += self._viseme_share * (shape_visemes(speech, articulation) - speech)
        self._apply_transition(speech, articulation)
        expression, controls = self._expression.generate_expression(emotion, learned_offsets, speech, articulation)
        motion = FaceMotion(
            frames.start,
            speech,
            expression,
            controls,
            idle or IdleMotion.zeros(len(frames)),
            articulation,
            fusion,
        )
        if self._mouth_selector is None:
            return motion
        return replace(
            motion, mouths=self._mouth_selector.select_mouths(motion.start, motion.speech, motion.expression)
        )

    def _run_model(self, chunk: SpeechChunk, inputs: dict[str, Tensor]) -> tuple[FusionOutput, np.ndarray, np.ndarray]:
        """Return the fused features, the speech offsets (T, M, 3) and the expression's offsets (M, 3).

        For audio without text, the `live` preset's model adds only the expression, so it runs once for each emotion.
        """
        emotion_id = int(inputs["emotion_ids"]) if "emotion_ids" in inputs else None
        is_reusable = self._model.config.preset == "live" and not chunk.words and "sentence_embedding" not in inputs
        if is_reusable and chunk.motion is not None and emotion_id in self._audio_outputs:
            fusion, learned_offsets = self._audio_outputs[emotion_id]
            zeros = fusion.speech_features.new_zeros(1, chunk.frame_count, fusion.speech_features.shape[2])
            fusion = replace(fusion, speech_features=zeros, speech_envelope=zeros[..., 0], local_attention=None)
            return fusion, chunk.motion.copy(), learned_offsets
        fusion = self._model.fuse(self._visual, **inputs, context_frames=CONTEXT_FRAMES)
        speech, learned_offsets = (offsets[0].cpu().numpy() for offsets in self._model.decode_motion(fusion))
        if chunk.motion is not None:
            speech = (speech + chunk.motion) / 2 if chunk.words else chunk.motion.copy()  # their errors differ
        if is_reusable:
            self._audio_outputs[emotion_id] = fusion, learned_offsets
        return fusion, speech, learned_offsets

    def _apply_transition(self, speech: np.ndarray, articulation: np.ndarray) -> None:
        """Hold back the first rows of (T, M, 3) and (T, F), in place."""
        for rows in zip(speech, articulation, strict=True):
            if self._transition_frames:
                distance = np.linalg.norm((rows[0] - self._last_frame[0])[:, :2], axis=1).max()
                lag = 1 - MAX_TRANSITION_STEP / max(distance, MAX_TRANSITION_STEP)
                for row, last_row in zip(rows, self._last_frame, strict=True):
                    row += lag * (last_row - row)
                self._transition_frames = max(self._transition_frames - 1, int(lag > 0))
            self._last_frame = rows


def _separate_lips(offsets: np.ndarray) -> np.ndarray:
    """Where the lips in (T, M, 3) would cross, move both to their midpoint, in place."""
    overlap = (offsets[:, _UPPER, 1] - offsets[:, _LOWER, 1]).clip(0) / 2
    offsets[:, _UPPER, 1] -= overlap
    offsets[:, _LOWER, 1] += overlap
    return offsets
