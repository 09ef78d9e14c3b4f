"""A forecast with the time of its origin."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd

from gatewise.data.calendars import Calendar
from gatewise.deployment.description import deserialize_array
from gatewise.estimators.forecasting.windows import FloatArray


@dataclass(frozen=True)
class DatedForecast:
    """The forecast from the end of a series. A forecaster stores it instead of the training rows.

    Attributes:
        calendar: The calendar of the series.
        origin_time: The time of its last row.
        values: Shape `(horizon, targets)`.
    """

    calendar: Calendar
    origin_time: Any
    values: FloatArray

    def to_json(self) -> dict[str, Any]:
        """Serialize to a model file's ``ending``."""
        time, is_timestamp = self.origin_time, isinstance(self.origin_time, pd.Timestamp)
        return {
            "calendar": self.calendar.to_json(),
            "time": time.isoformat() if is_timestamp else np.asarray(time).item(),
            "zone": getattr(time.tz, "key", None) if is_timestamp else None,
            "forecast": self.values.tolist(),
        }

    @classmethod
    def from_json(cls, entry: dict[str, Any], shape: tuple[int, int]) -> Self:
        """Invert `to_json`. Raises `ModelFileError` unless the forecast has `shape`."""
        time = pd.Timestamp(entry["time"]) if isinstance(entry["time"], str) else entry["time"]
        time = time.tz_convert(entry["zone"]) if entry["zone"] else time
        return cls(Calendar.from_json(entry["calendar"]), time, deserialize_array(entry, "forecast", shape))
