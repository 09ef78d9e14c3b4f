"""Parsing of calendar dates, such as 2024-01-31, 31.01.24, Jan 31, 2024, März 2024 and Q1 2024."""

import re
from contextlib import suppress
from datetime import date
from functools import cache, lru_cache
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from gatewise._utils.formatting import format_option
from gatewise.data.tables.errors import CellError, reject_cells

MIN_YEAR, MAX_YEAR = 1678, 2261
"""The range of years that int64 nanoseconds can represent."""
ELAPSED_DAYS = re.compile(r"(?:([0-9]{1,5}) days?)?")

_LOCALES = ("en", "de", "de_AT", "fr", "es", "it", "pt", "nl", "ru")
# ASCII spellings, and the German abbreviation in Windows, which Babel's data lacks.
_EXTRA_NAMES = {"de": [("maerz", 3), ("mrz", 3)], "fr": [("fevrier", 2), ("aout", 8), ("decembre", 12)]}
_ORDINALS = {"first": "1", "second": "2", "third": "3", "fourth": "4", "i": "1", "ii": "2", "iii": "3", "iv": "4"}
_QUARTER_WORDS = {"q", "qtr", "quarter", "quartal", "trimestre", "t"}
# Every word of every cell is looked up here, so taking these from Babel would load it for every file.
_WEEKDAYS = "monday tuesday wednesday thursday friday saturday sunday montag dienstag mittwoch donnerstag freitag samstag sonntag"  # noqa: E501
_IGNORED_WORDS = {day[:length] for day in _WEEKDAYS.split() for length in (2, 3, None)} | {
    *("st", "nd", "rd", "th", "er", "of", "de", "at", "m", "年", "月", "日")
}
_DATE_AND_HOUR = re.compile(r"(?P<date>.*?)(?:^|[\sT_,-]+)(?P<hour>[0-9]{1,2})")
_AFTER_HOUR = re.compile(
    r"[0-9]{1,2}(?:[:.,][0-9]+)*\s*(?:[ap]\.?m\.?)?\s*[a-z]{0,4}\s*(?:[-+][0-9:]+)?", re.IGNORECASE
)


class DateFields(NamedTuple):
    """The three numbers of a date, and their possible orders. "no year" marks text such as "Jan 10"."""

    numbers: tuple[int, int, int]
    orders: tuple[str, ...] = ("ymd",)


def format_time_hint() -> str:
    """Return the hint of an error about an unparseable date or time."""
    return f"correct the cell, or set {format_option('time_format')} to a format such as '%d/%m/%Y %H:%M'"


def split_hour(head: str) -> tuple[str, int] | None:
    """Split `head`, the text before a time's first colon, into the date text and the hour."""
    match = _DATE_AND_HOUR.fullmatch(head)
    return (match["date"], int(match["hour"])) if match else None


def is_time_text(cell: str) -> bool:
    """Return whether `cell` is a date, a time of day, or both."""
    head, colon, tail = cell.partition(":")
    if not colon:
        return split_date(cell) is not None
    date_and_hour = split_hour(head)
    if date_and_hour is None or not _AFTER_HOUR.fullmatch(tail):
        return False
    return bool(ELAPSED_DAYS.fullmatch(date_and_hour[0]) or split_date(date_and_hour[0]))


