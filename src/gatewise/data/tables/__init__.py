"""Parsing of CSV, TSV, Excel and Parquet files into a `Table` of numbers, labels and times.

A module of `formats` returns a `RawTable` of unconverted cells, and `registry` selects the module for a file.
`Table` converts a column on request, with `decimals`, `datetime_parsing` or `numeric_timestamps`.
"""

from gatewise.data.table_options import TableOptions
from gatewise.data.tables.errors import TableError
from gatewise.data.tables.reading import read_table
from gatewise.data.tables.registry import get_table_suffixes
from gatewise.data.tables.table import Table
from gatewise.data.tables.times import TimeArray

__all__ = ["Table", "TableError", "TableOptions", "TimeArray", "get_table_suffixes", "read_table"]
