"""Video and audio encoding, with the color tags that every output shares."""

from fractions import Fraction
from typing import cast

import av
import cv2
import numpy as np
from av.container import OutputContainer
from av.video.reformatter import ChromaLocation, ColorPrimaries, ColorRange, Colorspace, ColorTrc, VideoReformatter

from ft2tf.media.audio import make_audio_frame
from ft2tf.media.codecs import AAC, FALLBACK_SAMPLE_RATE, H264, AudioCodec, VideoCodec
from ft2tf.media.size import crop_to_even

BT709_MATRIX = 1  # FFmpeg's AVCOL_SPC_BT709

_LUMA = np.array([0.2126, 0.7152, 0.0722])
_BLUE, _RED = (np.eye(3)[2] - _LUMA) / 1.8556, (np.eye(3)[0] - _LUMA) / 1.5748
# (3, 4): RGB and an offset, to limited-range BT.709 Y, Cb and Cr.
RGB_TO_YUV = np.column_stack([np.stack([_LUMA * 219, _BLUE * 224, _RED * 224]) / 255, [16, 128, 128]])


class VideoEncoder:
    """Adds a video stream to a container, and encodes frames into it."""

    def __init__(
        self, container: OutputContainer, width: int, height: int, fps: int | Fraction, codec: VideoCodec = H264
    ) -> None:
        self._container, self._pixel_format = container, codec.pixel_format
        width, height = width - width % 2, height - height % 2
        stream = container.add_stream(
            codec.name, fps, codec.options, pix_fmt=codec.pixel_format, width=width, height=height
        )
        self._stream = cast("av.VideoStream", stream)
        context = self._stream.cctx
        context.thread_count = 1  # the bytes depend on the thread count, and rendering needs the other cores
        context.colorspace = BT709_MATRIX
        context.color_primaries = ColorPrimaries.BT709
        context.color_trc = ColorTrc.BT709
        context.color_range = ColorRange.MPEG
        context.chroma_sample_location = ChromaLocation.CENTER
        self._reformatter = VideoReformatter()
        self._frame_count = 0

    def write(self, frames: np.ndarray) -> None:
        """Encode uint8 (T, H, W, 3) RGB, or (T, H, W, 4) RGBA if the codec has alpha."""
        for pixels in frames:
            frame = self._convert_frame(crop_to_even(pixels))
            frame.pts = self._frame_count
            self._frame_count += 1
            self._container.mux(self._stream.encode(frame))

    def _convert_frame(self, pixels: np.ndarray) -> av.VideoFrame:
        if self._pixel_format == "yuv420p":
            return av.VideoFrame.from_numpy_buffer(_convert_to_yuv420(pixels), format="yuv420p")
        frame = self._reformatter.reformat(
            av.VideoFrame.from_numpy_buffer(pixels, format="rgba"),
            format=self._pixel_format,
            dst_colorspace=Colorspace.ITU709,
            dst_color_range=ColorRange.MPEG,
            threads=1,
        )
        frame.color_primaries, frame.color_trc = ColorPrimaries.BT709, ColorTrc.BT709  # ProRes tags each frame
        return frame

    def finish(self) -> None:
        self._container.mux(self._stream.encode(None))


class AudioEncoder:
    """Adds an audio stream to a container, and encodes samples into it."""

    def __init__(
        self, container: OutputContainer, sample_rate: int, channel_count: int, codec: AudioCodec = AAC
    ) -> None:
        self._container = container
        self._sample_rate = sample_rate
        self._layout = codec.layouts[channel_count - 1]
        stream_rate = sample_rate if sample_rate in codec.sample_rates else FALLBACK_SAMPLE_RATE  # PyAV resamples
        stream = container.add_stream(
            codec.name, stream_rate, codec.options, layout=self._layout, bit_rate=codec.bit_rate * channel_count
        )
        self._stream = cast("av.AudioStream", stream)
        self._sample_count = 0

    def write(self, samples: np.ndarray) -> None:
        """Encode float32 (samples,) or (samples, channels)."""
        frame = make_audio_frame(np.nan_to_num(samples).clip(-1, 1), self._sample_rate, self._layout)
        frame.time_base = Fraction(1, self._sample_rate)
        frame.pts = self._sample_count
        self._sample_count += len(samples)
        self._container.mux(self._stream.encode(frame))

    def finish(self) -> None:
        self._container.mux(self._stream.encode(None))


def _convert_to_yuv420(rgb: np.ndarray) -> np.ndarray:
    """Return uint8 (H * 3 / 2, W): the Y, Cb and Cr planes. OpenCV's own conversion is BT.601, and swscale is slow."""
    height, width = rgb.shape[:2]
    planes = np.empty((height * 3 // 2, width), np.uint8)
    blue, red = planes[height:].reshape(2, height // 2, width // 2)
    yuv = cv2.transform(rgb, RGB_TO_YUV)
    cv2.extractChannel(yuv, 0, planes[:height])
    downsampled = cv2.resize(yuv, (width // 2, height // 2), interpolation=cv2.INTER_AREA)
    cv2.extractChannel(downsampled, 1, blue)
    cv2.extractChannel(downsampled, 2, red)
    return planes