@lru_cache(maxsize=2**12)
def split_date(text: str) -> DateFields | None:
    """Split `text` into date fields, or return None if it is not a date. A month, quarter or week gives its first day.

    >>> split_date("Q2 2024"), split_date("01/02/2024").orders
    (DateFields(numbers=(2024, 4, 1), orders=('ymd',)), ('dmy', 'mdy'))
    """
    if not re.fullmatch(r"\w[\w\s,./'-]*", text):
        return None
    tokens = [_ORDINALS.get(token, token) for token in re.findall(r"[0-9]+|[^\W0-9_]+", text.casefold())]
    if len(tokens) == 1 and len(text) == 8 and text.isdecimal():
        tokens = [text[:4], text[4:6], text[6:]]
    digits = [token for token in tokens if token[0] in "0123456789"]
    words = [token for token in tokens if token not in digits and token not in _IGNORED_WORDS]
    # One letter for each number: Y for four digits, n for one or two.
    shape = "".join({1: "n", 2: "n", 4: "Y"}.get(len(token), "?") for token in digits)
    numbers = [int(token[:9]) for token in digits]
    if len(words) > 1 or not all(1000 <= int(token) < 3000 for token in digits if len(token) == 4):
        return None
    allows_month_name = shape in ("Y", "Yn", "nY", "nn") or (shape == "n" and len(digits[0]) == 2)
    if words and allows_month_name and (month := _find_month(words[0])):
        if len(shape) == 1:
            return DateFields((numbers[0], month, 1), ("ymd",) if shape == "Y" else ("ymd", "no year"))
        year, day = numbers if shape == "Yn" else numbers[::-1]
        return DateFields((year, month, day))
    if shape in ("Yn", "nY") or (shape == "nn" and words == ["q"] and len(digits[1]) == 2):
        year, period = numbers if shape == "Yn" else numbers[::-1]
        return _get_period_start(year, period, words[0] if words else "")
    if words or shape not in ("Ynn", "nnY", "nnn") or (shape == "nnn" and len(digits[2]) < 2):
        return None
    # Dot-separated dates do not put the month first.
    year_last = ("dmy",) if "." in text and numbers[1] <= 12 else ("dmy", "mdy")
    year_first = ("ymd",) if shape == "nnn" and len(digits[0]) == 2 else ()
    return DateFields((numbers[0], numbers[1], numbers[2]), ("ymd",) if shape == "Ynn" else year_last + year_first)


def _get_period_start(year: int, period: int, period_name: str) -> DateFields | None:
    """Return the first day of a week, quarter or half-year, or of a month if `period_name` is empty."""
    if period_name in ("w", "week", "kw"):
        with suppress(ValueError):
            return DateFields(date.fromisocalendar(year, period, 1).timetuple()[:3])
    month_count = 3 if period_name in _QUARTER_WORDS else 6 if period_name == "h" else 0 if period_name else 1
    return DateFields((year, month_count * (period - 1) + 1, 1)) if 1 <= month_count * period <= 12 else None


def make_dates(year: NDArray[np.int64], month: NDArray[np.int64], day: NDArray[np.int64]) -> NDArray[np.datetime64]:
    """Combine the fields into dates, with NaT where the day does not exist or the year is out of range."""
    is_valid = (year >= MIN_YEAR) & (year <= MAX_YEAR) & (month <= 12) & (day <= 31)
    fields = pd.DataFrame({"year": np.where(is_valid, year, 2000), "month": month * is_valid, "day": day * is_valid})
    return pd.to_datetime(fields, errors="coerce").to_numpy().astype("M8[D]")


def parse_dates(texts: list[str], day_first: bool | None) -> NDArray[np.datetime64]:
    """Parse a column's distinct date `texts` in one field order. The row of a `CellError` indexes `texts`."""
    results = [split_date(text) for text in texts]
    reject_cells(np.array([result is None for result in results]), "which is not a date", format_time_hint())
    dates = [result for result in results if result]
    numbers = np.array([fields.numbers for fields in dates])
    if len(dates) > 1 and all("no year" in fields.orders for fields in dates):
        year_changes, month_changes, _ = np.count_nonzero(np.diff(numbers, axis=0), axis=0)
        if year_changes >= month_changes:
            raise CellError(0, "whose number could be a day or a year", f"set {format_option('time_format')}")

    orders = ("dmy", "mdy", "ymd") if day_first is None else ("dmy" if day_first else "mdy",)
    parses = {order: _apply_order(numbers, dates, order, is_explicit=day_first is not None) for order in orders}
    valid = {order: days for order, days in parses.items() if not np.isnat(days).any()}
    if not valid:
        closest = min(parses.values(), key=lambda days: np.isnat(days).sum())
        problem = f"which is not a day of the years {MIN_YEAR} to {MAX_YEAR} in the format of the other dates"
        reject_cells(np.isnat(closest), problem, format_time_hint())
    # 15/01/24 could be in 2015. That is unlikely unless it makes the range of the dates smaller.
    if "ymd" in valid and any(np.ptp(valid["ymd"]) >= np.ptp(valid[order]) for order in valid.keys() - {"ymd"}):
        del valid["ymd"]
    return _select_parse(valid)


