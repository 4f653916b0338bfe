"""The `live` preset's batches, losses and validation."""

from collections.abc import Sequence

import numpy as np
import torch

from ft2tf.data.store import Item, PreparedData
from ft2tf.model.configuration import FT2TFConfig
from ft2tf.model.modeling import FT2TFModel
from ft2tf.model.motion import MOTION_UNIT
from ft2tf.model.presets import EMOTIONS
from ft2tf.training.discriminator import compute_adversarial_loss
from ft2tf.training.live.durations import compute_duration_loss, sample_duration_example
from ft2tf.training.live.expression import (
    compute_emotion_loss,
    compute_mean_expressions,
    load_labeled_sentences,
    sample_sentences,
)
from ft2tf.training.live.idle_motion import measure_idle_motion
from ft2tf.training.live.mouth_attention import MouthAttentionExamples, MouthAttentionObjective
from ft2tf.training.live.mouths import RENDER_EYE_SPANS, MouthExamples, crop_center, reconstruct_mouths
from ft2tf.training.live.speech import SILENCE, SpeechExamples, compute_speech_losses, measure_gap, measure_width
from ft2tf.training.objective import Batch, Discriminate, Losses, Objective, ValidationResult
from ft2tf.training.sampling import SpeakerSampler, collate_examples, move_to_device, subsample_evenly

SPEECH_EXPONENT = 0.45  # the model soon memorizes a speaker with few clips, so those are sampled less than for images
MOUTH_WEIGHT = 10
ADVERSARIAL_WEIGHT = 0.02
ADVERSARIAL_START_FRACTION = 0.6  # of the run; the teeth's positions must converge first
VALIDATION_CLIPS, VALIDATION_MOUTHS = 64, 24


class LiveExamples:
    def __init__(self, data: PreparedData, items: Sequence[Item], config: FT2TFConfig) -> None:
        clips = [item for item in items if not item.is_still]
        self._data, self._clips = data, SpeakerSampler(clips, SPEECH_EXPONENT)
        self._speech, self._mouths = SpeechExamples(data, clips, config), MouthExamples(data, items)
        self._expressions = compute_mean_expressions(data, items)
        self._sentences = load_labeled_sentences(data, config.emotion_encoder, "train")
        self._attention = MouthAttentionExamples(data, clips if config.has_mouth_attention else ())

    def sample_batch(self, rng: np.random.Generator, size: int) -> Batch:
        sentences, clips = sample_sentences(rng, *self._sentences), self._clips.sample_items(rng, size)
        return {
            "clips": collate_examples([self._sample_example(rng, clip) for clip in clips]),
            "mouths": self._mouths.sample_batch(rng, size),
            "sentences": sentences,
            "mouth_attention": self._attention.sample_batch(rng, size),
        }

    def _sample_example(self, rng: np.random.Generator, clip: Item) -> dict[str, np.ndarray]:
        """Speech and expression are separate outputs, so any clip can be paired with any emotion."""
        emotion = list(self._expressions)[rng.integers(len(self._expressions))]
        return {
            **self._speech.sample_window(rng, clip),
            **sample_duration_example(rng, self._data.read_annotations(clip).timeline),
            "emotion": np.array(EMOTIONS.index(emotion)),
            "expression": self._expressions[emotion],
        }


class LiveObjective(Objective[FT2TFModel]):
    def __init__(
        self, model: FT2TFModel, data: PreparedData, train: Sequence[Item], validation: Sequence[Item]
    ) -> None:
        super().__init__(model)
        self.examples = LiveExamples(data, train, model.config)
        self._validation_clips = [item for item in validation if not item.is_still]
        self._validation_speech = SpeechExamples(data, self._validation_clips, model.config)
        self._validation_mouths = MouthExamples(data, validation)
        self._validation_sentences = load_labeled_sentences(data, model.config.emotion_encoder, "validation")
        self._attention = model.mouth_attention and MouthAttentionObjective(model, data, train, validation)
        model.config.idle_motion = model.config.idle_motion | measure_idle_motion(data, train)

    def forward(self, batch: Batch, discriminate: Discriminate, progress: float) -> Losses:
        model, clips, sentences = self.model, batch["clips"], batch["sentences"]
        output = model(
            clips["reference"], clips["articulation"], clips.get("word_states"), emotion_ids=clips["emotion"]
        )
        terms = compute_speech_losses(output.motion, clips) | {
            "expression": ((output.expression - clips["expression"]) / MOTION_UNIT).square().mean(),
            "duration": compute_duration_loss(model.duration_predictor(clips["phones"]), clips["seconds"]),
            "emotion": compute_emotion_loss(model.emotion_classifier(sentences["embedding"]), sentences["label"]),
        }
        if self._attention:
            terms |= self._attention(batch["mouth_attention"], discriminate, progress).terms
        real = fake = None
        for group, mouths in batch["mouths"].items():
            with torch.autocast(model.device.type, enabled=False):  # bf16 is too coarse for texture coordinates
                rendered, mouth_terms = reconstruct_mouths(model, mouths, RENDER_EYE_SPANS[group])
            terms |= {f"{group}_{name}": MOUTH_WEIGHT * term for name, term in mouth_terms.items()}
            if group == "sharp" and model.config.adversarial_loss and progress >= ADVERSARIAL_START_FRACTION:
                real, fake = crop_center(mouths["crop"]), crop_center(rendered)
                terms["adversarial"] = ADVERSARIAL_WEIGHT * compute_adversarial_loss(discriminate(fake))
        return Losses(terms, real, fake)

    def validate(self) -> ValidationResult:
        model, (embeddings, labels) = self.model, self._validation_sentences
        predictions = model.emotion_classifier(torch.from_numpy(embeddings).to(model.device)).argmax(1)
        scores = {"emotion_accuracy": float((predictions.cpu().numpy() == labels).mean())}
        if clips := subsample_evenly(self._validation_clips, VALIDATION_CLIPS):
            correlations = np.nanmean([self._compute_correlations(clip) for clip in clips], 0)
            scores["gap_correlation"], scores["width_correlation"] = correlations
        if self._attention:
            scores |= self._attention.validate().scores
        image_rows = []
        batch = self._validation_mouths.sample_batch(np.random.default_rng(0), VALIDATION_MOUTHS)
        for group, mouths in move_to_device(batch, model.device).items():
            rendered, terms = reconstruct_mouths(model, mouths, RENDER_EYE_SPANS[group])
            scores[f"{group}_pixels"] = float(terms["pixels"])
            image_rows += [torch.hstack(list(crops)) for crops in (mouths["crop"], rendered)]
        image = torch.cat(image_rows).clamp(0, 1).mul(255).byte().cpu().numpy() if image_rows else None
        return ValidationResult(scores, image)

    def _compute_correlations(self, clip: Item) -> list[float]:
        example = self._validation_speech.load_window(clip, np.arange(clip.frame_count), reference_frame=0)
        batch = move_to_device(collate_examples([example]), self.model.device)
        motion = self.model(batch["reference"], batch["articulation"], batch.get("word_states")).motion
        is_speech = batch["articulation"][..., SILENCE].mean(-1) < 0.5
        motions = torch.stack([motion[is_speech], batch["motion"][is_speech]])
        return [float(torch.corrcoef(measure(motions))[0, 1]) for measure in (measure_gap, measure_width)]
