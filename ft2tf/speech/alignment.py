"""Forced alignment: the time of each phone of a text in a recording, in any language that espeak reads."""

from collections.abc import Iterator
from contextlib import suppress
from itertools import groupby, islice
from typing import NamedTuple

import numpy as np

from ft2tf.errors import FT2TFError, TranscriptMismatchError
from ft2tf.speech.audio_features import encode_audio, load_audio_encoder
from ft2tf.speech.proofreading import find_mismatch, is_suspect
from ft2tf.speech.transcription import DEFAULT_TRANSCRIBER, Transcriber, check_not_silent
from ft2tf.speech.viterbi import AlignmentPath, PronouncedWord, find_alignment_path
from ft2tf.text.clauses import split_clauses
from ft2tf.text.espeak import check_language
from ft2tf.text.phonemes import pronounce_text
from ft2tf.text.timeline import Timeline
from ft2tf.units import FPS, MAX_MINUTES, SPEECH_RATE

LANGUAGE = "en-us"  # the default
MAX_WORDS_PER_SECOND = 7
MAX_ENGLISH_COST = 0.8  # the mean cost above which the language is detected; most English is below it
DETECTION_MARGIN = 0.25  # of mean cost; a detected language that fits this much worse than English is an error


class AlignedTranscript(NamedTuple):
    text: str
    language: str  # espeak's code
    timeline: Timeline


def align_transcript(
    samples: np.ndarray,
    text: str | None,
    language: str | None = None,
    *,
    proofread: bool = True,
    transcriber: Transcriber = DEFAULT_TRANSCRIBER,
) -> AlignedTranscript:
    """Time the words of `text` in float32 (N,) samples at SPEECH_RATE. Whisper supplies a missing `text` or `language`.

    A text with other words raises FT2TFError. With `proofread`, so does an English one that lacks or adds a few.
    """
    probabilities, is_given = _compute_phone_probabilities(samples), bool(text)
    if not text:
        text, language = transcriber.transcribe(samples, language)
    if language:
        language = check_language(language)
        path = _find_path(probabilities, text, language)
    else:
        language, path = _find_language_and_path(probabilities, text, samples, transcriber)
    if is_given and (mismatch := find_mismatch(samples, path, language, transcriber, proofread=proofread)):
        raise _build_mismatch_error(mismatch)
    return AlignedTranscript(text, language, _build_timeline(path, samples))


def align(samples: np.ndarray, text: str, language: str = LANGUAGE) -> Timeline:
    """Like `align_transcript`, for a `text` that is known to match."""
    return _build_timeline(_find_path(_compute_phone_probabilities(samples), text, language), samples)


def pronounce_words(text: str, language: str) -> Iterator[PronouncedWord]:
    """Yield each word of `text` with the phones that espeak gives it within its clause."""
    for clause in split_clauses(text, language):
        pronunciation = pronounce_text(clause.text, language)
        pairs = zip(pronunciation.word_indices, pronunciation.phones, strict=True)
        for index, group in groupby(pairs, lambda pair: pair[0]):
            if index >= 0:
                yield PronouncedWord(pronunciation.words[index], [(phone.symbol, phone.stress) for _, phone in group])


def _compute_phone_probabilities(samples: np.ndarray) -> np.ndarray:
    if len(samples) > 60 * MAX_MINUTES * SPEECH_RATE:
        raise FT2TFError(f"The recording is longer than {MAX_MINUTES} minutes. Split it into parts.")
    check_not_silent(samples)
    return encode_audio(samples).phone_probabilities


def _find_path(probabilities: np.ndarray, text: str, language: str) -> AlignmentPath:
    word_limit = int(MAX_WORDS_PER_SECOND * (len(probabilities) / FPS + 1))
    words = list(islice(pronounce_words(text, language), word_limit + 1))
    if not words:
        raise FT2TFError("The text has no words to align. Provide what the recording says.")
    class_features = load_audio_encoder().phone_features.numpy()
    if len(words) > word_limit or not (path := find_alignment_path(probabilities, class_features, words)):
        raise _build_mismatch_error("the text has too many words")
    return path


def _find_language_and_path(
    probabilities: np.ndarray, text: str, samples: np.ndarray, transcriber: Transcriber
) -> tuple[str, AlignmentPath]:
    """Try English first, which saves running Whisper on every clip of an English corpus."""
    english = None
    with suppress(FT2TFError):
        english = _find_path(probabilities, text, LANGUAGE)
    if english and english.mean_cost <= MAX_ENGLISH_COST and not is_suspect(english.costs):
        return LANGUAGE, english
    language = transcriber.detect_language(samples)
    path = _find_path(probabilities, text, language)
    if english and path.mean_cost > english.mean_cost + DETECTION_MARGIN:
        return LANGUAGE, english
    return language, path


def _build_timeline(path: AlignmentPath, samples: np.ndarray) -> Timeline:
    return Timeline.from_spans(path.timeline.phones, path.timeline.words, len(samples) / SPEECH_RATE)


def _build_mismatch_error(description: str) -> FT2TFError:
    return TranscriptMismatchError(
        f"The words do not match the recording: {description}. Provide its exact words and language."
    )
