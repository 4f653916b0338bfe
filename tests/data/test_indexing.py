import os
import shutil

import numpy as np
import pytest

from ft2tf.data.store import PreparedData

JPEG_SIGNATURE = b"\xff\xd8\xff\xe0\x00\x10JFIF"


def contains_jpeg(directory):
    return any(JPEG_SIGNATURE in path.read_bytes() for path in directory.rglob("*") if path.is_file())


@pytest.mark.parametrize("copy_function", [None, os.link, os.symlink])
@pytest.mark.parametrize("source", ["clips", "private", "public"])
def test_geometry_only_leaves_no_pixels_and_keeps_the_source_intact(
    tmp_path, prepare, write_stills, source, copy_function
):
    write_stills("clips/a.bmp", "clips/b.bmp")
    private = prepare("clips", output="private")
    if copy_function:
        shutil.copytree(private.directory / "items", tmp_path / "public/items", copy_function=copy_function)
        (tmp_path / "public/items/.ft2tf-0123.safetensors").write_bytes(JPEG_SIGNATURE)
    if source == "public":
        prepare("private", output="public")
    public = prepare(source, output="public", keep_images=False)
    assert public.items and not any(item.has_images for item in public.items)
    assert contains_jpeg(private.directory) and not contains_jpeg(public.directory)
    originals = {item.id: item for item in PreparedData(private.directory).items}
    for item in public.items:
        assert private.read_images(originals[item.id], "faces", [0]).any()
        np.testing.assert_array_equal(public.read_array(item, "shapes"), private.read_array(item, "shapes"))


@pytest.mark.parametrize("source", ["consented", "other"])
def test_geometry_only_keeps_the_images_of_other_sources(prepare, write_stills, source):
    write_stills("clips/a.bmp", "consented/b.bmp")
    prepare("consented", output="other"), prepare("clips")
    data = prepare(source, keep_images=False)
    items = {item.source: item for item in data.items}
    assert {name: item.has_images for name, item in items.items()} == {"a.bmp": True, "b.bmp": False}
    assert data.read_images(items["a.bmp"], "mouths", [0]).any()


def test_images_are_restored_from_sources_and_survive_a_geometry_only_copy(prepare, write_stills):
    write_stills("clips/a.bmp")
    prepare("clips", output="public", keep_images=False), prepare("public")
    for source in ("clips", "public"):
        data = prepare(source)
        (item,) = data.items
        assert item.has_images and data.read_images(item, "mouths", [0]).any()


def test_items_of_a_killed_run_are_indexed(tmp_path, prepare, write_stills):
    write_stills("clips/ann/a.bmp", "clips/ann/b.bmp")
    before = prepare("clips").items
    (tmp_path / "prepared/index.jsonl").unlink()
    assert prepare("clips").items == before


def test_files_in_hidden_directories_are_counted(prepare, write_stills):
    write_stills("clips/a.bmp", "clips/.trash/b.bmp", "clips/.trash/old/c.bmp")
    messages = []
    assert len(prepare("clips", report=messages.append).items) == 1
    assert messages == ["Skipped 2 files: 2 hidden."]
