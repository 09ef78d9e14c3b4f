"""The data of a comparison of forecasters."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, RegressorMixin

from gatewise._utils.formatting import format_count, format_name_list, format_option
from gatewise.comparison.arms import Arm
from gatewise.comparison.problem import DataSummary, FitTask, Problem
from gatewise.comparison.scoring import Scoring
from gatewise.data.calendars import format_iso_times
from gatewise.data.series import TimeSeries
from gatewise.data.series_reading import as_series
from gatewise.data.sparsity import mask_random_values
from gatewise.data.splitting import make_series_folds
from gatewise.estimators.forecasting.regular_series import RegularSeries, infer_series_calendar
from gatewise.estimators.forecasting.scoring import tabulate_forecast_errors
from gatewise.exceptions import ParameterError
from gatewise.parallel.cache_keys import compute_digest


class _IdentityRegressor(RegressorMixin, BaseEstimator):  # type: ignore[misc]
    """Lets a scorer, which calls ``predict``, score precomputed forecasts."""

    def predict(self, X: Any) -> Any:
        return X


@dataclass(frozen=True, eq=False)
class SeriesProblem(Problem):
    """One time series, with expanding folds.

    Attributes:
        series: The series.
        targets: The column index of each target, by name.
        horizon: The number of steps in a forecast.
    """

    series: TimeSeries
    targets: dict[str, int]
    horizon: int

    def compute_cache_key(self) -> str | None:
        series, times = self.series, self.series.times
        return compute_digest(
            series.values, series.names, times.values, str(times.dtype), self.targets, self.scoring, self.seed
        )

    def compute_trivial_score(self, fold: int) -> float:
        (_, test), columns = self.folds.splits[fold], list(self.targets.values())
        calendar = infer_series_calendar(self.series[: test[0]], columns)
        grid = RegularSeries.from_series(self.series[: test[-1] + 1], calendar)
        placeholder = np.zeros((len(test), self.horizon, len(columns)))
        backtest = tabulate_forecast_errors(grid, test - 1, self.targets, [1] * len(columns), forecast=placeholder)
        return self._score_backtest(backtest, "naive")

    def fit_and_score(self, model: Any, task: FitTask) -> tuple[float, list[list[int]]]:
        train, test = self.folds.splits[task.fold]
        series = replace(self.series, values=mask_random_values(self.series.values, task.condition.sparsity, self.seed))
        start = train[-math.ceil(task.condition.train_size * len(train))]
        model.fit(series[start : train[-1] + 1])
        return self._score_backtest(model.backtest(series[start : test[-1] + 1], start=test[0] - start), "forecast"), []

    def summarize_data(self) -> DataSummary:
        series = self.series
        size = (
            f"{format_count(len(series), 'row')}, {format_count(len(series.names), 'column')}; "
            f"forecasts of {format_name_list(self.targets)}, up to {format_count(self.horizon, 'step')} ahead"
        )
        return DataSummary(size, series.names, series.options, series.notes, compute_digest(series.values))

    def describe_test_set(self, test: NDArray[np.int64]) -> str:
        return " to ".join(map(str, format_iso_times(self.series.times[test[[0, -1]]], like=self.series.times)))

    def _score_backtest(self, backtest: pd.DataFrame, column: str) -> float:
        """Pool the leads of each target, and average the scores over the targets as scikit-learn does."""
        scores = [
            self.scoring(_IdentityRegressor(), rows[column].to_numpy(), rows["actual"].to_numpy())
            for _, rows in backtest.groupby("target")
        ]
        return float(np.mean(scores)) if scores else math.nan


def make_series_problem(
    arms: list[Arm], X: Any, cv: Any, scoring: Scoring, seed: int, min_train_size: float
) -> SeriesProblem:
    """Validate the series for every arm and split it into folds. `min_train_size` is the sweep's smallest fraction."""
    series = as_series(X)
    min_row_count = max(arm.model.rows_needed for arm in arms)
    (columns, horizon), *others = {(tuple(arm.model.resolve_target_columns(series)), arm.model.horizon) for arm in arms}
    if others:
        raise ParameterError("The arms must have the same target and horizon, or their errors are not comparable")
    folds = make_series_folds(len(series), cv, min_train=min_row_count, min_test=horizon)
    if (row_count := math.ceil(min_train_size * min(len(train) for train, _ in folds))) < min_row_count:
        raise ParameterError(
            f"A fold would train on {format_count(row_count, 'row')}, but the forecaster needs {min_row_count}. "
            f"Increase {format_option('train_sizes')}, or reduce {format_option('cv')} or {format_option('lookback')}."
        )
    targets = {series.names[column]: column for column in columns}
    return SeriesProblem(folds, scoring, seed, "the naive forecast", None, series, targets, horizon)
