import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from difflib import SequenceMatcher

import numpy as np
import pytest
from scipy.signal import resample_poly

from ft2tf.errors import FT2TFError
from ft2tf.speech.alignment import align
from ft2tf.speech.voice import DEFAULT_VOICE, Voice
from ft2tf.text.articulation import is_vowel
from ft2tf.units import FPS, SPEECH_RATE

TEXT = "My brother bought a purple map, but maybe Pam will put it back in the big brown box before supper."


@pytest.fixture(scope="module")
def voice():
    return Voice(DEFAULT_VOICE)


def resample_speech(voice, speech):
    return resample_poly(speech.samples, SPEECH_RATE, voice.sample_rate).astype(np.float32)


@pytest.mark.parametrize("name", [DEFAULT_VOICE, "en_US-john-medium"])
def test_phone_times_agree_with_forced_alignment(name):
    voice = Voice(name)
    speech = voice.synthesize_speech(TEXT, lead=0.3, tail=0.3)
    predicted, aligned = speech.timeline.phones, align(resample_speech(voice, speech), TEXT).phones
    matcher = SequenceMatcher(None, *([(p.symbol, p.stress) for p in phones] for phones in (predicted, aligned)))
    pairs = [(predicted[a + k], aligned[b + k]) for a, b, size in matcher.get_matching_blocks() for k in range(size)]
    assert matcher.ratio() > 0.9
    for is_in_class in (is_vowel, "pbm".__contains__):
        errors = np.array([(p.start - q.start, p.end - q.end) for p, q in pairs if is_in_class(p.symbol)])
        assert np.abs(errors.mean(axis=0)).max() < 0.015
        assert np.abs(errors).mean() < 0.02


def test_lead_and_tail_set_the_silence_durations(voice):
    speech = voice.synthesize_speech("Oh, I see.", lead=0.2, tail=0.5)
    audible_times = np.flatnonzero(np.abs(speech.samples) > 0.005) / voice.sample_rate
    assert len(speech.samples) * FPS == speech.timeline.frame_count * voice.sample_rate
    assert speech.timeline.words[0].start == pytest.approx(0.2)
    assert 0.2 <= audible_times[0] < 0.25
    assert 0.5 <= speech.timeline.duration - audible_times[-1] < 0.65


def test_seed_determines_the_samples_in_any_thread(voice):
    with ThreadPoolExecutor(3) as pool:
        first, other, repeated = pool.map(
            lambda seed: voice.synthesize_speech("Hello there.", seed=seed).samples, [1, 2, 1]
        )
    assert np.array_equal(first, repeated)
    assert not np.array_equal(first, other)


@pytest.mark.parametrize("speed", [0.7, 1.3])
def test_speed_sets_the_duration(voice, speed):
    normal, changed = (voice.synthesize_speech("Many people walk home.", speed=s).timeline.duration for s in (1, speed))
    assert normal / changed == pytest.approx(speed, rel=0.08)


def test_text_without_speech_gives_silence(voice):
    speech = voice.synthesize_speech("😀", tail=0.4)
    assert speech.timeline.frame_count == 10
    assert not speech.samples.any()


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("alice", "'alice' is not a voice"),
        ("gone.onnx", "gone.onnx does not exist"),
        ("corrupt.onnx", "corrupt.onnx is damaged"),
        ("~/corrupt.onnx", "corrupt.onnx is damaged"),
    ],
)
def test_error_names_the_voice_and_its_problem(tmp_path, monkeypatch, name, message):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", str(tmp_path))
    (tmp_path / "corrupt.onnx").write_bytes(b"not a voice")
    with pytest.raises(FT2TFError, match=message):
        Voice(name)


CONCURRENT_IMPORTS = """
import sys
from concurrent.futures import ThreadPoolExecutor
from ft2tf.speech.voice import DEFAULT_VOICE, Voice
from ft2tf.text.espeak import phonemize

sys.setswitchinterval(1e-5)
with ThreadPoolExecutor() as pool:
    for future in [pool.submit(Voice, DEFAULT_VOICE), pool.submit(phonemize, "hi", "en-us")]:
        future.result()
"""


def test_two_threads_can_import_piper_at_once():
    result = subprocess.run([sys.executable, "-c", CONCURRENT_IMPORTS], capture_output=True, text=True, timeout=120)
    assert (result.returncode, result.stderr) == (0, "")
