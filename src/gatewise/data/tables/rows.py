"""Splitting of delimited lines into columns, including ragged rows, which have too few or too many cells."""

import csv
from itertools import zip_longest
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
from numpy.typing import NDArray

from gatewise._utils.formatting import format_option
from gatewise.data.tables.arrays import Cells, is_filled
from gatewise.data.tables.errors import TableError
from gatewise.data.tables.raw_table import RawTable, check_table_size

type _RaggedRows = dict[int, list[str]]

_BLOCK_BYTES = 2**24


def split_rows(
    data: memoryview,
    separator: str,
    width: int,
    names: list[str] | None,
    line_numbers: NDArray[np.int64],
    file_name: str,
) -> RawTable:
    """Split the text below a header into columns, and pad or drop its ragged rows.

    Args:
        data: UTF-8 text with LF line endings.
        separator: The column separator.
        width: The most frequent number of cells in a row.
        names: The header cells, or None without a header.
        line_numbers: The line in the file of each line of `data`.
        file_name: The subject of a size limit error.
    """
    columns, ragged_rows = _parse_csv(data, separator, width)
    row_count = len(columns[0]) + len(ragged_rows)
    is_ragged = np.zeros(row_count, bool)
    is_ragged[list(ragged_rows)] = True
    has_final_newline = bytes(data[-1:]) == b"\n"
    if row_count < len(line_numbers) - has_final_newline:
        line_numbers = line_numbers[_find_row_starts(columns, ragged_rows, is_ragged, line_numbers, separator)]
    line_numbers = line_numbers[:row_count]

    # A row's length includes its empty cells, except those beyond the last column.
    column_count = len(names) if names else width
    lengths = np.full(row_count, min(width, column_count), np.int32)
    for index in range(column_count, width):
        lengths[np.flatnonzero(~is_ragged)[is_filled(columns[index])]] = index + 1
    for row, cells in ragged_rows.items():
        filled_length = _get_filled_length(cells)
        lengths[row] = max(filled_length, min(len(cells), column_count)) if filled_length else column_count
    min_length = _get_filled_length(names) if names else width
    is_short, is_long = lengths < min_length, lengths > column_count

    # Many ragged rows are intentional: sequences of unequal length, or an optional last column.
    # A few are corrupt, and which of their cells is missing cannot be determined.
    has_variable_width = width < min_length or (
        np.count_nonzero((is_short & (lengths > 2)) | (is_long & (not names))) > max(1, row_count // 20)
    )
    if np.count_nonzero(is_long) > row_count // 1000 and (names or not has_variable_width):
        row = int(is_long.argmax())
        raise TableError(
            f"line {line_numbers[row]} has {lengths[row]} cells, but the table has {column_count} columns",
            f"quote each cell that contains {separator!r}, "
            f"or set {format_option('separator')} or {format_option('header')}",
        )
    is_corrupt = is_long & bool(names) if has_variable_width else is_short | is_long
    if row_count and names and not has_final_newline:
        # A last line that is shorter than all others was truncated, possibly inside a number.
        is_corrupt[-1] |= lengths[-1] < lengths[:-1].min(initial=min_length)
    column_count = int(lengths[~is_corrupt].max(initial=column_count))
    check_table_size(file_name, row_count, column_count)

    columns = columns[:column_count] + [pa.repeat("", len(columns[0]))] * (column_count - width)
    raw = RawTable(_merge_ragged_rows(columns, ragged_rows, is_ragged, is_corrupt), names, line_numbers[~is_corrupt])
    raw.record_dropped_rows(line_numbers[is_corrupt], f"row(s) without the table's {column_count} cells")
    if padded_count := np.count_nonzero((lengths < (min_length if names else column_count)) & ~is_corrupt):
        raw.notes.append(f"Padded {padded_count:,} short row(s) with missing values.")
    return raw


def _get_filled_length(cells: list[str]) -> int:
    """Return the length of `cells` without the trailing empty ones."""
    return max((index + 1 for index, cell in enumerate(cells) if cell), default=0)


def _parse_csv(data: memoryview, separator: str, width: int) -> tuple[list[Cells], _RaggedRows]:
    """Return the columns of the rows that have `width` cells, and the other rows by row index."""
    ragged_lines: dict[int, str] = {}

    def record_ragged_row(row: Any) -> str:
        ragged_lines[row.number - 1] = row.text
        return "skip"

    if not len(data):
        return [pa.array([], pa.string())] * width, {}
    keys = [str(index) for index in range(width)]
    try:
        # Arrow reports the number of an invalid row only when it runs on one thread.
        columns = pyarrow.csv.read_csv(
            pa.BufferReader(data),
            pyarrow.csv.ReadOptions(column_names=keys, use_threads=False, block_size=min(len(data) + 1, _BLOCK_BYTES)),
            pyarrow.csv.ParseOptions(
                delimiter=separator,
                newlines_in_values=True,
                ignore_empty_lines=False,
                invalid_row_handler=record_ragged_row,
            ),
            pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(keys, pa.string()), check_utf8=False),
        ).columns
        ragged_rows = {
            row: [cell.strip() for cell in next(csv.reader([text], delimiter=separator), [])]
            for row, text in ragged_lines.items()
        }
    except (pa.ArrowInvalid, csv.Error):
        raise TableError("a cell is too long to parse", "look for an unclosed quotation mark") from None
    # Replacing the columns one by one frees each untrimmed column at once.
    for index, cells in enumerate(columns):
        columns[index] = pc.utf8_trim_whitespace(cells).combine_chunks()
    return columns, ragged_rows


