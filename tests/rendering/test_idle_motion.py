import numpy as np

from ft2tf.model.idle_motion import IdleMotionStats
from ft2tf.rendering.idle_motion import IdleMotionGenerator
from ft2tf.speech.chunk import Accent
from ft2tf.units import FPS


def test_blinks_are_irregular_and_come_at_a_human_rate(pipe):
    generator = IdleMotionGenerator(IdleMotionStats(**pipe.model.config.idle_motion), seed=0)
    starts = np.flatnonzero(np.diff((generator.generate_motion(range(120 * FPS), ()).lids == 1).astype(int)) > 0)
    assert 8 <= len(starts) / 2 <= 35 and np.diff(starts).std() > 0.3 * np.diff(starts).mean()


def test_accents_cause_nods_and_brow_lifts():
    accents = [Accent(start * FPS, 1) for start in np.arange(3, 12, 0.4)]
    motion, without_nods = (
        IdleMotionGenerator(stats, seed=0).generate_motion(range(13 * FPS), accents)
        for stats in (IdleMotionStats(), IdleMotionStats(nod=0))
    )
    for signal in (motion.brows, motion.head[:, 0] - without_nods.head[:, 0]):
        assert not signal[: 3 * FPS].any() and signal.max() > 0.01
