"""Reading files, arrays and pandas objects as a `TimeSeries`."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from gatewise._utils.files import StrPath
from gatewise._utils.formatting import format_count
from gatewise.data.dataset import Dataset
from gatewise.data.inference.schema_planner import create_planner
from gatewise.data.inference.schema_table_planner import create_table_planner
from gatewise.data.preprocessing.frames import convert_frame
from gatewise.data.preprocessing.series import build_series, validate_series
from gatewise.data.readers.errors import add_error_context
from gatewise.data.readers.registry import find_reader
from gatewise.data.reading import read
from gatewise.data.schema import Schema, make_index_names
from gatewise.data.series import TimeSeries
from gatewise.data.tables import read_table
from gatewise.exceptions import DataError


def read_series(path: StrPath, *, like: Schema | None = None, **options: Any) -> TimeSeries:
    """Read a file as one series, with or without a time column.

    The year and the month or quarter may be separate columns. Without times, the rows are numbered from 0 and all
    are kept. Any registered table format is accepted.

    Args:
        path: A table, or a file of another format that contains one sample.
        like: The schema of a fitted model, whose options and channels to use.
        **options: The fields of `ReadOptions`.

    Returns:
        The series, oldest row first.

    Raises:
        InputError: The file is unreadable or is not one series, or an option is invalid. The message names the file.
    """
    source = Path(path).expanduser()
    with add_error_context(source):
        # The data section of an ARFF file that contains a series is a table with one row per step.
        if ".arff" in source.name.lower() or not find_reader(source):
            planner = create_table_planner(create_planner(options, like))
            table = read_table(source, planner.options)
            series = build_series(table, planner.plan_series(table))
            return align_series(series, like) if like else series
    return as_series(read(source, like=like, **options))


def as_series(data: Any) -> TimeSeries:
    """Convert `data` to a validated series.

    Args:
        data: An array of shape `(time,)` or `(time, channels)`, a pandas Series or DataFrame, a `Dataset` of one
            sample, or a `TimeSeries`. The times of a DataFrame are its index, or a column that is detected and
            parsed as in a file.

    Returns:
        The series, oldest row first.

    Raises:
        DataError: `data` is not one series of finite or missing numbers.

    Examples:
        >>> as_series(pd.DataFrame({"step": [2, 1], "sales": [5, 3]})).values.tolist()
        [[3.0], [5.0]]
    """
    if isinstance(data, Dataset):
        if data.series is None and len(data) > 1:
            raise DataError(f"a forecast needs one series, but the data contains {format_count(len(data), 'sample')}")
        series = data.series or TimeSeries(np.asarray(data.X[0], float), data.channels, pd.RangeIndex(data.lengths[0]))
        return replace(series, options=data.options)
    if isinstance(data, TimeSeries):
        return data
    if isinstance(data, pd.Series | pd.DataFrame):
        return convert_frame(pd.DataFrame(data))
    try:
        values = np.ma.filled(np.ma.asarray(data, dtype=np.float64), np.nan)
    except (TypeError, ValueError) as error:
        raise DataError("a series must be an array of numbers, a pandas object or a Dataset") from error
    if values.ndim not in (1, 2):
        raise DataError(f"a series must be (time,) or (time, channels), got shape {values.shape}")
    values = values[:, None] if values.ndim == 1 else values
    return validate_series(TimeSeries(values, make_index_names(values.shape[1]), pd.RangeIndex(len(values))))


def align_series(series: TimeSeries, schema: Schema) -> TimeSeries:
    """Return `series` with the channels of `schema` in their order, matched by name if both have names."""
    indices = schema.align(Dataset(np.arange(len(series.names))[None, None], channels=series.names)).X[0, 0]
    return replace(series, values=series.values[:, indices], names=schema.channels)
