import shutil

import numpy as np
import pytest
from scipy.io import wavfile

from ft2tf import FT2TFConfig
from ft2tf.data import extraction, preparation
from ft2tf.data.audio_preparation import _read_transcript_table
from ft2tf.data.audio_store import AudioStore
from ft2tf.data.preparation import prepare_data
from ft2tf.errors import FT2TFError
from ft2tf.media.audio import read_audio
from ft2tf.units import SPEECH_RATE

CONFIG = FT2TFConfig()


def write_noise(path, seed):
    path.parent.mkdir(parents=True, exist_ok=True)
    wavfile.write(path, SPEECH_RATE, np.random.default_rng(seed).integers(-9000, 9000, 8000, np.int16))


@pytest.fixture
def corpus(tmp_path):
    for seed, name in enumerate(["de/0.wav", "xx/0.wav", "books/chapter.wav", "non-speech/rain.wav"]):
        write_noise(tmp_path / "corpus" / name, seed)
    for language in ("de", "xx"):
        (tmp_path / "corpus" / language / "transcripts.tsv").write_text(
            "file\tspeaker\ttext\n0.wav\t7\tMüde\n", "utf-8"
        )
    (tmp_path / "corpus/books/damaged.wav").write_bytes(b"not audio")
    return tmp_path / "corpus"


def test_audio_only_corpora_are_stored_by_their_layout_and_merged(corpus, tmp_path):
    messages = []
    prepare_data([corpus], tmp_path / "part", CONFIG, report=messages.append)
    store = AudioStore(prepare_data([tmp_path / "part"], tmp_path / "merged", CONFIG).directory)
    items = {item.source: item for item in store.items}
    assert {source: (item.is_speech, item.text) for source, item in items.items()} == {
        "de/0.wav": (True, "Müde"),
        "xx/0.wav": (True, "Müde"),
        "books/chapter.wav": (True, ""),
        "non-speech/rain.wav": (False, ""),
    }
    assert store.read_words(items["de/0.wav"].id)[0].phones[1] == ["yː", 1]
    assert store.read_words(items["xx/0.wav"].id) == []
    expected = np.pad(read_audio(corpus / "de/0.wav"), 10)
    np.testing.assert_allclose(store.read_samples(items["de/0.wav"].id, -10, 8020), expected, atol=1e-4)
    assert any("damaged.wav" in message for message in messages)
    assert any("Unknown language 'xx'" in message for message in messages)


def test_a_changed_transcript_replaces_the_stored_one(corpus, tmp_path):
    prepare_data([corpus / "de"], tmp_path / "prepared", CONFIG)
    (corpus / "de/transcripts.tsv").write_text("file\tspeaker\ttext\n0.wav\t7\tGuten Tag\n")
    store = AudioStore(prepare_data([corpus / "de"], tmp_path / "prepared", CONFIG).directory)
    assert [[word.text for word in store.read_words(item.id)] for item in store.items] == [["Guten", "Tag"]]


def test_audio_is_added_to_a_prepared_clip_without_tracking_from_its_first_kept_frame(
    recordings, tmp_path, monkeypatch
):
    clip = recordings / "clip0.mp4"
    monkeypatch.setattr(preparation, "map_in_workers", lambda task, inputs, workers: map(task, inputs))
    monkeypatch.setattr(extraction, "_find_usable_frames", lambda _: (3, 50))
    prepare_data([clip], tmp_path, CONFIG)
    shutil.rmtree(tmp_path / "audio")
    monkeypatch.setattr(preparation, "_prepare_source", lambda *_, **__: pytest.fail("tracked again"))
    (item,) = prepare_data([clip], tmp_path, CONFIG).items
    stored = AudioStore(tmp_path).read_samples(item.id, 0, SPEECH_RATE)
    np.testing.assert_allclose(stored, read_audio(clip)[3 * 640 :][:SPEECH_RATE], atol=1e-4)


def test_a_transcript_table_is_never_garbled(tmp_path):
    table, text = tmp_path / "transcripts.tsv", "file\tspeaker\ttext\r\na.wav\t0\tПривет\r\n"
    for encoding in ("utf-8-sig", "utf-16"):
        table.write_bytes(text.encode(encoding))
        assert _read_transcript_table(tmp_path)["a.wav"]["text"] == "Привет"
    table.write_bytes(text.encode("cp1251"))
    with pytest.raises(FT2TFError, match="not UTF-8"):
        _read_transcript_table(tmp_path)
