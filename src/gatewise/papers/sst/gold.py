"""Table 3: forecasting the next day's gold price, with the naive forecast as an additional baseline."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from gatewise.data import Dataset, ReadOptions
from gatewise.data.splitting import make_series_folds
from gatewise.estimators import SequenceRegressor
from gatewise.exceptions import DataError
from gatewise.papers.context import ProtocolContext
from gatewise.papers.experiments import Experiment
from gatewise.papers.fair import FairComparison, run_fair_comparison
from gatewise.papers.results import Claim, MetricRow, PlotSpec, ProtocolResult, evaluate_claim
from gatewise.papers.sst import common
from gatewise.papers.trials import TrialResults, TrialSplit, compute_paired_contrast, make_metric_row, run_trials
from gatewise.report import style
from gatewise.report.labels import add_legend

PUBLISHED = {
    "train_loss": {"standard": 0.70, "sst": 0.54},
    "validation_loss": {"standard": 0.08, "sst": 0.06},
    "test_mse": {"standard": 0.28, "sst": 0.08},
}
_CLAIMED_RATIO = PUBLISHED["test_mse"]["sst"] / PUBLISHED["test_mse"]["standard"]
_CLAIM = f"SST cuts the test MSE to {_CLAIMED_RATIO:.2f} of the baseline's"
_NAIVE_CLAIM = "SST beats the naive forecast (our check; the paper does not say so)"
_PRICE_COLUMNS = ("close", "price", "schlusskurs", "adj close")
_LAST_YEAR, _MIN_WINDOWS = 2023, 40


def create_regressor(context: ProtocolContext) -> SequenceRegressor:
    """Return the unfitted model."""
    network = common.make_stack_config(context.get_widths(50, 50), dense_size=context.get_widths(25))
    epochs = context.apply_limit("epochs", 50)
    return SequenceRegressor(
        network=network, epochs=epochs, learning_rate=1e-3, early_stopping=False, **common.KERAS_PARAMETERS
    )


def load_windows(context: ProtocolContext) -> Dataset:
    """Return windows of closing prices, each with the next price as its target. A sample limit keeps the latest."""
    prices, length = _load_prices(context), context.apply_limit("length", 60)
    if len(prices) < length + _MIN_WINDOWS:
        raise DataError(f"gold needs at least {length + _MIN_WINDOWS} prices, got {len(prices)}")
    prices = prices.iloc[-context.apply_limit("samples", len(prices) - length) - length :]
    X, starts = sliding_window_view(prices.to_numpy()[:-1], length), np.arange(len(prices) - length)
    return Dataset(
        X[..., None].copy(),
        prices.to_numpy()[length:],
        recording=0 * starts,
        span=np.column_stack([starts, starts + length]),
        origins={"day": prices.index.to_numpy()[length:]},
        options=ReadOptions(target=("price",)),
    )


def measure_errors(model: Any, data: Dataset, split: TrialSplit) -> dict[str, Any]:
    """Fit `model`, and return its errors and its forecasts for the test days."""
    model.fit(data.take(split.train), X_val=data.take(np.asarray(split.validation)))
    forecasts = model.predict(data)
    errors = _compute_errors(forecasts, data, split)
    return errors | {"forecasts": forecasts[split.test].tolist(), "history": model.history_}


def run_published(context: ProtocolContext) -> ProtocolResult:
    """Test on the last 20% of the days."""
    data = load_windows(context)
    train, validation, test = np.split(np.arange(len(data)), [int(0.72 * len(data)), int(0.8 * len(data))])
    split, model = TrialSplit(train, test, validation), create_regressor(context)
    splits = [split] * common.get_repeat_count(context)
    trials = run_trials(context, model, common.MAIN_ARMS, data, splits, measure_errors)
    naive_errors, rows = _compute_errors(data.X[:, -1, 0], data, split), []
    for metric, value in naive_errors.items():
        rows += [*trials.make_rows(metric, published=PUBLISHED), MetricRow("naive", metric, value)]
    sst_rmse = trials.get_values("sst", "test_rmse")
    claims = [
        _evaluate_mse_ratio(_CLAIM, sst_rmse, trials.get_values("standard", "test_rmse"), splits, _CLAIMED_RATIO),
        _evaluate_mse_ratio(_NAIVE_CLAIM, sst_rmse, naive_errors["test_rmse"], splits),
    ]
    note = (
        f"Tested on {len(test):,} days, {_format_date_range(data, test)}. The RMSE is in dollars. Other errors are of "
        "standardised prices; the paper does not state its scale, so only the ratio of two arms is comparable."
    )
    plots = [
        PlotSpec("Forecasts", partial(_plot_forecasts, trials, data.take(test)), "Each arm's first run.", 3.5),
        common.make_loss_plot(trials),
        common.make_loss_plot(trials, "val_loss"),
    ]
    return ProtocolResult(rows, claims, plots, [note, *trials.notes])


def run_fair(context: ProtocolContext) -> ProtocolResult:
    """Test on folds in time order."""
    data = load_windows(context)
    folds = make_series_folds(len(data), context.apply_limit("folds", 5), min_train=2 * data.X.shape[1])
    fair = run_fair_comparison(context, create_regressor(context), common.FAIR_ARMS, data, folds, seed_count=3)
    naive_rmse = np.array([_compute_rmse(data.X[test, -1, 0] - np.asarray(data.y)[test]) for _, test in folds])
    claims = [
        _evaluate_mse_ratio(claim, fair.get_values(arm), baseline_rmse, folds.splits, claimed_ratio)
        for claim, arm, baseline_rmse, claimed_ratio in [
            (_CLAIM, "sst", fair.get_values("standard"), _CLAIMED_RATIO),
            (f"{_CLAIM} in the diagram's GRU", "sst_diagram", fair.get_values("standard_diagram"), _CLAIMED_RATIO),
            ("ST beats ReLU in the dense layers", "sst_head", fair.get_values("relu"), 1.0),
            (_NAIVE_CLAIM, "sst", naive_rmse, 1.0),
        ]
    ]
    result = fair.to_result(claims, make_metric_row("naive", "test_rmse", naive_rmse))
    # Omits the verdict, whose trivial baseline is the mean price and is meaningless for this series.
    return replace(result, notes=[fair.describe_design(), *_describe_folds(fair, data, naive_rmse)])


def _describe_folds(fair: FairComparison, data: Dataset, naive_rmse: NDArray[np.float64]) -> Iterator[str]:
    """Yield each fold's errors, and the fraction of its test prices above the training range."""
    y = np.asarray(data.y)
    for fold, (train, test) in enumerate(fair.folds):
        max_price = y[train].max()
        scores = ", ".join(f"{arm} {fair.get_values(arm)[fold]:.1f}" for arm in common.MAIN_ARMS)
        capped_rmse = _compute_rmse(np.minimum(data.X[test, -1, 0], max_price) - y[test])
        yield (
            f"Fold {fold + 1}, {_format_date_range(data, test)}: {np.mean(y[test] > max_price):.0%} of its days lie "
            f"above the highest training price, {max_price:,.0f}. RMSE: {scores}, naive {naive_rmse[fold]:.1f}, and "
            f"naive capped at that price {capped_rmse:.1f}."
        )


