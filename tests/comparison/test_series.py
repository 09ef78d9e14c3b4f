import numpy as np
import pandas as pd
import pytest

import gatewise as gw
from tests.support.comparing import make_tiny_model, run_small_comparison


@pytest.fixture
def weekly_sales():
    """Sales on 180 days, with a strong weekly pattern."""
    noise = np.random.default_rng(0).normal(size=180)
    sales = 100 + np.resize([0, 9, -7, 4, 12, -10, 3], 180) + 0.3 * noise
    return pd.Series(sales, pd.date_range("2024-01-01", periods=180), name="sales")


def compare_forecasts(series, **arguments):
    return run_small_comparison(
        {"X": series}, make_tiny_model(gw.Forecaster, epochs=1, horizon=2), **{"scoring": None} | arguments
    )


def test_compare_detects_worse_forecaster_and_scores_naive_forecast(weekly_sales):
    arms = {"seasonal": {"season": 7}, "nonseasonal": {"season": 1, "lookback": 2}}
    result = compare_forecasts(weekly_sales, activations=arms, cv="auto")
    assert result.verdict.outcomes == {"nonseasonal": "worse"}
    assert result.table.score["seasonal"] < 1

    values, naive = weekly_sales.to_numpy(), []
    for start in range(30, 180, 30):
        window = values[start - 1 : start + 30]
        naive.append(np.sqrt(np.mean(np.r_[window[1:] - window[:-1], window[2:] - window[:-2]] ** 2)))
    assert result.table.score["naive forecast"] == pytest.approx(np.mean(naive))


def test_forecaster_trains_on_past_rows_and_sweep_keeps_latest(weekly_sales, monkeypatch):
    fitted_series, fit = [], gw.Forecaster.fit
    monkeypatch.setattr(gw.Forecaster, "fit", lambda model, series: fitted_series.append(series) or fit(model, series))
    result = compare_forecasts(weekly_sales, train_sizes=0.5, sparsity=0.2, scoring="r2")
    rows = [weekly_sales.index.get_indexer(series.times[[0, -1]]).tolist() for series in fitted_series[::2]]
    assert rows == [[0, 59], [0, 119], [30, 59], [60, 119], [0, 59], [0, 119]]
    assert np.isnan(fitted_series[-1].values).mean() == pytest.approx(0.2, abs=0.08)
    assert result.sweeps.score.min() > 0.9

    compare_forecasts(weekly_sales, train_sizes=0.5, sparsity=0.2, scoring="r2")
    assert len(fitted_series) == 12
    compare_forecasts(weekly_sales.shift(1, freq="D"), scoring="r2")
    assert len(fitted_series) == 16


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"activations": {"a": {}, "b": {"horizon": 3}}}, "same target and horizon"),
        ({"activations": {"a": {}, "b": {"target": "price"}}}, "price"),
        ({"activations": {"a": {}, "b": {"lookback": 500}}}, "too few"),
        ({"groups": np.zeros(180)}, "series alone"),
        ({"train_sizes": 0.05}, "train on 3 rows"),
        ({"scoring": "accuracy"}, "accuracy cannot score"),
    ],
)
def test_compare_rejects_invalid_series_argument_before_any_fit(weekly_sales, monkeypatch, arguments, message):
    monkeypatch.setattr(gw.Forecaster, "fit", lambda *_: pytest.fail("fitted"))
    with pytest.raises(ValueError, match=message):
        compare_forecasts(weekly_sales, **arguments)
