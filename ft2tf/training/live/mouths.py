"""The mouth decoder's examples and losses."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from ft2tf.data.store import Item, PreparedData
from ft2tf.face.geometry import measure_lip_gap
from ft2tf.face.mouth import CROP_SCALE, compute_crop_features, compute_lip_outline, measure_interior_depth
from ft2tf.model.modeling import FT2TFModel
from ft2tf.model.mouth import FIT_UNITS, LIP_MARGIN, STATE_UNITS, MouthAppearance
from ft2tf.text.articulation import compute_frame_features
from ft2tf.training.sampling import SpeakerSampler, collate_examples

MIN_OPEN_GAP = 0.06  # eye spans; a narrower gap shows no teeth
TOOTH_PIXELS = 11
ENAMEL_FITS = ("level", "red", "blue")
GRAIN_FRACTION = 0.65  # of a real mouth's grain; the rest is noise and specular highlights
GRAIN_WEIGHT, PRIOR_WEIGHT = 1.5, 0.003
SHIFT_PIXELS = 3
CANDIDATE_FRAMES = 8
SHARP_STILL_SPAN, SHARP_CLIP_SPAN = 80, 150  # pixels; video is blurrier than a photo of its size
# The eye span at which the textures are compared with each kind of mouth, so that soft mouths do not blur them.
RENDER_EYE_SPANS = {"sharp": 130.0, "soft": 60.0}


class MouthExamples:
    """Open mouths: half of them sharp ones, for the textures, and half from any clip, for their movement."""

    def __init__(self, data: PreparedData, items: Sequence[Item]) -> None:
        self._data = data
        usable = [item for item in items if item.has_images and not (item.is_still and self._is_closed(item))]
        sharp = [item for item in usable if item.eye_span >= (SHARP_STILL_SPAN if item.is_still else SHARP_CLIP_SPAN)]
        groups = {"sharp": sharp, "soft": [item for item in usable if not item.is_still]}
        self._samplers = {name: SpeakerSampler(group) for name, group in groups.items() if group}

    def sample_batch(self, rng: np.random.Generator, size: int) -> dict[str, dict[str, Tensor]]:
        batch = {}
        for name, sampler in self._samplers.items():
            items = sampler.sample_items(rng, max(size // 2, 1))
            mouths = collate_examples([self._sample_example(rng, item) for item in items])
            inside = measure_interior_depth(mouths["pixels"]) > LIP_MARGIN
            # On a GPU, `nonzero` would synchronize with the host.
            batch[name] = mouths | {"inside": inside, "inside_indices": inside.flatten().nonzero()[:, 0]}
        return batch

    def _is_closed(self, item: Item) -> bool:
        return bool(measure_lip_gap(self._data.read_array(item, "shapes"))[0] < MIN_OPEN_GAP)

    def _sample_example(self, rng: np.random.Generator, item: Item) -> dict[str, np.ndarray]:
        annotations = self._data.read_annotations(item)
        start = int(rng.integers(max(item.frame_count - CANDIDATE_FRAMES, 1)))
        for _ in range(4):  # most windows of a clip contain an open mouth
            shapes = self._data.read_array(item, "shapes", slice(start, start + CANDIDATE_FRAMES))
            if len(open_frames := np.flatnonzero(measure_lip_gap(shapes) >= MIN_OPEN_GAP)):
                break
            start = int(rng.integers(max(item.frame_count - CANDIDATE_FRAMES, 1)))
        else:
            shapes, open_frames = self._data.read_array(item, "shapes", slice(start, start + 1)), np.zeros(1, int)
        frame_offset = int(rng.choice(open_frames))
        frame = start + frame_offset
        outline = compute_lip_outline(
            self._data.read_array(item, "poses", slice(frame, frame + 1))[0], shapes[frame_offset], annotations.rest
        )
        crop = self._data.read_images(item, "mouths", [frame])[0]
        if rng.random() < 0.5:
            crop, outline = crop[:, ::-1], outline[:, ::-1] * (-1, 1)
        shift = rng.integers(-SHIFT_PIXELS, SHIFT_PIXELS + 1, 2) * (1, item.is_still)
        outline = outline + shift / CROP_SCALE
        return {
            "crop": np.roll(crop, shift, axis=(1, 0)),
            "outline": outline,
            "pixels": compute_crop_features(outline),
            "articulation": compute_frame_features(annotations.timeline, frame, 1)[0].mean(0),
            "light": annotations.light,
            "is_still": np.array(item.is_still),
        }


def reconstruct_mouths(
    model: FT2TFModel, mouths: dict[str, Tensor], eye_span: float
) -> tuple[Tensor, dict[str, Tensor]]:
    """Render the interiors of real mouths. Returns the crops (B, 64, 128, 3) with those replaced, and the losses."""
    crops, decoder = mouths["crop"], model.mouth_decoder
    inside, indices = mouths["inside"], mouths["inside_indices"]
    fit, state_residual = model.mouth_encoder(crops, inside, mouths["light"])
    state = decoder.predict_state(mouths["outline"], mouths["articulation"]) + state_residual
    appearance = MouthAppearance(decoder.textures(eye_span), fit, mouths["light"])
    pixels, crop_indices = mouths["pixels"].flatten(0, 2)[indices], indices // inside[0].numel()
    colors, _, _ = decoder(pixels, crop_indices, mouths["outline"], state, appearance)
    rendered = crops.flatten(0, 2).index_copy(0, indices, colors).view_as(crops)

    # Errors are relative to each image's white level, so that dim images weigh as much as bright ones.
    normalized = torch.stack([rendered, crops]) / mouths["light"][:, None, None, 3:6].clamp_min(0.2)
    blurred_error = _blur_horizontally((normalized[0] - normalized[1]).movedim(-1, 1))
    # Without the encoder, the decoder takes its outputs as zero, so zero must be their mean.
    penalties = (torch.cat([fit, state_residual], 1).square() + 1).sqrt() - 1
    # Video has color casts and dull teeth, so there the enamel's color is barely penalized, and photos set it.
    is_color = fit.new_tensor([name in ENAMEL_FITS for name in FIT_UNITS | STATE_UNITS])
    penalty_weights = 1 + is_color * torch.where(mouths["is_still"], 1.0, -0.95)[:, None]
    rendered_grain, real_grain = _measure_grain(normalized, measure_interior_depth(mouths["pixels"]) > 1.5 * LIP_MARGIN)
    return rendered, {
        "pixels": blurred_error.abs().sum() / (3 * inside.sum().clamp_min(1)),
        "grain": GRAIN_WEIGHT * (rendered_grain - GRAIN_FRACTION * real_grain).abs().mean(),
        "fit": PRIOR_WEIGHT * (penalties * penalty_weights).sum(1).mean(),
    }


def _blur_horizontally(errors: Tensor) -> Tensor:
    """The gaps between a person's teeth are unpredictable. Without this blur, teeth with no gaps minimize the loss."""
    return functional.avg_pool2d(errors, (1, TOOTH_PIXELS), stride=1)


def _measure_grain(images: Tensor, inside: Tensor) -> Tensor:
    """Return the mean absolute horizontal and vertical differences (..., 2, 3) of images (..., H, W, 3)."""
    differences = [images.diff(dim=axis, prepend=images.narrow(axis, 0, 1)).abs() for axis in (-2, -3)]
    totals = torch.stack([(difference * inside[..., None]).sum((-3, -2)) for difference in differences], -2)
    return totals / inside.sum((1, 2))[:, None, None].float().mean().clamp_min(1)


def crop_center(crops: Tensor) -> Tensor:
    """Crop mouths (B, 64, 128, 3) to the discriminator's input, (B, 3, 48, 96)."""
    return crops[:, 6:54, 16:112].permute(0, 3, 1, 2)
