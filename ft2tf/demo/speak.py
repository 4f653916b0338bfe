"""The Speak tab: a face and a text or a recording in, a video out."""

from collections.abc import Generator, Iterable, Sequence
from contextlib import closing
from pathlib import Path
from typing import Any

import gradio as gr
import matplotlib.cbook

from ft2tf.demo import markup, speech
from ft2tf.demo.checks import attribute_errors, describe_error, validate_text, validate_upload
from ft2tf.demo.events import HEAVY_QUEUE
from ft2tf.demo.form import Form, Updates, add_endpoint
from ft2tf.demo.picker import CLIP_FORMATS, PHOTO_FORMATS, MediaKind, Picker, write_image_preview
from ft2tf.demo.results import BUTTON_OPTIONS, ResultPanel
from ft2tf.demo.speech import AUTOMATIC, parse_choice
from ft2tf.demo.videos import convert_for_playback, convert_to_gif, write_labeled_video
from ft2tf.errors import FT2TFError
from ft2tf.media.clip import Clip
from ft2tf.media.frame_options import TRANSPARENT, is_transparent
from ft2tf.media.image import is_image
from ft2tf.media.subtitles import Caption, write_subtitles
from ft2tf.media.writer import check_video_format
from ft2tf.model.presets import EMOTIONS
from ft2tf.options import MAX_EMOTION_STRENGTH, GenerationKwargs, GenerationOptions
from ft2tf.pipeline import FT2TFPipeline
from ft2tf.speech.voice import DEFAULT_VOICE, OFFERED_VOICES
from ft2tf.units import FPS, SPEED_RANGE

EXAMPLE_PHOTO = str(matplotlib.cbook.get_sample_data("grace_hopper.jpg", asfileobj=False))
EXAMPLE_TEXT = "Hello! A moment ago I was only a photograph. Type something, and I will be happy to say it."
FACE = MediaKind(
    f"{PHOTO_FORMATS} or {CLIP_FORMATS}",
    {"choose": "Upload a file", "photo": "Take a photo", "clip": "Record a clip"},
    records_audio=False,
)
ORIGINAL = "original"
SIZES = ("1920x1080", "1280x720", "1080x1920", "720x1280", "1080x1080", "512x512")
COLORS = {"White": "white", "Black": "black", "Green screen": "#00b140", "Transparent": TRANSPARENT}
OUTPUT_CHOICES: dict[str, tuple[str, list[Any]]] = {  # labels and choices; the first is the default
    "container": ("Format", [("MP4", "mp4"), ("WebM", "webm"), ("MOV", "mov")]),
    "size": ("Size", [("Original", ORIGINAL), *((size.replace("x", "×"), size) for size in SIZES)]),
    "fps": ("Frame rate", [(f"{rate} fps", rate) for rate in (FPS, 24, 29.97, 30, 50, 60)]),
    "background": ("Background", [("Original", ORIGINAL), *COLORS.items()]),
    "subtitle_format": ("Subtitles", [("SubRip", "srt"), ("WebVTT", "vtt")]),
}


