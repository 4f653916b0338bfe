"""The face decoder's examples: reference frames, the words of the frames to generate, and those frames."""

from collections.abc import Sequence

import numpy as np

from ft2tf.data.store import Item, PreparedData
from ft2tf.face import landmarks as mesh
from ft2tf.model.configuration import FT2TFConfig
from ft2tf.text.articulation import compute_frame_features
from ft2tf.training.live.durations import sample_duration_example
from ft2tf.training.live.expression import load_labeled_sentences, sample_sentences, symmetrize_points
from ft2tf.training.objective import Batch
from ft2tf.training.paper.syncnet import SYNC_FRAMES
from ft2tf.training.paper.windows import GENERATED_FRAMES, augment_faces, load_faces, load_mels, translate_faces
from ft2tf.training.sampling import SpeakerSampler, collate_examples

CONTEXT_FRAMES = 8  # frames of text on each side of those to generate


class FaceExamples:
    def __init__(self, data: PreparedData, clips: Sequence[Item], config: FT2TFConfig) -> None:
        self._data, self._clips, self._config = data, SpeakerSampler(clips), config
        self.sentences = load_labeled_sentences(data, config.emotion_encoder, "train")

    def sample_batch(self, rng: np.random.Generator, size: int) -> Batch:
        config, clips = self._config, self._clips.sample_items(rng, size)
        reference_count = int(rng.integers(config.reference_frames)) + 1  # a photo gives only one
        first = int(rng.integers(GENERATED_FRAMES - config.painted_frames + 1))
        decoded = slice(first, first + config.painted_frames)
        return {
            "decoded": decoded,
            "sentences": sample_sentences(rng, *self.sentences),
            "clips": collate_examples([self.sample_example(rng, clip, reference_count, decoded) for clip in clips]),
            "phones": collate_examples(
                [sample_duration_example(rng, self._data.read_annotations(clip).timeline) for clip in clips]
            ),
        }

    def sample_example(
        self, rng: np.random.Generator, clip: Item, reference_count: int, decoded: slice
    ) -> dict[str, np.ndarray]:
        """The reference comes just before the frames to generate, or from anywhere else in the clip.

        Given only the frames just before, copying the last has so low a loss that a decoder learns nothing else.
        """
        last_start = clip.frame_count - GENERATED_FRAMES
        speech_frames = np.flatnonzero(self._data.read_annotations(clip).word_index >= 0)
        start = int(np.clip(rng.choice(speech_frames) - rng.integers(-3, GENERATED_FRAMES + 3), 1, last_start))
        last_reference = start - 1
        if rng.random() < self._config.other_moment_share:
            last_reference = int(rng.choice(np.r_[:start, start + GENERATED_FRAMES : clip.frame_count]))
        earliest = 0 if last_reference < start else start + GENERATED_FRAMES
        references = (last_reference - np.arange(reference_count)[::-1]).clip(earliest)
        example = self.load_example(clip, start, references, decoded)
        faces = augment_faces(rng, np.concatenate([example["reference"], example["faces"]]))
        faces = translate_faces(rng, faces, self._config.shift)
        shapes = self._data.read_array(clip, "shapes", slice(start, start + GENERATED_FRAMES))[:, mesh.MOVING]
        motion = symmetrize_points(shapes)  # so that it also matches a mirrored face
        return example | {"reference": faces[:reference_count], "faces": faces[reference_count:], "motion": motion}

    def load_example(self, clip: Item, start: int, references: np.ndarray, decoded: slice) -> dict[str, np.ndarray]:
        """Return the example that starts at frame `start`. Its faces and mels cover the `decoded` frames."""
        annotations, frame_count = self._data.read_annotations(clip), GENERATED_FRAMES + 2 * CONTEXT_FRAMES
        frames = start + np.arange(GENERATED_FRAMES)[decoded]
        example = {
            "reference": load_faces(self._data, clip, references),
            "articulation": compute_frame_features(annotations.timeline, start - CONTEXT_FRAMES, frame_count),
            "embedding": self._data.read_text_features(self._config.emotion_encoder, clip.id),
            "faces": load_faces(self._data, clip, frames),
            "mels": load_mels(self._data, clip, frames[::SYNC_FRAMES]),
        }
        if key := self._config.language_key:
            states = np.pad(self._data.read_text_features(key, clip.id), ((0, 1), (0, 0)))
            word_indices = np.pad(annotations.word_index, CONTEXT_FRAMES, constant_values=-1)[
                start : start + frame_count
            ]
            example["word_states"] = states[word_indices]
        return example
