import json
import shutil
from collections import Counter
from pathlib import Path

import pytest
from PIL import Image

from ft2tf.data.store import PreparedData

FORMAT_1 = Path(__file__).parents[1] / "fixtures/format1/prepared.tar.xz"


def get_labels(data):
    return {item.id: (item.corpus, item.speaker, item.split) for item in data.items}


def count_by_speaker(data):
    return Counter(item.speaker for item in data.items)


def move(root, source, destination):
    (root / destination).parent.mkdir(parents=True, exist_ok=True)
    (root / source).rename(root / destination)


@pytest.mark.parametrize("route", ["one run", "two runs", "merge"])
@pytest.mark.parametrize("name", ["take.bmp", "guest/take.bmp"])
def test_same_named_files_of_two_sources_are_two_speakers(prepare, write_stills, route, name):
    sources = ["ann/data/clips", "bob/data/clips"]
    write_stills(*(f"{source}/{name}" for source in sources))
    if route == "two runs":
        prepare(sources[0])
    if route == "merge":
        prepare(sources[0], output="first"), prepare(sources[1], output="second")
    data = prepare(*{"one run": sources, "two runs": sources[1:], "merge": ["first", "second"]}[route])
    assert list(count_by_speaker(data).values()) == [1, 1]
    assert f"data/clips/{Path(name).parts[0]}" in count_by_speaker(data)
    assert get_labels(prepare(*reversed(sources))) == get_labels(data)


@pytest.mark.parametrize(
    ("old", "new", "root"),
    [
        ("data/clips", "archive/renamed", "archive/renamed"),
        ("data/clips/ann", "data/clips/anna", "data/clips"),
        ("data/clips/ann/a.bmp", "data/clips/ann/z.bmp", "data/clips"),
        ("data/clips", "archive/clips", "archive"),
        ("data/clips", "archive/clips", "archive/clips/ann"),
    ],
)
def test_moved_files_keep_their_items_and_speakers(tmp_path, prepare, write_stills, old, new, root):
    write_stills("data/clips/ann/a.bmp", "data/clips/ann/b.bmp", "data/clips/bob/a.bmp")
    before = get_labels(prepare("data/clips"))
    move(tmp_path, old, new)
    assert get_labels(prepare(root)) == before


def test_file_that_is_given_twice_is_one_item(tmp_path, prepare, write_stills):
    write_stills("data/clips/ann/a.bmp", "data/clips/ann/b.bmp")
    shutil.copytree(tmp_path / "data/clips", tmp_path / "backup")
    write_stills("backup/ann/c.bmp")
    messages = []
    data = prepare("data/clips/ann/a.bmp", "data/clips", "data/clips", "backup", report=messages.append)
    assert count_by_speaker(data) == {"data/clips/ann": 3}
    assert messages == ["Skipped 5 files: 5 identical to another file."]


@pytest.mark.parametrize("root", ["moved", "moved/ann", "moved/ann/day2/new.bmp"])
def test_new_file_joins_the_speaker_of_its_moved_directory(tmp_path, prepare, write_stills, root):
    write_stills("data/clips/ann/a.bmp", "data/clips/bob/a.bmp")
    prepare("data/clips")
    move(tmp_path, "data/clips", "moved")
    if root != "moved":
        prepare("moved")
    write_stills("moved/ann/day2/new.bmp")
    data = prepare(root)
    assert count_by_speaker(data) == {"data/clips/ann": 2, "data/clips/bob": 1}
    assert {item.corpus for item in data.items} == {"data/clips"}


def test_new_file_joins_its_speaker_after_the_prepared_files_are_deleted(tmp_path, prepare, write_stills):
    write_stills("data/clips/ann/a.bmp")
    prepare("data/clips")
    move(tmp_path, "data/clips/ann/a.bmp", "trash/a.bmp")
    write_stills("data/clips/ann/b.bmp")
    assert count_by_speaker(prepare("data/clips")) == {"data/clips/ann": 2}


@pytest.mark.parametrize("route", ["same root", "other root", "moved", "merge"])
def test_changed_file_replaces_its_item(tmp_path, prepare, write_stills, route):
    write_stills("data/clips/a.bmp", "data/clips/b.bmp", "data/clips/c.bmp")
    before = prepare("data/clips")
    write_stills("data/clips/a.bmp")
    if route == "moved":
        move(tmp_path, "data/clips", "moved")
    if route == "merge":
        prepare("data/clips", output="update")
    after = prepare({"same root": "data/clips", "other root": "data", "moved": "moved", "merge": "update"}[route])
    assert count_by_speaker(after) == count_by_speaker(before)
    assert len(get_labels(after).keys() - get_labels(before).keys()) == 1
    assert len(list(after.directory.glob("items/*"))) == 3


