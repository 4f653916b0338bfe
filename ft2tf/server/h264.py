"""aiortc's H.264 encoder with a faster preset. Its own takes six times the CPU time, for the same PSNR."""

from collections.abc import Iterator
from fractions import Fraction

import av
from aiortc import RTCRtpTransceiver
from aiortc.codecs.h264 import H264Encoder

from ft2tf.units import FPS

OPTIONS = {"preset": "ultrafast", "tune": "zerolatency", "level": "31", "x264-params": "subme=1:deblock=0,0"}
MAX_BIT_RATE_CHANGE = 0.1  # beyond this, aiortc would replace the context with one of its own


class FastH264Encoder(H264Encoder):
    """The receiver's key frame requests and bit rate estimates still apply. The frame size must not change."""

    def _encode_frame(self, frame: av.VideoFrame, *, force_keyframe: bool, target_bitrate: int) -> Iterator[bytes]:
        bit_rate = self.codec and self.codec.bit_rate
        if not bit_rate or abs(target_bitrate - bit_rate) / bit_rate > MAX_BIT_RATE_CHANGE:
            self.codec = context = av.CodecContext.create("libx264", "w")
            context.width, context.height, context.pix_fmt = frame.width, frame.height, "yuv420p"
            context.framerate, context.time_base = Fraction(FPS), Fraction(1, FPS)
            context.bit_rate, context.thread_count, context.options = target_bitrate, 1, dict(OPTIONS)
        return super()._encode_frame(frame, force_keyframe=force_keyframe, target_bitrate=target_bitrate)


def install_fast_encoder(transceiver: RTCRtpTransceiver) -> None:
    """Use FastH264Encoder if H.264 was negotiated. aiortc has no option for an encoder's settings."""
    if [codec.mimeType for codec in transceiver._codecs[:1]] == ["video/H264"]:
        vars(transceiver.sender)["_RTCRtpSender__encoder"] = FastH264Encoder()
