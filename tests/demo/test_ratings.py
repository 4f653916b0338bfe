import resource
import shutil
from pathlib import Path

import pytest

from ft2tf import FT2TFError
from ft2tf.demo.ratings import Rating, RatingsFile
from ft2tf.demo.study import MeanRating, Study

FORMAT_1_FILE = Path(__file__).parents[1] / "fixtures" / "format1" / "ratings.csv"
TEXT = FORMAT_1_FILE.read_text("utf-8")
RATINGS = [
    Rating("=other", (1, 2, 3, 4), "01.mp4", "7438e1c03f27"),
    Rating("ft2tf", (5, 4, 3, 2), "01.mp4", "7438e1c03f27"),
    Rating("ft2tf", (4, 4, 3, 3), "01.mp4", "53d6230a7253"),
    Rating("=other", (1, 3, 3, 4), "01.mp4", "53d6230a7253"),
]


def transform_rows(transform):
    return "".join(",".join(transform(line.split(","))) + "\n" for line in TEXT.splitlines())


VALID_FILES = {
    "no final newline": TEXT.rstrip().encode(),
    "carriage returns": TEXT.replace("\n", "\r").encode(),
    "semicolons and a BOM": TEXT.replace(",", ";").encode("utf-8-sig"),
    "tabs in UTF-16": TEXT.rstrip().replace(",", "\t").encode("utf-16"),
    "big-endian UTF-16": f"\ufeff{TEXT}".encode("utf-16-be"),
    "decimal commas": transform_rows(lambda row: [f'"{c},00"' if c.isdigit() else c for c in row]).encode(),
    "quoted with spaces": transform_rows(lambda row: [f' "{cell} "' for cell in row]).encode(),
    "reordered columns": transform_rows(lambda row: row[6:] + row[:6]).encode(),
    "added columns": (transform_rows(lambda row: ['"a;b\nc"', *row, ""]) + "A note").encode(),
    "empty rows": (",,,\n" + TEXT.replace("\n", "\n\n ,,\n") + ",,").encode(),
    "lowercase header": TEXT.lower().encode(),
    "dropped apostrophes": TEXT.replace("'", "").encode(),
}


def test_a_format_1_file_gives_its_means(make_study):
    directory = make_study("ft2tf/01.mp4")
    shutil.copy(FORMAT_1_FILE, directory)
    assert Study(directory).compute_means() == [
        MeanRating("=other", 2, (1, 2.5, 3, 4)),
        MeanRating("ft2tf", 2, (4.5, 4, 3, 2.5)),
    ]
    assert Study(directory).resume_session("7438e1c03f27").remaining == ()


@pytest.mark.parametrize(
    ("content", "expected"),
    [*((content, RATINGS) for content in VALID_FILES.values()), (b"", []), (b"\xef\xbb\xbf\r\n", [])],
    ids=[*VALID_FILES, "empty", "only a BOM"],
)
def test_a_rating_is_appended_to_a_file_that_a_spreadsheet_saved(tmp_path, content, expected):
    file = RatingsFile(path := tmp_path / "ratings.csv")
    path.write_bytes(content)
    file.append_rating("1", Path("模型, a;b/01.mp4"), [2, 5, 1, 3])
    assert path.read_bytes().startswith(content)
    assert file.read_ratings() == [*expected, Rating("模型, a;b", (2, 5, 1, 3), "01.mp4", "1")]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (TEXT.replace("ft2tf", "modèle").encode("cp1252"), "encoding is not UTF-8"),
        (TEXT.replace("Participant", "Person").encode(), "line 1: .* one 'Participant' column, found 0"),
        (transform_rows(lambda row: [*row, row[5]]).encode(), "one 'Lip sync' column, found 2"),
        (f"Results\n{TEXT}".encode(), "line 1: the first row must be a header"),
        (TEXT.replace("5,4,3,2", "5,,3,2").encode(), "line 3: 'Lip sync' must be .* got ''"),
        (TEXT.replace("5,4,3,2", "5,4,3,22").encode(), "line 3: 'Video quality' must be .* got '22'"),
        (f"{TEXT}Mean,,,,3,3,3,3".encode(), "line 6: 'Method' and 'Video' must not be empty"),
        (f'{TEXT},,,,,,,,"A note'.encode(), "line 6: unexpected end of data"),
    ],
    ids=["encoding", "missing", "duplicate", "title", "empty score", "large score", "totals", "open quote"],
)
def test_an_invalid_file_is_reported_and_left_unchanged(tmp_path, content, cause):
    file = RatingsFile(path := tmp_path / "ratings.csv")
    path.write_bytes(content)
    with pytest.raises(FT2TFError, match=cause):
        file.append_rating("1", Path("ft2tf/01.mp4"), [1, 1, 1, 1])
    assert path.read_bytes() == content


def test_a_full_disk_leaves_no_partial_row(tmp_path):
    path = Path(shutil.copy(FORMAT_1_FILE, tmp_path))
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (path.stat().st_size + 10, limits[1]))
    try:
        with pytest.raises(FT2TFError, match="Cannot write"):
            RatingsFile(path).append_rating("1", Path("ft2tf/01.mp4"), [1, 1, 1, 1])
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert path.read_bytes() == FORMAT_1_FILE.read_bytes()
