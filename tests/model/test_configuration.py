import pytest

from ft2tf import FT2TFConfig, FT2TFError
from ft2tf.model.configuration import PAPER_ONLY_SETTINGS


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"widht": 8}, "no setting named widht"),
        ({"width": "wide"}, "`width` must be int, got 'wide'"),
        ({"width": 0}, "`width` must be at least 1, got 0"),
        ({"heads": 3}, r"multiple of `heads` \(3\)"),
        ({"dropout": 2}, "`dropout` must be between 0 and 1, got 2"),
        ({"visual_backbone": "vgg"}, "`visual_backbone` must be one of"),
        ({"phoneme_timing": False, "language_encoder": None}, "Set `language_encoder`"),
    ],
)
def test_invalid_setting_is_named(build_model, changes, message):
    with pytest.raises(FT2TFError, match=message):
        build_model(**changes)


def test_constructor_refuses_an_unknown_key():
    with pytest.raises(FT2TFError, match="no setting named local_atention"):
        FT2TFConfig(local_atention=False)


@pytest.mark.parametrize("name", sorted(PAPER_ONLY_SETTINGS))
def test_live_preset_refuses_a_setting_that_it_would_ignore(name):
    default = getattr(FT2TFConfig, name)
    changes = {name: type(default)(0 if isinstance(default, bool | float) else 5)}
    assert getattr(FT2TFConfig.from_preset("paper", **changes), name) == changes[name] != default
    with pytest.raises(FT2TFError, match=f"`{name}` applies only to the `paper` preset"):
        FT2TFConfig.from_preset("live", **changes)


def test_reference_frames_are_the_last_of_a_clips_first_fifteen():
    paper = FT2TFConfig.from_preset("paper", reference_frames=2)
    assert [list(paper.select_reference_frames(count)) for count in (1, 5, 50)] == [[0], [3, 4], [13, 14]]
    assert list(FT2TFConfig().select_reference_frames(50)) == [0]