def _format_date_range(data: Dataset, indices: NDArray[np.int64]) -> str:
    return " to ".join(str(day)[:10] for day in data.origins["day"][indices[[0, -1]]])


def _load_prices(context: ProtocolContext) -> "pd.Series[float]":
    series = context.load_dataset("gold").data.series
    names = [] if series is None else [name.lower() for name in series.names]
    columns = [names.index(name) for name in _PRICE_COLUMNS if name in names] or [0] * (len(names) == 1)
    if series is None or not columns:
        raise DataError("gold needs a table of daily prices, with a date column and a column named Close or Price")
    prices = pd.Series(series.values[:, columns[0]], series.times).dropna()
    if isinstance(prices.index, pd.DatetimeIndex):
        prices = prices.tz_localize(None)
        # Keeps only the paper's period, unless at least half of the file is later.
        is_in_period = pd.DatetimeIndex(prices.index).year <= _LAST_YEAR
        prices = prices[is_in_period] if is_in_period.mean() > 0.5 else prices
    return prices


def _compute_errors(forecasts: NDArray[np.float64], data: Dataset, split: TrialSplit) -> dict[str, float]:
    y = np.asarray(data.y)
    residuals, variance = forecasts - y, float(y[split.train].var())
    indices = {"train_loss": split.train, "validation_loss": split.validation, "test_mse": split.test}
    scaled_errors = {metric: _compute_rmse(residuals[days]) ** 2 / variance for metric, days in indices.items()}
    return scaled_errors | {"test_rmse": _compute_rmse(residuals[split.test])}


def _compute_rmse(residuals: NDArray[np.float64]) -> float:
    return float(np.sqrt(np.mean(residuals**2)))


def _evaluate_mse_ratio(
    claim: str, rmse: NDArray[np.float64], baseline_rmse: Any, splits: Any, claimed_ratio: float = 1.0
) -> Claim:
    """Test the logarithm of the ratio of two MSEs, which is independent of the scale of the prices."""
    gain = compute_paired_contrast(2 * np.log(baseline_rmse / rmse), splits, is_fraction=False)
    interval = f" ({np.exp(-gain.high):.3g} to {np.exp(-gain.low):.3g})" if np.isfinite(gain.low) else ""
    evidence = f"{np.exp(-gain.difference):.3g} times its MSE{interval}"
    return evaluate_claim(claim, evidence, gain.low, gain.high, -np.log(claimed_ratio))


def _plot_forecasts(trials: TrialResults, test: Dataset, ax: Axes) -> None:
    # The arms come first, so that each has the same colour as in the other plots.
    curves: dict[str, Any] = {arm: first["forecasts"] for arm, (first, *_) in trials.records.items() if first}
    curves |= {"naive": test.X[:, -1, 0], "actual": test.y}
    style.prepare_axes(ax, "", "Price in dollars").tick_params(axis="x", labelrotation=45)
    styles: list[dict[str, Any]] = [style.get_line_style(index) | {"linewidth": 0.8} for index in range(len(curves))]
    lines = [ax.plot(test.origins["day"], y, **styles[index])[0] for index, y in enumerate(curves.values())]
    add_legend(ax, lines, curves)


EXPERIMENT = Experiment(
    "Gold prices (SST paper, Table 3)",
    {"published": run_published, "fair": run_fair},
    {"epochs": 4, "samples": 1500, "width": 24, "length": 20, "seeds": 1, "folds": 3},
    (
        "The network: two GRUs of 50 units and a dense layer of 25 on 60 closing prices; Adam at 0.001, 50 epochs, "
        "batches of 32.",
        "The last 20% of the days up to 2023 are the test set, and the last tenth of the rest is the validation set.",
        "The arm naive forecasts the previous day's price. The paper does not show it.",
        *common.ASSUMPTIONS,
    ),
)
