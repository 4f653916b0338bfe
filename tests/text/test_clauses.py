from itertools import cycle, islice, pairwise

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ft2tf.text.clauses import MAX_CLAUSE_LENGTH, Clause, split_clauses

PIECES = ["Hello", "there", "and", "Dr.", "U.S.", "3.50", "etc.", "你好", "。", "😀", *" " * 6, *'.,!?"\n—']
TEXTS = st.lists(st.sampled_from(PIECES), max_size=120).map("".join)


def split_texts(text, language="en"):
    return [clause.text for clause in split_clauses(text, language)]


@settings(derandomize=True, deadline=None)
@given(TEXTS, st.lists(st.integers(0, 300)))
def test_clauses_keep_every_word_for_any_fragment_boundaries(text, offsets):
    fragments = (text[start:end] for start, end in pairwise([0, *sorted(offsets), None]))
    clauses = list(split_clauses(fragments))
    assert clauses == list(split_clauses(text))
    assert list(filter(str.isalnum, "".join(c.text for c in clauses))) == list(filter(str.isalnum, text))
    assert all(len(clause.text) <= MAX_CLAUSE_LENGTH and clause.sentence.endswith(clause.text) for clause in clauses)


def test_clause_includes_its_sentence_prefix():
    assert list(split_clauses("When the rain had stopped, we went out. Fine!")) == [
        Clause("When the rain had stopped,", "When the rain had stopped,", False),
        Clause("we went out.", "When the rain had stopped, we went out.", True),
        Clause("Fine!", "Fine!", True),
    ]


@pytest.mark.parametrize(
    "text",
    [
        "Dr. Lee paid $3.50 for 1,000 pins.",
        "The U.S. Senate met J. Smith on Jan. 5.",
        "See https://example.com/a.b?c=1 now.",
        "Well, yes, I do.",
        "Thank you so very much, John.",
        "This line was wrapped by an editor somewhere near\nParis.",
    ],
)
def test_abbreviations_and_short_phrases_do_not_split(text):
    assert split_texts(text) == [text.replace("\n", " ")]


def test_lines_lists_and_other_languages_split():
    assert split_texts("Title\r\n\r\n1. One thing\r\n2. Another") == ["Title", "1. One thing", "2. Another"]
    assert split_texts("We left at 5 p.m. Then we ate.") == ["We left at 5 p.m.", "Then we ate."]
    assert split_texts("你好。再见！", "zh") == ["你好。", "再见！"]
    assert split_texts("Am 3. Mai kam er. Gut.", "de") == ["Am 3. Mai kam er.", "Gut."]


def test_sentence_is_yielded_before_the_next_fragment_is_read():
    fragments = iter(["Hello th", "ere. ", "unread"])
    assert next(split_clauses(fragments)).text == "Hello there."
    assert next(fragments) == "unread"


@pytest.mark.parametrize("unit", ["word ", "好", "a"])
def test_endless_text_without_a_full_stop_yields_bounded_clauses(unit):
    clauses = list(islice(split_clauses(cycle([unit])), 30))
    assert all(len(clause.text) <= MAX_CLAUSE_LENGTH and len(clause.sentence) <= 1000 for clause in clauses)


def test_text_without_speech_yields_no_clauses():
    assert split_texts("😀 ... 👍🏽 \n ---") == []
