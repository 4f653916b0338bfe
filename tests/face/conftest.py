import numpy as np
import pytest
from PIL import Image

from ft2tf.face.networks import load_face_networks
from ft2tf.hub import DEFAULT_DOWNLOAD_OPTIONS
from tests.measure import find_landmarks


@pytest.fixture(scope="session")
def networks():
    return load_face_networks(DEFAULT_DOWNLOAD_OPTIONS)


@pytest.fixture(scope="session")
def photo(portrait):
    return np.array(Image.open(portrait))


@pytest.fixture(scope="session")
def landmarks(photo):
    return find_landmarks(photo)


@pytest.fixture(scope="session")
def compose_scene():
    """Returns a function that pastes each (image, left, top, scale) onto a gray canvas."""

    def compose_scene(size, *placements):
        canvas = Image.new("RGB", size, "gray")
        for image, left, top, scale in placements:
            canvas.paste(Image.fromarray(image).resize((round(512 * scale), round(600 * scale))), (left, top))
        return np.array(canvas)

    return compose_scene
