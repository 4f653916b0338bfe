"""A Piper voice: text to audio, with the measured time of each phone."""

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ft2tf.errors import FT2TFError
from ft2tf.hub import DEFAULT_DOWNLOAD_OPTIONS, DownloadOptions, download_file
from ft2tf.imports import import_lock
from ft2tf.media.source import expand_home
from ft2tf.speech.voice_timing import estimate_boundaries, refine_phone_times
from ft2tf.text.espeak import BRITISH, check_language
from ft2tf.text.phone_matching import match_phones
from ft2tf.text.phonemes import Pronunciation
from ft2tf.text.spans import Span, assign_spans, pronounce_spans
from ft2tf.text.timeline import Timeline
from ft2tf.units import FPS

DEFAULT_VOICE = "en_US-ljspeech-medium"
OFFERED_VOICES = (DEFAULT_VOICE, "en_US-kristin-medium", "en_US-john-medium", "en_US-norman-medium")
VOICE_REPO_ID = "rhasspy/piper-voices"
VOICE_NAME = re.compile(r"(([a-z]{2,3})_[A-Z]{2})-(\w+)-(x_low|low|medium|high)")
TARGET_RMS = 0.09  # root mean square, about -21 dB, of the blocks within 20 dB of the loudest
RMS_BLOCK_SIZE = 512  # samples
MAX_PEAK = 0.95
FADE_SECONDS = 0.01  # at each cut, to prevent clicks
EMPHASIS_STRETCH = 1.22  # of a word's duration, for moderate emphasis
EMPHASIS_GAIN = 1.3  # of its amplitude


@dataclass(frozen=True)
class Speech:
    samples: np.ndarray  # float32 (N,) in -1..1, at the voice's sample rate; a whole number of frames
    timeline: Timeline


class Voice:
    """A voice by its Piper name, such as "en_US-john-medium", or from a local .onnx file. Threads may share one."""

    def __init__(self, name_or_path: str | Path, download_options: DownloadOptions = DEFAULT_DOWNLOAD_OPTIONS) -> None:
        with import_lock:
            from piper_tts import PiperConfig

            from ft2tf.speech.voice_graph import VoiceGraph

        self.name = str(name_or_path)
        model_file, config_file = _resolve_voice_files(self.name, download_options)
        try:
            settings = json.loads(config_file.read_bytes())
            self._config = PiperConfig.from_dict(settings)
            self._graph = VoiceGraph(model_file, self._config)
        except Exception as error:  # json, protobuf and onnxruntime each raise their own
            raise FT2TFError(f"{self.name} is damaged, or is not a Piper voice with its .onnx.json file.") from error
        if self._config.phoneme_type != "espeak":
            raise FT2TFError(
                f"The voice {self.name} does not use espeak's IPA, which lip motion requires. Use another."
            )
        self.sample_rate: int = self._config.sample_rate
        espeak_voice = self._config.espeak_voice
        self._training_language = BRITISH if espeak_voice == "en" else check_language(espeak_voice)
        # Several American voices were trained on British phonemes, yet sound American.
        is_american = settings.get("language", {}).get("code") == "en_US"
        self.language = "en-us" if is_american else self._training_language

    def synthesize_speech(
        self,
        text: str | Sequence[Span],
        *,
        language: str | None = None,
        speed: float = 1.0,
        seed: int = 0,
        lead: float = 0.0,
        tail: float = 0.0,
    ) -> Speech:
        """Synthesize a clause between `lead` and `tail` seconds of silence. The result is deterministic."""
        language = self.language if language is None else check_language(language)
        spans = [Span(text)] if isinstance(text, str) else text
        pronunciation = pronounce_spans(spans, language)
        if not pronunciation.phones:
            timeline = pronunciation.apply_durations(np.zeros(0), lead, tail)
            return Speech(np.zeros(round(timeline.duration * self.sample_rate), np.float32), timeline)
        voice_input = (
            pronounce_spans(spans, self._training_language)
            if language == self.language != self._training_language
            else pronunciation
        )
        phone_speeds = speed * compute_phone_rates(spans, voice_input, language)
        phone_indices = np.searchsorted(
            [phone.end for phone in voice_input.phones], range(len(voice_input.ipa)), "right"
        )
        samples, times = self._graph.run(voice_input.ipa, phone_speeds.take(phone_indices, mode="clip"), seed)
        estimate = _transfer_boundaries(estimate_boundaries(voice_input.phones, times), voice_input, pronunciation)
        starts, ends = refine_phone_times(pronunciation, estimate, samples, self.sample_rate, phone_speeds.mean())
        shift = lead - starts[0]
        timeline = pronunciation.apply_spans(starts + shift, ends + shift, ends[-1] + shift + tail)
        samples = self._trim_and_pad(samples, starts[0], ends[-1], lead, timeline.frame_count)
        if any(span.emphasis for span in spans):
            samples = self._amplify_words(samples, timeline, spans, language)
        return Speech(samples, timeline)

    def _amplify_words(
        self, samples: np.ndarray, timeline: Timeline, spans: Sequence[Span], language: str
    ) -> np.ndarray:
        word_spans = assign_spans(spans, [word.text for word in timeline.words], language)
        times = [np.interp((0.1, 0.9), (0, 1), (word.start, word.end)) for word in timeline.words]
        gains = np.repeat([EMPHASIS_GAIN**span.emphasis for span in word_spans], 2)
        amplified = samples * np.interp(np.arange(len(samples)) / self.sample_rate, np.ravel(times), gains)
        return (amplified * min(1, MAX_PEAK / np.abs(amplified).max())).astype(np.float32)

    def _trim_and_pad(self, samples: np.ndarray, start: float, end: float, lead: float, frame_count: int) -> np.ndarray:
        """Return the audio from `start` to `end` seconds at TARGET_RMS, after `lead` seconds, in whole frames."""
        rate = self.sample_rate
        times = np.arange(round(frame_count * rate / FPS)) / rate - lead + start
        source = np.round(times[:1] * rate).astype(int) + np.arange(len(times))
        fade = np.clip(np.minimum(times - max(start, 0), min(end, len(samples) / rate) - times) / FADE_SECONDS, 0, 1)
        return (np.pad(_normalize_loudness(samples), (0, 1)).take(source, mode="clip") * fade).astype(np.float32)


