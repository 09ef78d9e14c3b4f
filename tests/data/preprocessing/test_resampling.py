import numpy as np
import pandas as pd
import pytest

from tests.support.logs import make_log, read_frame


def sample_sine(frequency, seconds):
    return np.sin(2 * np.pi * frequency * np.asarray(seconds))


@pytest.mark.parametrize("rate", [20, 33.3, 250])
@pytest.mark.parametrize("clock", ["exact", "jittery", "rounded"])
def test_resampling_preserves_amplitude_and_phase(tmp_path, rate, clock):
    frame = make_log(1000, rate=100, label="a")
    if clock == "jittery":
        frame.loc[1:, "time_s"] += np.random.default_rng(0).uniform(-0.003, 0.003, 999)
    frame["x"] = sample_sine(2, frame["time_s"])
    if clock == "rounded":
        frame["time_s"] = np.arange(1000) // 100
    data = read_frame(frame, tmp_path, rate=rate, window=int(9 * rate))
    assert data.rate == rate
    assert data.X[0, :, 0] == pytest.approx(sample_sine(2, np.arange(int(9 * rate)) / rate), abs=0.01)


@pytest.mark.parametrize("frequency", [10.5, 19, 41])
def test_resampling_removes_frequencies_above_nyquist(tmp_path, frequency):
    frame = make_log(1000, rate=100, label="a")
    data = read_frame(frame.assign(x=sample_sine(frequency, frame["time_s"])), tmp_path, rate=20, window=200)
    assert np.abs(data.X[0, 12:-12, 0]).max() < 0.005


def test_resampling_does_not_cross_gap_or_label(tmp_path):
    parts = [make_log(100, label="a"), make_log(100, start=5, label="a"), make_log(100, start=7, label="b")]
    frame = pd.concat([part.assign(x=level) for level, part in enumerate(parts)])
    data = read_frame(frame, tmp_path, rate=10, window=20)
    assert (data.X[..., 0].tolist(), data.y.tolist()) == ([[0] * 20, [1] * 20, [2] * 20], ["a", "a", "b"])


def test_resampling_keeps_missing_values_local(tmp_path):
    frame = make_log(100, label="a").assign(x=3.0)
    frame.loc[40:49, "x"] = 0
    data = read_frame(frame, tmp_path, rate=25, window=50, missing_value=0)
    np.testing.assert_array_equal(data.X[0, :, 0], [3] * 20 + [np.nan] * 5 + [3] * 25)
