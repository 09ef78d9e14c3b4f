"""Conversion of plain numbers to times: elapsed time, Unix time, years, 20240131 and Excel's serial dates."""

import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from gatewise._utils.formatting import format_option
from gatewise.data.table_options import NANOSECONDS_PER_UNIT
from gatewise.data.tables.arrays import Cells, is_text, try_cast
from gatewise.data.tables.dates import MAX_YEAR, MIN_YEAR, make_dates
from gatewise.data.tables.errors import reject_cells
from gatewise.data.tables.times import NANOSECONDS_PER_SECOND, TimeArray

_UNIT_PATTERNS = {
    "ns": "ns|nanos|nanosec(ond)?s?",
    "us": "us|\N{GREEK SMALL LETTER MU}s|usecs?|micros|microsec(ond)?s?",
    "ms": "ms|msecs?|millis|millisec(ond)?s?",
    "s": "s|secs?|seconds?|sekunden?",
    "min": "mins?|minutes?",
    "h": "h|hrs?|hours?",
}
_DATE_NAME = re.compile("date|datum|fecha|year|jahr|epoch|unix|utc", re.IGNORECASE)
_COUNTER_NAME = re.compile("frame|sample|step|tick", re.IGNORECASE)
_EXCEL_DAY_OF_1970, _MILLISECONDS_PER_DAY = 25_569, 86_400_000
_MAX_INT64 = 9.2e18
_UNIX_UNITS = ("s", "ms", "us", "ns")
# Nanoseconds from 1970 to 1980, and to 2040.
_MIN_UNIX_TIME, _MAX_UNIX_TIME = 3.2e17, 2.2e18


def find_unit_in_name(name: str) -> str | None:
    """Return the time unit that the column name `name` states, or None.

    >>> [find_unit_in_name(name) for name in ("Time (s)", "timestampMs", "seconds_elapsed", "timestamps")]
    ['s', 'ms', 's', None]
    """
    words = re.findall(r"[^\W\d_]+", re.sub("(?<=[a-z]{2})(?=[A-Z])", " ", name).casefold())
    return next(
        (unit for unit, pattern in _UNIT_PATTERNS.items() for word in words if re.fullmatch(pattern, word)), None
    )


