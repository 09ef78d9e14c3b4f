"""The unconverted cells below a header, and the removal of rows and columns that are not data."""

import re
from collections import Counter
from dataclasses import dataclass, field
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from gatewise.data.limits import MAX_CELLS, MAX_COLUMNS, check_count_limit
from gatewise.data.tables.arrays import (
    Cells,
    is_filled,
    is_supported_type,
    is_text,
    normalize_column,
    sample_cells,
    to_mask,
    try_cast,
)
from gatewise.data.tables.cells import classify_cell, classify_column, make_name_key
from gatewise.data.tables.dates import MAX_YEAR, MIN_YEAR, split_date

_TOTAL = re.compile(r"(grand |sub)?(totals?|sum|summe|gesamt\w*|totale|somme):?", re.IGNORECASE)
_UNNAMED = re.compile(r"|Unnamed: \d+|__index_level_\d+__")
_TIME_OF_DAY = re.compile(r"\d{1,2}(:\d\d){1,2}( ?[AP]M)?", re.IGNORECASE)
_MAX_FOOTER_ROWS = 30


def check_table_size(subject: str, row_count: int, column_count: int) -> None:
    """Raise `SizeLimitError` if the table that `subject` names would exceed `MAX_COLUMNS` or `MAX_CELLS`."""
    check_count_limit(subject, column_count, MAX_COLUMNS, "columns")
    check_count_limit(subject, row_count * column_count, MAX_CELLS, "cells")


