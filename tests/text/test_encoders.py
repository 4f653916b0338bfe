import csv
from importlib.resources import files

import huggingface_hub
import numpy as np
import pytest

from ft2tf.errors import FT2TFError
from ft2tf.hub import resolve_model_directory
from ft2tf.text.encoders import EmotionEncoder, LanguageEncoder
from ft2tf.text.minilm import MINILM_ID


def test_word_states_depend_on_context_but_not_on_case_or_punctuation():
    encoder = LanguageEncoder("EleutherAI/gpt-neo-125m", layers=2)
    states = encoder(["river", "bank"])
    assert np.array_equal(states, encoder(["River,", "BANK!"]))
    assert not np.allclose(states[1], encoder(["savings", "bank"])[1], atol=0.01)
    assert encoder([]).shape == (0, encoder.width)
    assert encoder(["word"] * 2100).shape == (2100, encoder.width)


def test_sentences_of_like_feeling_are_close():
    happy, glad, sad = EmotionEncoder("sentence-transformers/all-MiniLM-L6-v2")(["I'm happy.", "I'm glad.", "He died."])
    assert happy @ glad > happy @ sad


def test_the_default_emotion_encoder_equals_sentence_transformers():
    sentences = ["", "I'm SO happy!", "I'm so sad.", "  Él murió… 日本語 🙂\n", "word " * 600]
    expected = EmotionEncoder(str(resolve_model_directory(MINILM_ID)))(
        sentences
    )  # a directory is loaded by the library
    assert np.allclose(EmotionEncoder(MINILM_ID)(sentences), expected, atol=1e-5)
    assert EmotionEncoder(MINILM_ID)([]).shape == (0, 384)


def test_a_model_that_cannot_be_had_is_named_in_one_line(tmp_path, monkeypatch):
    def offline(*args, **kwargs):
        raise OSError("no network\nat all")

    monkeypatch.setattr(huggingface_hub, "snapshot_download", offline)
    for model in ("nobody/nothing", str(tmp_path)):
        with pytest.raises(FT2TFError) as error:
            LanguageEncoder(model, layers=1)
        assert model in str(error.value)
        assert "\n" not in str(error.value)


def test_emotion_sentences_are_distinct_and_fill_every_split():
    lines = files("ft2tf").joinpath("data/emotion_sentences.tsv").read_text("utf-8").splitlines()
    rows = list(csv.DictReader(lines, delimiter="\t"))
    assert len({row["sentence"] for row in rows}) == len(rows)
    assert len({(row["emotion"], row["split"]) for row in rows}) == 5 * 3
