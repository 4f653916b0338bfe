from pathlib import Path

import av
import numpy as np
import pytest
from PIL import Image

from ft2tf import FT2TFError
from ft2tf.data.corpus import find_sources

PRETRAIN_TEXT = "Text:  IT'S {LG} A FARM\nConf:  4\n\nWORD START END ASDSCORE\nIT'S 0.10 0.31 5.2\n"


def create_files(root, *names):
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).touch()
    return root


def create_lrs_clips(root, *names):
    for name in names:
        (create_files(root, name) / name).with_suffix(".txt").write_text(PRETRAIN_TEXT)
    return root


def get_splits(path):
    return {source.name: source.split for source in find_sources(path)}


@pytest.mark.parametrize("list_directory", [".", "mvlrs_v1"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_lrs2_takes_its_splits_from_its_lists(tmp_path, list_directory, encoding):
    create_lrs_clips(tmp_path / "mvlrs_v1", *(f"main/55/0000{n}.mp4" for n in range(1, 5)), "pretrain/55/00003.mp4")
    for name, text in {"train": "55/00001\r\n\r\n", "val": "55\\00002", "test": "55/00003 NF\r\n"}.items():
        (tmp_path / list_directory / f"{name}.txt").write_bytes(text.encode(encoding))
    assert get_splits(tmp_path) == {
        "main/55/00001.mp4": "train",
        "main/55/00002.mp4": "validation",
        "main/55/00003.mp4": "test",
        "main/55/00004.mp4": None,
        "pretrain/55/00003.mp4": "train",
    }


def test_lrs2_without_lists_is_rejected(tmp_path):
    with pytest.raises(FT2TFError, match="no split lists"):
        find_sources(create_lrs_clips(tmp_path, "mvlrs_v1/main/55/00001.mp4"))


def test_lrs3_takes_its_splits_from_its_directories(tmp_path):
    names = ["pretrain/aB-_0/00001.mp4", "test/zZ9/00001.mp4", "trainval/aB-_0/50001.mp4"]
    pretrain, test, trainval = find_sources(create_lrs_clips(tmp_path, *names))
    assert (pretrain.split, test.split, trainval.split) == ("train", "test", "train")
    assert pretrain.speaker == trainval.speaker != test.speaker


def test_lrs_labels_do_not_depend_on_the_root(tmp_path):
    first, second = (create_lrs_clips(tmp_path / name, "test/talk/00001.mp4") for name in ("a", "b/c"))
    sources = [find_sources(path)[0] for path in (first, second / "test", second / "test/talk/00001.mp4")]
    assert {(source.speaker, source.split) for source in sources} == {("lrs3/talk", "test")}


@pytest.mark.parametrize("subset", ["test", "main"])
@pytest.mark.parametrize("transcript", [None, "Hello there."])
def test_lrs_layout_without_lrs_transcripts_is_an_ordinary_corpus(tmp_path, subset, transcript):
    create_files(tmp_path, f"{subset}/ann/00001.mp4")
    if transcript:
        (tmp_path / subset / "ann/00001.txt").write_text(transcript)
    (source,) = find_sources(tmp_path / subset)
    assert (source.split, source.speaker) == ("train", f"{tmp_path.name}/{subset}/ann")


def test_lrs_test_clip_without_a_transcript_stays_in_the_test_split(tmp_path):
    create_files(create_lrs_clips(tmp_path, "test/a/00001.mp4"), "test/b/00001.mp4")
    assert set(get_splits(tmp_path).values()) == {"test"}


def test_content_decides_what_is_a_clip_or_a_still(tmp_path):
    videos = {"a.ts": "mpegts", "b.m2ts": "mpegts", "c.wmv": "asf", "d": "matroska", "e.jpg": "avi"}
    for name, container_format in videos.items():
        with av.open(tmp_path / name, "w", container_format) as container:
            stream = container.add_stream("mpeg4", 25, width=32, height=32)
            for _ in range(25):
                container.mux(stream.encode(av.VideoFrame.from_ndarray(np.zeros((32, 32, 3), np.uint8))))
            container.mux(stream.encode())
    stills = {"f.bmp": "BMP", "g.dat": "TIFF", "h.mp4": "PNG", "i.gif": "GIF"}
    for name, image_format in stills.items():
        Image.new("RGB", (32, 32)).save(tmp_path / name, image_format)
    for name in ("a.txt", "orphan.txt", "notes.pdf", ".DS_Store"):
        (tmp_path / name).write_text("Some text.")
    ignored = []
    is_still = {source.name: source.is_still for source in find_sources(tmp_path, ignored.append)}
    assert is_still == dict.fromkeys(videos, False) | dict.fromkeys(stills, True)
    assert [path.name for path in ignored] == [".DS_Store", "notes.pdf", "orphan.txt"]


@pytest.mark.parametrize(
    ("name", "content", "text"),
    [
        ("a.txt", PRETRAIN_TEXT.encode(), "it's a farm"),
        ("a.txt", PRETRAIN_TEXT.replace("\n", "\r\n").encode("utf-8-sig"), "it's a farm"),
        ("a.TXT", "It’s a\r\ncafé.\r\n".encode("utf-16"), "It’s a café."),
        ("a.txt", b"\r\n", None),
    ],
)
def test_transcripts_are_decoded_and_normalized(tmp_path, name, content, text):
    (create_files(tmp_path, "a.mp4") / name).write_bytes(content)
    assert find_sources(tmp_path)[0].read_transcript() == text


def test_grid_file_name_encodes_the_transcript(tmp_path):
    (source,) = find_sources(create_files(tmp_path, "s2/pwij3p.mpg"))
    assert source.read_transcript() == "place white in J three please" and source.speaker.endswith("/s2")


def test_links_are_followed_once_and_hidden_files_are_not_clips(tmp_path):
    create_files(tmp_path, "disk/a.mp4", "corpus/._b.mp4", "corpus/.trash/c.mp4", "corpus/Thumbs.db")
    (tmp_path / "corpus/ann").symlink_to(tmp_path / "disk")
    (tmp_path / "disk/back").symlink_to(tmp_path / "corpus")
    assert [*get_splits(tmp_path / "corpus")] == ["ann/a.mp4"]


def test_relative_path_names_the_same_corpus(tmp_path, monkeypatch):
    monkeypatch.chdir(create_files(tmp_path, "ann/a.mp4") / "ann")
    assert find_sources(Path("..")) == find_sources(tmp_path)


def test_shards_are_balanced_and_never_split_a_recording(tmp_path):
    sources = find_sources(
        create_lrs_clips(tmp_path, *(f"trainval/{t}/5000{n}.mp4" for t in range(90) for n in range(2)))
    )
    shards = {(source.recording, source.get_shard(3)) for source in sources}
    assert len(shards) == 90
    assert all(20 < sum(shard == number for _, shard in shards) < 40 for number in (1, 2, 3))