@dataclass
class RawTable:
    """The result of a format's parser, from which a `Table` is built.

    Attributes:
        columns: Arrow arrays: stripped text without nulls, or values of the type that the file stores.
        names: The header cell of each column, or None without a header.
        line_numbers: Each row's line in the file, shape `(row_count,)`.
        units: The header's unit for each column. It may be shorter than `columns`.
        notes: What was dropped or assumed, one sentence each.
        dropped_row_count: The number of rows below the header that were dropped.
        default_decimal_mark: The decimal mark that the format implies, if any.
        is_comma_separated: Whether the delimiter is a comma. "5,517" is then 5517, unless another cell
            requires a decimal comma.
        is_wisdm: Whether the file has the layout of WISDM's raw text.
        rate: The sampling rate in Hz, if the file's preamble states it.
    """

    columns: list[Cells]
    names: list[str] | None
    line_numbers: NDArray[np.int64]
    units: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    dropped_row_count: int = 0
    default_decimal_mark: str | None = None
    is_comma_separated: bool = False
    is_wisdm: bool = False
    rate: float | None = None

    @classmethod
    def from_arrow(cls, table: pa.Table, file_schema: pa.Schema | None = None) -> Self:
        """Convert an Arrow table, and drop its columns of lists, structs or bytes with a note.

        Args:
            table: The named and typed columns.
            file_schema: The schema of the whole file, if the parser has already skipped such columns.
        """
        dropped = [column.name for column in file_schema or table.schema if not is_supported_type(column.type)]
        notes = [f"Dropped the columns of lists, structs or bytes: {', '.join(dropped)}."] if dropped else []
        table = table.select([index for index, column in enumerate(table.schema) if is_supported_type(column.type)])
        names = [name.strip() for name in table.column_names]
        return cls(list(map(normalize_column, table.columns)), names, np.arange(table.num_rows) + 1, notes=notes)

    def record_dropped_rows(self, line_numbers: NDArray[np.int64], description: str) -> None:
        """Count the rows at `line_numbers` as dropped, and add a note that calls them `description`."""
        if len(line_numbers):
            self.dropped_row_count += len(line_numbers)
            self.notes.append(f"Dropped {len(line_numbers):,} {description}, the first at line {line_numbers[0]}.")

    def drop_rows(self, rows: NDArray[np.intp], description: str) -> None:
        """Remove the sorted row indices `rows`, and add a note that calls them `description`."""
        if len(rows):
            self.record_dropped_rows(self.line_numbers[rows], description)
            remaining = np.delete(np.arange(len(self.line_numbers)), rows)
            is_suffix, indices = rows[0] == len(remaining), pa.array(remaining)
            self.columns = [cells[: len(remaining)] if is_suffix else cells.take(indices) for cells in self.columns]
            self.line_numbers = self.line_numbers[remaining]

    def drop_non_data_rows(self) -> None:
        """Remove empty rows, the headers of concatenated files, and trailing totals and comments."""
        self.drop_rows(self._find_equal_rows([""] * len(self.columns)), "empty row(s)")
        if self.names:
            self.drop_rows(self._find_equal_rows(self.names), "repeated header(s)")
        if self._has_leading_live_quote():
            self.drop_rows(np.arange(1), "row(s) with a time of day in place of the date")
        stop = row_count = len(self.line_numbers)
        while stop > max(row_count - _MAX_FOOTER_ROWS, 1) and self._is_footer(stop - 1):
            stop -= 1
        self.drop_rows(np.arange(stop, row_count), "row(s) of totals or comments below the data")

    def assign_column_names(self) -> tuple[dict[str, Cells], dict[str, str], set[str]]:
        """Return the columns and their units under unique names, and the names of the row index columns."""
        columns, units, row_index_names = {}, {}, set()
        stem_counts: Counter[str] = Counter()
        for index, cells in enumerate(self.columns):
            name = " ".join(self.names[index].split()) if self.names else ""
            is_unnamed = bool(_UNNAMED.fullmatch(name))
            if is_unnamed and not is_filled(cells).any():
                continue
            is_index = bool(self.names) and _is_row_index(cells, name, is_unnamed and (index < 2 or bool(name)))
            name = stem = f"column{index + 1}" if is_unnamed else name
            stem_counts[stem] += 1
            while name in columns:
                name = f"{stem} ({stem_counts[stem]})"
                stem_counts[stem] += name in columns
            columns[name] = cells
            units[name] = self.units[index] if index < len(self.units) else ""
            if is_index and len(self.columns) > 1:
                row_index_names.add(name)
                self.notes.append(f"Dropped column {name!r}, which is a row index.")
        return columns, units, row_index_names

    def _has_leading_live_quote(self) -> bool:
        """Return whether the first column has a bare time of day above its dates, as an unfinished day's price has."""
        if len(self.line_numbers) < 3 or not self.columns or not is_text(self.columns[0]):
            return False
        first, *others = self.columns[0][:3].to_pylist()
        return bool(_TIME_OF_DAY.fullmatch(first or "")) and all(split_date(cell or "") for cell in others)

    def _find_equal_rows(self, expected_row: list[str]) -> NDArray[np.intp]:
        rows = None
        for cells, cell in zip(self.columns, expected_row, strict=True):
            cells = cells if rows is None else cells.take(rows)
            if cell and is_text(cells):
                # The header of a concatenated file may start with that file's byte order mark.
                is_equal = to_mask(pc.is_in(cells, pa.array([cell, f"\ufeff{cell}"])))
            else:
                is_equal = ~is_filled(cells)
            rows = np.flatnonzero(is_equal) if rows is None else rows[is_equal]
            if not len(rows):
                break
        # Numeric names such as 0, 1, 2 may also be a row of data.
        if rows is None or (any(expected_row) and "text" not in map(classify_cell, expected_row)):
            return np.arange(0)
        return rows

    def _is_footer(self, row: int) -> bool:
        columns = self.columns if len(self.columns) <= 40 else self.columns[:30] + self.columns[-10:]
        filled = [(cells, cell) for cells in columns if (cell := cells[row].as_py())]
        words = [(cells, cell) for cells, cell in filled if classify_cell(cell) == "text"]
        # A word that occurs earlier in its column is a label.
        new_words = [(cells, cell) for cells, cell in words if pc.index(cells, cell).as_py() == row]
        if any(_TOTAL.fullmatch(cell) for _, cell in new_words):
            return True
        if not new_words or new_words[0][0] is not filled[0][0]:
            return False
        kind = classify_column(sample_cells(filled[0][0][:row]).to_pylist())
        if kind == "text":
            return len(filled) == 1 and len(columns) > 2
        return kind == "time" or len(words) == len(filled) or 2 * len(filled) <= len(columns)


def _is_row_index(cells: Cells, name: str, is_unnamed: bool) -> bool:
    """Return whether a column is the row index that pandas or R saved. As a channel, it would leak the row order."""
    if not is_unnamed and make_name_key(name) not in ("index", "level0", "#", "row", "rownames", "no.", "nr."):
        return False
    integers = None if pa.types.is_temporal(cells.type) else try_cast(cells, pa.int64())
    if integers is None or integers.null_count or not len(integers):
        return False
    values = np.asarray(integers)
    is_time = values.min() > 10**7 or (values.min() >= MIN_YEAR and values.max() <= MAX_YEAR)
    return not is_time and bool(is_unnamed or np.all(np.diff(values) == 1))
