"""The examples and losses of speech motion."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from ft2tf.data.store import Item, PreparedData
from ft2tf.face import landmarks as mesh
from ft2tf.face.geometry import measure_lip_gap
from ft2tf.model.configuration import FT2TFConfig
from ft2tf.model.motion import MOTION_UNIT, compute_speech_envelope
from ft2tf.text.articulation import FEATURE_NAMES, STEPS_PER_FRAME, compute_frame_features
from ft2tf.training.sampling import subsample_evenly
from ft2tf.units import FACE_SIZE

WINDOW_FRAMES = 56  # frames
TEMPO_RANGE = (0.9, 1.25)  # clips are played at speeds between these; most are slower than everyday speech
TYPICAL_GAP = 0.125  # eye spans; every speaker is scaled so that this is their 80th percentile in speech
MAX_SYNC_SHIFT = 2  # frames by which a clip may still be out of sync
SHIFTABLE_FRACTION = 0.7  # of windows that may be shifted; the others anchor the model's timing
HUBER_DELTA = 0.7  # motion units
CLIPS_PER_SPEAKER = 8  # enough to measure a speaker's lip gap
SILENCE, BILABIAL = FEATURE_NAMES.index("silence"), FEATURE_NAMES.index("bilabial")
UPPER, LOWER = mesh.get_moving_indices(mesh.UPPER_MIDDLE), mesh.get_moving_indices(mesh.LOWER_MIDDLE)
CORNERS = mesh.get_moving_indices(mesh.OUTER_CORNERS)


class SpeakerGains:
    """The factors that scale each speaker's motion to TYPICAL_GAP, measured on first use."""

    def __init__(self, data: PreparedData, clips: Sequence[Item]) -> None:
        self._data = data
        self._by_speaker: dict[str, list[Item]] = defaultdict(list)
        for clip in clips:
            self._by_speaker[clip.speaker].append(clip)
        self._gains: dict[str, float] = {}

    def get_gain(self, speaker: str) -> float:
        if speaker not in self._gains:
            data = self._data
            gaps = [
                measure_lip_gap(data.read_array(clip, "shapes"))[data.read_annotations(clip).word_index >= 0]
                for clip in subsample_evenly(self._by_speaker[speaker], CLIPS_PER_SPEAKER)
            ]
            self._gains[speaker] = float(np.clip(TYPICAL_GAP / (np.quantile(np.hstack(gaps), 0.8) + 1e-6), 0.6, 2))
        return self._gains[speaker]


class SpeechExamples:
    """Windows of speech with the face motion that accompanied them."""

    def __init__(self, data: PreparedData, clips: Sequence[Item], config: FT2TFConfig) -> None:
        self._data, self._config = data, config
        self._gains = SpeakerGains(data, clips)

    def sample_window(self, rng: np.random.Generator, clip: Item) -> dict[str, np.ndarray]:
        tempo = rng.uniform(*TEMPO_RANGE)
        start = rng.uniform(0, max(clip.frame_count - WINDOW_FRAMES * tempo, 1))
        example = self.load_window(clip, start + tempo * np.arange(WINDOW_FRAMES), int(rng.integers(clip.frame_count)))
        return example | {"is_shiftable": np.array(rng.random() < SHIFTABLE_FRACTION)}

    def load_window(self, clip: Item, times: np.ndarray, reference_frame: int) -> dict[str, np.ndarray]:
        """Return the example at evenly spaced `times` (T,), in frames. `is_valid` marks those within the clip."""
        annotations, last = self._data.read_annotations(clip), clip.frame_count - 1
        first, stop = int(times[0]), int(times[-1]) + 2
        features = compute_frame_features(annotations.timeline, first - 1, stop - first + 2).reshape(
            -1, len(FEATURE_NAMES)
        )
        steps = (times[:, None] - first + 1) * STEPS_PER_FRAME + np.arange(STEPS_PER_FRAME)

        offsets = (
            self._data.read_array(clip, "shapes", slice(first, stop))[:, mesh.MOVING] - annotations.rest[mesh.MOVING]
        )
        position = times.clip(0, last) - first
        before, after = np.floor(position).astype(int), np.ceil(position).astype(int)
        fraction = position[:, None, None] % 1
        example = {
            "reference": _load_reference_face(self._data, clip, reference_frame),
            "articulation": features[steps.round().astype(int)],
            "motion": (offsets[before] * (1 - fraction) + offsets[after] * fraction)
            * self._gains.get_gain(clip.speaker),
            "is_valid": times <= last,
        }
        if key := self._config.language_key:
            states = np.pad(self._data.read_text_features(key, clip.id), ((0, 1), (0, 0)))
            example["word_states"] = states[annotations.word_index[times.round().astype(int).clip(0, last)]]
        return example


