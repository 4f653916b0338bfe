"""Generating 96 px faces with either preset. Nothing here has access to a target frame."""

import numpy as np

from ft2tf.evaluation.transcript import Transcript
from ft2tf.options import GenerationOptions
from ft2tf.pipeline import FT2TFPipeline
from ft2tf.session import GenerationSession


def create_crop_session(pipe: FT2TFPipeline, references: np.ndarray) -> GenerationSession:
    """Blending and idle motion are off, since they would change pixels that the model did not generate."""
    renderer = pipe.renderers.create_crop_renderer(references, pipe.processor.download_options)
    return GenerationSession(pipe.processor, renderer, GenerationOptions(gestures=False))


def generate_crops(
    pipe: FT2TFPipeline, references: np.ndarray, transcript: Transcript, stop: int
) -> tuple[np.ndarray, np.ndarray | None]:
    """Generate from the frame after `references`, uint8 (K, 96, 96, 3), until frame `stop` of the transcript.

    Returns the faces, uint8 (T, 96, 96, 3), and the predicted offsets (T, M, 3) if they are what is rendered.
    """
    session, faces, offsets = create_crop_session(pipe, references), [], []
    for chunk, motion in session.predict_motion(transcript.generate_chunks(range(len(references), stop))):
        faces += [clip.frames for clip in session.render_clips(chunk, motion)]
        offsets.append(motion.speech)
    return np.concatenate(faces), np.concatenate(offsets) if pipe.renderers.renders_offsets else None
