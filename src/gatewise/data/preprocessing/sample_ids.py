"""Samples that are defined by id columns, as in a long table."""

from dataclasses import replace

import numpy as np
import pandas as pd

from gatewise._utils.formatting import format_option
from gatewise.data.preprocessing.log import ReadLog
from gatewise.data.preprocessing.recordings import Recordings
from gatewise.data.preprocessing.rows import TableRows
from gatewise.exceptions import DataError


def resolve_sample_keys(rows: TableRows, keys: list[str], max_conflict_fraction: float, log: ReadLog) -> list[str]:
    """Check that the metadata `keys` identify samples that have one label each.

    Args:
        rows: The rows.
        keys: The file, group and id keys.
        max_conflict_fraction: See `Segmentation`.
        log: Receives the notes.

    Returns:
        The keys that identify a sample, or an empty list if `keys` identify continuous recordings.

    Raises:
        DataError: Some ids have several labels, but at most `max_conflict_fraction` of them.
    """
    if "label" not in rows.metadata:
        return keys
    ids, labels = rows.encode_keys(*keys), rows.metadata["label"]
    is_conflict = labels.groupby(ids).nunique() > 1
    if not is_conflict.any():
        return keys
    if is_conflict.sum() >= 2 and is_conflict.mean() > 0.5 and _are_ids_numbered_per_class(rows, keys):
        log.notes.append("The ids restart in each class, so an id and a label together identify a sample.")
        return [*keys, "label"]
    if is_conflict.mean() > max_conflict_fraction:
        return []
    indices = np.flatnonzero((ids == is_conflict.idxmax()) & ~rows.is_missing("label"))
    first, second = int(indices[0]), int(indices[(labels.iloc[indices].to_numpy() != labels.iloc[indices[0]]).argmax()])
    raise DataError(
        f"one sample has two labels: {labels.iloc[first]!r} on {rows.describe_row(first)} and "
        f"{labels.iloc[second]!r} on {rows.describe_row(second)}; {_format_repeated_id_hint()}; "
        f"if it is a continuous recording, set {format_option('window')}"
    )


def check_unique_ids(recordings: Recordings) -> None:
    """Raise if two samples have the same id: its time restarts or, without times, its rows are in separate blocks."""
    rows, ids, times = recordings.rows, recordings.ids, recordings.rows.times
    if times is not None:
        is_reused = recordings.restart_mask & (times <= times[np.searchsorted(ids, ids)])
    else:
        ranks = rows.metadata.index.to_numpy().argsort().argsort()
        is_reused = (np.diff(ranks, prepend=0) > 1) & ~recordings.break_mask
        is_reused &= is_reused.mean() < 0.25  # Above this, the samples are interleaved step by step.
    if is_reused.any():
        symptom = "the rows resume after those of other samples" if times is None else "the time restarts"
        location = rows.describe_row(int(is_reused.argmax()))
        raise DataError(f"within one sample {symptom}, on {location}; {_format_repeated_id_hint()}")


def fill_sample_labels(recordings: Recordings, log: ReadLog) -> TableRows:
    """Give each row the last label and targets of its sample. A spreadsheet often has them on one row only."""
    rows = recordings.rows
    if rows.is_missing("label").any():
        rows = rows.with_metadata(label=rows.metadata["label"].groupby(recordings.ids).transform("last"))
    if rows.roles.target:
        targets = pd.DataFrame(rows.targets).groupby(recordings.ids)
        if (targets.min() < targets.max()).any(axis=None):
            log.notes.append("The target changes within a sample; using its last value.")
        rows = replace(rows, targets=targets.transform("last").to_numpy())
    return rows


def _are_ids_numbered_per_class(rows: TableRows, keys: list[str]) -> bool:
    """Return whether the ids count within a class (trial 1 of walking, trial 1 of running), not within a subject."""
    ids, sample_ids = rows.encode_keys(*keys), rows.encode_keys(*keys, "label")
    # A single recording of several activities has contiguous rows, and one clock that runs through all of them.
    if np.count_nonzero(np.diff(ids)) >= sample_ids.max() == np.count_nonzero(np.diff(sample_ids)):
        return True
    if rows.times is None:
        return False
    start_times = rows.metadata["time"].groupby(sample_ids).min()
    return bool(start_times.groupby(pd.Series(ids).groupby(sample_ids).first()).nunique().eq(1).mean() > 0.5)


def _format_repeated_id_hint() -> str:
    return f"if ids repeat, set {format_option('group')} to the subject or add columns to {format_option('sequence')}"
