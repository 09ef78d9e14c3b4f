import numpy as np
import pandas as pd

from gatewise.data import read
from tests.support.logs import read_frame

PRICES = pd.DataFrame({"Date": pd.bdate_range("2024-01-01", periods=40), "Open": np.arange(40.0), "Close": 0.5})


def test_read_prices_gives_series_oldest_first(tmp_path):
    data = read_frame(PRICES[::-1], tmp_path, target="close")
    assert (data.X[0].tolist(), data.y) == (PRICES[["Open", "Close"]].to_numpy().tolist(), None)
    assert list(data.series.times) == list(PRICES["Date"])


def test_read_prices_with_window_gives_samples_without_weekend_gaps(tmp_path):
    data = read_frame(PRICES, tmp_path, target="close", window=20)
    assert (data.X.shape, data.gaps, data.series) == ((2, 20, 1), 0, None)


def test_read_prices_allows_target_as_only_column(tmp_path):
    assert read_frame(PRICES[["Date", "Open"]], tmp_path, target="Open").X[0, :, 0].tolist() == list(range(40))


def test_read_prices_ignores_constant_series_column(tmp_path):
    (tmp_path / "prices.csv").write_text("Date,Series,Close\n2024-01-02,EQ,5.5\n2024-01-03,EQ,6\n2024-01-04,EQ,7\n")
    assert read(tmp_path / "prices.csv", target="Close").series.values.tolist() == [[5.5], [6], [7]]
