"""The options of `read`, and their validation."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from numbers import Integral, Real
from typing import Any, Self

from gatewise.data.table_options import TableOptions, reject_option
from gatewise.exceptions import ParameterError

LAYOUTS = ("long", "wide", "continuous")
# The keys in a model file. Each is also a field of `ReadOptions` and a keyword of `read`, so none may be renamed.
_OPTION_NAMES = (
    *("separator", "decimal", "day_first", "time_format", "time_unit", "header", "sheet", "encoding"),
    *("label", "target", "sequence", "group", "time", "channels", "ignore", "window", "step", "rate", "source_rate"),
    *("channels_first", "missing_value", "layout", "images", "image_size"),
)


@dataclass(frozen=True, kw_only=True)
class ReadOptions(TableOptions):
    """The keywords of `read`, including those of `TableOptions`. Each option that is None is inferred from the file.

    For `label`, `sequence`, `group` and `time`, the value "none" states that there is no such column.

    Attributes:
        label: The column of classes.
        target: The columns of regression targets.
        sequence: The columns that identify a sample or recording within its group.
        group: The column of subjects. For a directory, a pattern in the path.
        time: The column of times or step numbers, or a column of dates and a column of times of day.
        channels: The channels to read: names, globs (`acc_*`) or ranges (`acc_x:gyro_z`, or `0:131` by index).
        ignore: The columns to exclude, in the syntax of `channels`.
        window: The number of steps in each window that is cut from a continuous recording.
        step: The number of steps between the starts of consecutive windows. By default windows do not overlap.
        rate: The sampling rate to resample to, in Hz. For data without times or `source_rate`, its actual rate.
        source_rate: The sampling rate of a file without times, in Hz. The data is resampled from it to `rate`, or to
            the model's rate.
        channels_first: Whether an array has shape `(sample_count, channel_count, step_count)`. By default channels
            are last, and an array whose last axis is evidently time raises an error. White noise, and values that are
            smooth along both axes, are no evidence.
        missing_value: The sentinel that the sensor writes for a missing value.
        layout: "long" (one row per step), "wide" (one row per sample) or "continuous" (recordings to cut into windows).
        images: Whether a 3-D array holds images.
        image_size: The size to resize images to, such as "64" or "64x48".

    Examples:
        >>> ReadOptions().updated({"channels": "acc_*, gyro_x", "window": 128}).channels
        ('acc_*', 'gyro_x')
    """

    label: str | None = None
    target: tuple[str, ...] | None = None
    sequence: tuple[str, ...] | None = None
    group: str | None = None
    time: tuple[str, ...] | None = None
    channels: tuple[str, ...] | None = None
    ignore: tuple[str, ...] | None = None
    window: int | None = None
    step: int | None = None
    rate: float | None = None
    source_rate: float | None = None
    channels_first: bool | None = None
    missing_value: float | None = None
    layout: str | None = None
    images: bool | None = None
    image_size: str | None = None

    def updated(self, options: Mapping[str, Any]) -> Self:
        """Validate and apply options.

        Args:
            options: Values by field name. None is ignored, and a list may be a comma-separated string.

        Returns:
            A copy with those values.

        Raises:
            ParameterError: If a name is unknown or a value is invalid.
        """
        if unknown := sorted(set(options) - set(_OPTION_NAMES)):
            names = ", ".join(_OPTION_NAMES)
            raise ParameterError(f"there is no reading option {unknown[0]!r}; the options are {names}")
        values = {name: _parse_option(name, value) for name, value in options.items() if value is not None}
        return replace(self, **values)

    def to_json(self) -> dict[str, Any]:
        """Return the options that are not None as a JSON object, which `updated` accepts."""
        values = {key: value for key in _OPTION_NAMES if (value := getattr(self, key)) is not None}
        return {key: list(value) if isinstance(value, tuple) else value for key, value in values.items()}


def _parse_option(name: str, value: Any) -> Any:
    match name:
        case "target" | "sequence" | "time" | "channels" | "ignore":
            items = value.split(",") if isinstance(value, str) else value if isinstance(value, Iterable) else [value]
            return tuple(text for item in items if (text := str(item).strip()))
        case "label" | "group" | "image_size":
            if not isinstance(value, str | Integral):
                reject_option(name, "one name", value)
            return str(value)
        case "window" | "step":
            if not isinstance(value, Integral) or isinstance(value, bool) or not 1 <= int(value) < 2**31:
                reject_option(name, f"a whole number of steps, from 1 to {2**31 - 1:,}", value)
            return int(value)
        case "rate" | "source_rate" | "missing_value":
            is_rate = name != "missing_value"
            if not isinstance(value, Real) or not math.isfinite(value) or (is_rate and value <= 0):
                reject_option(name, "a positive number" if is_rate else "a finite number", value)
            return float(value)
        case "channels_first":
            if value not in (True, False):
                reject_option(name, "True, False or None", value)
            return bool(value)
        case "layout" if value not in LAYOUTS:
            reject_option(name, f"one of {', '.join(LAYOUTS)}", value)
    return value