def _load_reference_face(data: PreparedData, item: Item, frame: int) -> np.ndarray:
    """Return uint8 (1, 3, 96, 96); plain gray for an item that was prepared without its images."""
    if not item.has_images:
        return np.full((1, 3, FACE_SIZE, FACE_SIZE), 128, np.uint8)
    return data.read_images(item, "faces", [frame]).transpose(0, 3, 1, 2)


def measure_gap(motion: Tensor) -> Tensor:
    return (motion[..., LOWER, 1] - motion[..., UPPER, 1]).mean(-1)


def measure_width(motion: Tensor) -> Tensor:
    return motion[..., CORNERS[1], 0] - motion[..., CORNERS[0], 0]


def compute_speech_losses(
    motion: Tensor, batch: dict[str, Tensor], envelope: Tensor | None = None
) -> dict[str, Tensor]:
    """Compare generated motion (B, T, M, 3) with a batch of windows, within `envelope` (B, T)."""
    envelope = compute_speech_envelope(batch["articulation"]) if envelope is None else envelope
    weight = envelope * batch["is_valid"]
    target = _align_target(batch["motion"], motion.detach(), weight, batch["is_shiftable"]) * envelope[..., None, None]
    error = (motion - target) / MOTION_UNIT

    def compute_mean(values: Tensor) -> Tensor:
        return (values * weight).sum() / weight.sum().clamp_min(1)

    def compute_debiased_loss(values: Tensor) -> Tensor:
        """Discount a constant error, which mostly comes from the clip's estimated rest shape."""
        values = values.reshape(*weight.shape, -1)
        bias = (values * weight[..., None]).sum(1, keepdim=True) / weight.sum(1)[:, None, None].clamp_min(1)
        return compute_mean(_compute_pseudo_huber(values - 0.6 * bias).mean(-1))

    closure_weight = batch["articulation"][..., BILABIAL].mean(-1).square()
    return {
        "points": 4 * compute_debiased_loss(error),
        "gap": compute_debiased_loss(measure_gap(error)),
        "width": 0.5 * compute_debiased_loss(measure_width(error)),
        "velocity": 0.5
        * compute_mean(_compute_pseudo_huber(measure_gap(error).diff(dim=1, prepend=measure_gap(error)[:, :1]))),
        "closure": 2 * compute_mean(closure_weight * (measure_gap(motion) / MOTION_UNIT).relu()),
    }


def _compute_pseudo_huber(errors: Tensor) -> Tensor:
    """Quadratic for small errors and linear for large, which mostly come from a wrong alignment or transcript."""
    return 2 * HUBER_DELTA * ((errors.square() + HUBER_DELTA**2).sqrt() - HUBER_DELTA)


def _align_target(target: Tensor, motion: Tensor, weight: Tensor, is_shiftable: Tensor) -> Tensor:
    """Shift each target that may be out of sync to where it fits best. Fitting the unshifted ones blurs the lips."""
    frames = torch.arange(target.shape[1], device=target.device)
    shifted = (frames + torch.arange(-MAX_SYNC_SHIFT, MAX_SYNC_SHIFT + 1, device=target.device)[:, None]).clamp(
        0, len(frames) - 1
    )
    errors = ((measure_gap(target)[:, shifted] - measure_gap(motion)[:, None]).square() * weight[:, None]).sum(-1)
    best_frames = shifted[torch.where(is_shiftable, errors.argmin(1), MAX_SYNC_SHIFT)]
    return target.take_along_dim(best_frames[..., None, None], 1)
