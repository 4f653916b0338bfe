"""A video segment with its audio and captions."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from ft2tf.errors import FT2TFError
from ft2tf.media.clip_data import ClipData, Concatenator
from ft2tf.media.moviepy_export import convert_to_moviepy
from ft2tf.media.output import check_output
from ft2tf.media.subtitles import SUBTITLE_SUFFIXES, write_subtitles
from ft2tf.media.writer import VIDEO_SUFFIXES, write_video

if TYPE_CHECKING:
    from moviepy import VideoClip


@dataclass(frozen=True, eq=False)
class Clip(ClipData):
    inputs: frozenset[Path] = frozenset()  # the source files, which `save` must not overwrite

    def save(self, path: str | Path) -> Path:
        """Write a video (.mp4, .webm, .mov), a silent animation (.gif) or subtitles (.srt, .vtt)."""
        path = check_output(path, self.inputs, VIDEO_SUFFIXES + SUBTITLE_SUFFIXES)
        if path.suffix.lower() in SUBTITLE_SUFFIXES:
            return write_subtitles(self.captions, path)
        return write_video([self], path).path

    def to_moviepy(self) -> VideoClip:
        """Return the frames and audio as a moviepy clip. Requires the `moviepy` extra."""
        return convert_to_moviepy(self)

    @classmethod
    def join(cls, clips: Iterable[Clip]) -> Clip:
        """Concatenate `clips`."""
        clips = list(clips)
        if not clips:
            raise FT2TFError("`clips` must hold at least one clip.")
        concatenator = Concatenator(clips[0])
        blocks = [block for clip in clips if (block := concatenator.add_clip(clip)) is not None]
        frames = np.concatenate([clip.frames for clip in clips])
        audio = np.concatenate(blocks) if blocks else None
        inputs = frozenset(path for clip in clips for path in clip.inputs)
        return replace(clips[0], frames=frames, audio=audio, captions=concatenator.get_captions(), inputs=inputs)
