import numpy as np
import pandas as pd
import pytest

import gatewise as gw
from tests.support.cli import get_cli_error, run_cli, run_json

QUICK = ("--epochs", 1)


@pytest.fixture
def prices(tmp_path):
    close = (500 + np.random.default_rng(0).normal(size=100).cumsum()).round(2)
    frame = pd.DataFrame({"Date": pd.bdate_range("2024-01-01", periods=100), "Open": close + 1, "Close": close})
    frame[::-1].to_csv(tmp_path / "all.csv", index=False)
    frame[:80].to_csv(tmp_path / "early.csv", index=False)
    return frame


def test_forecast_saves_a_model_for_predict_and_evaluate(prices, tmp_path):
    early, model, table = tmp_path / "early.csv", tmp_path / "model.gw", tmp_path / "forecast.csv"
    result = run_json("forecast", early, "--target", "close", "--horizon", 2, "-o", table, "--save", model, *QUICK)
    assert (result["last_time"], result["times"]) == ("2024-04-19", ["2024-04-22", "2024-04-23"])
    assert result["last_value"] == prices["Close"][79]
    written = pd.read_csv(table, converters={"forecast": float})
    assert (written["time"].tolist(), written["forecast"].tolist()) == (result["times"], result["forecast"])
    in_python = gw.Forecaster("Close", horizon=2, epochs=1, random_state=0).fit(gw.read(early))
    assert in_python.predict()[:, 0].tolist() == result["forecast"]

    assert run_json("predict", model, tmp_path / "all.csv")["times"] == ["2024-05-20", "2024-05-21"]
    errors = pd.concat([prices["Close"].diff()[80:], prices["Close"].diff(2)[81:]])
    assert run_json("evaluate", model, tmp_path / "all.csv")["naive_rmse"] == pytest.approx((errors**2).mean() ** 0.5)
    assert "fitted without it" in run_cli("evaluate", model, early).stdout


@pytest.mark.usefixtures("prices")
def test_forecast_lists_naive_baselines_for_each_target(tmp_path):
    arguments = ("forecast", tmp_path / "all.csv", "--target", "Open,Close", "--horizon", 3, *QUICK)
    assert np.shape(run_json(*arguments)["forecast"]) == (3, 2)
    rows = [line.split()[:-2] for line in run_cli(*arguments).stdout.splitlines()[-6:]]
    methods = (["gatewise"], ["naive"], ["seasonal", "naive"])
    assert rows == [[target, *method] for target in ("Open", "Close") for method in methods]


@pytest.mark.usefixtures("prices")
def test_forecast_reports_invalid_input_in_one_line(tmp_path):
    data = tmp_path / "early.csv"
    assert "--target" in get_cli_error("forecast", data)
    assert "overwrite" in get_cli_error("forecast", data, "--target", "Close", "-o", data)
    assert "needs at least" in get_cli_error("forecast", data, "--target", "Close", "--lookback", 80)


@pytest.mark.parametrize(
    ("name", "target", "rows", "last_time", "last_value", "next_time"),
    [
        ("GC=F_yahoo_2000_2024", "Close", 5888, "2024-02-16", 2011.5, "2024-02-20"),  # After Presidents' Day.
        ("yahoo_null_rows", "Close", 5103, "2021-02-23", 1804.400024, "2021-02-24"),
        ("yfinance_three_row_header", "Close", 2679, "2025-08-28", 3461.89990234375, "2025-08-29"),
        ("yfinance_timezone_offsets", "Close", 5846, "2023-12-15", 2048.0, "2023-12-18"),
        ("investing_com_bom_thousands", "Price", 2811, "2023-12-29", 2091.8, "2024-01-02"),
        ("german_semicolon_decimal_comma", "Schlusskurs", 5059, "2019-12-11", 1323.38, "2019-12-12"),
    ],
)
def test_forecast_reads_each_gold_price_format(data_dir, name, target, rows, last_time, last_value, next_time):
    result = run_json("forecast", data_dir / "gold_prices" / f"{name}.csv", "--target", target, *QUICK)
    assert [result[key] for key in ("rows", "last_time", "last_value")] == [rows, last_time, last_value]
    assert result["times"] == [next_time]
    assert result["rmse"] < 1.02 * result["naive_rmse"]
