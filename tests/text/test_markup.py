from itertools import pairwise

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ft2tf.text.clauses import split_clauses

MARKUP_CASES = [
    ("See [the guide](https://example.com/a_(b)?c=" + "d" * 300 + ").", ["See the guide."]),
    ('![A cat](cat.png "Title") at <https://example.com>', ["A cat at https://example.com"]),
    ("[Read this. It is good.](http://example.com) Go.", ["Read this.", "It is good.", "Go."]),
    ("Some **bold. Still bold** and *it*.", ["Some bold.", "Still bold and it."]),
    (r"**-5**, ~~a~~ `b_*c*` &amp; \*d\*", ["-5, a b_*c* & *d*"]),
    ("## Title\ntext\n\n---\n> Quoted\n> line", ["Title", "text", "Quoted line"]),
    ("- one\r\n- [x] two\r\n  * -3\r\n• four", ["one", "two", "-3", "four"]),
    ("| Name | Age |\n|:--|--:|\n| **Ann** | -5 |\nEnd.", ["Name, Age", "Ann, -5", "End."]),
    ("```python\n# __a__ [b](c.d)\n```\n*Done*", ["# __a__ [b](c.d)", "Done"]),
    (">50% agree\n\n- >=3\n> 5 quoted", [">50% agree", ">=3", "5 quoted"]),
    ("See [the guide][1] or a[i][j][^2].", ["See the guide or a[i][j][2]."]),
    ("Text.\n\n[1]: https://example.com", ["Text."]),
    ("\x1b[1;31mRed.\x1b[0m \x1b]8;;http://a.b\x1b\\Link\x1b]8;;\a\x1b(B.", ["Red.", "Link."]),
    ("这是**重点**内容。", ["这是重点内容。"]),
]
PIECES = ["Hi", "there.", "x1", *" " * 4, *"\n\n*_`[]()|>#-~\\", "**", "```", "](/)", "\x1b[0m", "1."]


def split_texts(text):
    return [clause.text for clause in split_clauses(text)]


@pytest.mark.parametrize(("text", "expected"), MARKUP_CASES)
def test_clauses_contain_the_visible_text(text, expected):
    assert split_texts(text) == split_texts(iter(text)) == expected


@pytest.mark.parametrize(
    "text",
    [
        "5 * 3 * 2, 2*3*4, 5 *3",
        "a_b_c and *.txt",
        "1. First item",
        "<b>hi</b> [sic]",
        "    An indented paragraph",
        "f[i](x) or `a[0](b.c)`",
        "[Ann]: Hello",
        "~~~ The End ~~~",
        "|x| = 5",
        "#1 fan",
        "-5 degrees",
    ],
)
def test_text_that_resembles_markup_is_unchanged(text):
    assert " ".join(split_texts(text)) == text.strip().replace("`", "")


@pytest.mark.parametrize(
    "start", ["**Hello there. ", "- [Hello there. ", "# \x1b[1mHello there. ", "```\nHello there. "]
)
def test_unclosed_markup_does_not_delay_a_clause(start):
    fragments = iter([start, "unread"])
    assert next(split_clauses(fragments)).text == "Hello there."
    assert next(fragments) == "unread"


@settings(derandomize=True, deadline=None, max_examples=200)
@given(st.lists(st.sampled_from(PIECES), max_size=40).map("".join), st.lists(st.integers(0, 100)))
def test_no_word_is_lost_for_any_fragment_boundaries(text, offsets):
    text = text.replace("```", "```\n")  # a word after a fence names its language, which a reader does not see
    texts = split_texts(text[start:end] for start, end in pairwise([0, *sorted(offsets), None]))
    assert texts == split_texts(text)
    assert "".join(texts).count("there") == text.count("there")
