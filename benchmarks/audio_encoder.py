"""Measures the audio encoder at its output. Each option adds one measurement; docs/audio.md has the command."""

import argparse
import time
from collections import defaultdict
from collections.abc import Sequence
from itertools import cycle
from pathlib import Path

import numpy as np
import torch

from ft2tf.data.audio_store import AudioStore
from ft2tf.data.corpus import find_sources
from ft2tf.data.store import PreparedData
from ft2tf.face.geometry import measure_lip_gap
from ft2tf.face.mouth_shape import measure_offset_gap
from ft2tf.media.audio import read_audio
from ft2tf.model.audio_encoder import FRAME_SAMPLES, AudioEncoder
from ft2tf.speech.alignment import pronounce_words
from ft2tf.speech.audio_features import (
    BLOCK_FRAMES,
    PACKAGED_ENCODER,
    AudioFeatureStream,
    encode_audio,
    load_audio_encoder,
)
from ft2tf.speech.viterbi import find_alignment_path
from ft2tf.text.timeline import Timeline
from ft2tf.training.audio.teacher import Teacher, WhisperFeatures
from ft2tf.units import FPS, SPEECH_RATE

OPEN_GAP = 0.03  # eye spans
CLOSURE_WINDOW = (-0.05, 0.01)  # seconds added to a phone's start and end; the lips lead the audio by 20 ms
MAX_LAG_FRAMES = 5
NOISE_SNR = 10  # dB
GRID_TICKS_PER_SECOND = 25_000
TEACHER_SENTENCES = 30  # for each language


def correlate(predicted: np.ndarray, real: np.ndarray, lag: int = 0) -> float:
    """The correlation when `real` is `lag` frames late. A constant prediction scores 0."""
    predicted, real = predicted[max(-lag, 0) :], real[max(lag, 0) :]
    predicted, real = predicted[: len(real)], real[: len(predicted)]
    return float(np.corrcoef(predicted, real)[0, 1]) if predicted.std() else 0.0


def add_noise(samples: np.ndarray, noise: np.ndarray) -> np.ndarray:
    noise = np.resize(noise, len(samples))
    return samples + noise * (samples.std() / noise.std() * 10 ** (-NOISE_SNR / 20))


def list_closures(gaps: np.ndarray, timeline: Timeline) -> list[bool]:
    times = np.arange(len(gaps)) / FPS
    spans = [np.add((phone.start, phone.end), CLOSURE_WINDOW) for phone in timeline.phones if phone.symbol in "pbm"]
    return [gaps[(times >= start) & (times <= end)].min(initial=1) < OPEN_GAP for start, end in spans]


def measure_clips(encoder: AudioEncoder, directory: Path, noises: Sequence[np.ndarray], split: str | None) -> None:
    data, store, noise_cycle = PreparedData(directory), AudioStore(directory), cycle(noises)
    correlations = defaultdict(list)
    closures: dict[str, list[bool]] = defaultdict(list)
    for clip in data.items:
        if clip.is_still or split not in (None, clip.split):
            continue
        samples, real = (
            store.read_samples(clip.id, 0, clip.frame_count * FRAME_SAMPLES),
            data.read_array(clip, "shapes"),
        )
        conditions = {clip.corpus: samples}
        if noises:
            conditions[f"{clip.corpus}, noise at {NOISE_SNR} dB"] = add_noise(samples, next(noise_cycle))
        for name, audio in conditions.items():
            gaps = measure_offset_gap(encode_audio(audio, encoder).motion)
            by_lag = [correlate(gaps, measure_lip_gap(real), lag) for lag in range(-MAX_LAG_FRAMES, MAX_LAG_FRAMES + 1)]
            correlations[name].append((by_lag[MAX_LAG_FRAMES], max(by_lag)))
            closures[name] += list_closures(gaps, data.read_annotations(clip).timeline.shift_times(-clip.offset))
    for name, pairs in sorted(correlations.items()):
        unshifted, best = np.mean(pairs, 0)
        print(
            f"{name}: {len(pairs)} clips, lip-gap correlation {unshifted:.3f}, at each clip's best lag {best:.3f}; "
            f"lips meet on {sum(closures[name]) / max(len(closures[name]), 1):.1%} of {len(closures[name])} p, b and m"
        )


