import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone

import gatewise as gw
from gatewise.estimators.forecasting.scoring import summarize_errors


def make_forecaster(**settings):
    return gw.Forecaster(**{"epochs": 2, "random_state": 0} | settings)


def draw_noise(row_count, seed=0):
    return np.random.default_rng(seed).normal(size=row_count)


def make_monthly_series(row_count, seed=0):
    steps = np.arange(row_count)
    values = 100 + 0.2 * steps + 8 * np.sin(steps * np.pi / 6) + draw_noise(row_count, seed)
    return pd.Series(values, pd.date_range("1990-01-31", periods=row_count, freq="ME"), name="sales")


@pytest.fixture(scope="module")
def monthly_model():
    return make_forecaster(horizon=3).fit(make_monthly_series(120))


@pytest.mark.parametrize("row_count", [40, 500])
def test_forecast_of_random_walk_matches_naive_error(row_count):
    walk = 200 + draw_noise(row_count + 500).cumsum()
    errors = gw.Forecaster(horizon=3, random_state=0).fit(walk[:row_count]).evaluate(walk).iloc[0]
    assert errors["rmse"] < 1.02 * errors["naive_rmse"]


@pytest.mark.parametrize(("row_count", "dated"), [(36, True), (150, False)])
def test_forecast_beats_seasonal_naive_baseline(row_count, dated):
    series = make_monthly_series(row_count + 100) if dated else make_monthly_series(row_count + 100).to_numpy()
    model = make_forecaster(horizon=12).fit(series[:row_count])
    errors = model.evaluate(series).iloc[0]
    assert model.seasons_ == [12]
    assert errors["rmse"] < 0.7 * errors["seasonal_naive_rmse"]


def test_season_detection_is_robust_to_single_outlier():
    series = make_monthly_series(200).to_numpy().copy()
    series[130] *= 100
    errors = make_forecaster(horizon=4).fit(series).errors_.iloc[0]
    assert errors["rmse"] < 0.3 * errors["naive_rmse"]


def test_network_learns_from_covariate():
    signal = draw_noise(700)
    frame = pd.DataFrame({"signal": signal, "level": np.roll(np.abs(signal) - 0.8, 2).cumsum()})
    errors = gw.Forecaster("level", random_state=0).fit(frame).errors_.loc["level"]
    assert errors["rmse"] < 0.5 * errors["naive_rmse"]


def test_intervals_cover_future_values_and_widen():
    walk = draw_noise(4000).cumsum()
    model = make_forecaster(horizon=4).fit(walk[:2000])
    for coverage in (0.5, 0.9):
        assert model.evaluate(walk, coverage)["coverage"].item() == pytest.approx(coverage, abs=0.04)
    lower, upper = model.predict_interval()
    np.testing.assert_allclose((upper - lower)[:, 0], 2 * 1.645 * np.sqrt([1, 2, 3, 4]), rtol=0.15)


def test_backtest_is_independent_of_future_values():
    past = make_monthly_series(150).to_numpy()
    changed = np.concatenate([past[:130], -1e4 * (np.arange(20) % 5)])
    tables = [make_forecaster(horizon=3).fit(series).backtest(series, start=0.8) for series in (past, changed)]
    before = [table[table["origin"] < 130][["forecast", "naive", "seasonal_naive"]] for table in tables]
    assert len(before[0]) == 33
    pd.testing.assert_frame_equal(*before, check_exact=True)


def test_errors_match_backtest_summary(monthly_model):
    pd.testing.assert_frame_equal(
        monthly_model.errors_, summarize_errors(monthly_model.backtest(make_monthly_series(120)))
    )


def test_backtest_matches_predict_and_naive_forecasts(monthly_model):
    series = make_monthly_series(140)
    rows = monthly_model.backtest(series, start=120).query("origin == @series.index[125]")
    np.testing.assert_allclose(rows["forecast"], monthly_model.predict(series[:126])[:, 0], rtol=1e-7)
    assert rows["actual"].tolist() == series[126:129].tolist()
    assert rows["naive"].tolist() == [series.iloc[125]] * 3
    assert rows["seasonal_naive"].tolist() == series[114:117].tolist()


@pytest.mark.parametrize(("start", "step"), [(5, 0), (0, 0), (1e12, 0.25), (1e200, 1e198), (1e-200, 1e-202), (9, -2)])
def test_forecast_extends_line_at_any_magnitude(start, step):
    line = start + step * np.arange(43.0)
    model = make_forecaster(horizon=3).fit(line[:40])
    for values in (model.predict(), *model.predict_interval()):
        np.testing.assert_allclose(values[:, 0], line[40:], rtol=0, atol=abs(step) * 1e-3)


