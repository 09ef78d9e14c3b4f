"""Tests on the values of a single column."""

import re
from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import NDArray

from gatewise.data.inference.headers import matches_keyword
from gatewise.data.tables import Table
from gatewise.exceptions import DataError

# An axis, a numbered channel or a step of a wide table is a measurement, whatever its values.
_CHANNEL_NAME = re.compile(r"^.$|\d\W*$|(?i:[\W_][xyz]\W*$|^[agm][xyz]$)|[a-z][XYZ]$")
_MIN_ROW_COUNT = 20
_MIN_REGULAR_FRACTION = 0.95


def match_columns(table: Table, names: Sequence[str], *keywords: str, as_labels: bool = False) -> Iterator[str]:
    """Yield the `names` that match `keywords` and pass `has_values`, in the order of `keywords`."""
    matches = (name for keyword in keywords for name in names if matches_keyword(name, keyword))
    return (name for name in matches if has_values(table, name, as_labels=as_labels))


def has_values(table: Table, name: str, *, as_labels: bool = False) -> bool:
    """Return whether the column is not empty. With `as_labels`, text such as "NA" counts as a value."""
    return table.infer_kind(name) != "empty" or (as_labels and bool(table.to_categorical(name).codes.min() >= 0))


def count_distinct_values(table: Table, name: str) -> int:
    """Return the number of distinct non-empty cells in the column."""
    return len(table.to_categorical(name).categories)


def is_discrete(table: Table, name: str) -> bool:
    """Return whether the column contains text or integers, and no fractional numbers."""
    if table.infer_kind(name) != "number":
        return True
    try:
        values = table.numbers(name)
    except DataError:  # The column mixes numbers and text.
        return True
    return _is_integer(values[np.isfinite(values)])


def has_repeated_rows(table: Table, name: str) -> bool:
    """Return whether at least half of the cells equal the preceding cell."""
    return len(table) > 1 and bool(np.mean(np.diff(table.to_categorical(name).codes) == 0) >= 0.5)


def find_counter_columns(table: Table, names: Sequence[str]) -> list[str]:
    """Return the `names` that increase by a constant integer per row, or an empty list if all of them do."""
    counters = [name for name in names if _is_id_candidate(table, name) and _has_constant_increment(table, name)]
    return counters if len(counters) < len(names) else []


def find_run_id_columns(table: Table, names: Sequence[str]) -> list[str]:
    """Return the integer columns among `names` in which each value has exactly one long run, like a subject id."""
    return [name for name in names if _is_id_candidate(table, name) and _has_one_run_per_value(table, name)]


def find_empty_columns(table: Table, names: Sequence[str]) -> list[str]:
    """Return the empty columns among `names`, except axes and numbered channels, which another file may fill."""
    return [name for name in names if not _CHANNEL_NAME.search(name) and table.infer_kind(name) == "empty"]


def _is_id_candidate(table: Table, name: str) -> bool:
    if len(table) < _MIN_ROW_COUNT or _CHANNEL_NAME.search(name) or table.infer_kind(name) != "number":
        return False
    try:
        # The first rows rule out most columns without parsing the rest.
        return _is_integer(table.numbers(name, row_count=_MIN_ROW_COUNT)) and _is_integer(table.numbers(name))
    except DataError:  # Loading the column as a channel reports the invalid cell.
        return False


def _is_integer(values: NDArray[np.float64]) -> bool:
    return bool((np.isfinite(values) & (np.floor(values) == values)).all())


def _has_constant_increment(table: Table, name: str) -> bool:
    differences = np.diff(table.numbers(name))
    increment = np.median(differences)
    return bool(increment > 0 and np.mean(differences == increment) >= _MIN_REGULAR_FRACTION)


def _has_one_run_per_value(table: Table, name: str) -> bool:
    values = table.numbers(name)
    starts = np.flatnonzero(np.diff(values, prepend=np.nan) != 0)
    ids, run_lengths = values[starts], np.diff(starts, append=len(values))
    if len(ids) < 2 or len(np.unique(ids)) < len(ids) or np.median(run_lengths) < _MIN_ROW_COUNT:
        return False
    # A flag that is set once, and a level that only decreases, such as a battery's, are measurements.
    return ids.tolist() != [0, 1] and not (np.diff(ids) < 0).all()
