"""Decoded video frames as the upright sRGB images that a player would show."""

import av
import cv2
import numpy as np
from av.video.reformatter import Interpolation, VideoReformatter

from ft2tf.media.planes import FramePlanes, apply_orientation, get_orientation, get_plane_samples, infer_colorspace
from ft2tf.media.size import crop_to_even, fit_size
from ft2tf.media.wide_color import convert_to_srgb, is_wide_color

# Without these swscale darkens every pixel by about a level and leaves color edges blocky.
ACCURATE_FLAGS = Interpolation.ACCURATE_RND | Interpolation.FULL_CHR_H_INT


class FrameConverter:
    """Converts the frames of one video, all to the size and orientation of its first."""

    def __init__(self, first: av.VideoFrame, pixel_aspect: float) -> None:
        # Non-square pixels are upscaled, never downscaled, so that no detail is lost.
        self._size = fit_size(first.width * max(pixel_aspect, 1), first.height / min(pixel_aspect, 1))
        self._orientation = get_orientation(first)
        self._reformatter = VideoReformatter()

    def __call__(self, frame: av.VideoFrame) -> np.ndarray:
        """Return uint8 (H, W, 3) with even sides."""
        if is_wide_color(frame.color_trc, frame.color_primaries):
            pixels = convert_to_srgb(
                self._convert_to_rgb(frame, "gbrp16le", np.uint16), frame.color_trc, frame.color_primaries
            )
        elif frame.format.has_palette or any(component.is_alpha for component in frame.format.components):
            pixels = _composite_on_white(self._convert_to_rgb(frame, "gbrap", np.uint8))
        elif (
            frame.format.name == "yuv420p"
            and (frame.width, frame.height) == self._size
            and not (frame.width | frame.height) % 2
        ):
            pixels = FramePlanes(frame, self._orientation).read_region().image  # a third of swscale's time
        else:
            pixels = self._convert_to_rgb(frame, "gbrp", np.uint8)
        return crop_to_even(pixels)

    def _convert_to_rgb(self, frame: av.VideoFrame, planar_format: str, dtype: type[np.unsignedinteger]) -> np.ndarray:
        """Return (H, W, 3 or 4). swscale writes accurate planes twice as fast as accurate packed pixels."""
        is_resized = (frame.width, frame.height) != self._size
        planar = self._reformatter.reformat(
            frame,
            *self._size,
            format=planar_format,
            src_colorspace=infer_colorspace(frame),
            src_color_range=frame.color_range,
            interpolation=ACCURATE_FLAGS | (Interpolation.BICUBIC if is_resized else Interpolation.BILINEAR),
            threads=1,
        )
        green, blue, red, *alpha = (
            apply_orientation(get_plane_samples(plane, dtype), self._orientation) for plane in planar.planes
        )
        return cv2.merge([red, green, blue, *alpha])


def _composite_on_white(rgba: np.ndarray) -> np.ndarray:
    # Premultiplying the negative fades it to black, which is white once inverted again.
    negative = rgba ^ np.array([255, 255, 255, 0], np.uint8)
    return cv2.bitwise_not(cv2.cvtColor(cv2.cvtColor(negative, cv2.COLOR_RGBA2mRGBA), cv2.COLOR_RGBA2RGB))
