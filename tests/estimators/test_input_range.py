"""Input in other units raises, and ordinary variation does not."""

import numpy as np
import pytest

import gatewise as gw
from gatewise.data import Dataset
from tests.support.cli import run_cli

CONVERSIONS = {
    "times 9.81": lambda X: X * 9.81,
    "times 1000": lambda X: X * 1000,
    "plus 273": lambda X: X + 273,
    "over 9.81": lambda X: X / 9.81,
    "over 1000": lambda X: X / 1000,
    "one channel times 57": lambda X: X * [1, 57.3, 1],
    "one channel over 1000": lambda X: X / [1, 1000, 1],
}


def make_accelerations(sample_count, seed):
    """Two activities of different intensity, with gravity on the last axis."""
    y = np.arange(sample_count) % 2
    noise = np.random.default_rng(seed).normal(size=(sample_count, 40, 3))
    return noise * (0.1 + 0.2 * y[:, None, None]) + [0, 0, 1], y


@pytest.fixture(scope="module", params=[gw.SequenceClassifier, gw.SequenceRegressor])
def model(request):
    return request.param(epochs=1, random_state=0).fit(Dataset(*make_accelerations(30, 0), channels=("ax", "ay", "az")))


@pytest.mark.parametrize("conversion", CONVERSIONS)
def test_predict_rejects_other_units(model, conversion):
    with pytest.raises(ValueError, match=r"channel a[xyz] spans .+ to .+, but spanned .+ to .+check_range=False"):
        model.predict(CONVERSIONS[conversion](make_accelerations(20, 1)[0]))


def test_range_error_names_channel_and_both_ranges():
    X = np.random.default_rng(0).integers(20, 23, size=(20, 50, 2)).astype(float)
    model = gw.SequenceRegressor(epochs=1).fit(Dataset(X, np.arange(20.0), channels=("humidity", "temperature")))
    with pytest.raises(ValueError, match="channel temperature spans 293 to 295, but spanned 20 to 22 in training"):
        model.predict(X[:1] + np.array([0, 273]))


def test_predict_accepts_drift_outliers_and_quiet_windows(model):
    X = make_accelerations(20, 1)[0]
    spiked, one_far = X.copy(), X[:3].copy()
    spiked[:, 7] = 1e6
    one_far[0] *= 1000
    for samples in (X * 2, X / 2, X + 0.8, spiked, spiked[:1], one_far, X[:1] / 1000, X[::2], X * [1, 0, 1], X[:1, :1]):
        assert len(model.predict(samples)) == len(samples)


def test_stream_checks_its_first_window_with_values(model):
    X, stream = make_accelerations(2, 1)[0], model.stream()
    stream.update(np.full_like(X[0], np.nan))
    with pytest.raises(ValueError, match="far outside"):
        stream.update(X[0] * 1000)
    stream.update(X[0])
    assert np.isfinite(stream.update(X[1] * 1000)).all()


def test_forecast_stream_checks_its_first_window():
    series = np.sin(np.arange(300) / 2) + np.random.default_rng(0).normal(0, 0.3, 300)
    model = gw.Forecaster(lookback=40, epochs=1, random_state=0).fit(series)
    assert np.isfinite(model.stream().update(series[-40:])).all()
    with pytest.raises(ValueError, match="far outside"):
        model.stream().update(series[-40:] * 1000)


def test_range_check_survives_saving_and_can_be_disabled(model, tmp_path):
    X = make_accelerations(6, 1)[0] * 9.81
    model.save(tmp_path / "model.gw")
    np.savez(tmp_path / "new.npz", X=X, y=np.arange(6) % 2)
    for command in ("predict", "evaluate"):
        arguments = (command, tmp_path / "model.gw", tmp_path / "new.npz")
        result = run_cli(*arguments)
        assert (result.exit_code, "--no-range-check" in result.stderr) == (2, True)
        assert run_cli(*arguments, "--no-range-check").exit_code == 0
    assert len(gw.load(tmp_path / "model.gw").set_params(check_range=False).predict(X)) == 6


def test_train_rejects_a_test_file_in_other_units_before_fitting(tmp_path):
    X, y = make_accelerations(12, 0)
    np.savez(tmp_path / "train.npz", X=X, y=y)
    np.savez(tmp_path / "test.npz", X=X * 1000, y=y)
    arguments = ("train", tmp_path / "train.npz", "--test", tmp_path / "test.npz", "--epochs", 1)
    result = run_cli(*arguments)
    assert (result.exit_code, "far outside" in result.stderr, "Training" in result.stderr) == (2, True, False)
    assert run_cli(*arguments, "--no-range-check", "-o", tmp_path / "model.gw").exit_code == 0
    assert gw.load(tmp_path / "model.gw").check_range


def test_predict_accepts_public_test_sets(data_dir):
    train, test = (np.load(data_dir / "uci_har" / f"{part}.npz") for part in ("train", "test"))
    model = gw.SequenceRegressor(epochs=1).fit(train["X"][::10], np.arange(736.0))
    X, y = test["X"], test["y"]
    for samples in (X, X[y == "LAYING"], X[y == "WALKING_DOWNSTAIRS"], *X[::100, None]):
        assert len(model.predict(samples)) == len(samples)
    for factor in (9.81, 1 / 9.81, np.repeat([1 / 9.81, 1, 1 / 9.81], 3)):  # The last leaves the gyroscope as it is.
        with pytest.raises(ValueError, match="far outside"):
            model.predict(X * factor)
