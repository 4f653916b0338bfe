"""The emotion classifier's examples and loss, and each emotion's target expression."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from ft2tf.data import emotions
from ft2tf.data.store import Item, PreparedData
from ft2tf.face import landmarks as mesh
from ft2tf.model.presets import EMOTIONS
from ft2tf.training.sampling import subsample_evenly

MAX_FACES = 500  # averaged for one emotion of one corpus
SENTENCES_PER_BATCH = 64


def load_labeled_sentences(data: PreparedData, encoder: str, split: str) -> tuple[np.ndarray, np.ndarray]:
    """Return the embeddings (N, D) and emotion ids (N,) of one split of the example sentences."""
    rows = [index for index, row in enumerate(emotions.EMOTION_SENTENCES) if row["split"] == split]
    labels = [EMOTIONS.index(emotions.EMOTION_SENTENCES[index]["emotion"]) for index in rows]
    return data.read_text_features(encoder, emotions.CACHE_KEY)[rows], np.array(labels)


def sample_sentences(rng: np.random.Generator, embeddings: np.ndarray, labels: np.ndarray) -> dict[str, Tensor]:
    rows = rng.integers(len(labels), size=SENTENCES_PER_BATCH)
    return {"embedding": torch.from_numpy(embeddings[rows]), "label": torch.from_numpy(labels[rows])}


def compute_emotion_loss(logits: Tensor, labels: Tensor) -> Tensor:
    return functional.cross_entropy(logits, labels, label_smoothing=0.05)


def compute_mean_expressions(data: PreparedData, items: Sequence[Item]) -> dict[str, np.ndarray]:
    """Return, for each emotion that the items show, how its resting faces differ from neutral ones: (M, 3).

    Faces are compared within their corpus, with its neutral faces or else with its unlabelled ones. Only averages
    are used, so that an expression contains no individual's features.
    """
    groups: dict[tuple[str, str | None], list[Item]] = defaultdict(list)
    for item in items:
        groups[item.corpus, item.emotion].append(item)

    def compute_mean_face(faces: Sequence[Item]) -> np.ndarray:
        return np.mean([data.read_annotations(item).rest for item in subsample_evenly(faces, MAX_FACES)], axis=0)

    differences, weights = defaultdict(list), defaultdict(list)
    for (corpus, emotion), faces in groups.items():
        neutral = groups.get((corpus, "neutral")) or groups.get((corpus, None))
        if emotion not in (None, "neutral") and neutral:
            offsets = (compute_mean_face(faces) - compute_mean_face(neutral))[mesh.MOVING]
            differences[emotion].append(symmetrize_points(offsets))
            weights[emotion].append(np.sqrt(len(faces)))
    expressions = {str(name): np.average(differences[name], axis=0, weights=weights[name]) for name in differences}
    return {"neutral": np.zeros((len(mesh.MOVING), 3))} | expressions


def symmetrize_points(points: np.ndarray) -> np.ndarray:
    """Average the moving points (..., M, 3) with their mirror image."""
    return (points + points[..., mesh.MIRRORED, :] * (-1, 1, 1)) / 2
