import numpy as np
import pytest

from benchmarks.models.calibration import compute_calibration_error


def test_calibration_error_weights_each_bin_by_its_sample_count():
    confidences, is_correct = np.array([0.55, 0.55, 0.55, 1.0]), np.array([True, True, True, False])
    assert compute_calibration_error(confidences, is_correct) == pytest.approx(0.75 * 0.45 + 0.25 * 1.0)
