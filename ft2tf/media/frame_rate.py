"""Conversion of any constant or variable frame rate to `FPS`."""

from collections.abc import Iterable, Iterator

from ft2tf.units import FPS

PERIOD = 1 / FPS
EPSILON = 1e-6  # seconds; breaks exact ties the same way despite rounding error


def count_repeats[Frame](frames: Iterable[tuple[Frame, float | None, float | None]]) -> Iterator[tuple[Frame, int]]:
    """Convert (frame, time, duration), in seconds, to (frame, number of output frames at `FPS`), omitting zeros.

    Output frame k is the input frame nearest to k / FPS after the first, but never one that is over half an output
    frame early, so a long frame keeps its duration. The total is the input's duration, rounded to whole frames.
    """
    output_count = 0
    previous: tuple[Frame, float] | None = None
    pending: tuple[Frame, int] | None = None  # delayed, since the rounded duration can exclude its last repeat
    end = 0.0
    for frame, start, end in _normalize_times(frames):  # noqa: B007 - the last frame's end is used below
        if previous is not None:
            switch_time = start - min(start - previous[1], PERIOD) / 2
            if (count := int((switch_time + EPSILON) * FPS) + 1 - output_count) > 0:
                if pending is not None:
                    yield pending
                pending, output_count = (previous[0], count), output_count + count
        previous = frame, start
    remaining = max(1, round((end + EPSILON) * FPS)) - output_count
    if pending is not None and (count := pending[1] + min(remaining, 0)) > 0:
        yield pending[0], count
    if previous is not None and remaining > 0:
        yield previous[0], remaining


def _normalize_times[Frame](
    frames: Iterable[tuple[Frame, float | None, float | None]],
) -> Iterator[tuple[Frame, float, float]]:
    """Yield (frame, start, end) from zero. A frame with no time, or after a timestamp reset, follows the last."""
    origin: float | None = None
    previous: float | None = None
    end, interval = 0.0, PERIOD
    for frame, time, duration in frames:
        if time is not None and (origin is None or time - origin < (previous or 0) - 1):
            origin = time - end
        start = end if time is None or origin is None else max(time - origin, previous or 0)
        if previous is not None and start > previous:
            interval = start - previous
        previous, end = start, start + (duration or interval)
        yield frame, start, end
