import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ft2tf.text.phone_matching import match_phones


@pytest.mark.parametrize(
    ("phones", "reference", "expected"),
    [("pɑpə", "pəpɑ", [0, 1, 2, 3]), ("fɑɹm", "fɑm", [0, 1, 1, 2]), ("nu", "nju", [0, 2]), ("hɪm", "ɪm", [0, 0, 1])],
)
def test_accents_are_aligned_phone_by_phone(phones, reference, expected):
    assert match_phones(list(phones), list(reference)) == expected


@settings(derandomize=True, max_examples=200)
@given(st.text("pmɑə", max_size=12), st.text("pmɑə", min_size=1, max_size=12))
def test_every_phone_has_a_counterpart_in_order(phones, reference):
    matches = match_phones(list(phones), list(reference))
    assert len(matches) == len(phones) and matches == sorted(matches) and set(matches) <= set(range(len(reference)))
