"""The arrays of a clip, and their alignment when clips are concatenated."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from fractions import Fraction

import numpy as np

from ft2tf.errors import FT2TFError
from ft2tf.media.subtitles import Caption, LazyCaptions
from ft2tf.units import FPS

MAX_CHANNELS = 8


@dataclass(frozen=True, eq=False)
class ClipData:
    """What the writers read. `Clip` adds the methods that call them."""

    frames: np.ndarray = field(repr=False)  # uint8 (T, H, W, 3) RGB, or (T, H, W, 4) with straight alpha
    audio: np.ndarray | None = field(default=None, repr=False)  # float32 (samples,) or (samples, channels), -1 to 1
    sample_rate: int | None = None
    captions: Sequence[Caption] = ()
    fps: int | Fraction = FPS
    has_explicit_size: bool = field(default=False, kw_only=True)  # if so, a GIF is not scaled down

    def __post_init__(self) -> None:
        if self.frames.dtype != np.uint8 or self.frames.ndim != 4 or self.frames.shape[3] not in (3, 4):
            raise FT2TFError(f"`frames` must be uint8 (T, H, W, 3 or 4), got {self.frames.dtype} {self.frames.shape}.")
        if (audio := self.audio) is None:
            return
        if audio.dtype.kind != "f" or not (audio.ndim == 1 or (audio.ndim == 2 and 0 < audio.shape[1] <= MAX_CHANNELS)):
            raise FT2TFError(
                f"`audio` must be float (samples,) or (samples, 1 to {MAX_CHANNELS}), got {audio.dtype} {audio.shape}."
            )
        if not self.sample_rate or self.sample_rate < 0:
            raise FT2TFError(f"`sample_rate` must be positive when `audio` is given, got {self.sample_rate}.")

    @property
    def duration(self) -> float:
        """In seconds."""
        return float(len(self.frames) / self.fps)

    @property
    def has_alpha(self) -> bool:
        return self.frames.shape[3] == 4

    @property
    def words(self) -> tuple[Caption, ...]:
        """The words of the captions, as they are written, each with its own interval."""
        return tuple(word for caption in self.captions for word in caption.words)


class Concatenator:
    """Keeps audio and captions synchronized with the frames across consecutive clips. The first sets the format."""

    def __init__(self, first: ClipData) -> None:
        self.frame_shape = first.frames.shape[1:]
        self.fps = first.fps
        self.sample_rate = None if first.audio is None else first.sample_rate
        self.channel_shape = () if first.audio is None else first.audio.shape[1:]
        self.frame_count = 0
        self._caption_groups: list[tuple[float, Sequence[Caption]]] = []  # each with its clip's start in seconds

    def add_clip(self, clip: ClipData) -> np.ndarray | None:
        """Advance past `clip`, and return its audio padded or trimmed to the duration of its frames."""
        _check_equal("size", self.frame_shape, clip.frames.shape[1:])
        _check_equal("frame rate", self.fps, clip.fps)
        if clip.audio is not None:
            _check_equal("sample rate", self.sample_rate, clip.sample_rate)
            _check_equal("channels (`audio.shape[1:]`)", self.channel_shape, clip.audio.shape[1:])
        start, self.frame_count = self.frame_count, self.frame_count + len(clip.frames)
        if isinstance(clip.captions, LazyCaptions) or clip.captions:
            self._caption_groups.append((float(start / self.fps), clip.captions))
        if self.sample_rate is None:
            return None
        sample_count = self.frame_count * self.sample_rate // self.fps - start * self.sample_rate // self.fps
        audio = np.zeros((sample_count, *self.channel_shape), np.float32)
        if clip.audio is not None:
            audio[: len(clip.audio)] = clip.audio[:sample_count]
        return audio

    def get_captions(self) -> Sequence[Caption]:
        """Return all captions, timed from the first clip. They are lazy if any clip's are."""
        groups = self._caption_groups
        captions = LazyCaptions(lambda: tuple(each.shift_times(start) for start, group in groups for each in group))
        return captions if any(isinstance(group, LazyCaptions) for _, group in groups) else tuple(captions)


def _check_equal(name: str, expected: object, actual: object) -> None:
    if actual != expected:
        raise FT2TFError(f"Joined clips must have the same {name}, got {expected} and then {actual}.")
