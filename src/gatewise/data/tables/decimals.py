"""Parsing of number columns, with the decimal mark inferred from the table's cells."""

from contextlib import suppress
from functools import cached_property

import pyarrow as pa
import pyarrow.compute as pc

from gatewise._utils.formatting import format_option
from gatewise.data.tables.arrays import Cells, is_text, match_cells, sample_cells, try_cast
from gatewise.data.tables.cells import classify_column
from gatewise.data.tables.errors import CellError
from gatewise.data.tables.numbers import match_numbers, normalize_numbers, replace_null_markers
from gatewise.data.tables.raw_table import RawTable


class NumberParser:
    """Converts the text columns of one table. An ambiguous column, such as 1.234 alone, takes the others' mark.

    Args:
        raw: The table. An assumption about its decimal mark is appended to its notes.
        decimal_mark: The `decimal` option, or None to infer the mark.
    """

    def __init__(self, raw: RawTable, decimal_mark: str | None) -> None:
        self._text_columns = [cells for cells in raw.columns if is_text(cells)]
        self._raw, self._explicit_mark, self._default_mark = raw, decimal_mark, raw.default_decimal_mark

    def parse_column(self, cells: Cells) -> tuple[Cells, Cells]:
        """Return the numbers as canonical text, which keeps every digit, and as floats."""
        if result := self._parse_plain(cells) or self._parse_plain(cells := replace_null_markers(cells)):
            return result
        if pc.all(pc.is_in(lowercase := pc.ascii_lower(cells), pa.array(["false", "true", None]))).as_py():
            cells = lowercase.cast(pa.bool_()).cast(pa.int8()).cast(pa.string())
        canonical = normalize_numbers(cells, self._explicit_mark or self._infer_column_mark(cells))
        return canonical, canonical.cast(pa.float64())

    def parse_batch(self, cells: Cells) -> Cells | None:
        """Return the floats of several concatenated columns, or None unless the table's mark parses them all."""
        if result := self._parse_plain(cells := replace_null_markers(cells)):
            return result[1]
        with suppress(CellError):
            if mark := self._explicit_mark or (self._table_mark if self._sampled_marks == {self._table_mark} else None):
                return normalize_numbers(cells, mark).cast(pa.float64())
        return None

    def _parse_plain(self, cells: Cells) -> tuple[Cells, Cells] | None:
        """The fast path of `parse_column`. Returns None if a cell has a group separator, a unit or other text."""
        if self._table_mark != ".":
            if _has_byte(cells, b"."):
                return None
            cells = pc.replace_substring(cells, ",", ".") if self._table_mark else cells
        floats = try_cast(cells, pa.float64())
        return None if floats is None else (cells, floats)

    @cached_property
    def _table_mark(self) -> str | None:
        """The likely mark of all columns, or None if there is no evidence or it conflicts."""
        if self._default_mark and not any(_has_byte(cells, b",") for cells in self._text_columns):
            return self._explicit_mark or self._default_mark
        marks = self._sampled_marks
        return self._explicit_mark or (self._default_mark if not marks else min(marks) if len(marks) == 1 else None)

    @cached_property
    def _sampled_marks(self) -> set[str]:
        return _find_table_marks(
            [sample_cells(cells) for cells in self._text_columns[:: len(self._text_columns) // 50 + 1]]
        )

    @cached_property
    def _all_marks(self) -> set[str]:
        return _find_table_marks(self._text_columns)

    def _infer_column_mark(self, cells: Cells) -> str:
        """Return the mark that the column's cells require, or else the table's."""
        marks = find_required_marks(cells)
        if len(marks) == 2:
            # The rarer mark is the error, and `normalize_numbers` reports its first line.
            return max(".,", key=lambda mark: match_numbers(cells, mark).sum())
        if marks:
            return marks.pop()
        is_ambiguous = match_cells(cells, ".*[0-9][.,][0-9]{3}[^0-9]*")
        if not is_ambiguous.any():
            return "."
        if len(self._all_marks) == 1:
            return min(self._all_marks)
        row = int(is_ambiguous.argmax())
        has_comma = "," in cells[row].as_py()
        if not has_comma and self._default_mark:
            return self._default_mark
        # In a column with 987, the value 1,012 is slightly larger and not a thousand times smaller.
        if match_cells(cells, "[1-9][0-9]{2}").any() and match_cells(cells, "[1-9][.,][0-9]{3}").any():
            return "." if has_comma else ","
        if self._raw.is_comma_separated and not self._all_marks:
            self._raw.notes.append(
                "Commas in numbers were read as thousands separators; "
                f"{format_option('decimal', ',')} reads them as decimal marks."
            )
            return "."
        raise CellError(
            row,
            "which could have a decimal mark or a thousands separator",
            f"set {format_option('decimal', '.')} or {format_option('decimal', ',')}",
        )


def find_required_marks(cells: Cells) -> set[str]:
    """Return each decimal mark that is the only valid one for some cell.

    >>> find_required_marks(pa.array(["1.234", "12"])), find_required_marks(pa.array(["1.234", "0,5"]))
    (set(), {','})
    """
    point, comma = match_numbers(cells, "."), match_numbers(cells, ",")
    return {mark for mark, is_required in ((".", point & ~comma), (",", comma & ~point)) if is_required.any()}


def _has_byte(cells: Cells, character: bytes) -> bool:
    """Search a column's data buffer, which may also hold the bytes of dropped rows."""
    return character in (cells.buffers()[2] or pa.py_buffer(b"")).to_pybytes()


def _find_table_marks(columns: list[Cells]) -> set[str]:
    # Only number columns are evidence: 10.2024 may be a month, and 1.5 a label.
    numeric = [
        cells for cells in columns if classify_column(sample_cells(cells, 11).to_pylist()) in ("number", "empty")
    ]
    return find_required_marks(pa.chunked_array(numeric, pa.string()))
