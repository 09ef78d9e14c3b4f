"""Construction of a sorted and validated `TimeSeries`."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from gatewise._utils.formatting import format_count, format_name_list, format_option
from gatewise.data.calendars import format_iso_times
from gatewise.data.inference.plan import ReadPlan
from gatewise.data.preprocessing.log import ReadLog
from gatewise.data.preprocessing.time_index import parse_time_columns, to_time_index
from gatewise.data.series import TimeSeries
from gatewise.data.tables import Table
from gatewise.exceptions import DataError


def build_series(table: Table, plan: ReadPlan) -> TimeSeries:
    """Execute `plan`, whose layout is "series". Drops the rows that have no time, or no value for any target."""
    roles, options, log = plan.roles, plan.options, ReadLog(list(plan.notes))
    columns = {}
    for name in roles.channels:
        try:
            columns[name] = table.numbers(name)
        except DataError as error:
            if not roles.target or name in roles.target or options.channels:
                raise
            log.notes.append(f"Dropped the column {name}: {error}")  # It is only a covariate.
    if not columns:
        raise DataError(f"there is no numeric column among {format_name_list(table.names)}")
    names, values = tuple(columns), np.column_stack(list(columns.values()))
    values[values == options.missing_value] = np.nan
    if not roles.time:
        log.notes.append("The table has no time column; assuming the oldest row is first.")
        return validate_series(TimeSeries(values, names, pd.RangeIndex(len(table)), tuple(log.notes), options))
    times, targets = parse_time_columns(table, roles.time), roles.target or names
    is_empty = np.isnan(values[:, [names.index(name) for name in targets]]).all(axis=1)
    if is_empty.all():
        raise DataError(f"{format_name_list(targets)} has no values")
    log.record_dropped_rows(is_empty.sum(), "with no value")
    log.record_dropped_rows((times.is_missing & ~is_empty).sum(), "with no time")
    mask = ~(is_empty | times.is_missing)
    series = TimeSeries(values[mask], names, to_time_index(times.take(mask)), tuple(log.notes), options)
    return validate_series(sort_series(series, {name: table.to_categorical(name)[mask] for name in roles.unassigned}))


def sort_series(series: TimeSeries, text_columns: Mapping[str, Any]) -> TimeSeries:
    """Sort `series` oldest first and drop duplicate rows.

    Args:
        series: The series, in the order of its source.
        text_columns: The non-numeric columns of the source, to diagnose a table of several series.

    Returns:
        The sorted series. Its times are unique, except for the repeated hour at the end of daylight saving time.

    Raises:
        DataError: A time occurs more than once, with different values.
    """
    rows = np.arange(len(series))
    rows = rows[::-1] if len(rows) and series.times[0] > series.times[-1] else rows
    series = series[rows]
    if not (is_repeated := series.times.duplicated()).any():
        return series[series.times.argsort()]
    for name, column in text_columns.items():
        labels = pd.Series(np.asarray(column)[rows])
        if not pd.MultiIndex.from_arrays([series.times, labels]).has_duplicates:
            raise DataError(
                f"the times repeat because there is a series for each {name} ({format_name_list(labels.unique())}); "
                "keep the rows of one series, or put each series in a separate column"
            )
    if _is_daylight_saving_repeat(series.times, is_repeated):
        return replace(series, notes=(*series.notes, "Kept the hour that repeats at the end of daylight saving time."))
    is_duplicate = pd.DataFrame(series.values).assign(time=series.times).duplicated().to_numpy()
    if (is_conflict := is_repeated & ~is_duplicate).any():
        raise DataError(
            f"the time {format_iso_times(series.times[is_conflict][:1])[0]} appears more than once, with different "
            f"values; keep one row for each time, or select another column with {format_option('time')}"
        )
    note = f"Dropped {format_count(int(is_duplicate.sum()), 'duplicate row')}."
    series = replace(series[~is_duplicate], notes=(*series.notes, note))
    return series[series.times.argsort()]


def validate_series(series: TimeSeries) -> TimeSeries:
    """Return `series`. Raises `DataError` if it is empty or has an infinite value."""
    if not series.values.size:
        raise DataError(f"the series contains no numbers: its shape is {series.values.shape}")
    for row, column in np.argwhere(np.isinf(series.values))[:1]:
        [time] = format_iso_times(series.times[row : row + 1])
        raise DataError(f"column {series.names[column]} is infinite at {time}; mark a missing value as empty or NaN")
    return series


def _is_daylight_saving_repeat(times: pd.Index, is_repeated: NDArray[np.bool_]) -> bool:
    if not isinstance(times, pd.DatetimeIndex) or times.tz is not None:
        return False
    repeats = times[is_repeated]
    is_transition = (repeats.day_of_week == 6) & repeats.hour.isin([1, 2, 3]) & repeats.month.isin([3, 4, 10, 11])
    is_sorted = times[~is_repeated].is_monotonic_increasing
    return bool(is_transition.all() and is_sorted and repeats.floor("h").nunique() == repeats.year.nunique())
