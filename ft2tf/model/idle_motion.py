"""Statistics of blinks and head motion during speech. Training measures these and stores them in the config."""

from dataclasses import dataclass


@dataclass(frozen=True)
class IdleMotionStats:
    """The defaults serve a model whose training clips were too short to measure."""

    blinks_per_minute: float = 20.0
    blink_irregularity: float = 0.6  # standard deviation of the logarithm of the intervals
    pitch: float = 0.04  # radians; this and the next three are standard deviations
    yaw: float = 0.04
    roll: float = 0.03
    sway: float = 0.06  # eye spans, sideways
    drift_seconds: float = 0.3  # how long the head takes to move one standard deviation
    nod: float = 0.06  # radians
    brow: float = 0.02  # eye spans
