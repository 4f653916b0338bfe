"""Animated GIFs."""

from collections.abc import Iterable, Iterator
from fractions import Fraction
from itertools import chain, islice
from pathlib import Path

import cv2
import numpy as np
from PIL import GifImagePlugin, Image

from ft2tf.errors import FT2TFError
from ft2tf.media.output import AI_NOTICE, check_output, write_atomically
from ft2tf.media.size import fit_size
from ft2tf.units import FPS

MAX_GIF_SIDE = 480
MAX_GIF_FPS = 50  # browsers show a frame of under 20 ms for 100 ms
PALETTE_FRAMES = 50  # frames that share a palette, and are in memory together
PALETTE_PIXELS = 30_000  # pixels sampled for a palette, whose computation is the slow step
TRANSPARENT_INDEX = 255  # marks a pixel that is unchanged from the previous frame
CHANGE_THRESHOLD = 3  # levels by which a pixel must change to be redrawn, so that noise is not encoded
DISPOSAL_KEEP = 1  # GIF's disposal method


def write_gif(
    frames: Iterable[np.ndarray], path: str | Path, max_side: int = MAX_GIF_SIDE, fps: int | Fraction = FPS
) -> Path:
    """Write uint8 (H, W, 3) RGB frames as a looping GIF, atomically and in constant memory."""
    path = check_output(path, suffixes=(".gif",))
    images = _encode_differences(_downscale_frame(frame, max_side) for frame in frames)
    # Pillow's `save_all` would hold every frame in memory, so its header and frame writers are called directly.
    with write_atomically(path) as temporary, temporary.open("wb") as file:
        first = next(images, None)
        if first is None:
            raise FT2TFError("There are no frames to write.")
        header, _ = GifImagePlugin.getheader(first.copy(), info={"loop": 0, "comment": AI_NOTICE})
        file.writelines(header)
        for index, image in enumerate(chain([first], images)):
            centiseconds = round((index + 1) * 100 / fps) - round(index * 100 / fps)
            file.writelines(
                GifImagePlugin.getdata(
                    image,
                    duration=10 * centiseconds,
                    transparency=TRANSPARENT_INDEX,
                    disposal=DISPOSAL_KEEP,
                    include_color_table=True,
                )
            )
        file.write(b";")
    return path


def _downscale_frame(frame: np.ndarray, max_side: int) -> np.ndarray:
    return cv2.resize(frame, fit_size(frame.shape[1], frame.shape[0], max_side), interpolation=cv2.INTER_AREA)


def _encode_differences(frames: Iterator[np.ndarray]) -> Iterator[Image.Image]:
    """Yield palette images that are transparent wherever the frame matches the canvas."""
    canvas = None
    while batch := list(islice(frames, PALETTE_FRAMES)):
        palette = _compute_palette(batch)
        colors = palette.getpalette() or []
        for frame in batch:
            indices = np.array(Image.fromarray(frame).quantize(palette=palette))
            if canvas is None:
                canvas = frame.copy()
            else:
                unchanged = cv2.inRange(cv2.absdiff(frame, canvas), (0, 0, 0), (CHANGE_THRESHOLD,) * 3)
                indices[unchanged > 0] = TRANSPARENT_INDEX
                cv2.copyTo(frame, cv2.bitwise_not(unchanged), canvas)
            image = Image.fromarray(indices)
            image.putpalette(colors + [0] * (768 - len(colors)))
            yield image


def _compute_palette(frames: list[np.ndarray]) -> Image.Image:
    rng = np.random.default_rng(0)
    pixels = np.concatenate([rng.choice(frame.reshape(-1, 3), PALETTE_PIXELS // len(frames)) for frame in frames])
    return Image.fromarray(pixels[None]).quantize(TRANSPARENT_INDEX, Image.Quantize.MAXCOVERAGE, kmeans=1)
