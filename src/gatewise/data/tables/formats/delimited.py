"""Parsing of CSV, TSV and other delimited text."""

import csv
import io
import re
from collections import Counter
from itertools import islice
from pathlib import Path

import numpy as np
import pyarrow.compute as pc

from gatewise.data.limits import MAX_COLUMNS
from gatewise.data.table_options import SEPARATOR_NAMES, TableOptions
from gatewise.data.tables.errors import TableError
from gatewise.data.tables.header import HEAD_ROW_COUNT, find_header
from gatewise.data.tables.raw_table import RawTable, check_table_size
from gatewise.data.tables.registry import register_table_format
from gatewise.data.tables.rows import split_rows
from gatewise.data.tables.separators import infer_separator
from gatewise.data.tables.text import read_utf8
from gatewise.data.tables.wisdm import WISDM_COLUMN_NAMES, has_wisdm_lines, has_wisdm_rows, split_wisdm_records

_HEAD_BYTES = 2**20


# A workbook is identified by its signature. Without one, a file with a workbook's suffix is a text export.
@register_table_format(".csv", ".tsv", ".tab", ".txt", ".dat", ".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
def read_delimited(path: Path, options: TableOptions) -> RawTable:
    """Read a delimited text file, which may be gzipped."""
    data, notes = read_utf8(path, options.encoding)
    separator = SEPARATOR_NAMES.get(options.separator or "", options.separator)
    if directive := re.match(rb'"?sep=([^\n"])"?[,;\t]*(?=\n)', data, re.IGNORECASE):
        separator, data = separator or directive[1].decode(), data[directive.end() :]
    head, line_numbers = _get_head_lines(data, path), None
    is_wisdm = separator in (None, ",") and has_wisdm_lines(head)
    if is_wisdm:
        separator, (data, line_numbers) = ",", split_wisdm_records(data)
    separator = separator or infer_separator(head)
    data = _remove_padding(data, separator, head)

    head = _get_head_lines(data, path)
    rows = _split_head_lines(head, separator)
    header = find_header(rows, options.header)
    body = [row for row in rows[header.data_start :] if any(row)]
    width = Counter(map(len, body)).most_common(1)[0][0] if body else 1
    is_wisdm |= not header.names and has_wisdm_rows(body)
    names = header.names or (WISDM_COLUMN_NAMES if is_wisdm else None)
    if names and width == len(names) + 1 and head[header.data_start].startswith(f'"1"{separator}'):
        names = ["", *names]  # R writes no header cell for its row names.

    check_table_size(path.name, line_count := data.count(b"\n"), width)
    line_numbers = np.arange(1, line_count + 2) if line_numbers is None else line_numbers
    offset = sum(len(line.encode()) for line in head[: header.data_start])
    raw = split_rows(memoryview(data)[offset:], separator, width, names, line_numbers[header.data_start :], path.name)
    raw.units, raw.notes, raw.is_wisdm = header.units, [*notes, *header.notes, *raw.notes], is_wisdm
    if is_wisdm:
        raw.columns[-1] = pc.ascii_rtrim(raw.columns[-1], ";")
    # Spreadsheets that write decimal commas separate cells with semicolons or tabs.
    raw.default_decimal_mark = None if separator in ";\t" else "."
    raw.is_comma_separated = separator == ","
    raw.drop_non_data_rows()
    return raw


def _get_head_lines(data: bytes, path: Path) -> list[str]:
    """Return the first lines. A wide table gives fewer, because they are parsed in Python."""
    head, byte_count = [], 0
    for line in islice(io.BytesIO(data), HEAD_ROW_COUNT):
        if len(line) > MAX_COLUMNS:
            check_table_size(path.name, 1, max(map(line.count, b",;\t")))
        head.append(line.decode())
        byte_count += len(line)
        if byte_count > _HEAD_BYTES and len(head) >= 12:
            break
    return head


def _split_head_lines(head: list[str], separator: str) -> list[list[str]]:
    """Return one row of stripped cells for each line. A cell that spans lines adds empty rows before its row."""
    rows: list[list[str]] = []
    reader = csv.reader(head, delimiter=separator)
    try:
        for row in reader:
            rows += [[]] * (reader.line_num - len(rows) - 1) + [[cell.strip() for cell in row]]
    except csv.Error as error:
        raise TableError(f"the file is not a table, or has an unclosed quotation mark: {error}") from None
    return rows


def _remove_padding(data: bytes, separator: str, head: list[str]) -> bytes:
    """Remove the spaces that Arrow would parse as empty cells, or that would hide an opening quote from it."""
    if separator == " ":
        while b"  " in data:
            data = data.replace(b"  ", b" ")
        return data.replace(b"\n ", b"\n").replace(b" \n", b"\n").strip(b" ")
    if any(f'{separator} "' in line for line in head):
        return data.replace(f'{separator} "'.encode(), f'{separator}"'.encode())
    return data
