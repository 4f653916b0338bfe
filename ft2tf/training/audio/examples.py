"""Windows of audio, with the phones and the face motion that are known for them."""

import math
from collections import Counter
from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
import torch

from ft2tf.data.audio_store import AudioItem, AudioStore
from ft2tf.data.store import Item, PreparedData
from ft2tf.face import landmarks as mesh
from ft2tf.model.audio_encoder import FRAME_SAMPLES
from ft2tf.speech.viterbi import STEP_RATE, find_nearest_classes
from ft2tf.text.articulation import STEPS_PER_FRAME, compute_frame_features, get_phone_features
from ft2tf.text.timeline import SILENCE, Timeline, find_span_indices
from ft2tf.training.audio.labels import TeacherLabels
from ft2tf.training.live.speech import SHIFTABLE_FRACTION, SpeakerGains
from ft2tf.training.objective import Batch
from ft2tf.training.sampling import SpeakerSampler, collate_examples, subsample_evenly
from ft2tf.units import SPEECH_RATE

WINDOW_FRAMES = 100
# A batch is resampled from one of these lengths to WINDOW_FRAMES, which changes tempo, pitch and formants.
SOURCE_FRAMES = (84, 90, 96, 100, 100, 100, 105, 112, 120)
BACKGROUND_SOURCE_FRAMES = (50, 64, 80, 100, 100, 125, 160)
MARGIN_FRAMES = 20  # by which a window may extend past either end of its recording
CLIP_SHARE, NON_SPEECH_SHARE = 0.25, 0.12  # of a batch; the remainder is audio-only speech
TEACHER_SHARE = 0.4  # of the phone targets where a timeline exists
AUDIO_SPEAKER_EXPONENT = 0.7
MAX_INVENTORY_CLIPS = 2000
NO_SPEECH = Timeline((), ())


