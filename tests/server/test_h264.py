from fractions import Fraction

import av
import numpy as np

from ft2tf.server.h264 import FastH264Encoder

IDR_SLICE, X264_SETTINGS = 5, 6  # NAL unit types


def encode_frames(encoder, bit_rates, keyframe_index=None):
    """Return each frame's NAL units by type."""
    frames = []
    for index, bit_rate in enumerate(bit_rates):
        frame = av.VideoFrame.from_numpy_buffer(np.full((96, 64), 100 + index, np.uint8), format="yuv420p")
        frame.pts, frame.time_base = index, Fraction(1, 25)
        units = encoder._encode_frame(frame, force_keyframe=index == keyframe_index, target_bitrate=bit_rate)
        frames.append({unit[0] & 31: unit for unit in units})
    return frames


def test_a_key_frame_request_is_honored_without_delay():
    frames = encode_frames(FastH264Encoder(), [10**6] * 5, keyframe_index=3)
    assert [IDR_SLICE in units for units in frames] == [True, False, False, True, False]


def test_a_new_bit_rate_keeps_the_fast_preset():
    *_, last = encode_frames(FastH264Encoder(), [10**6, 10**6, 600_000])
    assert b" bitrate=600 " in last[X264_SETTINGS] and b" me=dia " in last[X264_SETTINGS]
