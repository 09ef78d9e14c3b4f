import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import gatewise as gw
from gatewise.data.series_reading import read_series
from tests.support.fitted_models import update_header

GOLD_TARGETS = {
    "GC=F_yahoo_2000_2024": "Close",
    "yahoo_null_rows": "Close",
    "yfinance_three_row_header": "Close",
    "yfinance_timezone_offsets": "Close",
    "investing_com_bom_thousands": "Price",
    "german_semicolon_decimal_comma": "Schlusskurs",
}


def fit_forecaster(series, **parameters):
    return gw.Forecaster(epochs=1, random_state=0, **parameters).fit(series)


def draw_noise(row_count, seed=0):
    return np.random.default_rng(seed).normal(size=row_count)


def simulate_garch(noise):
    variance, returns = 1.0, []
    for value in noise:
        returns.append(value * variance**0.5)
        variance = 0.02 + 0.1 * returns[-1] ** 2 + 0.88 * variance
    return np.array(returns)


GENERATORS = {
    "geometric_walk": lambda noise: 100 * np.exp((0.001 + 0.015 * noise).cumsum()),
    "garch": lambda noise: 100 * np.exp(0.01 * simulate_garch(noise).cumsum()),
    "season": lambda noise: 100 + 8 * np.sin(np.arange(len(noise)) * np.pi / 6) + noise,
    "zero_crossing": lambda noise: pd.Series(noise).ewm(alpha=0.1).mean().to_numpy(),
    "rising_volatility": lambda noise: (noise * np.geomspace(1, 10, len(noise))).cumsum(),
    "falling_volatility": lambda noise: (noise * np.geomspace(10, 1, len(noise))).cumsum(),
}


def compute_widths(model, history=None):
    lower, upper = model.predict_interval(history)
    return (upper - lower)[:, 0]


@pytest.fixture(scope="module")
def walk():
    return 1000 + draw_noise(600).cumsum()


@pytest.fixture(scope="module")
def model(walk):
    return fit_forecaster(walk, horizon=3)


@pytest.mark.parametrize("name", GENERATORS)
def test_intervals_cover_generated_series(name):
    series = GENERATORS[name](draw_noise(4000))
    model = fit_forecaster(series[:2000], horizon=3)
    for coverage, tolerance in ((0.5, 0.04), (0.8, 0.035), (0.9, 0.03), (0.95, 0.02)):
        assert model.evaluate(series, coverage)["coverage"].item() == pytest.approx(coverage, abs=tolerance)


def test_intervals_cover_short_series_on_average():
    walks = np.random.default_rng(0).normal(size=(70, 40)).cumsum(axis=0)
    model = fit_forecaster(walks[:40], horizon=3)
    assert model.evaluate(walks)["coverage"].mean() == pytest.approx(0.9, abs=0.04)


@pytest.mark.parametrize("horizon", [1, 5])
@pytest.mark.parametrize("name", GOLD_TARGETS)
def test_intervals_cover_last_1000_days_of_gold(name, horizon, data_dir):
    series = read_series(data_dir / "gold_prices" / f"{name}.csv", target=GOLD_TARGETS[name])
    model = fit_forecaster(series[:-1000], horizon=horizon)
    assert 0.87 <= model.evaluate(series)["coverage"].item() <= 0.93
    for row_count in (len(series), 500, 40):  # The drift since the training series passes the range check.
        assert_allclose(model.predict(series[-row_count:]), series.values[-1, model.target_columns_[0]], rtol=0.02)


@pytest.mark.parametrize("factor", [0.2, 5])
def test_intervals_follow_volatility_of_history(factor, model, walk):
    history = walk[-1] + factor * draw_noise(300, seed=1).cumsum()
    assert_allclose(compute_widths(model, history), factor * 2 * 1.645 * np.sqrt([1, 2, 3]), rtol=0.25)


def test_intervals_follow_volatility_at_end_of_training(walk):
    series = np.r_[walk, walk[-1] + 5 * draw_noise(40, seed=1).cumsum()]
    assert compute_widths(fit_forecaster(series))[0] == pytest.approx(5 * 2 * 1.645, rel=0.3)


def test_intervals_follow_level_of_geometric_series():
    series = GENERATORS["geometric_walk"](draw_noise(2000)) * np.geomspace(1, 20, 2000)
    model = fit_forecaster(series, horizon=3)
    assert_allclose(compute_widths(model, 7 * series), 7 * compute_widths(model), rtol=1e-3)


def test_training_series_as_history_gives_same_intervals(model, walk):
    assert_allclose(model.predict_interval(walk), model.predict_interval(), rtol=1e-12)


def test_intervals_widen_after_missing_latest_values(model, walk):
    widths = compute_widths(model, np.r_[walk, [np.nan] * 8])
    assert_allclose(widths, compute_widths(model)[0] * np.sqrt([9, 10, 11]), rtol=0.15)


def test_one_outlier_does_not_inflate_intervals(model, walk):
    history = walk.copy()
    history[-40] *= 100
    assert (compute_widths(model, history) < 1.75 * compute_widths(model)).all()


def test_evaluate_uses_only_rows_before_each_origin(walk):
    series = np.r_[walk, walk[-1] + (draw_noise(60, seed=1) * np.repeat([1, 20, 1], 20)).cumsum()]
    model = fit_forecaster(walk)
    bounds = np.array([model.predict_interval(series[:row], 0.6) for row in range(600, 660)])[..., 0, 0]
    expected = np.mean((bounds[:, 0] <= series[600:]) & (series[600:] <= bounds[:, 1]))
    assert model.evaluate(series, 0.6)["coverage"].item() == expected


def test_lower_bound_is_negative_once_history_has_crossed_zero(model, walk):
    history = walk - walk[-1] + 0.1
    assert history.min() < 0
    assert model.predict_interval(history)[0].max() < 0


def test_file_without_volatility_has_constant_widths(model, walk, tmp_path):
    model.save(path := tmp_path / "model.gw")
    history = walk[-1] + 5 * draw_noise(300, seed=1).cumsum()
    assert_array_equal(gw.load(path).predict_interval(history), model.predict_interval(history))
    update_header(path, lambda header: [header["model"].pop(name) for name in ("volatility", "history_range")])
    assert_allclose(compute_widths(gw.load(path), history), compute_widths(model))
