"""Driving a face from audio, through the pipeline."""

import subprocess
import sys
import wave
from itertools import pairwise
from pathlib import Path

import av
import numpy as np
import pytest
import torch
from scipy.signal import fftconvolve, resample_poly

from ft2tf import FT2TFConfig, FT2TFError, FT2TFModel, FT2TFPipeline
from ft2tf.face import landmarks as mesh
from ft2tf.media.audio import read_audio
from ft2tf.media.clip import Clip
from ft2tf.options import GenerationOptions
from ft2tf.speech import audio_frontend
from ft2tf.units import FPS

TEXT = "Mama saw a calm farm. Papa bought a map."
RATE = 22_050
SHARED_DATA = Path(__file__).parents[3] / "shared" / "data"
UPPER_LIP, LOWER_LIP = mesh.get_moving_indices(mesh.UPPER_MIDDLE), mesh.get_moving_indices(mesh.LOWER_MIDDLE)
OPEN_GAP = 0.03  # eye spans


@pytest.fixture(scope="module")
def speech(pipe, face):
    return pipe(TEXT, face=face, voice="en_US-john-medium").audio


@pytest.fixture(scope="module")
def paper_pipe():
    torch.manual_seed(0)
    settings = {"width": 16, "visual_channels": 1, "language_width": 8, "emotion_width": 8}
    return FT2TFPipeline(FT2TFModel(FT2TFConfig.from_preset("paper", **settings)))


@pytest.fixture(scope="module")
def predict_gaps(pipe, face):
    def predict(text=None, **options):
        options = GenerationOptions(**options)
        motions = pipe.create_session(face, options).predict_motion(pipe.processor.generate_chunks(text, options))
        offsets = np.concatenate([motion.speech for _, motion in motions])
        return (offsets[:, LOWER_LIP, 1] - offsets[:, UPPER_LIP, 1]).mean(1)

    return predict


def make_noise(sample_count, level):
    return np.random.default_rng(0).normal(0, level, sample_count).astype(np.float32)


