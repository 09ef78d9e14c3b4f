"""Inference of a table's layout: one sample per row, one series, or time steps to divide into samples."""

import re

import numpy as np
import pandas as pd

from gatewise._utils.formatting import format_name_list, format_option
from gatewise.data.inference.columns import count_distinct_values
from gatewise.data.inference.headers import DEVICE_KEYWORDS, matches_keyword
from gatewise.data.inference.plan import ColumnRoles, DirectoryFiles, Segmentation
from gatewise.data.inference.wide_columns import WideColumnMap, find_wide_columns
from gatewise.data.options import ReadOptions
from gatewise.data.tables import Table
from gatewise.exceptions import DataError

_CHANNEL_STEM = re.compile(r"c|ch|chan|channel|sensor|e[mec]g|acc|accel|gyro?|mag|axis|electrode|lead|flex", re.I)
# Fewer numbered columns than this are as likely to be channels as steps.
_MIN_UNAMBIGUOUS_STEP_COUNT = 16
_MIN_SERIES_INTERVAL_NS = 60e9


def infer_wide_columns(
    table: Table, roles: ColumnRoles, options: ReadOptions, files: DirectoryFiles | None
) -> WideColumnMap | None:
    """Return the steps and channels of a wide table, or None if each row is a time step.

    Raises:
        DataError: Both layouts are plausible, and `options` select neither.
    """
    if options.layout in ("long", "continuous"):
        return None
    column_map = find_dominant_wide_columns(roles)
    if options.layout == "wide":
        return column_map or WideColumnMap({"0": list(roles.channels)})
    if column_map is None or has_explicit_steps(column_map, roles, options):
        return column_map
    if options.window or _has_one_sample_per_file(table, roles, files):
        return None
    return column_map if _has_one_sample_per_row(table, roles, column_map) else None


def find_dominant_wide_columns(roles: ColumnRoles) -> WideColumnMap | None:
    """Return the numbered columns if they are more than half of `roles.channels`."""
    column_map = find_wide_columns(roles.channels)
    return column_map if column_map and len(column_map.columns) > len(roles.channels) / 2 else None


def has_explicit_steps(column_map: WideColumnMap, roles: ColumnRoles, options: ReadOptions) -> bool:
    """Return whether the column names alone show that the numbered columns are time steps."""
    # T1 to T16 are thermometers if the options show that the rows are consecutive in time.
    has_step_rows = roles.time and (options.window or options.sequence)
    return column_map.has_step_prefix and len(column_map.columns) >= _MIN_UNAMBIGUOUS_STEP_COUNT and not has_step_rows


def is_single_series(table: Table, roles: ColumnRoles, options: ReadOptions) -> bool:
    """Return whether `table` is one series to forecast, such as prices, and not a sensor recording."""
    # An exchange's export repeats the name of the series on every row.
    has_ids = any(options.sequence or count_distinct_values(table, name) > 1 for name in roles.sequence)
    has_sample_options = options.window or options.step or options.layout or options.rate or options.source_rate
    if roles.label or roles.group or has_ids or has_sample_options:
        return False
    if not roles.time:
        return bool(roles.target)
    times = table.times(*roles.time)
    intervals = np.diff(np.sort(times.nanoseconds[~times.is_missing]))
    if not times.has_known_unit:
        return bool(roles.target) and bool((intervals == times.scale).all())
    return times.has_dates and not (intervals.any() and np.median(intervals[intervals > 0]) < _MIN_SERIES_INTERVAL_NS)


def infer_segmentation(
    table: Table, roles: ColumnRoles, options: ReadOptions, files: DirectoryFiles | None
) -> Segmentation:
    """Return how to divide a table with one time step per row into samples."""
    is_windowed = bool(options.window or options.step)
    is_file_sample = _has_one_sample_per_file(table, roles, files)
    # A device id identifies what recorded a row, and not where a sample ends.
    has_sample_ids = not all(matches_keyword(name, *DEVICE_KEYWORDS) for name in roles.sequence)
    has_explicit_ids = bool(roles.sequence and options.sequence)
    has_ids = is_file_sample or has_sample_ids or has_explicit_ids
    is_labelled = roles.label or roles.target or (files and files.labels)
    is_whole = not is_windowed and (options.layout == "long" or not (is_labelled or options.layout))
    return Segmentation(
        unit="segment" if is_whole else "window" if options.window or options.layout or roles.time else None,
        window=options.window,
        uses_ids=has_ids and not is_windowed and options.layout != "continuous",
        max_conflict_fraction=0.0 if is_file_sample or not has_sample_ids else 1.0 if has_explicit_ids else 0.5,
    )


def _has_one_sample_per_file(table: Table, roles: ColumnRoles, files: DirectoryFiles | None) -> bool:
    return files is not None and (not roles.label or count_distinct_values(table, *roles.label) == 1)


def _has_one_sample_per_row(table: Table, roles: ColumnRoles, column_map: WideColumnMap) -> bool:
    """Return whether the id, label and time columns indicate that the numbered columns are steps, not channels."""
    if roles.sequence:
        ids = {name: table.to_categorical(name).codes for name in (*roles.group, *roles.sequence, *roles.label)}
        return bool(pd.DataFrame(ids).duplicated().mean() < 1 / 3)
    if roles.label and np.mean(np.diff(table.to_categorical(*roles.label).codes, prepend=-2) != 0) > 1 / 3:
        return True
    if roles.time:
        return False
    if len(column_map.channels) > 1 or column_map.has_step_prefix:
        return True
    [(stem, columns)] = column_map.channels.items()
    if _CHANNEL_STEM.fullmatch(stem) or len(columns) < min(_MIN_UNAMBIGUOUS_STEP_COUNT, len(table) / 10):
        raise DataError(
            f"{format_name_list(columns)} can be the steps of a sample or the channels of a step; set "
            f"{format_option('layout', 'wide')} if each row is a sample, otherwise set {format_option('sequence')} "
            f"to the column of sample ids, or set {format_option('window')}"
        )
    return True
