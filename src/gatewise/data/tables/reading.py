"""`read_table`: from a file of a registered format to a `Table`."""

from os import PathLike
from pathlib import Path

import numpy as np

from gatewise.data.table_options import TableOptions
from gatewise.data.tables.empatica import parse_preamble_rate
from gatewise.data.tables.errors import TableError
from gatewise.data.tables.registry import find_parser
from gatewise.data.tables.table import Table


def read_table(path: str | PathLike[str], options: TableOptions | None = None, *, name: str | None = None) -> Table:
    """Read a CSV, TSV, Excel or Parquet file, or WISDM's raw text. Text may be gzipped.

    The file's first bytes select the format, because many ".xls" exports are text.

    Args:
        path: The file.
        options: The parsing options. Those that are None are inferred from the file.
        name: The name of the file in messages. By default the last component of `path`.

    Returns:
        The data rows, without titles, repeated headers, empty rows and totals.

    Raises:
        TableError: If the file is unreadable, malformed or empty.
        SizeLimitError: If the file exceeds a size limit.
    """
    path, options = Path(path), options or TableOptions()
    name = name or path.name
    try:
        raw = find_parser(path)(path, options)
    except TableError as error:
        error.source_name = name
        raise
    if not len(raw.line_numbers) or not raw.columns:
        raise TableError(" ".join(["there are no rows of data.", *raw.notes]), source_name=name)
    table = Table(name, raw, options)
    if rate := parse_preamble_rate(table):
        raw.rate = rate
        raw.drop_rows(np.arange(2), f"row(s) with the start time and the sampling rate, {rate:g} Hz")
        return Table(name, raw, options)
    return table
