"""Parsing of Excel and OpenDocument workbooks."""

import re
import zipfile
import zlib
from datetime import timedelta
from decimal import Decimal
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from python_calamine import CalamineError, CalamineSheet, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

from gatewise._utils.formatting import format_option
from gatewise.data.limits import check_byte_count
from gatewise.data.table_options import TableOptions
from gatewise.data.tables.arrays import Cells, sample_cells
from gatewise.data.tables.cells import classify_cell, classify_column, make_name_key
from gatewise.data.tables.errors import TableError
from gatewise.data.tables.header import HEAD_ROW_COUNT, find_header
from gatewise.data.tables.raw_table import RawTable, check_table_size
from gatewise.data.tables.registry import register_table_format

_BYTES_PER_CELL = 40
_FILLED_CELL = re.compile(rb'c r="([A-Z]{1,3})([0-9]+)"[^>/]*>')


@register_table_format(signatures=(b"PK\x03\x04", b"\xd0\xcf\x11\xe0"))  # ZIP and OLE2 containers
def read_workbook(path: Path, options: TableOptions) -> RawTable:
    """Read the sheet `options.sheet`, or else the only sheet that holds a table."""
    try:
        _check_unpacked_size(path)
        with path.open("rb") as file, CalamineWorkbook.from_filelike(file) as workbook:
            name, rows, notes = _select_sheet(workbook, options.sheet)
    except (CalamineError, zipfile.BadZipFile, zlib.error, EOFError) as error:
        raise TableError(f"the file is not a readable workbook ({error})", "save it again as .xlsx") from None
    check_table_size(f"sheet {name!r}", len(rows), len(rows[0]) if rows else 0)
    header = find_header([[_to_text(cell) for cell in row] for row in rows[:HEAD_ROW_COUNT]], options.header)
    columns = list(zip(*rows[header.data_start :], strict=True))
    line_numbers = np.arange(header.data_start, len(rows)) + 1
    texts = [pa.array(map(_to_text, column), pa.string()) for column in columns]
    raw = RawTable(texts, header.names if columns else None, line_numbers, header.units, [*notes, *header.notes])
    raw.drop_non_data_rows()
    data_rows = (raw.line_numbers - header.data_start - 1).tolist()
    raw.columns = [
        _restore_numbers(cells, [column[row] for row in data_rows])
        for cells, column in zip(raw.columns, columns, strict=True)
    ]
    return raw


def _check_unpacked_size(path: Path) -> None:
    check_byte_count(path.name, path.stat().st_size)
    if not zipfile.is_zipfile(path):
        return
    with zipfile.ZipFile(path) as archive:
        check_byte_count(f"{path.name}, unpacked,", sum(member.file_size for member in archive.infolist()))
        # Calamine allocates the bounding rectangle of all cells, so one distant cell could exhaust the memory.
        for member in filter(re.compile(r"xl/worksheets/[^/]*\.xml").fullmatch, archive.namelist()):
            column_letters, last_row = {b""}, 0
            with archive.open(member) as sheet:
                while chunk := sheet.read(2**22):
                    addresses = _FILLED_CELL.findall(chunk)
                    column_letters.update(column for column, _ in addresses)
                    last_row = max(last_row, int(addresses[-1][1]) if addresses else 0)
            last_column = max(column_letters, key=lambda column: (len(column), column))
            width = sum((letter - 64) * 26**power for power, letter in enumerate(last_column[::-1]))
            subject = f"a sheet of {path.name}, which extends to {last_column.decode()}{last_row},"
            hint = "delete the cells outside the table, or save it as CSV"
            check_byte_count(subject, width * last_row * _BYTES_PER_CELL, hint)


def _select_sheet(workbook: CalamineWorkbook, requested: str | int | None) -> tuple[str, list[list[Any]], list[str]]:
    """Return the name and rows of the selected sheet, and a note if other non-empty sheets were skipped."""
    names = workbook.sheet_names
    if requested is not None:
        lookup = {str(number): name for number, name in enumerate(names, 1)} | {make_name_key(n): n for n in names}
        if (key := make_name_key(str(requested))) not in lookup:
            raise TableError(f"there is no sheet {requested!r}", f"set {format_option('sheet')} to one of {names}")
        names = [lookup[key]]
    else:
        visible = (SheetTypeEnum.WorkSheet, SheetVisibleEnum.Visible)
        names = [sheet.name for sheet in workbook.sheets_metadata if (sheet.typ, sheet.visible) == visible] or names
    sheets = {name: workbook.get_sheet_by_name(name, load_merged_cells=True) for name in names}
    non_empty = [name for name in names if sheets[name].height]
    candidates = [name for name in non_empty if _has_data(sheets[name])] or non_empty or names[:1]
    if len(candidates) != 1:
        raise TableError("several sheets hold a table", f"select one of {candidates} with {format_option('sheet')}")
    [name] = candidates
    notes = [f"Sheet {name!r} was read; the others hold no table."] if len(non_empty) > 1 else []
    return name, _read_rows(sheets[name]), notes


def _read_rows(sheet: CalamineSheet) -> list[list[Any]]:
    """Return the rows from cell A1 on. A vertically merged cell is copied to each of its rows."""
    rows = sheet.to_python(skip_empty_area=False)
    for (top, left), (bottom, _) in sheet.merged_cell_ranges or []:
        for row in rows[top + 1 : bottom + 1]:
            row[left : left + 1] = rows[top][left : left + 1]
    return rows


def _has_data(sheet: CalamineSheet) -> bool:
    """Return whether more than two of the first rows have a number, which excludes a sheet of notes."""
    rows = sheet.to_python(nrows=HEAD_ROW_COUNT)
    return sum(any(classify_cell(_to_text(cell)) == "number" for cell in row) for row in rows) > 2


def _to_text(value: Any) -> str:
    if isinstance(value, float):
        return repr(value).removesuffix(".0")
    if isinstance(value, timedelta):
        return f"{value.days} days {timedelta(0, value.seconds, value.microseconds)}"
    return str(value).strip()


def _restore_numbers(cells: Cells, values: list[Any]) -> Cells:
    """Convert the text `cells` so that decimal mark inference cannot affect the `values` stored as numbers."""
    if not any(type(value) is float for value in values):
        return cells
    if all(type(value) in (float, int) or value == "" for value in values):
        return pa.array([None if value == "" else float(value) for value in values], pa.float64())
    if classify_column(sample_cells(cells).to_pylist()) != "number":
        return cells
    # Among numbers stored as text, 1.234 becomes 1234e-3, which has the same value under either mark.
    texts = cells.to_pylist()
    for row, value in enumerate(values):
        if type(value) is float and "." in texts[row]:
            sign, digits, exponent = Decimal(texts[row]).as_tuple()
            texts[row] = f"{'-' * sign}{''.join(map(str, digits))}e{exponent}"
    return pa.array(texts, pa.string())
