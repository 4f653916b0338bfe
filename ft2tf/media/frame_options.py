"""Parsing the options that describe output frames: `size`, `fps` and `background`."""

import re
from fractions import Fraction
from numbers import Integral
from pathlib import Path

import numpy as np
from PIL import Image, ImageColor

from ft2tf.errors import FT2TFError
from ft2tf.media.image import read_image
from ft2tf.media.source import expand_home

SIDE_RANGE = (32, 4096)
FPS_RANGE = (1, 60)
NTSC_RATIO = Fraction(1000, 1001)
TRANSPARENT = "transparent"

type Size = str | tuple[int, int]
type FrameRate = float | str | Fraction
type Color = tuple[int, int, int]
type Background = str | Path | Color | Image.Image | np.ndarray


def parse_size(size: Size) -> tuple[int, int]:
    """Return (width, height), for such a pair or for "WxH"."""
    match = re.fullmatch(r" *(\d{1,9}) *[xX×] *(\d{1,9}) *", size) if isinstance(size, str) else None
    sides = (int(match[1]), int(match[2])) if match else tuple(size) if isinstance(size, tuple | list) else ()
    low, high = SIDE_RANGE
    if len(sides) != 2 or not all(
        isinstance(side, Integral) and low <= side <= high and side % 2 == 0 for side in sides
    ):
        raise FT2TFError(
            f"`size` must be an even width and height from {low} to {high}, such as 1080x1920, got {size!r}."
        )
    return int(sides[0]), int(sides[1])


def parse_fps(fps: FrameRate) -> int | Fraction:
    """Return an exact rate. 23.976, 29.97 and 59.94 are NTSC's, such as 30000/1001."""
    low, high = FPS_RANGE
    text = str(fps).strip()
    if not re.fullmatch(r"\d{1,9}(\.\d{1,20}|/[1-9]\d{0,8})?", text) or not low <= Fraction(text) <= high:
        raise FT2TFError(f"`fps` must be between {low} and {high}, such as 30 or 29.97, got {fps!r}.")
    rate = Fraction(text).limit_denominator(1001)
    if rate.denominator == 1:
        return int(rate)
    ntsc_rate = round(rate) * NTSC_RATIO
    return ntsc_rate if abs(rate - ntsc_rate) < 0.005 else rate


def is_transparent(background: Background | None) -> bool:
    return isinstance(background, str) and background.lower() == TRANSPARENT


def read_background(background: Background) -> np.ndarray:
    """Return uint8 (H, W, 3). A color is one pixel, and "transparent" is one RGBA pixel."""
    if is_transparent(background):
        return np.zeros((1, 1, 4), np.uint8)
    if isinstance(background, str):
        try:
            background = ImageColor.getrgb(re.sub(r"^(?=[\da-fA-F]{6}$)", "#", background))  # type: ignore[assignment]
        except ValueError:
            if not expand_home(background).suffix and not expand_home(background).exists():
                raise FT2TFError(
                    f"`background` must be a color such as navy or #00b140, an image, or {TRANSPARENT}, "
                    f"got {background!r}."
                ) from None
    if not isinstance(background, tuple | list):
        return read_image(background)
    if len(background) != 3 or not all(isinstance(level, Integral) and 0 <= level <= 255 for level in background):
        raise FT2TFError(f"A `background` color must be opaque, with three levels from 0 to 255, got {background!r}.")
    return np.array([[background]], np.uint8)
