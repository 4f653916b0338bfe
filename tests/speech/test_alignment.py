from pathlib import Path

import numpy as np
import pytest
from scipy.signal import resample_poly

from ft2tf.errors import FT2TFError
from ft2tf.media.audio import read_audio
from ft2tf.speech.alignment import align, align_transcript
from ft2tf.speech.transcription import Transcriber, Transcription
from ft2tf.speech.voice import DEFAULT_VOICE, Voice
from ft2tf.units import MAX_MINUTES, SPEECH_RATE

COMMON_VOICE = Path(__file__).parents[3] / "shared/data/speech/common-voice"
TEXT = "My brother bought a purple map, but maybe Pam will put it back in the big brown box before supper."


@pytest.fixture(scope="module")
def voice():
    return Voice(DEFAULT_VOICE)


@pytest.fixture(scope="module")
def recording(voice):
    return recorded(voice, voice.synthesize_speech(TEXT, lead=0.3, tail=0.3))


def recorded(voice, speech):
    return resample_poly(speech.samples, SPEECH_RATE, voice.sample_rate).astype(np.float32)


def test_alignment_takes_numbers_and_unknown_names_and_forgets_earlier_calls(voice, recording):
    text = "Zorblatt paid $20 for plan A."
    samples = recorded(voice, voice.synthesize_speech(text, lead=0.2, tail=0.2))
    timeline = align(samples, text)
    assert " ".join(word.text for word in timeline.words) == "Zorblatt paid twenty dollars for plan A"
    assert timeline.duration == len(samples) / SPEECH_RATE
    align(recording, TEXT)
    assert align(samples, text) == timeline


def test_a_long_recording_is_aligned_across_its_pieces_and_pauses(recording):
    once = [word.start for word in align(recording, TEXT).words]
    pause = np.zeros(30 * SPEECH_RATE, np.float32)
    samples = np.concatenate([pause, *[recording] * 4, pause, recording, pause])
    timeline = align_transcript(samples, " ".join([TEXT] * 5)).timeline
    offsets = np.arange(5) * len(recording) / SPEECH_RATE + [30, 30, 30, 30, 60]
    assert [word.start for word in timeline.words] == pytest.approx(np.add.outer(offsets, once).ravel(), abs=0.1)


@pytest.mark.parametrize(
    "text",
    ["The weather in the north is usually cold and wet at this time of year.", TEXT[:30], f"{TEXT} {TEXT}", TEXT * 99],
    ids=["other words", "words missing", "words added", "a book"],
)
def test_words_that_do_not_match_are_refused(recording, text):
    with pytest.raises(FT2TFError, match="do not match"):
        align_transcript(recording, text)


def test_two_typed_words_too_many_or_too_few_are_named(voice):
    text = "Good morning everyone. We will ship on Friday. Do not tell the press. Thank you."
    samples = recorded(voice, voice.synthesize_speech(text, lead=0.3, tail=0.3))
    cough = np.random.default_rng(0).normal(0, 0.08, SPEECH_RATE // 4).astype(np.float32)
    assert len(align_transcript(np.concatenate([samples, cough, 0 * cough]), text).timeline.words) == 15
    with pytest.raises(FT2TFError, match='also says "thank you"'):
        align_transcript(samples, text.removesuffix(" Thank you."))
    with pytest.raises(FT2TFError, match='does not say "never again"'):
        align_transcript(samples, text.replace("Friday.", "never again Friday."))


def test_misheard_words_are_not_taken_for_added_ones(voice, monkeypatch):
    text = "Mama saw a calm farm. Papa bought a map."
    misheard = Transcription("Mama saw a calm farm, a parable to map.", "en-us")
    monkeypatch.setattr(Transcriber, "transcribe", lambda *_: misheard)
    monkeypatch.setattr("ft2tf.speech.proofreading.MAX_EXCESS_COST", -1)
    samples = recorded(voice, voice.synthesize_speech(text, lead=0.3, tail=0.3))
    assert len(align_transcript(samples, text).timeline.words) == 9


def test_noise_silence_no_words_and_too_long_a_recording_are_refused(recording):
    noise = np.random.default_rng(0).normal(0, 0.1, 3 * SPEECH_RATE).astype(np.float32)
    endless = np.broadcast_to(np.float32(0.1), (60 * MAX_MINUTES + 1) * SPEECH_RATE)
    cases = [(noise, "Hello there", "do not match"), (0 * noise, "Hello", "silent"), (endless, "Hello", "30 minutes")]
    for samples, text, message in [*cases, (recording, "😀", "no words")]:
        with pytest.raises(FT2TFError, match=message):
            align_transcript(samples, text)


def test_transcription_hears_words_past_whispers_window(recording):
    words = (
        Transcriber().transcribe(np.concatenate([recording, np.zeros(25 * SPEECH_RATE, np.float32), recording])).text
    )
    assert words.lower().count("my brother bought") == 2


def test_a_mismatch_is_located_after_the_words_that_match(recording):
    text = f"{TEXT} The weather in the north is usually cold and wet at this time of year, they say."
    with pytest.raises(FT2TFError, match=r"at about 0:0[4-9] near"):
        align_transcript(np.tile(recording, 2), text)


@pytest.mark.skipif(not COMMON_VOICE.exists(), reason="needs real recordings")
def test_real_speech_in_another_language_is_detected_aligned_and_verified():
    samples, text = (
        read_audio(COMMON_VOICE / "de/001.opus"),
        "Das Wasser wird nach jeder Runde aus den Gondeln abgelassen.",
    )
    _, language, timeline = align_transcript(samples, text)
    assert language == "de"
    assert [word.text for word in timeline.words] == text.rstrip(".").split()
    assert "x" in {phone.symbol for phone in timeline.phones}
    assert "wasser" in Transcriber().transcribe(samples, "de").text.lower()
    with pytest.raises(FT2TFError, match="do not match"):
        align_transcript(samples, "Dieses alte Fahrrad gehört leider nicht mir.", "de")
