"""The real loading code, with untrained weights."""

import hashlib
import socket
import sys
from pathlib import Path
from types import ModuleType

import numpy as np
import onnx
import pytest
import torch
from huggingface_hub import constants
from torch import nn
from torchmetrics.functional.image import lpips
from torchmetrics.image import fid

from ft2tf.errors import FT2TFError
from ft2tf.evaluation import networks, weights
from ft2tf.evaluation.networks import MetricNetworks, load_arcface, load_inception, load_lpips
from ft2tf.hub import DownloadOptions

CPU = torch.device("cpu")
REAL, OTHER = np.random.default_rng(0).integers(0, 256, (2, 3, 96, 96, 3), np.uint8)
SIMILAR = (0.9 * REAL + 0.1 * OTHER).astype(np.uint8)


def compute_score(name, network, faces):
    loaded = MetricNetworks({name: network})
    return loaded.compute_scores(faces, REAL, loaded.extract_features(faces), loaded.extract_features(REAL))[name]


def create_alexnet(*_):
    first = [nn.Conv2d(3, 64, 11, 4, 2), nn.ReLU(), nn.MaxPool2d(3, 2), nn.Conv2d(64, 192, 1), nn.ReLU()]
    later = [nn.Conv2d(192, 384, 1), nn.ReLU(), nn.Conv2d(384, 256, 1), nn.ReLU(), nn.Conv2d(256, 256, 1), nn.ReLU()]
    return nn.Sequential(*first, nn.MaxPool2d(3, 2), *later)


@pytest.fixture
def options(tmp_path):
    return DownloadOptions(tmp_path / "cache")


@pytest.fixture
def weights_file(tmp_path, monkeypatch):
    """Replaces both downloads with one local file of AlexNet weights, and torchvision and torch-fidelity with mocks."""
    path = tmp_path / "weights.pth"
    torch.manual_seed(0)
    torch.save(create_alexnet().state_dict(prefix="features."), path)
    for name in ("ALEXNET", "INCEPTION"):
        monkeypatch.setattr(networks, f"{name}_URL", path.as_uri())
        monkeypatch.setattr(networks, f"{name}_SHA256", hashlib.sha256(path.read_bytes()).hexdigest())
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
    monkeypatch.setattr(lpips, "_get_tv_model_features", create_alexnet)
    monkeypatch.setattr(fid, "_TORCH_FIDELITY_AVAILABLE", True)
    monkeypatch.setitem(sys.modules, "torch_fidelity", ModuleType("torch_fidelity"))
    return path


@pytest.fixture
def arcface(tmp_path):
    """A model whose embedding is its input."""
    path = tmp_path / "arcface.onnx"
    model = onnx.parser.parse_model(
        '<ir_version: 8, opset_import: ["": 17]> face (float[1,3,112,112] x) => (float[1,37632] y) {y = Flatten(x)}'
    )
    onnx.save(model, path)
    return path


def test_lpips_equals_torchmetrics_with_the_same_weights(weights_file, options, tmp_path):
    network = load_lpips(CPU, options)
    same, similar, different = (compute_score("lpips", network, faces) for faces in (REAL, SIMILAR, OTHER))
    assert 0 == same < similar < different

    linear_path = Path(lpips.__file__).parent / "lpips_models/alex.pth"
    torch.save(torch.load(linear_path, "cpu", weights_only=False), tmp_path / "alex.pth")
    torch.manual_seed(0)  # the backbone of `weights_file`
    expected = lpips._LPIPS(model_path=tmp_path / "alex.pth")
    faces, real = (torch.tensor(each).permute(0, 3, 1, 2) / 127.5 - 1 for each in (OTHER, REAL))
    assert different == pytest.approx(expected(faces, real).mean().item(), rel=1e-4)


def test_inception_gets_uint8_and_resizes_without_antialiasing(weights_file, options, monkeypatch):
    arguments = {}
    monkeypatch.setattr(fid, "NoTrainInceptionV3", lambda **kwargs: arguments.update(kwargs) or nn.Flatten())
    features = MetricNetworks({"fid": load_inception(CPU, options)}).extract_features(REAL)["fid"]
    assert np.array_equal(features, REAL.transpose(0, 3, 1, 2).reshape(3, -1))
    assert arguments["antialias"] is False
    assert Path(arguments["feature_extractor_weights_path"]).is_relative_to(options.cache_dir)


def test_download_with_a_wrong_digest_is_not_kept(weights_file, options):
    torch.save({}, weights_file)
    with pytest.raises(FT2TFError, match="expected SHA-256"):
        load_lpips(CPU, options)
    assert not list(options.cache_dir.rglob("*.pth"))


def test_local_files_only_accepts_only_an_intact_cached_file(weights_file, options):
    load_lpips(CPU, options)
    offline = DownloadOptions(options.cache_dir, local_files_only=True)
    assert compute_score("lpips", load_lpips(CPU, offline), OTHER) > 0
    torch.save({}, next(options.cache_dir.rglob("*.pth")))
    with pytest.raises(FT2TFError, match="local_files_only"):
        load_lpips(CPU, offline)


def test_download_from_an_unresponsive_server_times_out(weights_file, options, monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setattr(weights, "TIMEOUT_SECONDS", 0.2)
    with socket.create_server(("127.0.0.1", 0)) as server:
        monkeypatch.setattr(networks, "ALEXNET_URL", f"http://127.0.0.1:{server.getsockname()[1]}/alexnet.pth")
        with pytest.raises(FT2TFError, match=r"AlexNet's weights could not be loaded.*timed out"):
            load_lpips(CPU, options)


def test_csim_decreases_with_the_difference(arcface, options):
    network = load_arcface(str(arcface), options)
    same, similar, different = (compute_score("csim", network, faces) for faces in (REAL, SIMILAR, OTHER))
    assert same == pytest.approx(1, abs=1e-4)  # a float32 sum of 37,632 terms
    assert same > similar > 0.9 > 0.1 > different


def test_arcface_gets_aligned_rgb_from_minus_one_to_one(arcface, options):
    face = torch.zeros(1, 3, 96, 96, dtype=torch.uint8)
    face[0, 0, 28, 30] = 255  # the left eye's position in a crop
    inputs = load_arcface(str(arcface), options)(face).reshape(3, 112, 112)
    assert (inputs == 1).nonzero().tolist() == [[0, 52, 38]]
    assert inputs.min() == -1


@pytest.mark.parametrize(("source", "filename"), [("org/name", "model.onnx"), ("org/name/a/b.onnx", "a/b.onnx")])
def test_arcface_loads_from_a_hub_id(monkeypatch, arcface, options, source, filename):
    calls = []
    monkeypatch.setattr(networks.hub, "download_file", lambda *arguments: calls.append(arguments) or arcface)
    load_arcface(source, options)
    assert [(call[0], call[1], call[3]) for call in calls] == [("org/name", filename, options)]


def test_each_missing_network_has_its_reason(monkeypatch, tmp_path):
    monkeypatch.setattr(lpips, "_TORCHVISION_AVAILABLE", False)
    monkeypatch.setitem(sys.modules, "torch_fidelity", None)
    (tmp_path / "broken.onnx").write_text("not a model")
    offline = DownloadOptions(tmp_path, local_files_only=True)
    result = MetricNetworks.load(CPU, offline, str(tmp_path / "broken.onnx"), dinov2=True)
    assert not result.loaded
    assert "torchvision" in result.missing["lpips"]
    assert "torch-fidelity" in result.missing["fid"]
    assert "not an ONNX model" in result.missing["csim"]
    assert "local_files_only" in result.missing["dinov2_distance"]
