"""The interval of a video that is replaced."""

from dataclasses import dataclass

import numpy as np

from ft2tf.errors import FT2TFError

END_TOLERANCE = 0.1  # seconds past the last frame; codecs pad audio, and players round durations


@dataclass(frozen=True)
class Span:
    """Times are seconds from the first frame."""

    start: float
    end: float
    video_duration: float

    @classmethod
    def from_times(cls, start: float | None, end: float | None, video_duration: float) -> Span:
        start, end = start or 0, video_duration if end is None else end
        if start >= video_duration:
            raise FT2TFError(f"`start` must be before the video's end at {video_duration:.2f} s, got {start}.")
        if end > video_duration + END_TOLERANCE:
            raise FT2TFError(f"`end` must be at most the video's duration, {video_duration:.2f} s, got {end}.")
        return cls(start, min(end, video_duration), video_duration)

    @property
    def duration(self) -> float:
        return self.end - self.start

    @property
    def is_at_end(self) -> bool:
        return self.end == self.video_duration

    @property
    def name(self) -> str:
        """What a message calls it."""
        return "the video" if self.duration == self.video_duration else "the span"

    def describe_interval(self) -> str:
        return f"between {self.start:.2f} and {self.end:.2f} s"

    def compute_weights(self, times: np.ndarray, fade_seconds: float) -> np.ndarray:
        """Return 0 outside the span and 1 inside it, with a linear ramp inside each join with the source."""
        fade_in = (times - self.start) / fade_seconds if self.start else np.inf
        fade_out = np.inf if self.is_at_end else (self.end - times) / fade_seconds
        return np.minimum(np.minimum(fade_in, fade_out), np.ones_like(times)).clip(0)
