"""The command line of `python app.py`."""

import ctypes
import os
import platform
import signal
import sys
import time
from argparse import ArgumentParser, Namespace
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from ft2tf.errors import FT2TFError

if TYPE_CHECKING:
    from ft2tf.demo.study import Study

M_ARENA_MAX = -8  # from malloc.h


def main(arguments: Sequence[str] | None = None) -> int:
    parsed = parse_arguments(arguments)
    previous_handler = signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that visitors' files are removed
    try:
        _run_server(parsed)
    except FT2TFError as error:
        print(f"ft2tf: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        pass  # normal shutdown
    finally:
        signal.signal(signal.SIGTERM, previous_handler)
    return 0


def parse_arguments(arguments: Sequence[str] | None = None) -> Namespace:
    parser = ArgumentParser(
        description="Serve the FT2TF web demo.",
        epilog="FT2TF_MODEL and FT2TF_DEVICE in the environment are the defaults for --model and --device.",
    )
    parser.add_argument("--model", metavar="HUB_ID_OR_DIRECTORY", help="default: the packaged checkpoint")
    parser.add_argument("--device", help="auto, cpu, cuda or mps (default: auto for the paper preset, else cpu)")
    parser.add_argument("--examples", type=Path, metavar="DIRECTORY", help="offer this directory's clips for comparing")
    parser.add_argument("--study", type=Path, metavar="DIRECTORY", help="add a tab to rate DIRECTORY/METHOD/VIDEO")
    parser.add_argument("--host", metavar="ADDRESS", help="default: 127.0.0.1, which only this machine can reach")
    parser.add_argument("--port", type=int, metavar="N", help="default: the first free one from 7860")
    parser.set_defaults(model=os.environ.get("FT2TF_MODEL"), device=os.environ.get("FT2TF_DEVICE"))
    return parser.parse_args(arguments)


def _run_server(arguments: Namespace) -> None:
    _limit_malloc_arenas()
    from ft2tf.demo.example_clips import find_example_clips
    from ft2tf.demo.study import Study

    examples = arguments.examples and find_example_clips(arguments.examples)
    study = arguments.study and Study(arguments.study)
    if study:
        _print_study(study)
    print("Loading the model. The first run also downloads the networks and voices that it needs.", flush=True)

    from ft2tf.demo.page import serve_demo
    from ft2tf.demo.speak import EXAMPLE_PHOTO
    from ft2tf.pipeline import FT2TFPipeline
    from ft2tf.threads import limit_opencv_threads

    limit_opencv_threads()
    pipe = FT2TFPipeline.from_pretrained(arguments.model, arguments.device)
    pipe("Hi.", face=EXAMPLE_PHOTO)  # loads the voice and the text encoder before the first request
    with serve_demo(pipe, examples=examples, study=study, host=arguments.host, port=arguments.port) as address:
        print(f"The demo is at {address} (Ctrl+C stops it).", flush=True)
        _prefetch_models()
        while True:
            time.sleep(60)


def _print_study(study: Study) -> None:
    """The page shows the scores only to a participant who has finished, so the researcher reads them here."""
    from ft2tf.demo.ratings import CRITERIA

    for warning in study.warnings:
        print(f"ft2tf: Left out of the study. {warning}", file=sys.stderr)
    for row in study.compute_means():
        scores = ", ".join(f"{name.lower()} {mean:.2f}" for name, mean in zip(CRITERIA, row.means, strict=True))
        print(f"{row.method}, {row.rating_count} ratings: {scores}")


def _limit_malloc_arenas() -> None:
    """glibc creates an arena per thread, and each retains its freed frames: hundreds of MB in a busy server."""
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).mallopt(M_ARENA_MAX, 1)


def _prefetch_models() -> None:
    """Download what a visitor may ask for later, so that the next run needs no network."""
    from ft2tf.hub import resolve_model_directory
    from ft2tf.speech.transcription import WHISPER
    from ft2tf.speech.voice import DEFAULT_VOICE, OFFERED_VOICES, Voice

    try:
        for name in OFFERED_VOICES:
            if name != DEFAULT_VOICE:
                Voice(name)
        resolve_model_directory(WHISPER)
        print("Every voice and the transcriber are on disk, so the demo now works offline.", flush=True)
    except FT2TFError as error:
        print(f"ft2tf: {error} The demo works without it, and tries again when it is needed.", file=sys.stderr)
