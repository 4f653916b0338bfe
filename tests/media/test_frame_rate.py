import numpy as np
from hypothesis import example, given, settings
from hypothesis import strategies as st

from ft2tf.media.frame_rate import count_repeats
from ft2tf.units import FPS

seeded = settings(derandomize=True, deadline=None, database=None)
origins = st.floats(-10, 100_000)


def resample_frames(frames):
    return [frame for frame, count in count_repeats(frames) for _ in range(count)]


@seeded
@given(st.lists(st.floats(0.001, 0.05) | st.floats(0.001, 2), min_size=1, max_size=60), origins)
@example([0.046875, 0.0078125, 0.00390625], 0.0)  # two short frames after the last output time
@example([0.04, 0.04, 0.01, 0.005], 0.0)
def test_frames_and_total_duration_are_within_half_a_frame(durations, origin):
    edges = np.cumsum([0, *durations])
    indices = np.array(resample_frames(zip(range(len(durations)), origin + edges, durations, strict=False)))
    output_times = np.arange(len(indices)) / FPS
    tolerance = 0.5 / FPS + 1e-5
    assert indices[0] == 0
    assert (np.diff(indices) >= 0).all()
    assert len(indices) == 1 or abs(len(indices) / FPS - edges[-1]) <= tolerance
    assert (edges[indices] - tolerance <= output_times).all()
    assert (output_times <= edges[indices + 1]).all()


@seeded
@given(st.floats(FPS, 240), st.integers(2, 2000), origins)
def test_a_faster_constant_rate_gives_the_nearest_frame(rate, count, origin):
    indices = np.array(resample_frames((index, origin + index / rate, None) for index in range(count)))
    nearest = np.minimum(np.arange(len(indices)) * rate / FPS, count - 1)
    assert np.abs(indices - nearest).max() <= 0.501


@seeded
@given(st.lists(st.none() | st.floats(-0.004, 0.004), max_size=200), origins)
def test_jitter_and_missing_times_at_the_output_rate_lose_no_frame(jitters, origin):
    times = [None if jitter is None else origin + index / FPS + jitter for index, jitter in enumerate(jitters)]
    assert resample_frames((index, time, 1 / FPS) for index, time in enumerate(times)) == list(range(len(times)))
