"""The inputs that Speak and Dub share: a voice and a language, or a recording."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import gradio as gr
import numpy as np
from babel import Locale

from ft2tf.demo.checks import FieldError, attribute_errors, validate_upload
from ft2tf.demo.form import Form
from ft2tf.demo.limits import MAX_RECORDING_SECONDS
from ft2tf.demo.picker import AUDIO_FORMATS, CLIP_FORMATS, MediaKind, Picker
from ft2tf.errors import FT2TFError, TranscriptMismatchError
from ft2tf.evaluation.recording import exceeds_duration
from ft2tf.media.audio import read_audio
from ft2tf.media.container import open_media
from ft2tf.speech.audio_features import encode_audio
from ft2tf.speech.audio_reader import SPEECH_THRESHOLD
from ft2tf.speech.voice import OFFERED_VOICES
from ft2tf.text.espeak import list_languages
from ft2tf.units import SPEECH_RATE

SILENT, AUTOMATIC = "silent", "auto"
MIN_SPEECH_FRAMES = 3  # shorter than any word
MIN_SPEECH_FRACTION = 0.1  # of a recording's frames; music and noise pass for speech in a few
NO_SPEECH_MESSAGE = "No speech was found in {}. Use a recording of someone speaking."
MISMATCH_MESSAGE = (
    "The text in this box is not what is said in {}. Clear the box, since speech needs no text, "
    "or type the exact words."
)


def add_recording_picker(form: Form) -> Picker:
    buttons = {"choose": "Upload speech", "speech": "Record speech", "remove": "Remove"}
    kind = MediaKind(f"{AUDIO_FORMATS} or {CLIP_FORMATS}", buttons, _create_audio_preview, gr.Audio)
    return Picker(form, "recording", "Recording, in any language", kind)


def add_voice_choice(form: Form, *, allow_silent: bool) -> gr.Dropdown:
    voices = [(name.split("-")[1].title().replace("Ljspeech", "LJ"), name) for name in OFFERED_VOICES]
    voices += [("No sound", SILENT)] * allow_silent
    return form.add_field("voice", gr.Dropdown(voices, label="Voice", filterable=False, min_width=110))


def add_language_choice(form: Form) -> gr.Dropdown:
    """Offer the languages that both espeak and Unicode's CLDR know."""
    names = Locale("en").languages
    languages = {names[code]: code for code in list_languages() if code in names}
    languages |= {"English (US)": "en-us", "English (UK)": "en-gb", "Portuguese (Brazil)": "pt-br", "Chinese": "cmn"}
    choices = [("Automatic", AUTOMATIC), *sorted(languages.items())]
    return form.add_field("language", gr.Dropdown(choices, label="Language", min_width=140))


def parse_voice(voice: str) -> str | None:
    if voice not in (*OFFERED_VOICES, SILENT):  # Gradio checks too, but accepts a list or an empty value
        raise FT2TFError(f"Choose a voice from: {', '.join(OFFERED_VOICES)}, {SILENT}.")
    return None if voice == SILENT else voice


def parse_choice(value: str | None) -> str | None:
    return None if value == AUTOMATIC else value


def validate_recording(path: str) -> tuple[Path, float]:
    """Return the file and its duration in seconds."""
    with attribute_errors("recording"):
        file = validate_upload(path, "some speech")
        return file, len(_read_speech(file)) / SPEECH_RATE


@contextmanager
def explain_mismatch(path: str | None, field: str) -> Iterator[None]:
    """Replace an alignment error with its cause: a text left in the box, or no speech in the file of `field`."""
    try:
        yield
    except TranscriptMismatchError as error:
        file = Path(str(path))
        if _detect_speech(read_audio(file)).mean() < MIN_SPEECH_FRACTION:
            raise FieldError(field, NO_SPEECH_MESSAGE.format(file.name)) from error
        raise FieldError("text", MISMATCH_MESSAGE.format(file.name)) from error


def _read_speech(file: Path) -> np.ndarray:
    with open_media(file) as container:
        if exceeds_duration(container, MAX_RECORDING_SECONDS):
            message = f"{file.name} is longer than {MAX_RECORDING_SECONDS} seconds. Use a shorter one."
            raise FieldError("recording", message)
    samples = read_audio(file)
    if _detect_speech(samples).sum() < MIN_SPEECH_FRAMES:
        raise FieldError("recording", NO_SPEECH_MESSAGE.format(file.name))
    return samples


def _detect_speech(samples: np.ndarray) -> np.ndarray:
    """Return bool (T,): whether each video frame has speech."""
    return encode_audio(samples).speech_probability >= SPEECH_THRESHOLD


def _create_audio_preview(file: Path) -> tuple[int, np.ndarray]:
    return SPEECH_RATE, (_read_speech(file) * np.iinfo(np.int16).max).astype(np.int16)
