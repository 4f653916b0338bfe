"""A small label drawn on frames."""

from functools import lru_cache

import cv2
import numpy as np
from PIL import Image, ImageDraw, ImageFont

from ft2tf.errors import FT2TFError

AI_LABEL = "AI-generated"
CORNERS = ("top-left", "top-right", "bottom-left", "bottom-right")
TEXT_HEIGHT = 1 / 30  # of the image's shorter side
MIN_TEXT_HEIGHT = 11  # pixels
BACKGROUND_OPACITY = 160  # of 255; enough for white text to be read over a white image


def draw_label(frames: np.ndarray, text: str, corner: str = "bottom-right") -> None:
    """Draw a line of white Latin text on a dark background in a corner of uint8 (T, H, W, 3 or 4), in place."""
    if corner not in CORNERS:
        raise FT2TFError(f"`corner` must be one of {', '.join(CORNERS)}, got {corner!r}.")
    height, width = frames.shape[1:3]
    margin = min(height, width) // 60
    overlay, transparency = _render_label(text, width - 2 * margin, height - 2 * margin)
    top = margin if corner.startswith("top") else height - margin - overlay.shape[0]
    left = margin if corner.endswith("left") else width - margin - overlay.shape[1]
    for patch in frames[:, top : top + overlay.shape[0], left : left + overlay.shape[1]]:
        if patch.shape[2] == 3:
            patch[:] = cv2.add(cv2.multiply(patch, transparency, scale=1 / 255), overlay)
        else:
            label = Image.merge("RGBa", [*Image.fromarray(overlay).split(), Image.fromarray(~transparency[..., 0])])
            patch[:] = Image.alpha_composite(Image.fromarray(patch), label.convert("RGBA"))


@lru_cache(maxsize=16)
def _render_label(text: str, max_width: int, max_height: int) -> tuple[np.ndarray, np.ndarray]:
    """Return uint8 (h, w, 3) twice: the label's premultiplied color, and its inverted alpha."""
    size = max(MIN_TEXT_HEIGHT, round(min(max_width, max_height) * TEXT_HEIGHT))
    font = ImageFont.load_default(size)
    line = " ".join(text.split())
    box = round(font.getlength(line)) + size, round(size * 1.6)
    foreground, background = Image.new("L", box), Image.new("L", box)
    ImageDraw.Draw(foreground).text((box[0] / 2, box[1] / 2), line, 255, font, anchor="mm")
    ImageDraw.Draw(background).rounded_rectangle((0, 0, box[0] - 1, box[1] - 1), size // 4, BACKGROUND_OPACITY)
    background.paste(255, mask=foreground)
    for layer in (foreground, background):
        layer.thumbnail((max_width, max_height))
    return np.asarray(foreground.convert("RGB")), 255 - np.asarray(background.convert("RGB"))
