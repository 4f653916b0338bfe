import numpy as np
import pytest

from ft2tf.speech.viterbi import PronouncedWord, find_alignment_path
from ft2tf.text.articulation import get_phone_features

CLASSES = "_masi"
CLASS_FEATURES = np.array([get_phone_features(symbol) for symbol in CLASSES])


def align_steps(steps, text):
    """Each character of `steps` is the phone of one 10 ms step."""
    probabilities = np.eye(len(CLASSES))[[CLASSES.index(symbol) for symbol in steps]].reshape(-1, 4, len(CLASSES))
    words = [PronouncedWord(word, [(symbol, 0) for symbol in word]) for word in text.split()]
    return find_alignment_path(probabilities, CLASS_FEATURES, words)


def test_boundaries_lie_between_steps_and_pauses_are_optional():
    path = align_steps("______mmmmaaaaaasssiiii_______mmmaaa", "ma si ma")
    times = [time for word in path.timeline.words for time in (word.start, word.end)]
    assert times == pytest.approx([0.04, 0.14, 0.14, 0.21, 0.28, 0.34])
    assert path.mean_cost == pytest.approx(0, abs=0.01)


def test_a_phone_without_a_class_takes_the_steps_of_a_similar_one():
    phones = align_steps("____mmmmmmmmaaaassss____", "bɑz").timeline.phones
    assert [phone.end for phone in phones[1:4]] == pytest.approx([0.10, 0.14, 0.18])


def test_surplus_words_do_not_fit():
    assert align_steps("_mmmaaa_____mmmaaa__", "ma sisi ma") is None


def test_the_search_band_follows_a_long_text():
    path = align_steps("mmmmaaaa________ssssiiii" * 200, "ma si " * 200)
    assert [word.end for word in path.timeline.words[::2]] == pytest.approx(0.06 + 0.24 * np.arange(200))
