import numpy as np
from PIL import Image, ImageSequence

from ft2tf.media.gif import write_gif


def test_a_gif_keeps_colors_and_frame_durations(tmp_path, quadrants, measure_color_error):
    frames = [quadrants + index // 2 for index in range(30)] + [~quadrants] * 30
    with Image.open(write_gif(iter(frames), tmp_path / "a.gif", max_side=48)) as gif:
        assert (gif.size, gif.info["loop"]) == ((48, 32), 0)
        assert b"AI-generated" in gif.info["comment"]
        for frame, image in zip(frames, ImageSequence.Iterator(gif), strict=True):
            assert image.info["duration"] == 40
            assert measure_color_error(np.array(image.convert("RGB")), frame) <= 8
