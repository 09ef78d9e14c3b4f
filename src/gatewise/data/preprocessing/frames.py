"""Conversion of a pandas DataFrame to a `TimeSeries`."""

from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from gatewise.data.inference.time_column import UnorderedTimeColumnError, find_time_columns
from gatewise.data.options import ReadOptions
from gatewise.data.preprocessing.series import sort_series, validate_series
from gatewise.data.preprocessing.time_index import parse_time_columns, to_time_index
from gatewise.data.series import TimeSeries
from gatewise.data.tables import Table, TableError
from gatewise.data.tables.raw_table import RawTable
from gatewise.exceptions import DataError


def convert_frame(frame: pd.DataFrame) -> TimeSeries:
    """Return the numeric columns of `frame`, with the times of its index or of a column, oldest first."""
    names = [" ".join(map(str, name)) if isinstance(name, tuple) else str(name) for name in frame.columns]
    frame = frame.set_axis(names, axis=1)
    if not frame.columns.is_unique:
        raise DataError(f"the column {frame.columns[frame.columns.duplicated()][0]} appears more than once")
    frame = frame.infer_objects()
    if isinstance(frame.index, pd.MultiIndex):
        frame = frame.reset_index()
    elif frame.index.dtype.kind not in "Mmiuf" and not isinstance(frame.index, pd.PeriodIndex):
        frame = frame.set_axis(_set_time_index(pd.DataFrame({"Date": frame.index, "row": 0})).index)
    if not isinstance(frame.index, pd.DatetimeIndex | pd.PeriodIndex):
        dates = [name for name, dtype in frame.dtypes.items() if dtype.kind == "M" or isinstance(dtype, pd.PeriodDtype)]
        frame = frame.set_index(dates[0]) if dates else _set_time_index(frame)
    if frame.index.dtype.kind in "iu" and frame.index.name is None:
        # Unless they are evenly spaced, unnamed integers are row labels that remain after a sort, filter or join.
        intervals = np.unique(np.diff(frame.index))
        frame = frame if len(intervals) == 1 and intervals[0] > 0 else frame.reset_index(drop=True)
    times = frame.index.to_timestamp() if isinstance(frame.index, pd.PeriodIndex) else frame.index
    times = times.total_seconds() if isinstance(times, pd.TimedeltaIndex) else times
    if times.hasnans:
        raise DataError(f"row {times.isna().argmax()} has no time")
    numbers = frame.select_dtypes(["number", "bool"])
    series = TimeSeries(numbers.to_numpy(np.float64, na_value=np.nan), tuple(numbers.columns), times)
    return validate_series(sort_series(series, {str(name): frame[name] for name in frame if name not in numbers}))


def _set_time_index(frame: pd.DataFrame) -> pd.DataFrame:
    """Move the time columns of `frame`, if any, to its index. They are detected and parsed as in a file."""
    cells = RawTable([_to_arrow(frame[name]) for name in frame], list(frame.columns), np.arange(len(frame)) + 1)
    table = Table("the DataFrame", cells, ReadOptions())
    try:
        if not (names := find_time_columns(table, table.names, is_series=True)):
            return frame
        times = parse_time_columns(table, names)
        if times.is_missing.any():
            raise DataError(f"row {times.is_missing.argmax()} has no time")
    except DataError as error:
        # The hints of these errors name read options, which do not apply to a DataFrame.
        problem = error.problem if isinstance(error, TableError | UnorderedTimeColumnError) else error
        raise DataError(
            f"{problem}; convert the times with pandas.to_datetime and make them the index, "
            "or rename the column if it contains no times"
        ) from error
    other_names = [name for name in frame if table.find_column(str(name)) not in names]
    return frame[other_names].set_axis(to_time_index(times).rename(names[0]))


def _to_arrow(column: "pd.Series[Any]") -> pa.Array:
    column = column.dt.total_seconds() if column.dtype.kind == "m" else column
    if column.dtype.kind in "iuf":
        return pa.array(column.to_numpy(na_value=np.nan) if column.hasnans else column.to_numpy())
    return pa.array(column.astype("string").fillna("").str.strip().to_numpy(object), pa.string())
