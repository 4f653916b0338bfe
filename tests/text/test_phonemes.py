import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ft2tf.errors import FT2TFError
from ft2tf.text.espeak import check_language
from ft2tf.text.normalization import normalize_text
from ft2tf.text.phonemes import pronounce_text


def get_symbols(text, language="en"):
    return " ".join(phone.symbol for phone in pronounce_text(text, language).phones)


@settings(derandomize=True, deadline=None, max_examples=300)
@given(st.text("0123456789 .,:/-$%°½'[]<>&@aApmstTé😀\n\0", max_size=40), st.sampled_from(["en", "de", "zh"]))
def test_any_text_gives_known_phones_or_a_user_error(text, language):
    try:
        result = pronounce_text(text, language)
    except FT2TFError as error:
        assert language != "en" and "cannot be read" in str(error)
        return
    assert len(result.get_features()) == len(result.word_indices)
    assert not set(normalize_text(text, language)) & set("[]<>\0")


def test_english_uses_the_arpabet_inventory():
    assert get_symbols("little button") == "l ɪ t ə l b ʌ t ə n"
    assert get_symbols("hurry, church boy") == "h ɚ i _ tʃ ɚ tʃ b ɔɪ"
    assert get_symbols("plan A is a plan") == "p l æ n eɪ ɪ z ə p l æ n"
    arpabet = "ɑ æ ʌ ɔ aʊ aɪ ɛ ɚ eɪ ɪ i oʊ ɔɪ ʊ u b tʃ d ð f ɡ h dʒ k l m n ŋ p ɹ s ʃ t θ v w j z ʒ"
    for language in ("en", "en-GB"):
        result = get_symbols("Roses of the north go near a lot of fire, for an hour around Loch Ness", language)
        assert set(result.split()) <= {*arpabet.split(), "ə", "_"}


def test_phones_of_merged_words_have_their_own_word_indices():
    result = pronounce_text("in the house of a man", "en")
    assert result.word_indices == (0, 0, 1, 1, 2, 2, 2, 3, 3, 4, 5, 5, 5)


@pytest.mark.parametrize(
    ("language", "text", "expected"),
    [
        ("es", "El niño bebe agua", "ɲ o β e β e"),
        ("de", "Ich heiße Müller", "ɪ c\u0327 h aɪ s ə m ʏ l"),
        ("fr", "Un bon vin blanc", "b ɔ̃ v ɛ̃ b l ɑ̃"),
        ("zh", "十个人吃茶", "tʂʰ i tʂʰ ɑ"),
    ],
)
def test_other_languages_keep_their_phones(language, text, expected):
    assert expected in get_symbols(text, language)
    assert "_" not in get_symbols(text, language)
    assert pronounce_text(text, language).get_features().any(axis=1).all()


def test_language_codes_are_normalized():
    codes = {"en": "en-us", "en_US": "en-us", "en-GB": "en-gb", "zh-CN": "cmn", "pt-BR": "pt-br", "de_DE": "de"}
    assert {code: check_language(code) for code in codes} == codes
    with pytest.raises(FT2TFError, match="Unknown language 'klingon'"):
        check_language("klingon")


@pytest.mark.parametrize(
    ("language", "text", "word"),
    [
        ("en", "He said 谢谢.", "谢谢"),
        ("en", "Привет", "Привет"),
        ("es", "Dijo Привет", "Привет"),
        ("ja", "私は", "私"),
    ],
)
def test_error_names_a_word_in_an_unsupported_script(language, text, word):
    with pytest.raises(FT2TFError, match=f"'{word}' cannot be read"):
        pronounce_text(text, language)


@pytest.mark.parametrize(
    ("language", "text"),
    [("en", "π is 3"), ("ru", "Привет из СССР"), ("el", "Γεια σου ΕΕ"), ("ja", "こんにちは"), ("ko", "안녕하세요")],
)
def test_native_scripts_are_pronounced(language, text):
    assert len(set(pronounce_text(text, language).word_indices)) >= len(text.split())
