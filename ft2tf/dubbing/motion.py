"""The speech's motion at any time, for video of any frame rate."""

from collections import deque
from collections.abc import Generator, Iterator

import numpy as np

from ft2tf.face import landmarks as mesh
from ft2tf.session import GenerationSession
from ft2tf.speech.chunk import SpeechChunk
from ft2tf.speech.frontends import HALF_FRAME
from ft2tf.text.articulation import FEATURE_NAMES
from ft2tf.units import FPS

KERNEL_RADIUS = 2  # frames


class MotionSampler:
    """Sums the chunks' motion, so the mouth rests between two cues, and moves smoothly where their ends overlap."""

    def __init__(self, session: GenerationSession, chunks: Iterator[tuple[float, SpeechChunk]]) -> None:
        self._motions = _predict_motions(session, chunks)
        self._active: deque[tuple[float, np.ndarray, np.ndarray]] = deque()

    def sample_motion(self, time: float) -> tuple[np.ndarray, np.ndarray]:
        """Return the offsets (M, 3) and articulation (F,) at `time`, which must not decrease between calls."""
        margin = KERNEL_RADIUS / FPS
        while (not self._active or self._active[-1][0] < time + margin) and (item := next(self._motions, None)):
            self._active.append(item)
        while self._active and self._active[0][0] + len(self._active[0][1]) / FPS < time - margin:
            self._active.popleft()
        offsets, articulation = np.zeros((len(mesh.MOVING), 3), np.float32), np.zeros(len(FEATURE_NAMES), np.float32)
        for start, chunk_offsets, chunk_articulation in self._active:
            weights = _evaluate_cubic_kernel((time - start - HALF_FRAME) * FPS - np.arange(len(chunk_offsets)))
            indices = np.flatnonzero(weights)
            offsets += np.tensordot(weights[indices], chunk_offsets[indices], 1)
            articulation += weights[indices] @ chunk_articulation[indices]
        return offsets, articulation.clip(0, 1)

    def close(self) -> None:
        self._motions.close()


def _predict_motions(
    session: GenerationSession, chunks: Iterator[tuple[float, SpeechChunk]]
) -> Generator[tuple[float, np.ndarray, np.ndarray]]:
    times: deque[float] = deque()

    def record_time(item: tuple[float, SpeechChunk]) -> SpeechChunk:
        times.append(item[0])
        return item[1]

    for _, motion in session.predict_motion(map(record_time, chunks)):
        yield times.popleft(), motion.speech, motion.articulation


def _evaluate_cubic_kernel(distances: np.ndarray) -> np.ndarray:
    """Catmull-Rom weights. Linear ones would leave the lips apart between the frames of a brief closure."""
    x = np.abs(distances).clip(max=KERNEL_RADIUS)
    return np.where(x < 1, (1.5 * x - 2.5) * x * x + 1, ((2.5 - 0.5 * x) * x - 4) * x + 2)
