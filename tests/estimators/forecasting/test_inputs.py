import copy
from functools import cache

import numpy as np
import pandas as pd
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal

import gatewise as gw
from gatewise.estimators.forecasting import network
from gatewise.estimators.forecasting.linear import LinearSpec
from gatewise.estimators.forecasting.windows import gather_windows
from tests.support.cli import run_json
from tests.support.fitted_models import update_header

STEPS = np.arange(400)
NOISE = np.random.default_rng(0).normal(size=len(STEPS))
SEASON = np.sin(STEPS * np.pi / 6)
SERIES = {
    "walk": 100 + NOISE.cumsum(),
    "season": 15 + 5 * SEASON + 0.3 * NOISE,
    "zero_mean": 5 * SEASON + 0.3 * NOISE,
    "trend": 0.5 * STEPS + 0.1 * NOISE.cumsum(),
    "growth": 10 * np.exp(0.008 * STEPS + 0.2 * SEASON + 0.01 * NOISE),
    "reverting": 15 + NOISE,
}
CONVERSIONS = {"x1000": (1000, 0), "x0.001": (0.001, 0), "x9.81": (9.81, 0), "+273": (1, 273)}


@cache
def fit_forecaster(name):
    model = gw.Forecaster(horizon=4, difference=name != "reverting", epochs=2, random_state=0)
    return model.fit(pd.Series(SERIES[name][:300], name="reading"))


def predict_interval_or_message(model, history):
    try:
        return model.predict_interval(history)
    except ValueError as error:
        return str(error)


@pytest.mark.parametrize("row_count", [100, 340])
@pytest.mark.parametrize("conversion", CONVERSIONS)
@pytest.mark.parametrize("name", SERIES)
def test_history_in_other_units_is_forecast_correctly_or_raises(name, conversion, row_count):
    model, history, (factor, offset) = fit_forecaster(name), SERIES[name][:340][-row_count:], CONVERSIONS[conversion]
    result = predict_interval_or_message(model, factor * history + offset)
    if isinstance(result, str):
        assert "channel reading spans" in result
    else:
        expected = np.array(model.predict_interval(history))
        assert_allclose((np.array(result) - offset) / factor, expected, atol=0.15 * np.ptp(expected, axis=0).min())


def test_range_error_names_both_ranges_and_can_be_disabled(tmp_path):
    fit_forecaster("reverting").save(tmp_path / "model.gw")
    model, history = gw.load(tmp_path / "model.gw"), SERIES["reverting"] + 273
    message = r"channel reading spans 28\d\S* to 290\S*, but spanned 12\S* to 17\S* in training.*check_range=False"
    for method in (model.predict, model.predict_interval, model.forecast, model.evaluate):
        with pytest.raises(ValueError, match=message):
            method(history)
    assert np.isfinite(model.set_params(check_range=False).predict(history)).all()


def test_range_error_names_informative_covariate_only():
    frame = pd.DataFrame({"signal": NOISE, "level": np.roll(np.abs(NOISE) - 0.8, 2).cumsum(), "constant": 0.0})
    model = gw.Forecaster("level", epochs=30, random_state=0).fit(frame)
    with pytest.raises(ValueError, match="channel signal spans"):
        model.predict(frame.assign(signal=1000 * NOISE))
    assert_array_equal(model.predict(frame.assign(constant=1000.0)), model.predict(frame))


@pytest.mark.parametrize("name", ["trend", "growth", "walk"])
def test_drift_beyond_training_range_is_forecast(name):
    series = SERIES[name]
    model = gw.Forecaster(epochs=1, random_state=0).fit(series[:80])
    for history in (series[:-1], series[-101:-1]):
        assert model.predict(history).item() == pytest.approx(series[-1], rel=0.05)


@pytest.mark.parametrize("name", ["season", "zero_mean", "reverting"])
def test_outlier_and_quiet_window_are_forecast(name):
    series = SERIES[name][-100:]
    quiet = series.mean() + 0.05 * (series - series.mean())
    for history in (np.r_[series[:50], 1e6, series[51:]], quiet, np.full(100, series.mean())):
        assert fit_forecaster(name).predict(history).mean() == pytest.approx(series.mean(), abs=2 * series.std())


