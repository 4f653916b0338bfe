import os
import shutil
import subprocess
import sys

import numpy as np
import pytest

from ft2tf import FT2TFConfig, FT2TFError
from ft2tf.cli import main
from ft2tf.data import extraction
from ft2tf.data.corpus import find_sources
from ft2tf.data.preparation import prepare_data
from ft2tf.data.store import PreparedData, get_item_path
from ft2tf.face.geometry import measure_lip_gap
from ft2tf.media.video import read_frames

CONFIG = FT2TFConfig(language_encoder="EleutherAI/gpt-neo-125m")
CLIPS = ["trainval/first/50001", "pretrain/second/00001", "test/third/00001"]


@pytest.fixture(scope="module")
def original(recordings, tmp_path_factory):
    """The recordings in LRS3's layout, beside a damaged clip; prepared in two shards and merged."""
    root, messages = tmp_path_factory.mktemp("original"), []
    for index, name in enumerate(CLIPS):
        clip = root / "lrs3" / f"{name}.mp4"
        clip.parent.mkdir(parents=True)
        shutil.copy(recordings / f"clip{index}.mp4", clip)
        words = (recordings / f"clip{index}.txt").read_text().upper().replace(",", "").rstrip(".")
        clip.with_suffix(".txt").write_text(f"Text:  {words}\nConf:  4\n")
    (root / "lrs3/trainval/first/50002.mp4").write_bytes(b"not a video")
    for shard in (1, 2):
        prepare_data(
            [root / "lrs3"], root / f"shard{shard}", CONFIG, shard=(shard, 2), workers=1, report=messages.append
        )
    prepare_data([root / "shard1", root / "shard2"], root / "prepared", CONFIG)
    return root, messages


@pytest.fixture
def root(original, tmp_path):
    return shutil.copytree(original[0], tmp_path / "copy")


def test_shards_merge_into_the_whole_corpus(root):
    data, shards = PreparedData(root / "prepared"), [PreparedData(root / f"shard{n}").items for n in (1, 2)]
    assert all(shards) and sorted(shards[0] + shards[1], key=lambda item: item.id) == data.items
    assert {item.source: item.split for item in data.items} == {
        f"{name}.mp4": split for name, split in zip(CLIPS, ["train", "train", "test"], strict=True)
    }


def test_damaged_clip_is_named_and_counted_once(original):
    failure, summary = original[1]
    assert "Skipped" in failure and "50002.mp4" in failure
    assert summary == "Skipped 1 file: 1 named above."


def test_words_lips_and_audio_are_synchronized(root):
    data = PreparedData(root / "prepared")
    for item in data.items:
        annotations, gaps = data.read_annotations(item), measure_lip_gap(data.read_array(item, "shapes"))
        is_speech = annotations.word_index >= 0
        assert [word.text for word in annotations.timeline.words] == item.text.split()
        assert gaps[is_speech].mean() > gaps[~is_speech].mean() + 0.02
        assert len(data.read_array(item, "mel")) / 80 == pytest.approx(item.frame_count / 25, abs=0.1)
        assert data.read_text_features(CONFIG.language_key, item.id).shape == (len(item.text.split()), 768)


def test_second_run_rewrites_nothing_and_ignores_partial_files(root):
    files = {file: file.stat().st_mtime_ns for file in (root / "prepared").glob("*/**/*.*")}
    (root / "prepared/items/.ft2tf-0123.safetensors").write_bytes(b"half")
    (root / "lrs3/trainval/first/50002.mp4").unlink()
    assert len(prepare_data([root / "lrs3"], root / "prepared", CONFIG).items) == 3
    assert files == {file: file.stat().st_mtime_ns for file in files}


def test_changed_clip_that_fails_loses_its_item(root):
    (root / "lrs3" / f"{CLIPS[0]}.txt").write_text("Text:  " + "THESE ARE NOT ITS WORDS " * 20)
    replaced = root / "lrs3" / f"{CLIPS[1]}.mp4"
    replaced.write_bytes(b"an older file, copied over it")
    os.utime(replaced, (0, 0))
    prepare_data([root / "lrs3"], root / "prepared", CONFIG, workers=1)
    (kept,) = PreparedData(root / "prepared").items
    assert kept.source == f"{CLIPS[2]}.mp4"
    assert {file.stem for file in (root / "prepared").glob("*/**/????????????????????.*")} == {kept.id}


