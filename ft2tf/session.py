"""The one path from speech to frames."""

from collections.abc import Generator, Iterable, Iterator
from contextlib import closing
from fractions import Fraction
from pathlib import Path

import torch

from ft2tf.face.reference import FaceReference
from ft2tf.media.clip import Clip
from ft2tf.media.source import expand_home
from ft2tf.options import GenerationOptions
from ft2tf.prefetch import prefetch
from ft2tf.processing import FT2TFProcessor
from ft2tf.rendering.compositor import Compositor
from ft2tf.rendering.motion import FaceMotion, MotionPredictor
from ft2tf.rendering.renderer import Renderer
from ft2tf.rendering.resampling import MotionResampler, Segment
from ft2tf.speech.chunk import SpeechChunk
from ft2tf.units import FPS


class GenerationSession:
    """Owns one video's state and clock. Each call continues the video where the last one ended."""

    def __init__(
        self,
        processor: FT2TFProcessor,
        renderer: Renderer,
        options: GenerationOptions,
        face: FaceReference | None = None,
    ) -> None:
        self._processor, self._renderer, self._options = processor, renderer, options
        self._face = face  # a cached renderer refers to its face only weakly
        has_idle_motion = options.gestures and (face is None or face.is_still)
        self.predictor = MotionPredictor(
            processor.model,
            renderer.visual,
            options.seed,
            has_idle_motion,
            options.emotion_strength,
            renderer.mouth_memory,
        )
        self._input_paths = get_input_paths(face, *options.get_input_paths())
        self._compositor = None
        if face is not None and (options.size is not None or options.background is not None):
            self._compositor = Compositor(face, options.frame_size, options.background_image, processor.model.config)

    def generate_clips(self, chunks: Iterable[SpeechChunk]) -> Generator[Clip]:
        """Yield the video as short clips."""
        try:
            with closing(self.predict_motion(chunks)) as motions:
                if (fps := self._options.frame_rate) == FPS:
                    for chunk, motion in motions:
                        yield from self.render_clips(chunk, motion)
                else:
                    is_still = self._face is None or self._face.is_still
                    for segment in MotionResampler(fps, is_still).generate_segments(motions):
                        yield from self._render_segment(segment, fps)
        finally:
            if self._face is not None:  # a clip is read lazily, so only now is the count complete
                self._face.report_dropped_frames()

    def predict_motion(self, chunks: Iterable[SpeechChunk]) -> Generator[tuple[SpeechChunk, FaceMotion]]:
        """Yield each chunk with its motion. The next chunk is synthesized and encoded on another thread."""
        encoded = ((chunk, self._processor.encode_speech([chunk], self._options.emotion)) for chunk in chunks)
        with closing(prefetch(encoded)) as prefetched:
            for chunk, inputs in prefetched:
                yield chunk, self.predictor.predict_motion(chunk, inputs)

    def render_clips(self, chunk: SpeechChunk, motion: FaceMotion) -> Iterator[Clip]:
        """Render one chunk at FPS. With `size` or `background`, chunks must come in order."""
        return self._render_segment(
            Segment(motion.start, motion, chunk.samples, chunk.sample_rate, chunk.captions), FPS
        )

    @torch.inference_mode()
    def _render_segment(self, segment: Segment, fps: int | Fraction) -> Iterator[Clip]:
        start, audio, rate = segment.start, None, segment.sample_rate
        batches = self._renderer.render_frames(segment.motion)
        for frames in self._compositor.compose_frames(batches, segment.motion) if self._compositor else batches:
            if segment.samples is not None and rate:
                # On the video's clock, since a frame need not last a whole number of samples.
                origin, first, after = (index * rate // fps for index in (segment.start, start, start + len(frames)))
                audio = segment.samples[first - origin : after - origin]
            captions = segment.captions if start == segment.start else ()
            has_size = self._options.size is not None
            yield Clip(frames, audio, rate, captions, fps, self._input_paths, has_explicit_size=has_size)
            start += len(frames)


def get_input_paths(face: object, *others: object) -> frozenset[Path]:
    """Return the files among a video's inputs, which its output must not replace."""
    faces = face.paths if isinstance(face, FaceReference) else face if isinstance(face, list | tuple) else [face]
    sources = (*faces, *others)
    return frozenset(expand_home(source).absolute() for source in sources if isinstance(source, str | Path))
