"""Conversion of the time columns of a table to a pandas index."""

import zoneinfo
from calendar import month_name
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta, timezone, tzinfo

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from gatewise._utils.formatting import format_name_list
from gatewise.data.inference.time_column import are_date_parts
from gatewise.data.names import normalize_column_name
from gatewise.data.preprocessing.rows import to_source_units
from gatewise.data.tables import Table, TimeArray
from gatewise.exceptions import DataError

_MAX_EXAMINED_TRANSITIONS = 200


def parse_time_columns(table: Table, names: Sequence[str]) -> TimeArray:
    """Parse the columns `names`: one column, a date and a time of day, or the parts of a date."""
    if not are_date_parts(names):
        return table.times(*names)
    texts = {
        normalize_column_name(name): pd.Series(table.to_categorical(name)).astype(str).str.lower() for name in names
    }
    parts = {part: pd.to_numeric(text.str.strip("q"), errors="coerce") for part, text in texts.items()}
    months = 3 * parts.pop("quarter", 1) - 2
    if "month" in texts:
        month_numbers = {name[:3].lower(): str(number) for number, name in enumerate(month_name)}
        months = pd.to_numeric(texts["month"].str[:3].replace(month_numbers), errors="coerce")
    dates = pd.to_datetime(pd.DataFrame({"day": 1, **parts, "month": months}), errors="coerce")
    if dates.hasnans:
        line_number = table.line_numbers[dates.isna().argmax()]
        raise DataError(f"{format_name_list(names)} do not form a date on line {line_number}")
    return TimeArray(dates.to_numpy("M8[ns]").view(np.int64), np.zeros(len(dates), bool), has_dates=True)


def to_time_index(times: TimeArray) -> pd.Index:
    """Return `times` as numbers or as dates. Dates with UTC offsets get a time zone."""
    if not times.has_dates:
        index: pd.Index = pd.Index(to_source_units(times))
        return index
    offsets, wall_times = times.utc_offsets, pd.DatetimeIndex(times.wall)
    if offsets is None or not len(times):
        return wall_times
    zone = times.time_zone or _infer_time_zone(times.nanoseconds // 10**9, offsets)
    if zone is None and wall_times.normalize().is_unique:
        return wall_times
    return pd.DatetimeIndex(times.utc, tz=UTC).tz_convert(zone or _make_fixed_zone(offsets[times.utc.argmax()]))


def _make_fixed_zone(offset: int) -> tzinfo:
    return timezone(timedelta(seconds=int(offset)))


def _infer_time_zone(seconds: NDArray[np.int64], offsets: NDArray[np.int64]) -> tzinfo | None:
    """Return a zone with the same transitions as `offsets`, so that a forecast knows the next transition."""
    transitions = np.flatnonzero(np.diff(offsets))[:_MAX_EXAMINED_TRANSITIONS]
    if not len(transitions):
        return _make_fixed_zone(offsets[0])
    rows = (0, -1, *transitions, *transitions + 1)
    observations = [(int(seconds[row]), timedelta(seconds=int(offsets[row]))) for row in rows]
    for zone in map(zoneinfo.ZoneInfo, sorted(zoneinfo.available_timezones())):
        if all(datetime.fromtimestamp(second, zone).utcoffset() == offset for second, offset in observations):
            return zone
    return None
