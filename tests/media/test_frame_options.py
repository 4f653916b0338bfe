from fractions import Fraction

import pytest

from ft2tf.errors import FT2TFError
from ft2tf.media.frame_options import parse_fps, parse_size, read_background


def test_values_are_read_as_people_type_them():
    assert [parse_size(size) for size in ("1080x1920", "1080 × 1920", (1080, 1920))] == [(1080, 1920)] * 3
    ntsc = Fraction(30_000, 1001)
    assert [parse_fps(fps) for fps in (30, "30.0", 29.97, "30000/1001", 12.5)] == [30, 30, ntsc, ntsc, 12.5]
    assert parse_fps("23.98") == parse_fps(23.976) == Fraction(24_000, 1001)
    colors = ("Navy", "#000080", "000080", (0, 0, 128))
    assert [read_background(color).tolist() for color in colors] == [[[[0, 0, 128]]]] * 4


@pytest.mark.parametrize(
    ("parse", "value", "cause"),
    [
        *((parse_size, size, "`size`") for size in ("1080", "101x100", "8x8", "9000x9000", (1.5, 2), 512)),
        *((parse_fps, fps, "`fps`") for fps in (0, 61, "fast", "1/0", float("nan"))),
        (read_background, "grean", "`background` must be a color"),
        (read_background, "missing.jpg", "missing.jpg: there is no such file"),
        (read_background, "#00000080", "opaque"),
    ],
)
def test_an_invalid_value_is_named(parse, value, cause):
    with pytest.raises(FT2TFError, match=cause):
        parse(value)
