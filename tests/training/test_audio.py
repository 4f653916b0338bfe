import json
import shutil

import numpy as np
import pytest
import torch
from safetensors.torch import load_file
from transformers import WhisperConfig, WhisperModel

from ft2tf.data.audio_store import AudioItem, AudioStore
from ft2tf.data.store import PreparedData
from ft2tf.model.audio_encoder import FRAME_SAMPLES
from ft2tf.speech.audio_features import PACKAGED_ENCODER
from ft2tf.speech.viterbi import PronouncedWord
from ft2tf.text.articulation import get_phone_features
from ft2tf.text.timeline import Phone, Timeline
from ft2tf.training.audio.augmentation import augment_audio, resample
from ft2tf.training.audio.encoder import TrainableAudioEncoder
from ft2tf.training.audio.examples import AudioExamples

WORDS = [PronouncedWord("mü", [("m", 0), ("y", 1)])]


@pytest.fixture(scope="module")
def data(prepared, tmp_path_factory):
    """The prepared clips with audio, and one audio-only item of each kind. Every recording is one second of noise."""
    data = PreparedData(shutil.copytree(prepared.directory, tmp_path_factory.mktemp("audio") / "prepared"))
    store, rng = AudioStore(data.directory), np.random.default_rng(0)
    kinds = [("transcribed", True, "mü"), ("untranscribed", True, ""), ("noise", False, "")]
    store.add_items(AudioItem(name, name, name, is_speech, text, 75) for name, is_speech, text in kinds)
    for item in [*store.items, *(item for item in data.items if not item.is_still)]:
        samples = np.pad(rng.uniform(-0.5, 0.5, 25 * FRAME_SAMPLES), 25 * FRAME_SAMPLES)
        store.write_samples(item.id, samples, WORDS if item.id == "transcribed" else ())
    return data


@pytest.fixture(scope="module")
def train_encoder(train, data, tmp_path_factory):
    whisper = tmp_path_factory.mktemp("whisper")
    sizes = {"d_model": 12, "encoder_layers": 2, "decoder_layers": 1, "encoder_ffn_dim": 48, "decoder_ffn_dim": 8}
    WhisperModel(WhisperConfig(**sizes)).save_pretrained(whisper)
    options = ["--data", data.directory, "--batch-size", 3, "--teacher-steps", 1, "--steps", 2]
    options += [f"--set={name}={whisper}" for name in ("initial_weights", "teacher_encoder")]
    return lambda output, *extra: train(output, *options, *extra, preset="audio")


def test_a_run_aligns_transcripts_saves_fp16_weights_and_resumes(train_encoder, tmp_path, capsys):
    assert train_encoder(tmp_path) == 0
    assert "Teacher 2 of 2: 1 transcripts" in capsys.readouterr().out
    weights = load_file(tmp_path / "model/model.safetensors")
    assert {weight.dtype for weight in weights.values()} == {torch.float16}
    encoder = TrainableAudioEncoder.from_pretrained(tmp_path / "model")
    assert encoder.dtype == torch.float32
    assert any(np.allclose(features, get_phone_features("y"), atol=1e-3) for features in encoder.phone_features)

    label_times = [path.stat().st_mtime_ns for path in tmp_path.glob("teacher*/labels/*")]
    assert train_encoder(tmp_path, "--steps", 3, "--loader-workers", 1) == 0
    assert json.loads((tmp_path / "step.json").read_text()) == 3
    assert [path.stat().st_mtime_ns for path in tmp_path.glob("teacher*/labels/*")] == label_times


def test_init_from_continues_an_encoder_with_new_settings(train_encoder, tmp_path):
    assert train_encoder(tmp_path / "first") == 0
    options = ["--init-from", tmp_path / "first/model", "--set=gap_weight=3", "--seed", 1, "--learning-rate", 1e-9]
    assert train_encoder(tmp_path / "second", *options) == 0
    first, second = (TrainableAudioEncoder.from_pretrained(tmp_path / name / "model") for name in ("first", "second"))
    assert second.config.gap_weight == 3
    torch.testing.assert_close(second.layers.state_dict(), first.layers.state_dict(), atol=1e-3, rtol=0)
    shutil.rmtree(tmp_path / "first")
    assert train_encoder(tmp_path / "second", *options, "--steps", 3) == 0


def test_reordered_phone_classes_keep_their_scores():
    encoder = TrainableAudioEncoder.from_pretrained(PACKAGED_ENCODER).requires_grad_(False)
    samples = torch.randn(1, 10 * FRAME_SAMPLES, generator=torch.Generator().manual_seed(0))
    expected = encoder(samples)
    order = torch.arange(encoder.config.phone_count) % 7 * 3
    encoder.set_phone_classes(encoder.phone_features[order].numpy())
    torch.testing.assert_close(encoder(samples), expected._replace(phone_logits=expected.phone_logits[..., order]))


def test_data_without_audio_and_unknown_settings_are_named(train_encoder, prepared, tmp_path, capsys):
    assert train_encoder(tmp_path, "--data", prepared.directory) == 1
    assert "has stored audio" in capsys.readouterr().err
    assert train_encoder(tmp_path, "--set=layers=3") == 1
    assert "--set layers=3" in capsys.readouterr().err


@pytest.mark.parametrize("source_frames", [84, 120])
def test_targets_stay_in_sync_with_resampled_audio(data, source_frames):
    item = next(item for item in AudioStore(data.directory).items if item.text)
    examples = AudioExamples(data, [], [item])
    examples.class_features = examples.select_phone_classes(3)
    examples.set_targets({item.id: Timeline.from_spans([Phone("m", 1.0, 2.0)], [], 3.0)}, None)
    window = examples.read_window(item, -7, source_frames, source_frames / 100)
    samples = resample(torch.from_numpy(window["samples"])[None], 100 * FRAME_SAMPLES)[0].numpy()
    audible_steps = np.flatnonzero(np.abs(samples) > 0.1)[[0, -1]] / 160 + 1.5
    assert np.flatnonzero(window["phones"].argmax(-1))[[0, -1]] == pytest.approx(audible_steps, abs=1.5)


def test_augmentation_preserves_the_timing_of_speech_and_fills_rows_without_it():
    torch.manual_seed(0)
    speech = torch.randn(8, 32_000) * (torch.arange(8) < 4)[:, None]
    mixed = augment_audio(speech, torch.randn(8, 24_000), strength=1.0)
    correlation = torch.fft.irfft(torch.fft.rfft(mixed[:4]) * torch.fft.rfft(speech[:4]).conj())
    assert not correlation.argmax(1).any()
    assert mixed.isfinite().all()
    assert mixed[4:].any()
