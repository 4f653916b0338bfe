import os
import shutil
from concurrent.futures import ThreadPoolExecutor

import pytest
from gradio_client import Client
from PIL import Image

from ft2tf.demo import example_clips
from ft2tf.demo.page import serve_demo
from ft2tf.demo.study import Study

TRANSCRIPT = "My mother baked a pie."


@pytest.fixture(scope="session")
def photo(portrait, tmp_path_factory):
    """The portrait at 256 by 300."""
    path = tmp_path_factory.mktemp("photo") / "me.jpg"
    Image.open(portrait).resize((256, 300)).save(path, quality=95)
    return path


@pytest.fixture(scope="session")
def speech_clip(pipe, photo, tmp_path_factory):
    """A clip of `photo` saying TRANSCRIPT, alone in its directory with its transcript."""
    path = tmp_path_factory.mktemp("clips") / "pie.mp4"
    path.with_suffix(".txt").write_text(TRANSCRIPT)
    return pipe.write(TRANSCRIPT, face=photo, path=path).path


@pytest.fixture(scope="session")
def make_study(speech_clip, tmp_path_factory):
    def create_directory(*videos):
        directory = tmp_path_factory.mktemp("study")
        for video in videos:
            (directory / video).parent.mkdir(exist_ok=True)
            shutil.copy(speech_clip, directory / video)
        return directory

    return create_directory


@pytest.fixture(scope="module")
def study_directory(make_study):
    return make_study("alpha/one.mp4", "omega/one.mp4")


@pytest.fixture(scope="module")
def examples_directory(speech_clip, tmp_path_factory):
    """Two clips with the layout of LRS2, but without its split lists. The second is empty."""
    directory = tmp_path_factory.mktemp("data set") / "mvlrs_v1" / "main" / "5535"
    directory.mkdir(parents=True)
    shutil.copy(speech_clip, directory / "00001.mp4")
    (directory / "00002.mp4").touch()
    for name in ("00001.txt", "00002.txt"):
        (directory / name).write_text(f"Text:  {TRANSCRIPT.upper()}\nConf:  4\n")
    return directory.parent


@pytest.fixture(scope="module")
def address(pipe, examples_directory, study_directory):
    """The demo with every tab, on loopback, with no ffmpeg on the PATH."""
    directories = [directory for directory in os.get_exec_path() if not shutil.which("ffmpeg", path=directory)]
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PATH", os.pathsep.join(directories))
        with serve_demo(
            pipe, examples=example_clips.find_example_clips(examples_directory), study=Study(study_directory)
        ) as address:
            yield address


@pytest.fixture
def create_client(address, tmp_path):
    """A factory of clients, each with its own session."""
    clients = []

    def create_client():
        clients.append(Client(address, verbose=False, analytics_enabled=False, download_files=tmp_path))
        return clients[-1]

    yield create_client
    with ThreadPoolExecutor(8) as pool:  # each takes a second
        pool.map(Client.close, clients)


@pytest.fixture
def client(create_client):
    return create_client()
