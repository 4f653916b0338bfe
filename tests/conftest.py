import matplotlib.cbook
import pytest

RECORDING_TEXTS = [
    "My mother baked a warm apple pie, and we all had a big piece.",
    "Please move the blue box back to the top of the farm gate.",
    "Father palmed a map of the park, but Bob was far from home.",
]


@pytest.fixture(scope="session")
def portrait():
    """The path of a public-domain photo of Grace Hopper, 512 by 600."""
    return matplotlib.cbook.get_sample_data("grace_hopper.jpg", asfileobj=False)


@pytest.fixture
def hub(monkeypatch):
    """A mock Hub, which replaces the real one. Fixtures of a wider scope are set up before it."""
    from tests.hub_server import serve_hub

    with serve_hub(monkeypatch) as server:
        yield server


@pytest.fixture(scope="session")
def pipe():
    from ft2tf import FT2TFPipeline

    return FT2TFPipeline.from_pretrained()


@pytest.fixture(scope="session")
def face(pipe, portrait):
    return pipe.load_face(portrait)


@pytest.fixture(scope="session")
def recordings(pipe, face, tmp_path_factory):
    """A directory of three generated clips with transcripts, which stand in for recordings."""
    directory = tmp_path_factory.mktemp("recordings")
    for index, text in enumerate(RECORDING_TEXTS):
        pipe.write(text, face=face, path=directory / f"clip{index}.mp4", seed=index)
        (directory / f"clip{index}.txt").write_text(text)
    return directory
