"""The order in which a live session shows the frames of a clip."""

from bisect import bisect_left

import numpy as np

from ft2tf.face.reference import FaceReference
from ft2tf.rendering.mouth_selection import MAX_REFERENCE_FRAMES

TURN_FRAMES = 12  # output frames in which playback slows to a stop, and again in which it returns to full speed


def compute_loop_positions(face: FaceReference) -> np.ndarray:
    """Return one period (T,) of fractional frame indices: forward, then backward, with no jump in velocity.

    The loop covers only the frames that were tracked when the face was loaded, so none is tracked in real time.
    """
    frame_count = bisect_left(range(MAX_REFERENCE_FRAMES), True, key=lambda index: face.get_frame(index).index < index)
    last_index = frame_count - 1
    turn_frames = min(TURN_FRAMES, last_index)
    steps = np.arange(last_index + turn_frames) + 0.5
    speeds = (np.minimum(steps, steps[::-1]) / max(turn_frames, 1)).clip(max=1)
    return np.cumsum([0, *speeds, *-speeds[:-1]]).round(6).clip(0, last_index)
