"""Times the output options, and a batch of one-sentence videos against the same speech in one video."""

import argparse
import csv
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any
from unittest.mock import patch

from benchmarks.inputs import SENTENCES, make_portrait
from ft2tf import FT2TFPipeline
from ft2tf.cli import main as run_command

CASES: list[tuple[str, dict[str, Any]]] = [
    (".mp4", {}),
    (".webm", {}),
    (".gif", {}),
    (".mp4", {"fps": 60}),
    (".mp4", {"size": "1080x1920"}),
    (".mp4", {"background": "navy"}),
    (".webm", {"background": "transparent"}),
    (".mov", {"background": "transparent"}),
]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=30, help="in the batch; 100 takes about two minutes")
    parser.add_argument("--batch-only", action="store_true")
    arguments = parser.parse_args()
    pipe = FT2TFPipeline.from_pretrained()
    with tempfile.TemporaryDirectory() as name:
        directory = Path(name)
        make_portrait().save(directory / "face.png")
        pipe.write(SENTENCES[0], face=directory / "face.png", path=directory / "clip.mp4")
        if not arguments.batch_only:
            benchmark_options(pipe, directory)
        benchmark_batch(pipe, directory, arguments.rows)


def measure_times(function: Callable[[], Any]) -> tuple[Any, float, float]:
    """Return the function's result, its seconds of wall time, and its seconds of CPU time."""
    wall_start, cpu_start = time.perf_counter(), time.process_time()
    return function(), time.perf_counter() - wall_start, time.process_time() - cpu_start


def benchmark_options(pipe: FT2TFPipeline, directory: Path) -> None:
    photo, clip = pipe.load_face(directory / "face.png"), pipe.load_face(directory / "clip.mp4")
    cases = [("photo", photo, *case) for case in CASES] + [("clip", clip, ".mp4", {"background": "navy"})]
    for name, face, suffix, options in cases:
        write = partial(pipe.write, " ".join(SENTENCES[:2]), face=face, path=directory / f"out{suffix}", **options)
        result, wall, cpu = measure_times(write)
        speed = f"{result.duration / wall:.1f}x real time, {cpu / result.frame_count * 1e3:.1f} ms of CPU a frame"
        print(f"512 px {name} to {suffix} {options or ''}: {speed}", flush=True)


def benchmark_batch(pipe: FT2TFPipeline, directory: Path, row_count: int) -> None:
    """Both commands get the loaded pipeline, since their equal start-up would hide a difference."""
    texts = [SENTENCES[index % len(SENTENCES)] for index in range(row_count)]
    with (directory / "jobs.csv").open("w", newline="") as file:
        csv.writer(file).writerows([("output", "text"), *enumerate(texts)])
    face = f"--face={directory / 'face.png'}"
    commands = [
        ["say", " ".join(texts), face, f"--output={directory / 'all.mp4'}"],
        ["batch", str(directory / "jobs.csv"), face, f"--output={directory / 'videos'}"],
    ]
    with patch.object(FT2TFPipeline, "from_pretrained", return_value=pipe):
        (_, say_wall, say_cpu), (_, wall, cpu) = (measure_times(partial(run_command, each)) for each in commands)
    print(
        f"{row_count} videos: {wall:.1f} s, {wall / say_wall:.2f}x one video's time, {cpu / say_cpu:.2f}x its CPU time"
    )


if __name__ == "__main__":
    main()
