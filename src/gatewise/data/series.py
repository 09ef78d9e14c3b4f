"""`TimeSeries`: a single series to forecast."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from gatewise.data.calendars import format_iso_times, infer_calendar
from gatewise.data.options import ReadOptions


@dataclass(frozen=True, eq=False)
class TimeSeries:
    """Values over time, oldest first. ``series[start:stop]`` selects rows.

    Attributes:
        values: Shape `(row_count, channel_count)`. NaN marks a missing value.
        names: The name of each channel.
        times: The date or step number of each row.
        notes: What was assumed, changed or dropped in reading.
        options: The options that the series was read with.
    """

    values: NDArray[np.float64]
    names: tuple[str, ...]
    times: pd.Index
    notes: tuple[str, ...] = ()
    options: ReadOptions = field(default_factory=ReadOptions)

    def __len__(self) -> int:
        return len(self.values)

    def __getitem__(self, rows: Any) -> "TimeSeries":
        return replace(self, values=self.values[rows], times=self.times[rows])

    def describe(self) -> dict[str, Any]:
        """Return the row count, the first and last times, the calendar and the last values, as JSON values."""
        first_time, last_time = format_iso_times(self.times[[0, -1]], like=self.times)
        return {
            "rows": len(self),
            "first_time": first_time,
            "last_time": last_time,
            "calendar": str(infer_calendar(self.times)),
            "last_values": dict(zip(self.names, self.values[-1].tolist(), strict=True)),
        }
