"""`Recordings`: table rows, sorted by recording and time, with their segment boundaries and sampling rate."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from gatewise._utils.formatting import format_count, format_option
from gatewise.data.inference.headers import COUNTER_KEYWORDS, matches_keyword
from gatewise.data.inference.plan import ReadPlan
from gatewise.data.preprocessing.log import ReadLog
from gatewise.data.preprocessing.pipeline import Signal, resolve_source_rate
from gatewise.data.preprocessing.rows import TableRows
from gatewise.data.preprocessing.timestamps import (
    GAP_INTERVAL_FACTOR,
    compute_time_order,
    estimate_sampling_interval,
    find_gaps,
    find_off_rate_segments,
    interpolate_timestamp_outliers,
)


@dataclass(frozen=True)
class Recordings:
    """Rows grouped by recording, oldest first. The arrays have shape `(row_count,)`.

    Attributes:
        rows: The sorted rows.
        ids: The recording of each row, in increasing order.
        break_mask: The rows that start a segment: the first of a recording, and those after a gap or a restart.
        restart_mask: The rows that start a new session of a recording, such as after a clock reset.
    """

    rows: TableRows
    ids: NDArray[np.int64]
    break_mask: NDArray[np.bool_]
    restart_mask: NDArray[np.bool_]

    @property
    def bounds(self) -> NDArray[np.int64]:
        """The first row of each segment, followed by the number of rows."""
        return np.append(np.flatnonzero(self.break_mask), len(self.rows))

    def take_rows(self, rows: NDArray[np.int64]) -> "Recordings":
        """Return the rows at the non-decreasing indices `rows`."""
        masks = (np.diff(np.cumsum(mask)[rows], prepend=0) > 0 for mask in (self.break_mask, self.restart_mask))
        return Recordings(self.rows.take_rows(rows), self.ids[rows], *masks)


def sort_recordings(rows: TableRows, keys: list[str], log: ReadLog) -> Recordings:
    """Group `rows` by the metadata `keys`, sort each group by time, drop duplicate rows and find the gaps."""
    ids = rows.encode_keys(*keys)
    if rows.times is None:
        return _take_sorted_rows(rows, ids, np.argsort(ids, kind="stable"), np.zeros(len(rows), dtype=bool))
    times, outlier_count = interpolate_timestamp_outliers(ids, rows.times)
    if outlier_count:
        log.notes.append(f"Interpolated the outlier timestamps of {format_count(outlier_count, 'row')}.")
        rows = rows.with_metadata(time=times)
    order = compute_time_order(ids, times)
    if restart_count := int(order.restart_mask.sum()):
        log.notes.append(f"The clock restarts {format_count(restart_count, 'time')}; rows were not sorted across that.")
    if order.is_reversed:
        log.notes.append("The newest row came first, so the order was reversed.")
    if order.unordered_count:
        log.notes.append(f"Sorted by time, which decreased at {format_count(order.unordered_count, 'row')}.")
    recordings = _drop_duplicate_rows(_take_sorted_rows(rows, ids, order.rows, order.restart_mask), log)
    gap_mask = find_gaps(recordings.ids, recordings.rows.metadata["time"].to_numpy())
    if gap_count := int(gap_mask.sum()):
        log.gap_count += gap_count
        log.notes.append(f"Found {format_count(gap_count, 'gap')} in time of over {GAP_INTERVAL_FACTOR} median steps.")
    return replace(recordings, break_mask=recordings.break_mask | gap_mask)


def measure_signal(recordings: Recordings, plan: ReadPlan, log: ReadLog) -> Signal:
    """Return the segments of `recordings`, with the sampling rate that their times give or that `plan` states."""
    rows, bounds = recordings.rows, recordings.bounds
    times, interval = rows.times, None
    if times is not None:
        off_rate_mask = find_off_rate_segments(times, bounds)
        is_excluded = (recordings.break_mask | np.repeat(off_rate_mask, np.diff(bounds)))[1:]
        interval = estimate_sampling_interval(np.where(is_excluded, np.nan, np.diff(times)))
        if interval and (unit := 1.0 if rows.has_time_unit else _infer_time_unit(interval, rows.roles.time[0], log)):
            rate = resolve_source_rate(float(f"{1 / (interval * unit):.4g}"), plan, log)
            return Signal(rows.values, bounds, rate, times * unit, off_rate_mask)
    rate = resolve_source_rate(None, plan, log)
    if not rate or plan.options.rate in (None, rate):
        return Signal(rows.values, bounds, rate)
    if times is None or not interval:
        times, interval = np.arange(len(rows), dtype=np.float64), 1.0
    return Signal(rows.values, bounds, rate, times * (1 / (rate * interval)))


def _take_sorted_rows(
    rows: TableRows, ids: NDArray[np.int64], indices: NDArray[np.int64], restart_mask: NDArray[np.bool_]
) -> Recordings:
    ids = ids[indices]
    return Recordings(rows.take_rows(indices), ids, (np.diff(ids, prepend=-1) != 0) | restart_mask, restart_mask)


def _drop_duplicate_rows(recordings: Recordings, log: ReadLog) -> Recordings:
    """Drop rows that a logger wrote twice. Other rows with equal times are distinct readings of a coarse clock."""
    rows = recordings.rows
    is_same_time = (np.diff(rows.metadata["time"].to_numpy()) == 0) & ~recordings.break_mask[1:]
    if not is_same_time.any():
        return recordings
    is_same_value = (rows.values[1:] == rows.values[:-1]).all(axis=1)
    # A sensor at rest also repeats its values, but it does so across timestamps as well.
    if is_same_time.all() or is_same_value[is_same_time].mean() < 0.5 or is_same_value[~is_same_time].mean() > 0.25:
        log.notes.append(f"Kept {format_count(int(is_same_time.sum()), 'row')} with the time of the previous row.")
        return recordings
    is_duplicate = is_same_time & is_same_value
    log.record_dropped_rows(is_duplicate.sum(), "with the time and values of the previous row")
    return recordings.take_rows(np.flatnonzero(np.append(True, ~is_duplicate)))


def _infer_time_unit(interval: float, column: str, log: ReadLog) -> float | None:
    """Return the unit, in seconds, that gives a rate of 1 to 1,000 Hz, or None if `column` numbers the steps."""
    if abs(interval - 1) < 1e-6 or matches_keyword(column, *COUNTER_KEYWORDS):
        return None
    exponent = int(np.clip(np.ceil(np.log10(interval) / 3 - 1e-9), 0, 3))
    unit = ("seconds", "milliseconds", "microseconds", "nanoseconds")[exponent]
    log.notes.append(
        f"Assuming {column} is in {unit}, from its step of {interval:.4g}; override with {format_option('time_unit')}."
    )
    return 1000.0**-exponent
