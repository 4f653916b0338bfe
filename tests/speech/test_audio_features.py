import pickle
from dataclasses import astuple
from pathlib import Path

import numpy as np
import pytest
import torch
from scipy.signal import fftconvolve, resample_poly

from ft2tf.errors import FT2TFError
from ft2tf.face import landmarks as mesh
from ft2tf.media.audio import read_audio
from ft2tf.model.audio_encoder import FRAME_SAMPLES
from ft2tf.speech.audio_features import (
    BLOCK_FRAMES,
    AudioFeatures,
    AudioFeatureStream,
    encode_audio,
    load_audio_encoder,
)
from ft2tf.speech.voice import DEFAULT_VOICE, Voice
from ft2tf.text.articulation import compute_frame_features, get_phone_features
from ft2tf.text.timeline import SILENCE
from ft2tf.units import FPS, SPEECH_RATE

TEXT = "My brother bought a purple map, but maybe Pam will put it back in the big brown box before supper."
SHARED_DATA = Path(__file__).parents[3] / "shared" / "data"
OPEN_GAP = 0.03  # eye spans


@pytest.fixture(scope="module")
def speech():
    voice = Voice(DEFAULT_VOICE)
    spoken = voice.synthesize_speech(TEXT, lead=0.5, tail=1.0)
    return resample_poly(spoken.samples, SPEECH_RATE, voice.sample_rate).astype(np.float32), spoken.timeline


def compute_gaps(samples):
    motion = encode_audio(samples.astype(np.float32)).motion
    lower, upper = (mesh.get_moving_indices(points) for points in (mesh.LOWER_MIDDLE, mesh.UPPER_MIDDLE))
    return (motion[:, lower, 1] - motion[:, upper, 1]).mean(1)


def generate_noise(length):
    return np.random.default_rng(0).normal(0, 1, length).astype(np.float32)


@pytest.mark.parametrize("seed", range(3))
def test_features_are_bit_identical_however_the_audio_is_split(speech, seed):
    samples, stream = speech[0][:40_001], AudioFeatureStream(load_audio_encoder())
    chunks = np.split(samples, np.sort(np.random.default_rng(seed).integers(len(samples), size=6**seed)))
    features = AudioFeatures.concatenate([*map(stream.push, chunks), stream.finish()])
    assert features.motion.any()
    for actual, expected in zip(astuple(features), astuple(encode_audio(samples)), strict=True):
        np.testing.assert_array_equal(actual, expected)


@pytest.mark.parametrize("block_frames", [None, 1, 8])
def test_the_stream_equals_the_forward_pass_used_in_training(speech, block_frames):
    with torch.inference_mode():
        motion, articulation = load_audio_encoder()(torch.from_numpy(speech[0])[None]).apply_gate()
    stream = AudioFeatureStream(load_audio_encoder(), block_frames)
    features = AudioFeatures.concatenate(
        [*map(stream.push, np.split(speech[0], [700, 1400, 2100, 4000])), stream.finish()]
    )
    np.testing.assert_allclose(features.motion, motion[0], atol=1e-4)
    np.testing.assert_allclose(features.articulation, articulation[0], atol=1e-3)


@pytest.mark.parametrize(("sample_count", "frame_count"), [(0, 0), (1, 1), (640, 1), (641, 2), (5120, 8), (5441, 9)])
def test_there_is_a_frame_for_every_started_40_ms(sample_count, frame_count):
    features = encode_audio(np.zeros(sample_count, np.float32))
    assert [array.shape for array in astuple(features)[:3]] == [
        (frame_count, 67, 3),
        (frame_count, 4, 25),
        (frame_count,),
    ]


def test_a_frame_is_returned_100_ms_after_its_instant():
    stream = AudioFeatureStream(load_audio_encoder())
    counts = [len(stream.push(np.zeros(count, np.float32))) for count in (1599, 1, FRAME_SAMPLES - 1, 1)]
    assert counts == [0, 1, 0, 1]


def test_the_state_of_a_stream_does_not_grow():
    stream, sizes = AudioFeatureStream(load_audio_encoder()), []
    for _ in range(3):
        stream.push(generate_noise(2 * BLOCK_FRAMES * FRAME_SAMPLES))
        sizes.append(len(pickle.dumps({name: value for name, value in vars(stream).items() if name != "_encoder"})))
    assert sizes[2] == pytest.approx(sizes[0], rel=0.01)


def test_invalid_samples_and_a_finished_stream_are_rejected():
    stream = AudioFeatureStream(load_audio_encoder())
    for samples, message in [(np.zeros((2, 9)), "shape"), (np.array([0, np.nan]), "finite")]:
        with pytest.raises(FT2TFError, match=message):
            stream.push(samples)
    stream.finish()
    with pytest.raises(RuntimeError, match="finished"):
        stream.push(np.zeros(1))


@pytest.mark.parametrize("amplitude", [0, 1e-3, 0.2])
def test_silence_and_noise_give_no_motion_and_silent_articulation(amplitude):
    features = encode_audio(amplitude * generate_noise(2 * SPEECH_RATE))
    assert not features.motion.any()
    assert not features.speech_probability.any()
    assert (features.articulation == get_phone_features(SILENCE)).all()


def test_the_lips_meet_on_bilabials_and_open_on_open_vowels(speech):
    samples, timeline = speech
    gaps = compute_gaps(samples)

    def get_gaps_during(symbols):
        phones = [phone for phone in timeline.phones if phone.symbol in symbols]
        return [gaps[round((phone.start - 0.04) * FPS) : round(phone.end * FPS) + 1] for phone in phones]

    assert np.mean([window.min() < OPEN_GAP for window in get_gaps_during("pbm")]) >= 0.9
    assert np.median([window.max() for window in get_gaps_during({"æ", "ɑ", "aɪ", "aʊ"})]) > 0.08
    assert not gaps[:8].any()
    assert not gaps[-8:].any()


def test_articulation_features_follow_the_spoken_phones(speech):
    samples, timeline = speech
    features = encode_audio(samples)
    expected = compute_frame_features(timeline, 0, len(features))
    deviations = [(values - values.mean((0, 1))).ravel() for values in (features.articulation, expected)]
    assert np.corrcoef(deviations)[0, 1] > 0.7


def add_reverberation(samples):
    tail = generate_noise(SPEECH_RATE // 2) * np.logspace(0, -3, SPEECH_RATE // 2)
    return samples + fftconvolve(samples, 0.5 * tail / np.linalg.norm(tail))[: len(samples)]


DISTORTIONS = {
    "quiet": lambda samples: samples / 50,
    "noise at 10 dB": lambda samples: samples + 0.316 * samples.std() * generate_noise(len(samples)),
    "reverberation": add_reverberation,
    "8 kHz": lambda samples: resample_poly(resample_poly(samples, 1, 2), 2, 1)[: len(samples)],
    "clipping": lambda samples: (10 * samples).clip(-1, 1),
}


@pytest.mark.parametrize("name", DISTORTIONS)
def test_distorted_speech_moves_the_lips_like_clean_speech(speech, name):
    assert np.corrcoef(compute_gaps(DISTORTIONS[name](speech[0])), compute_gaps(speech[0]))[0, 1] > 0.85


@pytest.mark.skipif(not SHARED_DATA.exists(), reason="needs real recordings")
def test_the_lips_stay_closed_during_real_music_and_then_follow_real_speech():
    is_open = compute_gaps(read_audio(SHARED_DATA / "awkward" / "music_intro.mp3")) >= OPEN_GAP
    assert is_open[: 4 * FPS].mean() <= 0.05
    assert is_open[4 * FPS :].mean() > 0.3
