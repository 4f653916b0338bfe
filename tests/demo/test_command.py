import os
import socket
import time

import httpx
import pytest
from gradio_client import Client, handle_file

from ft2tf import FT2TFConfig, FT2TFError, FT2TFModel, FT2TFPipeline
from ft2tf.demo import storage
from ft2tf.demo.command import main, parse_arguments
from ft2tf.demo.page import serve_demo
from ft2tf.demo.storage import get_storage_directory, remove_expired_files
from ft2tf.media.video import read_frames


def test_the_model_comes_from_the_flag_or_else_the_environment(monkeypatch):
    monkeypatch.setenv("FT2TF_MODEL", "from/environment")
    assert parse_arguments([]).model == "from/environment"
    assert parse_arguments(["--model", "from/flag"]).model == "from/flag"


@pytest.mark.parametrize("option", ["--model", "--study", "--examples"])
def test_an_empty_directory_fails_with_a_one_line_message(option, tmp_path, capsys):
    assert main([option, str(tmp_path)]) == 1
    [line] = capsys.readouterr().err.splitlines()
    assert str(tmp_path) in line


def test_an_occupied_port_gives_a_message(pipe):
    with (
        socket.create_server(("127.0.0.1", 0)) as occupied,
        pytest.raises(FT2TFError, match="another --port"),
        serve_demo(pipe, port=occupied.getsockname()[1]),
    ):
        pass


def test_a_paper_checkpoint_is_served_and_storage_is_removed_on_exit(photo, tmp_path):
    config = FT2TFConfig(preset="paper", width=16, speech_blocks=1, visual_channels=2)  # with the small text encoders
    with serve_demo(FT2TFPipeline(FT2TFModel(config))) as address:
        tabs = [
            component
            for component in httpx.get(f"{address}config").json()["components"]
            if component["type"] == "tabitem"
        ]
        assert [tab["props"]["label"] for tab in tabs] == ["Speak", "Dub", "Compare"]
        client = Client(address, verbose=False, analytics_enabled=False, download_files=tmp_path)
        video, _ = client.predict(text="Hi.", face=handle_file(photo), voice="silent", api_name="/speak")
        client.close()
        assert next(read_frames(video)).shape == (300, 256, 3)
        directory = get_storage_directory()
        assert list(directory.glob("*/me.jpg"))
    assert not directory.exists()


def test_cleanup_removes_old_files_and_keeps_new_ones_and_the_example(tmp_path):
    for name in ("old/face.jpg", "new/face.jpg", "example/face.jpg", "orphan"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()
        if name != "new/face.jpg":
            os.utime(tmp_path / name, (time.time() - 100,) * 2)
    for directory in ("old", "new", "example"):
        os.utime(tmp_path / directory, (time.time() - 100,) * 2)
    remove_expired_files(tmp_path, 50, excluded={tmp_path / "example"})
    assert {path.name for path in tmp_path.iterdir()} == {"new", "example"}


def test_periodic_cleanup_deletes_expired_files_and_their_tracked_paths(monkeypatch):
    monkeypatch.setattr(storage, "CLEANUP_INTERVAL_SECONDS", 0.01)
    with storage.use_private_storage(), storage.run_periodic_cleanup([tracked := set()]):
        new, old = (get_storage_directory() / name for name in ("new.jpg", "old.jpg"))
        for path in (new, old):
            path.touch()
            tracked.add(str(path))
        os.utime(old, (0, 0))
        deadline = time.monotonic() + 10
        while len(tracked) > 1 and time.monotonic() < deadline:
            time.sleep(0.01)
        assert tracked == {str(new)} and list(get_storage_directory().iterdir()) == [new]
