"""Checks for labels, channels and ids whose values contradict their roles."""

import re
import unicodedata

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from gatewise._utils.formatting import format_name_list, format_option
from gatewise.data.inference.headers import COUNTER_KEYWORDS, matches_keyword
from gatewise.data.preprocessing.log import ReadLog
from gatewise.data.preprocessing.recordings import Recordings
from gatewise.data.preprocessing.rows import TableRows
from gatewise.exceptions import DataError

_MIN_EXAMINED_ROWS, _MAX_EXAMINED_ROWS = 8, 20_000
_MAX_FRACTIONAL_CLASS_COUNT = 20


def reject_continuous_labels(rows: TableRows) -> None:
    """Raise `DataError` if the label column contains many distinct fractional numbers."""
    classes = pd.Series(rows.metadata["label"].dropna().unique() if rows.roles.label else [], dtype=str)
    numbers = pd.to_numeric(classes.str.replace(",", "."), errors="coerce")
    if len(classes) > _MAX_FRACTIONAL_CLASS_COUNT and numbers.notna().all() and (numbers % 1 > 0).any():
        raise DataError(
            f"{rows.roles.label[0]} contains {len(classes):,} distinct numbers such as {classes.iloc[0]}, which are "
            f"not classes; select it with {format_option('target')} to predict its value"
        )


def merge_label_spellings(rows: TableRows, log: ReadLog) -> TableRows:
    """Replace the variant spellings of each label and group with the most frequent spelling."""
    for key in ("label", "group"):
        if not getattr(rows.roles, key):
            continue
        canonical: dict[str, str] = {}
        spellings = rows.metadata[key].value_counts().index
        mapping = {text: canonical.setdefault(_normalize_label(text), text) for text in spellings}
        if changes := [f"{text!r} as {name!r}" for text, name in mapping.items() if text != name]:
            log.notes.append(f"Read {format_name_list(changes)}.")
            rows = rows.with_metadata(**{key: rows.metadata[key].map(mapping)})
    return rows


def report_suspicious_channels(recordings: Recordings, log: ReadLog) -> None:
    """Note the channels that are empty, or that behave like a counter, a clock or an id."""
    values, names = recordings.rows.values, np.array(recordings.rows.roles.channels)
    if empty_names := names[np.isnan(values).all(axis=0)].tolist():
        log.notes.append(f"These channels have no values: {format_name_list(empty_names)}.")
    indices = np.flatnonzero(~recordings.break_mask)
    indices = indices[:: len(indices) // _MAX_EXAMINED_ROWS + 1]
    if len(indices) < _MIN_EXAMINED_ROWS:
        return
    examined = values[indices]
    differences = examined - values[indices - 1]
    is_counter = (np.mean(differences > 0, axis=0) > 0.95) | (np.mean(differences == -1, axis=0) > 0.95)
    is_id = (np.mean(differences == 0, axis=0) > 0.9) & (np.ptp(examined, axis=0) > 0) & (examined % 1 == 0).all(axis=0)
    for mask, behavior in ((is_counter, "monotonic, like a clock or index"), (is_id, "piecewise constant, like an id")):
        if mask.any():
            log.notes.append(
                f"These channels are {behavior}: {format_name_list(names[mask])}. "
                f"Use {format_option('ignore')} to drop them."
            )


def reject_interleaved_devices(recordings: Recordings) -> None:
    """Raise `DataError` if an unassigned column or a channel shows that rows of several devices alternate."""
    rows, is_continued = recordings.rows, ~recordings.break_mask[1:]
    intervals = np.ones(is_continued.sum()) if rows.times is None else np.diff(rows.times)[is_continued]
    if len(intervals) < _MIN_EXAMINED_ROWS:
        return
    has_several_clocks = bool(np.mean(intervals <= intervals.mean() / 2) > 0.1)
    names = [
        name
        for name in rows.roles.unassigned
        if not matches_keyword(name, *COUNTER_KEYWORDS)
        and _is_interleaved(rows.metadata[f"id:{name}"], is_continued, has_several_clocks)
    ]
    same_time_rows = np.flatnonzero(is_continued)[intervals == 0][:_MAX_EXAMINED_ROWS]
    if len(same_time_rows) > min(len(intervals) / 4, 1000):
        names += _find_device_channels(rows, same_time_rows)
    if names:
        raise DataError(
            f"{names[0]} alternates between rows, as it does when devices are interleaved; "
            f"add it to {format_option('sequence')} to separate them, or to {format_option('ignore')}"
        )


def _normalize_label(text: str) -> str:
    # Case is significant in single letters and in codes: "A" and "a", or the chords "CM7" and "Cm7".
    word = unicodedata.normalize("NFKC", text).removesuffix(".")
    return word.casefold() if re.fullmatch(r"\D{2,}", word) else text


def _is_interleaved(column: "pd.Series[str]", is_continued: NDArray[np.bool_], has_several_clocks: bool) -> bool:
    """Return whether a few ids alternate: cyclically, or in any order if `has_several_clocks`."""
    ids, distinct = pd.factorize(column)
    if not 1 < len(distinct) <= len(ids) / 4 or np.mean(((np.diff(ids) != 0) & (ids[1:] >= 0))[is_continued]) < 0.2:
        return False
    return has_several_clocks or bool(np.mean(ids[len(distinct) :] == ids[: -len(distinct)]) > 0.8)


def _find_device_channels(rows: TableRows, same_time_rows: NDArray[np.int64]) -> list[str]:
    """Return the channels with a few integer values that always differ between two rows with the same time."""
    values = rows.values[same_time_rows]
    indices = np.flatnonzero(((values != rows.values[same_time_rows + 1]) & (values % 1 == 0)).all(axis=0))
    return [rows.roles.channels[index] for index in indices if len(np.unique(values[:, index])) < 8]