def _find_row_starts(
    columns: list[Cells],
    ragged_rows: _RaggedRows,
    is_ragged: NDArray[np.bool_],
    line_numbers: NDArray[np.int64],
    separator: str,
) -> NDArray[np.int64]:
    """Return the index of each row's first line when quoted cells span lines. Raises if a cell contains whole rows."""
    newline_counts, separator_counts = np.zeros((2, len(is_ragged)), np.int64)
    for cells in columns:
        counts = np.asarray(pc.count_substring(cells, "\n"))
        newline_counts[~is_ragged] += counts
        separator_counts[~is_ragged] += np.asarray(pc.count_substring(cells, separator)) * (counts > 0)
    for row, texts in ragged_rows.items():
        newline_counts[row] = sum(text.count("\n") for text in texts)
        separator_counts[row] = sum(text.count(separator) for text in texts if "\n" in text)
    starts = np.arange(len(is_ragged)) + np.cumsum(newline_counts) - newline_counts
    contains_rows = (newline_counts > 0) & (separator_counts >= newline_counts * (len(columns) - 1))
    if contains_rows.any():
        raise TableError(f"line {line_numbers[starts[contains_rows.argmax()]]} has an unclosed quotation mark")
    return np.asarray(starts)


def _merge_ragged_rows(
    columns: list[Cells], ragged_rows: _RaggedRows, is_ragged: NDArray[np.bool_], is_corrupt: NDArray[np.bool_]
) -> list[Cells]:
    """Insert the padded ragged rows at their row indices, and remove every corrupt row."""
    valid_rows = [cells for row, cells in ragged_rows.items() if not is_corrupt[row]]
    if not valid_rows and not is_corrupt[~is_ragged].any():
        return columns
    indices = np.where(is_ragged, len(columns[0]) + np.cumsum(is_ragged & ~is_corrupt), np.cumsum(~is_ragged)) - 1
    order = pa.array(indices[~is_corrupt])
    ragged_columns = zip_longest(*valid_rows, fillvalue="")
    return [
        pa.concat_arrays([cells, pa.array(next(ragged_columns, [""] * len(valid_rows)), pa.string())]).take(order)
        for cells in columns
    ]
