"""The words and the language of a recording, from Whisper."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
import torch

from ft2tf.errors import FT2TFError
from ft2tf.hub import DEFAULT_DOWNLOAD_OPTIONS, DownloadOptions, open_model_directory, suppress_logging
from ft2tf.imports import import_lock
from ft2tf.text.espeak import check_language
from ft2tf.units import SPEECH_RATE

WHISPER = "openai/whisper-base"
MAX_SEGMENT_SAMPLES = 30 * SPEECH_RATE  # Whisper's window
PAUSE_SEARCH_SAMPLES = 10 * SPEECH_RATE  # a segment ends at the quietest pause in this many last samples
PAUSE_SAMPLES = SPEECH_RATE // 5
SILENT_PEAK = 1e-3  # Whisper hallucinates words for audio below this amplitude
ENGLISH_PRIOR = 10  # a short English phrase in an accent can score higher as another language
TOKENS_PER_SECOND = 15  # above fast speech in any script; stops a transcription that loops
MAX_TOKENS = 440  # the decoder's positions, less the prompt
WHISPER_LANGUAGES = {"cmn": "zh", "yue": "zh", "nb": "no"}  # where its code differs from espeak's


class Transcription(NamedTuple):
    text: str
    language: str  # espeak's code


@dataclass(frozen=True)
class Transcriber:
    """Loads Whisper on first use. Samples are float32 (N,) at SPEECH_RATE, of any length."""

    download_options: DownloadOptions = DEFAULT_DOWNLOAD_OPTIONS

    def transcribe(self, samples: np.ndarray, language: str | None = None) -> Transcription:
        """`language` is detected if it is None."""
        check_not_silent(samples)
        language = check_language(language) if language else self.detect_language(samples)
        if not self.supports_language(language):
            raise FT2TFError(f"Whisper cannot transcribe the language {language!r}. Provide the text.")
        texts = (self._transcribe_segment(segment, language) for segment in _split_segments(samples))
        return Transcription(" ".join(texts).strip(), language)

    @torch.inference_mode()
    def detect_language(self, samples: np.ndarray) -> str:
        """Return espeak's code for the language of the first audible 30 seconds."""
        model = _load_whisper(self.download_options)[1]
        settings = model.generation_config
        prompt = torch.tensor([[settings.decoder_start_token_id]])
        logits = model(self._extract_features(next(_split_segments(samples))), decoder_input_ids=prompt).logits[0, 0]
        scores = {token.strip("<|>"): float(logits[index]) for token, index in settings.lang_to_id.items()}
        scores["en"] += np.log(ENGLISH_PRIOR)
        return check_language(max(scores, key=scores.__getitem__))

    def supports_language(self, language: str) -> bool:
        return _get_whisper_token(language) in _load_whisper(self.download_options)[1].generation_config.lang_to_id

    def _extract_features(self, samples: np.ndarray) -> torch.Tensor:
        processor = _load_whisper(self.download_options)[0]
        return processor(samples, sampling_rate=SPEECH_RATE, return_tensors="pt").input_features

    @torch.inference_mode()
    def _transcribe_segment(self, samples: np.ndarray, language: str) -> str:
        processor, model = _load_whisper(self.download_options)
        features, token = self._extract_features(samples), _get_whisper_token(language)
        limit = min(16 + TOKENS_PER_SECOND * len(samples) // SPEECH_RATE, MAX_TOKENS)
        with suppress_logging():
            tokens = model.generate(features, language=token, task="transcribe", max_new_tokens=limit)
            return str(processor.decode(tokens[0], skip_special_tokens=True)).strip()


DEFAULT_TRANSCRIBER = Transcriber()


def check_not_silent(samples: np.ndarray) -> None:
    if not _is_audible(samples):
        raise FT2TFError("The recording is silent. Use one that contains speech.")


def _is_audible(samples: np.ndarray) -> bool:
    return bool(max(samples.max(initial=0), -samples.min(initial=0)) > SILENT_PEAK)


def _get_whisper_token(language: str) -> str:
    family = language.partition("-")[0]
    return f"<|{WHISPER_LANGUAGES.get(family, family)}|>"


def _split_segments(samples: np.ndarray) -> Iterator[np.ndarray]:
    """Yield the audible segments that fit Whisper's window."""
    while len(samples):
        end = len(samples)
        if end > MAX_SEGMENT_SAMPLES:
            search_start = MAX_SEGMENT_SAMPLES - PAUSE_SEARCH_SAMPLES
            power = np.square(samples[search_start:MAX_SEGMENT_SAMPLES]).reshape(-1, PAUSE_SAMPLES).mean(axis=1)
            end = search_start + int(power.argmin()) * PAUSE_SAMPLES + PAUSE_SAMPLES // 2
        if _is_audible(samples[:end]):
            yield samples[:end]
        samples = samples[end:]


@lru_cache(1)
def _load_whisper(download_options: DownloadOptions) -> tuple[Any, Any]:
    with import_lock:
        from transformers import WhisperForConditionalGeneration, WhisperProcessor

    with open_model_directory(WHISPER, download_options) as directory:
        model = WhisperForConditionalGeneration.from_pretrained(directory, use_safetensors=True)
        return WhisperProcessor.from_pretrained(directory), model.eval()
