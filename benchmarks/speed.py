"""Times the product through its public interfaces, against a baseline from the same run.

The baseline B is one frame through the `paper` preset's encoder and decoder in plain eager fp32, which is the shape
of Wav2Lip and its relatives.
"""

import argparse
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import closing
from functools import partial
from pathlib import Path

import torch

from benchmarks.inputs import PASSAGE, SENTENCES, make_portrait
from ft2tf import FT2TFConfig, FT2TFModel, FT2TFPipeline
from ft2tf.face.reference import FaceReference, FaceSource
from ft2tf.rendering.renderer import RendererFactory
from ft2tf.units import FACE_SIZE, FPS

BATCH_SIZE = 15
COMMAND = str(Path(sys.executable).with_name("ft2tf"))
Row = tuple[str, str, str]  # what, measured, ratio


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--memory", action="store_true", help="also write ten minutes of speech, for its peak memory")
    parser.add_argument("--corpus", type=Path, help="also time `ft2tf prepare` on this directory of GRID clips")
    arguments = parser.parse_args()
    baseline = measure_baseline()
    print(f"| Measurement | Result | Ratio |\n|---|---|---|\n| Baseline B | {baseline * 1e3:.1f} ms a frame | |")
    with tempfile.TemporaryDirectory() as name:
        directory = Path(name)
        make_portrait().save(directory / "face.png")
        tables = [benchmark_live(baseline, directory), benchmark_paper(baseline), benchmark_commands(directory)]
        tables += [benchmark_memory(directory)] if arguments.memory else []
        tables += [benchmark_prepare(arguments.corpus, directory)] if arguments.corpus else []
        for table in tables:
            for row in table:
                print("|", " | ".join(row), "|", flush=True)


def measure_best_time(repeats: int, function: Callable[[], object]) -> float:
    """Return the minimum seconds; per frame, if `function` returns a frame count."""

    def measure_once() -> float:
        time.sleep(0.3)  # lets the last run's background work end
        start = time.perf_counter()
        frames = function()
        return (time.perf_counter() - start) / (frames if isinstance(frames, int) else 1)

    return min(measure_once() for _ in range(repeats))


@torch.inference_mode()
def measure_baseline() -> float:
    """Each of the batch's frames has its own reference, so the encoder runs for every one."""
    config = FT2TFConfig.from_preset("paper")
    model = FT2TFModel(config).eval()
    faces, query = torch.rand(BATCH_SIZE, 1, 3, FACE_SIZE, FACE_SIZE), torch.randn(BATCH_SIZE, 1, config.width)
    decoder = model.face_decoder
    return measure_best_time(5, lambda: len(decoder(query, decoder.compute_skips(model.visual_encoder(faces), query))))


def format_frame_time(name: str, seconds: float, baseline: float) -> Row:
    return name, f"{seconds * 1e3:.2f} ms a frame, {1 / FPS / seconds:.1f}x real time", f"B/{baseline / seconds:.3g}"


def benchmark_live(baseline: float, directory: Path) -> Iterator[Row]:
    pipe = FT2TFPipeline.from_pretrained()
    face, output_path, clip = pipe.load_face(make_portrait()), directory / "out.mp4", directory / "clip.mp4"
    pipe.write(PASSAGE, face=face, path=clip)

    def count_streamed_frames() -> int:
        return sum(len(part.frames) for part in pipe.stream(PASSAGE, face=face, voice=None))

    def read_first_clip() -> None:
        with closing(pipe.stream("Hello there. " + PASSAGE, face=face)) as clips:
            next(clips)

    def write_passage(source: FaceReference | FaceSource) -> int:
        return pipe.write(PASSAGE, face=source, path=output_path).frame_count

    yield format_frame_time("Text to frames, silent, 512 px", measure_best_time(3, count_streamed_frames), baseline)
    yield format_frame_time(
        "Text to mp4 with a voice, 512 px", measure_best_time(3, partial(write_passage, face)), baseline
    )
    audio_time = measure_best_time(3, lambda: pipe.write(face=face, audio=clip, path=output_path).frame_count)
    yield format_frame_time("Audio to mp4, 512 px", audio_time, baseline)
    yield format_frame_time(
        "A loaded clip as the face", measure_best_time(2, partial(write_passage, pipe.load_face(clip))), baseline
    )
    yield format_frame_time(
        "A clip as the face, tracking included", measure_best_time(2, partial(write_passage, clip)), baseline
    )
    yield format_frame_time(
        "1080p photo to mp4", measure_best_time(2, partial(write_passage, make_portrait(1920, 1080))), baseline
    )
    loading = measure_best_time(3, lambda: pipe.load_face(make_portrait()))
    yield "Loading a 512 px photo", f"{loading * 1e3:.0f} ms", f"{loading / baseline:.1f} B"
    latency = measure_best_time(5, read_first_clip)
    yield "First clip with sound", f"{latency * 1e3:.0f} ms", f"{latency / baseline:.1f} B"


