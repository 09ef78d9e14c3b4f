"""Conversion of date and time text, and of Arrow's temporal types, to a `TimeArray`.

A million timestamps have few distinct dates, hours and zones. So each is split at its first colon. The distinct heads
("31/01/2024 10") and suffixes ("PM -05:00") are parsed once each, and Arrow parses the minutes and seconds in between.
"""

import re
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from gatewise._utils.formatting import format_option
from gatewise.data.table_options import NANOSECONDS_PER_UNIT
from gatewise.data.tables.arrays import Cells, encode_cells, match_cells, to_mask, try_cast
from gatewise.data.tables.dates import ELAPSED_DAYS, MAX_YEAR, MIN_YEAR, format_time_hint, parse_dates, split_hour
from gatewise.data.tables.errors import CellError, reject_cells
from gatewise.data.tables.times import NANOSECONDS_PER_DAY, NANOSECONDS_PER_SECOND, TimeArray
from gatewise.exceptions import ParameterError

_MINUTES_AND_SECONDS = "[0-9]{1,5}:[0-5][0-9][.,][0-9]+"
_ZONE_HOURS = {"Z": 0, "UTC": 0, "GMT": 0, "BST": 1, "CET": 1, "CEST": 2, "MEZ": 1, "MESZ": 2, "EET": 2, "EEST": 3}
_ZONE_HOURS |= {"EST": -5, "EDT": -4, "CST": -6, "CDT": -5, "MST": -7, "MDT": -6, "PST": -8, "PDT": -7, "JST": 9}
_SUFFIX = re.compile(
    rf"\s*(?:(?P<meridiem>[AP])\.?M\.?)?\s*(?P<zone>{'|'.join(_ZONE_HOURS)})?"
    r"\s*(?:(?P<sign>[-+])(?P<hours>[01]?[0-9]):?(?P<minutes>[0-5][0-9])?)?"
)


def convert_arrow_times(cells: Cells) -> TimeArray:
    """Convert an Arrow column of timestamps, dates, times of day or durations."""
    is_missing = to_mask(cells.is_null())
    if pa.types.is_time(cells.type):
        elapsed = np.zeros(len(cells), np.int64)
        elapsed[~is_missing] = _unwrap_times(_to_integers(cells.drop_null().cast(pa.time64("ns"))), NANOSECONDS_PER_DAY)
        return TimeArray(elapsed, is_missing, has_dates=False)
    has_dates, zone = not pa.types.is_duration(cells.type), getattr(cells.type, "tz", None)
    converted = try_cast(cells, pa.timestamp("ns", zone) if has_dates else pa.duration("ns"))
    if converted is None:
        raise CellError(pc.index(cells, pc.max(cells)).as_py(), f"which is outside the years {MIN_YEAR} to {MAX_YEAR}")
    nanoseconds = _to_integers(converted)
    offsets = (_to_integers(pc.local_timestamp(converted)) - nanoseconds) // NANOSECONDS_PER_SECOND if zone else None
    return TimeArray(nanoseconds, is_missing, has_dates, utc_offsets=offsets, time_zone=zone)


def parse_formatted_times(cells: Cells, time_format: str) -> TimeArray:
    """Parse text, in which missing cells are null, with the `strptime` format `time_format`."""
    texts, codes = encode_cells(cells)
    has_offsets, option = "%z" in time_format, format_option("time_format", time_format)
    try:
        parsed = pd.to_datetime(texts, format=time_format, errors="coerce", utc=has_offsets)
        with _map_error_rows(codes):
            reject_cells(np.asarray(parsed.isna()), f"which does not match {option}")
        wall = (
            pd.to_datetime(texts, format=time_format.replace("%z", "").strip(), exact=False) if has_offsets else parsed
        )
    except (ValueError, re.error) as error:
        raise ParameterError(f"{option} is not a strptime format: {error}") from None
    offsets = np.asarray((wall - parsed.tz_localize(None)).total_seconds(), np.int64)[codes] if has_offsets else None
    times = convert_arrow_times(pa.array(parsed.tz_localize(None)).take(pa.array(codes, mask=codes < 0)))
    if re.search("%[yYGcx]", time_format):
        return TimeArray(times.nanoseconds, times.is_missing, has_dates=True, utc_offsets=offsets)
    elapsed = np.where(times.is_missing, 0, times.nanoseconds - pd.Timestamp("1900").value)
    return TimeArray(elapsed, times.is_missing, has_dates=False)