def test_frame_range_is_inclusive(root, capsys):
    lengths = sorted(item.frame_count for item in PreparedData(root / "prepared").items)
    frames = f"{lengths[0]}-{lengths[0]}"
    assert main(["prepare", str(root / "lrs3"), "-o", str(root / "short"), "--frames", frames, "--workers", "1"]) == 0
    assert {item.frame_count for item in PreparedData(root / "short").items} == {lengths[0]}
    assert f"{3 - lengths.count(lengths[0])} not {lengths[0]} to {lengths[0]} frames long" in capsys.readouterr().out


def test_low_contrast_frames_are_dropped_and_the_timeline_is_shifted(recordings, monkeypatch):
    (source,) = find_sources(recordings / "clip0.mp4")
    frames, whole = list(read_frames(source.path)), extraction.extract_item(source)
    frames[:5] = [(frame * 0.3 + 90).astype(np.uint8) for frame in frames[:5]]
    monkeypatch.setattr(extraction, "read_frames", lambda path: iter(frames))
    cut = extraction.extract_item(source)
    assert cut.note.startswith("dropped 5 of")
    assert cut.timeline.words[-1].start == pytest.approx(whole.timeline.words[-1].start - 5 / 25)


def test_clip_that_exceeds_the_frame_buffer_gives_the_same_item(recordings, monkeypatch):
    (source,) = find_sources(recordings / "clip0.mp4")
    extracted = []
    for max_bytes in (10**9, 10**7):
        monkeypatch.setattr(extraction, "MAX_BUFFERED_BYTES", max_bytes)
        extracted.append(extraction.extract_item(source))
    buffered, decoded_twice = extracted
    assert buffered.item == decoded_twice.item
    np.testing.assert_equal(buffered.arrays, decoded_twice.arrays)


def test_damaged_files_and_newer_formats_are_reported(root):
    data = PreparedData(root / "prepared")
    get_item_path(data.directory, data.items[0].id).write_bytes(b"damaged")
    with pytest.raises(FT2TFError, match=f"{data.items[0].id}.safetensors is missing or damaged"):
        data.read_annotations(data.items[0])
    (data.directory / "format.json").write_text('{"format_version": 99}')
    with pytest.raises(FT2TFError, match="format 99"):
        PreparedData(data.directory)


def test_changed_transcript_replaces_the_text_and_its_features_in_a_merge(root):
    before = {item.source: item for item in PreparedData(root / "prepared").items}[f"{CLIPS[0]}.mp4"]
    transcript = root / "lrs3" / f"{CLIPS[0]}.txt"
    transcript.write_text(transcript.read_text().replace(" BIG", " BIGGISH"))
    shutil.copytree(root / "prepared", root / "update")
    prepare_data([transcript.with_suffix(".mp4")], root / "update", CONFIG, workers=1)
    data = prepare_data([root / "update"], root / "prepared", CONFIG)
    (after,) = (item for item in data.items if item.id == before.id)
    assert len(data.items) == 3 and "biggish" in after.text and after.speaker == before.speaker
    features = (
        each.read_text_features(CONFIG.language_key, after.id) for each in (data, PreparedData(root / "update"))
    )
    np.testing.assert_array_equal(*features)


def test_undecodable_transcript_is_reported_and_its_item_is_kept(root):
    (root / "lrs3/trainval/first/50002.mp4").unlink()
    (root / "lrs3" / f"{CLIPS[0]}.txt").write_bytes("Text:  A CAFÉ".encode("cp1252"))
    messages = []
    assert len(prepare_data([root / "lrs3"], root / "prepared", CONFIG, report=messages.append).items) == 3
    assert "UTF-8" in messages[0] and "50001.txt" in messages[0]


def test_copy_of_a_test_clip_is_never_trained_on(root):
    (root / "own").mkdir()
    shutil.copy(root / "lrs3" / f"{CLIPS[2]}.mp4", root / "own/copy.mp4")
    before = PreparedData(root / "prepared").items
    assert prepare_data([root / "own"], root / "prepared", CONFIG).items == before


def test_reading_imports_no_video_tracking_or_speech_library():
    script = "import sys, ft2tf.data.store; print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert not {"av", "cv2", "ai_edge_litert", "piper_tts", "onnxruntime"} & set(modules)


def test_only_the_longest_shot_of_a_clip_is_kept(recordings, monkeypatch):
    (source,) = find_sources(recordings / "clip0.mp4")
    frames = [frame[::2, ::2] for frame in read_frames(source.path)]
    frames[:10] = [np.roll(frame, 60, axis=1) for frame in frames[:10]]
    monkeypatch.setattr(extraction, "read_frames", lambda path: iter(frames))
    assert extraction.extract_item(source, keep_images=False).note.startswith("dropped 10 of")