def compute_phone_rates(spans: Sequence[Span], pronunciation: Pronunciation, language: str) -> np.ndarray:
    """Return (N,): the factor by which each phone is faster than its clause's speed. A pause follows its word."""
    word_spans = assign_spans(spans, pronunciation.words, language) or spans
    word_rates = np.array([span.rate / EMPHASIS_STRETCH**span.emphasis for span in word_spans])
    return word_rates[np.maximum.accumulate(pronunciation.word_indices).clip(0)]


def check_voice(name: str) -> None:
    """Raise unless `name` is an existing .onnx file or matches VOICE_NAME. Nothing is loaded."""
    if name.endswith(".onnx"):
        if not expand_home(name).is_file():
            raise FT2TFError(f"The voice file {name} does not exist.")
    elif not VOICE_NAME.fullmatch(name):
        raise FT2TFError(f"{name!r} is not a voice. Pass a Piper name such as {DEFAULT_VOICE}, or a .onnx file.")


def _resolve_voice_files(name: str, download_options: DownloadOptions) -> tuple[Path, Path]:
    check_voice(name)
    if not (parts := VOICE_NAME.fullmatch(name)):
        return expand_home(name), expand_home(f"{name}.json")
    locale, family, speaker, quality = parts.groups()
    stem = f"{family}/{locale}/{speaker}/{quality}/{name}"
    return (
        download_file(VOICE_REPO_ID, f"{stem}.onnx", f"the voice {name}", download_options),
        download_file(VOICE_REPO_ID, f"{stem}.onnx.json", f"the voice {name}", download_options),
    )


def _transfer_boundaries(
    boundaries: np.ndarray, voice_input: Pronunciation, pronunciation: Pronunciation
) -> np.ndarray:
    """Map the phone boundaries of `voice_input` to the phones of `pronunciation`."""
    matches = np.array(match_phones([p.symbol for p in pronunciation.phones], [p.symbol for p in voice_input.phones]))
    first, last = np.searchsorted(matches, matches), np.searchsorted(matches, matches, side="right")
    positions = matches + (np.arange(len(matches)) - first) / (last - first)  # phones with one match share its time
    return np.interp([0, *positions[1:], len(voice_input.phones)], np.arange(len(boundaries)), boundaries)


def _normalize_loudness(samples: np.ndarray) -> np.ndarray:
    power = np.square(np.pad(samples, (0, -len(samples) % RMS_BLOCK_SIZE))).reshape(-1, RMS_BLOCK_SIZE).mean(axis=1)
    level = np.sqrt(power[power > power.max() / 100].mean())
    return samples * min(TARGET_RMS / level, MAX_PEAK / np.abs(samples).max())
