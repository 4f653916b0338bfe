"""A face and text or speech in, video out."""

from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import closing
from dataclasses import replace
from itertools import tee
from pathlib import Path
from typing import TYPE_CHECKING, Any, Unpack

import numpy as np

from ft2tf.devices import resolve_device
from ft2tf.dubbing.dub import DubResult, dub_video
from ft2tf.dubbing.options import DubKwargs
from ft2tf.errors import FT2TFError
from ft2tf.face.reference import FaceReference
from ft2tf.hub import DEFAULT_DOWNLOAD_OPTIONS, DownloadOptions
from ft2tf.media.clip import Clip
from ft2tf.media.subtitles import LazyCaptions, write_subtitles
from ft2tf.media.writer import WriteResult, write_video
from ft2tf.model.network import FT2TFNetwork
from ft2tf.options import GenerationKwargs, GenerationOptions, Text
from ft2tf.processing import Face, FT2TFProcessor, load_model
from ft2tf.realtime.session import LiveSession, SessionKwargs
from ft2tf.rendering.renderer import RendererFactory
from ft2tf.session import GenerationSession, get_input_paths

if TYPE_CHECKING:
    from ft2tf.model.modeling import FT2TFModel

MAX_CLIP_BYTES = 2 * 2**30  # of frames that one call holds in memory


class FT2TFPipeline[Model: FT2TFNetwork = Any]:
    """Makes videos with a model. It keeps no state between calls, and threads may share it.

    Every method takes the fields of `GenerationOptions` as keyword arguments.
    """

    def __init__(self, model: Model, download_options: DownloadOptions = DEFAULT_DOWNLOAD_OPTIONS) -> None:
        self.model = model.eval()
        self.processor = FT2TFProcessor(model, download_options)
        self.renderers = RendererFactory(model)

    @classmethod
    def from_pretrained(
        cls, model: str | Path | None = None, device: str | None = None, **hub_options: Any
    ) -> FT2TFPipeline:
        """Load a Hub id or a directory; by default, the packaged checkpoint.

        `device` is auto (the GPU if there is one), cpu, cuda or mps. The default is auto for `paper`, else cpu.
        `cache_dir`, `token` and `local_files_only` also apply to the text encoders, voices and face models.
        """
        loaded = load_model(model, **hub_options)
        return cls(loaded.to(resolve_device(device, loaded.config.preset)), DownloadOptions.from_kwargs(hub_options))

    def save_pretrained(self: FT2TFPipeline[FT2TFModel], save_directory: str | Path) -> None:
        """Save the model. Its config names the text encoders, so that is the whole pipeline."""
        self.model.save_pretrained(save_directory)

    def push_to_hub(self: FT2TFPipeline[FT2TFModel], repo_id: str, **hub_options: Any) -> Any:
        return self.model.push_to_hub(repo_id, **hub_options)

    def load_face(self, source: Face, face_index: int | None = None) -> FaceReference:
        """Prepare a photo, a list of photos or a clip for reuse. `face_index` counts from the left, from 0."""
        face = self.processor.load_face(source, face_index)
        self.renderers.get_renderer(face)
        return face

    def __call__(self, text: Text = None, *, face: Face, **options: Unpack[GenerationKwargs]) -> Clip:
        """Return the whole video, in memory. Audio without text is transcribed only if its captions are read."""
        clips, byte_count = [], 0
        with closing(self.stream(text, face=face, **options)) as stream:
            for clip in stream:
                clips.append(clip)
                if (byte_count := byte_count + clip.frames.nbytes) > MAX_CLIP_BYTES:
                    raise FT2TFError(f"The frames exceed {MAX_CLIP_BYTES >> 30} GB of memory. Use `write` or `stream`.")
        clip = Clip.join(clips)
        if clip.captions or clip.audio is None:
            return clip
        frontend = self.processor.create_audio_frontend(clip.audio, clip.sample_rate, options.get("language"))
        return replace(clip, captions=LazyCaptions(frontend.transcribe_captions))

    def write(
        self,
        text: Text = None,
        *,
        face: Face,
        path: str | Path,
        subtitles: str | Path | None = None,
        progress: Callable[[float], object] | None = None,
        **options: Unpack[GenerationKwargs],
    ) -> WriteResult:
        """Write a .mp4, .webm, .mov or .gif file in constant memory, and a .srt or .vtt file if `subtitles` names one.

        `progress` receives the seconds of video made so far.
        """
        checked = GenerationOptions(**options)
        checked.check_outputs(path, subtitles, get_input_paths(face))
        transcript = None
        if (
            subtitles is not None
            and checked.audio is not None
            and isinstance(text, str | None)
            and not (text or "").strip()
        ):
            face, audio = self.load_face(face), checked.audio  # an unusable face fails before the transcription
            if isinstance(audio, Iterator):  # it is read twice, and its producer may reuse a buffer
                audio, copy = tee(map(np.array, audio))
                checked = replace(checked, audio=copy)
            frontend = self.processor.create_audio_frontend(audio, checked.sample_rate, checked.language)
            transcript = frontend.transcribe_captions()
        with closing(self._generate_clips(text, face, checked)) as clips:
            result = write_video(_report_progress(clips, progress) if progress else clips, path)
        result = replace(result, captions=transcript or result.captions)
        if subtitles is not None:
            write_subtitles(result.captions, subtitles)
        return result

    def stream(self, text: Text = None, *, face: Face, **options: Unpack[GenerationKwargs]) -> Generator[Clip]:
        """Yield short clips as soon as a clause of the text, or a frame of the audio, has arrived."""
        return self._generate_clips(text, face, GenerationOptions(**options))

    def dub(self, video: str | Path, *, path: str | Path, **options: Unpack[DubKwargs]) -> DubResult:
        """Write `video` with new speech, in constant memory. Only the lower face changes."""
        return dub_video(self.processor, self.renderers, video, path, **options)

    def open_session(self, *, face: Face, **options: Unpack[SessionKwargs]) -> LiveSession:
        """Start a live avatar, which speaks the text and audio that are pushed to it, and otherwise idles."""
        return LiveSession(self.processor, self.renderers, self.load_face(face), **options)

    def create_session(self, face: Face, options: GenerationOptions) -> GenerationSession:
        face = self.load_face(face)
        return GenerationSession(self.processor, self.renderers.get_renderer(face), options, face)

    def _generate_clips(self, text: Text, face: Face, options: GenerationOptions) -> Generator[Clip]:
        chunks = self.processor.generate_chunks(text, options)
        return self.create_session(face, options).generate_clips(chunks)


def _report_progress(clips: Iterable[Clip], progress: Callable[[float], object]) -> Iterator[Clip]:
    seconds = 0.0
    for clip in clips:
        yield clip
        progress(seconds := seconds + clip.duration)
