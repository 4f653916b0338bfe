"""The options of one dub. Checking them loads no model."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TypedDict

import numpy as np

from ft2tf.errors import FT2TFError
from ft2tf.options import GenerationOptions
from ft2tf.speech.voice import DEFAULT_VOICE
from ft2tf.text.lexicon import LexiconSource


class DubKwargs(TypedDict, total=False):
    audio: str | Path | np.ndarray | None
    sample_rate: int | None
    text: str | None
    subtitles_file: str | Path | None
    start: float | None
    end: float | None
    face_index: int | None
    voice: str | Path
    language: str | None
    speed: float
    seed: int
    ssml: bool
    lexicon: LexiconSource | None
    codec: str | None
    label: str | None
    progress: Callable[[float], object] | None


@dataclass(frozen=True)
class DubOptions:
    audio: str | Path | np.ndarray | None = None
    sample_rate: int | None = None  # of `audio`, unless it is a file
    text: str | None = None
    subtitles_file: str | Path | None = None
    start: float | None = None  # seconds from the first frame
    end: float | None = None
    face_index: int | None = None  # counted from the left, in the span's first frame with a face
    voice: str | Path = DEFAULT_VOICE
    language: str | None = None
    speed: float = 1.0
    seed: int = 0
    ssml: bool = False  # whether `text` is SSML
    lexicon: LexiconSource | None = None
    codec: str | None = None  # by default, one that keeps the source's bit depth and alpha
    label: str | None = None  # drawn in a corner of every frame
    progress: Callable[[float], object] | None = None  # called after each frame, with the fraction written

    def __post_init__(self) -> None:
        given = [name for name in ("audio", "text", "subtitles_file") if getattr(self, name) is not None]
        if len(given) != 1:
            raise FT2TFError(
                f"Give exactly one of `audio`, `text` and `subtitles_file`, got {' and '.join(given) or 'none'}."
            )
        if not isinstance(self.text, str | None):
            raise TypeError(f"`text` must be a string, got {type(self.text).__name__}.")
        if not (isinstance(self.audio, str | Path | None) or hasattr(self.audio, "__array__")):
            raise TypeError(f"`audio` must be a path or an array, got {type(self.audio).__name__}.")
        if self.voice is None:
            raise FT2TFError("`voice` must name a voice, since a dub has audio; got None.")
        if not 0 <= (start := self.start or 0) < math.inf:
            raise FT2TFError(f"`start` must be 0 or more seconds, got {start}.")
        if self.end is not None and not self.end > start:
            raise FT2TFError(f"`end` must be after `start`, got {self.end} and {start}.")
        if self.ssml and self.text is None:
            raise FT2TFError("`ssml` applies only to `text`.")
        generation_options = self.generation_options
        if self.text is not None:
            generation_options.check_text(self.text)

    @cached_property
    def generation_options(self) -> GenerationOptions:
        """The source keeps its own upper face, so no emotion or gesture is added."""
        names = ("audio", "sample_rate", "voice", "language", "speed", "seed", "ssml", "lexicon")
        return GenerationOptions(**{name: getattr(self, name) for name in names}, emotion="neutral", gestures=False)

    def get_input_paths(self) -> list[str | Path]:
        return [*self.generation_options.get_input_paths(), *filter(None, [self.subtitles_file])]
