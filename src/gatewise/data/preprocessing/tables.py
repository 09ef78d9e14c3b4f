"""Execution of a `ReadPlan` on parsed tables."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gatewise._utils.formatting import format_count, format_name_list, format_option
from gatewise.data.dataset import Dataset
from gatewise.data.inference.plan import ReadPlan
from gatewise.data.preprocessing.arrays import transform_samples
from gatewise.data.preprocessing.boundaries import split_at_unassigned_ids, split_continuous_recordings
from gatewise.data.preprocessing.log import ReadLog
from gatewise.data.preprocessing.pipeline import ExtractedSamples, Signal, extract_samples, mark_missing_values
from gatewise.data.preprocessing.recordings import Recordings, measure_signal, sort_recordings
from gatewise.data.preprocessing.rows import TableRows, load_rows
from gatewise.data.preprocessing.sample_ids import check_unique_ids, fill_sample_labels, resolve_sample_keys
from gatewise.data.preprocessing.series import build_series
from gatewise.data.preprocessing.validation import (
    merge_label_spellings,
    reject_continuous_labels,
    reject_interleaved_devices,
    report_suspicious_channels,
)
from gatewise.data.preprocessing.windowing import MAX_DEFAULT_WINDOW, MIN_DEFAULT_WINDOW
from gatewise.data.tables import Table
from gatewise.exceptions import DataError


def preprocess_tables(table: Table, plan: ReadPlan, other_tables: Iterable[Table] = ()) -> Dataset:
    """Convert tables to samples.

    Args:
        table: The table that `plan` was inferred from.
        plan: The result of `TablePlanner.plan_table`.
        other_tables: The remaining tables of `plan.files`. They are consumed one at a time.

    Returns:
        The samples, with `prepared=True`.
    """
    log = ReadLog(list(plan.notes))
    if plan.layout == "series":
        series = build_series(table, plan)
        log = ReadLog(list(series.notes), table.dropped_row_count + len(table) - len(series))
        data = Dataset(series.values[None], channels=series.names, options=plan.options, series=series)
    else:
        rows = load_rows(_iterate_tables(table, other_tables, log), plan, log)
        reject_continuous_labels(rows)
        rows = merge_label_spellings(rows, log)
        data = _process_wide_rows(rows, plan, log) if plan.layout == "wide" else _process_step_rows(rows, plan, log)
    return replace(
        data,
        notes=tuple(log.notes),
        gaps=log.gap_count,
        rows_left_out=log.dropped_row_count,
        partly_labelled=log.is_partly_labelled,
        prepared=True,
    )


def _iterate_tables(first: Table, other_tables: Iterable[Table], log: ReadLog) -> Iterator[Table]:
    yield first
    extra_names: set[str] = set()
    for table in other_tables:
        if table.rate != first.rate:
            raise DataError(f"{table.source_name} and {first.source_name} state different sampling rates")
        extra_names.update(name for name in table.names if not first.find_column(name))
        yield table
    if extra_names:
        log.notes.append(f"Dropped {format_name_list(sorted(extra_names))}: not in the first file.")


def _process_wide_rows(rows: TableRows, plan: ReadPlan, log: ReadLog) -> Dataset:
    is_unlabelled = rows.is_unlabelled()
    log.is_partly_labelled = bool(is_unlabelled.any())
    rows = rows.drop_rows(is_unlabelled, "with no label or target", log)
    rows = rows.drop_rows(rows.is_missing("group"), "with no subject", log)
    X: Any = rows.values.reshape(len(rows), -1, len(plan.channel_names))
    is_empty = np.isnan(X).all(axis=2)
    padding_lengths = is_empty[:, ::-1].argmin(axis=1)
    # Missing readings occur anywhere in a row, and padding only at its end.
    if padding_lengths.sum() > max(is_empty.sum() / 2, 1):
        padded_count = int(np.count_nonzero(padding_lengths))
        log.notes.append(f"Removed the trailing empty cells of {format_count(padded_count, 'row')} as padding.")
        X = [sample[: len(sample) - length] for sample, length in zip(X, padding_lengths, strict=True)]
    return transform_samples(_build_dataset(X, rows, plan, np.arange(len(rows))), plan, log)


def _process_step_rows(rows: TableRows, plan: ReadPlan, log: ReadLog) -> Dataset:
    segmentation, keys = plan.segmentation, ["file", "group", *(f"id:{name}" for name in plan.roles.sequence)]
    rows = rows.drop_rows(rows.is_missing("time"), "with no time", log)
    rows = rows.drop_rows(rows.is_missing(*keys), "with no subject or id", log)
    rows = replace(rows, values=mark_missing_values(rows.values, plan.options.missing_value, log))
    sample_keys = segmentation.uses_ids and resolve_sample_keys(rows, keys, segmentation.max_conflict_fraction, log)
    recordings = sort_recordings(rows, sample_keys or keys, log)
    if not sample_keys and "group" not in rows.metadata:
        recordings = split_at_unassigned_ids(recordings, plan.options.window or MIN_DEFAULT_WINDOW, log)
    reject_interleaved_devices(recordings)
    if plan.checks_channels:
        report_suspicious_channels(recordings, log)
    if sample_keys:
        return _extract_identified_samples(recordings, plan, log)
    if segmentation.unit is None:
        raise DataError(
            f"cannot infer the sample boundaries; set {format_option('sequence')} to the column of sample ids, "
            f"{format_option('window')} for a continuous recording, or {format_option('layout', 'wide')} if each row "
            "is a sample"
        )
    return _extract_continuous_samples(recordings, plan, log)


def _extract_identified_samples(recordings: Recordings, plan: ReadPlan, log: ReadLog) -> Dataset:
    check_unique_ids(recordings)
    sample_start_mask = np.diff(recordings.ids[recordings.break_mask], prepend=-1) != 0
    signal = measure_signal(recordings, plan, log)._replace(sample_start_mask=sample_start_mask)
    samples, recordings = _run_pipeline(signal, recordings, plan, log)
    rows = fill_sample_labels(recordings, log)
    is_unlabelled = rows.is_unlabelled()[samples.last_rows]
    reason = f"of {format_count(int(is_unlabelled.sum()), 'sample')} with no label or target"
    if is_unlabelled.all():
        raise DataError(f"no row remains after dropping the rows {reason}")
    log.is_partly_labelled = bool(is_unlabelled.any())
    log.record_dropped_rows(np.diff(samples.bounds)[is_unlabelled].sum(), reason)
    samples = samples.select_samples(~is_unlabelled)
    data = _build_dataset(samples.X, rows, plan, samples.first_rows, samples.last_rows)
    # Storing the rate makes the model resample off-rate samples at prediction time too.
    rate = plan.options.rate if samples.source_rows is None else samples.rate
    return replace(data, rate=samples.rate, options=replace(plan.options, layout="long", rate=rate))


def _extract_continuous_samples(recordings: Recordings, plan: ReadPlan, log: ReadLog) -> Dataset:
    recordings = split_continuous_recordings(recordings, plan.segmentation.window or MAX_DEFAULT_WINDOW, log)
    samples, recordings = _run_pipeline(measure_signal(recordings, plan, log), recordings, plan, log)
    rows = recordings.rows
    if not samples.window:
        log.notes.append(f"Read each continuous segment as one sample; set {format_option('window')} for windows.")
    is_unlabelled = rows.is_unlabelled()
    if is_unlabelled[samples.last_rows].all():
        raise DataError(
            f"no sample has a label or target; set {format_option('label', 'none')} to read unlabelled rows"
        )
    log.is_partly_labelled = bool(is_unlabelled.any())
    samples = samples.select_samples(~is_unlabelled[samples.last_rows])
    unlabelled_count = int(rows.is_missing("label").sum())
    log.record_dropped_rows(unlabelled_count, "with no label")
    if samples.window:
        log.notes.append(samples.describe_windows(plan.options.step))
        log.record_dropped_rows(samples.count_unused_rows() - unlabelled_count, "outside any complete window")
    if rows.roles.target:
        log.notes.append("Each sample's target is the value at its last step; samples without one are dropped.")
    session_ids = recordings.ids + np.cumsum(recordings.restart_mask)
    recording = session_ids[samples.first_rows]
    session_starts = np.searchsorted(session_ids, recording)
    span = np.column_stack([samples.first_rows, samples.last_rows + 1]) - session_starts[:, None]
    options = replace(plan.options, layout="continuous" if samples.window else "long", window=samples.window or None)
    data = _build_dataset(samples.X, rows, plan, samples.first_rows, samples.last_rows)
    return replace(data, recording=recording, span=span, rate=samples.rate, options=options)


def _run_pipeline(
    signal: Signal, recordings: Recordings, plan: ReadPlan, log: ReadLog
) -> tuple[ExtractedSamples, Recordings]:
    """Return the samples, and `recordings` with one row for each row of the resampled signal."""
    samples = extract_samples(signal, plan, log)
    return samples, recordings if samples.source_rows is None else recordings.take_rows(samples.source_rows)


def _build_dataset(
    X: Any, rows: TableRows, plan: ReadPlan, first_rows: NDArray[np.int64], last_rows: NDArray[np.int64] | None = None
) -> Dataset:
    """Attach origins to `X`, and the label or targets of each last row. Without `last_rows`, a sample is one row."""
    roles, metadata = plan.roles, rows.metadata
    label_rows = first_rows if last_rows is None else last_rows
    y, groups = rows.get_labels("label", label_rows), rows.get_labels("group", first_rows)
    if roles.target:
        y = rows.targets[label_rows, 0] if len(roles.target) == 1 else rows.targets[label_rows]
    origins: dict[str, Any] = {}
    if len(rows.file_names) > 1:
        origins["file"] = np.array(rows.file_names)[metadata["file"].to_numpy()[first_rows]]
    if groups is not None:
        origins[roles.group[0] if roles.group else "group"] = groups
    for name in (*roles.sequence, *roles.unassigned) if last_rows is None else roles.sequence:
        origins[name] = rows.get_labels(f"id:{name}", first_rows)
    if last_rows is None:
        positions = [("timestamp", "start", first_rows), ("line", "line", first_rows)]
    else:
        positions = [("timestamp", "start", first_rows), ("timestamp", "end", last_rows)]
        positions += [("line", "first_line", first_rows), ("line", "last_line", last_rows)]
    origins |= {name: metadata[key].to_numpy()[indices] for key, name, indices in positions if key in metadata}
    return Dataset(X, y, groups, channels=plan.channel_names, origins=origins, options=plan.options)
