"""Inference of a series' holidays from the days that it skips."""

from collections.abc import Iterable

import pandas as pd
from pandas.tseries import holiday
from pandas.tseries.holiday import Holiday

_HISTORY_YEARS = 6
# A date without a rule in `_RULES` is a holiday if it was skipped in at least this many years.
_MIN_SKIPPED_YEARS = 3


def _make_monday_rule(name: str, month: int, earliest_day: int) -> Holiday:
    return Holiday(name, month=month, day=earliest_day, offset=pd.offsets.Week(0, weekday=0))


def _make_easter_rule(name: str, offset_days: int) -> Holiday:
    return Holiday(name, month=1, day=1, offset=[pd.offsets.Easter(), pd.offsets.Day(offset_days)])


# Holidays whose date varies, or that are so common that one absence is sufficient. Model files store these names.
_RULES = {
    rule.name: rule
    for rule in (
        # Exchanges stay open on 31 December when New Year's Day is a Saturday, unlike federal offices.
        *(rule for rule in holiday.USFederalHolidayCalendar.rules if (rule.month, rule.day) != (1, 1)),
        Holiday("New Year's Day, or Monday", month=1, day=1, observance=holiday.sunday_to_monday),
        Holiday("Boxing Day, or after", month=12, day=26, observance=holiday.next_monday_or_tuesday),
        *(Holiday(day, month=int(day[:2]), day=int(day[3:])) for day in ("01-01", "05-01", "12-25", "12-26")),
        *map(_make_easter_rule, ("Good Friday", "Easter Monday", "Ascension Day", "Whit Monday"), (-2, 1, 39, 50)),
        _make_monday_rule("Early May bank holiday", 5, 1),
        _make_monday_rule("Summer bank holiday", 8, 25),
    )
}


def infer_holidays(days: pd.DatetimeIndex, weekdays: Iterable[int]) -> tuple[str, ...]:
    """Return the rule names and MM-DD dates that the sorted `days` skip whenever they fall on one of `weekdays`."""
    open_days = pd.date_range(max(days[0], days[-1] - pd.DateOffset(years=_HISTORY_YEARS)), days[-1])
    open_days = open_days[open_days.day_of_week.isin(list(weekdays))]
    is_skipped = pd.Series(~open_days.isin(days), index=open_days)
    if not is_skipped.any():
        return ()
    by_rule = {
        name: is_skipped[open_days.isin(rule.dates(open_days[0], open_days[-1]))] for name, rule in _RULES.items()
    }
    rule_names = [name for name, absences in by_rule.items() if len(absences) and absences.all()]
    by_date = is_skipped.groupby(open_days.strftime("%m-%d")).agg(["all", "size"])
    fixed_dates = by_date.index[by_date["all"] & (by_date["size"] >= _MIN_SKIPPED_YEARS)]
    return tuple(dict.fromkeys([*rule_names, *fixed_dates]))


def is_holiday(days: pd.DatetimeIndex, holidays: tuple[str, ...]) -> pd.Index:
    """Return a mask of the sorted `days` that are among `holidays`, a result of `infer_holidays`."""
    rule_dates = [day for name in holidays if name in _RULES for day in _RULES[name].dates(days[0], days[-1])]
    return pd.Index(days.isin(rule_dates) | days.strftime("%m-%d").isin(holidays))