@pytest.mark.parametrize(("offset", "factor"), [(1.7e9, 1), (48, 1e-6)])
def test_large_offset_costs_no_precision(offset, factor, tmp_path):
    centered = SERIES["zero_mean"][:150]
    series, parameters = offset + factor * centered, {"horizon": 2, "epochs": 1, "random_state": 0}
    model, reference = (gw.Forecaster(**parameters).fit(values[:120]) for values in (series, centered))
    np.save(tmp_path / "series.npy", series[:120, None][None])
    pd.DataFrame({"reading": series[:120]}).to_csv(tmp_path / "series.csv", index=False)
    pairs = [
        (model.predict(series), reference.predict(centered)),
        (model.stream().update(series), reference.predict(centered)),
        (model.forecast(series)["upper"], reference.forecast(centered)["upper"]),
        (model.backtest(series, 120)["forecast"], reference.backtest(centered, 120)["forecast"]),
    ]
    for path in tmp_path.iterdir():
        pairs.append((run_json("forecast", path, "--horizon", 2, "--epochs", 1)["forecast"], reference.predict()[:, 0]))
    for actual, expected in pairs:
        assert_allclose((np.asarray(actual) - offset) / factor, expected, atol=1e-3)


def test_series_forecasts_equal_module_outputs_on_windows():
    values = np.column_stack([SERIES["growth"], SERIES["zero_mean"], np.maximum(NOISE, 0)])
    values[np.random.default_rng(1).random(values.shape) < 0.1] = np.nan
    module, origins = gw.Forecaster(horizon=3, epochs=1, random_state=0).fit(values).module_, np.arange(5, 400, 7)
    with torch.no_grad():
        expected = module(gather_windows(values, origins, module.lookback)).numpy()
    assert_allclose(module.compute_forecasts(values, origins), expected, atol=1e-6)
    assert_allclose(module.compute_forecasts(values, origins, lead_count=1), expected[:, :1], atol=1e-6)


def test_linear_part_call_count_grows_linearly_with_targets(monkeypatch):
    monkeypatch.setattr(network, "_VALUES_PER_BATCH", 2**12)
    calls, compute_terms = [], LinearSpec.compute_terms
    monkeypatch.setattr(
        LinearSpec, "compute_terms", lambda spec, window: calls.append(spec) or compute_terms(spec, window)
    )
    counts = []
    for target_count in (2, 8):
        calls.clear()
        gw.Forecaster(season=1, epochs=1).fit(np.tile(SERIES["walk"][:150, None], target_count))
        counts.append(len(calls))
    assert counts[1] == 4 * counts[0]


@pytest.mark.parametrize(
    ("keys", "value"),
    [
        *(
            (("forms", 0, name), size)
            for name in ("horizon", "lookback", "season")
            for size in (0, 7, 1400, 10**9, 4.0)
        ),
        *((("parameters", name), 10**9) for name in ("horizon", "lookback", "season")),
        (("network", "shape"), [10**9, 2]),
        (("network", "shape"), [23, 2]),
        (("columns",), [10**9]),
        (("seasons",), [10**30]),
        (("trust",), []),
        (("half_widths",), [[[1.0]]]),
        (("volatility", "quantiles"), [[[1.0]]]),
        (("history_range", "low"), [0, 0]),
        (("ending", "forecast"), [[1.0]]),
        (("ending", "calendar"), {"unit": "months", "step": 10**9, "anchor": "last business day"}),
        (("training", "rows"), -1),
    ],
)
def test_load_raises_for_edited_size(keys, value, tmp_path):
    def set_field(header):
        parent = header["model"]
        for key in keys[:-1]:
            parent = parent[key]
        parent[keys[-1]] = value

    fit_forecaster("season").save(path := tmp_path / "model.gw")
    update_header(path, set_field)
    with pytest.raises(ValueError, match=r"model\.gw"):
        gw.load(path)


def test_model_saves_after_its_parameters_change(tmp_path):
    model = copy.deepcopy(fit_forecaster("season")).set_params(horizon=9, lookback=50)
    model.save(tmp_path / "model.gw")
    assert_array_equal(gw.load(tmp_path / "model.gw").predict(), model.predict())
