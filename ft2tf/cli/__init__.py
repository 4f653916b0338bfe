"""The `ft2tf` command."""

import argparse
import os
import signal
import sys
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from importlib.metadata import version
from typing import Any

from ft2tf.cli import batch, compare, dub, evaluate, prepare, say, serve
from ft2tf.errors import DroppedFramesWarning, FT2TFError

COMMANDS = {
    "say": say,
    "dub": dub,
    "batch": batch,
    "serve": serve,
    "compare": compare,
    "prepare": prepare,
    "evaluate": evaluate,
}
INTERRUPTED = 130


def main(arguments: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser("ft2tf", description="Type a sentence, give a face, get a video of it speaking.")
    parser.add_argument("--version", action="version", version=f"ft2tf {version('ft2tf')}")
    subcommands = parser.add_subparsers(required=True, metavar="COMMAND")
    for name, command in COMMANDS.items():
        subcommand = subcommands.add_parser(name, help=command.__doc__, description=command.__doc__)
        command.add_arguments(subcommand)
        subcommand.set_defaults(run=command.run)
    parsed = parser.parse_args(arguments)

    previous = signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that half-written files are removed
    try:
        with _print_warnings_as_lines():
            parsed.run(parsed)
        sys.stdout.flush()
    except BrokenPipeError:  # as from `| head`; Python would complain again when it flushes at exit
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1
    except FT2TFError as error:
        print(f"ft2tf: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print("ft2tf: Interrupted.", file=sys.stderr)
        return INTERRUPTED
    finally:
        signal.signal(signal.SIGTERM, previous)
    return 0


@contextmanager
def _print_warnings_as_lines() -> Iterator[None]:
    """Print each DroppedFramesWarning without a source location, above any progress bar."""
    show_other_warning = warnings.showwarning

    def show_warning(message: Warning | str, category: type[Warning], *details: Any) -> None:
        from tqdm import tqdm

        if issubclass(category, DroppedFramesWarning):
            tqdm.write(f"ft2tf: {message}", sys.stderr)
        else:
            show_other_warning(message, category, *details)

    with warnings.catch_warnings(action="always", category=DroppedFramesWarning):
        warnings.showwarning = show_warning  # type: ignore[assignment]
        yield
