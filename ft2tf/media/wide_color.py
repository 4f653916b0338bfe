"""Conversion of HDR and wide-gamut video to sRGB. swscale can do it too, but takes seconds to start."""

from functools import cache

import cv2
import numpy as np
from av.video.reformatter import ColorPrimaries, ColorTrc

HDR_TRANSFERS = (ColorTrc.SMPTE2084, ColorTrc.ARIB_STD_B67)  # PQ and HLG
# Linear light, from each wide set of primaries to sRGB's.
GAMUT_MATRICES: dict[int, np.ndarray] = {
    ColorPrimaries.BT2020: np.array(
        [[1.6605, -0.5876, -0.0729], [-0.1246, 1.1329, -0.0083], [-0.0182, -0.1006, 1.1188]]
    ),
    ColorPrimaries.SMPTE432: np.array([[1.2249, -0.2249, 0.0], [-0.0421, 1.0421, 0.0], [-0.0196, -0.0786, 1.0982]]),
}
BT2020_LUMINANCE = np.array([[0.2627, 0.6780, 0.0593]])
WHITE_NITS = 203  # HDR reference white; this is 1.0 in linear light here
HLG_PEAK_NITS, HLG_GAMMA = 1000, 1.2
DISPLAY_GAMMA = 2.2
KNEE = 0.6  # HDR light above this is rolled off towards white; skin tones are below it
LEVEL_COUNT = 2**16
WHITE_LEVEL = 2**14  # so that the output table reaches four times white


def is_wide_color(transfer: int, primaries: int) -> bool:
    return transfer in HDR_TRANSFERS or primaries in GAMUT_MATRICES


def convert_to_srgb(pixels: np.ndarray, transfer: int, primaries: int) -> np.ndarray:
    """Convert uint16 (H, W, 3) RGB with FFmpeg's color tags to uint8 sRGB."""
    light = _create_linearization_table(transfer).take(pixels)
    if transfer == ColorTrc.ARIB_STD_B67:  # HLG records the scene's light, and leaves its contrast to the display
        gain = cv2.transform(light, BT2020_LUMINANCE) ** (HLG_GAMMA - 1) * (HLG_PEAK_NITS / WHITE_NITS)
        light = cv2.multiply(light, cv2.cvtColor(gain, cv2.COLOR_GRAY2RGB))
    levels = cv2.transform(light, GAMUT_MATRICES.get(primaries, np.eye(3)) * WHITE_LEVEL)
    return _create_display_table(transfer in HDR_TRANSFERS).take(
        levels.clip(0, LEVEL_COUNT - 1, out=levels).astype(np.uint16)
    )


@cache
def _create_linearization_table(transfer: int) -> np.ndarray:
    """Return the linear light of each 16-bit level. The constants are those of the PQ and HLG curves."""
    signal = np.linspace(0, 1, LEVEL_COUNT)
    if transfer == ColorTrc.SMPTE2084:
        power = signal ** (1 / 78.84375)
        nits = 10_000 * (np.maximum(power - 0.8359375, 0) / (18.8515625 - 18.6875 * power)) ** (16384 / 2610)
        light = nits / WHITE_NITS
    elif transfer == ColorTrc.ARIB_STD_B67:
        light = np.where(signal <= 0.5, signal**2 / 3, (np.exp((signal - 0.55991073) / 0.17883277) + 0.28466892) / 12)
    else:
        light = signal**DISPLAY_GAMMA
    return light.astype(np.float32)


@cache
def _create_display_table(roll_off: bool) -> np.ndarray:
    light = np.arange(LEVEL_COUNT) / WHITE_LEVEL
    if roll_off:
        light = np.where(light < KNEE, light, KNEE + (1 - KNEE) * np.tanh((light - KNEE) / (1 - KNEE)))
    return np.rint(255 * np.minimum(light, 1) ** (1 / DISPLAY_GAMMA)).astype(np.uint8)
