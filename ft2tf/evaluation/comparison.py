"""A recording beside the video that the model generates from its first frames and its words."""

from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from ft2tf.data.offsets import estimate_offset
from ft2tf.errors import FT2TFError
from ft2tf.evaluation.case import EvaluationCase, FaceSequence
from ft2tf.evaluation.metrics import FROZEN, METRICS, MODEL, Scores
from ft2tf.evaluation.recording import Recording, check_clip, check_transcript, read_recording
from ft2tf.evaluation.transcript import Transcript, get_reference_count, get_timing_source
from ft2tf.face.crops import crop_face
from ft2tf.face.geometry import measure_lip_gap
from ft2tf.face.networks import load_face_networks
from ft2tf.face.reference import FaceReference
from ft2tf.face.tracking import TrackedFrame, track_face
from ft2tf.face.trajectory import FaceTrajectory
from ft2tf.media.audio import read_audio
from ft2tf.media.clip import Clip
from ft2tf.media.label import draw_label
from ft2tf.media.source import escape_unprintable
from ft2tf.media.video import FrameStore
from ft2tf.options import GenerationOptions
from ft2tf.pipeline import FT2TFPipeline
from ft2tf.speech.alignment import LANGUAGE, align_transcript
from ft2tf.text.timeline import Timeline
from ft2tf.units import CLIP_FRAMES, FPS, get_sample_slice

RECORDING_RATE = 44_100  # Hz
Row = dict[str, str | float | None]


@dataclass(frozen=True, eq=False)
class SideBySideVideo:
    """Two videos of the same length and size, stored on disk."""

    real: Recording
    generated: FrameStore
    reference_count: int  # frames at the start that are the model's input
    audio: np.ndarray | None  # float32, at RECORDING_RATE

    def __iter__(self) -> Iterator[Clip]:
        for start in range(0, len(self.real), CLIP_FRAMES):
            stop = min(start + CLIP_FRAMES, len(self.real))
            frames = np.stack([self._compose_frame(index) for index in range(start, stop)])
            samples = get_sample_slice(start, stop, RECORDING_RATE)
            yield Clip(frames) if self.audio is None else Clip(frames, self.audio[samples], RECORDING_RATE)

    def _compose_frame(self, index: int) -> np.ndarray:
        real, generated = self.real[index], self.generated[index]
        draw_label(real[None], "Ground truth", "top-left")
        draw_label(generated[None], "Reference" if index < self.reference_count else "AI-generated", "top-left")
        return np.hstack([real, generated])


@dataclass(frozen=True, eq=False)
class Comparison:
    text: str  # as given, or as transcribed
    metrics: list[Row]  # the model's and the frozen frame's, rounded, by label; None if not measurable
    notes: list[str]  # sentences on the model's input and the scored frames
    _video: SideBySideVideo = field(repr=False)
    strip: np.ndarray = field(repr=False)  # uint8 (H, W, 3), as are the next two
    plot: np.ndarray = field(repr=False)
    attention: np.ndarray = field(repr=False)

    def clips(self) -> Iterator[Clip]:
        """Yield the ground truth beside the generated face, labeled, with the recording's audio. Repeatable."""
        return iter(self._video)


