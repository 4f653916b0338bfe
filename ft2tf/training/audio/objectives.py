"""The losses and validation scores of the teacher and of the streaming encoder."""

from abc import abstractmethod
from collections import defaultdict

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from ft2tf.model.audio_encoder import FRAME_SAMPLES, FramePredictions
from ft2tf.model.motion import MOTION_UNIT, SILENCE_FEATURE
from ft2tf.training.audio.augmentation import augment_audio, resample
from ft2tf.training.audio.encoder import TrainableAudioEncoder
from ft2tf.training.audio.examples import WINDOW_FRAMES, AudioExamples
from ft2tf.training.audio.teacher import Teacher, WhisperFeatures
from ft2tf.training.live.speech import compute_speech_losses, measure_gap
from ft2tf.training.objective import Batch, Discriminate, Losses, Objective, ValidationResult
from ft2tf.training.sampling import collate_examples, subsample_evenly

TEACHER_AUGMENTATION = 0.4
LEAD_FRAMES, HOLD_FRAMES, EASING_FRAMES = 2, 7, 4  # of motion before speech, after it, and of the return to rest
BREATH_GAP = 0.04  # eye spans; a smaller gap of the teacher's before speech is not a breath
PHONE_WEIGHT, ARTICULATION_WEIGHT, ACTIVITY_WEIGHT, REST_WEIGHT = 1.0, 5.0, 2.0, 0.5
VALIDATION_CLIPS, MAX_VALIDATION_FRAMES = 96, 750


class AudioObjective[Model: Teacher | TrainableAudioEncoder](Objective[Model]):
    def __init__(self, model: Model, examples: AudioExamples, validation: AudioExamples) -> None:
        super().__init__(model)
        self.examples, self._validation = examples, validation

    @abstractmethod
    def predict(self, samples: Tensor) -> FramePredictions: ...

    def validate(self) -> ValidationResult:
        """Each score is a mean over speakers."""
        scores = defaultdict(list)
        for clip in subsample_evenly(self._validation.clips, VALIDATION_CLIPS):
            frame_count = min(clip.frame_count, MAX_VALIDATION_FRAMES)
            window = self._validation.read_window(clip, 0, frame_count)
            batch = collate_examples([window | self._validation.read_motion(clip, np.arange(frame_count))])
            predictions = self.predict(batch["samples"].to(self.model.device))
            gaps = measure_gap(torch.cat([predictions.apply_gate()[0].cpu(), batch["motion"]]))
            is_correct = predictions.phone_logits.argmax(-1).cpu() == batch["phones"].argmax(-1)
            scores[clip.speaker].append([torch.corrcoef(gaps)[0, 1].nan_to_num(), is_correct.float().mean()])
        means = np.mean([np.mean(values, 0) for values in scores.values()], 0).tolist() if scores else []
        return ValidationResult(dict(zip(("gap_correlation", "phone_accuracy"), means, strict=False)))


class TeacherObjective(AudioObjective[Teacher]):
    """Motion from the clips, and phones from everything that has a timeline."""

    def __init__(
        self,
        model: Teacher,
        whisper: WhisperFeatures,
        examples: AudioExamples,
        validation: AudioExamples,
        breath_frames: int,
    ) -> None:
        super().__init__(model, examples, validation)
        self.whisper, self._breath_frames = whisper, breath_frames

    def predict(self, samples: Tensor) -> FramePredictions:
        return self.model(self.whisper(samples))

    def forward(self, batch: Batch, discriminate: Discriminate, progress: float) -> Losses:
        speech = resample(batch["samples"], WINDOW_FRAMES * FRAME_SAMPLES)
        predictions = self.predict(augment_audio(speech, batch["backgrounds"], TEACHER_AUGMENTATION))
        terms = _compute_phone_losses(predictions, batch)
        envelope = compute_activity_envelope(batch["articulation"], self._breath_frames)
        return Losses(
            terms | _compute_motion_losses(predictions.motion, batch["clips"], batch["articulation"], envelope)
        )


class EncoderObjective(AudioObjective[TrainableAudioEncoder]):
    """The encoder hears distorted audio, and learns what the teacher predicts from the clean audio."""

    def predict(self, samples: Tensor) -> FramePredictions:
        return self.model(samples)

    def forward(self, batch: Batch, discriminate: Discriminate, progress: float) -> Losses:
        config, speech = self.model.config, resample(batch["samples"], WINDOW_FRAMES * FRAME_SAMPLES)
        predictions = self.predict(augment_audio(speech, batch["backgrounds"], config.augmentation))
        articulation = batch["articulation"]
        envelope = compute_activity_envelope(articulation, config.breath_frames)
        is_valid = torch.ones_like(envelope)
        targets = {"motion": batch["motion"], "is_valid": is_valid, "is_shiftable": is_valid[:, 0] == 0}
        terms = _compute_motion_losses(predictions.motion, targets, articulation, envelope)
        terms["closure"] = config.closure_weight * terms["closure"]
        terms["gap"] = config.gap_weight * terms["gap"]
        video_terms = _compute_motion_losses(predictions.motion, batch["clips"], articulation, envelope)
        terms["video"] = config.video_weight * torch.stack([*video_terms.values()]).sum()
        is_breathing = (envelope > 0) & (measure_gap(batch["motion"]) > BREATH_GAP)
        is_active = is_breathing | (compute_activity_envelope(articulation, LEAD_FRAMES) > 0)
        activity = functional.binary_cross_entropy_with_logits(predictions.activity_logits, is_active.float())
        terms["activity"] = ACTIVITY_WEIGHT * activity
        phone_terms = _compute_phone_losses(predictions, batch)
        return Losses(terms | {name: config.phone_weight * loss for name, loss in phone_terms.items()})


def compute_activity_envelope(articulation: Tensor, lead_frames: int) -> Tensor:
    """(B, T, S, F) to (B, T): 1 from `lead_frames` before speech until shortly after it, and 0 elsewhere."""
    is_speech = (articulation[..., SILENCE_FEATURE].mean(-1) < 0.5).float()
    held = functional.pad(is_speech, (HOLD_FRAMES, lead_frames)).unfold(1, HOLD_FRAMES + lead_frames + 1, 1).amax(-1)
    return held.maximum(functional.pad(held, (EASING_FRAMES, 0)).unfold(1, EASING_FRAMES + 1, 1).mean(-1))


def _compute_phone_losses(predictions: FramePredictions, batch: dict[str, Tensor]) -> dict[str, Tensor]:
    phones, articulation = batch["phones"], batch["articulation"]
    articulation_loss = functional.binary_cross_entropy_with_logits(predictions.articulation_logits, articulation)
    phone_loss = functional.cross_entropy(predictions.phone_logits.flatten(0, 2), phones.flatten(0, 2))
    return {"phones": PHONE_WEIGHT * phone_loss, "articulation": ARTICULATION_WEIGHT * articulation_loss}


def _compute_motion_losses(
    motion: Tensor, targets: dict[str, Tensor], articulation: Tensor, envelope: Tensor
) -> dict[str, Tensor]:
    """`targets` cover the first rows of the batch."""
    motion, articulation, envelope = (values[: len(targets["motion"])] for values in (motion, articulation, envelope))
    rest = ((motion / MOTION_UNIT).square().mean((2, 3)) * (envelope == 0)).mean()
    return compute_speech_losses(motion, targets | {"articulation": articulation}, envelope) | {
        "rest": REST_WEIGHT * rest
    }
