"""Writing a directory of results."""

import os
from pathlib import Path

import numpy as np
from PIL import Image

from ft2tf.errors import FT2TFError
from ft2tf.media.output import write_atomically
from ft2tf.media.source import escape_unprintable, expand_home


def check_output_directory(path: str | Path) -> Path:
    """Return `path` if it is a directory that can be written, or can be created. Nothing is created yet."""
    directory = expand_home(path)
    nearest = next(each for each in (directory.absolute(), *directory.absolute().parents) if os.path.lexists(each))
    if not (nearest.is_dir() and os.access(nearest, os.W_OK | os.X_OK)):
        raise FT2TFError(
            f"Cannot write into {escape_unprintable(path)}: it is a file, or read-only. Choose another directory."
        )
    return directory


def save_image(image: np.ndarray, path: Path) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with write_atomically(path) as temporary:
        Image.fromarray(image).save(temporary)


def save_text(text: str, path: Path) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with write_atomically(path) as temporary:
        temporary.write_text(text, "utf-8", "backslashreplace")
