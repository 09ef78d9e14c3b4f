"""Empatica's exports, whose first two rows repeat the start time and the sampling rate in every column."""

import numpy as np

from gatewise.data.tables.errors import TableError
from gatewise.data.tables.table import Table

# Unix seconds from 2001 to 2039.
_MIN_START_TIME, _MAX_START_TIME = 1e9, 2.2e9
_MAX_RATE = 1024
_MAX_COLUMNS = 3


def parse_preamble_rate(table: Table) -> float | None:
    """Return the sampling rate in Hz if `table` has no header and begins with Empatica's two rows, else None."""
    if table.has_header or len(table) < 3 or not 0 < len(table.names) <= _MAX_COLUMNS:
        return None
    try:
        start_times, rates, values = np.transpose([table.numbers(name, row_count=3) for name in table.names])
    except TableError:
        return None
    start_time, rate = np.fmax.reduce(start_times), np.fmax.reduce(rates)
    is_repeated = not ((start_times < start_time) | (rates < rate)).any()
    has_start_time = _MIN_START_TIME < start_time < _MAX_START_TIME and not (values > start_time / 10).any()
    return float(rate) if is_repeated and has_start_time and 0 < rate <= _MAX_RATE else None
