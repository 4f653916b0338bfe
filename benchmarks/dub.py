"""Times `dub` and a clip as the face, and measures the peak memory of a long dub."""

import argparse
import tempfile
import time
from collections.abc import Callable
from itertools import cycle, islice
from pathlib import Path

import av
import cv2
import numpy as np

from benchmarks.inputs import PASSAGE, SENTENCES, make_portrait
from benchmarks.speed import COMMAND, format_frame_time, measure_baseline, measure_best_time, measure_peak_megabytes
from ft2tf import FT2TFPipeline
from ft2tf.media.video import read_frames
from ft2tf.threads import limit_opencv_threads
from ft2tf.units import FPS

NOISE_LEVELS = 2  # a camera's noise, without which decoding and encoding would cost too little


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--memory", type=float, metavar="MINUTES", help="measure only the peak memory of this much")
    arguments = parser.parse_args()
    limit_opencv_threads()  # as the commands do
    pipe = FT2TFPipeline.from_pretrained()
    with tempfile.TemporaryDirectory() as name:
        clip, source, output = (Path(name, f"{stem}.mp4") for stem in ("clip", "source", "output"))
        frame_count = pipe.write(PASSAGE, face=make_portrait(), path=clip).frame_count
        if arguments.memory:
            for seconds in (40, round(60 * arguments.memory)):
                write_footage(clip, source, (1920, 1080), seconds * FPS)
                peak = measure_peak_megabytes(COMMAND, "dub", source, "--text", SENTENCES[0], "-o", output)
                print(f"| Peak memory, {seconds} s of 1080p | {peak:.0f} MB | |", flush=True)
            return
        baseline, face = measure_baseline(), pipe.load_face(clip)
        print(
            f"| Measurement | Result | Ratio | CPU |\n|---|---|---|---|\n| Baseline B | {baseline * 1e3:.1f} ms | | |"
        )

        def report_time(name: str, function: Callable[[], int], repeats: int = 1) -> None:
            start = time.process_time()
            row = format_frame_time(name, measure_best_time(repeats, function), baseline)
            cpu_seconds = (time.process_time() - start) / repeats / frame_count
            print("|", " | ".join(row), f"| {cpu_seconds * 1e3:.1f} ms a frame |", flush=True)

        report_time("A loaded clip as the face", lambda: pipe.write(PASSAGE, face=face, path=output).frame_count, 2)
        report_time("A clip, tracking included", lambda: pipe.write(PASSAGE, face=clip, path=output).frame_count)
        write_footage(clip, source, (512, 512), frame_count)
        report_time("`dub` from text, 512 px", lambda: pipe.dub(source, text=PASSAGE, path=output).frame_count)
        report_time("`dub` from audio, 512 px", lambda: pipe.dub(source, audio=clip, path=output).frame_count)
        write_footage(clip, source, (1920, 1080), frame_count)
        report_time("`dub` from audio, 1080p", lambda: pipe.dub(source, audio=clip, path=output).frame_count)


def write_footage(clip: Path, path: Path, size: tuple[int, int], frame_count: int) -> None:
    """Write a loop of the clip's start, scaled to the frame's height, with noise. Only one loop is encoded."""
    (width, height), rng = size, np.random.default_rng(0)
    noise = rng.normal(0, NOISE_LEVELS, (2 * height, width, 1)).repeat(3, 2).astype(np.int8)
    with av.open(path, "w") as container:
        stream = container.add_stream("libx264", FPS, {"preset": "superfast", "crf": "20", "bf": "0"})
        stream.cctx.width, stream.cctx.height, margin, packets = width, height, (width - height) // 2, []
        for image in islice(read_frames(clip), 4 * FPS):
            image = cv2.copyMakeBorder(cv2.resize(image, (height, height)), 0, 0, margin, margin, cv2.BORDER_REPLICATE)
            image = cv2.add(image, noise[rng.integers(height) :][:height], dtype=cv2.CV_8U)
            packets += stream.encode(av.VideoFrame.from_ndarray(image.astype(np.uint8, copy=False)))
        for index, original in enumerate(islice(cycle(packets + stream.encode(None)), frame_count)):
            packet = av.Packet(bytes(original))
            packet.stream, packet.time_base, packet.is_keyframe = stream, original.time_base, original.is_keyframe
            packet.pts, packet.dts, packet.duration = index, index, 1
            container.mux(packet)


if __name__ == "__main__":
    main()
