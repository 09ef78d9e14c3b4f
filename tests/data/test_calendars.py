import numpy as np
import pandas as pd
import pytest

from gatewise.data.calendars import Calendar, format_iso_times, infer_calendar
from gatewise.exceptions import DataError

FREQUENCIES = "D 2D B W-FRI 2W-MON 4W-MON MS ME BMS BME WOM-3FRI SMS SME QS QE BQE QS-FEB YS YE BYE h 15min 250ms bh"


@pytest.mark.parametrize("frequency", FREQUENCIES.split())
@pytest.mark.parametrize("row_count", [30, 131])
def test_calendar_continues_pandas_range(frequency, row_count):
    times = pd.date_range("1991-03-05", periods=row_count + 15, freq=frequency)
    assert list(infer_calendar(times[:row_count]).generate_next_times(times[row_count - 1], 15)) == list(
        times[row_count:]
    )


@pytest.mark.parametrize("frequency", ["h", "D", "bh"])
@pytest.mark.parametrize("end", ["2024-03-08 15:00", "2024-11-01 15:00"])
def test_calendar_continues_across_dst_change(frequency, end):
    past = pd.date_range(end=end, periods=200, freq=frequency, tz="America/New_York")
    future = pd.date_range(past[-1], periods=61, freq=frequency)[1:]
    assert list(infer_calendar(past).generate_next_times(past[-1], 60)) == list(future)


@pytest.mark.parametrize("frequency", ["D", "h", "MS", "W-SUN"])
def test_to_step_indices_leaves_gaps_for_absent_steps(frequency):
    step_indices = np.delete(np.arange(120), [3, 4, 5, 50, 77])
    times = pd.date_range("2001-01-01", periods=120, freq=frequency)[step_indices]
    assert infer_calendar(times).to_step_indices(times).tolist() == step_indices.tolist()


def test_calendar_skips_only_observed_holidays():
    days = pd.bdate_range("2019-01-02", "2023-12-22")
    open_days = days[~days.strftime("%m-%d").isin(["12-25", "12-27", "01-01"])]
    assert format_iso_times(infer_calendar(days).generate_next_times(days[-1], 2)) == ["2023-12-25", "2023-12-26"]
    expected = ["2023-12-26", "2023-12-28", "2023-12-29", "2024-01-02"]
    assert format_iso_times(infer_calendar(open_days).generate_next_times(days[-1], 4)) == expected


def test_calendar_supports_sunday_to_thursday_week():
    days = pd.bdate_range("2024-01-07", periods=45, freq="C", weekmask="Sun Mon Tue Wed Thu")
    assert list(infer_calendar(days[:40]).generate_next_times(days[39], 5)) == list(days[40:])


@pytest.mark.parametrize(("steps", "expected"), [([5, 10, 20, 25], [30, 35]), ([0.0, 0.1, 0.2], [0.3, 0.4])])
def test_calendar_continues_step_numbers(steps, expected):
    times = pd.Index(steps)
    assert format_iso_times(infer_calendar(times).generate_next_times(times[-1], 2)) == expected


def test_calendar_describes_irregular_times_as_uneven():
    days = pd.Timestamp("2020-01-01") + pd.to_timedelta(np.random.default_rng(0).integers(3, 20, 60).cumsum(), "D")
    assert str(infer_calendar(days)).startswith("uneven")


def test_calendar_json_has_stable_keys_and_round_trips():
    calendar = infer_calendar(pd.date_range("2024-03-04", periods=100, freq="bh"))
    description = calendar.to_json()
    assert " ".join(description) == "unit step even anchor day weekdays holidays other_day hours"
    assert Calendar.from_json(description) == calendar


@pytest.mark.parametrize("description", [None, {"unit": "weeks"}, {"step": "1"}, {"hours": 3}, {"unknown": 1}])
def test_calendar_from_json_rejects_malformed_description(description):
    with pytest.raises(DataError, match="malformed"):
        Calendar.from_json(description)