def parse_text_times(cells: Cells, day_first: bool | None) -> TimeArray:
    """Parse text, in which missing cells are null, and infer its format."""
    if (iso_times := try_cast(cells, pa.timestamp("ns"))) is not None:
        return convert_arrow_times(iso_times)
    is_missing = to_mask(cells.is_null())
    rows = np.flatnonzero(~is_missing)
    try:
        wall, offsets, has_dates = _parse_wall_times(cells.drop_null(), day_first)
    except CellError as error:
        error.row = int(rows[error.row])
        raise
    nanoseconds, all_offsets = np.zeros((2, len(cells)), np.int64)
    nanoseconds[rows] = wall if offsets is None else wall - offsets * NANOSECONDS_PER_SECOND
    all_offsets[rows] = 0 if offsets is None else offsets
    return TimeArray(nanoseconds, is_missing, has_dates, utc_offsets=None if offsets is None else all_offsets)


def _parse_wall_times(cells: Cells, day_first: bool | None) -> tuple[NDArray[np.int64], NDArray[np.int64] | None, bool]:
    """Return the wall-clock times in nanoseconds, the UTC offsets in seconds, and whether there are dates."""
    if match_cells(cells[:1], _MINUTES_AND_SECONDS).all() and match_cells(cells, _MINUTES_AND_SECONDS).all():
        return _parse_minutes_and_seconds(cells), None, False
    if pc.greater_equal(pc.find_substring(cells, ":"), 0).false_count:
        cells = pc.replace_substring_regex(cells, r"^([^:]+ \d{1,2})[- ]?([AP]M)$", r"\1:00 \2")
        has_colon = pc.greater_equal(pc.find_substring(cells, ":"), 0)
        cells = pc.if_else(has_colon, cells, pc.binary_join_element_wise(cells, " 0:00", ""))
    parts = pc.split_pattern(cells, ":", max_splits=1)
    heads, head_codes = encode_cells(pc.list_element(parts, 0))
    tails = pc.list_element(parts, 1)
    suffixes, suffix_codes = encode_cells(pc.ascii_ltrim(tails, "0123456789:.,"))

    with _map_error_rows(head_codes):
        days, hours, has_dates = _parse_heads(heads, day_first)
    with _map_error_rows(suffix_codes):
        meridiems, offsets = _parse_suffixes(suffixes)
    hours, meridiems = hours[head_codes], meridiems[suffix_codes]
    _reject_invalid_times((hours > 24) & has_dates)
    hours = np.where(meridiems < 0, hours, hours % 12 + 12 * meridiems)
    within_hour = _parse_tails(tails, np.array([*map(len, suffixes)])[suffix_codes])
    wall = days[head_codes] + hours * NANOSECONDS_PER_UNIT["h"] + within_hour
    if not has_dates and not days.any():
        wall = _unwrap_times(wall, NANOSECONDS_PER_DAY)
    return wall, None if offsets is None else offsets[suffix_codes], has_dates


def _parse_minutes_and_seconds(cells: Cells) -> NDArray[np.int64]:
    """Parse MM:SS.f to nanoseconds. It is also Excel's display format for a time with fractional seconds."""
    parts = pc.split_pattern(pc.replace_substring(cells, ",", "."), ":")
    minutes, seconds = (np.asarray(pc.list_element(parts, index).cast(pa.float64())) for index in (0, 1))
    nanoseconds = np.rint((minutes * 60 + seconds) * NANOSECONDS_PER_SECOND).astype(np.int64)
    return _unwrap_times(nanoseconds, NANOSECONDS_PER_UNIT["h"])


