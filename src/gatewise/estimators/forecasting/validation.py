"""Consistency checks on the sizes in a forecaster's model file, which run before any allocation."""

from collections.abc import Mapping, Sequence
from typing import Any

from gatewise.data.calendars import Calendar
from gatewise.estimators.forecasting.fitting import MAX_AUTO_NETWORK_STEPS
from gatewise.estimators.forecasting.linear import LinearSpec
from gatewise.estimators.forecasting.regular_series import MAX_STEPS_PER_ROW
from gatewise.estimators.forecasting.selection import choose_lookback
from gatewise.exceptions import ModelFileError
from gatewise.networks import NetworkSpec

SIZE_LIMITS = {"horizon": 2000, "lookback": 5000, "season": 1500}
_SECONDS_PER_UNIT = {"steps": 0, "seconds": 1, "days": 86_400, "months": 2_629_746}
_MAX_FORECAST_SECONDS = 10_000 * 12 * _SECONDS_PER_UNIT["months"]


def check_stored_sizes(
    description: Mapping[str, Any], linear_specs: Sequence[LinearSpec], spec: NetworkSpec, channel_count: int
) -> None:
    """Raise `ModelFileError` unless a fit on `channel_count` channels could have produced these sizes."""
    columns, row_count = description["columns"], description["training"]["rows"]
    _check_integer("training rows", row_count, 1, 2**53)
    for name in ("columns", "seasons", "trust", "errors"):
        if len(description[name]) != len(linear_specs):
            raise ModelFileError(f"{name} has {len(description[name])} entries for {len(linear_specs)} targets")
    for linear, column, season in zip(linear_specs, columns, description["seasons"], strict=True):
        for name, limit in SIZE_LIMITS.items():
            _check_integer(name, getattr(linear, name), 1, limit)
        _check_integer("season", linear.season, 1, linear.lookback)
        _check_integer("the seasonal naive forecast's season", season, 1, MAX_STEPS_PER_ROW * row_count)
        _check_integer("a target's column", column, 0, channel_count - 1)
        if linear.horizon * len(linear_specs) != spec.output_size:
            raise ModelFileError(f"horizon {linear.horizon} does not match the network's {spec.output_size} outputs")
    if len(set(columns)) < len(columns):
        raise ModelFileError("two targets have the same column")
    lookbacks = {linear.lookback for linear in linear_specs}
    is_automatic = all(
        choose_lookback(linear.season, row_count)
        <= linear.lookback
        <= choose_lookback(linear.season, SIZE_LIMITS["lookback"])
        for linear in linear_specs
    )
    shapes = [(min(MAX_AUTO_NETWORK_STEPS, *lookbacks), 2 * channel_count)] if is_automatic else []
    shapes += [(min(lookbacks), 2 * channel_count)] if len(lookbacks) == 1 else []
    if spec.input_shape not in shapes:
        raise ModelFileError(
            f"lookback {max(lookbacks)}, season {max(linear.season for linear in linear_specs)} and "
            f"{channel_count} channels do not match the network's input shape {spec.input_shape}"
        )


def check_stored_calendar(calendar: Calendar, horizon: int) -> None:
    """Raise `ModelFileError` if the step of `calendar` is not positive, or `horizon` steps span over 10,000 years."""
    if not (calendar.step > 0 and calendar.step * horizon * _SECONDS_PER_UNIT[calendar.unit] <= _MAX_FORECAST_SECONDS):
        raise ModelFileError(f"the calendar's step of {calendar.step} {calendar.unit} is out of range")


def _check_integer(name: str, value: object, minimum: int, maximum: int) -> None:
    if type(value) is not int or not minimum <= value <= maximum:
        raise ModelFileError(f"{name} must be an integer from {minimum} to {maximum}, got {value!r}")
