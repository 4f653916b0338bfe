"""Streaming clips into a video file."""

import math
from collections import deque
from collections.abc import Generator, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from fractions import Fraction
from itertools import chain
from pathlib import Path

import av
import numpy as np
from av.container import OutputContainer

from ft2tf.errors import FT2TFError
from ft2tf.media.clip_data import ClipData, Concatenator
from ft2tf.media.codecs import ALPHA_FORMATS, OPAQUE_FORMATS, ContainerFormat
from ft2tf.media.encoder import AudioEncoder, VideoEncoder
from ft2tf.media.gif import MAX_GIF_FPS, MAX_GIF_SIDE, write_gif
from ft2tf.media.output import AI_NOTICE, check_output, make_write_error, write_atomically
from ft2tf.media.subtitles import Caption
from ft2tf.units import FPS

VIDEO_SUFFIXES = (*OPAQUE_FORMATS, ".gif")
MAX_QUEUED_FRAMES = 50  # enough to keep the encoder busy while the next sentence is synthesized
MAX_QUEUED_BYTES = 160 * 2**20  # a second of 1080p


@dataclass(frozen=True)
class WriteResult:
    path: Path
    frame_count: int
    captions: Sequence[Caption]  # timed from the start of the file
    fps: int | Fraction = FPS

    @property
    def duration(self) -> float:
        """In seconds."""
        return float(self.frame_count / self.fps)


def check_video_format(path: str | Path, has_alpha: bool, fps: int | Fraction) -> None:
    """Refuse a video that the format named by the suffix of `path` cannot hold."""
    suffix = Path(path).suffix.lower()
    if has_alpha and suffix not in ALPHA_FORMATS:
        raise make_write_error(path, f"a transparent background needs {' or '.join(ALPHA_FORMATS)}")
    if suffix == ".gif" and fps > MAX_GIF_FPS:
        raise make_write_error(path, f"`fps` must be at most {MAX_GIF_FPS} for a GIF, got {float(fps):g}")


def write_video(clips: Iterable[ClipData], path: str | Path) -> WriteResult:
    """Concatenate `clips` into the format that the suffix of `path` names, atomically and in constant memory.

    A clip is encoded on another thread while the next is generated, so its arrays must not be reused.
    """
    path = check_output(path, suffixes=VIDEO_SUFFIXES)
    remaining = iter(clips)
    try:
        if (first := next((clip for clip in remaining if len(clip.frames)), None)) is None:
            raise FT2TFError("There are no frames to write.")
        check_video_format(path, first.has_alpha, first.fps)
        concatenator = Concatenator(first)
        clips = chain([first], (clip for clip in remaining if len(clip.frames)))
        if (suffix := path.suffix.lower()) == ".gif":
            max_side = max(first.frames.shape[1:3]) if first.has_explicit_size else MAX_GIF_SIDE
            write_gif(_iterate_frames(clips, concatenator), path, max_side, first.fps)
        else:
            container_format = (ALPHA_FORMATS if first.has_alpha else OPAQUE_FORMATS)[suffix]
            with open_output(path, container_format) as container:
                _encode_clips(clips, concatenator, container, container_format)
    finally:
        if isinstance(remaining, Generator):
            remaining.close()
    return WriteResult(path, concatenator.frame_count, concatenator.get_captions(), concatenator.fps)


@contextmanager
def open_output(path: str | Path, container_format: ContainerFormat) -> Iterator[OutputContainer]:
    """Yield a container that is marked as AI-generated, and replaces `path` only if the block succeeds."""
    with (
        write_atomically(path) as temporary,
        av.open(temporary, "w", container_format.name, container_options=container_format.options) as container,
    ):
        container.metadata["comment"] = AI_NOTICE
        yield container


def _iterate_frames(clips: Iterable[ClipData], concatenator: Concatenator) -> Iterator[np.ndarray]:
    for clip in clips:
        concatenator.add_clip(clip)
        yield from clip.frames


def _encode_clips(
    clips: Iterable[ClipData], concatenator: Concatenator, container: OutputContainer, codecs: ContainerFormat
) -> None:
    height, width, _ = concatenator.frame_shape
    sample_rate, channel_count = concatenator.sample_rate, math.prod(concatenator.channel_shape)
    video_encoder = VideoEncoder(container, width, height, concatenator.fps, codecs.video)
    audio_encoder = None if sample_rate is None else AudioEncoder(container, sample_rate, channel_count, codecs.audio)

    def encode_clip(clip: ClipData) -> None:
        audio = concatenator.add_clip(clip)
        video_encoder.write(clip.frames)
        if audio_encoder is not None and audio is not None:
            audio_encoder.write(audio)

    max_queued_frames = min(MAX_QUEUED_FRAMES, MAX_QUEUED_BYTES // math.prod(concatenator.frame_shape))
    queue: deque[tuple[Future[None], int]] = deque()
    executor = ThreadPoolExecutor(1, "ft2tf-encoder")
    try:
        for clip in clips:
            queue.append((executor.submit(encode_clip, clip), len(clip.frames)))
            while len(queue) > 1 and (queue[0][0].done() or sum(count for _, count in queue) > max_queued_frames):
                queue.popleft()[0].result()
        for future, _ in queue:
            future.result()
    finally:
        executor.shutdown(cancel_futures=True)
    video_encoder.finish()
    if audio_encoder is not None:
        audio_encoder.finish()
