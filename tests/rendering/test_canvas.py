from dataclasses import replace

import numpy as np
import pytest

from ft2tf.rendering.canvas import Canvas, Warp
from ft2tf.rendering.grid import Grid


@pytest.mark.parametrize("channel_count", [3, 4])
def test_an_identity_warp_keeps_every_bit_pattern(pipe, portrait, channel_count):
    """A packed pixel is sampled as a float, and some pixels have the bits of a NaN or of a denormal number."""
    face = pipe.load_face(portrait)
    source = face.get_frame(0)
    values = np.array([0, 1, 127, 128, 191, 192, 255], np.uint8)
    image = np.random.default_rng(0).choice(values, (*source.image.shape[:2], channel_count))
    grid = Grid.from_image(image, 8)
    canvas = Canvas(replace(source, image=image, shape=face.rest), grid, reused=True)
    frames = np.zeros((1, *image.shape), np.uint8)
    canvas.draw_frames([Warp(grid.expand(-1), canvas.map_positions(grid.nodes), [])], frames)
    assert np.array_equal(frames[0], image)