def benchmark_paper(baseline: float) -> Iterator[Row]:
    """Untrained, and with small text encoders; neither changes the cost of a frame."""
    encoders = {
        **{"emotion_encoder": FT2TFConfig.emotion_encoder, "emotion_width": FT2TFConfig.emotion_width},
        **{"language_encoder": "EleutherAI/gpt-neo-125m", "language_layers": 2, "language_width": 768},
    }
    pipe = FT2TFPipeline(FT2TFModel(FT2TFConfig.from_preset("paper", **encoders)))
    face = pipe.load_face(make_portrait())
    for name, dtype in [("this CPU's fastest type", None), ("fp32", torch.float32)]:
        pipe.renderers = RendererFactory(pipe.model, dtype)
        seconds = measure_best_time(2, lambda: len(pipe(SENTENCES[0], face=face, voice=None).frames))
        yield format_frame_time(f"`paper` preset, text to frames, {name}", seconds, baseline)


def benchmark_commands(directory: Path) -> Iterator[Row]:
    imports = measure_best_time(3, lambda: run_command(sys.executable, "-c", "import sentence_transformers"))
    speech, output = directory / "speech.mp4", directory / "out.mp4"
    cases = {"text": [SENTENCES[0], "-o", str(speech)], "audio": ["--audio", str(speech), "-o", str(output)]}
    for name, arguments in cases.items():
        say = measure_best_time(3, partial(run_command, COMMAND, "say", "--face", directory / "face.png", *arguments))
        yield f"`ft2tf say` from {name}, cold", f"{say:.1f} s", f"{say / imports:.2f}x `import sentence_transformers`"
    yield "`ft2tf --help`", f"{measure_best_time(3, lambda: run_command(COMMAND, '--help')):.2f} s", ""


def benchmark_memory(directory: Path) -> Iterator[Row]:
    short, long = (
        measure_peak_megabytes(COMMAND, "say", text, "--face", directory / "face.png", "-o", directory / "out.mp4")
        for text in (" ".join(SENTENCES[:3]), " ".join([PASSAGE] * 23))
    )
    yield "Peak memory, ten seconds and ten minutes", f"{short:.0f} and {long:.0f} MB", f"{long / short - 1:+.0%}"


def benchmark_prepare(corpus: Path, directory: Path) -> Iterator[Row]:
    from ft2tf.data.store import PreparedData

    seconds = measure_best_time(1, lambda: run_command(COMMAND, "prepare", corpus, "-o", directory / "prepared"))
    video = sum(item.frame_count for item in PreparedData(directory / "prepared").items) / FPS
    yield "`ft2tf prepare`", f"{video:.0f} s of video in {seconds:.0f} s", f"{video / seconds:.1f}x real time"


def run_command(*command: str | Path) -> None:
    subprocess.run(command, stdout=subprocess.DEVNULL, check=True)


def measure_peak_megabytes(*command: str | Path) -> float:
    """On Linux a child's peak starts from its parent's, so a small process must be the one to start it."""
    launcher = (
        "import resource, subprocess, sys; subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, check=True); "
        "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
    )
    return int(subprocess.check_output([sys.executable, "-c", launcher, *command])) / 1024


if __name__ == "__main__":
    main()
