"""Loading and augmenting windows of faces and of mel spectrograms from prepared clips."""

from collections.abc import Sequence

import numpy as np

from ft2tf.data.store import Item, PreparedData
from ft2tf.media.mel import MEL_PEAK, MEL_RATE
from ft2tf.training.paper.syncnet import SYNC_COLUMNS
from ft2tf.units import FACE_SIZE, FPS

GENERATED_FRAMES = 15  # in one example, as in the paper
MIN_CLIP_FRAMES = GENERATED_FRAMES + 1  # one more is the reference
CONTRAST_SIGMA, TINT_SIGMA = 0.15, 0.05  # of the logarithm of the gamma


def select_usable_clips(items: Sequence[Item]) -> list[Item]:
    return [item for item in items if item.has_images and item.frame_count >= MIN_CLIP_FRAMES]


def load_faces(data: PreparedData, clip: Item, frames: np.ndarray) -> np.ndarray:
    """Return uint8 (..., 3, 96, 96) for frame indices of any shape."""
    faces = data.read_images(clip, "faces", frames.flat).transpose(0, 3, 1, 2)
    return faces.reshape(*frames.shape, *faces.shape[1:])


def load_mels(data: PreparedData, clip: Item, starts: np.ndarray) -> np.ndarray:
    """Return float32 (N, 16, 80): the audio of the five frames from each start (N,), with the clip's offset removed."""
    return np.stack([_load_mel_columns(data, clip, int((start / FPS - clip.offset) * MEL_RATE)) for start in starts])


def translate_faces(rng: np.random.Generator, faces: np.ndarray, max_fraction: float) -> np.ndarray:
    """Translate faces (..., 96, 96) together, so that a decoder cannot memorize the mouth's position."""
    max_pixels = round(max_fraction * FACE_SIZE)
    for axis, pixels in zip((-2, -1), rng.integers(-max_pixels, max_pixels + 1, 2), strict=True):
        faces = faces.take(np.arange(FACE_SIZE) + pixels, axis, mode="clip")
    return faces


def augment_faces(rng: np.random.Generator, faces: np.ndarray) -> np.ndarray:
    """Apply one random mirroring and one random gamma for each channel to all of uint8 (..., 3, 96, 96)."""
    gammas = np.exp(rng.normal(0, CONTRAST_SIGMA) + rng.normal(0, TINT_SIGMA, 3))
    tables = (255 * np.linspace(0, 1, 256) ** gammas[:, None]).round().astype(np.uint8)
    adjusted = np.stack([table.take(faces[..., channel, :, :]) for channel, table in enumerate(tables)], axis=-3)
    return adjusted[..., ::-1] if rng.random() < 0.5 else adjusted


def _load_mel_columns(data: PreparedData, clip: Item, first: int) -> np.ndarray:
    """Pad with silence past either end of the audio."""
    padding = min(max(-first, 0), SYNC_COLUMNS)
    mel = data.read_array(clip, "mel", slice(first + padding, max(first + SYNC_COLUMNS, 0)))
    return np.pad(mel, ((padding, SYNC_COLUMNS - padding - len(mel)), (0, 0)), constant_values=-MEL_PEAK)
