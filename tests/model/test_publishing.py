import re

import numpy as np
import pytest
import torch
from huggingface_hub import ModelCard

from ft2tf import FT2TFConfig, FT2TFError, FT2TFModel, FT2TFPipeline
from tests.hub_server import TOKEN

REPO = "someone/face"


@pytest.fixture(autouse=True)
def log_in(monkeypatch, request):
    if "hub" in request.fixturenames:
        monkeypatch.setenv("HF_TOKEN", TOKEN)


def build_small_model(preset="live", **changes):
    return FT2TFModel(FT2TFConfig.from_preset(preset, width=16, speech_blocks=1, visual_channels=2, **changes))


def have_equal_weights(one, other):
    first, second = one.state_dict(), other.state_dict()
    return first.keys() == second.keys() and all(torch.equal(first[name], second[name]) for name in first)


@pytest.fixture(scope="module")
def expected_frames(pipe, face):
    return pipe("Ma.", face=face, voice=None, emotion="happy").frames


def test_pushed_pipeline_makes_the_same_video(expected_frames, hub, pipe, face, tmp_path):
    pipe.push_to_hub(REPO, private=True)
    assert set(hub.get_files(REPO)) == {"README.md", "config.json", "model.safetensors"}
    assert hub.created.get("private") or hub.created.get("visibility") == "private"
    loaded = FT2TFPipeline.from_pretrained(REPO, cache_dir=tmp_path)
    assert np.array_equal(loaded("Ma.", face=face, voice=None, emotion="happy").frames, expected_frames)


def test_each_revision_loads_its_own_weights(hub, tmp_path):
    first, second, third = build_small_model(), build_small_model(), build_small_model("paper")
    commit = first.push_to_hub(REPO).oid
    second.push_to_hub(REPO)
    third.push_to_hub(REPO, revision="trial")
    assert not have_equal_weights(first, second)
    for revision, model in {commit: first, "main": second, "trial": third}.items():
        assert have_equal_weights(FT2TFModel.from_pretrained(REPO, revision=revision, cache_dir=tmp_path), model)
    with pytest.raises(FT2TFError, match=f"Cannot load the model {REPO}"):
        FT2TFModel.from_pretrained(REPO, revision="absent", cache_dir=tmp_path)


def test_a_model_loaded_once_loads_without_the_hub(hub, tmp_path):
    model = build_small_model()
    model.push_to_hub(REPO)
    FT2TFModel.from_pretrained(REPO, cache_dir=tmp_path)
    hub.shutdown()
    hub.server_close()
    assert have_equal_weights(FT2TFModel.from_pretrained(REPO, cache_dir=tmp_path), model)


@pytest.mark.parametrize("preset", ["live", "paper"])
def test_the_pushed_card_describes_that_checkpoint(hub, preset):
    model = build_small_model(preset, emotion_encoder="someone/moods", local_attention=False)
    model.push_to_hub(REPO)
    card = ModelCard(hub.get_files(REPO)["README.md"].decode())
    assert card.data.library_name == "ft2tf"
    assert card.data.license is None
    assert card.data.eval_results is None
    count = sum(parameter.numel() for parameter in model.parameters())
    facts = [
        f"`{preset}` preset",
        f"{count:,}",
        "someone/moods",
        model.config.language_encoder or "| Language encoder | none |",
        "local_attention=False",
    ]
    assert [fact for fact in [*facts, f'from_pretrained("{REPO}")'] if fact not in card.text] == []
    megabytes = float(re.search(r"([\d.]+) MB", card.text)[1])
    assert megabytes == pytest.approx(len(hub.get_files(REPO)["model.safetensors"]) / 1e6, abs=0.15)


def test_a_push_can_carry_the_authors_own_card(hub, tmp_path):
    (card := tmp_path / "card.md").write_text("---\nlicense: mit\n---\n# Mine\n")
    build_small_model().push_to_hub(REPO, card=card)
    assert hub.get_files(REPO)["README.md"] == card.read_bytes()


def test_a_refused_push_says_what_to_do(hub):
    with pytest.raises(FT2TFError, match="hf auth login") as raised:
        build_small_model().push_to_hub(REPO, token="another")
    assert "\n" not in str(raised.value)
    with pytest.raises(FT2TFError, match="Check the name"):
        build_small_model().push_to_hub("not a/valid/name")
    assert hub.get_files(REPO) == {}


def test_pipeline_saves_and_loads_without_output(pipe, tmp_path, capfd):
    pipe.save_pretrained(tmp_path / "saved")
    assert have_equal_weights(FT2TFPipeline.from_pretrained(tmp_path / "saved").model, pipe.model)
    assert len({file.stat().st_mode for file in (tmp_path / "saved").iterdir()}) == 1
    assert capfd.readouterr() == ("", "")


def test_saving_overwrites_only_a_generated_card(tmp_path):
    card = tmp_path / "README.md"
    build_small_model().save_pretrained(tmp_path)
    build_small_model("paper").save_pretrained(tmp_path)
    assert "`paper` preset" in card.read_text()
    card.write_text("My notes")
    build_small_model().save_pretrained(tmp_path)
    assert card.read_text() == "My notes"


def test_saving_over_a_file_is_refused(tmp_path):
    (file := tmp_path / "model").touch()
    with pytest.raises(FT2TFError, match="Choose another directory"):
        build_small_model().save_pretrained(file)


def test_saving_over_private_weights_keeps_their_mode(tmp_path):
    build_small_model().save_pretrained(tmp_path)
    (tmp_path / "model.safetensors").chmod(0o600)
    build_small_model().save_pretrained(tmp_path)
    assert (tmp_path / "model.safetensors").stat().st_mode & 0o777 == 0o600
