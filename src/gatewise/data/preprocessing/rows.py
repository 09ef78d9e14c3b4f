"""`TableRows`: the values and metadata of the rows of one or more tables."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from gatewise._utils.formatting import format_count, format_name_list, format_option
from gatewise.data.inference.plan import ColumnRoles, ReadPlan
from gatewise.data.labels import parse_labels
from gatewise.data.limits import check_array_size
from gatewise.data.precision import narrow_precision
from gatewise.data.preprocessing.log import ReadLog
from gatewise.data.tables import Table, TimeArray
from gatewise.exceptions import DataError

_MAX_TABLE_NOTES = 10


@dataclass(frozen=True)
class TableRows:
    """Rows that become time steps or samples.

    Attributes:
        values: Shape `(row_count, len(roles.channels))`.
        targets: Shape `(row_count, len(roles.target))`.
        metadata: The columns "file" and "line"; "label", "group", "time" and "timestamp" where known; and "id:NAME"
            for each id column. "timestamp" is the time as the user wrote it. The index is the original row order.
        roles: The source columns, by role.
        file_names: The names that "file" indexes.
        has_time_unit: Whether "time" is in seconds, and not in the unknown unit of the source.
    """

    values: NDArray[Any]
    targets: NDArray[np.float64]
    metadata: pd.DataFrame
    roles: ColumnRoles
    file_names: Sequence[str]
    has_time_unit: bool

    def __len__(self) -> int:
        return len(self.values)

    @property
    def times(self) -> NDArray[np.float64] | None:
        """The time of each row, or None without a time column."""
        return self.metadata["time"].to_numpy() if "time" in self.metadata else None

    def take_rows(self, rows: NDArray[Any]) -> "TableRows":
        """Return the rows that `rows`, an index array or a mask, selects."""
        return replace(self, values=self.values[rows], targets=self.targets[rows], metadata=self.metadata.iloc[rows])

    def drop_rows(self, mask: NDArray[np.bool_], reason: str, log: ReadLog) -> "TableRows":
        """Return the rows where `mask` is False, and record the others in `log` with `reason`."""
        if mask.all():
            raise DataError(f"no row remains after dropping the rows {reason}")
        log.record_dropped_rows(int(mask.sum()), reason)
        return self.take_rows(~mask) if mask.any() else self

    def with_metadata(self, **columns: Any) -> "TableRows":
        """Return a copy in which these metadata `columns` are replaced."""
        return replace(self, metadata=self.metadata.assign(**columns))

    def encode_keys(self, *keys: str) -> NDArray[np.int64]:
        """Number the distinct combinations of the metadata `keys` in order of appearance. Skips absent keys."""
        codes = np.zeros(len(self), dtype=np.int64)
        for key in keys:
            if key in self.metadata:
                key_codes, distinct = pd.factorize(self.metadata[key], use_na_sentinel=False)
                codes = pd.factorize(codes * len(distinct) + key_codes)[0]
        return codes

    def is_missing(self, *keys: str) -> NDArray[np.bool_]:
        """Return which rows have no value for any of the metadata `keys`. Skips absent keys."""
        return self.metadata[[key for key in keys if key in self.metadata]].isna().any(axis=1).to_numpy()

    def is_unlabelled(self) -> NDArray[np.bool_]:
        """Return which rows have a missing label or target."""
        return np.asarray(self.is_missing("label") | np.isnan(self.targets).any(axis=1))

    def describe_row(self, row: int) -> str:
        """Return the source line of `row`, with its file if there are several."""
        line = f"line {self.metadata['line'].iloc[row]}"
        return f"{line} of {self.file_names[self.metadata['file'].iloc[row]]}" if len(self.file_names) > 1 else line

    def get_labels(self, key: str, rows: NDArray[np.int64]) -> NDArray[Any] | None:
        """Return the parsed labels, groups or ids of `rows`, or None if the metadata has no `key`."""
        if key not in self.metadata:
            return None
        codes, texts = pd.factorize(self.metadata[key].iloc[rows])
        return parse_labels([*texts, ""] if (codes < 0).any() else texts)[codes]


def load_rows(tables: Iterable[Table], plan: ReadPlan, log: ReadLog) -> TableRows:
    """Convert the columns that `plan` assigns, and concatenate `tables`, matching their columns by name."""
    roles, files = plan.roles, plan.files
    text_columns = {"label": roles.label, "group": roles.group}
    text_columns |= {f"id:{name}": (name,) for name in (*roles.sequence, *roles.unassigned)}
    values, targets, frames, file_names, has_time_units, cell_count = [], [], [], [], set(), 0
    table_notes: dict[str, list[str]] = {}
    for index, table in enumerate(tables):
        file_names.append(table.source_name)
        cell_count += len(table) * len(roles.channels)
        check_array_size("the channels", [cell_count], 8, f"select fewer with {format_option('channels')}")
        values.append(_load_numbers(table, _match_names(table, roles.channels, file_names)))
        targets.append(_load_numbers(table, _match_names(table, roles.target, file_names)))
        columns: dict[str, Any] = {"file": np.full(len(table), index, dtype=np.int32), "line": table.line_numbers}
        for key, names in text_columns.items():
            if names:
                columns[key] = table.to_categorical(*_match_names(table, names, file_names))
        if roles.time:
            times = table.times(*_match_names(table, roles.time, file_names))
            has_time_units.add(times.has_known_unit)
            columns["time"] = times.elapsed_seconds * (1 if times.has_known_unit else 1e9 / times.scale)
            columns["timestamp"] = times.wall if times.has_dates else to_source_units(times)
        frames.append(pd.DataFrame(columns, copy=False))
        log.dropped_row_count += table.dropped_row_count
        for note in table.notes:
            table_notes.setdefault(note, []).append(file_names[-1])
    if len(has_time_units) > 1:
        raise DataError(
            f"the files use different time formats; set {format_option('time_unit')} or {format_option('time', 'none')}"
        )
    log.notes += _summarize_notes(table_notes, len(file_names))
    metadata = pd.concat(frames, ignore_index=True)
    for key, file_values in (("label", files.labels), ("group", files.groups)) if files else ():
        if file_values is not None:
            metadata[key] = pd.Categorical(list(file_values)).take(metadata["file"].to_numpy())
    if not len(metadata):
        raise DataError("the table has no rows")
    narrowed = narrow_precision(np.concatenate(values), len(plan.channel_names))
    return TableRows(narrowed, np.concatenate(targets), metadata, roles, file_names, has_time_units == {True})


def to_source_units(times: TimeArray) -> NDArray[Any]:
    """Return `times`, which have no dates, divided by `times.scale`: as integers if all are integral."""
    integers, remainders = np.divmod(times.nanoseconds, times.scale)
    return times.nanoseconds / times.scale if remainders.any() else integers


def _match_names(table: Table, names: Sequence[str], file_names: Sequence[str]) -> list[str]:
    try:
        return [table.find_column(name) or table.resolve_column(name) for name in names]
    except DataError:
        absent = format_name_list(name for name in names if not table.find_column(name))
        raise DataError(
            f"{file_names[-1]} is missing {absent}, which {file_names[0]} has; "
            f"select the common columns with {format_option('channels')}"
        ) from None


def _load_numbers(table: Table, names: Sequence[str]) -> NDArray[np.float64]:
    values: NDArray[np.float64] = table.to_matrix(names) if names else np.empty((len(table), 0))
    limit = float(np.finfo(np.float32).max)
    if (is_overflow := (values > limit) | (values < -limit)).any():
        row, column = np.argwhere(is_overflow)[0].tolist()
        raise DataError(
            f"{names[column]} is {values[row, column]:g} on {table.describe_row(row)}, which is "
            "infinite or too large for float32; empty the cell to mark it as missing"
        )
    return values


def _summarize_notes(files_by_note: dict[str, list[str]], file_count: int) -> list[str]:
    items = list(files_by_note.items())
    notes = [
        f"{format_name_list(names)}: {note}" if file_count > 1 else note for note, names in items[:_MAX_TABLE_NOTES]
    ]
    if omitted := [names[0] for _, names in items[_MAX_TABLE_NOTES:]]:
        notes.append(f"Omitted {format_count(len(omitted), 'similar note')} on {format_name_list(omitted)}.")
    return notes
