"""Conversion to moviepy. Its own array clips repeat or drop frames, and play mono audio at half speed."""

import math
from typing import TYPE_CHECKING

import numpy as np

from ft2tf.errors import FT2TFError
from ft2tf.media.clip_data import ClipData, Concatenator

if TYPE_CHECKING:
    from moviepy import VideoClip

INDEX_EPSILON = 1e-6  # frames; `index / fps * fps` can be slightly less than `index`


def convert_to_moviepy(clip: ClipData) -> VideoClip:
    """Return a clip that shares `clip.frames`. Mono becomes two equal channels, which moviepy's mixing requires."""
    try:
        from moviepy import AudioClip, VideoClip
    except ImportError as error:
        raise FT2TFError(
            "`to_moviepy` requires moviepy 2.2.1 or later. Install it without its Pillow pin: "
            'pip install --no-deps moviepy && pip install "decorator<6" imageio imageio-ffmpeg proglog python-dotenv'
        ) from error
    from scipy.interpolate import make_interp_spline  # slow to import

    if not len(clip.frames):
        raise FT2TFError("`to_moviepy` requires at least one frame.")

    fps, duration = float(clip.fps), clip.duration

    def get_frame(time: float) -> np.ndarray:
        return clip.frames[np.clip(int(time * fps + INDEX_EPSILON), 0, len(clip.frames) - 1)]

    while int(duration * fps) < len(clip.frames):  # moviepy's frame count
        duration = math.nextafter(duration, math.inf)
    video = VideoClip(lambda time: get_frame(time)[..., :3], duration=duration).with_fps(fps)
    if clip.has_alpha:
        video = video.with_mask(VideoClip(lambda time: get_frame(time)[..., 3] / 255, is_mask=True, duration=duration))
    if (audio := Concatenator(clip).add_clip(clip)) is None or clip.sample_rate is None:
        return video
    audio = np.column_stack([audio, audio] if audio.size == len(audio) else [audio])
    # moviepy resamples by evaluating the clip at the output's sample times, where the nearest sample would alias.
    spline = make_interp_spline(np.arange(len(audio)) / clip.sample_rate, np.nan_to_num(audio))
    end = spline.t[-1]

    def get_samples(times: float | np.ndarray) -> np.ndarray:
        is_inside = np.abs(np.asarray(times) - end / 2) <= duration / 2  # within half a sample of the audio
        return spline(np.clip(times, 0, end)) * is_inside[..., None]

    return video.with_audio(AudioClip(get_samples, duration, clip.sample_rate))
