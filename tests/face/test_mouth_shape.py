import numpy as np
import pytest

from ft2tf.face import landmarks as mesh
from ft2tf.face.mouth_shape import PREDICTED_WIDE_GAP, MouthCalibration, measure_offset_gap, measure_offset_width


def make_opening(widening):
    """Return offsets (M, 3) with a lip gap of 1, which widen the mouth by `widening`."""
    opening = np.zeros((len(mesh.MOVING), 3), np.float32)
    opening[mesh.get_moving_indices(mesh.LOWER_LIP), 1] = 1
    opening[mesh.get_moving_indices(mesh.OUTER_CORNERS), 0] = -widening / 2, widening / 2
    return opening


def calibrate(gaps, widening=0):
    return MouthCalibration.from_offsets(gaps[:, None, None] * make_opening(widening), make_opening(0))


@pytest.mark.parametrize("max_gap", [0.09, 0.16])
def test_prediction_takes_the_persons_range_and_shape(max_gap):
    calibration = calibrate(np.linspace(0, max_gap, 200), widening=-0.4)
    wide = calibration.calibrate_offsets(PREDICTED_WIDE_GAP * make_opening(0))
    assert measure_offset_gap(wide) == pytest.approx(0.95 * max_gap, abs=0.002)
    assert measure_offset_width(wide) == pytest.approx(-0.4 * measure_offset_gap(wide), abs=0.003)
    assert measure_offset_gap(calibration.calibrate_offsets(0.3 * make_opening(0))) < 1.25 * max_gap
    assert not calibration.calibrate_offsets(0 * make_opening(0)).any()


@pytest.mark.parametrize("constant_gap", [0, 0.07])
def test_silent_reference_keeps_the_predicted_range(constant_gap):
    offsets = 0.18 * make_opening(0)
    assert calibrate(np.full(50, constant_gap)).calibrate_offsets(offsets) == pytest.approx(offsets, abs=1e-6)
