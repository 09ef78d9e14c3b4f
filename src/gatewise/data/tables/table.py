"""A table whose columns are converted to numbers, labels or times on request."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from difflib import get_close_matches
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import DTypeLike, NDArray

from gatewise._utils.formatting import format_option
from gatewise.data.table_options import TableOptions
from gatewise.data.tables.arrays import Cells, encode_cells, is_text, sample_cells
from gatewise.data.tables.cells import CellKind, classify_column, make_name_key, normalize_text
from gatewise.data.tables.datetime_parsing import convert_arrow_times, parse_formatted_times, parse_text_times
from gatewise.data.tables.decimals import NumberParser
from gatewise.data.tables.errors import CellError, TableError
from gatewise.data.tables.numbers import replace_null_markers
from gatewise.data.tables.numeric_timestamps import find_unit_in_name, parse_hhmmss, parse_numeric_times
from gatewise.data.tables.raw_table import RawTable
from gatewise.data.tables.times import TimeArray
from gatewise.data.tables.wisdm import infer_wisdm_time_unit

_MAX_LISTED_NAMES = 20
_KIND_SAMPLE_SIZE = 30
_CELLS_PER_BATCH = 2**18


class Table:
    """The data rows of a file, in file order. `read_table` creates it.

    Only the caller knows whether "007" is a number or an id, and whether "NA" is missing or a label. So a column
    keeps its text until `numbers`, `times` or `to_categorical` converts it. Every method matches a column name as
    `find_column` does, and raises `TableError` for an absent column or an invalid cell.

    Attributes:
        source_name: The name of the file in messages.
        names: The unique column names. An unnamed column is "column1", "column2" and so on.
        line_numbers: Each row's line in the file, shape `(row_count,)`.
        dropped_row_count: The number of rows below the header that were dropped.
        has_header: Whether the file names its columns.
        is_wisdm: Whether the file has the layout of WISDM's raw text.
        rate: The sampling rate in Hz, if the file's preamble states it.
    """

    def __init__(self, source_name: str, raw: RawTable, options: TableOptions) -> None:
        self._columns, self._units, row_index_names = raw.assign_column_names()
        self._options, self._number_parser, self._notes = options, NumberParser(raw, options.decimal), raw.notes
        self.source_name = source_name
        self.line_numbers, self.dropped_row_count = raw.line_numbers, raw.dropped_row_count
        self.names = tuple(name for name in self._columns if name not in row_index_names)
        self.has_header, self.is_wisdm, self.rate = raw.names is not None, raw.is_wisdm, raw.rate
        self._names_by_key = {make_name_key(name): name for name in reversed(self.names)}

    def __len__(self) -> int:
        return len(self.line_numbers)

    @property
    def notes(self) -> tuple[str, ...]:
        """What was dropped, and what the conversions so far have assumed, one sentence each."""
        return tuple(dict.fromkeys(self._notes))

    def describe_row(self, row: int) -> str:
        """Return "line N of FILE" for the row index `row`."""
        return f"line {self.line_numbers[row]} of {self.source_name}"

    def find_column(self, name: str) -> str | None:
        """Return the column that matches `name`, ignoring case, spaces and underscores, or None."""
        match = self._names_by_key.get(make_name_key(name))
        return name if match and name in self._columns else match

    def resolve_column(self, name: str, option: str = "") -> str:
        """Return the column that matches `name`, which may also be a row index that `names` omits.

        Args:
            name: The requested column.
            option: The option that requested it, formatted for the error message.

        Raises:
            TableError: If no column matches.
        """
        key = make_name_key(name)
        if match := self.find_column(name) or next((c for c in self._columns if make_name_key(c) == key), None):
            return match
        close_keys = get_close_matches(key, self._names_by_key, n=1)
        suggestion = f"did you mean {self._names_by_key[close_keys[0]]!r}? The" if close_keys else "the"
        omitted_count = len(self.names) - _MAX_LISTED_NAMES
        suffix = f" and {omitted_count:,} more" if omitted_count > 0 else ""
        raise TableError(
            f"there is no column {name!r}{f' for {option}' if option else ''}",
            f"{suggestion} columns are {', '.join(self.names[:_MAX_LISTED_NAMES])}{suffix}",
            self.source_name,
        )

    def infer_kind(self, name: str) -> CellKind:
        """Return the majority kind of the cells of column `name`. Years and Unix times are "number"."""
        cells = self._get_cells(name)
        if cells.null_count == len(cells):
            return "empty"
        if not is_text(cells):
            return "time" if pa.types.is_temporal(cells.type) else "number"
        sample = replace_null_markers(sample_cells(cells, _KIND_SAMPLE_SIZE)).drop_null()
        if 3 * len(sample) < _KIND_SAMPLE_SIZE < len(cells):
            sample = sample_cells(replace_null_markers(cells).drop_null(), _KIND_SAMPLE_SIZE)
        return classify_column(sample.to_pylist())

    def numbers(self, name: str, *, row_count: int | None = None) -> NDArray[np.float64]:
        """Convert a column to floats.

        Args:
            name: The column.
            row_count: The number of leading rows to convert. By default all.

        Returns:
            Shape `(row_count,)`, NaN where missing.
        """
        with self._translate_cell_errors(name):
            return self._parse_numbers(self._get_cells(name)[:row_count])[1]

    def to_matrix(self, names: Sequence[str], dtype: DTypeLike = np.float64) -> NDArray[Any]:
        """Convert the columns `names` to numbers of type `dtype`. Returns shape `(row_count, len(names))`."""
        values = np.empty((len(names), len(self)), dtype)
        batch_size = max(_CELLS_PER_BATCH // len(self), 1)
        for start in range(0, len(names), batch_size):
            batch_names = names[start : start + batch_size]
            batch = self._parse_number_batch(batch_names) if len(batch_names) > 1 else None
            # Single columns are slower in a wide table, but get their own decimal mark and locate an invalid cell.
            for index, name in enumerate(batch_names):
                values[start + index] = self.numbers(name) if batch is None else batch[index]
        return np.ascontiguousarray(values.T)

    def to_categorical(self, name: str) -> "pd.Categorical[str]":
        """Convert column `name` to labels, which keep their spelling. Only an empty cell is missing."""
        cells = self._get_cells(name)
        if not is_text(cells):
            cells = pc.if_else(cells.is_null(nan_is_null=True), "", cells.cast(pa.string()))
        labels, codes = encode_cells(cells)
        label_codes, categories = pd.factorize(np.array([normalize_text(label) or None for label in labels], object))
        return pd.Categorical.from_codes(label_codes[codes], pd.Index(categories, dtype=object))

    def times(self, name: str, time_of_day_name: str | None = None) -> TimeArray:
        """Convert a column to times.

        Args:
            name: The column of times, or of dates.
            time_of_day_name: A second column with the time of day of each date, which may be written as HHMMSS.

        Returns:
            The time of each row. Plain numbers without a stated unit count from 1970 if they then fall in 1980 to 2040
            with plausible steps, and are seconds if their steps are below 1. Others give order and gaps but no rate.
        """
        times = self._parse_times(name, self._options.time_format)
        if time_of_day_name is None:
            return times
        time_of_day = self.parse_hhmmss(time_of_day_name) or self._parse_times(time_of_day_name, None)
        if not times.has_dates and self.infer_kind(name) == "number":
            hint = f"set {format_option('time_format')} to a format such as '%y%m%d'"
            raise TableError(f"the numbers in column {name!r} are not dates of a known format", hint, self.source_name)
        if not times.has_dates or time_of_day.has_dates or not time_of_day.has_known_unit:
            problem = f"columns {name!r} and {time_of_day_name!r} are not a date and a time of day"
            raise TableError(problem, source_name=self.source_name)
        return times.with_time_of_day(time_of_day)

    def parse_hhmmss(self, name: str) -> TimeArray | None:
        """Convert column `name` to times of day if it holds HHMMSS integers and has no unit. Otherwise return None."""
        has_unit = self._options.time_unit or find_unit_in_name(f"{name} {self._units[self.resolve_column(name)]}")
        return parse_hhmmss(self.numbers(name)) if self.infer_kind(name) == "number" and not has_unit else None

    def _get_cells(self, name: str) -> Cells:
        return self._columns[name if name in self._columns else self.resolve_column(name)]

    def _parse_times(self, name: str, time_format: str | None) -> TimeArray:
        cells, name = self._get_cells(name), self.resolve_column(name)
        with self._translate_cell_errors(name):
            if pa.types.is_temporal(cells.type):
                return convert_arrow_times(cells)
            if time_format:
                return parse_formatted_times(replace_null_markers(cells.cast(pa.string())), time_format)
            if self.infer_kind(name) in ("time", "text"):
                return parse_text_times(replace_null_markers(cells), self._options.day_first)
            exact_cells, values = self._parse_numbers(cells)
            unit = self._options.time_unit or (infer_wisdm_time_unit(values) if self.is_wisdm else None)
            return parse_numeric_times(exact_cells, values, f"{name} {self._units[name]}", unit)

    def _parse_number_batch(self, names: Sequence[str]) -> NDArray[np.float64] | None:
        """Parse text columns in one call. Returns `(len(names), row_count)`, or None if one needs separate parsing."""
        columns = [self._get_cells(name) for name in names]
        floats = self._number_parser.parse_batch(pa.concat_arrays(columns)) if all(map(is_text, columns)) else None
        return None if floats is None else np.asarray(floats).reshape(len(names), -1)

    def _parse_numbers(self, cells: Cells) -> tuple[Cells, NDArray[np.float64]]:
        """Return the numbers both without rounding, as stored or as canonical text, and as floats."""
        if pa.types.is_temporal(cells.type):
            raise CellError(0, "which is a time and not a number", f"select it with {format_option('time')}")
        if not is_text(cells):
            return cells, np.array(cells.cast(pa.float64(), safe=False))
        canonical, floats = self._number_parser.parse_column(cells)
        return canonical, floats.to_numpy(zero_copy_only=False, writable=True)

    @contextmanager
    def _translate_cell_errors(self, name: str) -> Iterator[None]:
        try:
            yield
        except CellError as error:
            cell = self._get_cells(name)[error.row].cast(pa.string()).as_py()
            problem = f"line {self.line_numbers[error.row]} has {cell[:80]!r} in column {name!r}, {error.problem}"
            raise TableError(problem, error.hint, self.source_name) from None
