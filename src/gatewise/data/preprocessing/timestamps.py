"""Analysis of the timestamps of recordings: order, outliers, gaps and sampling interval.

The functions take all recordings concatenated, so many short recordings cost no more than one long recording.
`recording_ids` and `times` have shape `(row_count,)`.
"""

from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

GAP_INTERVAL_FACTOR = 4
"""An interval of more than this many median intervals is a gap."""

type Floats = NDArray[np.float64]
type Integers = NDArray[np.int64]
type Mask = NDArray[np.bool_]

# A recording is shuffled if more than this fraction of its intervals oppose its dominant direction.
_SHUFFLED_FRACTION = 0.35
_BLOCK_SIZE = 32


class TimeOrder(NamedTuple):
    """The order of rows by recording, and by time within each recording.

    Attributes:
        rows: The sorting permutation.
        restart_mask: For each sorted row, whether the clock was reset before it, to times that already occurred.
        is_reversed: Whether any recording had its newest row first.
        unordered_count: The number of rows at which the time decreased without a restart.
    """

    rows: Integers
    restart_mask: Mask
    is_reversed: bool
    unordered_count: int


def compute_time_order(recording_ids: Integers, times: Floats) -> TimeOrder:
    """Sort each recording by time, except across a clock restart, where sorting would interleave two sessions.

    Examples:
        >>> compute_time_order(np.zeros(12, int), np.array([0, 1, 3, 2, 4, 5, 6, 0, 1, 2, 3, 4.0])).rows
        array([ 0,  1,  3,  2,  4,  5,  6,  7,  8,  9, 10, 11])
    """
    rows = np.argsort(recording_ids, kind="stable")
    ids = recording_ids[rows]
    is_same_recording, sizes = np.diff(ids) == 0, np.bincount(ids)

    def compute_intervals(order: Integers) -> Floats:
        return np.where(is_same_recording, np.diff(times[order]), np.nan)

    def count_per_recording(mask: Mask) -> Floats:
        return np.bincount(ids[1:], mask, len(sizes)).astype(np.float64)

    intervals = compute_intervals(rows)
    decreases, increases = count_per_recording(intervals < 0), count_per_recording(intervals > 0)
    if not decreases.any():
        return TimeOrder(rows, np.zeros(len(rows), dtype=bool), False, 0)
    minorities, totals = np.minimum(decreases, increases), decreases + increases
    is_shuffled = (minorities > _SHUFFLED_FRACTION * totals) | (minorities.sum() > _SHUFFLED_FRACTION * totals.sum())
    is_reversed = np.where(decreases == increases, decreases.sum() > increases.sum(), decreases > increases)
    indices = np.arange(len(rows))
    rows = rows[np.where(is_reversed[ids], (2 * np.cumsum(sizes) - sizes - 1)[ids] - indices, indices)]

    intervals = compute_intervals(rows)
    medians = _compute_median_intervals(np.abs(intervals), ids[1:])
    is_jump = (intervals < -1.5 * medians) & ~is_shuffled[ids[1:]]
    session_order = rows[np.lexsort((times[rows], np.cumsum(np.r_[False, is_jump | ~is_same_recording])))]
    time_order = rows[np.lexsort((times[rows], ids))] if is_jump.any() else session_order
    # Sorting moves late rows into the gaps that they left, but makes the rows of two overlapping sessions collide.
    collisions = count_per_recording(compute_intervals(time_order) < 0.6 * medians)
    collisions -= count_per_recording((compute_intervals(session_order) < 0.6 * medians) & ~is_jump)
    has_restarts = (collisions > count_per_recording(is_jump) / 2)[ids]
    restart_mask = np.r_[False, is_jump] & has_restarts
    return TimeOrder(
        np.where(has_restarts, session_order, time_order),
        restart_mask,
        bool((is_reversed & ~is_shuffled & (decreases > 0)).any()),
        int((intervals < 0).sum() - restart_mask.sum()),
    )


