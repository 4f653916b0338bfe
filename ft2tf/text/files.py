"""Reading scripts and transcripts."""

from pathlib import Path

import webencodings

from ft2tf.errors import FT2TFError

MAX_TEXT_FILE_BYTES = 5_000_000  # about a hundred hours of speech


def read_text(path: str | Path, max_bytes: int = MAX_TEXT_FILE_BYTES) -> str:
    """Return the text of a file in UTF-8, or in UTF-16 with a byte order mark, with "\\n" as the line ending."""
    try:
        with Path(path).open("rb") as file:
            data = file.read(max_bytes + 1)
    except OSError as error:
        raise FT2TFError(f"Could not read {path}: {error.strerror}.") from error
    if len(data) > max_bytes:
        raise FT2TFError(f"{path} is larger than {max_bytes // 10**6} MB. Split it into smaller files.")
    try:
        text: str = webencodings.decode(data, "utf-8", errors="strict")[0]
    except UnicodeDecodeError as error:
        raise FT2TFError(f"The encoding of {path} is not UTF-8. Save it as plain text in UTF-8.") from error
    if min(text, default=" ") < "\a":  # binary data, or UTF-16 without a byte order mark
        raise FT2TFError(f"{path} is not a text file. Save it as plain text in UTF-8.")
    return text.replace("\r\n", "\n").replace("\r", "\n")
