from fractions import Fraction

import av
import numpy as np
import pytest
from PIL import Image


@pytest.fixture(scope="session")
def speaking_images(pipe, portrait):
    """Fifty frames, 240 by 280, of a person who speaks throughout."""
    photo = np.array(Image.open(portrait))[100:380, 140:380]
    text = "Father palmed a map of the park, far from home."
    return pipe(text, face=photo, voice=None, emotion="neutral", gestures=False).frames[4:54]


@pytest.fixture
def write_source(tmp_path):
    """Write RGB images with PyAV alone, without loss. `audio` is (samples, channels) at 48 kHz."""

    def write_file(images, *, rate=25, timestamps=None, audio=None, pix_fmt="yuv420p", codec="libx264", configure=None):
        path, time_base = tmp_path / "source.mov", Fraction(1, 30_000)
        with av.open(path, "w") as container:
            container.metadata.update(location="+48.8577+002.2950/", title="Private")
            height, width = images[0].shape[:2]
            options = {"qp": "0", "preset": "ultrafast"} if codec == "libx264" else {}
            video = container.add_stream(
                codec, rate, options, width=width, height=height, pix_fmt=pix_fmt, time_base=time_base
            )
            if configure:
                configure(video)
            if audio is not None:
                layout = {1: "mono", 2: "stereo", 6: "5.1"}[audio.shape[1]]
                stream = container.add_stream("pcm_s16le", 48_000, layout=layout)
                block = av.AudioFrame.from_ndarray(audio.astype(np.float32).reshape(1, -1), "flt", layout)
                block.sample_rate, block.pts = 48_000, 0
                container.mux(stream.encode(block) + stream.encode(None))
            for index, image in enumerate(images):
                frame = av.VideoFrame.from_ndarray(
                    np.ascontiguousarray(image), "rgba" if image.shape[2] == 4 else "rgb24"
                )
                frame.time_base = time_base
                frame.pts = round(index / rate / time_base) if timestamps is None else timestamps[index]
                container.mux(video.encode(frame))
            container.mux(video.encode(None))
        return path

    return write_file
