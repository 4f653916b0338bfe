import struct
import zlib

import numpy as np
import pytest
from PIL import Image, ImageCms

from ft2tf.errors import FT2TFError
from ft2tf.media.image import is_image, read_image


@pytest.mark.parametrize(
    ("format", "mode"),
    [
        ("JPEG", "RGB"),
        ("JPEG", "CMYK"),
        ("PNG", "P"),
        ("WEBP", "RGB"),
        ("HEIF", "RGB"),
        ("AVIF", "RGB"),
        ("TIFF", "CMYK"),
        ("BMP", "RGB"),
        ("GIF", "P"),
    ],
)
def test_content_decides_the_format_and_colors_are_preserved(tmp_path, quadrants, measure_color_error, format, mode):
    path = tmp_path / "misnamed.mp4"
    Image.fromarray(quadrants).convert(mode, palette=Image.Palette.ADAPTIVE).save(path, format, quality=95)
    image = read_image(path)
    assert is_image(path)
    assert (image.shape, image.dtype, image.flags.writeable) == (quadrants.shape, np.uint8, True)
    assert measure_color_error(image, quadrants) <= 4


@pytest.mark.parametrize("suffix", ["jpg", "heic", "png", "webp", "tiff"])
@pytest.mark.parametrize(("orientation", "transform"), [(2, np.fliplr), (3, np.flip), (6, np.rot90)])
def test_exif_orientation_is_applied_once(tmp_path, quadrants, measure_color_error, suffix, orientation, transform):
    exif = Image.Exif()
    exif[0x0112] = orientation
    stored = np.dstack([transform(quadrants[..., channel]) for channel in range(3)])
    Image.fromarray(stored).save(tmp_path / f"a.{suffix}", exif=exif.tobytes(), quality=95)
    image = read_image(tmp_path / f"a.{suffix}")
    assert image.shape == quadrants.shape
    assert measure_color_error(image, quadrants) <= 4


def test_sixteen_bit_gray_is_scaled_not_clipped(tmp_path):
    Image.fromarray(np.full((8, 8), 100 * 257, np.uint16)).save(tmp_path / "a.png")
    assert (read_image(tmp_path / "a.png") == 100).all()


@pytest.mark.parametrize("mode", ["RGBA", "LA", "P"])
def test_color_hidden_under_transparency_is_invisible(tmp_path, mode):
    pixels = np.full((20, 2000, 4), 255, np.uint8)
    pixels[:, 1001:] = (0, 255, 0, 0)
    Image.fromarray(pixels).convert(mode).save(tmp_path / "a.png")
    assert read_image(tmp_path / "a.png").min() >= 254


def test_a_color_profile_is_applied_and_a_broken_one_ignored(tmp_path, quadrants, measure_color_error):
    srgb = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    red_and_blue_swapped = srgb.replace(b"rXYZ", b"????").replace(b"bXYZ", b"rXYZ").replace(b"????", b"bXYZ")
    for profile, expected in [(red_and_blue_swapped, quadrants[..., ::-1]), (b"broken", quadrants)]:
        Image.fromarray(quadrants).save(tmp_path / "a.png", icc_profile=profile)
        assert measure_color_error(read_image(tmp_path / "a.png"), expected) <= 1


@pytest.mark.parametrize(("size", "shape"), [((371, 383), (382, 370)), ((4000, 3000), (1440, 1920))])
def test_sides_are_even_and_bounded(tmp_path, size, shape):
    Image.new("RGB", size).save(tmp_path / "a.jpg")
    assert read_image(tmp_path / "a.jpg").shape == (*shape, 3)


@pytest.mark.parametrize(("format", "is_still"), [("GIF", False), ("WEBP", False), ("PNG", False), ("MPO", True)])
def test_animations_are_videos_but_a_phones_second_image_is_not(tmp_path, quadrants, format, is_still):
    Image.fromarray(quadrants).save(tmp_path / "a", format, save_all=True, append_images=[Image.fromarray(~quadrants)])
    assert is_image(tmp_path / "a") == is_still


def test_arrays_and_pil_images_give_the_same_image(quadrants):
    opaque = np.dstack([quadrants, np.full(quadrants.shape[:2], 255, np.uint8)])
    sixteen_bit = quadrants.astype(np.uint16) * 257
    for source in [quadrants, quadrants / 255, quadrants.astype(int), sixteen_bit, opaque, Image.fromarray(quadrants)]:
        np.testing.assert_array_equal(read_image(source), quadrants)
    for gray in [quadrants[..., 0], quadrants[..., :1]]:
        np.testing.assert_array_equal(read_image(gray), quadrants[..., [0, 0, 0]])


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        (np.zeros((3, 64, 64)), "shape"),
        (np.full((8, 8), 200.0), "between 0 and 1"),
        (np.full((8, 8), np.nan), "between"),
        (np.zeros((0, 8, 3)), "too small"),
        (None, "must be a path"),
    ],
)
def test_invalid_image_sources_are_rejected(source, cause):
    with pytest.raises(FT2TFError, match=cause):
        read_image(source)


@pytest.mark.parametrize("suffix", ["jpg", "png", "webp", "heic"])
def test_a_truncated_image_is_rejected(tmp_path, suffix):
    path = tmp_path / f"truncated.{suffix}"
    Image.fromarray(np.random.default_rng(0).integers(256, size=(64, 64, 3), dtype=np.uint8)).save(path)
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 2 // 3])
    with pytest.raises(FT2TFError, match=r"truncated\..*damaged"):
        read_image(path)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("side", [12_000, 60_000])
def test_the_pixel_limit_is_checked_from_the_header(tmp_path, side):
    Image.new("L", (8, 8)).save(tmp_path / "a.png")
    png = (tmp_path / "a.png").read_bytes()
    header = b"IHDR" + struct.pack(">II", side, side) + png[24:29]
    (tmp_path / "a.png").write_bytes(png[:12] + header + struct.pack(">I", zlib.crc32(header)) + png[33:])
    with pytest.raises(FT2TFError, match="limit of 120 megapixels"):
        read_image(tmp_path / "a.png")
