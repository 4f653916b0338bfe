"""Measuring how real speakers blink and move."""

from collections.abc import Sequence

import numpy as np

from ft2tf.data.store import Item, PreparedData
from ft2tf.face import landmarks as mesh
from ft2tf.face.geometry import measure_eye_opening, measure_eye_span, measure_head_angles
from ft2tf.training.sampling import subsample_evenly
from ft2tf.units import FPS

MIN_CLIP_FRAMES = 4 * FPS  # shorter clips have too little slow motion, and too few blinks
MAX_CLIPS = 500
BLINK_THRESHOLD = 0.6  # fraction of the median eye opening
DRIFT_WINDOW_FRAMES = FPS  # faster motion accompanies stressed syllables; slower motion is drift


def measure_idle_motion(data: PreparedData, items: Sequence[Item]) -> dict[str, float]:
    """Return the fields of `IdleMotionStats`, or none if no clip has MIN_CLIP_FRAMES."""
    clips = subsample_evenly([item for item in items if item.frame_count >= MIN_CLIP_FRAMES], MAX_CLIPS)
    if not clips:
        return {}
    clip_stats, blink_count = [], 0
    intervals: list[int] = []
    for clip in clips:
        shapes, poses = data.read_array(clip, "shapes"), data.read_array(clip, "poses")
        clip_stats.append(_measure_motion(shapes, poses))
        opening = measure_eye_opening(shapes)
        blink_starts = np.flatnonzero(np.diff((opening < BLINK_THRESHOLD * np.median(opening)).astype(int)) > 0)
        intervals.extend(np.diff(blink_starts))
        blink_count += len(blink_starts)
    stats = {name: float(np.median([clip[name] for clip in clip_stats])) for name in clip_stats[0]}
    if len(intervals) >= len(clips) + 1:
        stats["blinks_per_minute"] = blink_count * 60 * FPS / sum(clip.frame_count for clip in clips)
        stats["blink_irregularity"] = np.log(intervals).std()
    return {name: round(float(value), 4) for name, value in stats.items()}


def _measure_motion(shapes: np.ndarray, poses: np.ndarray) -> dict[str, float]:
    angles = measure_head_angles(poses)
    position = poses[:, :2, 3] / np.median(measure_eye_span(poses))
    return {
        **dict(zip(("pitch", "yaw", "roll"), angles.std(0), strict=True)),
        "sway": position[:, 0].std(),
        "drift_seconds": np.median(angles.std(0) / (np.diff(angles, axis=0).std(0) + 1e-9)) / FPS,
        "nod": _measure_fast_amplitude(angles[:, 0]),
        "brow": _measure_fast_amplitude(shapes[:, mesh.BROWS, 1].mean(1)),
    }


def _measure_fast_amplitude(signal: np.ndarray) -> float:
    """Return the range from the 5th to the 95th percentile of `signal` minus its moving average."""
    drift = np.convolve(
        np.pad(signal, DRIFT_WINDOW_FRAMES // 2, "edge"), np.ones(DRIFT_WINDOW_FRAMES) / DRIFT_WINDOW_FRAMES, "valid"
    )
    return float(np.ptp(np.quantile(signal - drift, [0.05, 0.95])))