class AudioExamples:
    """Until `set_targets` is called, the only speech that it samples is that of the clips."""

    def __init__(self, data: PreparedData, clips: Sequence[Item], items: Sequence[AudioItem]) -> None:
        self.data, self.store, self.clips = data, AudioStore(data.directory), clips
        self.speech = [item for item in items if item.is_speech]
        self.non_speech = [item for item in items if not item.is_speech]
        self.timelines: dict[str, Timeline] = {}
        self.class_features = np.empty(0)  # (K, F)
        self._labels: TeacherLabels | None = None
        self._classes: dict[str, int] = {}
        self._gains = SpeakerGains(data, clips)
        self._clip_sampler = SpeakerSampler(clips)
        self._background_sampler = SpeakerSampler(self.non_speech, AUDIO_SPEAKER_EXPONENT)
        self._speech_sampler: SpeakerSampler[AudioItem] | None = None

    def set_targets(self, timelines: dict[str, Timeline], labels: TeacherLabels | None) -> None:
        """Add the audio-only speech that has a timeline or, with `labels`, all of it."""
        self.timelines, self._labels = timelines, labels
        speech = [item for item in self.speech if labels or item.id in timelines]
        self._speech_sampler = SpeakerSampler(speech, AUDIO_SPEAKER_EXPONENT) if speech else None

    def select_phone_classes(self, count: int) -> np.ndarray:
        """Return the articulation features (count, F) of silence and of the most frequent phones."""
        timelines = (
            self.data.read_annotations(clip).timeline for clip in subsample_evenly(self.clips, MAX_INVENTORY_CLIPS)
        )
        symbols = Counter(phone.symbol for timeline in timelines for phone in timeline.phones)
        for item in self.speech:
            symbols.update(symbol for word in self.store.read_words(item.id) for symbol, _ in word.phones)
        ranked = [SILENCE, *(symbol for symbol, _ in symbols.most_common())]
        distinct = list(dict.fromkeys(tuple(get_phone_features(symbol)) for symbol in ranked))
        return np.array((distinct + distinct[:1] * count)[:count], np.float32)  # spare classes are never targets

    def sample_batch(self, rng: np.random.Generator, size: int) -> Batch:
        """Return a batch whose first rows are clips and whose last rows have no speech."""
        frame_count, background_frames = int(rng.choice(SOURCE_FRAMES)), int(rng.choice(BACKGROUND_SOURCE_FRAMES))
        speech_count = size - max(round(NON_SPEECH_SHARE * size), 1)
        clip_count = max(round(CLIP_SHARE * size), 1) if self._speech_sampler else speech_count
        clips = self._clip_sampler.sample_items(rng, clip_count)
        speech = self._speech_sampler.sample_items(rng, speech_count - clip_count) if self._speech_sampler else []
        items: list[Item | AudioItem] = [*clips, *speech]
        starts = [_sample_start(rng, item.frame_count - frame_count) for item in items]
        tempo = frame_count / WINDOW_FRAMES
        examples = [self.read_window(*pair, frame_count, tempo) for pair in zip(items, starts, strict=True)]
        examples += [self.read_window(None, 0, frame_count, tempo)] * (size - speech_count)
        motions = [
            self.read_motion(clip, start + tempo * np.arange(WINDOW_FRAMES))
            | {"is_shiftable": np.array(rng.random() < SHIFTABLE_FRACTION)}
            for clip, start in zip(clips, starts, strict=False)
        ]
        backgrounds = np.stack([self._sample_background(rng, background_frames) for _ in range(size)])
        return collate_examples(examples) | {
            "clips": collate_examples(motions),
            "backgrounds": torch.from_numpy(backgrounds),
        }

    def read_window(
        self, item: Item | AudioItem | None, start: int, frame_count: int, tempo: float = 1.0
    ) -> dict[str, np.ndarray]:
        """Return the samples of `frame_count` frames, and their targets when played at `tempo`. None is silence."""
        timeline = None
        if item is None:
            samples = np.zeros(frame_count * FRAME_SAMPLES, np.float32)
        else:
            samples = self.read_samples(item, start, frame_count)
            timeline = (
                self.data.read_annotations(item).timeline if isinstance(item, Item) else self.timelines.get(item.id)
            )
        center, step_count = (STEPS_PER_FRAME - 1) / 2, frame_count * STEPS_PER_FRAME
        steps = ((np.arange(round(step_count / tempo)) - center) * tempo + center).round().astype(int)
        steps = steps.clip(0, step_count - 1)
        articulation = compute_frame_features(timeline or NO_SPEECH, start, frame_count).reshape(step_count, -1)[steps]
        steps += start * STEPS_PER_FRAME
        phones = (timeline or NO_SPEECH).phones
        classes = np.array([*(self._get_class(phone.symbol) for phone in phones), self._get_class(SILENCE)])
        classes = classes[find_span_indices(phones, (steps - center) / STEP_RATE)]
        targets = {"phones": np.eye(len(self.class_features), dtype=np.float32)[classes], "articulation": articulation}

        motion = np.zeros((len(steps) // STEPS_PER_FRAME, len(mesh.MOVING), 3), np.float32)
        if item and (labels := self._labels):
            times = start + tempo * np.arange(len(motion))
            motion = _interpolate_frames(partial(labels.read_array, item.id, "motion"), times, item.frame_count)
            share = TEACHER_SHARE if timeline else 1
            inside = (steps >= 0) & (steps < item.frame_count * STEPS_PER_FRAME)
            rows = _clip_rows(start, start + frame_count - 1, item.frame_count)
            for name, values in targets.items():
                predicted = labels.read_array(item.id, name, rows).reshape(-1, values.shape[1])
                values[inside] += share * (predicted[steps[inside] - rows.start * STEPS_PER_FRAME] - values[inside])
        targets = {name: values.reshape(len(motion), STEPS_PER_FRAME, -1) for name, values in targets.items()}
        return targets | {"samples": samples, "motion": motion}

    def read_samples(self, item: Item | AudioItem, start: int, frame_count: int) -> np.ndarray:
        """A clip's audio is shifted to be in sync with its video."""
        offset = round(item.offset * SPEECH_RATE) if isinstance(item, Item) else 0
        return self.store.read_samples(item.id, start * FRAME_SAMPLES - offset, frame_count * FRAME_SAMPLES)

    def read_motion(self, clip: Item, times: np.ndarray) -> dict[str, np.ndarray]:
        """Return the tracked motion at ascending `times` (T,) in frames. `is_valid` marks those within the clip."""
        shapes = _interpolate_frames(
            lambda rows: self.data.read_array(clip, "shapes", rows)[:, mesh.MOVING], times, clip.frame_count
        )
        motion = (shapes - self.data.read_annotations(clip).rest[mesh.MOVING]) * self._gains.get_gain(clip.speaker)
        return {"motion": motion, "is_valid": (times >= 0) & (times <= clip.frame_count - 1)}

    def _get_class(self, symbol: str) -> int:
        if symbol not in self._classes:
            self._classes[symbol] = int(find_nearest_classes(get_phone_features(symbol), self.class_features))
        return self._classes[symbol]

    def _sample_background(self, rng: np.random.Generator, frame_count: int) -> np.ndarray:
        if not self.non_speech:
            return np.zeros(frame_count * FRAME_SAMPLES, np.float16)
        (item,) = self._background_sampler.sample_items(rng, 1)
        return self.read_samples(item, _sample_start(rng, item.frame_count - frame_count), frame_count).astype(
            np.float16
        )


def _sample_start(rng: np.random.Generator, spare_frames: int) -> int:
    return int(rng.integers(min(spare_frames, 0) - MARGIN_FRAMES, max(spare_frames, 0) + MARGIN_FRAMES + 1))


def _clip_rows(first: float, last: float, frame_count: int) -> slice:
    """Return the rows, at least one, that span the frames `first` to `last` within a recording."""
    start, end = np.clip([math.floor(first), math.ceil(last)], 0, frame_count - 1).tolist()
    return slice(start, end + 1)


def _interpolate_frames(read_rows: Callable[[slice], np.ndarray], times: np.ndarray, frame_count: int) -> np.ndarray:
    rows = _clip_rows(times[0], times[-1], frame_count)
    frames, positions = read_rows(rows).astype(np.float32), times.clip(0, frame_count - 1) - rows.start
    fraction = (positions % 1).astype(np.float32)[:, None, None]
    return frames[np.floor(positions).astype(int)] * (1 - fraction) + frames[np.ceil(positions).astype(int)] * fraction
