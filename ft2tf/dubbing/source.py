"""The video to dub, decoded at its own size, frame rate and bit depth."""

from collections.abc import Generator, Iterable, Iterator
from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path
from typing import cast

import av
import numpy as np
from av.container import InputContainer
from av.video.reformatter import ColorRange, Colorspace, VideoReformatter

from ft2tf.media.audio import MAX_STREAM_MINUTES
from ft2tf.media.clip_data import MAX_CHANNELS
from ft2tf.media.container import DAMAGED, check_duration, get_video_stream, open_container, open_media
from ft2tf.media.image import is_image
from ft2tf.media.planes import FramePlanes, get_orientation
from ft2tf.media.size import MAX_FRAME_PIXELS, check_size
from ft2tf.media.source import make_read_error
from ft2tf.media.video_alpha import decode_with_alpha
from ft2tf.units import FPS

INDEXED_FORMATS = {"mov", "matroska"}  # in which a seek lands on a key frame with an exact timestamp
MAX_BACKWARD_STEP = 1  # seconds; a larger step back is a timestamp reset, as where two streams were concatenated


@dataclass(frozen=True, eq=False)
class SourceFrame:
    frame: av.VideoFrame  # planar YUV, with `pts` counted from the first frame
    planes: FramePlanes
    time: float  # the middle of its display interval, or of the first 40 ms of a longer one
    interval: tuple[float, float]  # seconds


class SourceVideo:
    def __init__(self, path: str | Path) -> None:
        """Validate the file and read its properties. Only its first frame is decoded."""
        self.path = path
        if is_image(path):
            raise make_read_error(path, "it is a photo; give a video, or animate the photo with `say`")
        with open_media(path, MAX_STREAM_MINUTES) as container:
            if (stream := get_video_stream(container)) is None:
                raise make_read_error(path, "it has no video stream; give a video")
            if (first := next(decode_with_alpha(container, stream), None)) is None:
                raise make_read_error(path, DAMAGED)
            self.first_frame, self.codec_name = first, stream.cctx.name
            self.time_base = Fraction(stream.time_base.numerator, stream.time_base.denominator)
            rate = stream.guessed_rate or stream.average_rate or FPS
            self.frame_rate = Fraction(rate.numerator, rate.denominator)
            self._is_indexed = not INDEXED_FORMATS.isdisjoint(container.format.name.split(","))
            self.pixel_aspect = stream.sample_aspect_ratio or 1
            audio = container.streams.audio[0].cctx if container.streams.audio else None
            self.sample_rate, self.channel_count = (audio.sample_rate, audio.channels) if audio else (0, 0)
        check_size(path, first.width, first.height, MAX_FRAME_PIXELS)
        if self.channel_count > MAX_CHANNELS:
            raise make_read_error(path, f"it has {self.channel_count} audio channels; the limit is {MAX_CHANNELS}")
        self._orientation, self._origin = get_orientation(first), first.best_effort_timestamp or 0
        self._period = max(round(1 / (self.frame_rate * self.time_base)), 1)
        self.is_rgb = first.format.is_rgb or first.format.has_palette
        self.colorspace = Colorspace.ITU709 if self.is_rgb else first.colorspace
        self.color_range = ColorRange.MPEG if self.is_rgb else first.color_range
        self.duration = self._measure_duration()
        check_duration(path, self.duration, MAX_STREAM_MINUTES)

    def has_transparency(self) -> bool:
        """Whether any pixel of the first frame is not opaque."""
        has_alpha = any(component.is_alpha for component in self.first_frame.format.components)
        return has_alpha and not np.all(self.first_frame.to_ndarray(format="rgba")[..., 3] == 255)

    def read_frames(self, pixel_format: str, start: float = 0) -> Generator[SourceFrame]:
        """Yield the frames that are displayed from `start` on, all at the size of the first."""
        reformatter, first = VideoReformatter(), self.first_frame
        with open_container(self.path) as container:
            for frame, pts, duration in self._repair_timestamps(self._decode_frames(container, start)):
                begin, end = (float(each * self.time_base) for each in (pts, pts + duration))
                if end <= start:
                    continue
                frame = reformatter.reformat(
                    frame,
                    first.width,
                    first.height,
                    pixel_format,
                    dst_colorspace=Colorspace.ITU709 if self.is_rgb else None,
                    src_color_range=frame.color_range,
                    dst_color_range=self.color_range,
                    threads=1,
                )
                frame.pts, frame.duration, frame.time_base = pts, duration, self.time_base
                frame.colorspace, frame.color_range = self.colorspace, self.color_range
                frame.make_writable()  # the decoder predicts later frames from its own copy
                planes = FramePlanes(frame, self._orientation, float(self.pixel_aspect))
                yield SourceFrame(frame, planes, begin + min(end - begin, 1 / FPS) / 2, (begin, end))

    def _decode_frames(self, container: InputContainer, start: float) -> Iterator[av.VideoFrame]:
        stream = cast("av.VideoStream", get_video_stream(container))
        if start > MAX_BACKWARD_STEP and self._is_indexed:
            # Early, since frames that are displayed before a key frame may depend on the one before it.
            container.seek(self._origin + int((start - MAX_BACKWARD_STEP) / self.time_base), stream=stream)
        return decode_with_alpha(container, stream)

    def _repair_timestamps(self, frames: Iterable[av.VideoFrame]) -> Iterator[tuple[av.VideoFrame, int, int]]:
        """Yield each frame with an increasing timestamp and a duration. Valid timestamps are only shifted."""
        origin, previous, end = self._origin, -1, 0
        for frame in frames:
            if (timestamp := frame.best_effort_timestamp) is None:
                timestamp = origin + end
            elif (previous - timestamp + origin) * self.time_base > MAX_BACKWARD_STEP:
                origin = timestamp - end
            previous, duration = max(timestamp - origin, previous + 1), frame.duration or self._period
            end = previous + duration
            yield frame, previous, duration

    def _measure_duration(self) -> float:
        """A header may have no duration, or that of a longer audio track."""
        end = total = 0
        with open_container(self.path) as container:
            for packet in container.demux(cast("av.VideoStream", get_video_stream(container))):
                if packet.size and not packet.is_discard:
                    duration = packet.duration or self._period
                    total += packet.duration or (self._period if packet.pts is None else 0)
                    end = max(end, (packet.pts or 0) + duration - self._origin)
        return float((end if self._is_indexed else max(end, total)) * self.time_base)
