"""The `Forecaster` estimator."""

import hashlib
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, replace
from functools import partial
from numbers import Integral, Real
from typing import Any, Literal, Self

import numpy as np
import pandas as pd
import torch
from sklearn.utils.validation import check_is_fitted

from gatewise._utils.formatting import format_count, format_name_list, format_option
from gatewise._utils.validation import check_count
from gatewise.cells import Activation, Reset, Update
from gatewise.data import Schema
from gatewise.data.names import find_name_indices
from gatewise.data.series import TimeSeries
from gatewise.data.series_reading import align_series, as_series
from gatewise.deployment.fitted_model import FittedModel
from gatewise.estimators.base import NetworkEstimator
from gatewise.estimators.defaults import FORECAST_CONFIG
from gatewise.estimators.forecasting.dated_forecast import DatedForecast
from gatewise.estimators.forecasting.fitting import ForecastFitter
from gatewise.estimators.forecasting.history_range import HistoryRange
from gatewise.estimators.forecasting.intervals import IntervalModel
from gatewise.estimators.forecasting.linear import LinearForecast, LinearSpec
from gatewise.estimators.forecasting.network import TENSOR_KEYS, ForecastNetwork
from gatewise.estimators.forecasting.regular_series import (
    RegularSeries,
    choose_calendar,
    find_observed_rows,
    infer_series_calendar,
)
from gatewise.estimators.forecasting.scoring import summarize_errors, tabulate_forecast_errors
from gatewise.estimators.forecasting.selection import mask_target_spikes
from gatewise.estimators.forecasting.validation import SIZE_LIMITS, check_stored_calendar, check_stored_sizes
from gatewise.estimators.forecasting.windows import FloatArray
from gatewise.estimators.network_builders import RecurrentNetworkBuilder
from gatewise.exceptions import DataError, ParameterError
from gatewise.networks import CellName, NetworkSpec, RecurrentConfig
from gatewise.networks.scaling import exceeds_float32

_MIN_HISTORY_STEPS, _MIN_ORIGIN_COUNT = 4, 4
_HELD_OUT_FRACTION, _MAX_HELD_OUT_ROWS = 0.2, 5000


