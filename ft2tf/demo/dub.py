"""The Dub tab: a video and new speech in, the same video saying it out."""

from pathlib import Path
from typing import Any

import gradio as gr

from ft2tf.demo import markup, speech
from ft2tf.demo.checks import FieldError, attribute_errors, validate_text, validate_upload
from ft2tf.demo.form import Form, Updates, add_endpoint
from ft2tf.demo.limits import MAX_CHARACTERS, MAX_DUB_PIXELS, MAX_RECORDING_SECONDS
from ft2tf.demo.picker import CLIP_FORMATS, MediaKind, Picker, write_image_preview
from ft2tf.demo.results import ResultPanel
from ft2tf.demo.speech import AUTOMATIC, parse_choice
from ft2tf.demo.storage import create_output_path
from ft2tf.dubbing.cues import read_cues
from ft2tf.dubbing.options import DubKwargs
from ft2tf.dubbing.source import SourceVideo
from ft2tf.errors import FT2TFError
from ft2tf.media.container import END_TOLERANCE
from ft2tf.media.image import is_image
from ft2tf.media.label import AI_LABEL
from ft2tf.media.size import check_size
from ft2tf.pipeline import FT2TFPipeline
from ft2tf.speech.voice import DEFAULT_VOICE

INTRODUCTION = (
    f"Give a video of up to {MAX_RECORDING_SECONDS} seconds, and new speech that fits in it. "
    "Only the lower face and the sound change."
)
FACE_CHOICES: list[tuple[str, str | int]] = [
    ("Largest", AUTOMATIC),
    *((f"Number {index + 1} from the left", index) for index in range(5)),
]


class DubTab:
    def __init__(self, pipe: FT2TFPipeline) -> None:
        self._pipe = pipe
        self.form = form = Form("dub")
        gr.HTML(markup.render_note(INTRODUCTION))
        with gr.Row():
            with gr.Column(min_width=300):
                buttons = {"choose": "Upload a video", "clip": "Record a clip"}
                Picker(form, "video", "Video", MediaKind(CLIP_FORMATS, buttons, _write_video_preview))
                text = form.add_text(label="The new words", placeholder="Type them, or give a recording.", lines=2)
                recording = speech.add_recording_picker(form)
                dub_button = form.add_button("Dub")
                with gr.Row():
                    speech.add_voice_choice(form, allow_silent=False)
                    speech.add_language_choice(form)
                with gr.Accordion("More options", open=False):
                    subtitles = _add_rare_settings(form)
            with gr.Column(min_width=300):
                self._result = result = ResultPanel("dubbed", "Video", ["video"])

        for picker in (recording, subtitles):
            self.bind_restore(picker.change)
        dubbed = form.bind_submission([dub_button.click, text.submit], self.dub, result.outputs, result.video)
        result.enable_downloads(dubbed.success)
        add_endpoint("dub", self.dub, form.get_inputs(self.dub), result.downloads)

    def bind_restore(self, trigger: Any) -> None:
        """Disable the inputs that a recording or subtitles replace."""
        self.form.disable_while_set(trigger, ["text"], ["recording", "subtitles_file"])
        self.form.disable_while_set(trigger, ["voice", "language"], ["recording"])

    def dub(
        self,
        video: str | None,
        text: str | None = "",
        recording: str | None = None,
        subtitles_file: str | None = None,
        voice: str = DEFAULT_VOICE,
        language: str = AUTOMATIC,
        start: float | None = None,
        end: float | None = None,
        face_index: int | str = AUTOMATIC,
    ) -> Updates:
        """Give a video new speech from a recording, from timed subtitles, or else from a text. Returns the mp4."""
        progress = gr.Progress()
        with attribute_errors("video"):
            _check_video(file := validate_upload(video, "a video"))
        options = _parse_speech(text, recording, subtitles_file) | DubKwargs(
            voice=str(speech.parse_voice(voice)),
            language=parse_choice(language),
            start=start,
            end=end,
            face_index=None if face_index == AUTOMATIC else int(face_index),
            codec="h264",  # browsers do not all play the HEVC that a 10-bit source would get
            label=AI_LABEL,
            progress=lambda fraction: progress(fraction, "Dubbing"),
        )
        progress(0, "Fitting the speech and finding the face")
        try:
            result = self._pipe.dub(file, path=create_output_path("ft2tf-dub.mp4"), **options)
        except FT2TFError as error:
            for name, field in {"`text`": "text", "`audio`": "recording", str(file): "video"}.items():
                if name in str(error):
                    raise FieldError(field, str(error)) from error
            raise
        values = [str(result.path), markup.render_note(" ".join(result.describe_notes())), str(result.path)]
        return dict(zip(self._result.outputs, values, strict=True))


def _add_rare_settings(form: Form) -> Picker:
    """Returns the picker of subtitles."""
    with gr.Row():
        form.add_field("start", gr.Number(None, label="From (seconds)", placeholder="The start", min_width=110))
        form.add_field("end", gr.Number(None, label="To (seconds)", placeholder="The end", min_width=110))
        form.add_field("face_index", gr.Dropdown(FACE_CHOICES, label="Face", filterable=False, min_width=220))
    buttons = {"choose": "Upload timed subtitles", "remove": "Remove"}
    kind = MediaKind("subtitles (SRT, WebVTT)", buttons, lambda file: str(_validate_subtitles(file)), gr.File)
    return Picker(form, "subtitles_file", "Subtitles, in place of the text", kind)


def _parse_speech(text: str | None, recording: str | None, subtitles_file: str | None) -> DubKwargs:
    if recording and subtitles_file:
        raise FieldError("recording", "Give a recording or subtitles, not both. Remove one of them.")
    if recording:
        return {"audio": speech.validate_recording(recording)[0]}
    if subtitles_file:
        return {"subtitles_file": _validate_subtitles(validate_upload(subtitles_file, "subtitles"))}
    return {"text": validate_text(text)}


def _validate_subtitles(file: Path) -> Path:
    if (count := sum(len(cue.text) for cue in read_cues(file))) > MAX_CHARACTERS:
        raise FT2TFError(f"{file.name} has {count:,} characters to say; this demo takes {MAX_CHARACTERS:,}.")
    return file


def _check_video(file: Path) -> None:
    if is_image(file):
        raise FT2TFError(f"{file.name} is a photo, which the Speak tab can animate.")
    source = SourceVideo(file)
    check_size(file, source.first_frame.width, source.first_frame.height, MAX_DUB_PIXELS)
    if source.duration > MAX_RECORDING_SECONDS + END_TOLERANCE:
        raise FieldError("video", f"{file.name} is longer than {MAX_RECORDING_SECONDS} seconds. Use a shorter one.")


def _write_video_preview(file: Path) -> Path:
    _check_video(file)
    return write_image_preview(file)