def add_reverberation(samples):
    response = make_noise(RATE // 2, 0.02) * np.exp(-np.arange(RATE // 2) / (0.06 * RATE))
    return samples + fftconvolve(samples, response)[: len(samples)]


def make_chord(seconds):
    times = np.arange(seconds * RATE) / RATE
    tones = [np.sin(2 * np.pi * hertz * k * times) / k**2 for hertz in (220, 277, 330) for k in range(1, 6)]
    return 0.1 * np.sum(tones, 0) * np.exp(-4 * (times % 0.5))


@pytest.mark.parametrize(
    ("degrade", "sample_rate"),
    [
        (lambda samples: samples + make_noise(len(samples), samples.std() / np.sqrt(10)), RATE),
        (add_reverberation, RATE),
        (lambda samples: resample_poly(samples, 8000, RATE), 8000),
        (lambda samples: (20 * samples).clip(-1, 1), RATE),
        (lambda samples: samples / 30, RATE),
        (lambda samples: np.column_stack([samples, -samples]), RATE),
    ],
    ids=["noise at 10 dB", "reverberation", "telephone", "clipping", "quiet", "antiphase"],
)
def test_degraded_speech_moves_the_lips_like_clean_speech(predict_gaps, speech, degrade, sample_rate):
    expected = predict_gaps(audio=speech, sample_rate=RATE)
    gaps = predict_gaps(audio=degrade(speech), sample_rate=sample_rate)
    assert len(gaps) == len(expected)
    assert np.corrcoef(gaps, expected)[0, 1] > 0.8 and gaps.max() > 0.08


@pytest.mark.xfail(reason="the packaged audio encoder reaches 0.80, with no margin", raises=AssertionError)
def test_audio_alone_moves_the_lips_like_the_voice_that_made_it(predict_gaps, speech):
    gaps, expected = predict_gaps(audio=speech, sample_rate=RATE), predict_gaps(TEXT, voice="en_US-john-medium")
    assert np.corrcoef(gaps, expected)[0, 1] > 0.8


@pytest.mark.parametrize("audio", [np.zeros(2 * RATE), make_noise(2 * RATE, 0.1), make_chord(2)], ids=len)
def test_lips_stay_closed_without_speech(predict_gaps, audio):
    assert predict_gaps(audio=audio, sample_rate=RATE).max() < OPEN_GAP


@pytest.mark.skipif(not SHARED_DATA.is_dir(), reason="needs real recordings")
def test_real_speech_opens_the_lips_and_real_music_does_not(predict_gaps):
    gaps = predict_gaps(audio=SHARED_DATA / "awkward/music_intro.mp3")
    assert (gaps[: 4 * FPS - 3] > OPEN_GAP).mean() <= 0.05 and (gaps[4 * FPS :] > OPEN_GAP).mean() > 0.3
    assert (predict_gaps(audio=SHARED_DATA / "awkward/spanish_speech.mp4") > OPEN_GAP).mean() > 0.3


@pytest.mark.parametrize("pipe_name", ["pipe", "paper_pipe"])
def test_frames_do_not_depend_on_how_the_audio_is_cut(request, pipe_name, face, speech):
    pipe, samples = request.getfixturevalue(pipe_name), speech[: 2 * RATE + 100]
    whole = pipe(face=face, audio=samples, sample_rate=RATE)
    cuts = [0, 0, 1, *np.sort(np.random.default_rng(0).integers(2, len(samples), 40)), len(samples)]
    chunks = (samples[start:stop] for start, stop in pairwise(cuts))
    streamed = Clip.join(pipe.stream(face=face, audio=chunks, sample_rate=RATE))
    assert len(whole.frames) == 2 * FPS + 1 and (whole.frames[0] != whole.frames[12]).any()
    assert np.array_equal(streamed.frames, whole.frames) and np.array_equal(streamed.audio, whole.audio)


@pytest.mark.parametrize("sample_rate", [8000, 16_000, 48_000])
def test_frame_is_yielded_120_ms_after_its_start(pipe, face, speech, sample_rate):
    samples = resample_poly(speech, sample_rate, RATE)[: sample_rate * 520 // 1000]

    def generate_chunks():
        yield samples
        raise TimeoutError

    frame_count = 0
    with pytest.raises(TimeoutError):
        for clip in pipe.stream(face=face, audio=generate_chunks(), sample_rate=sample_rate):
            frame_count += len(clip.frames)
    assert frame_count == 11  # the last starts at 400 ms


@pytest.mark.parametrize("sample_rate", [48_000, 22_051])
def test_output_keeps_the_samples_of_stereo_int16(pipe, face, sample_rate):
    samples = np.random.default_rng(0).integers(-9000, 9000, (sample_rate + 7, 2), np.int16)
    clip = pipe(face=face, audio=iter(np.array_split(samples, 3)), sample_rate=sample_rate)
    assert clip.sample_rate == sample_rate and np.array_equal(clip.audio[: len(samples)] * 2**15, samples)


def test_say_keeps_rate_and_channels_and_downloads_nothing(speech, portrait, hub, tmp_path):
    with wave.open(str(tmp_path / "speech.wav"), "wb") as file:
        file.setparams((2, 2, RATE, 0, "NONE", ""))
        file.writeframes((np.column_stack([speech, 0 * speech]) * 2**15).astype(np.int16).tobytes())
    program = "import sys; from ft2tf.cli import main; print(main(), 'transformers.modeling_utils' in sys.modules)"
    arguments = ["say", "--audio", "speech.wav", "--face", portrait, "-o", "out.mp4"]
    result = subprocess.run([sys.executable, "-c", program, *arguments], cwd=tmp_path, capture_output=True, text=True)
    assert (result.stdout.splitlines()[-1], result.stderr, hub.requests) == ("0 False", "", [])
    with av.open(tmp_path / "out.mp4") as container:
        assert (container.streams.audio[0].cctx.sample_rate, container.streams.audio[0].cctx.channels) == (RATE, 2)
    assert np.corrcoef(read_audio(tmp_path / "out.mp4", RATE)[: len(speech)], speech)[0, 1] > 0.95


def test_whisper_runs_only_when_the_captions_are_read(pipe, face, tmp_path, monkeypatch):
    speech = pipe("We are driving to the farm this morning.", face=face).audio
    with monkeypatch.context() as patch:
        patch.setattr(audio_frontend, "align_transcript", None)
        clip = Clip.join([pipe(face=face, audio=speech, sample_rate=RATE)])
        clip.save(tmp_path / "out.mp4")
        assert list(pipe(face=face, audio=np.zeros(RATE), sample_rate=RATE).captions) == []
    assert "driving" in clip.save(tmp_path / "out.srt").read_text()


def test_text_adds_captions_and_emotion_and_improves_the_lip_motion(pipe, face, speech, predict_gaps):
    options = {"audio": speech, "sample_rate": RATE}
    expected = predict_gaps(TEXT, voice="en_US-john-medium")
    with_text, without_text = (np.corrcoef(predict_gaps(text, **options), expected)[0, 1] for text in (TEXT, None))
    assert with_text > max(without_text, 0.85)
    first, second = pipe(TEXT, face=face, **options).captions
    assert (first.text, second.text) == ("Mama saw a calm farm.", "Papa bought a map.")
    assert first.start == pytest.approx(0.18, abs=0.08) and first.end < second.start

    happy = "What a wonderful day, I am so glad!"
    options["audio"] = pipe(happy, face=face).audio
    last_frames = [pipe(happy, face=face, emotion=emotion, **options).frames[-1] for emotion in (None, "happy")]
    assert np.abs(last_frames[0].astype(int) - last_frames[1]).mean() < 0.05
    assert np.abs(last_frames[0].astype(int) - pipe(face=face, **options).frames[-1]).mean() > 0.1


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"audio": np.zeros(99)}, "`sample_rate` must be an integer"),
        ({"audio": iter([]), "sample_rate": 44.1}, "`sample_rate` must be an integer"),
        ({"sample_rate": RATE}, "`audio`, which is not given"),
        ({"audio": "speech.wav", "sample_rate": RATE}, "applies only to arrays"),
        ({"audio": np.zeros(0), "sample_rate": RATE}, "no samples"),
        ({"audio": np.zeros((2, 99)), "sample_rate": RATE}, r"shape .* got \(2, 99\)"),
        ({"audio": np.zeros(99, np.int32), "sample_rate": RATE}, "float or int16, got int32"),
        ({"audio": np.full(99, 9000.0), "sample_rate": RATE}, "between -1 and 1"),
        ({"audio": np.full(99, np.inf), "sample_rate": RATE}, "finite"),
        ({"audio": iter([np.zeros(99), np.full(9, np.nan)]), "sample_rate": RATE}, "finite"),
        ({"audio": iter([np.zeros(99), np.zeros((9, 2))]), "sample_rate": RATE}, "channels of the first"),
        ({"audio": iter([b"\1\0"]), "sample_rate": RATE}, "np.frombuffer"),
    ],
)
def test_invalid_audio_is_named(pipe, face, options, cause):
    with pytest.raises(FT2TFError, match=cause):
        pipe("Hi." if "audio" not in options else None, face=face, **options)
