"""Segment boundaries in continuous recordings, other than gaps in time."""

from dataclasses import replace

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from gatewise._utils.formatting import format_count, format_option
from gatewise.data.preprocessing.log import ReadLog
from gatewise.data.preprocessing.recordings import Recordings
from gatewise.data.preprocessing.rows import TableRows

# Fewer consecutive empty rows than this are spacing, and not lost steps.
_MIN_EMPTY_RUN_LENGTH = 5
# Gaps separate trials if this fraction of the label changes occurs at a gap.
_MIN_GAP_CHANGE_FRACTION = 0.9
# A gap shorter than this fraction of the median gap at a label change is a dropout within a trial.
_MIN_PAUSE_FRACTION = 0.2


def split_at_unassigned_ids(recordings: Recordings, min_run_length: int, log: ReadLog) -> Recordings:
    """Start a new session wherever an unassigned column changes, if it has one long run per value, like a subject."""
    rows, break_mask, restart_mask = recordings.rows, recordings.break_mask, recordings.restart_mask
    for name in rows.roles.unassigned:
        ids = rows.encode_keys(f"id:{name}")
        is_change = np.append(False, np.diff(ids) != 0)
        has_long_runs = is_change.sum() == ids.max() and np.median(np.bincount(ids)) >= min_run_length
        if has_long_runs and not rows.is_missing(f"id:{name}").any():
            if (is_change & ~break_mask).any():
                log.notes.append(
                    f"No sample spans a change of {name}; if it is the subject, set {format_option('group')}."
                )
            break_mask, restart_mask = break_mask | is_change, restart_mask | is_change
    return replace(recordings, break_mask=break_mask, restart_mask=restart_mask)


def split_continuous_recordings(recordings: Recordings, window: int, log: ReadLog) -> Recordings:
    """Add the boundaries at label changes and between trials, or, without times, at discontinuities in the file."""
    rows = recordings.rows
    is_label_change = np.append(False, np.diff(rows.encode_keys("label")) != 0)
    break_mask, restart_mask = recordings.break_mask | is_label_change, recordings.restart_mask
    if rows.times is None:
        break_mask |= _find_resumed_rows(recordings, window) | _find_empty_runs(rows, log)
    else:
        restart_mask = restart_mask | _find_trial_starts(recordings, rows.times, is_label_change)
    return replace(recordings, break_mask=break_mask, restart_mask=restart_mask)


def _find_trial_starts(
    recordings: Recordings, times: NDArray[np.float64], is_label_change: NDArray[np.bool_]
) -> NDArray[np.bool_]:
    """Mark the rows after pauses between trials, if the label or target changes only at gaps in time."""
    is_same_session = np.append(False, np.diff(recordings.ids) == 0) & ~recordings.restart_mask
    is_target_change = np.append(False, (abs(np.diff(recordings.rows.targets, axis=0)) > 0).any(axis=1))
    is_change, is_gap = (is_label_change | is_target_change) & is_same_session, recordings.break_mask & is_same_session
    if not is_change.any() or is_gap[is_change].mean() < _MIN_GAP_CHANGE_FRACTION:
        return np.zeros(len(times), dtype=bool)
    intervals = np.diff(times, prepend=np.nan)
    is_pause = intervals >= _MIN_PAUSE_FRACTION * np.median(intervals[is_gap & is_change])
    return np.asarray(is_gap & (is_change | is_pause))


def _find_empty_runs(rows: TableRows, log: ReadLog) -> NDArray[np.bool_]:
    """Mark the rows after a run of empty lines. Without times, those are the only evidence of a gap."""
    skipped_counts = np.diff(rows.metadata["line"].to_numpy()) - np.diff(rows.metadata.index)
    is_same_file = np.diff(rows.metadata["file"].to_numpy()) == 0
    is_gap = np.append(False, (skipped_counts >= _MIN_EMPTY_RUN_LENGTH) & is_same_file)
    if gap_count := int(is_gap.sum()):
        log.gap_count += gap_count
        log.notes.append(f"Found {format_count(gap_count, 'gap')} of {_MIN_EMPTY_RUN_LENGTH} or more empty rows.")
    return is_gap


def _find_resumed_rows(recordings: Recordings, window: int) -> NDArray[np.bool_]:
    """Mark the rows at which a recording resumes after rows of other recordings, unless they are interleaved."""
    distances = pd.Series(np.diff(recordings.rows.metadata.index, prepend=0))
    is_resumed: NDArray[np.bool_] = np.asarray(distances > 1) & ~recordings.break_mask
    if is_resumed.sum() * window < len(distances):
        return is_resumed
    medians = distances.groupby(recordings.ids).transform("median")
    return np.asarray(distances > np.maximum(10 * medians, min(window, 32)))
