"""Estimating the time offset between a recording's lips and its audio."""

from collections.abc import Iterable

import numpy as np

from ft2tf.text.articulation import FEATURE_NAMES, STEPS_PER_FRAME, compute_frame_features
from ft2tf.text.timeline import Timeline
from ft2tf.units import FPS

MAX_OFFSET_FRAMES = 6
NATURAL_LEAD = 0.02  # seconds by which lips lead the audio in a recording that is in sync
MIN_CORRELATION = 0.3
# Standard errors by which an offset must fit better than none. Taken singly, 2% of GRID's three-second clips, which
# are in sync, then get an offset over 60 ms; pooled by speaker, none gets any.
MIN_Z_SCORE = 1.0
FRAMES_PER_OBSERVATION = 2  # neighboring frames are not independent
MAX_SAMPLE_FRAMES = 60 * FPS
# The lip gap to expect from each feature, by least squares on the GRID and HDTF training clips. It is fixed, so that
# no model is ever scored at an offset that it chose itself.
EXPECTED_GAP = {
    **{"openness": 1.7, "stress": 0.3, "spreading": 0.6, "sibilant": 0.45},
    **{"bilabial": -1.3, "labiodental": -1.1, "rounding": -0.85, "silence": -0.15},
}
_WEIGHTS = np.array([EXPECTED_GAP.get(name, 0) for name in FEATURE_NAMES])
_SILENCE_INDEX = FEATURE_NAMES.index("silence")
_SMOOTHING_KERNEL = np.hanning(21)  # lips take about a tenth of a second to follow
_STEP_SECONDS = 1 / (FPS * STEPS_PER_FRAME)


def estimate_offset(clips: Iterable[tuple[Timeline, np.ndarray]]) -> float:
    """Return the seconds by which the lips lag the audio, from the timelines and lip gaps (T,) of one recording.

    It is 0 unless the improvement is significant, since a few seconds of speech can fit a wrong offset by chance.
    """
    max_steps = MAX_OFFSET_FRAMES * STEPS_PER_FRAME
    offsets = np.arange(-max_steps, max_steps + 1) * _STEP_SECONDS
    expected, observed = [], []
    for timeline, gaps in clips:
        features = compute_frame_features(timeline, 0, len(gaps)).reshape(-1, len(FEATURE_NAMES))
        times = (np.arange(len(features)) - (STEPS_PER_FRAME - 1) / 2) * _STEP_SECONDS
        is_speech = features[:, _SILENCE_INDEX] == 0
        expected.append(
            np.convolve(features @ _WEIGHTS, _SMOOTHING_KERNEL)[len(_SMOOTHING_KERNEL) // 2 :][: len(features)][
                is_speech
            ]
        )
        observed.append(np.interp(times[is_speech] + offsets[:, None] - NATURAL_LEAD, np.arange(len(gaps)) / FPS, gaps))
        if sum(map(len, expected)) > MAX_SAMPLE_FRAMES * STEPS_PER_FRAME:
            break
    observation_count = sum(map(len, expected)) / STEPS_PER_FRAME / FRAMES_PER_OBSERVATION
    if observation_count < 5 or np.hstack(observed).std(1).min() == 0:
        return 0.0
    correlations = np.corrcoef(np.hstack(expected), np.hstack(observed))[0, 1:]
    best = int(correlations.argmax())
    z_score = (np.arctanh(correlations[best]) - np.arctanh(correlations[max_steps])) * np.sqrt(observation_count)
    return round(float(offsets[best]), 3) if correlations[best] > MIN_CORRELATION and z_score > MIN_Z_SCORE else 0.0
