"""The alpha channel of a video."""

from collections.abc import Iterator
from pathlib import Path
from typing import cast

import av
import cv2
import numpy as np
from av.container import InputContainer

from ft2tf.media.container import get_frame_time, get_video_stream, open_media
from ft2tf.media.frame_converter import FrameConverter
from ft2tf.media.frame_rate import count_repeats

ALPHA_DECODERS = {"vp8": "libvpx", "vp9": "libvpx-vp9"}  # FFmpeg's own decoders ignore a WebM's alpha


class VideoAlpha:
    """Random access to the alpha of each of `read_frames(path)`. The file is read only as far as it is used."""

    def __init__(self, path: str | Path) -> None:
        self._frames = _read_alpha_frames(path)
        self._pngs: list[np.ndarray] = []

    def get_alpha(self, index: int) -> np.ndarray | None:
        """Return uint8 (H, W), or None if the frame is opaque."""
        while len(self._pngs) <= index and (png := next(self._frames, None)) is not None:
            self._pngs.append(png)
        if index >= len(self._pngs):
            return None
        alpha = np.asarray(cv2.imdecode(self._pngs[index], cv2.IMREAD_GRAYSCALE))
        return alpha if alpha.min() < 255 else None


def decode_with_alpha(container: InputContainer, stream: av.VideoStream) -> Iterator[av.VideoFrame]:
    """Like `container.decode(stream)`, but a WebM's frames keep their alpha."""
    if not _has_webm_alpha(stream):
        yield from container.decode(stream)
        return
    decoder = cast("av.VideoCodecContext", av.CodecContext.create(ALPHA_DECODERS[stream.cctx.name], "r"))
    for packet in container.demux(stream):
        yield from decoder.decode(packet)


def _has_webm_alpha(stream: av.VideoStream) -> bool:
    is_marked = any(key.lower() == "alpha_mode" and value == "1" for key, value in stream.metadata.items())
    return is_marked and stream.cctx.name in ALPHA_DECODERS


def _read_alpha_frames(path: str | Path) -> Iterator[np.ndarray]:
    """Yield each frame's alpha as a PNG. As a gray image, it is resized and rotated like the colors."""
    with open_media(path) as container:
        stream = cast("av.VideoStream", get_video_stream(container))
        frames, converter = decode_with_alpha(container, stream), None
        for frame, count in count_repeats((f, get_frame_time(f), f.duration * float(f.time_base)) for f in frames):
            if not (frame.format.has_palette or any(component.is_alpha for component in frame.format.components)):
                return
            converter = converter or FrameConverter(frame, float(stream.sample_aspect_ratio or 1))
            gray = np.asarray(cv2.merge([frame.to_ndarray(format="rgba")[..., 3]] * 3), np.uint8)
            alpha = converter(av.VideoFrame.from_ndarray(gray, format="rgb24"))[..., 0]
            yield from [cv2.imencode(".png", alpha)[1]] * count
