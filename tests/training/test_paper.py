import shutil
from dataclasses import replace

import numpy as np
import pytest
import torch

from ft2tf import FT2TFConfig, FT2TFModel, FT2TFPipeline
from ft2tf.data.preparation import prepare_data
from ft2tf.face.crops import crop_face, get_face_transform
from ft2tf.rendering.paper import CHANGE_BLUR, FaceBlender
from ft2tf.training.paper import examples, stages
from ft2tf.training.paper.losses import compute_loss_weights
from ft2tf.training.paper.objective import PaperObjective
from ft2tf.training.paper.sync_objective import SyncObjective
from ft2tf.training.paper.syncnet import SyncNet, SyncNetConfig
from ft2tf.training.paper.windows import load_mels
from ft2tf.training.sampling import collate_examples, move_to_device


@pytest.fixture(scope="module")
def static_clip(pipe, face, tmp_path_factory):
    """One prepared clip in which only the mouth moves."""
    directory, text = (
        tmp_path_factory.mktemp("static_clip"),
        "Father palmed a map of the park, but Bob was far from home.",
    )
    pipe.write(text, face=face, path=directory / "clip.mp4", gestures=False)
    (directory / "clip.txt").write_text(text)
    return prepare_data(
        [directory], directory / "prepared", FT2TFConfig(language_encoder="EleutherAI/gpt-neo-125m"), workers=1
    )


@pytest.fixture(scope="module")
def trained_model(train, static_clip, tmp_path_factory):
    run = tmp_path_factory.mktemp("paper")
    options = ["--steps", 120, "--batch-size", 4, "--learning-rate", 0.006, "--set=visual_channels=2", "--set=shift=0"]
    assert train(run, *options, "--data", static_clip.directory, "--set=adversarial_loss=false", preset="paper") == 0
    return FT2TFModel.from_pretrained(run / "model")


@torch.no_grad()
def test_mouth_error_is_below_both_baselines(trained_model, static_clip):
    validation = (
        PaperObjective(trained_model, None, static_clip, static_clip.items, static_clip.items).eval().validate()
    )
    assert validation.scores["mouth_error"] < validation.scores["mouth_error_wrong_words"]
    assert validation.scores["mouth_error"] < validation.scores["mouth_error_frozen"]
    assert validation.image.shape == (2 * 96, 15 * 96, 3)


