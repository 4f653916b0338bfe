"""Opening a video or audio file that is local, complete and within the limits."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import av
from av.container import InputContainer
from av.stream import Disposition

from ft2tf.media.size import MAX_FRAME_PIXELS, check_size
from ft2tf.media.source import check_input, make_read_error
from ft2tf.units import MAX_MINUTES

END_TOLERANCE = 0.5  # seconds by which a complete file's packets may end before the duration in its header
DAMAGED = "the file is damaged or truncated; copy or export it again"

# Formats that hold their own data. Playlists (hls, concat, sdp) and image sequences are left out.
FORMATS = (
    "mov,matroska,avi,mpeg,mpegts,mpegvideo,flv,asf,ogg,mxf,dv,nut,ivf,yuv4mpegpipe,h264,hevc,m4v,gif,apng,webp_anim,"
    "wav,w64,mp3,flac,aac,ac3,eac3,aiff,caf,amr,au,wv,nistsphere"
)
OPTIONS = {
    "format_whitelist": FORMATS,
    "protocol_whitelist": "none",  # FFmpeg receives an open file, and may open nothing itself
}


@contextmanager
def open_media(path: str | Path, max_minutes: int = MAX_MINUTES) -> Iterator[InputContainer]:
    """Open a file for decoding. FFmpeg's errors inside the block become one line that names it."""
    with open_container(path) as container:
        _check_complete(path, container, max_minutes)
    with open_container(path) as container:
        yield container


def get_video_stream(container: InputContainer) -> av.VideoStream | None:
    """Return the first video stream that is not cover art."""
    return next((s for s in container.streams.video if not s.disposition & Disposition.attached_pic), None)


def get_frame_time(frame: av.VideoFrame) -> float | None:
    """Return the frame's presentation time in seconds, or None if it has no timestamp."""
    timestamp = frame.best_effort_timestamp
    return None if timestamp is None else timestamp * float(frame.time_base)


def read_video_start_time(path: str | Path) -> float | None:
    """Return the presentation time of the first video frame that decodes, if there is one."""
    with open_container(path) as container:
        stream = get_video_stream(container)
        frame = None if stream is None or stream.cctx is None else next(container.decode(stream), None)
        return None if frame is None else get_frame_time(frame)


def check_duration(path: str | Path, seconds: float, max_minutes: int = MAX_MINUTES) -> None:
    if seconds > max_minutes * 60 + END_TOLERANCE:
        raise make_read_error(path, f"it is longer than the limit of {max_minutes} minutes; cut it into parts")


@contextmanager
def open_container(path: str | Path) -> Iterator[InputContainer]:
    with check_input(path).open("rb", buffering=0) as file:
        try:
            container = av.open(file, "r", container_options=OPTIONS)
        except (av.FFmpegError, OSError) as error:
            raise make_read_error(path, "it is damaged, or not in a supported format; export it again") from error
        try:
            with container:
                yield container
        except av.error.DecoderNotFoundError as error:
            raise make_read_error(path, "its codec is not supported; export it as H.264 and AAC") from error
        except (av.FFmpegError, OSError) as error:
            raise make_read_error(path, DAMAGED) from error


def _check_complete(path: str | Path, container: InputContainer, max_minutes: int) -> None:
    """Reject a file that is too large, too long or truncated, without decoding it."""
    video = get_video_stream(container)
    if video is not None and video.cctx is not None and video.cctx.width:
        check_size(path, video.cctx.width, video.cctx.height, MAX_FRAME_PIXELS)
    # The other estimation methods are unreliable, and a browser's recording has no duration in its header.
    duration = (container.duration or 0) / av.time_base if container.duration_estimation_method == "stream" else 0
    check_duration(path, duration, max_minutes)
    if _scan_end_time(path, container, max_minutes) < duration - END_TOLERANCE:
        raise make_read_error(path, DAMAGED)
    if any(_is_index_past_end(stream, container.size or 0) for stream in container.streams):
        raise make_read_error(path, DAMAGED)


def _scan_end_time(path: str | Path, container: InputContainer, max_minutes: int) -> float:
    start = end = (container.start_time or 0) / av.time_base
    video, is_last_frame_corrupt = get_video_stream(container), False
    for packet in container.demux():
        if packet.size and packet.stream is video:
            is_last_frame_corrupt = packet.is_corrupt
        if packet.pts is not None:
            end = max(end, (packet.pts + (packet.duration or 0)) * float(packet.time_base))
            check_duration(path, end - start, max_minutes)
    if is_last_frame_corrupt:
        raise make_read_error(path, DAMAGED)
    return end - min(start, 0)


def _is_index_past_end(stream: av.stream.Stream, file_size: int) -> bool:
    entries = stream.index_entries
    return len(entries) > 0 and entries[-1].pos + entries[-1].size > file_size
