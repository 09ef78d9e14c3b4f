"""Detection of the time column, for sensor recordings and for series to forecast."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from gatewise._utils.formatting import format_option
from gatewise.data.inference.columns import is_discrete, match_columns
from gatewise.data.inference.headers import STEP_KEYWORDS, TIME_KEYWORDS, matches_keyword
from gatewise.data.names import normalize_column_name
from gatewise.data.tables import Table
from gatewise.exceptions import DataError

_DATE_PARTS = ("year", "quarter", "month", "day", "hour", "minute")
_SERIES_TIME_NAMES = ("date", "datum", "datetime", "timestamp", "year", "jahr", "time", "ds")
_SERIES_STEP_NAMES = ("t", "step", "period", "index", "day", "week", "month")
_MIN_EPOCH_VALUE = 1e8


class UnorderedTimeColumnError(DataError):
    """A column is named like a time, but its values are not ordered like times.

    Attributes:
        problem: The message without the options that resolve it.
    """

    def __init__(self, name: str) -> None:
        self.problem = f"{name} is named like a time column but its values are not monotonic"
        super().__init__(
            f"{self.problem}; select it with {format_option('time')} to sort the rows by it, or set "
            f"{format_option('time', 'none')} if it is a measurement"
        )


def find_time_columns(table: Table, names: Sequence[str], *, is_series: bool = False) -> tuple[str, ...]:
    """Detect the columns that give the time of each row.

    Args:
        table: The table.
        names: The columns that have no other role.
        is_series: Whether the table is one series. Then dates take precedence over numeric times, and step numbers
            must be unique. In recordings, the finer numeric time takes precedence, and times may repeat or restart.

    Returns:
        One column; a date and a time of day; the parts of a date (`is_series` only); or an empty tuple.

    Raises:
        UnorderedTimeColumnError: The only candidates are named like times but are not monotonic.
    """
    datetimes = [name for name in names if table.infer_kind(name) == "time"]
    if is_series and len(datetimes) > 1 and _is_date_and_time_of_day(table, *datetimes[:2]):
        return tuple(datetimes[:2])
    if pair := _find_date_and_time_of_day(table, names, datetimes):
        return pair
    if not is_series:
        return _select_recording_time(table, names, datetimes)
    return tuple(datetimes[:1]) or _select_series_time(table, names)


def are_date_parts(names: Sequence[str]) -> bool:
    """Return whether `names` are a year, a month or quarter, and optionally finer parts of a date."""
    parts = set(map(normalize_column_name, names))
    return "year" in parts and bool(parts & {"month", "quarter"}) and parts <= set(_DATE_PARTS)


def is_epoch_column(table: Table, name: str) -> bool:
    """Return whether the column is named like a time and contains Unix times."""
    if not matches_keyword(name, *TIME_KEYWORDS) or table.infer_kind(name) != "number":
        return False
    try:
        return bool(table.numbers(name).min() > _MIN_EPOCH_VALUE) and table.times(name).has_dates
    except DataError:  # Loading the column as a channel reports the invalid cell.
        return False


def reject_times_with_units(table: Table, names: Sequence[str]) -> None:
    """Raise `DataError` if a text column among `names` is named like a time and has cells such as "0.02 s".

    Dropping that column would hide the gaps and the sampling rate of the recording.
    """
    for name in match_columns(table, names, *TIME_KEYWORDS):
        if table.infer_kind(name) != "text":
            continue
        cells = table.to_categorical(name).categories
        if len(cells) and cells.str.fullmatch(r"-?[0-9]+([.,][0-9]+)? ?(s|sec|ms|us|ns)").all():
            raise DataError(
                f"the times in {name} include a unit, as in {cells[0]!r}; remove it from the cells and set "
                f"{format_option('time_unit')}, or set {format_option('time', 'none')} to assume evenly spaced rows"
            )


def _find_date_and_time_of_day(table: Table, names: Sequence[str], datetimes: Sequence[str]) -> tuple[str, ...]:
    dates, times = list(match_columns(table, datetimes, "date")), list(match_columns(table, datetimes, "time"))
    if dates and times and not table.times(times[0]).has_dates:
        return dates[0], times[0]
    # Under other names, the time of day directly follows a date whose times are all midnight.
    for pair in pairwise(table.names):
        if pair[0] in datetimes and pair[1] in datetimes and _is_midnight_and_time_of_day(table, *pair):
            return pair
    dates += [name for name in match_columns(table, names, "date") if _is_integer_date(table, name)]
    for name in match_columns(table, names if dates else (), "time"):
        if table.parse_hhmmss(name) or (name in datetimes and not table.times(name).has_dates):
            return dates[0], name
    return ()


def _is_date_and_time_of_day(table: Table, date_name: str, time_name: str) -> bool:
    return table.times(date_name).has_dates and not table.times(time_name).has_dates


def _is_midnight_and_time_of_day(table: Table, date_name: str, time_name: str) -> bool:
    try:
        dates = table.times(date_name)
        wall_times = dates.wall[~dates.is_missing]
        is_midnight = dates.has_dates and (wall_times == wall_times.astype("M8[D]")).all()
        return bool(is_midnight) and not table.times(time_name).has_dates
    except DataError:  # Only a column that is used as the time must parse.
        return False


def _is_integer_date(table: Table, name: str) -> bool:
    """Return whether the column has integers of five to eight digits, like YYMMDD and YYYYMMDD."""
    cells = table.to_categorical(name).categories
    return table.infer_kind(name) == "number" and all(cell.isdecimal() and 5 <= len(cell) <= 8 for cell in cells)


def _select_recording_time(table: Table, names: Sequence[str], datetimes: Sequence[str]) -> tuple[str, ...]:
    names = [name for name in names if table.infer_kind(name) not in ("text", "empty")]
    timestamps = [name for name in names if "timestamp" in name.lower()]
    times = [*match_columns(table, names, *TIME_KEYWORDS), *datetimes, *timestamps]
    times += match_columns(table, names, "year")
    times = times or [name for name in names if "time" in name.lower() and _is_time_like(table, name)]
    candidates = times or [name for name in match_columns(table, names, *STEP_KEYWORDS) if is_discrete(table, name)]
    for name in candidates:
        # "T" is often a temperature, and sorting by it would shuffle the recording.
        if (times and not matches_keyword(name, "t")) or _is_time_like(table, name):
            return (name,)
    if candidates:
        raise UnorderedTimeColumnError(candidates[0])
    return ()


def _select_series_time(table: Table, names: Sequence[str]) -> tuple[str, ...]:
    def find_columns(keywords: Sequence[str]) -> list[str]:
        return [name for name in map(table.find_column, keywords) if name and name in names]

    if are_date_parts(parts := find_columns(_DATE_PARTS)):
        return tuple(parts)
    candidates = find_columns((*_SERIES_TIME_NAMES, *_SERIES_STEP_NAMES))
    for name in [*candidates, *match_columns(table, names, *TIME_KEYWORDS)] if len(table.names) > 1 else []:
        # A column such as "Date" must be used or raise. "day" or "t" is used only if it numbers the rows.
        if normalize_column_name(name) in _SERIES_TIME_NAMES:
            if not (_is_time_like(table, name) or table.times(name).has_dates):
                raise UnorderedTimeColumnError(name)
            return (name,)
        if _is_strictly_monotonic(table, name):
            return (name,)
    # "open_time" contains Unix times, but "lap_time" is a measurement.
    counters = [name for name in names if "time" in name.lower() and _is_strictly_monotonic(table, name)]
    return tuple(name for name in counters if table.times(name).has_dates)[:1]


def _is_time_like(table: Table, name: str) -> bool:
    """Return whether the column is mostly monotonic, or numbers the steps from 0 or 1."""
    if table.infer_kind(name) != "number":
        return True
    values = table.numbers(name)
    values = values[~np.isnan(values)]
    minority_count, majority_count = sorted(np.count_nonzero(np.diff(values) * sign > 0) for sign in (1, -1))
    if 4 * minority_count <= majority_count:
        return True
    distinct = np.unique(values)
    return len(distinct) > 2 and distinct[0] in (0, 1) and bool(np.allclose(np.diff(distinct, 2), 0))


def _is_strictly_monotonic(table: Table, name: str) -> bool:
    if table.infer_kind(name) != "number":
        return False
    values = table.numbers(name)
    return bool((values[1:] > values[:-1]).all() or (values[1:] < values[:-1]).all()) and not np.isnan(values).any()
