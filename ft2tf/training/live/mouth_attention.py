"""The mouth attention's examples and loss: one part of a clip must supply the mouths of another."""

from collections.abc import Sequence
from typing import cast

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from ft2tf.data.store import Item, PreparedData
from ft2tf.face import landmarks as mesh
from ft2tf.face.geometry import project_points
from ft2tf.face.mouth import CROP_CORNER, CROP_HEIGHT, CROP_SCALE, CROP_WIDTH, compute_mouth_plane, map_to_plane
from ft2tf.face.mouth_shape import compute_mouth_descriptors, fit_opening
from ft2tf.model.modeling import FT2TFModel
from ft2tf.model.mouth_attention import MouthAttention
from ft2tf.training.objective import Batch, Discriminate, Losses, Objective, ValidationResult
from ft2tf.training.sampling import SpeakerSampler, collate_examples, move_to_device

KEY_COUNT, TARGET_COUNT = 24, 8  # frames in an example
EXAMPLE_FRACTION = 0.25  # of the batch size, since an example decodes 32 images
QUERY_NOISE = 0.25  # descriptor units; at run time the shape is a prediction
BLEND_WEIGHT = 0.5  # alone, the blend's error would favor a blur of many frames, and the expected error a single frame
LOSS_WEIGHT = 10
VALIDATION_BATCH_SIZE, OPENING_CLIPS = 128, 200

# Values are sampled on contours that follow the lips, so that they compare as they would after warping.
_CONTOURS = np.array([mesh.UPPER_OUTER, mesh.UPPER_INNER, mesh.LOWER_INNER, mesh.LOWER_OUTER])
_ROWS = np.array([0, 0.5, *np.linspace(1, 2, 8), 2.5, 3])  # fractional indices of the contours
_ROW_WEIGHTS = (1 - np.abs(_ROWS[:, None] - np.arange(len(_CONTOURS)))).clip(0)
_CROP_SIZE = np.array([CROP_WIDTH, CROP_HEIGHT]) / CROP_SCALE


class MouthAttentionExamples:
    def __init__(self, data: PreparedData, items: Sequence[Item]) -> None:
        self._data = data
        self.clips = [item for item in items if item.has_images and item.frame_count > 1]
        self._sampler = SpeakerSampler(self.clips)

    def sample_batch(self, rng: np.random.Generator, size: int) -> Batch:
        """The batch is empty if no clip has images."""
        if not self.clips:
            return {}
        clips = self._sampler.sample_items(rng, max(int(size * EXAMPLE_FRACTION), 1))
        return collate_examples([self._sample_example(rng, clip) for clip in clips])

    def _sample_example(self, rng: np.random.Generator, clip: Item) -> dict[str, np.ndarray]:
        parts = np.array_split(np.arange(clip.frame_count), 2)
        keys, targets = parts if rng.random() < 0.5 else parts[::-1]
        frames = np.hstack([rng.choice(keys, KEY_COUNT, len(keys) < KEY_COUNT), rng.choice(targets, TARGET_COUNT)])
        annotations = self._data.read_annotations(clip)
        shapes, poses = (self._data.read_array(clip, name)[frames] for name in ("shapes", "poses"))
        descriptors = compute_mouth_descriptors((shapes - annotations.rest)[:, mesh.MOVING], poses)
        descriptors[KEY_COUNT:] += rng.normal(0, QUERY_NOISE, descriptors[KEY_COUNT:].shape)
        contours = [
            map_to_plane(compute_mouth_plane(pose, annotations.rest), project_points(pose, shape[_CONTOURS]))
            for pose, shape in zip(poses, shapes, strict=True)
        ]
        return {
            "descriptors": descriptors,
            "crops": self._data.read_images(clip, "mouths", frames),
            "positions": 2 * (np.einsum("rc,tcpx->trpx", _ROW_WEIGHTS, contours) - CROP_CORNER) / _CROP_SIZE - 1,
            "white": annotations.light[3:6].mean(),
        }


def measure_mean_opening(data: PreparedData, items: Sequence[Item]) -> Tensor:
    """Return the average speaker's offsets (M, 3) for each unit of lip gap."""
    sampler = SpeakerSampler([item for item in items if not item.is_still])
    offsets = np.vstack(
        [
            (data.read_array(clip, "shapes") - data.read_annotations(clip).rest)[:, mesh.MOVING]
            for clip in sampler.sample_items(np.random.default_rng(0), OPENING_CLIPS)
        ]
    )
    return torch.from_numpy(fit_opening(offsets, np.zeros_like(offsets[0])))


def compute_attention_errors(attention: MouthAttention, batch: Batch) -> tuple[Tensor, Tensor]:
    """Return the mean color error of the attended mouths, and that of uniform attention, relative to white."""
    crops = functional.avg_pool2d(batch["crops"].flatten(0, 1).movedim(-1, 1), 2)
    values = functional.grid_sample(crops, batch["positions"].flatten(0, 1), padding_mode="border", align_corners=False)
    values = values.reshape(*batch["crops"].shape[:2], -1) / batch["white"].clamp_min(0.2)[:, None, None]
    (references, targets), (keys, queries) = (
        each.split([KEY_COUNT, TARGET_COUNT], 1) for each in (values, batch["descriptors"])
    )
    pair_errors = (targets[:, :, None] - references[:, None]).abs().mean(-1)

    def compute_error(weights: Tensor) -> Tensor:
        blend_error = (weights @ references - targets).abs().mean()
        return BLEND_WEIGHT * blend_error + (1 - BLEND_WEIGHT) * (weights * pair_errors).sum(-1).mean()

    weights = attention(queries, keys).softmax(-1)
    return compute_error(weights), compute_error(torch.full_like(weights, 1 / KEY_COUNT))


class MouthAttentionObjective(Objective[FT2TFModel]):
    """A part of the `live` objective. Used alone, it changes no other weight of the model."""

    examples: MouthAttentionExamples

    def __init__(
        self, model: FT2TFModel, data: PreparedData, train: Sequence[Item], validation: Sequence[Item]
    ) -> None:
        super().__init__(model)
        self.examples = MouthAttentionExamples(data, train)
        self._validation_examples = MouthAttentionExamples(data, validation)
        self._attention.mean_opening.copy_(measure_mean_opening(data, train))

    @property
    def _attention(self) -> MouthAttention:
        return cast("MouthAttention", self.model.mouth_attention)

    def forward(self, batch: Batch, discriminate: Discriminate, progress: float) -> Losses:
        if not batch:
            return Losses({})
        return Losses({"mouth_attention": LOSS_WEIGHT * compute_attention_errors(self._attention, batch)[0]})

    def validate(self) -> ValidationResult:
        if not (batch := self._validation_examples.sample_batch(np.random.default_rng(0), VALIDATION_BATCH_SIZE)):
            return ValidationResult({})
        error, uniform_error = compute_attention_errors(self._attention, move_to_device(batch, self.model.device))
        return ValidationResult({"attended_mouth_error": float(error), "uniform_mouth_error": float(uniform_error)})
