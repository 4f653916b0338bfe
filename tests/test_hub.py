import logging
import subprocess
import sys
import threading

import numpy as np
import pytest
from huggingface_hub import hf_hub_download
from huggingface_hub.utils import are_progress_bars_disabled
from transformers.utils import logging as transformers_logging

from ft2tf import FT2TFConfig, FT2TFError, FT2TFPipeline
from ft2tf.hub import DownloadOptions, download_file, resolve_model_directory, suppress_logging
from tests.hub_server import TOKEN

REPO = "someone/encoder"
FILES = {"config.json": b"{}", "model.safetensors": b"weights", "pytorch_model.bin": b"pickle", "model.py": b"code"}
VOICE_REPO, VOICE_FILE = "rhasspy/piper-voices", "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"
FACE_MODELS_BYTES = 36_000_000  # the one download that is not from the Hub


@pytest.fixture(scope="module")
def default_repositories(pipe, face):
    """The real files of the default emotion encoder and voice."""
    directory = resolve_model_directory(FT2TFConfig.emotion_encoder)
    encoder = {str(path.relative_to(directory)): path.read_bytes() for path in directory.rglob("*") if path.is_file()}
    voice = {name: download_file(VOICE_REPO, name, name).read_bytes() for name in (VOICE_FILE, f"{VOICE_FILE}.json")}
    return {FT2TFConfig.emotion_encoder: encoder, VOICE_REPO: voice}, pipe("Hi.", face=face).frames


def test_download_options_reach_every_download_of_a_first_video(default_repositories, hub, face, tmp_path):
    repositories, expected_frames = default_repositories
    for repo_id, files in repositories.items():
        hub.add_commit(repo_id, files)

    def generate_frames(**options):
        return FT2TFPipeline.from_pretrained(cache_dir=tmp_path, **options)("Hi.", face=face).frames

    for voice, missing in [("en_US-ljspeech-medium", "the voice"), (None, "the model")]:
        with pytest.raises(FT2TFError, match=f"Cannot download {missing}.*local_files_only"):
            FT2TFPipeline.from_pretrained(cache_dir=tmp_path, local_files_only=True)("Hi.", face=face, voice=voice)
    assert hub.requests == []

    assert np.array_equal(generate_frames(token=TOKEN), expected_frames)
    assert {authorization for _, _, authorization in hub.requests} == {f"Bearer {TOKEN}"}
    downloaded_bytes = sum(path.stat().st_size for path in tmp_path.glob("*/snapshots/**/*") if path.is_file())
    assert 100e6 < downloaded_bytes <= 200e6 - FACE_MODELS_BYTES

    hub.requests.clear()
    assert np.array_equal(generate_frames(), expected_frames)
    assert np.array_equal(generate_frames(local_files_only=True), expected_frames)
    assert hub.requests == []


def test_cache_dir_under_the_home_directory_is_read_offline(hub, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    hub.add_commit(REPO, FILES)
    expected = download_file(REPO, "model.safetensors", "the weights", DownloadOptions("~/cache"))
    offline = DownloadOptions("~/cache", local_files_only=True)
    assert download_file(REPO, "model.safetensors", "the weights", offline).samefile(expected)


def test_partial_cache_is_completed_without_pickles_or_code(hub, tmp_path):
    hub.add_commit(REPO, FILES)
    hf_hub_download(REPO, "model.safetensors", cache_dir=tmp_path)
    directory = resolve_model_directory(REPO, DownloadOptions(tmp_path))
    assert {path.name for path in directory.iterdir()} == {"config.json", "model.safetensors"}

    (directory / "config.json").unlink()
    assert (resolve_model_directory(REPO, DownloadOptions(tmp_path)) / "config.json").read_bytes() == b"{}"


def test_token_stays_out_of_the_repr():
    assert TOKEN not in repr(DownloadOptions(token=TOKEN))


def test_loading_leaves_the_logging_settings_unchanged(face):
    def get_settings():
        loggers = map(logging.getLogger, (None, "transformers", "huggingface_hub", "sentence_transformers"))
        state = [(each.level, [(handler, [*handler.filters]) for handler in each.handlers]) for each in loggers]
        return state, transformers_logging.is_progress_bar_enabled(), are_progress_bars_disabled()

    verbosity = transformers_logging.get_verbosity()
    transformers_logging.set_verbosity_info()
    try:
        before = get_settings()
        FT2TFPipeline.from_pretrained()("Hi.", face=face, voice=None)
        assert get_settings() == before
    finally:
        transformers_logging.set_verbosity(verbosity)


def test_only_the_loading_thread_is_suppressed(caplog, monkeypatch):
    logger = transformers_logging.get_logger()
    monkeypatch.setattr(logger, "handlers", [caplog.handler])
    monkeypatch.setattr(logger, "propagate", False)
    with suppress_logging():
        logger.warning("loading thread")
        (thread := threading.Thread(target=logger.warning, args=["host thread"])).start()
        thread.join()
    logger.warning("afterwards")
    assert caplog.messages == ["host thread", "afterwards"]


@pytest.fixture(scope="module")
def language_encoder_directory():
    return resolve_model_directory("EleutherAI/gpt-neo-125m")


def test_language_encoder_fetches_no_kernels(language_encoder_directory, hub):
    program = "import sys; from ft2tf.text.encoders import LanguageEncoder; LanguageEncoder(sys.argv[1], 1)"
    subprocess.run([sys.executable, "-c", program, language_encoder_directory], check=True)
    assert hub.requests == []
