import pytest

from ft2tf.errors import FT2TFError
from ft2tf.text.lexicon import Lexicon
from ft2tf.text.spans import Span


def find_replacements(source, text):
    spans = Lexicon(source).apply_entries(Span(text))
    assert "".join(span.text for span in spans) == text
    return [(span.text, span.alias or span.ipa) for span in spans if span.is_replaced]


def test_entries_match_whole_words_and_capitals_match_only_capitals():
    entries = {"US": "you ess", "new": "nyoo", "new york": "noo yawk", "don": "dahn", "C++": "see", "北京": "bay jing"}
    assert find_replacements(entries, "For us, the US: New York news, Don’s C++. I don't. 在北京了") == [
        ("US", "you ess"),
        ("New York", "noo yawk"),
        ("Don", "dahn"),
        ("C++", "see"),
        ("北京", "bay jing"),
    ]


@pytest.mark.parametrize(
    "content",
    [
        b"Nguyen,/wIn/\nSQL,sequel\n".replace(b"I", "ɪ".encode()),
        "Names;;\r\nWord;Respelling;IPA\r\nNguyen;;wɪn\r\n;;\r\nSQL;sequel;\r\n".encode("utf-8-sig"),
        "# names\nNguyen\twɪn\nSQL\tsequel".encode("utf-16"),
    ],
)
def test_a_table_is_read_as_spreadsheets_save_it(tmp_path, content):
    (path := tmp_path / "names.csv").write_bytes(content)
    assert find_replacements(path, "Nguyen knows SQL, word") == [("Nguyen", "wˈɪn"), ("SQL", "sequel")]


@pytest.mark.parametrize(
    ("row", "cause"),
    [("c", "'c' alone"), ("c,/k9/", "not an IPA letter"), ("a,other", "already has"), ("c,see,extra", "3 cells")],
)
def test_a_bad_entry_is_reported_by_row(tmp_path, row, cause):
    (path := tmp_path / "names.csv").write_text(f"a,ay\nb,bee\n{row}\n")
    with pytest.raises(FT2TFError, match=f"names.csv, row 3: .*{cause}"):
        Lexicon(path)


def test_unknown_header_is_not_taken_for_an_entry(tmp_path):
    (path := tmp_path / "lexicon.csv").write_text("word,phonetic\nSiobhan,Shivawn\n")
    with pytest.raises(FT2TFError, match="seems to start with a header"):
        find_replacements(path, "A word.")
