"""One video to make, from the arguments of `say` or a row of `batch`."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

from ft2tf.errors import FT2TFError
from ft2tf.media.source import check_input, expand_home
from ft2tf.media.writer import WriteResult
from ft2tf.options import GenerationKwargs, GenerationOptions
from ft2tf.text.files import read_text

if TYPE_CHECKING:
    from ft2tf.face.reference import FaceReference
    from ft2tf.pipeline import FT2TFPipeline


@dataclass(frozen=True)
class Job:
    text: str | None
    text_file: str | None
    faces: tuple[str, ...]  # one photo or clip, or several photos
    face_index: int | None
    output: str
    subtitles: str | None
    options: GenerationKwargs

    @classmethod
    def from_settings(cls, settings: Mapping[str, Any]) -> Job:
        """`settings` has the names of `say`'s arguments. One that is None or absent takes its default."""
        given = {name: value for name, value in settings.items() if value is not None}
        if not given.keys() & {"text", "text_file", "audio"}:
            raise FT2TFError("Give the text to say, or --text-file, or --audio.")
        options = cast("GenerationKwargs", {k: v for k, v in given.items() if k in GenerationKwargs.__annotations__})
        if given.get("silent"):
            options["voice"] = None
        text, text_file, face = given.get("text"), given.get("text_file"), given["face"]
        if text_file is not None:
            text = read_text(expand_home(text_file))
            if text_file.lower().endswith(".ssml"):
                options["ssml"] = True
        faces = (face,) if isinstance(face, str) else tuple(face)
        return cls(text, text_file, faces, given.get("face_index"), given["output"], given.get("subtitles"), options)

    def get_output_paths(self) -> list[Path]:
        return [expand_home(path) for path in (self.output, self.subtitles) if path is not None]

    def check_settings(self) -> GenerationOptions:
        """Make the checks that load no model."""
        options = GenerationOptions(**self.options)
        options.check_text(self.text)
        for face in self.faces:
            check_input(face)
        options.check_outputs(self.output, self.subtitles, filter(None, [*self.faces, self.text_file]))
        return options

    def load_face(self) -> FaceReference:
        from ft2tf.face.reference import load_face

        return load_face(self.faces[0] if len(self.faces) == 1 else self.faces, self.face_index)

    def write_outputs(
        self, pipe: FT2TFPipeline, face: FaceReference, progress: Callable[[float], object]
    ) -> WriteResult:
        return pipe.write(
            self.text, face=face, path=self.output, subtitles=self.subtitles, progress=progress, **self.options
        )
