"""Validation of a visitor's inputs, and the errors that the page shows."""

import logging
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from ft2tf.demo.limits import MAX_CHARACTERS
from ft2tf.demo.storage import get_storage_directory
from ft2tf.errors import FT2TFError

ABSOLUTE_DIRECTORY = re.compile(r"""(?<![^\s'"(])(?:[A-Za-z]:)?[/\\](?:[^\s/\\]+[/\\])+""")
LEADING_PARAMETER = re.compile(r"^`(\w+)`")
UNEXPECTED_ERROR_MESSAGE = "The server could not do that. Try again, or try another file."

logger = logging.getLogger(__name__)


class FieldError(FT2TFError):
    """An error that the page shows beside the input named `field`."""

    def __init__(self, field: str, message: str) -> None:
        super().__init__(message)
        self.field = field


@contextmanager
def attribute_errors(field: str) -> Iterator[None]:
    """Convert an `FT2TFError` that has no field to a `FieldError`."""
    try:
        yield
    except FieldError:
        raise
    except FT2TFError as error:
        raise FieldError(field, str(error)) from error


def describe_error(error: Exception) -> str:
    """Return a message for the visitor, without the server's directories. An unexpected error is logged instead."""
    if not isinstance(error, FT2TFError):
        logger.error("A request failed.", exc_info=error)
        return UNEXPECTED_ERROR_MESSAGE
    message = re.sub(re.escape(str(get_storage_directory())) + r"[/\\]\w+[/\\]", "", str(error))
    message = LEADING_PARAMETER.sub(lambda match: f"The {match[1].replace('_', ' ')}", message)
    return ABSOLUTE_DIRECTORY.sub("", message)


def validate_text(text: str | None) -> str:
    if text and len(text) > MAX_CHARACTERS:
        message = f"The text has {len(text):,} characters; this demo takes {MAX_CHARACTERS:,}. Shorten it."
        raise FieldError("text", message)
    return (text or "").strip()


def validate_upload(path: str | Path | None, description: str) -> Path:
    if not path:
        raise FT2TFError(f"Upload or record {description} first.")
    if not Path(path).is_file():
        raise FT2TFError(f"The server no longer has {Path(path).name}. Upload it again.")
    return Path(path)
