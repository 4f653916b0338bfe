"""Turning one clip or still into a prepared item."""

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import chain, islice

import numpy as np

from ft2tf.data.source import Source
from ft2tf.data.store import Item, encode_image, pack_images
from ft2tf.errors import FT2TFError
from ft2tf.face.crops import crop_face, crop_mouth
from ft2tf.face.geometry import estimate_rest_shape, measure_eye_span
from ft2tf.face.light import measure_light
from ft2tf.face.networks import load_face_networks
from ft2tf.face.tracking import track_face
from ft2tf.face.trajectory import FaceTrajectory, find_cuts
from ft2tf.hub import DEFAULT_DOWNLOAD_OPTIONS
from ft2tf.media.audio import read_audio
from ft2tf.media.image import is_image, read_image
from ft2tf.media.mel import compute_mel_spectrogram
from ft2tf.media.video import read_frames
from ft2tf.speech.alignment import LANGUAGE, align_transcript
from ft2tf.text.timeline import Timeline
from ft2tf.units import FPS, SPEECH_RATE

MIN_USABLE_FRACTION = 0.5  # of a clip that must show the face continuously
MIN_RELATIVE_CONTRAST = 0.5  # of the clip's median; the tracker still finds a face in some corrupt, gray frames
MAX_BUFFERED_BYTES = 100 * 2**20  # of frames, in each worker


@dataclass(frozen=True)
class ExtractedItem:
    item: Item
    timeline: Timeline
    arrays: dict[str, np.ndarray]
    samples: np.ndarray | None  # of a clip, from its first retained frame
    note: str | None  # which frames were dropped, if any


def extract_item(source: Source, keep_images: bool = True) -> ExtractedItem:
    """Track, align and crop one file. Raises FT2TFError with the reason if it is unusable."""
    is_still = is_image(source.path)
    text, language, timeline, samples = "", LANGUAGE, Timeline((), ()), None
    if not is_still:
        audio = read_audio(source.path)
        text, language, timeline = align_transcript(audio, source.read_transcript(), source.language, proofread=False)

    frames, second_pass = _read_frames_twice(source)
    trajectory = FaceTrajectory.from_frames(track_face(load_face_networks(DEFAULT_DOWNLOAD_OPTIONS), frames))
    first, stop = _find_usable_frames(trajectory)
    landmarks = trajectory.landmarks[first:stop]
    arrays = _compute_face_arrays(trajectory[first:stop], islice(second_pass, first, stop), keep_images)
    if not is_still:
        shifted = timeline.shift_times(-first / FPS)
        timeline = Timeline.from_spans(shifted.phones, shifted.words, len(landmarks) / FPS)
        if not (timeline.get_word_indices(0, len(landmarks)) >= 0).any():
            raise FT2TFError("There is no speech in the frames that show the face.")
        samples = audio[first * SPEECH_RATE // FPS :]
        arrays["mel"] = compute_mel_spectrogram(samples).astype(np.float16)

    item = Item(
        **{name: getattr(source, name) for name in ("id", "corpus", "speaker", "recording", "split", "emotion")},
        source=source.name,
        text=text,
        language=language,
        frame_count=len(landmarks),
        eye_span=float(np.median(measure_eye_span(arrays["poses"]))),
        has_images=keep_images,
        source_bytes=source.path.stat().st_size,
    )
    dropped = len(trajectory) - len(landmarks)
    cause = "where the face is lost, damaged or in another shot"
    note = f"dropped {dropped} of {len(trajectory)} frames, {cause}" if dropped else None
    return ExtractedItem(item, timeline, arrays, samples, note)


def _read_frames_twice(source: Source) -> tuple[Iterable[np.ndarray], Iterable[np.ndarray]]:
    """Return two iterables of the same frames. A long clip is decoded twice, to bound memory."""
    if source.is_still:
        image = read_image(source.path)
        return [image], [image]
    reader, buffered = read_frames(source.path), []
    for frame in reader:
        buffered.append(frame)
        if len(buffered) * frame.nbytes > MAX_BUFFERED_BYTES:
            return chain(buffered, reader), read_frames(source.path)
    return buffered, buffered


def _find_usable_frames(trajectory: FaceTrajectory) -> tuple[int, int]:
    """Return the start and stop of the longest run of frames with a face, normal contrast and no cut."""
    if not trajectory.is_found.any():
        raise FT2TFError("No face found.")
    contrasts = trajectory.colors.std((1, 2))
    is_usable = trajectory.is_found & (contrasts >= MIN_RELATIVE_CONTRAST * np.median(contrasts[trajectory.is_found]))
    boundaries = np.union1d(np.flatnonzero(np.diff(is_usable)) + 1, find_cuts(trajectory.landmarks))
    longest = max(np.split(np.arange(len(trajectory)), boundaries), key=lambda run: is_usable[run].sum())
    if len(longest) < MIN_USABLE_FRACTION * len(trajectory):
        raise FT2TFError(f"The face is continuously visible for only {len(longest)} of {len(trajectory)} frames.")
    return int(longest[0]), int(longest[-1]) + 1


def _compute_face_arrays(
    trajectory: FaceTrajectory, frames: Iterable[np.ndarray], keep_images: bool
) -> dict[str, np.ndarray]:
    landmarks, poses, shapes = trajectory.landmarks, trajectory.compute_poses(), trajectory.compute_shapes()
    rest = estimate_rest_shape(shapes)
    faces, mouths, lights = [], [], []
    for index, frame in enumerate(frames):
        if index % FPS == 0:
            lights.append(measure_light(frame, landmarks[index]))
        if keep_images:
            faces.append(encode_image(crop_face(frame, poses[index])))
            mouths.append(encode_image(crop_mouth(frame, poses[index], rest)))
    arrays = {"poses": poses, "shapes": shapes.astype(np.float16), "rest": rest, "light": np.median(lights, axis=0)}
    return arrays | (pack_images("faces", faces) | pack_images("mouths", mouths) if keep_images else {})
