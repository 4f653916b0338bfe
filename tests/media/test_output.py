import os
import resource
import stat
import subprocess
import sys
import threading
from contextlib import contextmanager
from itertools import repeat
from types import SimpleNamespace

import numpy as np
import pytest

from ft2tf.errors import FT2TFError
from ft2tf.media.clip import Clip
from ft2tf.media.output import _copy_permissions, check_output, write_atomically
from ft2tf.media.subtitles import Caption
from ft2tf.media.video import FrameStore
from ft2tf.media.writer import write_video

NOISE = np.random.default_rng(0).integers(256, size=(10, 64, 64, 3), dtype=np.uint8)


@contextmanager
def limit_file_size(size):
    """Make writes past `size` bytes fail, as they do on a full disk."""
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


def read_directory(directory):
    return {path.name: path.read_bytes() for path in directory.iterdir()}


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("missing/a.mp4", "directory does not exist"),
        ("a.avi", "must end in .mp4"),
        ("", "is a directory"),
        ("a" * 300 + ".mp4", "too long"),
    ],
)
def test_a_bad_output_path_is_rejected(tmp_path, name, cause):
    with pytest.raises(FT2TFError, match=cause):
        check_output(tmp_path / name)


def test_an_input_is_not_overwritten_under_any_name(tmp_path):
    source = tmp_path / "a.mp4"
    source.touch()
    (tmp_path / "soft.mp4").symlink_to(source)
    (tmp_path / "hard.mp4").hardlink_to(source)
    for name in ["a.mp4", "soft.mp4", "hard.mp4", f"../{tmp_path.name}/a.mp4"]:
        with pytest.raises(FT2TFError, match="also an input"):
            check_output(tmp_path / name, [tmp_path / "missing.jpg", source])
    assert check_output(str(tmp_path / "B.MP4"), [source]) == tmp_path / "B.MP4"


def test_checking_a_path_imports_no_heavy_library():
    code = "import sys, ft2tf.media.output; assert not {'numpy', 'av', 'PIL', 'torch'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True, env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)})


def test_the_result_has_default_permissions_and_links_are_written_through(tmp_path):
    (tmp_path / "default").touch()
    (tmp_path / "link").symlink_to(tmp_path / "target")
    with write_atomically(tmp_path / "link") as temporary:
        temporary.write_bytes(b"new")
    assert read_directory(tmp_path) == {"default": b"", "link": b"new", "target": b"new"}
    assert (tmp_path / "target").stat().st_mode == (tmp_path / "default").stat().st_mode


@pytest.mark.parametrize("failure", [RuntimeError, KeyboardInterrupt, ConnectionError])
@pytest.mark.parametrize("clip_count", [0, 3])
def test_a_failed_producer_leaves_the_old_file_and_no_thread(tmp_path, failure, clip_count):
    def generate_clips():
        yield from repeat(Clip(NOISE), clip_count)
        raise failure

    (tmp_path / "a.mp4").write_bytes(b"old")
    with pytest.raises(failure):
        write_video(generate_clips(), tmp_path / "a.mp4")
    assert read_directory(tmp_path) == {"a.mp4": b"old"}
    assert not [thread for thread in threading.enumerate() if thread.name.startswith("ft2tf-encoder")]


@pytest.mark.parametrize("name", ["a.mp4", "a.gif", "a.srt"])
def test_a_full_disk_leaves_the_old_file(tmp_path, name):
    (tmp_path / name).write_bytes(b"old")
    with pytest.raises(FT2TFError, match=f"{name}: the disk is full"), limit_file_size(2000):
        Clip(NOISE, captions=(Caption("word " * 1000, 0, 1),)).save(tmp_path / name)
    assert read_directory(tmp_path) == {name: b"old"}


def test_a_failed_encoder_stops_the_producer(tmp_path):
    clips = (Clip(NOISE) for _ in repeat(None))
    with pytest.raises(FT2TFError, match="disk is full"), limit_file_size(2000):
        write_video(clips, tmp_path / "a.mp4")
    assert next(clips, None) is None
    assert read_directory(tmp_path) == {}


def test_a_full_temporary_directory_is_named_as_the_cause():
    store = FrameStore()
    with pytest.raises(FT2TFError, match="TMPDIR"), limit_file_size(100):
        store.append(NOISE[0])


@pytest.mark.parametrize("mode", [0o600, 0o640, 0o666], ids=oct)
@pytest.mark.parametrize("name", ["a.mp4", "a.gif", "a.srt", "a.vtt"])
def test_overwriting_keeps_the_mode(tmp_path, name, mode):
    (tmp_path / name).touch()
    (tmp_path / name).chmod(mode)
    status = Clip(NOISE, captions=(Caption("Hello.", 0, 1),)).save(tmp_path / name).stat()
    assert status.st_size > 0
    assert stat.S_IMODE(status.st_mode) == mode


def test_the_temporary_file_of_a_private_output_is_private(tmp_path):
    def generate_clips():
        for _ in range(10):
            yield Clip(NOISE)
            assert [stat.S_IMODE(path.stat().st_mode) for path in tmp_path.iterdir()] == [0o600, 0o600]

    (tmp_path / "a.mp4").touch(0o600)
    assert write_video(generate_clips(), tmp_path / "a.mp4").frame_count == 100


def test_group_permissions_do_not_pass_to_another_group(tmp_path, monkeypatch):
    def deny_chown(*arguments):
        raise PermissionError

    (tmp_path / "a").touch()
    monkeypatch.setattr(os, "chown", deny_chown)
    _copy_permissions(SimpleNamespace(st_mode=0o664, st_uid=os.getuid(), st_gid=os.getgid() + 1), tmp_path / "a")
    assert stat.S_IMODE((tmp_path / "a").stat().st_mode) == 0o644