def _apply_order(
    numbers: NDArray[np.int64], dates: list[DateFields], order: str, is_explicit: bool
) -> NDArray[np.datetime64]:
    """Parse `numbers` in `order`. A date that does not allow `order` uses the first order that it allows."""
    field_indices = {name: [name.index(part) for part in "ymd"] for name in ("ymd", "dmy", "mdy")}
    indices = [
        field_indices[order if order in orders or (is_explicit and "dmy" in orders) else orders[0]]
        for _, orders in dates
    ]
    year, month, day = np.take_along_axis(numbers, np.array(indices), axis=1).T
    return make_dates(_add_century(year), month, day)


def _add_century(years: NDArray[np.int64]) -> NDArray[np.int64]:
    """Expand two-digit years to at most ten years from now. Sorted years may span more than a century."""
    max_year, is_two_digit = date.today().year + 10, years < 100
    unwrapped = np.unwrap(years, period=100).astype(np.int64)
    steps = np.diff(unwrapped)
    if is_two_digit.all() and (np.all(steps >= 0) or np.all(steps <= 0)):
        return unwrapped + (max_year - int(unwrapped.max())) // 100 * 100
    return np.where(is_two_digit, max_year - (max_year - years) % 100, years)


def _select_parse(parses: dict[str, NDArray[np.datetime64]]) -> NDArray[np.datetime64]:
    """Return the dates if all orders agree or exactly one is evenly spaced. Otherwise raise a `CellError`."""
    first, *others = parses.values()
    is_ambiguous = np.any([days != first for days in others], axis=0)
    if not is_ambiguous.any():
        return first
    # The first day of each month for over a year is more likely than twelve days of each January.
    steps = [np.diff(np.unique(days)).astype(int) for days in parses.values()]
    is_regular = [len(step) >= 12 and step.max() <= 1.15 * step.min() for step in steps]
    if sum(is_regular) == 1:
        return list(parses.values())[is_regular.index(True)]
    row = int(is_ambiguous.argmax())
    meanings = " or ".join(dict.fromkeys(f"{days[row].item():%d %B %Y}".lstrip("0") for days in parses.values()))
    hint = f"set {format_option('day_first', True)} or {format_option('day_first', False)}"
    if "ymd" in parses:
        hint += f", or {format_option('time_format')} if the year is first"
    raise CellError(row, f"which could be {meanings}", hint)


def _find_month(word: str) -> int | None:
    """Return the month, from 1 to 12, whose casefolded name or abbreviation is `word`, or None.

    >>> _find_month("märz"), _find_month("sept"), _find_month("jui")
    (3, 9, None)
    """
    if len(word) < 3:
        return None
    return next((months[word] for months in map(_load_months, _LOCALES) if word in months), None)


@cache
def _load_months(locale: str) -> dict[str, int]:
    """Map each month name of `locale`, and its unambiguous prefixes of three and four letters, to its number."""
    from babel import Locale  # Most files have no month names, and loading takes longer than reading them.

    contexts = Locale.parse(locale).months
    names = [
        (name.casefold().rstrip("."), month)
        for context in ("format", "stand-alone")
        for width in ("wide", "abbreviated")
        for month, name in contexts[context][width].items()
    ]
    months: dict[str, set[int]] = {}
    for name, month in names + _EXTRA_NAMES.get(locale, []):
        for spelling in (name, name[:3], name[:4]):
            months.setdefault(spelling, set()).add(month)
    return {spelling: numbers.pop() for spelling, numbers in months.items() if len(numbers) == 1}
