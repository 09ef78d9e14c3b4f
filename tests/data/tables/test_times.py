import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from gatewise.data.tables import TableError
from gatewise.exceptions import InputError


def make_timestamps(*texts):
    return np.array(texts, "M8[ns]")


@pytest.mark.parametrize(
    "time_format",
    [
        *("%Y-%m-%d", "%Y/%m/%d", "%Y.%m.%d", "%Y%m%d", "%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y", "%d.%m.%y", "%m/%d/%y"),
        *("%d-%m-%y", "%d %b %Y", "%d-%b-%y", "%b %d, %Y", "%A, %B %d, %Y", "%d%b%Y", "%Y年%m月%d日"),
    ],
)
def test_times_parses_date_formats(read_column, time_format):
    days = pd.bdate_range("2023-12-20", periods=30)
    assert_array_equal(read_column(days.strftime(time_format)).times("value").wall, days)


@pytest.mark.parametrize(
    "time_format",
    [
        *("%Y-%m-%d %H:%M:%S.%f", "%Y-%m-%dT%H:%M:%SZ", "%d/%m/%Y %H:%M", "%m/%d/%Y %I:%M:%S %p", "%Y%m%d%H%M%S"),
        *("%d.%m.%Y %H:%M:%S,%f", "%Y-%m-%d %H:%M:%S:%f", "%a, %d %b %Y %H:%M:%S GMT", "%Y%m%d %H:%M:%S"),
    ],
)
def test_times_parses_datetime_formats(read_column, time_format):
    times = pd.date_range("2024-01-12 22:10", periods=40, freq="50min")
    assert_array_equal(read_column(times.strftime(time_format)).times("value").wall, times)


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["2023-12", "2024-01"], ["2023-12", "2024-01"]),
        (["Dec 2023", "JANUARY 2024", "März 2024", "févr. 2025"], ["2023-12", "2024-01", "2024-03", "2025-02"]),
        (["Nov-68", "Dec-68", "Jan-69"], ["1968-11", "1968-12", "1969-01"]),
        (["Nov-99", "Dec-99", "Jan-00"], ["1999-11", "1999-12", "2000-01"]),
        (["12/2023", "2024M01", "2024 FEB"], ["2023-12", "2024-01", "2024-02"]),
        (["10.2023", "01.2024", "02.2024"], ["2023-10", "2024-01", "2024-02"]),
        (["202312", "202401"], ["2023-12", "2024-01"]),
        (["2023.12", "2024.01"], ["2023-12", "2024-01"]),
        (["1949.917", "1950", "1950.083"], ["1949-12", "1950-01", "1950-02"]),
        (["2023Q4", "Q1 2024", "2024-Q2", "3Q24"], ["2023-10", "2024-01", "2024-04", "2024-07"]),
        (["Fourth quarter 2023", "1st Quarter 2024", "2. Quartal 2024"], ["2023-10", "2024-01", "2024-04"]),
        (["2020-W53", "2021-W01"], ["2020-12-28", "2021-01-04"]),
        (["1700", "2024"], ["1700", "2024"]),
        (["1st March 2024", "Mar 2nd, 2024"], ["2024-03-01", "2024-03-02"]),
        (["01.02.2024", "02.02.2024"], ["2024-02-01", "2024-02-02"]),
        (["1/13/2024", "", "1/13/2024 1:05"], ["2024-01-13", "NaT", "2024-01-13T01:05"]),
        (["2024-01-13 9:5:7.5", "2024-01-13 24:00"], ["2024-01-13T09:05:07.5", "2024-01-14"]),
        (["45292", "45293.5"], ["2024-01-01", "2024-01-02T12"]),
    ],
)
def test_times_parses_periods_and_mixed_formats(read_column, cells, expected):
    times = read_column(cells, "date").times("date")
    assert times.has_dates
    assert_array_equal(times.wall, make_timestamps(*expected))


def test_times_requires_day_first_for_ambiguous_dates(read_column):
    cells = ["01/01/2024", "01/02/2024", "01/03/2024"]
    with pytest.raises(TableError, match=r"line 3 .*'01/02/2024'.*1 February 2024 or 2 January 2024.*day_first=True"):
        read_column(cells).times("value")
    assert read_column(cells, day_first=True).times("value").wall[1] == make_timestamps("2024-02-01")
    assert read_column(cells, day_first=False).times("value").wall[1] == make_timestamps("2024-01-02")


@pytest.mark.parametrize("time_format", ["%d/%m/%Y", "%m/%d/%Y"])
def test_times_prefers_regular_month_starts(read_column, time_format):
    months = pd.date_range("2020-01", periods=30, freq="MS")
    assert_array_equal(read_column(months.strftime(time_format)).times("value").wall, months)