def _parse_heads(heads: list[str], day_first: bool | None) -> tuple[NDArray[np.int64], NDArray[np.int64], bool]:
    """Return each head's day in nanoseconds and its hour, and whether the days are dates."""
    pairs = [split_hour(head) for head in heads]
    _reject_invalid_times(np.array([pair is None for pair in pairs]))
    texts, codes = encode_cells(pa.array([pair[0] for pair in pairs if pair]))
    hours = np.array([pair[1] for pair in pairs if pair])
    matches = [match for text in texts if (match := ELAPSED_DAYS.fullmatch(text))]
    if len(matches) == len(texts):
        return np.array([int(match[1] or 0) * NANOSECONDS_PER_DAY for match in matches])[codes], hours, False
    with _map_error_rows(codes):
        return parse_dates(texts, day_first).astype("M8[ns]").view(np.int64)[codes], hours, True


def _parse_suffixes(suffixes: list[str]) -> tuple[NDArray[np.int64], NDArray[np.int64] | None]:
    """Return each suffix's meridiem (0 for AM, 1 for PM, -1 for none) and its UTC offset in seconds."""
    results = [_SUFFIX.fullmatch(suffix.upper()) for suffix in suffixes]
    _reject_invalid_times(np.array([match is None for match in results]))
    matches = [match for match in results if match]
    meridiems = np.array(["AP".find(match["meridiem"] or "?") for match in matches])
    has_offset = np.array([bool(match["zone"] or match["sign"]) for match in matches])
    if not has_offset.any():
        return meridiems, None
    reject_cells(~has_offset, "which has no offset from UTC, while other times have one", "use one format for all")
    minutes = [
        (int(match["hours"]) * 60 + int(match["minutes"] or 0)) * int(match["sign"] + "1")
        if match["sign"]
        else _ZONE_HOURS[match["zone"]] * 60
        for match in matches
    ]
    return meridiems, np.array(minutes) * 60


def _parse_tails(tails: Cells, suffix_lengths: NDArray[np.int64]) -> NDArray[np.int64]:
    """Remove each tail's suffix, and parse the minutes and seconds that remain, such as "15:30.25", to nanoseconds."""
    texts = tails
    for length in map(int, np.flatnonzero(np.bincount(suffix_lengths))):
        if length:
            sliced = pc.binary_slice(tails.view("binary"), 0, -length).view("string")
            texts = pc.if_else(suffix_lengths == length, sliced, texts)

    def try_parse(texts: Cells) -> Cells | None:
        return try_cast(pc.binary_join_element_wise("1970-01-01T00:", texts, ""), pa.timestamp("ns"))

    if (parsed := try_parse(texts)) is None:
        # Replace a colon or comma before the fraction with a point, and zero-pad the minutes and seconds.
        texts = pc.replace_substring_regex(texts, r"^(\d+:\d+)[:,]", r"\1.")
        for _ in "minutes", "seconds":
            texts = pc.replace_substring_regex(texts, r"(^|:)(\d)([:.]|$)", r"\10\2\3")
        _reject_invalid_times(~match_cells(texts, r"[0-5]\d(:[0-5]\d(\.\d{1,9})?)?"))
        parsed = try_parse(texts)
    return _to_integers(parsed)


def _unwrap_times(times: NDArray[np.int64], period: int) -> NDArray[np.int64]:
    """Add `period` at each wraparound, such as midnight, which shows as a jump of nearly `period`."""
    steps = np.diff(times, prepend=times[:1])
    is_wraparound = (np.abs(steps) >= period * 23 // 24) & (times.max(initial=0) < period)
    return np.asarray(times - np.cumsum(np.sign(steps) * is_wraparound) * period)


def _to_integers(cells: Cells) -> NDArray[np.int64]:
    return np.asarray(cells.cast(pa.int64()).fill_null(0))


def _reject_invalid_times(is_invalid: NDArray[np.bool_]) -> None:
    reject_cells(is_invalid, "which is not a time", format_time_hint())


@contextmanager
def _map_error_rows(codes: NDArray[np.int32]) -> Iterator[None]:
    """Change the row of a `CellError` from the index of a distinct value to the first row that has that code."""
    try:
        yield
    except CellError as error:
        error.row = int((codes == error.row).argmax())
        raise