def test_forecast_of_non_negative_series_is_non_negative():
    falling = np.maximum(60 - np.arange(60.0) + draw_noise(60), 0)
    model = make_forecaster(horizon=10).fit(np.column_stack([falling, falling - 5]))
    lower = model.predict_interval(coverage=0.99)[0]
    assert (model.predict()[:, 0].min(), lower[:, 0].min()) == (0, 0)
    assert model.predict()[-1, 1] < -8


def test_forecast_keeps_season_across_missing_values_and_rows():
    series = make_monthly_series(123)
    gapped = series[:120].mask(draw_noise(120, seed=1) > 1).drop(series.index[[50, 51, 110]])
    gapped.iloc[-1] = np.nan
    table = make_forecaster(horizon=3).fit(gapped).forecast()
    assert list(table["time"]) == list(series.index[120:])
    np.testing.assert_allclose(table["forecast"], series[120:], atol=3.5)


def test_predict_matches_columns_by_name():
    frame = pd.DataFrame({"a": draw_noise(50), "b": 1000 + draw_noise(50, 1), "empty": np.nan})
    model = make_forecaster(target=["B", 0], horizon=2).fit(frame)
    assert model.targets_ == ["b", "a"]
    np.testing.assert_allclose(model.predict(), [[1000, 0]] * 2, atol=4)
    np.testing.assert_array_equal(model.predict(frame[["empty", "b", "a"]]), model.predict())


def test_predict_uses_only_lookback():
    series = make_monthly_series(80).to_numpy()
    model = make_forecaster(lookback=10, difference=False, cell="lstm").fit(series)
    np.testing.assert_array_equal(model.predict(series[-10:]), model.predict())
    assert model.seasons_ == [12]
    with pytest.raises(ValueError, match="needs 10"):
        model.predict(series[-9:])


@pytest.mark.parametrize("settings", [{}, {"horizon": 12}, {"lookback": 20, "horizon": 2}])
def test_fit_error_states_rows_needed(settings):
    model = make_forecaster(**settings)
    with pytest.raises(ValueError, match=f"needs at least {model.rows_needed} "):
        model.fit(make_monthly_series(model.rows_needed - 1))
    assert np.isfinite(model.fit(make_monthly_series(model.rows_needed)).predict_interval()).all()


def test_fit_is_reproducible_and_depends_on_activation(monthly_model):
    np.testing.assert_array_equal(clone(monthly_model).fit(make_monthly_series(120)).predict(), monthly_model.predict())
    assert (
        clone(monthly_model).set_params(activation="standard").fit(make_monthly_series(120)).predict()
        != monthly_model.predict()
    ).all()


def test_file_stream_and_graph_match_predict(monthly_model, tmp_path):
    runtime = pytest.importorskip("onnxruntime")
    monthly_model.save(tmp_path / "sales.gw")
    loaded, history = gw.load(tmp_path / "sales.gw"), make_monthly_series(140)
    pd.testing.assert_frame_equal(loaded.forecast(), monthly_model.forecast())
    pd.testing.assert_frame_equal(loaded.evaluate(history), monthly_model.evaluate(history))
    loaded.export_onnx(tmp_path / "sales.onnx")
    session, rows = runtime.InferenceSession(tmp_path / "sales.onnx"), history.to_numpy(np.float32)[:, None]
    exported = session.run(None, {session.get_inputs()[0].name: rows[None]})[0][0]
    for prediction in (exported, loaded.stream().update(rows)):
        np.testing.assert_allclose(prediction, monthly_model.predict(history), rtol=1e-5)


def test_errors_name_invalid_argument(monthly_model):
    with pytest.raises(ValueError, match="fitted on 'every month'"):
        monthly_model.predict(make_monthly_series(50).set_axis(pd.date_range("2020-01-01", periods=50)))
    with pytest.raises(ValueError, match="coverage must"):
        monthly_model.predict_interval(coverage=90)
    with pytest.raises(ValueError, match="start must"):
        monthly_model.backtest(make_monthly_series(50), start=1.0)
    with pytest.raises(ValueError, match="'price' is not among"):
        make_forecaster(target="price").fit(make_monthly_series(50))


def test_fit_rejects_y():
    with pytest.raises(ValueError, match="name it with target="):
        make_forecaster().fit(draw_noise(40), draw_noise(40, seed=1))