def interpolate_timestamp_outliers(recording_ids: Integers, times: Floats) -> tuple[Floats, int]:
    """Replace each isolated outlier, such as a 0, with the mean of its neighbors. Returns the times and the count.

    Examples:
        >>> times = np.array([5, 6, 7, 0, 9, 10, 11, 12, 13, 14, 15, 16.0])
        >>> interpolate_timestamp_outliers(np.zeros(12, int), times)[0][:5]
        array([5., 6., 7., 8., 9.])
    """
    rows = np.argsort(recording_ids, kind="stable")
    ids, grouped_times = recording_ids[rows], times[rows]
    intervals = np.where(np.diff(ids) == 0, np.diff(grouped_times), np.nan)
    is_reversal = intervals[:-1] * intervals[1:] < 0
    if not is_reversal.any() or is_reversal.mean() > _SHUFFLED_FRACTION:
        return times, 0
    medians = _compute_median_intervals(np.abs(intervals), ids[1:])[1:]
    neighbor_spans = np.abs(intervals[:-1] + intervals[1:]) / medians
    is_distant = np.minimum(np.abs(intervals[:-1]), np.abs(intervals[1:])) > 1.5 * medians
    # A row whose time fills a gap elsewhere arrived late, and is not an outlier.
    time_order = np.lexsort((grouped_times, ids))
    sorted_intervals = np.abs(np.diff(grouped_times[time_order], prepend=-np.inf, append=np.inf))
    distances = np.empty(len(rows))
    distances[time_order] = np.minimum(sorted_intervals[:-1], sorted_intervals[1:])
    fills_gap = (distances[1:-1] > 0.6 * medians) & (distances[1:-1] < 1.5 * medians)
    has_one_free_step = (neighbor_spans > 1.5) & (neighbor_spans < 2.5)
    outliers = np.flatnonzero(is_reversal & is_distant & has_one_free_step & ~fills_gap) + 1
    corrected = times.copy()
    corrected[rows[outliers]] = (grouped_times[outliers - 1] + grouped_times[outliers + 1]) / 2
    return corrected, len(outliers)


def find_gaps(recording_ids: Integers, times: Floats) -> Mask:
    """Return whether a gap precedes each of the sorted rows, relative to the median interval of its recording."""
    ids, intervals = recording_ids[1:], np.where(np.diff(recording_ids) == 0, np.diff(times), np.nan)
    tick_fractions = np.bincount(ids, intervals > 0) / np.maximum(np.bincount(ids, intervals >= 0), 1)
    # A clock that is coarser than the sampling interval repeats timestamps, and then one skipped tick is a gap.
    factors = np.maximum(GAP_INTERVAL_FACTOR * tick_fractions, 1.75)[ids]
    return np.append(False, intervals > _compute_median_intervals(intervals, ids) * factors * 1.001)


def estimate_sampling_interval(intervals: Floats) -> float | None:
    """Estimate the sampling interval from the `intervals` between rows, which are NaN between segments.

    The median is biased by rounded timestamps, and the mean by dropped readings. This estimate handles both.

    Examples:
        >>> round(1 / estimate_sampling_interval(np.diff(np.round(np.arange(700) / 70, 2))))
        70
    """
    valid = intervals[~np.isnan(intervals)]
    if not (valid > 0).any():
        return None
    median = np.quantile(valid[valid > 0], 0.5, method="lower")
    if np.mean(valid == 0) > 0.1:
        # The first and last ticks of a segment are partial, so only the rows of complete ticks are counted.
        changes = np.flatnonzero(intervals != 0)
        is_complete = ~np.isnan(intervals[changes[1:]] + intervals[changes[:-1]])
        durations, row_counts = intervals[changes[1:]][is_complete], np.diff(changes)[is_complete]
        return float(durations.sum() / row_counts.sum() if is_complete.any() else valid.mean())
    is_typical = np.abs(valid - median) < 0.499 * median
    sums = valid[: len(valid) // _BLOCK_SIZE * _BLOCK_SIZE].reshape(-1, _BLOCK_SIZE).sum(axis=1)
    # Rounding errors do not accumulate over a block. Dropped readings do.
    is_rounded = is_typical.mean() < 0.95 and len(sums) > 1 and np.ptp(np.quantile(sums, [0.1, 0.9])) < 1.01 * median
    return float(valid.mean() if is_rounded else valid[is_typical].mean())


def find_off_rate_segments(times: Floats, bounds: Integers) -> Mask:
    """Return which segments between `bounds` differ from the median rate of all rows by a factor above 1.2."""
    interval_counts = np.diff(bounds) - 1
    durations = times[bounds[1:] - 1] - times[bounds[:-1]]
    tick_counts = np.add.reduceat(np.append(np.diff(times) > 0, False).astype(np.int64), bounds[:-1])
    is_measurable = (tick_counts > 15) & (durations > 0)
    is_off_rate = np.zeros(len(durations), dtype=bool)
    if is_measurable.any():
        log_intervals = np.log(durations[is_measurable] / interval_counts[is_measurable])
        median = np.quantile(np.repeat(log_intervals, interval_counts[is_measurable]), 0.5, method="lower")
        is_off_rate[is_measurable] = np.abs(log_intervals - median) > np.log(1.2)
    return is_off_rate


def _compute_median_intervals(intervals: Floats, recording_ids: Integers) -> Floats:
    return pd.Series(np.where(intervals > 0, intervals, np.nan)).groupby(recording_ids).transform("median").to_numpy()
