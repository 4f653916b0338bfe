"""The options of one video. Checking them loads no model."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property
from itertools import pairwise
from numbers import Integral
from pathlib import Path
from typing import TypedDict

import numpy as np

from ft2tf.errors import FT2TFError
from ft2tf.media.frame_options import (
    Background,
    FrameRate,
    Size,
    is_transparent,
    parse_fps,
    parse_size,
    read_background,
)
from ft2tf.media.output import check_output
from ft2tf.media.pcm import AudioSource, check_audio_source
from ft2tf.media.subtitles import SUBTITLE_SUFFIXES
from ft2tf.media.writer import VIDEO_SUFFIXES, check_video_format
from ft2tf.model.presets import EMOTIONS
from ft2tf.speech.script import ScriptReader
from ft2tf.speech.voice import DEFAULT_VOICE, check_voice
from ft2tf.text.espeak import check_language
from ft2tf.text.lexicon import Lexicon, LexiconSource
from ft2tf.units import FPS, SPEED_RANGE

MAX_TEXT_LENGTH = 200_000  # characters, about four hours of speech
MAX_EMOTION_STRENGTH = 1.5
EMPTY_TEXT_MESSAGE = "`text` has no words to say. Type a sentence."

type Text = str | Iterable[str] | None


class GenerationKwargs(TypedDict, total=False):
    voice: str | Path | None
    audio: AudioSource | None
    sample_rate: int | None
    language: str | None
    emotion: str | None
    emotion_strength: float
    speed: float
    seed: int
    gestures: bool
    ssml: bool
    lexicon: LexiconSource | Lexicon | None
    size: Size | None
    fps: FrameRate
    background: Background | None


@dataclass(frozen=True)
class GenerationOptions:
    voice: str | Path | None = DEFAULT_VOICE  # a Piper voice's name or file; None for no audio
    audio: AudioSource | None = None  # speech, which replaces the voice
    sample_rate: int | None = None  # of `audio`, unless it is a file
    language: str | None = None  # by default the voice's or the audio's, or American English
    emotion: str | None = None  # by default, predicted from the text
    speed: float = 1.0
    seed: int = 0
    gestures: bool = True  # whether a photo blinks and moves its head
    emotion_strength: float = 1.0  # scales the expression; 0 is neutral
    ssml: bool = False  # whether the text is SSML
    lexicon: LexiconSource | Lexicon | None = None  # a table's file, or words with their respellings or /IPA/
    size: Size | None = None  # by default, the face's image's
    fps: FrameRate = FPS
    background: Background | None = None  # a color, an image or "transparent"; by default, the face's own

    def __post_init__(self) -> None:
        if self.emotion is not None and self.emotion not in EMOTIONS:
            raise FT2TFError(f"`emotion` must be one of {', '.join(EMOTIONS)}, got {self.emotion!r}.")
        if not 0 <= self.emotion_strength <= MAX_EMOTION_STRENGTH:
            raise FT2TFError(
                f"`emotion_strength` must be between 0 and {MAX_EMOTION_STRENGTH}, got {self.emotion_strength}."
            )
        if not SPEED_RANGE[0] <= self.speed <= SPEED_RANGE[1]:
            raise FT2TFError(f"`speed` must be between {SPEED_RANGE[0]} and {SPEED_RANGE[1]}, got {self.speed}.")
        if not isinstance(self.seed, Integral) or self.seed < 0:
            raise FT2TFError(f"`seed` must be a non-negative integer, got {self.seed!r}.")
        if self.voice is not None:
            check_voice(str(self.voice))
        check_language(self.language or "en")
        if self.audio is None and self.sample_rate is not None:
            raise FT2TFError(f"`sample_rate` describes `audio`, which is not given; got {self.sample_rate!r}.")
        if self.audio is not None:
            check_audio_source(self.audio, self.sample_rate)
            if self.speed != 1:
                raise FT2TFError(f"`speed` must be 1 with `audio`, which sets its own pace, got {self.speed}.")
            if self.ssml:
                raise FT2TFError("`ssml` cannot be used with `audio`, which sets its own pauses and pronunciation.")
        _ = self.frame_size, self.frame_rate, self.background_image, self.script_reader  # each checks its option

    @property
    def frame_size(self) -> tuple[int, int] | None:
        return None if self.size is None else parse_size(self.size)

    @cached_property
    def frame_rate(self) -> int | Fraction:
        return parse_fps(self.fps)

    @cached_property
    def background_image(self) -> np.ndarray | None:
        return None if self.background is None else read_background(self.background)

    @cached_property
    def script_reader(self) -> ScriptReader:
        lexicon = self.lexicon if isinstance(self.lexicon, Lexicon | None) else Lexicon(self.lexicon)
        return ScriptReader(self.ssml, lexicon)

    def get_input_paths(self) -> list[str | Path]:
        """Return the options that may name files, which no output may replace."""
        sources = (self.audio, self.background, self.lexicon, self.voice)
        return [source for source in sources if isinstance(source, str | Path)]

    def check_outputs(self, path: str | Path, subtitles: str | Path | None, inputs: Iterable[str | Path]) -> None:
        """Refuse paths that cannot be written, cannot hold this video, or would replace an input."""
        inputs = [*inputs, *self.get_input_paths()]
        check_output(path, inputs, VIDEO_SUFFIXES)
        check_video_format(path, is_transparent(self.background), self.frame_rate)
        if subtitles is not None:
            check_output(subtitles, inputs, SUBTITLE_SUFFIXES)

    def check_text(self, text: Text) -> None:
        """Refuse a text that is too long, ambiguous or has nothing to say. An iterator is not read."""
        if isinstance(text, Collection) and not isinstance(text, str):
            _check_word_boundaries(text)
        if not isinstance(text, str | None):
            return
        if text and len(text) > MAX_TEXT_LENGTH:
            raise FT2TFError(f"`text` has {len(text):,} characters; the limit is {MAX_TEXT_LENGTH:,}. Split it.")
        has_text = bool(text and text.strip())
        utterances = self.script_reader.read_utterances(text or "", self.language or "en", self.speed)
        if (has_text or self.audio is None) and next(utterances, None) is None:
            raise FT2TFError(EMPTY_TEXT_MESSAGE)


def _check_word_boundaries(items: Collection[str]) -> None:
    """A list could hold sentences, which need a space between them, or fragments, which must not get one."""
    for before, after in pairwise(str(item) for item in items if item and isinstance(item, str)):
        if not (before[-1].isspace() or after[0].isspace()):
            raise FT2TFError(
                f"`text` is a {type(items).__name__} whose items {before[-20:]!r} and {after[:20]!r} would run "
                'together. Pass " ".join(text) for sentences, or iter(text) for fragments of words.'
            )