def test_one_shared_file_does_not_make_two_corpora_the_same(tmp_path, prepare, write_stills):
    write_stills(*(f"{owner}/data/clips/guest/{name}.bmp" for owner in ("ann", "bob") for name in "abc"))
    shutil.copy(tmp_path / "ann/data/clips/guest/a.bmp", tmp_path / "bob/data/clips/guest/a.bmp")
    prepare("ann/data/clips")
    for source in ("bob/data/clips", "ann/data/clips"):
        assert sorted(count_by_speaker(prepare(source)).values()) == [2, 3]


def test_shards_from_different_mount_points_merge_into_the_whole_corpus(tmp_path, prepare, write_stills):
    write_stills(*(f"data/clips/{speaker}/{number}.bmp" for speaker in ("ann", "bob") for number in range(4)))
    shutil.copytree(tmp_path / "data/clips", tmp_path / "mnt/copy")
    shards = [prepare("data/clips", output="1", shard=(1, 2)), prepare("mnt/copy", output="2", shard=(2, 2))]
    assert [len(count_by_speaker(shard)) for shard in shards] == [2, 2]
    assert get_labels(prepare("1", "2")) == get_labels(prepare("data/clips", output="whole"))


def test_format_1_items_with_the_same_id_are_merged_by_content(tmp_path, prepare):
    for name in ("ann", "copy", "bob"):
        shutil.unpack_archive(FORMAT_1, tmp_path / name, filter="data")
    index = tmp_path / "bob/prepared/index.jsonl"
    index.write_text(index.read_text().replace('"source_bytes": ', '"source_bytes": 1'))
    assert len(prepare("ann/prepared", "copy/prepared").items) == 3
    for _ in range(2):
        assert sorted(count_by_speaker(prepare("bob/prepared")).values()) == [1, 1, 2, 2]


def downgrade_to_format_1(data):
    """Remove what format 1 lacked from the index."""
    lines = []
    for line in (data.directory / "index.jsonl").read_text().splitlines():
        fields = json.loads(line)
        old_id, fields["id"], fields["has_pictures"] = fields["id"], fields["id"][::-1], fields.pop("has_images")
        move(data.directory / "items", f"{old_id}.safetensors", f"{fields['id']}.safetensors")
        del fields["provenance"]
        lines.append(json.dumps(fields) + "\n")
    (data.directory / "index.jsonl").write_text("".join(lines))
    (data.directory / "format.json").write_text('{"format_version": 1}')
    return PreparedData(data.directory)


@pytest.mark.parametrize("new_name", ["data/clips/ann", "data/clips/renamed", "archive/moved/ann"])
def test_format_1_items_are_recognized_among_files_of_equal_size(tmp_path, prepare, write_stills, recordings, new_name):
    write_stills("data/clips/ann/a.bmp")
    for name in ("clip0.mp4", "clip0.txt"):
        shutil.copy(recordings / name, tmp_path / "data/clips/ann")
    before = get_labels(downgrade_to_format_1(prepare("data/clips")))
    move(tmp_path, "data/clips/ann", new_name)
    write_stills(f"{new_name}/0.bmp")
    data = prepare(Path(new_name).parent)
    assert before.items() < get_labels(data).items()
    assert count_by_speaker(data) == {"data/clips/ann": 3}
    assert all(item.provenance for item in data.items)


def test_format_1_still_with_equal_landmarks_but_other_light_is_another_item(tmp_path, prepare, write_stills):
    write_stills("ann/data/clips/a.bmp", "bob/data/clips/a.bmp")
    Image.open(tmp_path / "ann/data/clips/a.bmp").point(lambda value: value * 0.9).save(
        tmp_path / "bob/data/clips/a.bmp"
    )
    downgrade_to_format_1(prepare("ann/data/clips"))
    assert list(count_by_speaker(prepare("bob/data/clips")).values()) == [1, 1]


def test_clip_that_format_1_mistook_for_lrs_is_moved_to_the_training_split(tmp_path, prepare, recordings):
    (tmp_path / "test/ann").mkdir(parents=True)
    shutil.copy(recordings / "clip0.mp4", tmp_path / "test/ann/00001.mp4")
    text, transcript = (recordings / "clip0.txt").read_text().lower(), tmp_path / "test/ann/00001.txt"
    transcript.write_text(f"Text: {text}")
    assert downgrade_to_format_1(prepare("test")).items[0].split == "test"
    transcript.write_text(text)
    assert [(item.corpus, item.split) for item in prepare("test").items] == [(f"{tmp_path.name}/test", "train")]
