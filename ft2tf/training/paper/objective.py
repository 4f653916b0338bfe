"""The `paper` preset's losses and validation."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from ft2tf.data.store import Item, PreparedData
from ft2tf.model.face import compute_mouth_error, compute_pixel_loss
from ft2tf.model.modeling import FT2TFModel
from ft2tf.model.presets import EMOTIONS
from ft2tf.training.discriminator import compute_adversarial_loss
from ft2tf.training.live.durations import compute_duration_loss
from ft2tf.training.live.expression import compute_emotion_loss
from ft2tf.training.objective import Batch, Discriminate, Losses, Objective, ValidationResult
from ft2tf.training.paper.examples import CONTEXT_FRAMES, FaceExamples
from ft2tf.training.paper.losses import compute_landmark_loss, compute_loss_weights, crop_lower_half
from ft2tf.training.paper.syncnet import SYNC_FRAMES, SyncNet
from ft2tf.training.paper.windows import GENERATED_FRAMES
from ft2tf.training.sampling import collate_examples, move_to_device, subsample_evenly

VALIDATION_CLIPS, VALIDATION_BATCH_SIZE = 24, 4


class PaperObjective(Objective[FT2TFModel]):
    examples: FaceExamples

    def __init__(
        self,
        model: FT2TFModel,
        syncnet: SyncNet | None,
        data: PreparedData,
        train: Sequence[Item],
        validation: Sequence[Item],
    ) -> None:
        super().__init__(model)
        self._syncnet = syncnet and syncnet.eval().requires_grad_(False)
        self.examples = FaceExamples(data, train, model.config)
        self._validation_clips = subsample_evenly(validation, VALIDATION_CLIPS)
        embeddings, labels = self.examples.sentences
        prototypes = [embeddings[labels == label].mean(0) for label in range(len(EMOTIONS))]
        model.emotion_prototypes.copy_(torch.from_numpy(np.stack(prototypes)))

    def train(self, mode: bool = True) -> PaperObjective:
        self.model.train(mode)  # SyncNet stays frozen, statistics included
        self.training = mode
        return self

    def forward(self, batch: Batch, discriminate: Discriminate, progress: float) -> Losses:
        model, clips, phones, sentences = self.model, batch["clips"], batch["phones"], batch["sentences"]
        config, weights = model.config, compute_loss_weights(model.config, progress)
        faces, speech = self._generate_faces(clips, batch["decoded"])
        terms = {
            "pixels": weights.pixels * compute_pixel_loss(faces, clips["faces"], config.mouth_weight),
            "landmarks": config.landmark_weight * compute_landmark_loss(model.motion_head(speech), clips["motion"]),
        }
        if weights.sync and self._syncnet:
            logits = self._syncnet(faces.unflatten(1, (-1, SYNC_FRAMES)), clips["mels"]).diagonal(dim1=1, dim2=2)
            terms["sync"] = weights.sync * functional.softplus(-logits).mean()
        real = fake = None
        if weights.adversarial:
            centers = slice(SYNC_FRAMES // 2, None, SYNC_FRAMES)  # neighboring frames are nearly redundant
            real, fake = crop_lower_half(clips["faces"][:, centers]), crop_lower_half(faces[:, centers])
            terms["adversarial"] = weights.adversarial * compute_adversarial_loss(discriminate(fake))
        # The pipeline uses these two heads, which share no weight with the decoder.
        terms["duration"] = compute_duration_loss(model.duration_predictor(phones["phones"]), phones["seconds"])
        terms["emotion"] = compute_emotion_loss(model.emotion_classifier(sentences["embedding"]), sentences["label"])
        return Losses(terms, real, fake)

    def validate(self) -> ValidationResult:
        """Measure the error around the mouth, with two baselines: a frozen frame, and the model on wrong words."""
        errors, image = [], None
        for first in range(0, len(self._validation_clips), VALIDATION_BATCH_SIZE):
            clips = self._validation_clips[first : first + VALIDATION_BATCH_SIZE]
            batch = move_to_device(
                collate_examples([self._load_center_example(clip) for clip in clips]), self.model.device
            )
            wrong_words = {
                name: batch[name].roll(1, 0).flip(1) for name in batch.keys() & {"articulation", "word_states"}
            }
            faces = self._generate_faces(batch, slice(None))[0]
            outputs = (faces, batch["reference"][:, -1:], self._generate_faces(batch | wrong_words, slice(None))[0])
            errors.append(torch.stack([compute_mouth_error(output, batch["faces"]).mean(1) for output in outputs], 1))
            image = _tile_faces(batch["faces"], faces) if image is None else image
        if not errors:
            return ValidationResult({})
        names = ("mouth_error", "mouth_error_frozen", "mouth_error_wrong_words")
        return ValidationResult(dict(zip(names, torch.cat(errors).mean(0).tolist(), strict=True)), image)

    def _load_center_example(self, clip: Item) -> dict[str, np.ndarray]:
        start = (clip.frame_count - GENERATED_FRAMES + 1) // 2
        references = np.arange(start - self.model.config.reference_frames, start).clip(0)
        return self.examples.load_example(clip, start, references, slice(None))

    def _generate_faces(self, clips: dict[str, Tensor], decoded: slice) -> tuple[Tensor, Tensor]:
        """Return the decoded faces, and the local features of all frames."""
        visual = self.model.visual_encoder(clips["reference"])
        fused = self.model.fuse(
            visual, clips["articulation"], clips.get("word_states"), clips["embedding"], context_frames=CONTEXT_FRAMES
        )
        skips = self.model.face_decoder.compute_skips(visual, fused.emotion_features)
        return self.model.face_decoder(fused.speech_features[:, decoded], skips), fused.speech_features


def _tile_faces(real: Tensor, generated: Tensor) -> np.ndarray:
    rows = torch.stack([real, generated], 1).flatten(0, 1).permute(0, 3, 1, 4, 2)
    return rows.flatten(2, 3).flatten(0, 1).mul(255).byte().cpu().numpy()
