"""A column of times with nanosecond precision and UTC offsets."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import NDArray

NANOSECONDS_PER_SECOND = 10**9
NANOSECONDS_PER_DAY = 86_400 * NANOSECONDS_PER_SECOND


@dataclass(frozen=True, eq=False)
class TimeArray:
    """The time of each row. Every array has shape `(row_count,)`.

    Attributes:
        nanoseconds: 0 where missing. With `has_dates`, the time since 1970: in UTC if there are `utc_offsets`, else
            in local time. Without it, the time since the column's zero.
        is_missing: Whether each row has no time.
        has_dates: Whether the values are calendar times and not elapsed times.
        has_known_unit: False for plain numbers of no stated unit, which give an order and gaps but no rate in Hz.
        scale: For plain numbers, the factor by which they were multiplied to give `nanoseconds`.
        utc_offsets: Each row's offset from UTC in seconds, if the file has offsets.
        time_zone: The name of the time zone, if the file has one.
    """

    nanoseconds: NDArray[np.int64]
    is_missing: NDArray[np.bool_]
    has_dates: bool
    has_known_unit: bool = True
    scale: int = NANOSECONDS_PER_SECOND
    utc_offsets: NDArray[np.int64] | None = None
    time_zone: str | None = None

    def __len__(self) -> int:
        return len(self.nanoseconds)

    @property
    def utc(self) -> NDArray[np.datetime64]:
        """The times in UTC, NaT where missing."""
        return np.where(self.is_missing, np.datetime64("NaT", "ns"), self.nanoseconds.view("M8[ns]"))

    @property
    def wall(self) -> NDArray[np.datetime64]:
        """The local wall-clock times, NaT where missing."""
        return self.utc if self.utc_offsets is None else self.utc + self.utc_offsets.view("m8[s]")

    @property
    def elapsed_seconds(self) -> NDArray[np.float64]:
        """The seconds since the earliest time, NaN where missing."""
        earliest = self.nanoseconds.min(where=~self.is_missing, initial=np.iinfo(np.int64).max)
        # Unsigned, because three centuries of nanoseconds overflow a signed difference.
        return np.where(self.is_missing, np.nan, (self.nanoseconds - earliest).view(np.uint64) / NANOSECONDS_PER_SECOND)

    def take(self, rows: NDArray[np.integer] | NDArray[np.bool_] | slice) -> Self:
        """Return the times that `rows` selects: indices, a mask or a slice."""
        offsets = None if self.utc_offsets is None else self.utc_offsets[rows]
        return replace(self, nanoseconds=self.nanoseconds[rows], is_missing=self.is_missing[rows], utc_offsets=offsets)

    def with_time_of_day(self, time_of_day: "TimeArray") -> Self:
        """Combine the date of each row with the same row of `time_of_day`."""
        offsets = self.utc_offsets if time_of_day.utc_offsets is None else time_of_day.utc_offsets
        midnights = self.wall.view(np.int64) // NANOSECONDS_PER_DAY * NANOSECONDS_PER_DAY
        wall = midnights + time_of_day.wall.view(np.int64) % NANOSECONDS_PER_DAY
        utc = wall if offsets is None else wall - offsets * NANOSECONDS_PER_SECOND
        is_missing = self.is_missing | time_of_day.is_missing
        return replace(self, nanoseconds=np.where(is_missing, 0, utc), is_missing=is_missing, utc_offsets=offsets)
