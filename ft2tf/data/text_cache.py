"""Running the frozen text encoders once, so that training need not load them."""

from collections.abc import Sequence

import numpy as np
import torch
from tqdm import tqdm

from ft2tf.data import emotions
from ft2tf.data.store import Item, PreparedData
from ft2tf.hub import resolve_model_directory
from ft2tf.media.output import write_atomically
from ft2tf.model.configuration import FT2TFConfig
from ft2tf.text.encoders import EmotionEncoder, LanguageEncoder

BATCH_SIZE = 64


def download_encoders(config: FT2TFConfig) -> None:
    for model_id in filter(None, (config.emotion_encoder, config.language_encoder)):
        resolve_model_directory(model_id)


def cache_text_features(
    data: PreparedData, items: Sequence[Item], config: FT2TFConfig, device: str | torch.device = "cpu"
) -> None:
    """Store each clip's sentence embedding (D,) and word states (W, D), where they are missing."""

    def find_uncached(encoder: str) -> list[Item]:
        return [
            item for item in items if not item.is_still and not data.get_text_features_path(encoder, item.id).exists()
        ]

    clips, sentences_path = (
        find_uncached(config.emotion_encoder),
        data.get_text_features_path(config.emotion_encoder, emotions.CACHE_KEY),
    )
    if clips or not sentences_path.exists():
        embed = EmotionEncoder(config.emotion_encoder, device)
        if not sentences_path.exists():
            _write_features(
                data,
                config.emotion_encoder,
                emotions.CACHE_KEY,
                embed([row["sentence"] for row in emotions.EMOTION_SENTENCES]),
            )
        for start in range(0, len(clips), BATCH_SIZE):
            batch = clips[start : start + BATCH_SIZE]
            for item, embedding in zip(batch, embed([item.text for item in batch]), strict=True):
                _write_features(data, config.emotion_encoder, item.id, embedding)

    if config.language_encoder and config.language_key and (clips := find_uncached(config.language_key)):
        encode = LanguageEncoder(config.language_encoder, config.language_layers, device)
        for item in tqdm(clips, "Encoding text", unit="clip", disable=None):
            _write_features(
                data,
                config.language_key,
                item.id,
                encode([word.text for word in data.read_annotations(item).timeline.words]),
            )


def _write_features(data: PreparedData, encoder: str, key: str, features: np.ndarray) -> None:
    path = data.get_text_features_path(encoder, key)
    path.parent.mkdir(parents=True, exist_ok=True)
    with write_atomically(path) as temporary, temporary.open("wb") as file:
        np.save(file, features.astype(np.float16))