def parse_numeric_times(cells: Cells, values: NDArray[np.float64], name: str, unit: str | None) -> TimeArray:
    """Convert a column of numbers to times.

    Args:
        cells: The numbers without rounding, as stored or as canonical text.
        values: The same numbers as floats, NaN where missing.
        name: The column's name, followed by its unit from the header.
        unit: A key of `NANOSECONDS_PER_UNIT`, or None to infer it from `name` and the values.
    """
    is_missing = np.isnan(values)
    reject_cells(np.abs(values) > _MAX_INT64, "which is too large for a time", "correct or empty the cell")
    integers, fractions = _split_fractions(cells, np.where(is_missing, 0, values))
    observed = values[~is_missing]
    if not len(observed):
        return TimeArray(integers, is_missing, has_dates=False, has_known_unit=False)
    unit, magnitude = unit or find_unit_in_name(name), float(np.abs(observed).max())
    is_counter = unit is None and _COUNTER_NAME.search(name) and not fractions.any()
    if is_counter and magnitude * NANOSECONDS_PER_SECOND < _MAX_INT64:
        return TimeArray(integers * NANOSECONDS_PER_SECOND, is_missing, has_dates=False, has_known_unit=False)
    if (scales := _find_mixed_unix_scales(values)) is not None:
        return TimeArray(integers * scales + np.rint(fractions * scales).astype(np.int64), is_missing, has_dates=True)
    has_date_name = bool(_DATE_NAME.search(name))
    dates = None if unit else _parse_numeric_dates(integers[~is_missing], fractions[~is_missing], has_date_name)
    if dates is not None:
        nanoseconds = np.zeros(len(values), np.int64)
        nanoseconds[~is_missing] = dates.astype("M8[ns]").view(np.int64)
        return TimeArray(nanoseconds, is_missing, has_dates=True)

    steps = np.abs(np.diff(observed[:100_000]))
    step = float(np.median(steps[steps > 0])) if steps.any() else 1.0
    median = float(np.median(observed[:: len(observed) // 1000 + 1]))
    unit = unit or _infer_unix_unit(integers[~is_missing], median, step, has_date_name)
    unit = unit or ("s" if step < 0.999 else None)
    max_scale = next(10**power for power in range(9, -1, -1) if magnitude * 10**power <= _MAX_INT64)
    scale = NANOSECONDS_PER_UNIT[unit] if unit else max_scale
    hint = f"set {format_option('time_unit')}"
    reject_cells(np.abs(values) * scale > _MAX_INT64, f"which is too large for a time in {unit}", hint)
    nanoseconds = integers * scale + np.rint(fractions * scale).astype(np.int64)
    return TimeArray(nanoseconds, is_missing, bool(unit) and median * scale > 3e17, bool(unit), scale)


def parse_hhmmss(values: NDArray[np.float64]) -> TimeArray | None:
    """Return times of day from HHMMSS integers, or None if any of `values` is not one."""
    if not ((values >= 0) & (values < 240_000) & (np.floor(values) == values)).all():
        return None
    hours, minutes, seconds = (values.astype(np.int64) // 10**power % 100 for power in (4, 2, 0))
    # Small numbers are more likely elapsed time than the first hour of a day.
    if max(minutes.max(), seconds.max()) > 59 or (values.any() and not hours.any()):
        return None
    nanoseconds = (hours * 3600 + minutes * 60 + seconds) * NANOSECONDS_PER_SECOND
    return TimeArray(nanoseconds, np.zeros(len(values), bool), has_dates=False)


def _find_mixed_unix_scales(values: NDArray[np.float64]) -> NDArray[np.int64] | None:
    """Return each row's nanoseconds per unit, if the rows are Unix times whose unit changes. 0 for a missing row."""
    if not np.nanmax(values) > 100 * np.nanmin(values) > 0:
        return None
    scales = np.zeros(len(values), np.int64)
    for unit in _UNIX_UNITS:
        nanoseconds = values * NANOSECONDS_PER_UNIT[unit]
        scales[(nanoseconds > _MIN_UNIX_TIME) & (nanoseconds < _MAX_UNIX_TIME)] = NANOSECONDS_PER_UNIT[unit]
    return scales if ((scales > 0) | np.isnan(values)).all() else None


def _split_fractions(cells: Cells, values: NDArray[np.float64]) -> tuple[NDArray[np.int64], NDArray[np.float64]]:
    """Return the integer and fractional parts. One float would round a current Unix time to 0.25 microseconds."""
    if np.abs(values).max(initial=0) > 1e6:
        if (integers := try_cast(cells, pa.int64())) is not None:
            return np.asarray(integers.fill_null(0)), np.zeros(len(values))
        text = (cells if is_text(cells) else cells.cast(pa.string())).fill_null("0")
        integers = try_cast(pc.list_element(pc.split_pattern(text, ".", max_splits=1), 0), pa.int64())
        if integers is not None and np.abs(np.asarray(integers) - values).max() <= 1 + np.spacing(np.abs(values).max()):
            fractions = pc.binary_join_element_wise("0", pc.ascii_ltrim(text, "-0123456789"), "")
            return np.asarray(integers), np.copysign(np.asarray(fractions.cast(pa.float64())), values)
    return np.trunc(values).astype(np.int64), values - np.trunc(values)


def _parse_numeric_dates(
    integers: NDArray[np.int64], fractions: NDArray[np.float64], has_date_name: bool
) -> NDArray[np.datetime64] | None:
    """Return dates if the numbers are all years, all Excel serial dates or all prefixes of YYYYmmddHHMMSS."""
    minimum, maximum = int(integers.min()), int(integers.max())
    # Years are consecutive, unlike the milliseconds from 1700 to 2200 of a short recording.
    if minimum >= MIN_YEAR and maximum <= MAX_YEAR and (has_date_name or maximum - minimum < len(integers) * 2):
        twelfths, hundredths = np.rint(fractions * 12), np.rint(fractions * 100)
        if _is_integral(fractions * 12, 0.05):
            return np.asarray(((integers - 1970) * 12 + twelfths.astype(np.int64)).astype("M8[M]"))
        if hundredths.min() >= 1 and hundredths.max() <= 12:
            return np.asarray(((integers - 1970) * 12 + hundredths.astype(np.int64) - 1).astype("M8[M]"))
    # Whole milliseconds as fractions of a day have more decimals than any log in seconds has.
    is_day_fraction = not _is_integral(fractions * 1e6, 0.01) and _is_integral(fractions * _MILLISECONDS_PER_DAY, 0.01)
    if (has_date_name or is_day_fraction) and minimum >= 10_000 and maximum < 80_000:
        milliseconds = np.rint(fractions * _MILLISECONDS_PER_DAY).astype(np.int64)
        return np.asarray(((integers - _EXCEL_DAY_OF_1970) * _MILLISECONDS_PER_DAY + milliseconds).astype("M8[ms]"))
    digit_count = len(str(maximum))
    has_year = digit_count in (6, 8, 10, 12, 14) and 1800 <= minimum // 10 ** (digit_count - 4) < 2100
    if fractions.any() or not has_year:
        return None
    # Six digits are a year and a month, and get day 1.
    padded = integers * 10 ** (14 - digit_count) + (10**6 if digit_count == 6 else 0)
    month, day, hour, minute, second = (padded // 10**power % 100 for power in (8, 6, 4, 2, 0))
    days = make_dates(padded // 10**10, month, day)
    if np.isnat(days).any() or hour.max() > 24 or max(minute.max(), second.max()) > 59:
        return None
    return np.asarray(days + (hour * 3600 + minute * 60 + second).astype("m8[s]"))


def _is_integral(values: NDArray[np.float64], tolerance: float) -> bool:
    return bool(np.abs(values - np.rint(values)).max() < tolerance)


def _infer_unix_unit(integers: NDArray[np.int64], median: float, step: float, has_date_name: bool) -> str | None:
    """Return the unit in which the numbers are Unix times from 1980 to 2040, or None.

    By magnitude alone, half an hour of uptime in nanoseconds is a Unix time in milliseconds. So in that unit `step`
    must also be plausible for a sensor or a calendar.
    """
    minute, hour = NANOSECONDS_PER_UNIT["min"], NANOSECONDS_PER_UNIT["h"]
    for unit in _UNIX_UNITS:
        scale = NANOSECONDS_PER_UNIT[unit]
        if _MIN_UNIX_TIME < median * scale < _MAX_UNIX_TIME:
            is_calendar_step = not np.any(integers % (minute // scale)) or step * scale % hour == 0
            is_sensor_step = step * scale <= (2 * NANOSECONDS_PER_SECOND if unit == "us" else hour)
            return unit if has_date_name or unit == "ns" or is_sensor_step or is_calendar_step else None
    return None