def compare(
    pipe: FT2TFPipeline,
    clip: str | Path,
    text: str | None = None,
    *,
    language: str | None = None,
    use_timing: bool = True,
    progress: Callable[[str], None] | None = None,
) -> Comparison:
    """Regenerate a clip of speech from its first frames and `text`, which is transcribed if not given.

    `language` is detected by default. Without `use_timing`, or if the clip has no audio, the model predicts the timing.
    `progress` is called with the name of each step.
    """
    report_step = progress or (lambda _: None)
    text = (text or "").strip()
    has_audio = check_clip(clip)
    check_transcript(clip, text, has_audio, language)
    download_options, timeline = pipe.processor.download_options, None
    if has_audio:
        report_step("Aligning the words")
        text, language, timeline = align_transcript(
            read_audio(clip), text, language, transcriber=pipe.processor.transcriber
        )
    language = language or LANGUAGE

    report_step("Tracking the real face")
    networks = load_face_networks(download_options)
    real = read_recording(networks, clip)
    timeline = timeline and _trim_timeline(timeline, real, clip)
    if timeline and use_timing:
        transcript = Transcript(text, timeline, language)
    else:
        transcript = Transcript.from_predicted_timing(pipe.model, text, language, len(real))
    timing = get_timing_source(pipe.model.config, use_timing and has_audio)

    report_step("Generating")
    first_lost_index = int(np.append(real.trajectory.is_found, False).argmin())
    reference_count = get_reference_count(pipe.model.config, first_lost_index, len(real))
    landmarks = real.trajectory.landmarks
    face = FaceReference(networks, (TrackedFrame(real[index], landmarks[index]) for index in range(reference_count)))
    generated = _generate_frames(pipe, face, transcript, real, reference_count)

    report_step("Measuring")
    real_sequence = _extract_sequence(real, real.trajectory, face.rest)
    trajectory = FaceTrajectory.from_frames(track_face(networks, _iterate_frames(generated)), landmarks[0])
    lag = round(FPS * estimate_offset([(timeline, measure_lip_gap(real_sequence.shapes))])) if timeline else 0
    indices = _select_scored_frames(real, reference_count, lag)
    rows = {
        MODEL: _extract_sequence(generated, trajectory, face.rest).select_frames(indices),
        FROZEN: real_sequence.select_frames(np.full_like(indices, reference_count - 1)),
    }
    references = np.stack([crop_face(frame.image, frame.pose) for frame in map(face.get_frame, range(reference_count))])
    case = EvaluationCase(references, transcript, timeline, indices, real_sequence.select_frames(indices + lag), rows)
    scores = case.compute_scores()

    report_step("Drawing the figures")
    audio = read_audio(clip, RECORDING_RATE)[real.start * RECORDING_RATE // FPS :] if has_audio else None
    return Comparison(
        text,
        [_format_row(MODEL, timing, scores[MODEL]), _format_row(FROZEN, "none", scores[FROZEN])],
        _format_notes(real, reference_count, timing, lag, has_audio),
        SideBySideVideo(real, generated, reference_count, audio),
        **case.draw_figures(pipe),
    )


def _trim_timeline(timeline: Timeline, real: Recording, clip: str | Path) -> Timeline:
    shifted = timeline.shift_times(-real.start / FPS)
    trimmed = Timeline.from_spans(shifted.phones, shifted.words, len(real) / FPS)
    if not trimmed.words:
        raise FT2TFError(f"{escape_unprintable(clip)} has no speech while the face is visible. Use another clip.")
    return trimmed


def _generate_frames(
    pipe: FT2TFPipeline, face: FaceReference, transcript: Transcript, real: Recording, reference_count: int
) -> FrameStore:
    """Return the reference frames, followed by the generated ones."""
    frames = FrameStore()
    with closing(pipe.create_session(face, GenerationOptions()).generate_clips(transcript.generate_chunks())) as clips:
        for frame in (frame for clip in clips for frame in clip.frames):
            frames.append(real[len(frames)] if len(frames) < reference_count else frame)
    return frames


def _select_scored_frames(real: Recording, reference_count: int, lag: int) -> np.ndarray:
    """Return the indices of the generated frames whose real frame, `lag` frames later, shows the face."""
    indices = np.flatnonzero(real.trajectory.is_found) - lag
    indices = indices[(np.minimum(indices, indices + lag) >= reference_count) & (indices < len(real))]
    if not len(indices):
        raise FT2TFError("The face is visible too briefly to compare. Use a longer clip.")
    return indices


def _extract_sequence(frames: FrameStore | Recording, trajectory: FaceTrajectory, rest: np.ndarray) -> FaceSequence:
    return FaceSequence(trajectory.crop_faces(_iterate_frames(frames), rest), trajectory.compute_shapes(rest))


def _iterate_frames(frames: FrameStore | Recording) -> Iterator[np.ndarray]:
    return (frames[index] for index in range(len(frames)))


def _format_row(method: str, timing: str, scores: Scores) -> Row:
    rounded = {METRICS[key].label: value and round(value, METRICS[key].digits) for key, value in scores.items()}
    return {"Method": method, "Timing": timing, **rounded}


def _format_notes(real: Recording, reference_count: int, timing: str, lag: int, has_audio: bool) -> list[str]:
    frames = "the first frame" if reference_count == 1 else f"the first {reference_count} frames"
    notes = [f"The model was given {frames} and the words. Their timing came from {timing}."]
    if not has_audio:
        notes.append("The clip has no audio, so every frame is scored as speech, and there is no closure rate.")
    if real.start:
        notes.append(f"The first {real.start} frames have no face or an unstable color, and are dropped.")
    if lost_count := int((~real.trajectory.is_found).sum()):
        notes.append(f"The face is lost in {lost_count} frames, which are not scored.")
    if lag:
        offset = f"{abs(lag) * 1000 // FPS} ms {'behind' if lag > 0 else 'ahead of'}"
        notes.append(f"The real lips are {offset} the audio. Scores and figures compensate for it.")
    return notes