def measure_non_speech(encoder: AudioEncoder, recordings: dict[Path, np.ndarray]) -> None:
    is_open: dict[str, list[bool]] = defaultdict(list)
    for path, samples in recordings.items():
        is_open[path.stem.rstrip("_0123456789")] += list(
            measure_offset_gap(encode_audio(samples, encoder).motion) >= OPEN_GAP
        )
    for name, frames in is_open.items():
        print(f"{name}: lips open in {np.mean(frames):.1%} of {len(frames)} frames")


@torch.inference_mode()
def measure_against_teacher(encoder: AudioEncoder, teacher_directory: Path, directories: Sequence[Path]) -> None:
    teacher = Teacher.from_pretrained(teacher_directory)
    whisper = WhisperFeatures(teacher.config.encoder)
    for directory in directories:
        correlations = []
        for source in find_sources(directory)[:TEACHER_SENTENCES]:
            samples = read_audio(source.path)
            samples = samples[: len(samples) // FRAME_SAMPLES * FRAME_SAMPLES]
            labels = teacher(whisper(torch.from_numpy(samples)[None])).motion[0].numpy()
            correlations.append(
                correlate(measure_offset_gap(encode_audio(samples, encoder).motion), measure_offset_gap(labels))
            )
        print(f"{directory.name}: lip-gap correlation with the teacher {np.mean(correlations):.3f}")


def measure_word_boundaries(encoder: AudioEncoder, directory: Path) -> None:
    errors = []
    for source in find_sources(directory):
        reference = directory / "alignments" / source.path.parent.name / f"{source.path.stem}.align"
        if reference.exists():
            rows = [row.split() for row in reference.read_text().splitlines()]
            expected = np.array([row[:2] for row in rows if row[2] not in ("sil", "sp")], float) / GRID_TICKS_PER_SECOND
            probabilities = encode_audio(read_audio(source.path), encoder).phone_probabilities
            words = list(pronounce_words(source.text or "", "en"))
            path = find_alignment_path(probabilities, encoder.phone_features.numpy(), words)
            assert path is not None
            errors.append(np.array([(word.start, word.end) for word in path.timeline.words]) - expected)
    absolute = 1000 * np.abs(errors)
    print(
        f"Word boundaries in {len(errors)} clips: mean error {absolute.mean():.1f} ms, "
        f"median {np.median(absolute):.1f} ms, {np.mean(absolute <= 50):.1%} within 50 ms"
    )


def measure_cpu_time(encoder: AudioEncoder) -> None:
    samples = np.random.default_rng(0).normal(0, 0.1, 20 * SPEECH_RATE).astype(np.float32)
    for chunk_frames, block_frames in (500, BLOCK_FRAMES), (100, BLOCK_FRAMES), (1, BLOCK_FRAMES), (1, None):
        durations = []
        for _ in range(3):
            stream, frame_count, start = AudioFeatureStream(encoder, block_frames), 0, time.process_time()
            for first in range(0, len(samples), chunk_frames * FRAME_SAMPLES):
                frame_count += len(stream.push(samples[first : first + chunk_frames * FRAME_SAMPLES]))
            durations.append((time.process_time() - start) / frame_count)
        print(f"Chunks of {chunk_frames}, blocks of {block_frames}: {1000 * np.median(durations):.2f} ms a frame")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--encoder", type=Path, default=PACKAGED_ENCODER, help="such as run/model (default: the packaged one)")
    add("--clips", type=Path, help="a prepared directory of clips that the encoder was not trained on")
    add("--split", help="measure only this split of --clips")
    add("--non-speech", type=Path, nargs="+", default=[], help="held-out files of noise and music")
    add("--teacher", type=Path, help="such as run/teacher2/model")
    add("--languages", type=Path, nargs="+", default=[], help="held-out directories of speech, for --teacher")
    add("--grid", type=Path, help="a GRID directory with alignments/SPEAKER/*.align")
    arguments = parser.parse_args()
    encoder = load_audio_encoder(arguments.encoder)
    non_speech = {path: read_audio(path) for path in arguments.non_speech}
    if arguments.clips:
        noises = list(non_speech.values())
        measure_clips(
            encoder,
            arguments.clips,
            [noises[i] for i in np.random.default_rng(0).permutation(len(noises))],
            arguments.split,
        )
    measure_non_speech(encoder, non_speech)
    if arguments.teacher:
        measure_against_teacher(encoder, arguments.teacher, arguments.languages)
    if arguments.grid:
        measure_word_boundaries(encoder, arguments.grid)
    measure_cpu_time(encoder)


if __name__ == "__main__":
    main()
