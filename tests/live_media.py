"""The small face and the speech that the tests of live sessions share."""

from functools import cache

import numpy as np

from benchmarks.inputs import make_portrait
from ft2tf.media.audio import MonoConverter
from ft2tf.media.pcm import convert_to_int16

RATE = 24_000
FRAME_SAMPLES = RATE // 25
SIZE = 192
TEXT = "Father palmed a map of the park, but Bob was far from home."


@cache
def load_small_face(pipe):
    return pipe.load_face(make_portrait(SIZE, SIZE))


@cache
def synthesize_pcm(pipe):
    """Return about three seconds of int16 speech at RATE. It has no leading silence, and no sample is zero."""
    clip = pipe(TEXT, face=load_small_face(pipe), emotion="neutral")
    converter = MonoConverter(clip.sample_rate, RATE)
    pcm = convert_to_int16(converter.push(clip.audio))[RATE // 5 : -RATE // 4]
    return np.where(pcm == 0, 1, pcm).astype(np.int16)
