"""The containers that videos are written in, and the codec settings for each."""

from dataclasses import dataclass, replace


@dataclass(frozen=True)
class VideoCodec:
    name: str
    pixel_format: str
    options: dict[str, str]


@dataclass(frozen=True)
class AudioCodec:
    name: str
    options: dict[str, str]
    bit_rate: int  # per channel
    sample_rates: tuple[int, ...]  # any other is resampled to FALLBACK_SAMPLE_RATE
    layouts: tuple[str, ...]  # by channel count


@dataclass(frozen=True)
class ContainerFormat:
    name: str
    options: dict[str, str]
    video: VideoCodec
    audio: AudioCodec


FALLBACK_SAMPLE_RATE = 48_000

# A constant quantizer needs no look-ahead. It costs two thirds of the time of crf 18, in a smaller file.
# Finer key frames (ipratio) keep a photo sharp, since everything that does not move is copied from them.
# With sub-pixel motion, ultrafast gives superfast's size and PSNR at this quantizer. It has no B-frames.
X264_OPTIONS = {"preset": "ultrafast", "qp": "17", "x264-params": "subme=1:ipratio=2"}
H264 = VideoCodec("libx264", "yuv420p", X264_OPTIONS)
VP9_OPTIONS = {"deadline": "realtime", "cpu-used": "8", "crf": "14", "b": "0", "lag-in-frames": "0", "g": "250"}
VP9 = VideoCodec("libvpx-vp9", "yuv420p", VP9_OPTIONS)
PRORES_4444 = VideoCodec("prores_aw", "yuva444p10le", {"profile": "4", "vendor": "apl0"})

AAC = AudioCodec(
    "aac",
    {"aac_coder": "fast"},  # a third of the default's time, and as accurate at this bit rate
    96_000,
    (7350, 8000, 11025, 12000, 16000, 22050, 24000, 32000, 44100, 48000, 64000, 88200, 96000),
    ("mono", "stereo", "3.0", "4.0", "5.0", "5.1", "6.1(back)", "7.1"),
)
OPUS = AudioCodec("libopus", {}, 80_000, (), ("mono", "stereo", "3.0", "quad", "5.0", "5.1", "6.1", "7.1"))
PCM = replace(AAC, name="pcm_s16le", options={}, bit_rate=0)

_BITEXACT = {"fflags": "+bitexact"}  # leaves out FFmpeg's version tag and random identifiers
_FASTSTART = _BITEXACT | {"movflags": "+faststart"}
OPAQUE_FORMATS = {
    ".mp4": ContainerFormat("mp4", _FASTSTART, H264, AAC),
    ".webm": ContainerFormat("webm", _BITEXACT, VP9, OPUS),
    ".mov": ContainerFormat("mov", _FASTSTART, H264, AAC),
}
ALPHA_FORMATS = {
    ".webm": ContainerFormat("webm", _BITEXACT, replace(VP9, pixel_format="yuva420p"), OPUS),
    ".mov": ContainerFormat("mov", _BITEXACT, PRORES_4444, PCM),
}
