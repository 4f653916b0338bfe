"""The error and the warning that users are meant to read."""


class FT2TFError(ValueError):
    """A problem that the user can fix. Its message is one line that names the cause."""


class TranscriptMismatchError(FT2TFError):
    """The text is not what the recording says."""


class DroppedFramesWarning(UserWarning):
    """Some frames of a face's clip are not used. Its message is one line with their counts and causes."""


def summarize_error(error: BaseException) -> str:
    """Return the first line of a library's error, for use inside a sentence."""
    return str(error).strip().partition("\n")[0].rstrip(".") or type(error).__name__