@pytest.mark.parametrize(
    ("cells", "options", "message"),
    [
        (["13/01/2024", "14/01/2024", "01/15/2024"], {}, "line 4 .*'01/15/2024'"),
        (["01/02/2024", "13/02/2024"], {"day_first": False}, "line 3 .*'13/02/2024'"),
        (["2024-02-28", "2024-02-30", "2024-03-01"], {}, "line 3 .*'2024-02-30'"),
        (["2024-02-28", "", "soon", "2024-03-01"], {}, "line 4 .*'soon'"),
        (["2024-01-01", "9999-12-31", "2024-01-03"], {}, "line 3 .*'9999-12-31'"),
        (["2024-01-01 10:00", "2024-01-01 10:75"], {}, "line 3 .*not a time"),
        (["2024-01-01 10:00Z", "2024-01-01 11:00"], {}, "line 3 .*no offset"),
        (["24/01/15", "24/01/16", "24/01/17"], {}, "time_format="),
        (["Jan 10", "Jan 11", "Jan 12"], {}, "a day or a year"),
        (["240115", "x", "240117"], {"time_format": "%y%m%d"}, "line 3 .*'x'.*time_format="),
        (["1", "2"], {"time_format": "%Q"}, "not a strptime format"),
        (["1e15", "2e15"], {"time_unit": "s"}, "time_unit="),
    ],
)
def test_times_rejects_invalid_cells(read_column, cells, options, message):
    with pytest.raises(InputError, match=message):
        read_column(cells, **options).times("value")


@pytest.mark.parametrize("options", [{}, {"time_format": "%Y-%m-%d %H:%M:%S%z"}])
def test_times_keeps_utc_wall_and_offsets_across_dst_change(read_column, options):
    hours = pd.date_range("2023-11-04 22:00", periods=8, freq="h", tz="America/New_York")
    times = read_column(map(str, hours), **options).times("value")
    assert_array_equal(times.wall, hours.tz_localize(None))
    assert_array_equal(times.utc, hours.tz_convert(None))
    assert times.utc_offsets.tolist() == [hour.utcoffset().total_seconds() for hour in hours]


def test_times_parses_offset_formats(read_column):
    times = read_column([f"2024-01-01 10:00{end}" for end in ("Z", "+0530", " -03", " EST", " GMT+2")]).times("value")
    assert (times.utc_offsets / 3600).tolist() == [0, 5.5, -3, -5, 2]


@pytest.mark.parametrize(
    "cells",
    [
        ["1700000000123456789", "1700000000143456790"],
        ["1700000000.123456789", "1700000000.14345679"],
        ["1700000000123,456789", "1700000000143,45679"],
        ["1700000000123456.789", "1700000000143456.79"],
        ["2023-11-14 22:13:20.123456789", "2023-11-14 22:13:20.14345679"],
        ["14.11.2023 23:13:20,123456789+01:00", "14.11.2023 23:13:20,14345679+01:00"],
    ],
)
def test_times_keeps_nanosecond_precision(read_column, cells):
    times = read_column([*cells, "null"]).times("value")
    assert times.has_dates
    assert times.nanoseconds.tolist() == [1700000000123456789, 1700000000143456790, 0]
    assert_array_equal(times.elapsed_seconds, [0, 0.020000001, np.nan])


@pytest.mark.parametrize(
    ("name", "cells", "options"),
    [
        ("time_ms", [2000, 2020], {}),
        ("Time (s)", [5, 5.02], {}),
        ("timestampUs", [0, 20000], {}),
        ("t", [0.5, 0.52], {}),
        ("t", [0, 20], {"time_unit": "ms"}),
        ("t", ["23:59:59.99", "00:00:00.01"], {}),
        ("t", ["59:59.99", "00:00.01"], {}),
        ("t", ["0 days 23:59:59.99", "1 days 00:00:00.01"], {}),
        ("t", ["75:00.50", "75:00.52"], {}),
    ],
)
def test_times_parses_elapsed_time(read_column, name, cells, options):
    times = read_column(cells, name, **options).times(name)
    assert times.has_known_unit
    assert not times.has_dates
    assert times.elapsed_seconds.tolist() == [0, 0.02]


@pytest.mark.parametrize("cells", [[0, 20, 40], [1800, 1820, 1840], [1867172313000, 1867222270000, 1867272319000]])
def test_times_does_not_guess_unstated_unit(read_column, cells):
    times = read_column(cells, "timestamp").times("timestamp")
    assert not times.has_known_unit
    assert not times.has_dates
    assert (times.nanoseconds // times.scale).tolist() == cells


def test_times_distinguishes_excel_serial_dates_from_seconds(read_column):
    assert read_column([45304.4166666667, 45304.4166782407]).times("value").wall[1] == make_timestamps(
        "2024-01-13T10:00:01"
    )
    assert not read_column([45304.41, 45304.43]).times("value").has_dates


def test_times_parses_daily_unix_times(read_column):
    assert read_column([1704067200000, 1704153600000]).times("value").wall[1] == make_timestamps("2024-01-02")


def test_times_takes_unit_from_header_row(read_content):
    assert read_content("t,x\nms,g\n0,1\n20,3\n").times("t").elapsed_seconds[1] == 0.02


def test_times_combines_date_and_time_of_day_columns(read_content):
    table = read_content("Date,Time,x\n31/12/2023,23:30,1\n01/01/2024,0:30,2\n01/01/2024,,2\n")
    assert table.infer_kind("Time") == "time"
    assert_array_equal(table.times("Date", "Time").wall, make_timestamps("2023-12-31T23:30", "2024-01-01T00:30", "NaT"))


def test_times_does_not_parse_frame_numbers_as_years(read_column):
    assert not read_column([2000, 2001, 2002], "frame").times("frame").has_dates
    assert read_column([2000, 2001, 2002], "t").times("t").has_dates
