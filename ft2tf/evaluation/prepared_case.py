"""Building the case of one prepared clip: the model's output for the right and the wrong words, and the baselines."""

import zlib

import numpy as np

from ft2tf.data.store import Item, PreparedData
from ft2tf.errors import FT2TFError
from ft2tf.evaluation.case import EvaluationCase, FaceSequence
from ft2tf.evaluation.generation import generate_crops
from ft2tf.evaluation.metrics import FROZEN, MODEL, REAL, WRONG_WORDS
from ft2tf.evaluation.selection import MIN_SCORED_FRAMES
from ft2tf.evaluation.transcript import Transcript, get_reference_count
from ft2tf.face.crops import pad_crop
from ft2tf.face.networks import load_face_networks
from ft2tf.face.tracking import track_face
from ft2tf.face.trajectory import FaceTrajectory
from ft2tf.pipeline import FT2TFPipeline
from ft2tf.text.timeline import Timeline
from ft2tf.units import FPS


def build_case(
    pipe: FT2TFPipeline, data: PreparedData, item: Item, use_timing: bool, max_frames: int
) -> EvaluationCase:
    """Raises FT2TFError with the reason if the clip cannot be scored."""
    reference_count = get_reference_count(pipe.model.config, item.frame_count, item.frame_count)
    stop = min(item.frame_count, reference_count + max_frames)
    frame_indices = np.arange(reference_count, stop)
    timeline = data.read_annotations(item).timeline
    if len(frame_indices) < MIN_SCORED_FRAMES or not timeline.words:
        raise FT2TFError(f"It has no words, or fewer than {MIN_SCORED_FRAMES} frames to score.")
    references = data.read_images(item, "faces", range(reference_count))
    networks = load_face_networks(pipe.processor.download_options)
    last_landmarks = next(track_face(networks, [pad_crop(references[-1])])).landmarks
    if last_landmarks is None:
        raise FT2TFError("No face found in its reference frame.")
    shapes = data.read_array(item, "shapes", slice(reference_count - 1, stop))  # tracked at the source's resolution

    def track_crops(faces: np.ndarray, motion: np.ndarray | None = None) -> FaceSequence:
        trajectory = FaceTrajectory.from_frames(track_face(networks, map(pad_crop, faces)), last_landmarks)
        return FaceSequence(faces, trajectory.compute_shapes(shapes[0]), trajectory.is_found, motion)

    if use_timing:
        transcript = Transcript(
            item.text, Timeline.from_spans(timeline.phones, timeline.words, item.frame_count / FPS), item.language
        )
    else:
        transcript = Transcript.from_predicted_timing(pipe.model, item.text, item.language, item.frame_count)
    wrong_transcript = transcript.replace_words(np.random.default_rng(zlib.crc32(item.text.encode(errors="replace"))))
    generated = track_crops(*generate_crops(pipe, references, transcript, stop))
    # The frozen frame is tracked once, since tracking each copy would only add noise.
    frozen = track_crops(references[-1:], None if generated.motion is None else np.zeros_like(generated.motion[:1]))
    rows = {
        MODEL: generated,
        FROZEN: frozen.select_frames(np.zeros_like(frame_indices)),
        WRONG_WORDS: track_crops(*generate_crops(pipe, references, wrong_transcript, stop)),
        REAL: track_crops(data.read_images(item, "faces", frame_indices)),
    }
    ground_truth = FaceSequence(rows[REAL].faces, shapes[1:])
    return EvaluationCase(references, transcript, timeline, frame_indices, ground_truth, rows)