def test_the_pipeline_blends_its_faces_into_the_photo(trained_model, face):
    pipe, view = FT2TFPipeline(trained_model), face.get_frame(0)
    frames = pipe("Papa palmed a map.", face=face, voice=None).frames
    rows, columns = np.nonzero((frames != view.image).any((0, 3)))
    in_crop = np.linalg.solve(
        np.vstack([get_face_transform(view.pose), [0, 0, 1]]), [columns, rows, np.ones(len(rows))]
    )
    assert len(rows) and in_crop[0].min() > 0 and in_crop[1].min() > 48 - 4 * CHANGE_BLUR and in_crop.max() < 95
    assert (frames[0] != frames[len(frames) // 2]).any()


def test_blending_keeps_the_photos_own_pixels_and_shows_no_edge(face):
    view = face.get_frame(0)
    crop = crop_face(view.image, view.pose).astype(np.float32)
    same, darker = FaceBlender(view)(np.stack([crop, crop - 8]))
    assert np.array_equal(same, view.image)
    change = crop_face(darker, view.pose) - crop
    assert change[24:72, 24:72].mean() == pytest.approx(-8, abs=0.5)
    assert np.abs(change[[0, -1]]).max() == np.abs(change[:, [0, -1]]).max() == 0


@pytest.mark.parametrize(("min_accuracy", "is_used"), [(0.0, True), (1.0, False)])
def test_syncnet_is_a_loss_only_if_it_is_accurate(
    train, use_syncnet, tmp_path, monkeypatch, capsys, min_accuracy, is_used
):
    monkeypatch.setattr(stages, "MIN_ACCURACY", min_accuracy)
    assert train(tmp_path, *use_syncnet, preset="paper") == 0
    printed = capsys.readouterr().out
    assert "pairs from held-out speakers" in printed and ("WITHOUT the sync loss" in printed) != is_used
    assert FT2TFConfig.from_pretrained(tmp_path / "model").sync_loss == is_used


def raise_interrupt(*args):
    raise KeyboardInterrupt


def test_run_resumes_exactly_in_and_between_the_stages(train, use_syncnet, tmp_path, monkeypatch):
    options = (*use_syncnet, "--steps", 3)
    assert train(tmp_path / "uninterrupted", *options, preset="paper") == 0
    for target in [(SyncObjective, "validate"), (PaperObjective, "forward"), (PaperObjective, "validate")]:
        with monkeypatch.context() as patch:
            patch.setattr(*target, raise_interrupt)
            assert train(tmp_path / "interrupted", *options, "--save-every", 1, preset="paper") == 130
    assert train(tmp_path / "interrupted", *options, preset="paper") == 0
    assert len({file.read_bytes() for file in tmp_path.glob("*/model/model.safetensors")}) == 1


def test_no_stage_is_overwritten_after_its_state_is_deleted(train, use_syncnet, tmp_path, capsys):
    def train_and_check_syncnet(steps):
        status = train(tmp_path, *use_syncnet, "--steps", steps, preset="paper")
        assert syncnet_file.stat().st_mtime_ns == modified_time
        return status

    assert train(tmp_path, *use_syncnet, "--steps", 1, preset="paper") == 0
    syncnet_file = tmp_path / "syncnet/model/model.safetensors"
    modified_time = syncnet_file.stat().st_mtime_ns
    (tmp_path / "state.pt").rename(tmp_path / "backup.pt")
    assert train_and_check_syncnet(1) == 1
    assert f"would overwrite {tmp_path / 'model'}" in capsys.readouterr().err

    (tmp_path / "backup.pt").rename(tmp_path / "state.pt")
    (tmp_path / "syncnet/state.pt").unlink()
    assert train_and_check_syncnet(2) == 0  # the second stage needs only the finished SyncNet

    (tmp_path / "state.pt").unlink()
    shutil.rmtree(tmp_path / "model")
    assert train_and_check_syncnet(2) == 1
    assert f"--syncnet {syncnet_file.parent}" in capsys.readouterr().err


def test_the_sync_loss_trains_the_decoder_and_leaves_syncnet_frozen(trained_model, prepared):
    model, syncnet = FT2TFModel(replace(trained_model.config, sync_loss=True)), SyncNet(SyncNetConfig(channels=2))
    before = {name: value.clone() for name, value in syncnet.state_dict().items()}
    objective = PaperObjective(model, syncnet, prepared, prepared.items[:1], []).train()
    batch = move_to_device(objective.examples.sample_batch(np.random.default_rng(0), 2), model.device)
    objective(batch, None, 0.5).terms["sync"].backward()
    assert model.face_decoder.color.weight.grad.abs().sum() > 0
    torch.testing.assert_close(syncnet.state_dict(), before, atol=0, rtol=0)
    assert all(parameter.grad is None for parameter in syncnet.parameters())


def test_no_reference_frame_is_among_those_to_generate(trained_model, prepared, monkeypatch):
    monkeypatch.setattr(examples, "load_faces", lambda data, clip, frames: frames)
    monkeypatch.setattr(examples, "augment_faces", lambda rng, faces: faces)
    monkeypatch.setattr(examples, "translate_faces", lambda rng, faces, max_fraction: faces)
    rng, source = np.random.default_rng(0), examples.FaceExamples(prepared, prepared.items, trained_model.config)
    batch = collate_examples([source.sample_example(rng, prepared.items[0], 15, slice(None)) for _ in range(100)])
    assert not (batch["reference"][:, :, None] == batch["faces"][:, None]).any()
    assert 10 < (batch["reference"][:, -1] + 1 == batch["faces"][:, 0]).sum() < 45


def test_positive_offset_selects_earlier_audio(prepared):
    clip = replace(prepared.items[0], offset=0.0)
    mels = load_mels(prepared, replace(clip, offset=0.2), np.array([0, 25]))
    assert np.array_equal(mels[1], prepared.read_array(clip, "mel")[64:80])
    assert (mels[0] == -4).all()


def test_the_losses_follow_the_papers_schedule():
    config = FT2TFConfig.from_preset("paper")
    assert [compute_loss_weights(config, progress) for progress in (0, 0.2, 0.9)] == [
        (0.7, 0, 0),
        (0.7, 0.09, 0.21),
        (0.9, 0.03, 0.07),
    ]
    assert compute_loss_weights(replace(config, sync_loss=False), 0.9) == (0.9, 0, 0.07)
    assert compute_loss_weights(replace(config, adversarial_loss=False), 0.9) == (0.9, 0.03, 0)
