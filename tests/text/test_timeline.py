import json
from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ft2tf.errors import FT2TFError
from ft2tf.text.articulation import FEATURE_NAMES, compute_frame_features, get_phone_features
from ft2tf.text.phonemes import pronounce_text
from ft2tf.text.timeline import SILENCE, Phone, Timeline, Word
from ft2tf.units import FPS

PRONUNCIATION = pronounce_text("Mama, buy a map", "en")
SECONDS = st.floats(0, 0.5)
TIMELINES = st.builds(
    PRONUNCIATION.apply_durations,
    st.lists(SECONDS, min_size=len(PRONUNCIATION.phones), max_size=len(PRONUNCIATION.phones)).map(np.array),
    SECONDS,
    SECONDS,
)
TIMELINE = Timeline.from_spans([Phone("m", 0.2, 0.4), Phone("aɪ", 0.4, 0.8, 1)], [Word("my", 0.2, 0.8)], 1.0)


def select_feature(features, name):
    return features[..., FEATURE_NAMES.index(name)]


@settings(derandomize=True, deadline=None)
@given(TIMELINES, st.floats(-2, 2))
def test_timelines_are_ordered_contiguous_and_serializable(timeline, shift):
    assert timeline.duration == pytest.approx(timeline.frame_count / FPS, abs=1e-5)
    assert Timeline.from_dict(json.loads(json.dumps(timeline.to_dict()))) == timeline
    for candidate in (timeline, timeline.shift_times(shift)):
        assert candidate.duration == pytest.approx(timeline.duration, abs=1e-5)
        assert [phone.start for phone in candidate.phones] == [0, *(phone.end for phone in candidate.phones)][:-1]
        assert all(phone.start < phone.end for phone in candidate.phones)
        assert all(first.end <= second.start for first, second in pairwise(candidate.words))


@settings(derandomize=True, deadline=None)
@given(TIMELINES, st.integers(-10, 100), st.integers(0, 50))
def test_window_equals_a_slice_of_the_full_range(timeline, start, count):
    window = slice(start + 10, start + 10 + count)
    assert np.allclose(
        compute_frame_features(timeline, start, count), compute_frame_features(timeline, -10, 160)[window], atol=1e-5
    )
    assert np.array_equal(timeline.get_word_indices(start, count), timeline.get_word_indices(-10, 160)[window])


def test_frames_map_to_word_indices():
    assert TIMELINE.get_word_indices(-1, 28).tolist() == [-1] * 6 + [0] * 15 + [-1] * 7
    assert TIMELINE.shift_times(0.2).get_word_indices(0, 25).tolist() == [-1] * 10 + [0] * 15


def test_steps_are_centered_on_their_frame_and_silent_outside():
    assert select_feature(compute_frame_features(TIMELINE, 5, 1), "bilabial").tolist() == [[0, 0, 1, 1]]
    assert (compute_frame_features(TIMELINE, -9, 3) == get_phone_features(SILENCE)).all()
    assert (compute_frame_features(TIMELINE, 90, 3) == get_phone_features(SILENCE)).all()


def test_a_diphthong_glides_from_its_first_vowel_to_its_second():
    height = select_feature(compute_frame_features(TIMELINE, 11, 9), "height").ravel()
    assert height[0] == select_feature(get_phone_features("a"), "height")
    assert height[-1] == pytest.approx(select_feature(get_phone_features("ɪ"), "height"))
    assert (np.diff(height) >= 0).all()


def test_lips_open_in_phonetic_order():
    openness = [select_feature(get_phone_features(symbol), "openness") for symbol in "mfuiɛɑ"]
    assert openness[0] == 0
    assert openness == sorted(openness)


def test_the_whole_ipa_chart_has_an_articulation():
    chart = (
        "pbtdʈɖcɟkɡqɢʔmɱnɳɲŋɴʙrʀⱱɾɽɸβfvθðszʃʒʂʐçʝxɣχʁħʕhɦɬɮʋɹɻjɰlɭʎʟʘǀǃǂǁɓɗʄɠʛʍwɥʜʢʡɕʑɺɧiyɨʉɯuɪʏʊeøɘɵɤoəɛœɜɞʌɔæɐaɶɑɒ"
    )
    assert all(select_feature(get_phone_features(symbol), "silence") == 0 for symbol in chart)
    with pytest.raises(FT2TFError, match="no known articulation"):
        get_phone_features("ж")
