"""SyncNet's examples, loss and accuracy."""

from collections.abc import Sequence

import numpy as np
from torch import Tensor
from torch.nn import functional

from ft2tf.data.store import Item, PreparedData
from ft2tf.training.objective import Batch, Discriminate, Losses, Objective, ValidationResult
from ft2tf.training.paper.syncnet import SYNC_FRAMES, SyncNet
from ft2tf.training.paper.windows import augment_faces, load_faces, load_mels
from ft2tf.training.sampling import SpeakerSampler, collate_examples, move_to_device

WINDOW_COUNT = 4  # of each clip; the lips of each are compared with the audio of each
VALIDATION_BATCHES, VALIDATION_BATCH_SIZE = 16, 8


class SyncExamples:
    """Negative pairs come from the same clip, so that the speaker's identity cannot distinguish them."""

    def __init__(self, data: PreparedData, clips: Sequence[Item], augment: bool) -> None:
        self._data, self._clips, self._augment = data, SpeakerSampler(clips), augment

    def sample_batch(self, rng: np.random.Generator, size: int) -> Batch:
        examples = [self._sample_example(rng, clip) for clip in self._clips.sample_items(rng, size)]
        if self._augment:
            examples = [example | {"faces": augment_faces(rng, example["faces"])} for example in examples]
        return collate_examples(examples)

    def _sample_example(self, rng: np.random.Generator, clip: Item) -> dict[str, np.ndarray]:
        """Prefer windows of speech, since two silent windows are indistinguishable."""
        starts = np.arange(rng.integers(3), clip.frame_count - SYNC_FRAMES + 1, 3)  # at least 3 frames apart
        is_silent = self._data.read_annotations(clip).word_index[starts + SYNC_FRAMES // 2] < 0
        starts = starts[np.argsort(is_silent + rng.random(len(starts)))[:WINDOW_COUNT]]
        faces = load_faces(self._data, clip, starts[:, None] + np.arange(SYNC_FRAMES))
        return {"faces": faces, "mels": load_mels(self._data, clip, starts)}


class SyncObjective(Objective[SyncNet]):
    def __init__(self, model: SyncNet, data: PreparedData, train: Sequence[Item], validation: Sequence[Item]) -> None:
        super().__init__(model)
        self.examples = SyncExamples(data, train, augment=True)
        self._validation_examples = SyncExamples(data, validation, augment=False)

    def forward(self, batch: Batch, discriminate: Discriminate, progress: float) -> Losses:
        positive, negative = self._compute_logits(batch)
        return Losses({"sync": (functional.softplus(-positive).mean() + functional.softplus(negative).mean()) / 2})

    def validate(self) -> ValidationResult:
        """The accuracy weights positive and negative pairs equally, so chance is 0.5."""
        rng, accuracies = np.random.default_rng(0), []
        for _ in range(VALIDATION_BATCHES):
            batch = self._validation_examples.sample_batch(rng, VALIDATION_BATCH_SIZE)
            positive, negative = self._compute_logits(move_to_device(batch, self.model.device))
            accuracies.append(float((positive > 0).float().mean() + (negative <= 0).float().mean()) / 2)
        return ValidationResult({"accuracy": float(np.mean(accuracies))})

    def _compute_logits(self, batch: Batch) -> tuple[Tensor, Tensor]:
        """Return the diagonal and the off-diagonal logits."""
        logits, stride = self.model(batch["faces"], batch["mels"]).flatten(1), WINDOW_COUNT + 1
        return logits[:, ::stride], logits[:, 1:].unflatten(1, (-1, stride))[..., :-1].flatten(1)
