"""The demo's downloadable videos. Every frame carries the visible label."""

from collections.abc import Generator, Iterable
from pathlib import Path

from ft2tf.demo.limits import MAX_PRORES_SECONDS, MAX_VIDEO_SECONDS
from ft2tf.demo.storage import create_output_path
from ft2tf.errors import FT2TFError
from ft2tf.media.audio import read_audio
from ft2tf.media.clip import Clip
from ft2tf.media.container import open_media
from ft2tf.media.gif import write_gif
from ft2tf.media.label import AI_LABEL, draw_label
from ft2tf.media.video import read_frames
from ft2tf.media.writer import WriteResult, write_video
from ft2tf.units import get_sample_slice

PLAYBACK_RATE = 44_100  # Hz


def write_labeled_video(clips: Iterable[Clip], name: str) -> WriteResult:
    path = create_output_path(name)
    return write_video(_label_clips(clips, path.suffix), path)


def convert_for_playback(video: Path) -> Path:
    """Return a video that a browser plays: `video` itself, or an mp4 copy of a .mov file."""
    if video.suffix != ".mov":
        return video
    with open_media(video) as container:
        audio = read_audio(video, PLAYBACK_RATE) if container.streams.audio else None

    def read_clips() -> Generator[Clip]:
        for index, frame in enumerate(read_frames(video)):
            samples = get_sample_slice(index, index + 1, PLAYBACK_RATE)
            yield Clip(frame[None]) if audio is None else Clip(frame[None], audio[samples], PLAYBACK_RATE)

    return write_video(read_clips(), video.with_suffix(".mp4")).path


def convert_to_gif(video: Path) -> Path:
    gif = video.with_suffix(".gif")
    return gif if gif.exists() else write_gif(read_frames(video), gif)


def _label_clips(clips: Iterable[Clip], suffix: str) -> Generator[Clip]:
    seconds = 0.0
    for clip in clips:
        if (seconds := seconds + clip.duration) > MAX_VIDEO_SECONDS:
            raise FT2TFError(f"This takes over {MAX_VIDEO_SECONDS} seconds to say. Shorten the text.")
        if seconds > MAX_PRORES_SECONDS and suffix == ".mov" and clip.has_alpha:
            raise FT2TFError(f"A transparent MOV may last {MAX_PRORES_SECONDS} seconds in this demo. Choose WebM.")
        draw_label(clip.frames, AI_LABEL)
        yield clip
