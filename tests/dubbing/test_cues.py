import pytest

from ft2tf import FT2TFError
from ft2tf.dubbing.cues import Cue, read_cues, select_cues
from ft2tf.dubbing.span import Span

EXPECTED = [("Fish & chips, if a < b.", 1, 2.5), ("In 1984", 62.25, 63)]
SRT = "1\n00:00:01,000 --> 00:00:02,500\nFish & chips,\nif a < b.\n\n2\n00:01:02,250 --> 00:01:03,000\nIn\n1984\n"
VTT = """WEBVTT - a title
Kind: captions

STYLE
::cue { color: red }

NOTE not spoken

second
01:02.25 --> 01:03.000 align:start
<v Ann>In <00:01:02.500><c.loud>1984</c>

00:01.000 --> 00:02.500
[door slams] ♪ Fish &amp; chips, if a &lt; b.
"""


@pytest.fixture
def read_file(tmp_path):
    def write_and_read(text, encoding="utf-8"):
        (tmp_path / "a.srt").write_bytes(text.encode(encoding))
        return [(cue.text, cue.start, cue.end) for cue in read_cues(tmp_path / "a.srt")]

    return write_and_read


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        (SRT, "utf-8-sig"),
        (SRT.replace("\n", " \r\n"), "utf-16"),
        (SRT.replace("\n\n", "\n"), "utf-8"),
        (SRT.replace(",000", ".0").replace("Fish", '{\\an8}<font color="red">Fish</font>'), "utf-8"),
        (VTT, "utf-8"),
    ],
)
def test_files_as_editors_save_them_give_the_same_cues(read_file, text, encoding):
    assert read_file(text, encoding) == EXPECTED


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("Just a script.", "give an SRT or WebVTT file"),
        (SRT.replace("250 -->", "250 ->"), "line 7 must have the form"),
        (SRT.replace("00:01:03,000", "00:01:63,000"), "line 7 must have the form"),
        (SRT.replace("00:01:03", "00:00:03"), "line 7 must end after it starts"),
        (SRT.replace("chips,\n", "chips,\n\n"), "line 5 is not in a cue"),
    ],
)
def test_malformed_file_names_its_line(read_file, text, message):
    with pytest.raises(FT2TFError, match=message):
        read_file(text)


def test_cues_end_by_the_next_and_must_lie_in_the_span():
    cues = [Cue("a", 0, 2.2, "Cue a"), Cue("b", 2, 4, "Cue b"), Cue("c", 5, 7, "Cue c")]
    assert [cue.end for cue in select_cues(cues, Span(0, 6, 6))] == [2, 4, 6]
    assert select_cues(cues, Span(2, 4.5, 6)) == [cues[1]]
    with pytest.raises(FT2TFError, match=r"Cue b.* only partly"):
        select_cues(cues, Span(3, 6, 6))
    with pytest.raises(FT2TFError, match=r"Cue c starts at 5\.00 s, but the video lasts 4\.50 s"):
        select_cues(cues, Span(0, 4.5, 4.5))


def test_html_tags_are_not_spoken(read_file):
    assert read_file("1\n00:00:01,000 --> 00:00:02,000\n<em>Hello</em><br>world\n") == [("Hello world", 1, 2)]
