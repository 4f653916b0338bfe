"""Builders for the files that the media tests read."""

from fractions import Fraction

import av
import numpy as np
import pytest


@pytest.fixture
def quadrants():
    """A 96x64 image whose corners differ, so that any rotation or flip is detected."""
    colors = np.array([[(200, 40, 40), (40, 180, 60)], [(50, 60, 200), (224, 172, 140)]], np.uint8)
    return colors.repeat(32, axis=0).repeat(48, axis=1)


@pytest.fixture
def measure_color_error():
    """Return the largest difference between two images at the centers of their quadrants."""

    def get_centers(image):
        height, width = image.shape[:2]
        return image[height // 4 :: height // 2, width // 4 :: width // 2].astype(int)

    return lambda first, second: np.abs(get_centers(first) - get_centers(second)).max()


@pytest.fixture
def make_media(tmp_path):
    """Write a file with PyAV alone. `times` and `audio_start` are in seconds; `audio` is (channels, samples)."""

    def write_media(
        name, frames=(), *, codec="libx264", pix_fmt="yuv420p", fps=25, times=None, configure=None,
        audio=None, audio_codec="aac", rate=48_000, audio_start=0, options=None,
    ):  # fmt: skip
        path = tmp_path / name
        frames = [av.VideoFrame.from_ndarray(f) if isinstance(f, np.ndarray) else f for f in frames]
        time_base = 1 / Fraction(fps) if times is None else Fraction(1, 1000)
        packets = []
        with av.open(path, "w", container_options=options) as container:
            if frames:
                size = {"width": frames[0].width, "height": frames[0].height}
                video = container.add_stream(codec, fps, pix_fmt=pix_fmt, time_base=time_base, thread_count=1, **size)
                if configure:
                    configure(video)
            if audio is not None:
                layout = {1: "mono", 2: "stereo", 6: "5.1"}[len(audio)]
                audio_stream = container.add_stream(audio_codec, rate, layout=layout)
                block = av.AudioFrame.from_ndarray(np.ascontiguousarray(audio, np.float32), "fltp", layout)
                block.sample_rate, block.time_base, block.pts = rate, Fraction(1, rate), round(audio_start * rate)
                packets += audio_stream.encode(block) + audio_stream.encode(None)
            for index, frame in enumerate(frames):
                frame.time_base, frame.pts = time_base, index if times is None else round(times[index] * 1000)
                packets += video.encode(frame)
            container.mux(packets + (video.encode(None) if frames else []))
        return path

    return write_media
