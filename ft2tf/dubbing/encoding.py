"""Encoding a dub with the source's timestamps, orientation and color tags."""

import os
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import cast

import av
from av.container import OutputContainer
from av.video.frame import PictureType

from ft2tf.dubbing.soundtrack import Soundtrack
from ft2tf.dubbing.source import SourceVideo
from ft2tf.errors import FT2TFError
from ft2tf.media import codecs
from ft2tf.media.codecs import ALPHA_FORMATS, OPAQUE_FORMATS, ContainerFormat, VideoCodec
from ft2tf.media.encoder import AudioEncoder
from ft2tf.media.planes import get_display_matrix
from ft2tf.media.writer import open_output

MAX_THREADS = 8  # each holds frames

# Without B-frames, each frame's duration in the file is its own. `a53cc` would copy the old speech's captions.
_X264_OPTIONS = {"preset": "ultrafast", "x264-params": "subme=1", "a53cc": "0"}
_X265_OPTIONS = {"preset": "ultrafast", "qp": "17", "x265-params": "log-level=none:bframes=0:info=0"}
_AAC = replace(codecs.AAC, bit_rate=128_000)
_PCM = replace(codecs.PCM, name="pcm_s24le")
CODECS = {  # each with its suffixes and its audio
    "h264": (VideoCodec("libx264", "yuv420p", _X264_OPTIONS | {"qp": "17"}), (".mp4", ".mov"), _AAC),
    "hevc": (VideoCodec("libx265", "yuv420p10le", _X265_OPTIONS), (".mp4", ".mov"), _AAC),
    "prores": (VideoCodec("prores_aw", "yuv422p10le", {"profile": "3", "vendor": "apl0"}), (".mov",), _PCM),
    "lossless": (VideoCodec("libx264", "yuv444p", _X264_OPTIONS | {"qp": "0"}), (".mp4", ".mov"), _PCM),
    "vp9": (codecs.VP9, (".webm",), codecs.OPUS),
}


def select_format(source: SourceVideo, path: Path, name: str | None) -> ContainerFormat:
    """Return the format for the codec `name`; by default, one that keeps the source's alpha and bit depth."""
    suffix, first = path.suffix.lower(), source.first_frame
    is_deep, has_alpha = first.format.components[0].bits > 8, source.has_transparency()
    if name is None:
        if has_alpha and suffix not in ALPHA_FORMATS:
            raise FT2TFError("The video has transparency. Write .mov or .webm to keep it, or set `codec` to drop it.")
        is_prores = suffix == ".mov" and (has_alpha or source.codec_name == "prores")
        name = "prores" if is_prores else "vp9" if suffix == ".webm" else "hevc" if is_deep else "h264"
    if name not in CODECS:
        raise FT2TFError(f"`codec` must be one of {', '.join(CODECS)}, got {name!r}.")
    video, suffixes, audio = CODECS[name]
    if suffix not in suffixes:
        raise FT2TFError(f"`codec` {name} needs a {' or '.join(suffixes)} file, got {suffix}.")
    if has_alpha and name in ("prores", "vp9"):
        video = ALPHA_FORMATS[suffix].video
    if name == "lossless":
        is_halved = first.format.chroma_width(first.width) < first.width, first.format.chroma_height(2) < 2
        video = replace(video, pixel_format=f"yuv{(444, 422, 420)[sum(is_halved)]}p{'10le' if is_deep else ''}")
    if first.width % 2 or first.height % 2:  # subsampled chroma needs even sides
        video = replace(video, pixel_format=video.pixel_format.replace("420", "444").replace("422", "444"))
        if name == "prores":  # the faster encoder refuses an odd width
            video = replace(video, name="prores_ks", options=codecs.PRORES_4444.options)
    return replace(OPAQUE_FORMATS[suffix], video=video, audio=audio)


def write_dub(
    path: Path, output_format: ContainerFormat, source: SourceVideo, frames: Iterable[av.VideoFrame], audio: Soundtrack
) -> int:
    """Write the file atomically, and return its frame count. None of the source's tags is copied."""
    with open_output(path, output_format) as container:
        video = _add_video_stream(container, source, output_format.video)
        audio_encoder = AudioEncoder(container, audio.sample_rate, audio.channel_count, output_format.audio)
        blocks, sample_count, frame_count = audio.generate_blocks(), 0, 0
        for frame in frames:
            while sample_count <= (frame.time or 0) * audio.sample_rate and (block := next(blocks, None)) is not None:
                audio_encoder.write(block)
                sample_count += len(block)
            frame.pict_type = PictureType.NONE  # or the encoder would repeat the source's frame types
            container.mux(video.encode(frame))
            frame_count += 1
        container.mux(video.encode(None))
        for block in blocks:
            audio_encoder.write(block)
        audio_encoder.finish()
    return frame_count


def _add_video_stream(container: OutputContainer, source: SourceVideo, codec: VideoCodec) -> av.VideoStream:
    first = source.first_frame
    options = codec.options | ({"flags": "+ildct"} if first.interlaced_frame else {})
    stream = cast("av.VideoStream", container.add_stream(codec.name, source.frame_rate, options))
    context = stream.cctx
    context.width, context.height, context.pix_fmt = first.width, first.height, codec.pixel_format
    context.time_base = stream.time_base = source.time_base
    context.sample_aspect_ratio = source.pixel_aspect
    context.colorspace, context.color_range = source.colorspace, source.color_range
    context.color_primaries, context.color_trc = first.color_primaries, first.color_trc
    context.chroma_sample_location = first.chroma_location
    context.thread_type, context.thread_count = "FRAME", min(os.process_cpu_count() or 1, MAX_THREADS)
    if codec.name == "libx265":
        context.codec_tag = "hvc1"  # Apple's players refuse the default tag
    if (matrix := get_display_matrix(first)) is not None:
        stream.set_display_matrix(matrix.ravel().tolist())
    return stream