@dataclass(eq=False, repr=False)
class Forecaster(NetworkEstimator):
    """Forecasts a series with a linear model of level, trend and season, corrected by a recurrent network.

    A series is a `(time,)` or `(time, channels)` array, a pandas Series or DataFrame, or the result of `gatewise.read`.
    A DataFrame's times are its index, or a column that is detected as in a file. NaN or an absent step is a missing
    value, so the season keeps its phase. Forecasts are in the units of the series.

    Each target has its own linear model, and all share one network, so time and memory are linear in the number of
    columns.

    Args:
        target: The columns to forecast, by name or index. None selects all. The other numeric columns are covariates.
        lookback: The number of past steps that a forecast uses, at most 5,000. `"auto"` is the larger of 32 steps and
            eight seasons, up to 1,500 steps, of which the network reads the last 24.
        horizon: The number of steps to forecast, at most 2,000.
        difference: Whether to model only changes. If False, the forecast can also revert to the training mean.
        season: The seasonal period in steps, at most 1,500, or 1 for none. `"auto"` tests the calendar's periods, and
            detected ones of up to 400 steps. Detection needs two to three cycles.
        activation: A preset (`"sst"`, `"standard"`, `"sst_gates"`, `"sst_head"` or `"shifted"`), or the name of an
            activation for the dense layers, with sigmoid gates.
        gate: A name, function or module that overrides the preset's gate activation. A module is copied.
        candidate: The same for the candidate activation, which is otherwise tanh, or ELU in a MOPGRU.
        dense_activation: The same for the activation of the hidden dense layers.
        cell: `"gru"`, `"mopgru"` or `"lstm"`.
        reset: Where a GRU applies its reset gate, as in `gatewise.nn.GRU`. No preset changes it. Torch uses `"after"`.
        update: The meaning of a GRU's update gate, as in `gatewise.nn.GRU`. No preset changes it. Torch uses `"keep"`.
        network: `"auto"` is one forward layer of 32 units, its last output, layer normalization and a dense layer of
            32. `"plain"` is two forward layers of 64 and a dense layer of 64. Or a `gatewise.networks.RecurrentConfig`
            without `front`.
        epochs: The maximum number of passes over the windows. `"auto"` gives about 500 updates, in at most 60 epochs.
        batch_size: The maximum number of windows in one update.
        optimizer: `"adam"` or `"sgd"`.
        momentum: Adam's first beta, or SGD's momentum.
        learning_rate: The peak learning rate.
        schedule: `"cosine"` warms up for a tenth of the updates and then decays. Or `"constant"`.
        weight_decay: The decoupled weight decay, as in AdamW, for both optimizers.
        max_gradient_norm: The norm to which gradients are clipped. None disables clipping.
        patience: The number of epochs without improvement on the latest fifth of the windows after which training stops
            and restores the best weights.
        check_range: Whether `predict`, `predict_interval`, `forecast` and `evaluate` raise `DataError` for a history
            that appears to be in other units than the training series, if that changes the forecast. A history that
            starts like the training series passes. With `difference=True`, so does one whose changes keep their size in
            model units: Kelvin for Celsius, or cents for dollars if the series is modelled in logs.
        device: The training device, such as `"cuda"`. The fitted model is on the CPU, and predicts there.
        verbose: Whether to show a progress bar on standard error.
        random_state: A seed. It reproduces a fit exactly on the same machine with the same number of threads, and gives
            every activation the same initial weights, batches and dropout masks.

    Attributes:
        errors_: One row per target, with the errors of a model fitted without the last fifth of the series (at most
            5,000 rows) on those rows. The columns are `forecasts` (a count), `rmse` and `mae`, and the last two with
            the prefixes `naive_` and `seasonal_naive_`.
        targets_: The name of each target.
        target_columns_: The column index of each target.
        seasons_: The seasonal naive period of each target.
        lookback_: The longest lookback of any target.
        window_: The same as `lookback_`.
        trust_: The weight of the network's correction for each target, from 0.05 to 1, estimated on validation rows. At
            0.05, the choice of activation has almost no effect.
        history_: A dict for each epoch of the final fit, with `epoch`, `loss` and `val_loss`.
        module_: The trained torch module, from raw `(batch, time, channels)` values to `(batch, horizon, targets)`
            forecasts.
        schema_: The column names and reading options of the training series.
        n_channels_in_: The number of columns.

    Examples:
        >>> Forecaster(horizon=3, random_state=0).fit([1, 5, 2] * 12).predict().round(2).tolist()
        [[1.0], [5.0], [2.0]]
    """

    target: str | int | Sequence[str | int] | None = None
    lookback: Literal["auto"] | int = "auto"
    horizon: int = 1
    difference: bool = True
    _: KW_ONLY
    batch_size: int = 64
    learning_rate: float = 0.01
    gate: str | Activation | None = None
    candidate: str | Activation | None = None
    cell: CellName = "gru"
    reset: Reset = "before"
    update: Update = "write"
    network: Literal["auto", "plain"] | RecurrentConfig = "auto"
    season: Literal["auto"] | int = "auto"

    _tensor_keys = TENSOR_KEYS

    def fit(self, series: Any, y: None = None) -> Self:
        """Measure errors and calibrate intervals on the last fifth of `series`, then fit on all of it.

        Each of the two fits uses at most its latest 4,000 origins.

        Args:
            series: The training series.
            y: Must be None. Select the targets with the `target` parameter.

        Returns:
            The fitted estimator.

        Raises:
            DataError: If a target has fewer than `rows_needed` values.
        """
        self.validate_parameters()
        if y is not None:
            raise ParameterError("a Forecaster takes no y; add it as a column of the series, and name it with target=")
        series = as_series(series)
        columns = self.resolve_target_columns(series)
        self._check_row_count(series, columns, self.rows_needed)
        calendar, observed_rows = infer_series_calendar(series, columns), find_observed_rows(series, columns)
        regular, fitter = RegularSeries.from_series(series, calendar), self._make_fitter()
        row_count = len(observed_rows)
        held_out_count = min(round(_HELD_OUT_FRACTION * row_count), _MAX_HELD_OUT_ROWS, row_count - self._min_fit_rows)
        split_row = int(observed_rows[-max(held_out_count, self.horizon + _MIN_ORIGIN_COUNT)])
        self._check_row_count(series[:split_row], columns, _MIN_HISTORY_STEPS, "the series before its last fifth")
        values, split_step = regular.values, int(regular.step_indices[split_row - 1]) + 1
        partial_fit = fitter.fit(values[:split_step], columns, calendar)
        full_fit = fitter.fit(values, columns, calendar)
        module = full_fit.module
        intervals = IntervalModel.fit(module, values, full_fit.origins, partial_fit.module, split_step)
        errors = _run_backtest(partial_fit.module, regular, series.names, split_row, partial_fit.baseline_seasons)

        self.schema_ = Schema(series.names, options=series.options)
        self._set_module(module)
        self.history_, self.seasons_, self._intervals = full_fit.history, full_fit.baseline_seasons, intervals
        self.trust_, self.errors_ = full_fit.correction_weights.tolist(), summarize_errors(errors)
        self._history_range: HistoryRange | None = HistoryRange.from_series(module, mask_target_spikes(values, columns))
        self._final_forecast = DatedForecast(calendar, series.times[-1], module.compute_final_forecast(values))
        self._training_row_count, self._training_digest = len(series), _compute_digest(series)
        return self

    def predict(self, history: Any = None) -> FloatArray:
        """Forecast the steps after `history`.

        Args:
            history: A series with the training columns. None forecasts from the end of the training series.

        Returns:
            Shape `(horizon, targets)`.
        """
        return self._compute_forecast(history)[0].values.copy()

    def predict_interval(self, history: Any = None, coverage: float = 0.9) -> tuple[FloatArray, FloatArray]:
        """Compute prediction intervals, whose widths follow the level and volatility of `history`.

        The intervals of a target that is modelled in logs are proportional to its level. Each missing value at the end
        of `history` counts as one more lead. A target that was never negative gets no negative bound.

        Args:
            history: As for `predict`.
            coverage: The probability that a future value lies within its interval.

        Returns:
            The lower and upper bounds, each of shape `(horizon, targets)`.
        """
        forecast, values = self._compute_forecast(history)
        return self._intervals.compute_final_bounds(self.module_, forecast.values, coverage, values)

    def forecast(self, history: Any = None, coverage: float = 0.9) -> pd.DataFrame:
        """Tabulate the forecast with its times and intervals.

        Args:
            history: As for `predict`.
            coverage: As for `predict_interval`.

        Returns:
            A table with the columns `time`, `lead`, `target`, `forecast`, `lower` and `upper`.
        """
        forecast, values = self._compute_forecast(history)
        lower, upper = self._intervals.compute_final_bounds(self.module_, forecast.values, coverage, values)
        lead, target = np.indices(lower.shape).reshape(2, -1)
        times = forecast.calendar.generate_next_times(forecast.origin_time, len(lower))
        index = {"time": times[lead], "lead": lead + 1, "target": np.array(self.targets_)[target]}
        return pd.DataFrame(
            {**index, "forecast": forecast.values.ravel(), "lower": lower.ravel(), "upper": upper.ravel()}
        )

    def backtest(self, series: Any, start: float = 0.8) -> pd.DataFrame:
        """Forecast every row from `start` onward, each from the rows before it.

        If the forecaster was fitted on rows of `series` before `start`, it is used unchanged. Any other fit could leak
        future values, so a copy is fitted on the rows before `start`.

        Args:
            series: The series to forecast.
            start: The first row to forecast, as a row index or as a fraction of the series.

        Returns:
            A row for each origin, lead and target, with the columns `origin` (the time of the last row used), `lead`,
                `time`, `row`, `target`, `actual`, `forecast`, `naive` and `seasonal_naive`.
        """
        is_fitted = self.__sklearn_is_fitted__()
        series = self._align_series(series) if is_fitted else as_series(series)
        start_row = _resolve_start_row(start, len(series))
        past = series[:start_row]
        if is_fitted and self._is_fitted_within(past):
            regular = self._make_regular(series, start_row)
            return _run_backtest(self.module_, regular, series.names, start_row, self.seasons_)
        columns = self.target_columns_ if is_fitted else self.resolve_target_columns(series)
        self._check_row_count(past, columns, self._min_fit_rows, f"the series before start={start}")
        calendar = infer_series_calendar(past, columns)
        fit = self._make_fitter().fit(RegularSeries.from_series(past, calendar).values, columns, calendar)
        regular = RegularSeries.from_series(series, calendar)
        return _run_backtest(fit.module, regular, series.names, start_row, fit.baseline_seasons)

    def evaluate(self, series: Any, coverage: float = 0.9) -> pd.DataFrame:
        """Measure the errors on the rows of `series` that follow the training series.

        If there are no such rows, this summarizes `backtest`. A series without dates is treated as entirely new,
        unless it starts with the training series.

        Args:
            series: The series to forecast.
            coverage: The nominal coverage of the intervals.

        Returns:
            A table like `errors_`, with the measured `coverage` for new rows. `attrs["method"]` names the rows used.
        """
        series, last_time = self._align_series(series), self._final_forecast.origin_time
        seen_count = self._training_row_count if self._is_training_series(series[: self._training_row_count]) else 0
        if isinstance(series.times, pd.DatetimeIndex) and isinstance(last_time, pd.Timestamp):
            seen_count = int((series.times.tz_localize(None) <= last_time.tz_localize(None)).sum())
        if seen_count == len(series):
            table, method = self.backtest(series), "the last fifth, by a copy that was fitted without it"
        else:
            start_row = max(seen_count, min(self.lookback_, len(series) // 2), self._min_history_steps)
            self._check_row_count(series, self.target_columns_, start_row + 1 if start_row >= len(series) else 1)
            regular = self._make_regular(series, start_row)
            self._check_history_range(regular.values)
            table = _run_backtest(
                self.module_, regular, series.names, start_row, self.seasons_, self._intervals, coverage
            )
            relation = "after" if seen_count else "taken to be unrelated to"
            method = f"the last {format_count(len(series) - start_row, 'row')}, {relation} the training series"
        errors = summarize_errors(table)
        errors.attrs["method"] = method
        return errors

    def score(self, series: Any, y: None = None) -> float:
        """Compute the negative RMSE of `evaluate`, averaged over the targets.

        Args:
            series: The series to forecast.
            y: Ignored.

        Returns:
            The score. Higher is better.
        """
        return -float(self.evaluate(series)["rmse"].mean())

    @property
    def rows_needed(self) -> int:
        """The minimum number of rows for `fit`: `2 * horizon + 8`, plus the largest of 4, `lookback` and `season`."""
        return self._min_fit_rows + self.horizon + _MIN_ORIGIN_COUNT

    def resolve_target_columns(self, series: TimeSeries) -> list[int]:
        """Find the columns that `target` selects.

        Args:
            series: The series. Its reading options name the target if `target` is None.

        Returns:
            The column indices, without duplicates.

        Raises:
            ParameterError: If `target` is empty or names an unknown column.
        """
        target: Any = series.options.target if self.target is None else self.target
        targets = series.names if target is None else [target] if isinstance(target, str | Integral) else list(target)
        columns = []
        for name, index in zip(targets, find_name_indices(series.names, map(str, targets)), strict=True):
            if index is None and isinstance(name, Integral) and -len(series.names) <= int(name) < len(series.names):
                index = int(name) % len(series.names)
            if index is None:
                raise ParameterError(
                    f"the target {name!r} is not among the numeric columns: {format_name_list(series.names)}"
                )
            columns.append(index)
        if not columns:
            raise ParameterError("target is empty; name a column, or pass None to forecast all columns")
        return list(dict.fromkeys(columns))

    def validate_parameters(self) -> None:
        """Raise `ParameterError` or `ParameterTypeError` for an invalid constructor argument."""
        super().validate_parameters()
        RecurrentNetworkBuilder.from_estimator(self)

    def to_fitted_model(self) -> FittedModel:
        """Return the fitted network with the metadata that streaming and export need."""
        check_is_fitted(self)
        module, check_window = self.module_, None
        if self.check_range and self._history_range:
            check_window = partial(self._history_range.check_history, module, self._intervals, self.schema_.channels)
        return FittedModel(
            "forecasting",
            module,
            self.schema_,
            window=self.window_,
            input_dtype=torch.float64 if exceeds_float32(module.center, module.scale) else torch.float32,
            input_center=module.center,
            input_scale=module.scale,
            target_names=self.targets_,
            check_window=check_window,
        )

    @property
    def _min_fit_rows(self) -> int:
        self._validate_sizes()
        sizes = [size for size in (self.lookback, self.season) if size != "auto"]
        return int(max([_MIN_HISTORY_STEPS, *sizes]) + self.horizon + _MIN_ORIGIN_COUNT)

    @property
    def _min_history_steps(self) -> int:
        seasons = [spec.season for spec in self.module_.linear_specs]
        return self.lookback_ if self.lookback != "auto" else max(_MIN_HISTORY_STEPS, *seasons)

    def _validate_sizes(self) -> None:
        for name, limit in SIZE_LIMITS.items():
            if (value := getattr(self, name)) != "auto" or name == "horizon":
                check_count(name, value)
                if value > limit:
                    raise ParameterError(f"{format_option(name)} can be at most {limit:,}, got {value:,}")

    def _check_row_count(
        self, series: TimeSeries, columns: list[int], minimum: int, subject: str = "the series"
    ) -> None:
        counts = (~np.isnan(series.values[:, columns])).sum(axis=0)
        if counts.min() < minimum:
            location = f" in column {series.names[columns[counts.argmin()]]}" if len(series.names) > 1 else ""
            raise DataError(
                f"too few rows: {subject} has {counts.min()} with a value{location}, and needs at least {minimum} for "
                f"horizon {self.horizon} and lookback {self.lookback}"
            )

    def _make_fitter(self) -> ForecastFitter:
        builder = RecurrentNetworkBuilder.from_estimator(self)
        return ForecastFitter(
            horizon=int(self.horizon),
            lookback=None if self.lookback == "auto" else int(self.lookback),
            season=None if self.season == "auto" else int(self.season),
            difference=bool(self.difference),
            network_builder=replace(builder, network=FORECAST_CONFIG) if self.network == "auto" else builder,
            trainer=self._make_trainer(),
        )

    def _set_module(self, module: ForecastNetwork) -> None:
        self.module_ = module
        self.lookback_ = self.window_ = module.lookback
        self.target_columns_ = list(module.target_columns)
        self.targets_ = [self.schema_.channels[column] for column in module.target_columns]
        self.n_channels_in_ = len(self.schema_.channels)

    def _align_series(self, series: Any) -> TimeSeries:
        check_is_fitted(self)
        return align_series(as_series(series), self.schema_)

    def _is_training_series(self, series: TimeSeries) -> bool:
        return _compute_digest(series) == self._training_digest

    def _is_fitted_within(self, series: TimeSeries) -> bool:
        """Whether `series` starts or ends with the training series."""
        count = self._training_row_count
        return count <= len(series) and any(map(self._is_training_series, (series[:count], series[-count:])))

    def _make_regular(self, series: TimeSeries, start_row: int) -> RegularSeries:
        """Place `series` on the calendar of its rows before `start_row`."""
        calendar = choose_calendar(series[:start_row], self.target_columns_, self._final_forecast.calendar)
        return RegularSeries.from_series(series, calendar)

    def _compute_forecast(self, history: Any) -> tuple[DatedForecast, FloatArray | None]:
        """Return the forecast after `history`, and its `(time, channels)` values, or None for the training series."""
        check_is_fitted(self)
        if history is None:
            return self._final_forecast, None
        series = self._align_series(history)
        calendar = choose_calendar(series, self.target_columns_, self._final_forecast.calendar)
        values = RegularSeries.from_series(series, calendar).values
        if len(values) < self._min_history_steps:
            raise DataError(f"the history has {len(series)} rows, and the forecast needs {self._min_history_steps}")
        self._check_row_count(series, self.target_columns_, 1, "the history")
        self._check_history_range(values)
        return DatedForecast(calendar, series.times[-1], self.module_.compute_final_forecast(values)), values

    def _check_history_range(self, values: FloatArray) -> None:
        if self.check_range and self._history_range:
            self._history_range.check_history(self.module_, self._intervals, self.schema_.channels, values)

    def _serialize_state(self) -> dict[str, Any]:
        return {
            "forms": [spec.to_json() for spec in self.module_.linear_specs],
            "columns": self.target_columns_,
            "seasons": self.seasons_,
            "trust": self.trust_,
            **self._intervals.to_json(),
            "history_range": self._history_range and self._history_range.to_json(),
            "errors": self.errors_.to_dict(orient="index"),
            "ending": self._final_forecast.to_json(),
            "training": {"rows": self._training_row_count, "digest": self._training_digest},
        }

    def _restore_state(self, description: dict[str, Any], spec: NetworkSpec) -> None:
        linear_specs = [LinearSpec.from_json(entry) for entry in description["forms"]]
        channel_count, history_range = len(self.schema_.channels), description.get("history_range")
        self._validate_sizes()
        check_stored_sizes(description, linear_specs, spec, channel_count)
        self._set_module(ForecastNetwork(spec, list(map(LinearForecast, linear_specs)), description["columns"]))
        self.seasons_, self.trust_ = description["seasons"], description["trust"]
        shape = (self.module_.horizon, len(linear_specs))
        self._intervals = IntervalModel.from_json(description, *shape)
        self._history_range = None if history_range is None else HistoryRange.from_json(history_range, channel_count)
        self.errors_ = pd.DataFrame.from_dict(description["errors"], orient="index").rename_axis("target")
        self._final_forecast = DatedForecast.from_json(description["ending"], shape)
        check_stored_calendar(self._final_forecast.calendar, self.module_.horizon)
        self._training_row_count = description["training"]["rows"]
        self._training_digest = description["training"]["digest"]


def _run_backtest(
    module: ForecastNetwork,
    series: RegularSeries,
    names: Sequence[str],
    start_row: int,
    baseline_seasons: Sequence[int],
    intervals: IntervalModel | None = None,
    coverage: float = 0.9,
) -> pd.DataFrame:
    """Tabulate the forecasts of the rows from `start_row` onward, with bounds if `intervals` is given."""
    rows = np.arange(start_row - 1, len(series.times) - 1)
    history = series.values, series.step_indices[rows]
    cells = {"forecast": module.compute_forecasts(*history)}
    if intervals is not None:
        cells["lower"], cells["upper"] = intervals.compute_bounds(module, cells["forecast"], coverage, history)
    targets = {names[column]: column for column in module.target_columns}
    return tabulate_forecast_errors(series, rows, targets, baseline_seasons, **cells)


def _resolve_start_row(start: Any, row_count: int) -> int:
    is_fraction = isinstance(start, Real) and 0 < float(start) < 1
    row = int(start) if isinstance(start, Integral) else int(float(start) * row_count) if is_fraction else 0
    if not 0 < row < row_count:
        raise ParameterError(
            f"start must be a fraction between 0 and 1, or a row index from 1 to {row_count - 1}; got {start!r}"
        )
    return row


def _compute_digest(series: TimeSeries) -> str:
    return hashlib.sha256(series.values.tobytes()).hexdigest()
