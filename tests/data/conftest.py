import pytest
from PIL import Image

from ft2tf import FT2TFConfig
from ft2tf.data import preparation, text_cache


@pytest.fixture
def prepare(tmp_path, monkeypatch):
    """Runs `prepare_data` on paths under `tmp_path`, in this process and without the text encoders."""
    monkeypatch.setattr(preparation, "map_in_workers", lambda function, tasks, workers: map(function, tasks))
    monkeypatch.setattr(text_cache, "cache_text_features", lambda *_: None)
    monkeypatch.setattr(text_cache, "download_encoders", lambda *_: None)

    def run(*sources, output="prepared", **options):
        paths = [tmp_path / source for source in sources]
        return preparation.prepare_data(paths, tmp_path / output, FT2TFConfig(), **options)

    return run


@pytest.fixture
def write_stills(tmp_path, portrait):
    """Writes a different portrait to each path under `tmp_path`. As BMP files, they all have the same size."""
    image, angles = Image.open(portrait).reduce(2), iter(range(-15, 16, 2))

    def write(*names):
        for name in names:
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            image.rotate(next(angles), center=(0, 0)).save(tmp_path / name)

    return write
