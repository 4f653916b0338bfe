"""Dubs one video."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import Unpack

import av

from ft2tf.dubbing.encoding import select_format, write_dub
from ft2tf.dubbing.frames import FrameDubber
from ft2tf.dubbing.motion import MotionSampler
from ft2tf.dubbing.options import DubKwargs, DubOptions
from ft2tf.dubbing.segments import SegmentReader
from ft2tf.dubbing.soundtrack import Soundtrack
from ft2tf.dubbing.source import SourceVideo
from ft2tf.dubbing.span import Span
from ft2tf.dubbing.speech import create_speech
from ft2tf.errors import FT2TFError
from ft2tf.face.networks import load_face_networks
from ft2tf.face.reference import NO_FACE_MESSAGE, FaceReference
from ft2tf.face.tracking import FaceTracker, TrackedFrame
from ft2tf.media.codecs import OPAQUE_FORMATS
from ft2tf.media.output import check_output
from ft2tf.media.source import escape_unprintable
from ft2tf.media.subtitles import Caption
from ft2tf.processing import FT2TFProcessor
from ft2tf.rendering.renderer import RendererFactory
from ft2tf.session import GenerationSession

MAX_LISTED_SPANS = 10


@dataclass(frozen=True)
class DubResult:
    path: Path
    frame_count: int
    duration: float  # seconds
    captions: Sequence[Caption]  # of a text, timed from the start of the file
    speedup: float  # the largest factor by which a text was sped up to fit
    undubbed_spans: Sequence[tuple[float, float]]  # seconds of the span in which the person is absent or in profile

    def describe_notes(self) -> list[str]:
        """Return a sentence for each thing that the user should review."""
        notes = [f"The speech was sped up by as much as {self.speedup - 1:.0%} to fit."] if self.speedup > 1 else []
        if spans := self.undubbed_spans:
            listed = ", ".join(f"{start:.2f}-{end:.2f} s" for start, end in spans[:MAX_LISTED_SPANS])
            rest = f" and {len(spans) - MAX_LISTED_SPANS} more spans" if len(spans) > MAX_LISTED_SPANS else ""
            notes.append(f"The frames at {listed}{rest} are unchanged, since the person is absent or in profile.")
        return notes


def dub_video(
    processor: FT2TFProcessor,
    renderers: RendererFactory,
    video: str | Path,
    path: str | Path,
    **kwargs: Unpack[DubKwargs],
) -> DubResult:
    """The video is decoded twice: a segment ahead to track the face, and again to redraw and encode each frame."""
    options, model = DubOptions(**kwargs), processor.model
    if not renderers.renders_offsets:
        raise FT2TFError(f"`dub` needs a checkpoint of the `live` preset, got `{model.config.preset}`.")
    path = check_output(path, [video, *options.get_input_paths()], OPAQUE_FORMATS)
    source = SourceVideo(video)
    span = Span.from_times(options.start, options.end, source.duration)
    output_format = select_format(source, path, options.codec)
    pixel_format = output_format.video.pixel_format
    tracker = FaceTracker(load_face_networks(processor.download_options), options.face_index)
    no_face_error = FT2TFError(NO_FACE_MESSAGE.format(f"{escape_unprintable(video)} {span.describe_interval()}"))

    with ExitStack() as stack:
        reader = stack.enter_context(closing(SegmentReader(source, pixel_format, span, tracker, model.mouth_attention)))
        speech = create_speech(processor, options, span)
        soundtrack = Soundtrack(source, speech, span)
        if (first := next((segment for segment in reader.segments if segment.faces), None)) is None:
            raise no_face_error
        frame = next(iter(first.faces.values())).appearance.teeth_frame
        face = FaceReference(tracker.networks, [TrackedFrame(frame.image, frame.landmarks)])
        session = GenerationSession(processor, renderers.get_renderer(face), options.generation_options, face)
        motion = stack.enter_context(closing(MotionSampler(session, speech.read_chunks())))
        dubber = FrameDubber(model, span, chain(iter([first]), reader.segments), motion, options.label)
        del first
        frames = stack.enter_context(closing(dubber.dub_frames(source.read_frames(pixel_format))))

        def generate_frames() -> Iterator[av.VideoFrame]:
            for frame in frames:
                yield frame.frame
                if options.progress:
                    options.progress(min(frame.interval[1] / source.duration, 1))
            if not dubber.dubbed_count:
                raise no_face_error

        frame_count = write_dub(path, output_format, source, generate_frames(), soundtrack)
    return DubResult(path, frame_count, source.duration, speech.captions, speech.speedup, dubber.undubbed_spans)
