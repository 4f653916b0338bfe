"""Still images, from files, PIL images or arrays, as upright sRGB."""

import io
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pillow_heif
from PIL import Image, ImageCms, ImageOps, UnidentifiedImageError

from ft2tf.errors import FT2TFError
from ft2tf.media.size import MAX_IMAGE_PIXELS, check_size, crop_to_even, fit_size
from ft2tf.media.source import check_input, make_read_error

pillow_heif.register_heif_opener()

# An allowlist, because Pillow also accepts MPEG video, and runs Ghostscript on anything that looks like EPS.
FORMATS = ("JPEG", "PNG", "WEBP", "GIF", "AVIF", "HEIF", "TIFF", "BMP", "JPEG2000", "PPM")
# The further images in an MPO, HEIF or TIFF file are previews, depth maps or pages, not motion.
ANIMATED_FORMATS = ("GIF", "PNG", "WEBP", "AVIF")
GRAY_MODES = ("1", "L", "LA", "La")
ALPHA_MODES = ("LA", "RGBA")


def is_image(path: str | Path) -> bool:
    """Return whether the file's content is a still image. An animation counts as a video."""
    try:
        with _open_image(path) as image:
            return not (image.format in ANIMATED_FORMATS and getattr(image, "is_animated", False))
    except UnidentifiedImageError:
        return False


def read_image(source: str | Path | Image.Image | np.ndarray) -> np.ndarray:
    """Return uint8 (H, W, 3) sRGB: upright, on white, with even sides of at most `MAX_SIDE`.

    An array is (H, W) or (H, W, 1 to 4) in RGB order: uint8, uint16, or float from 0 to 1.
    """
    with _open_source(source) as image:
        resized = _resize_upright(image)
        colors = _convert_to_srgb(resized.convert(resized.mode.removesuffix("A")), image.info.get("icc_profile"))
    if resized.mode in ALPHA_MODES:
        colors = Image.composite(colors, Image.new("RGB", colors.size, "white"), resized.getchannel("A"))
    return crop_to_even(np.array(colors))


def read_alpha(source: str | Path | Image.Image | np.ndarray) -> np.ndarray | None:
    """Return uint8 (H, W), the alpha of `read_image(source)`, or None if the image is opaque."""
    with _open_source(source) as image:
        if not image.has_transparency_data or (resized := _resize_upright(image)).mode not in ALPHA_MODES:
            return None
    alpha = crop_to_even(np.array(resized.getchannel("A")))
    return alpha if alpha.min() < 255 else None


@contextmanager
def _open_source(source: str | Path | Image.Image | np.ndarray) -> Iterator[Image.Image]:
    if isinstance(source, np.ndarray):
        yield _convert_array_to_image(source)
    elif isinstance(source, Image.Image):
        name = getattr(source, "filename", "") or "the image"
        check_size(name, *source.size, MAX_IMAGE_PIXELS)
        with _translate_decoder_errors(name):
            yield source
    elif isinstance(source, str | Path):
        try:
            with _open_image(source) as image:
                image.draft(None, fit_size(*image.size))  # a large JPEG decodes at 1/2, 1/4 or 1/8 size
                yield image
        except UnidentifiedImageError:
            raise make_read_error(source, "it is damaged or not an image; use JPEG, PNG, WebP or HEIC") from None
    else:
        raise FT2TFError(f"An image must be a path, a PIL image or an array, got {type(source).__name__}.")


@contextmanager
def _open_image(path: str | Path) -> Iterator[Image.Image]:
    """Read an image's header, and check its size before any pixel is decoded."""
    with _translate_decoder_errors(path), Image.open(check_input(path), formats=FORMATS) as image:
        check_size(path, *image.size, MAX_IMAGE_PIXELS)
        yield image


@contextmanager
def _translate_decoder_errors(name: object) -> Iterator[None]:
    """Convert Pillow's errors to `FT2TFError`, and suppress its warnings about sizes and malformed metadata."""
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", module="PIL")
            yield
    except FT2TFError, UnidentifiedImageError:
        raise
    except Image.DecompressionBombError as error:
        limit = f"{MAX_IMAGE_PIXELS // 1_000_000} megapixels"
        raise make_read_error(name, f"the image is over the limit of {limit}; scale it down") from error
    except (OSError, SyntaxError, ValueError, EOFError, IndexError, RuntimeError) as error:
        raise make_read_error(name, "the image is damaged or truncated; copy or export it again") from error


def _convert_array_to_image(array: np.ndarray) -> Image.Image:
    if array.ndim not in (2, 3) or (array.ndim == 3 and not 1 <= array.shape[2] <= 4):
        raise make_read_error("the array", f"its shape is {array.shape}; an image is (H, W), (H, W, 3) or (H, W, 4)")
    check_size("the array", array.shape[1], array.shape[0], MAX_IMAGE_PIXELS)
    return Image.fromarray(_convert_to_uint8(array.squeeze()))


def _convert_to_uint8(array: np.ndarray) -> np.ndarray:
    if array.dtype == np.uint8:
        return array
    if array.dtype.kind == "u" and array.dtype.itemsize == 2:
        return (array >> 8).astype(np.uint8)
    maximum = 1 if array.dtype.kind in "fb" else 255
    # Filtering leaves floats a little outside their range. NaN fails the comparison too.
    if array.dtype.kind not in "fbiu" or not (array.min() >= -0.1 * maximum and array.max() <= 1.1 * maximum):
        raise make_read_error("the image", f"its {array.dtype} values must be between 0 and {maximum}; or pass uint8")
    return np.rint(array.clip(0, maximum) * (255 / maximum)).astype(np.uint8)


def _resize_upright(image: Image.Image) -> Image.Image:
    upright = _convert_to_8_bit(ImageOps.exif_transpose(image))
    return upright.resize(fit_size(*upright.size), Image.Resampling.BICUBIC, reducing_gap=3)


def _convert_to_8_bit(image: Image.Image) -> Image.Image:
    """Return the image in mode L, LA, RGB, RGBA or CMYK."""
    if image.mode.startswith("I"):  # Pillow's own conversion clips 16-bit gray instead of scaling it
        return Image.fromarray(_convert_to_uint8(np.asarray(image).clip(0, 65535).astype(np.uint16)))
    if image.mode == "F":
        return Image.fromarray(_convert_to_uint8(np.asarray(image)))
    mode = "L" if image.mode in GRAY_MODES else "RGB"
    if image.has_transparency_data:
        mode += "A"
    return image if image.mode in (mode, "CMYK") else image.convert(mode)


def _convert_to_srgb(image: Image.Image, profile: bytes | None) -> Image.Image:
    if not profile:
        return image.convert("RGB")
    try:
        transform = ImageCms.buildTransform(io.BytesIO(profile), ImageCms.createProfile("sRGB"), image.mode, "RGB")
    except ImageCms.PyCMSError:  # like a browser, show the image and ignore a broken or mismatched profile
        return image.convert("RGB")
    return transform.apply(image)
