"""The real pip, with a local directory of wheels as its only source."""

import hashlib
import io
import os
import zipfile

import pytest
from huggingface_hub import constants

from ft2tf import FT2TFError, FT2TFPipeline
from ft2tf.face import model_files
from ft2tf.face.model_files import read_model_files
from ft2tf.hub import DEFAULT_DOWNLOAD_OPTIONS, DownloadOptions


class Terminal(io.StringIO):
    def isatty(self):
        return True


@pytest.fixture(scope="module")
def contents():
    return read_model_files(DEFAULT_DOWNLOAD_OPTIONS)


@pytest.fixture
def wheel(contents, tmp_path, monkeypatch):
    path = tmp_path / "mediapipe-0.10.14-py3-none-any.whl"
    with zipfile.ZipFile(path, "w") as archive:
        for member, content in contents.items():
            archive.writestr(member.as_posix(), content)
        archive.writestr("mediapipe-0.10.14.dist-info/METADATA", "Name: mediapipe\nVersion: 0.10.14\n")
        archive.writestr("mediapipe-0.10.14.dist-info/WHEEL", "Wheel-Version: 1.0\n")
    digest = hashlib.sha256(path.read_bytes()).hexdigest()
    monkeypatch.setattr(model_files, "WHEEL_REQUIREMENT", f"mediapipe==0.10.14 --hash=sha256:{digest}")
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
    for name, value in {"CONFIG_FILE": os.devnull, "NO_INDEX": "1", "FIND_LINKS": str(tmp_path)}.items():
        monkeypatch.setenv(f"PIP_{name}", value)
    return path


@pytest.fixture
def cache_dir(tmp_path):
    return tmp_path / "cache"


def test_pipeline_downloads_into_cache_dir_silently_and_then_works_offline(pipe, portrait, wheel, cache_dir, capfd):
    assert FT2TFPipeline(pipe.model, DownloadOptions(cache_dir)).load_face(portrait).is_still
    assert capfd.readouterr() == ("", "")
    assert len(list(cache_dir.rglob("*.tflite"))) == 3
    wheel.unlink()
    assert FT2TFPipeline(pipe.model, DownloadOptions(cache_dir, local_files_only=True)).load_face(portrait).is_still


@pytest.mark.parametrize("stream_type", [Terminal, io.StringIO])
def test_corrupt_file_is_replaced_with_progress_only_on_a_terminal(
    contents, wheel, cache_dir, monkeypatch, stream_type
):
    (cache_dir / "ft2tf").mkdir(parents=True)
    for member, content in contents.items():
        (cache_dir / "ft2tf" / member.name).write_bytes(content[:-1] if member == model_files.MESH else content)
    monkeypatch.setattr("sys.stderr", stderr := stream_type())
    assert read_model_files(DownloadOptions(cache_dir)) == contents
    assert "Face models" in stderr.getvalue() if stderr.isatty() else stderr.getvalue() == ""


@pytest.mark.parametrize("setting", ["local_files_only", "HF_HUB_OFFLINE"])
def test_offline_settings_prevent_the_download(wheel, cache_dir, monkeypatch, setting):
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", setting == "HF_HUB_OFFLINE")
    with pytest.raises(FT2TFError, match=f"Cannot download the face models.*{setting}"):
        read_model_files(DownloadOptions(cache_dir, local_files_only=setting == "local_files_only"))
    assert not cache_dir.exists()


def test_failed_download_names_its_cause(wheel, cache_dir):
    with zipfile.ZipFile(wheel, "a") as archive:
        archive.writestr("extra.txt", "")
    with pytest.raises(FT2TFError, match="DO NOT MATCH THE HASHES"):
        read_model_files(DownloadOptions(cache_dir))
    assert not list(cache_dir.rglob("*.tflite"))
    with pytest.raises(FT2TFError, match=r"Cannot cache the face models.*Not a directory"):
        read_model_files(DownloadOptions(wheel))
