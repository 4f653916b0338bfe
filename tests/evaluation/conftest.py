from dataclasses import replace

import pytest
import torch

from ft2tf import FT2TFConfig, FT2TFModel, FT2TFPipeline
from ft2tf.data.corpus import find_sources
from ft2tf.data.extraction import extract_item
from ft2tf.data.store import PreparedData, write_item
from ft2tf.speech.frontends import HALF_FRAME

TEXTS = ["Father bought a map.", "Please move my farm."]


@pytest.fixture(scope="session")
def short_clips(pipe, face, tmp_path_factory):
    """Paths and words of two generated clips, which substitute for recordings."""
    directory = tmp_path_factory.mktemp("short")
    for index, text in enumerate(TEXTS):
        pipe.write(text, face=face, path=directory / f"clip{index}.mp4", seed=index)
        (directory / f"clip{index}.txt").write_text(text)
    return list(zip(sorted(directory.glob("*.mp4")), TEXTS, strict=True))


@pytest.fixture(scope="session")
def extracted_items(short_clips):
    return [extract_item(source) for source in find_sources(short_clips[0][0].parent)]


@pytest.fixture(scope="session")
def create_prepared(extracted_items, tmp_path_factory):
    """Returns a function that writes the clips as prepared data, after `transform_arrays`."""

    def write_prepared_data(transform_arrays=dict, **item_changes):
        data = PreparedData.create(tmp_path_factory.mktemp("prepared"))
        # Generated lips lead their audio by exactly this: too little for `prepare` to find in such short clips.
        items = [replace(each.item, offset=-HALF_FRAME, **item_changes) for each in extracted_items]
        for item, each in zip(items, extracted_items, strict=True):
            write_item(data.directory, item, each.timeline, transform_arrays(each.arrays))
        data.write_index(items)
        return data

    return write_prepared_data


@pytest.fixture(scope="session")
def prepared(create_prepared):
    return create_prepared()


@pytest.fixture(scope="session")
def paper_pipe(pipe):
    """A tiny, untrained `paper` model, with the shipped model's text encoders."""
    names = ("emotion_encoder", "emotion_width", "language_encoder", "language_layers", "language_width")
    encoders = {name: getattr(pipe.model.config, name) for name in names} | {
        "language_encoder": "EleutherAI/gpt-neo-125m"
    }
    torch.manual_seed(0)
    return FT2TFPipeline(FT2TFModel(FT2TFConfig.from_preset("paper", width=16, visual_channels=1, **encoders)))


@pytest.fixture(params=["pipe", "paper_pipe"])
def each_preset_pipe(request):
    return request.getfixturevalue(request.param)
