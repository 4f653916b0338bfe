"""Blinks, head motion and brow lifts, sampled at random with real speakers' statistics; saccades and breathing."""

from collections.abc import Iterable
from copy import deepcopy
from dataclasses import dataclass

import numpy as np

from ft2tf.model.idle_motion import IdleMotionStats
from ft2tf.speech.chunk import Accent
from ft2tf.units import FPS

HEAD_MOTION_GAIN = 0.4  # relative to real head motion; more would visibly distort a flat photo
SINUSOID_COUNT = 8  # summed for each axis of head drift
BLINK_PROFILE = (0.5, 1.0, 1.0, 0.6, 0.25)  # lid closure in each frame: lids open slower than they close
BLINK_INTERVAL_RANGE = (1.2, 6.0)  # seconds
FIXATION_FRAMES = (10, 45)  # the range of the time between saccades
SACCADE_RANGE = (0.08, 0.04)  # radians to each side of the camera, horizontally and vertically
RETURN_PROBABILITY = 0.7  # that a saccade from elsewhere ends on the camera
BREATH_SECONDS, BREATH_PITCH = 4.2, 0.008  # the period, and the radians by which the head rises and falls
NOD_SECONDS, BROW_SECONDS = 0.5, 0.8
NOD_PROBABILITY, BROW_PROBABILITY = 0.55, 0.3


@dataclass(frozen=True)
class IdleMotion:
    head: np.ndarray  # (T, 4): pitch, yaw and roll in radians, and sideways sway in eye spans
    brows: np.ndarray  # (T,), lift in eye spans
    lids: np.ndarray  # (T,), from 0 (as in the photo) to 1 (closed)
    gaze: np.ndarray  # (T, 2), radians right and down, relative to the head

    @classmethod
    def zeros(cls, frame_count: int) -> IdleMotion:
        return cls(
            np.zeros((frame_count, 4), np.float32),
            np.zeros(frame_count),
            np.zeros(frame_count),
            np.zeros((frame_count, 2)),
        )

    def __getitem__(self, frames: slice) -> IdleMotion:
        return IdleMotion(self.head[frames], self.brows[frames], self.lids[frames], self.gaze[frames])


class IdleMotionGenerator:
    """The idle motion of one video. It follows the video's clock, so it is continuous across chunks.

    It only rebinds its state, the random generators included, so a shallow copy continues independently.
    """

    def __init__(self, stats: IdleMotionStats, seed: int) -> None:
        self._stats = stats
        drift_rng, self._blink_rng, self._accent_rng, self._gaze_rng = np.random.default_rng(seed).spawn(4)
        octaves = np.linspace(-2.6, -0.2, SINUSOID_COUNT) + drift_rng.uniform(-0.15, 0.15, (4, SINUSOID_COUNT))
        self._frequencies = 2**octaves / stats.drift_seconds
        self._phases = drift_rng.uniform(0, 2 * np.pi, (4, SINUSOID_COUNT))
        deviations = np.array([stats.pitch, stats.yaw, stats.roll, stats.sway])
        self._amplitudes = HEAD_MOTION_GAIN * np.sqrt(2 / SINUSOID_COUNT) * deviations
        self._next_blink = self._sample_blink_interval() // 2
        self._fixation, self._next_saccade = np.zeros(2), self._gaze_rng.integers(*FIXATION_FRAMES)
        self._pulses: list[tuple[float, float, float]] = []  # start in seconds, nod, brow lift

    def generate_motion(self, frames: range, accents: Iterable[Accent]) -> IdleMotion:
        """Return the motion of the video's next `frames`. `accents` are timed from the first of them."""
        times = np.array(frames) / FPS
        self._add_pulses(frames.start, accents)
        head = np.sin(times[:, None, None] * self._frequencies + self._phases).sum(-1) * self._amplitudes
        head[:, 0] -= BREATH_PITCH * np.sin(2 * np.pi * times / BREATH_SECONDS)
        brows = np.zeros(len(times))
        for start, nod, lift in self._pulses:
            head[:, 0] += nod * _evaluate_pulse((times - start) / NOD_SECONDS)
            brows = np.maximum(brows, lift * _evaluate_pulse((times - start) / BROW_SECONDS))
        lids = np.array([self._get_lid_closure(frame) for frame in frames])
        counter_rotation = np.c_[head[:, 1], -head[:, 0]]  # positive yaw turns the face left, and positive pitch down
        gaze = np.array([self._get_fixation(frame) for frame in frames]) + counter_rotation
        return IdleMotion(head.astype(np.float32), brows, lids, gaze)

    def _add_pulses(self, first_frame: int, accents: Iterable[Accent]) -> None:
        self._pulses = [pulse for pulse in self._pulses if pulse[0] + BROW_SECONDS > first_frame / FPS]
        for accent in accents:
            nod, lift = accent.strength, accent.pitch_strength
            if lift is None:  # a text marks more syllables as stressed than a speaker emphasizes
                self._accent_rng = deepcopy(self._accent_rng)
                nod, lift = nod * (self._accent_rng.random(2) < (NOD_PROBABILITY, BROW_PROBABILITY))
            start = (first_frame + accent.frame) / FPS
            self._pulses.append((start, nod * HEAD_MOTION_GAIN * self._stats.nod, lift * self._stats.brow))

    def _get_lid_closure(self, frame: int) -> float:
        if frame >= self._next_blink + len(BLINK_PROFILE):
            self._next_blink += self._sample_blink_interval()
        return BLINK_PROFILE[frame - self._next_blink] if frame >= self._next_blink else 0.0

    def _get_fixation(self, frame: int) -> np.ndarray:
        """Return the gaze (2,) relative to the camera. A small saccade takes less than a frame."""
        if frame >= self._next_saccade:
            self._gaze_rng = deepcopy(self._gaze_rng)
            is_return = self._fixation.any() and self._gaze_rng.random() < RETURN_PROBABILITY
            self._fixation = np.zeros(2) if is_return else self._gaze_rng.uniform(-1, 1, 2) * SACCADE_RANGE
            self._next_saccade += self._gaze_rng.integers(*FIXATION_FRAMES)
        return self._fixation

    def _sample_blink_interval(self) -> int:
        sigma, self._blink_rng = self._stats.blink_irregularity, deepcopy(self._blink_rng)
        seconds = 60 / self._stats.blinks_per_minute * self._blink_rng.lognormal(-(sigma**2) / 2, sigma)
        return round(FPS * np.clip(seconds, *BLINK_INTERVAL_RANGE))


def _evaluate_pulse(progress: np.ndarray) -> np.ndarray:
    return np.sin(np.pi * progress.clip(0, 1)) ** 2
