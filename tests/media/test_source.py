import os
import select
import socket
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from ft2tf.errors import FT2TFError
from ft2tf.media.audio import read_audio
from ft2tf.media.clip import Clip
from ft2tf.media.image import is_image, read_image
from ft2tf.media.video import read_frames

READERS = [read_image, read_audio, lambda path: next(read_frames(path))]


@pytest.mark.parametrize("read", [is_image, *READERS])
@pytest.mark.parametrize(
    ("create", "cause"),
    [
        (str, "no such file"),
        (Path.mkdir, "directory"),
        (Path.touch, "empty"),
        (os.mkfifo, "pipe"),
        (lambda path: path.symlink_to(path), "symbolic links"),
    ],
)
def test_an_unusable_path_gives_one_line_with_its_name_and_the_cause(tmp_path, read, create, cause):
    create(tmp_path / "my\nface.mp4")
    with pytest.raises(FT2TFError, match=rf"my\\nface\.mp4: .*{cause}") as error:
        read(tmp_path / "my\nface.mp4")
    assert "\n" not in str(error.value)


@pytest.mark.parametrize("read", READERS)
@pytest.mark.parametrize("name", ["notes.txt", "notes.jpg", "notes.mp4", "notes.mp3", "notes.wav"])
def test_text_is_rejected_without_library_output(tmp_path, capfd, read, name):
    (tmp_path / name).write_text("Not a face.\n" * 500)
    with pytest.raises(FT2TFError, match=name):
        read(tmp_path / name)
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize("stem", ["my 'face' \"1\"", "pipe:0", "10:30", "100%d%20", "лицо 顔", "-o", "~x", "caf\udce9"])
def test_special_characters_in_file_names_are_literal(tmp_path, monkeypatch, quadrants, stem):
    monkeypatch.chdir(tmp_path)
    Path(stem).mkdir()
    Image.fromarray(quadrants).save(f"{stem}.png")
    assert read_image(f"{stem}.png").shape == quadrants.shape
    for path in [f"{stem}.mp4", f"{stem}/a.mp4"]:
        Clip(quadrants[None].repeat(5, 0), np.zeros(3200, np.float32), 16_000).save(path)
        assert (len(list(read_frames(path))), len(read_audio(path))) == (5, 3200)


@pytest.mark.parametrize("read", READERS)
@pytest.mark.parametrize("name", ["list.mp4", "list.m3u8", "list.ffconcat"])
def test_urls_and_playlists_open_nothing_else(tmp_path, make_media, quadrants, read, name):
    make_media("real.ts", [quadrants] * 25, audio=np.zeros((1, 48_000)))
    with socket.create_server(("127.0.0.1", 0)) as server:
        url = f"http://127.0.0.1:{server.getsockname()[1]}/real.ts"
        with pytest.raises(FT2TFError, match="only local files"):
            read(url)
        for target in [url, "real.ts"]:
            hls = f"#EXTM3U\n#EXT-X-TARGETDURATION:1\n#EXTINF:1,\n{target}\n#EXT-X-ENDLIST\n"
            for playlist in [hls, f"ffconcat version 1.0\nfile '{target}'\n"]:
                (tmp_path / name).write_text(playlist)
                with pytest.raises(FT2TFError, match=name):
                    read(tmp_path / name)
        pending_connections, _, _ = select.select([server], [], [], 0)
        assert not pending_connections
