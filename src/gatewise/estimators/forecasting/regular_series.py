"""Placing a series on the regular grid of its calendar."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from gatewise.data.calendars import Calendar, format_iso_times, infer_calendar
from gatewise.data.series import TimeSeries
from gatewise.estimators.forecasting.windows import FloatArray, IndexArray
from gatewise.exceptions import DataError

MAX_STEPS_PER_ROW = 20


@dataclass(frozen=True)
class RegularSeries:
    """A series with one row for every step of its calendar.

    Attributes:
        values: Shape `(steps, channels)`, with NaN at the steps that the source series omits.
        step_indices: The step of each source row, shape `(rows,)`.
        times: The time of each source row.
    """

    values: FloatArray
    step_indices: IndexArray
    times: pd.Index

    @classmethod
    def from_series(cls, series: TimeSeries, calendar: Calendar) -> Self:
        """Insert the steps that `series` omits.

        Args:
            series: The source rows.
            calendar: The rule that its times follow.

        Raises:
            DataError: If there would be more than `MAX_STEPS_PER_ROW` steps per source row.
        """
        step_indices = calendar.to_step_indices(series.times)
        if step_indices[-1] > MAX_STEPS_PER_ROW * len(step_indices):
            row = int(np.diff(step_indices).argmax())
            start, stop = format_iso_times(series.times[row : row + 2])
            raise DataError(
                f"the series is mostly gaps, the longest from {start} to {stop}; correct those times, or use only the "
                "rows on one side of the gap"
            )
        values = np.full((step_indices[-1] + 1, len(series.names)), np.nan)
        values[step_indices] = series.values
        return cls(values, step_indices, series.times)


def find_observed_rows(series: TimeSeries, columns: list[int]) -> IndexArray:
    """Return the indices of the rows with a value in any of `columns`."""
    return np.flatnonzero(~np.isnan(series.values[:, columns]).all(axis=1))


def infer_series_calendar(series: TimeSeries, columns: list[int]) -> Calendar:
    """Infer the calendar of a series.

    Args:
        series: The series.
        columns: The target columns. A weekday on which they are always empty is excluded from the calendar.

    Returns:
        The inferred calendar.
    """
    times, observed_rows = series.times, find_observed_rows(series, columns)
    if isinstance(times, pd.DatetimeIndex):
        row_counts, observed_counts = (np.bincount(t.day_of_week, minlength=7) for t in (times, times[observed_rows]))
        if observed_rows.size and ((row_counts > 7) & (observed_counts == 0)).any():
            times = times[observed_rows]
    return infer_calendar(times)


def choose_calendar(series: TimeSeries, columns: list[int], fitted: Calendar) -> Calendar:
    """Choose the calendar of a new series: `fitted`, unless the series has other days or either has no dates.

    Raises:
        DataError: If the step of `series` differs from that of `fitted`.
    """
    inferred = infer_series_calendar(series, columns)
    if "steps" in (inferred.unit, fitted.unit):
        return inferred
    if len(series) < 8 or not (inferred.is_regular and fitted.is_regular):
        return fitted
    if inferred.unit != fitted.unit or not 0.9 < inferred.step / fitted.step < 1.1:
        raise DataError(f"the series' calendar is '{inferred}', but the forecaster was fitted on '{fitted}'")
    has_fitted_days = pd.DatetimeIndex(series.times).day_of_week.isin(fitted.weekdays).mean() > 0.95
    has_fitted_hours = len(inferred.times_of_day) <= len(fitted.times_of_day)
    return fitted if has_fitted_days and has_fitted_hours and inferred.anchor == fitted.anchor else inferred
