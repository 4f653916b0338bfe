"""Motion at a frame rate other than the model's."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, fields, is_dataclass, replace
from fractions import Fraction
from itertools import chain
from typing import Any

import numpy as np
import torch

from ft2tf.media.subtitles import Caption
from ft2tf.rendering.motion import FaceMotion
from ft2tf.speech.chunk import SpeechChunk
from ft2tf.units import FPS


@dataclass(frozen=True, eq=False)
class Segment:
    """Consecutive frames of the output, ready to be rendered."""

    start: int  # the index of its first frame in the output; `motion.start` counts at FPS
    motion: FaceMotion
    samples: np.ndarray | None
    sample_rate: int | None
    captions: tuple[Caption, ...]  # timed from `start`


def sample_motion(motions: Sequence[FaceMotion], positions: np.ndarray) -> FaceMotion:
    """Interpolate consecutive motions at fractional frame indices (T,) of the video. Its `start` is the nearest one."""
    frame_count = sum(len(motion.speech) for motion in motions)
    positions = np.clip(positions - motions[0].start, 0, frame_count - 1)
    before, after, nearest = (function(positions).astype(int) for function in (np.floor, np.ceil, np.round))

    def interpolate(parts: Sequence[Any]) -> Any:
        if is_dataclass(first := parts[0]) and not isinstance(first, type):
            return replace(first, **{f.name: interpolate([getattr(p, f.name) for p in parts]) for f in fields(first)})
        values = np.concatenate(parts)
        weights = (positions - before).astype(np.float32).reshape(-1, *[1] * (values.ndim - 1))
        return values[before] + (values[after] - values[before]) * weights

    names = ("speech", "expression", "controls", "idle", "articulation")
    changes = {name: interpolate([getattr(motion, name) for motion in motions]) for name in names}
    if mouths := list(chain.from_iterable(motion.mouths for motion in motions)):
        offsets = interpolate([np.stack([mouth.offsets for mouth in mouths])])
        changes["mouths"] = [replace(mouths[index], offsets=row) for index, row in zip(nearest, offsets, strict=True)]
    last = motions[-1]
    features = interpolate([motion.fusion.speech_features[0].float().cpu().numpy() for motion in motions])
    fusion = replace(last.fusion, speech_features=torch.from_numpy(features)[None].to(last.fusion.speech_features))
    return replace(last, start=motions[0].start + int(nearest[0]), fusion=fusion, **changes)


class MotionResampler:
    """Converts one video's chunks to segments at `fps`. The frames do not depend on where the chunks are cut."""

    def __init__(self, fps: int | Fraction, is_still: bool) -> None:
        self._fps, self._is_still = Fraction(fps), is_still
        self._motions: list[FaceMotion] = []  # those that later frames still need
        self._samples: np.ndarray | None = None  # from the next output frame on
        self._sample_rate: int | None = None
        self._captions: list[Caption] = []  # timed from the start of the video
        self._frame_count = 0

    def generate_segments(self, chunks: Iterable[tuple[SpeechChunk, FaceMotion]]) -> Iterator[Segment]:
        end = Fraction()  # of the input, in output frames
        for chunk, motion in chunks:
            self._motions.append(motion)
            self._captions += [caption.shift_times(motion.start / FPS) for caption in chunk.captions]
            if chunk.samples is not None:
                pending = [] if self._samples is None else [self._samples]
                self._samples, self._sample_rate = np.concatenate([*pending, chunk.samples]), chunk.sample_rate
            end = (motion.start + len(motion.speech)) * self._fps / FPS
            # A frame waits for all its audio, and for the input frames on both sides of its middle.
            yield from self._cut_segments(math.floor(min(end, end - (self._fps / FPS - 1) / 2)))
        yield from self._cut_segments(math.ceil(end))

    def _cut_segments(self, stop: int) -> Iterator[Segment]:
        if stop <= self._frame_count:
            return
        positions = (np.arange(self._frame_count, stop) + 0.5) * float(FPS / self._fps) - 0.5
        # A renderer advances a clip by one frame for each frame of a motion, so a skip or a repeat starts a new one.
        cuts = [] if self._is_still else (np.flatnonzero(np.diff(positions.round()) != 1) + 1).tolist()
        for run in np.split(positions, cuts):
            start, self._frame_count = self._frame_count, self._frame_count + len(run)
            captions = tuple(caption.shift_times(-float(start / self._fps)) for caption in self._captions)
            self._captions = []
            samples = self._take_samples(start, self._frame_count)
            yield Segment(start, sample_motion(self._motions, run), samples, self._sample_rate, captions)
        while len(self._motions) > 1 and self._motions[1].start <= positions[-1]:
            del self._motions[0]

    def _take_samples(self, start: int, stop: int) -> np.ndarray | None:
        if self._samples is None or self._sample_rate is None:
            return None
        count = stop * self._sample_rate // self._fps - start * self._sample_rate // self._fps
        samples, self._samples = np.split(self._samples, [count])
        return np.concatenate([samples, np.zeros_like(samples, shape=(count - len(samples), *samples.shape[1:]))])
