"""Validation of input paths, before any decoder opens them."""

import os
import re
import stat
from pathlib import Path

from ft2tf.errors import FT2TFError

URL = re.compile(r"[a-z][a-z0-9+.-]+://", re.IGNORECASE)


def escape_unprintable(name: object) -> str:
    """Return a file's name in a form that keeps a message on one line."""
    return "".join(char if char.isprintable() else repr(char)[1:-1] for char in str(name))


def expand_home(path: str | Path) -> Path:
    return Path(os.path.expanduser(path))  # noqa: PTH111 - Path.expanduser raises on names like "~draft.jpg"


def make_read_error(name: object, cause: str) -> FT2TFError:
    """Return the error for an input that cannot be used."""
    return FT2TFError(f"Cannot read {escape_unprintable(name)}: {cause}.")


def check_input(path: str | Path) -> Path:
    """Return `path` if it names a local file that can be read and is not empty."""
    if path == "":
        raise FT2TFError("An input file's name is empty. Name a file.")
    if URL.match(str(path)):
        raise make_read_error(path, "only local files are read; download it first")
    file = expand_home(path)
    try:
        status = file.stat()
        if stat.S_ISDIR(status.st_mode):
            raise make_read_error(path, "it is a directory; name a file in it")
        if not stat.S_ISREG(status.st_mode):
            raise make_read_error(path, "it is a pipe or a device; save it as a file first")
        file.open("rb").close()
    except FileNotFoundError:
        raise make_read_error(path, "there is no such file") from None
    except OSError as error:
        raise make_read_error(path, str(error.strerror).lower()) from error
    if status.st_size == 0:
        raise make_read_error(path, "the file is empty")
    return file
