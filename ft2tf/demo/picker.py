"""Selection of a media file, by upload or from the webcam or the microphone. static/picker.js has the controls.

Gradio's media inputs convert or refuse what they are given, and a browser cannot show HEIC, HEVC or MPEG. So the
file goes to the pipeline unmodified, and the page shows a preview decoded by `ft2tf.media`.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path

import gradio as gr
from PIL import Image

from ft2tf.demo.checks import FieldError, validate_upload
from ft2tf.demo.events import LIGHT_QUEUE
from ft2tf.demo.form import Form, Updates
from ft2tf.demo.limits import MAX_RECORDING_SECONDS, MAX_UPLOAD_MB
from ft2tf.demo.storage import create_output_path
from ft2tf.errors import FT2TFError
from ft2tf.media.image import is_image, read_image
from ft2tf.media.video import read_frames

PREVIEW_SIDE = 720  # pixels
PHOTO_FORMATS = "a photo (JPEG, PNG, WebP, HEIC, AVIF, TIFF, BMP)"
CLIP_FORMATS = "a clip (MP4, MOV, WebM, MKV, AVI, MPEG, GIF)"
AUDIO_FORMATS = "audio (WAV, MP3, M4A, AAC, FLAC, Ogg, Opus)"

# `data-states` lists the states of picker.js in which an element is shown.
CONTROLS = """<div class="picker-controls">
  <video data-states="photo clip recording-clip" hidden autoplay muted playsinline></video>
  <output data-states="recording-clip recording-speech uploading checking" hidden></output>
  <progress data-states="uploading checking" hidden></progress>
  <input type="file" hidden{audio_attribute}>
  <div class="picker-buttons">
    {buttons}
    <button data-action="capture" data-states="photo" hidden>Take the photo</button>
    <button data-action="start" data-states="clip" hidden>Start recording</button>
    <button data-action="stop" data-states="recording-clip recording-speech" hidden>Stop recording</button>
    <button data-action="cancel" data-states="photo clip recording-clip recording-speech uploading" hidden>
      Cancel
    </button>
  </div>
</div>"""
SCRIPT = """new Picker(element, {{
  maxMegabytes: {max_megabytes},
  maxSeconds: {max_seconds},
  onUpload: () => trigger("upload"),
  onRemove: () => trigger("clear"),
  onMessage: () => trigger("notify"),
  onChange: () => trigger("input"),
}});"""


def write_image_preview(file: Path) -> Path:
    """Write a photo, or a clip's first frame, as a small JPEG."""
    image = Image.fromarray(read_image(file) if is_image(file) else next(read_frames(file)))
    image.thumbnail((PREVIEW_SIDE, PREVIEW_SIDE))
    image.save(path := create_output_path("preview.jpg"), quality=90)
    return path


@dataclass(frozen=True)
class MediaKind:
    """What a picker accepts."""

    formats: str  # named in the message for a refused file
    buttons: Mapping[str, str]  # labels, by the names of their actions in picker.js
    create_preview: Callable[[Path], object] = write_image_preview  # raises FT2TFError to refuse the file
    preview_type: type[gr.Image | gr.Audio | gr.File] = gr.Image
    records_audio: bool = True
    max_seconds: int = MAX_RECORDING_SECONDS  # of a capture


class Picker:
    """The form's `field` holds the selected file. A refused file leaves it unchanged."""

    def __init__(self, form: Form, field: str, label: str, kind: MediaKind, example: str | None = None) -> None:
        self._kind, element_id = kind, f"{form.name}-{field}-picker"
        with gr.Column(
            elem_id=element_id, elem_classes=["picker", "field"] + ["optional"] * ("remove" in kind.buttons)
        ):
            self.preview = kind.preview_type(
                example,
                label=label,
                interactive=False,
                buttons=[],
                elem_id=f"{element_id}-preview",
                elem_classes="preview",
            )
            controls = gr.HTML(
                _render_controls(kind),
                js_on_load=SCRIPT.format(max_megabytes=MAX_UPLOAD_MB, max_seconds=kind.max_seconds),
                apply_default_css=False,
            )
            message = form.add_message(field)
        self.change = controls.input  # the event that follows each change of the file
        self.file = form.add_field(field, gr.File(label=label, visible=False), self.change)
        form.saved.append(self.preview)
        self.outputs = [self.file, self.preview]
        picker = f"pickers.get('{element_id}')"
        self.change_script = f"() => {picker}.onChange()"

        controls.notify(None, None, message, js=f"() => renderMessage({picker}.message)")
        controls.clear(None, None, [*self.outputs, message], js="() => [null, null, '']").then(
            None, js=self.change_script
        )
        check = form.bind_handler(
            controls.upload,
            self.select_file,
            [gr.File(visible=False)],
            self.outputs,
            field,
            js=f"() => {picker}.beginCheck()",
            trigger_mode="always_last",
            **LIGHT_QUEUE,
        )
        check.success(None, message, js=f"message => {picker}.finishCheck(!message)")
        self.accepted = form.require_success(check, field)  # the event that follows an upload, unless it is refused
        check.failure(None, js=f"() => {picker}.finishCheck(false)")

    def select_file(self, path: str | Path | None) -> Updates:
        """Return the updates to `outputs` that select this file."""
        file = validate_upload(path, "a file")
        try:
            return {self.preview: self._kind.create_preview(file), self.file: str(file)}
        except FieldError:  # the format is not the cause
            raise
        except FT2TFError as error:
            raise FT2TFError(f"{error} This field takes {self._kind.formats}.") from error


def _render_controls(kind: MediaKind) -> str:
    buttons = (
        f'<button data-action="{name}" data-states="idle">{text}</button>' for name, text in kind.buttons.items()
    )
    return CONTROLS.format(audio_attribute=" data-audio" * kind.records_audio, buttons="".join(buttons))
