import json

import pytest
import torch
from safetensors.torch import load_file, save_file
from transformers import AutoConfig, AutoModel

from ft2tf import FT2TFConfig, FT2TFError, FT2TFModel
from ft2tf.model.network import FT2TFNetwork
from ft2tf.processing import PACKAGED_CHECKPOINT
from ft2tf.text.encoders import EmotionEncoder, LanguageEncoder


@pytest.fixture
def directory(build_model, tmp_path, capfd):
    build_model().save_pretrained(tmp_path / "model")
    capfd.readouterr()
    return tmp_path / "model"


def edit_config(directory, **changes):
    file = directory / "config.json"
    file.write_text(json.dumps(json.loads(file.read_text()) | changes))


def delete_weight(directory):
    weights = {name: value.clone() for name, value in load_file(directory / "model.safetensors").items()}
    del weights["face_decoder.color.bias"]
    save_file(weights, directory / "model.safetensors")


def pickle_weights(directory):
    torch.save(load_file(directory / "model.safetensors"), directory / "pytorch_model.bin")
    (directory / "model.safetensors").unlink()


def truncate_file(file):
    file.write_bytes(file.read_bytes()[:-100])


@pytest.mark.parametrize("loader", [FT2TFModel, AutoModel])
def test_saved_model_loads_identically_without_output(loader, directory, build_model, inputs, capfd):
    assert torch.equal(loader.from_pretrained(directory)(**inputs).faces, build_model()(**inputs).faces)
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (delete_weight, "missing, such as face_decoder.color.bias"),
        (pickle_weights, "model.safetensors"),
        (lambda directory: edit_config(directory, width=32), "wrong shape"),
        (lambda directory: edit_config(directory, local_attention=False), "unknown"),
        (lambda directory: edit_config(directory, model_type="bert"), "'bert'"),
        (lambda directory: edit_config(directory, widht=32), "no setting named widht"),
        (lambda directory: edit_config(directory, format_version=99), "Upgrade"),
        (lambda directory: truncate_file(directory / "model.safetensors"), "damaged"),
        (lambda directory: truncate_file(directory / "config.json"), "damaged"),
        (lambda directory: (directory / "config.json").unlink(), "config.json"),
        (lambda directory: directory.rename(directory.with_name("moved")), "not a directory"),
    ],
)
def test_load_error_is_one_line_that_names_the_cause(directory, damage, cause, capfd):
    damage(directory)
    with pytest.raises(FT2TFError, match=cause) as raised:
        FT2TFModel.from_pretrained(directory)
    assert str(directory) in str(raised.value) and "\n" not in str(raised.value)
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize("loader", [FT2TFModel, FT2TFConfig, AutoConfig])
def test_unknown_keyword_is_named(directory, loader):
    with pytest.raises(FT2TFError, match=r"(named |argument ')widht"):
        loader.from_pretrained(directory, widht=8)
    assert loader.from_pretrained(directory, local_files_only=True, token=False, cache_dir=directory, revision="main")


def test_return_dict_false_gives_a_tuple(build_model, inputs):
    assert torch.equal(build_model()(**inputs, return_dict=False)[0], build_model()(**inputs).faces)


def add_remote_code(directory, **config):
    """Give a model directory a module that leaves a marker file if it is imported."""
    marker = directory / "code_ran"
    (directory / "custom.py").write_text(f"import pathlib; pathlib.Path({str(marker)!r}).touch()")
    auto_map = {"AutoModel": "custom.Model", "AutoConfig": "custom.Config"}
    (directory / "config.json").write_text(json.dumps(config | {"auto_map": auto_map}))
    return marker


def test_code_beside_the_weights_is_never_run(directory, hub):
    config = json.loads((directory / "config.json").read_text())
    marker = add_remote_code(directory, **config)
    with pytest.raises(FT2TFError, match="no setting named auto_map"):
        FT2TFModel.from_pretrained(directory, trust_remote_code=True)
    (directory / "config.json").write_text(json.dumps(config | {"attn_implementation": "someone/kernel"}))
    with pytest.raises(FT2TFError, match="no setting named attn_implementation"):
        FT2TFModel.from_pretrained(directory)
    assert not marker.exists() and hub.requests == []


@pytest.mark.parametrize("load_encoder", [EmotionEncoder, lambda name: LanguageEncoder(name, layers=1)])
def test_code_beside_a_text_encoder_is_never_run(tmp_path, load_encoder):
    """A checkpoint's config chooses its encoders."""
    marker = add_remote_code(tmp_path, model_type="custom")
    with pytest.raises(FT2TFError, match="Cannot load the model"):
        load_encoder(str(tmp_path))
    assert not marker.exists()


def test_the_plain_network_equals_the_transformers_model_and_keeps_the_random_state():
    random_state = torch.get_rng_state()
    network = FT2TFNetwork.from_directory(PACKAGED_CHECKPOINT)
    assert torch.equal(torch.get_rng_state(), random_state) and not network.training
    model = FT2TFModel.from_pretrained(PACKAGED_CHECKPOINT)
    torch.testing.assert_close(*(dict(each.named_buffers()) | each.state_dict() for each in (network, model)))
