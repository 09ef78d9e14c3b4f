"""Inference of the rule that a series' times follow, and generation of its future times."""

from dataclasses import dataclass, replace
from decimal import Decimal
from typing import Any, Literal, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from gatewise._utils.formatting import format_count
from gatewise.data.holidays import infer_holidays, is_holiday
from gatewise.exceptions import DataError

type CalendarUnit = Literal["steps", "seconds", "days", "months"]

_SECONDS_PER_DAY = 86_400
_ALL_WEEKDAYS = tuple(range(7))
# The fraction of rows that must follow a rule. It is below 1 because exports often end with a partial month.
_MIN_AGREEMENT = 0.9
_RECENT_ROW_COUNT = 20_000
_MONTH_ANCHORS = ("day", "last day", "first business day", "last business day", "weekday")


@dataclass(frozen=True)
class Calendar:
    """A rule for the times of a series.

    Attributes:
        unit: The unit of `step`. It is "steps" for a series without dates.
        step: The spacing of the rows.
        is_regular: False if the times follow no rule. `step` is then their median spacing.
        anchor: For months, the rule that selects a day: one of `_MONTH_ANCHORS`.
        day: For months, the day of the month. With the anchor "weekday", it selects the week.
        weekdays: The days on which the series has rows, with Monday as 0.
        holidays: The result of `infer_holidays`.
        second_day: For two rows a month, the day of the second, where 31 is the month's last. Otherwise 0.
        times_of_day: For a series that closes overnight, the seconds since midnight of a day's rows.

    Examples:
        >>> days = pd.bdate_range("2024-03-01", "2024-03-22")
        >>> calendar = infer_calendar(days)
        >>> str(calendar), format_iso_times(calendar.generate_next_times(days[-1], 2))
        ('trading days', ['2024-03-25', '2024-03-26'])
    """

    unit: CalendarUnit = "steps"
    step: float = 1
    is_regular: bool = True
    anchor: str = "day"
    day: int = 1
    weekdays: tuple[int, ...] = _ALL_WEEKDAYS
    holidays: tuple[str, ...] = ()
    second_day: int = 0
    times_of_day: tuple[float, ...] = ()

    def __str__(self) -> str:
        if self.second_day:
            return "twice a month"
        if self.times_of_day:
            return f"business hours, {format_count(len(self.times_of_day), 'step')} a day"
        if self.weekdays != _ALL_WEEKDAYS:
            return "trading days" + (", without the holidays that the series skips" if self.holidays else "")
        sizes = {"seconds": {"hour": 3600, "minute": 60}, "days": {"week": 7}, "months": {"year": 12, "quarter": 3}}
        divisors = (item for item in sizes.get(self.unit, {}).items() if self.step % item[1] == 0)
        name, size = next(divisors, (self.unit[:-1], 1))
        spacing = name if self.step == size else f"{self.step / size:g} {name}s"
        return f"every {spacing}" if self.is_regular else f"uneven, about every {spacing}"

    def to_json(self) -> dict[str, Any]:
        """Return the JSON object that a model file stores."""
        return {
            "unit": self.unit,
            "step": self.step,
            "even": self.is_regular,
            "anchor": self.anchor,
            "day": self.day,
            "weekdays": list(self.weekdays),
            "holidays": list(self.holidays),
            "other_day": self.second_day,
            "hours": list(self.times_of_day),
        }

    @classmethod
    def from_json(cls, description: Any) -> Self:
        """Invert `to_json`. An absent key has its default, and a malformed `description` raises `DataError`."""
        match cls().to_json() | description if isinstance(description, dict) else None:
            case {
                "unit": "steps" | "seconds" | "days" | "months" as unit,
                "step": int() | float() as step,
                "even": bool() as is_regular,
                "anchor": str() as anchor,
                "day": int() as day,
                "weekdays": [*weekdays],
                "holidays": [*holidays],
                "other_day": int() as second_day,
                "hours": [*times],
                **unknown,
            } if not unknown:
                return cls(
                    unit, step, is_regular, anchor, day, tuple(weekdays), tuple(holidays), second_day, tuple(times)
                )
        raise DataError("the calendar of the model's series is malformed")

    @property
    def seasonal_periods(self) -> tuple[int, ...]:
        """The numbers of steps in a day, a week or a year that are integers above 1, in ascending order."""
        if not self.is_regular or self.unit == "steps":
            return ()
        if self.unit == "months":
            periods = [24 if self.second_day else 12 / self.step]
        elif self.unit == "seconds":
            steps_per_day = len(self.times_of_day) or _SECONDS_PER_DAY / self.step
            periods = [steps_per_day, steps_per_day * len(self.weekdays)]
        else:
            periods = [len(self.weekdays) / self.step, 365 // self.step if self.weekdays == _ALL_WEEKDAYS else 0]
        return tuple(int(period) for period in periods if period > 1 and period == int(period))

    def to_step_indices(self, times: pd.Index) -> NDArray[np.int64]:
        """Return the step of each of the sorted `times`, from 0. Absent steps leave gaps; closed days do not."""
        if not self.is_regular or self.second_day or (self.weekdays != _ALL_WEEKDAYS and not self.times_of_day):
            return np.arange(len(times))
        if self.times_of_day:
            days, seconds = _split_times(times)
            day_starts = days.factorize()[0] * len(self.times_of_day)
            spacings = np.diff(day_starts + np.searchsorted(self.times_of_day, seconds))
        else:
            spacings = _compute_spacings(times, self.unit) / self.step
        return np.concatenate([[0], np.clip(np.rint(spacings), 1, 2**40).cumsum()]).astype(np.int64)

    def generate_next_times(self, last: Any, count: int) -> pd.Index:
        """Return the `count` times after `last`, which is a `pd.Timestamp` or a step number."""
        leads = np.arange(1, count + 1)
        if self.unit == "steps":  # Decimal arithmetic, so that 0.1 and 0.2 are followed by 0.3.
            number_type = int if isinstance(last, int | np.integer) and self.step == int(self.step) else float
            return pd.Index([number_type(Decimal(str(last)) + Decimal(str(self.step)) * int(lead)) for lead in leads])
        is_always_open = self.weekdays == _ALL_WEEKDAYS and not self.times_of_day
        if self.unit == "seconds" and is_always_open:
            return pd.DatetimeIndex(last + pd.Timedelta(seconds=self.step) * leads)
        last_wall = last.tz_localize(None)
        last_day = last_wall.normalize()
        last_month = np.datetime64(last_day, "M")
        if self.second_day:
            months = last_month + np.arange(count + 1).astype("m8[M]")
            days = _get_anchor_days(self, months).union(_get_anchor_days(replace(self, day=self.second_day), months))
        elif self.unit == "months":
            months = last_month + leads * np.timedelta64(int(self.step), "M")
            days = _get_anchor_days(self, months, last_day.day_of_week)
        elif is_always_open:
            days = pd.date_range(last_day, periods=count + 1, freq=f"{int(self.step)}D")[1:]
        else:
            days = pd.date_range(last_day, periods=14 * count + 366)
            days = days[days.day_of_week.isin(self.weekdays) & ~np.asarray(is_holiday(days, self.holidays))]
        offsets = pd.TimedeltaIndex([last_wall - last_day])
        if self.times_of_day:
            offsets = pd.to_timedelta(self.times_of_day, unit="s")
        days = days[: count // len(offsets) + 3]
        times = pd.DatetimeIndex((days.to_numpy()[:, None] + offsets.to_numpy()).ravel())
        next_times: pd.DatetimeIndex = times[times > last_wall][:count]
        return next_times.tz_localize(last.tz, np.ones(count, bool), nonexistent="shift_forward")


def infer_calendar(times: pd.Index) -> Calendar:
    """Infer the calendar of a series from its most recent rows.

    Args:
        times: Sorted dates or step numbers. Some steps may be absent.

    Returns:
        The rule that the times follow.
    """
    times = times[-_RECENT_ROW_COUNT:]
    if not isinstance(times, pd.DatetimeIndex):
        return _infer_fixed_step(times, "steps")
    days, seconds = _split_times(times)
    if days.is_unique:
        return _infer_monthly(days) or _infer_daily(days)
    calendar = _infer_fixed_step(times, "seconds")
    times_of_day, counts = np.unique(seconds, return_counts=True)
    times_of_day = times_of_day[counts >= counts.max() / 4]
    daily = _infer_daily(days.unique())
    closes_overnight = len(times_of_day) * calendar.step < _SECONDS_PER_DAY
    if closes_overnight and days.day_of_week.max() < 5 and daily.weekdays == _ALL_WEEKDAYS:
        daily = replace(daily, weekdays=_ALL_WEEKDAYS[:5])  # The series does not span a weekend yet.
    has_closures = closes_overnight or daily.weekdays != _ALL_WEEKDAYS
    # In a series of one or two days, absent hours are no evidence of a closure.
    if has_closures and counts.max() > 2 and np.isin(seconds, times_of_day).mean() >= _MIN_AGREEMENT:
        return replace(
            daily, unit="seconds", step=calendar.step, is_regular=True, times_of_day=tuple(times_of_day.tolist())
        )
    return calendar


def format_iso_times(times: pd.Index, like: pd.Index | None = None) -> list[Any]:
    """Format dates as ISO 8601 text.

    Args:
        times: Dates or step numbers.
        like: The times that decide whether the time of day is shown. By default `times`.

    Returns:
        Strings, with the time of day unless all of `like` is at midnight. Step numbers are returned unchanged.
    """
    if not isinstance(times, pd.DatetimeIndex):
        return times.tolist()
    has_time_of_day = _split_times(times if like is None else like[-_RECENT_ROW_COUNT:])[1].any()
    return [(time if has_time_of_day else time.date()).isoformat() for time in times]


def _split_times(times: pd.Index) -> tuple[pd.DatetimeIndex, NDArray[np.float64]]:
    """Return the local dates, and the seconds since midnight."""
    wall = pd.DatetimeIndex(times).tz_localize(None)
    return wall.normalize(), (wall - wall.normalize()).total_seconds().to_numpy()


def _compute_spacings(times: pd.Index, unit: CalendarUnit) -> NDArray[np.float64]:
    """Return the differences of consecutive `times`, in `unit`."""
    if unit == "steps":
        return np.diff(times.to_numpy()).astype(np.float64)
    if unit == "seconds":
        return np.asarray(pd.TimedeltaIndex(times[1:] - times[:-1]).total_seconds())
    days = _split_times(times)[0].to_numpy()
    return np.diff(days.astype("M8[M]" if unit == "months" else "M8[D]").astype(np.int64)).astype(np.float64)


def _get_anchor_days(calendar: Calendar, months: NDArray[np.datetime64], weekday: int = 0) -> pd.DatetimeIndex:
    """Return the day that `calendar.anchor` selects in each of `months`."""
    first, last = months.astype("M8[D]"), (months + np.timedelta64(1, "M")).astype("M8[D]") - np.timedelta64(1, "D")
    if calendar.anchor == "weekday":
        weekmask = [day == weekday for day in _ALL_WEEKDAYS]
        return pd.DatetimeIndex(np.busday_offset(first, (calendar.day - 1) // 7, "forward", weekmask=weekmask))
    if "business" in calendar.anchor:
        days = pd.date_range(first[0], last[-1])
        holidays = days[is_holiday(days, calendar.holidays)].to_numpy().astype("M8[D]")
        if calendar.anchor == "first business day":
            return pd.DatetimeIndex(np.busday_offset(first, 0, "forward", holidays=holidays))
        return pd.DatetimeIndex(np.busday_offset(last, 0, "backward", holidays=holidays))
    clipped = np.minimum(first + np.timedelta64(calendar.day - 1, "D"), last)
    return pd.DatetimeIndex(last if calendar.anchor == "last day" else clipped)


def _infer_fixed_step(times: pd.Index, unit: CalendarUnit) -> Calendar:
    spacings = _compute_spacings(times, unit)
    if not (spacings > 0).any():
        return Calendar(unit)
    step = float(f"{np.quantile(spacings[spacings > 0], 0.5, method='lower'):.9g}")
    # The tolerance allows for the jitter of a logger's timestamps.
    is_regular = (np.abs(spacings / step - np.rint(spacings / step).clip(1)) < 0.2).mean() >= _MIN_AGREEMENT
    return Calendar(unit, step, bool(is_regular))


def _infer_monthly(days: pd.DatetimeIndex) -> Calendar | None:
    days_of_month = np.unique(np.where(days.is_month_end, 31, days.day)).tolist()
    step_in_days = _infer_fixed_step(days, "days").step
    if len(days_of_month) == 2 and len(days) > 5 and step_in_days < 20:
        return Calendar("months", day=int(days_of_month[0]), second_day=int(days_of_month[1]))
    if len(days) < 2 or (_compute_spacings(days, "months") > 0).mean() < _MIN_AGREEMENT or step_in_days < 28:
        return None
    if days.day_of_week.nunique() == 1 and (_compute_spacings(days, "days") == step_in_days).all():
        return None  # For example, every four weeks.
    calendar = replace(_infer_fixed_step(days, "months"), day=int(days.day.value_counts().index[0]))
    # The only common holidays that fall on a month's first or last business day.
    holiday_sets = [(), ("New Year's Day, or Monday", "Labor Day", "Memorial Day", "Good Friday")]
    rules = [
        replace(calendar, anchor=anchor, holidays=holidays) for holidays in holiday_sets for anchor in _MONTH_ANCHORS
    ]
    months = days.to_numpy().astype("M8[M]")
    return max(rules, key=lambda rule: (_get_anchor_days(rule, months, days[-1].day_of_week) == days).sum())


def _infer_daily(days: pd.DatetimeIndex) -> Calendar:
    calendar = _infer_fixed_step(days, "days")
    counts = np.bincount(days[-260:].day_of_week, minlength=7)
    weekdays = tuple(np.flatnonzero(counts > counts.max() / 4).tolist())
    if len(weekdays) in (1, 7) or calendar.step > 4 or (days[-1] - days[0]).days < 7:
        return calendar
    return Calendar("days", weekdays=weekdays, holidays=infer_holidays(days, weekdays))