class SpeakTab:
    def __init__(self, pipe: FT2TFPipeline) -> None:
        self._pipe = pipe
        self.form = form = Form("speak")
        with gr.Row():
            with gr.Column(min_width=300):
                self._face = Picker(form, "face", "Face", FACE, EXAMPLE_PHOTO)
                text = form.add_text(
                    EXAMPLE_TEXT,
                    label="What to say",
                    placeholder="Type a sentence. With your own recording, you can leave this empty.",
                    lines=2,
                )
                self._recording = speech.add_recording_picker(form)
                generate_button = form.add_button("Generate")
                _add_settings(form)
            with gr.Column(min_width=300):
                self._result = result = ResultPanel("video", "Video", ["video", "subtitles"])
                with result.button_row:
                    gif_button = gr.Button("Download GIF", **BUTTON_OPTIONS)
                form.add_message("gif")
        self._last_video, self._gif = gr.State(), gr.File(label="GIF", visible=False)

        # A recording is unlikely to match the example text.
        script = "(file, text, example) => file && text === example ? '' : text"
        example = gr.Textbox(EXAMPLE_TEXT, visible=False)
        self._recording.change(None, [self._recording.file, text, example], text, js=script)
        self._disable_voice(self._recording.change)

        outputs = [*result.outputs, self._last_video]
        generated = form.bind_submission([generate_button.click, text.submit], self.speak, outputs, result.video)
        result.enable_downloads(generated.success)
        generated.success(None, result.video, gif_button, js="video => createUpdate({ interactive: !!video })")
        add_endpoint("speak", self.speak, form.get_inputs(self.speak), [*result.downloads, self._last_video])

        # A GIF takes longer than its video, so it is created on demand.
        gif_options = {"show_progress_on": result.video, **HEAVY_QUEUE}
        converted = form.bind_handler(
            gif_button.click, self.create_gif, [self._last_video], [self._gif], "gif", **gif_options
        )
        converted.success(None, self._gif, self._gif, js="file => { downloadFile(file); return null }")
        add_endpoint("gif", self.create_gif, [self._last_video], [self._gif])

    def bind_restore(self, trigger: Any) -> None:
        """Finish loading the page, once its inputs are restored."""
        # As the input's own value, the example would become a link to a sample file in the API's defaults.
        trigger(None, self._face.outputs, self._face.file, js="(file, preview) => file ?? preview")
        self._disable_voice(trigger)

    def speak(
        self,
        text: str | None,
        face: str | None,
        voice: str = DEFAULT_VOICE,
        emotion: str = AUTOMATIC,
        speed: float = 1.0,
        recording: str | None = None,
        language: str = AUTOMATIC,
        emotion_strength: float = 1.0,
        ssml: bool = False,
        container: str = "mp4",
        size: str = ORIGINAL,
        fps: float = FPS,
        background: str = ORIGINAL,
        background_image: str | None = None,
        subtitle_format: str = "srt",
    ) -> Updates:
        """Make a video of a photo or a clip saying a text or a recording. Returns the video and its subtitles."""
        progress, text, name = gr.Progress(), validate_text(text), f"ft2tf.{container}"
        options = GenerationKwargs(
            voice=speech.parse_voice(voice),
            language=parse_choice(language),
            emotion=parse_choice(emotion),
            emotion_strength=emotion_strength,
            size=None if size == ORIGINAL else size,
            fps=fps,
            background=None if background == ORIGINAL else background,
        )
        if background_image:
            options["background"] = validate_upload(background_image, "a background")
        recording_seconds = 0.0
        if recording:
            options["audio"], recording_seconds = speech.validate_recording(recording)
            text = "" if text == EXAMPLE_TEXT else text  # what an API call sends when it leaves the text out
        else:
            options |= {"speed": speed, "ssml": ssml}
        _check_options(GenerationOptions(**options), text, name)
        progress(0, "Finding the face")
        with attribute_errors("face"):
            reference = self._pipe.load_face(validate_upload(face, "a photo or a clip"))

        progress(0, "Listening to the recording" if recording else "Reading the text")
        clips = self._pipe.stream(text, face=reference, **options)
        with closing(clips), speech.explain_mismatch(recording, "recording"):
            result = write_labeled_video(_report_progress(clips, text, recording_seconds, progress), name)
        notes, captions = [reference.describe_dropped_frames("your clip")], result.captions
        if recording and not text:
            progress(1, "Transcribing the subtitles")
            captions = self._transcribe_captions(recording, options["language"], notes)
        subtitles = write_subtitles(captions, result.path.with_suffix(f".{subtitle_format}"))
        playable, note = convert_for_playback(result.path), markup.render_note(" ".join(filter(None, notes)))
        values = [str(playable), note, str(result.path), str(subtitles)]
        return dict(zip(self._result.outputs, values, strict=True)) | {self._last_video: playable}

    def create_gif(self, video: Path | None) -> Updates:
        """Make a GIF of the last video that this client generated."""
        if video is None or not video.exists():
            raise FT2TFError("There is no recent video to make a GIF of. Generate one first.")
        return {self._gif: str(convert_to_gif(video))}

    def _transcribe_captions(self, recording: str, language: str | None, notes: list[str]) -> Sequence[Caption]:
        try:
            return self._pipe.processor.create_audio_frontend(recording, None, language).transcribe_captions()
        except FT2TFError as error:  # the video does not depend on the words
            notes.append(f"There are no subtitles. {describe_error(error)}")
            return ()

    def _disable_voice(self, trigger: Any) -> None:
        self.form.disable_while_set(trigger, ["voice", "speed", "ssml"], ["recording"])


def _add_settings(form: Form) -> None:
    emotions = [("Automatic", AUTOMATIC), *((name.title(), name) for name in EMOTIONS)]
    with gr.Row():
        speech.add_voice_choice(form, allow_silent=True)
        speech.add_language_choice(form)
        form.add_field("emotion", gr.Dropdown(emotions, label="Emotion", filterable=False, min_width=140))
    with gr.Accordion("More options", open=False):
        with gr.Row():
            slider_options: dict[str, Any] = {"value": 1.0, "step": 0.05, "buttons": [], "min_width": 200}
            form.add_field("speed", gr.Slider(*SPEED_RANGE, label="Speed", **slider_options))
            strength = gr.Slider(0, MAX_EMOTION_STRENGTH, label="Emotion strength", **slider_options)
            form.add_field("emotion_strength", strength)
        form.add_field(
            "ssml", gr.Checkbox(label='Read the text as SSML, such as <speak>Wait <break time="1s"/> now.</speak>')
        )
        with gr.Row():
            for field, (label, choices) in OUTPUT_CHOICES.items():
                form.add_field(field, gr.Dropdown(choices, label=label, filterable=False, min_width=150))
        buttons = {"choose": "Upload a background image", "remove": "Remove"}
        kind = MediaKind(PHOTO_FORMATS, buttons, _write_background_preview)
        Picker(form, "background_image", "Image, in place of the background", kind)


def _write_background_preview(file: Path) -> Path:
    if not is_image(file):
        raise FT2TFError(f"{file.name} is not a still image.")
    return write_image_preview(file)


def _check_options(options: GenerationOptions, text: str, name: str) -> None:
    check_video_format(name, is_transparent(options.background), options.frame_rate)
    with attribute_errors("text"):
        options.check_text(text)
        # Another voice would be downloaded, at the request of any visitor.
        for utterance in options.script_reader.read_utterances(text, options.language or "en", options.speed):
            if utterance.voice not in (None, *OFFERED_VOICES):
                raise FT2TFError(f"This demo's voices are {', '.join(OFFERED_VOICES)}, got {utterance.voice!r}.")


def _report_progress(
    clips: Iterable[Clip], text: str, recording_seconds: float, progress: gr.Progress
) -> Generator[Clip]:
    """Report the fraction of the text's characters generated so far, or with no text, of the recording."""
    seconds = started_characters = spoken_characters = characters_per_second = 0.0
    for clip in clips:
        for caption in clip.captions:
            spoken_characters, started_characters = started_characters, started_characters + len(caption.text)
            characters_per_second = len(caption.text) / caption.end
        spoken_characters, seconds = (
            min(spoken_characters + clip.duration * characters_per_second, started_characters),
            seconds + clip.duration,
        )
        fraction = spoken_characters / len(text) if text else seconds / recording_seconds
        progress(min(fraction, 1), f"Made {seconds:.0f} s of video")
        yield clip
