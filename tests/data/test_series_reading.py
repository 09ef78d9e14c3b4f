import numpy as np
import pandas as pd
import pytest

from gatewise.data.calendars import format_iso_times, infer_calendar
from gatewise.data.series_reading import as_series, read_series


@pytest.fixture
def read(tmp_path):
    def read_content(content, **options):
        path = tmp_path / "series.csv"
        path.write_text(content if isinstance(content, str) else content.to_csv(index=False))
        return read_series(path, **options)

    return read_content


def get_next_times(series, count=1):
    return format_iso_times(
        infer_calendar(series.times).generate_next_times(series.times[-1], count), like=series.times
    )


def test_read_series_sorts_and_notes_dropped_rows(read):
    series = read("Date,Close\n2024-01-04,3\n2024-01-03,null\n2024-01-02,1\n2024-01-02,1\n")
    assert (format_iso_times(series.times), series.values.tolist()) == (["2024-01-02", "2024-01-04"], [[1], [3]])
    assert series.notes == ("Dropped 1 row with no value.", "Dropped 1 duplicate row.")


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("Date,Close\n2024-01-02,1\n2024-01-02,2\n2024-01-03,2\n", "2024-01-02 appears more than once"),
        ("Date,Ticker,Close\n2024-01-02,A,1\n2024-01-02,B,2\n2024-01-03,A,2\n", r"each Ticker \(A, B\)"),
        ("Date,Close\n2024-01-02,1\n2024-01-03,inf\n", "infinite at 2024-01-03"),
        ("Date,Open,Close\n2024-01-02,1,\n2024-01-03,2,\n", "Close has no values"),
    ],
)
def test_read_series_names_cause_of_error(read, content, cause):
    with pytest.raises(ValueError, match=cause):
        read(content, target="close")


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ("Year,v\n2021,1\n2022,2\n2023,3\n", "2024-01-01"),
        ("Year,Month,v\n2022,11,1\n2022,12,2\n2023,1,3\n", "2023-02-01"),
        ("year,month,day,v\n2022,12,29,1\n2022,12,30,2\n2022,12,31,3\n", "2023-01-01"),
        ("Year,Quarter,v\n2022,Q3,1\n2022,Q4,2\n2023,Q1,3\n", "2023-04-01"),
        ("Year,Month,v\n2022,Nov,1\n2022,Dec,2\n2023,Jan,3\n", "2023-02-01"),
        ("Quarter,v\nQ2 2023,1\nQ3 2023,2\nQ4 2023,3\n", "2024-01-01"),
        ("Date,Time,v\n2024-01-01,22:00,1\n2024-01-01,23:00,2\n2024-01-02,00:00,3\n", "2024-01-02T01:00:00"),
        ("step,v\n30,3\n20,2\n10,1\n", 40),
        ("v\n1\n2\n3\n", 3),
    ],
)
def test_read_series_detects_time_columns(read, content, expected):
    series = read(content)
    assert (series.values.tolist(), get_next_times(series)) == ([[1], [2], [3]], [expected])


def test_read_series_infers_time_zone_from_offsets(read):
    times = pd.date_range("2023-10-01", "2024-03-31 01:00", freq="h", tz="Europe/Berlin")
    assert get_next_times(read(pd.DataFrame({"time": times, "v": 1.5}))) == ["2024-03-31T03:00:00+02:00"]


@pytest.mark.parametrize("order", [1, -1])
def test_read_series_keeps_repeated_daylight_saving_hour(read, order):
    times = pd.date_range("2023-10-28", periods=60, freq="30min", tz="Europe/Berlin").tz_localize(None)
    series = read(pd.DataFrame({"time": times, "v": np.arange(60) + 0.5})[::order])
    assert series.values[:, 0].tolist() == (np.arange(60) + 0.5).tolist()


def test_as_series_takes_dates_from_index_or_column():
    months = pd.period_range("2020-01", periods=3, freq="M")
    frame = pd.DataFrame({"Date": ["2020-03-01", "2020-02-01", "2020-01-01"], "v": [3, 2, 1], "note": list("abc")})
    for series in map(as_series, (pd.Series([1, 2, 3], months), frame, frame.set_index("Date"))):
        assert (series.values.tolist(), get_next_times(series)) == ([[1], [2], [3]], ["2020-04-01"])


def test_as_series_keeps_order_of_plain_row_labels():
    frame = pd.DataFrame({"v": [3, 2, 1]})[::-1]
    assert as_series(frame).values.tolist() == [[1], [2], [3]]
    assert len(as_series(pd.concat([frame, frame]))) == 6


@pytest.mark.parametrize(
    ("times", "expected"),
    [
        ({"Month": ["2020-03", "2020-02", "2020-01"]}, "2020-04-01"),
        ({"period": ["Mar 2020", "Feb 2020", "Jan 2020"]}, "2020-04-01"),
        ({"when": ["15/01/2020", "14/01/2020", "13/01/2020"]}, "2020-01-16"),
        ({"Unnamed: 0": ["2020-01-03", "2020-01-02", "2020-01-01"]}, "2020-01-04"),
        ({"year": [2021, 2020, 2020], "month": [1, 12, 11]}, "2021-02-01"),
        ({"ts": [1_700_006_400, 1_700_002_800, 1_699_999_200]}, "2023-11-15T01:00:00"),
        ({"open_time": [1_700_006_400_000, 1_700_002_800_000, 1_699_999_200_000]}, "2023-11-15T01:00:00"),
        ({"step": [30, 20, 10]}, 40),
        ({"Time (s)": [1.5, 1.0, 0.5]}, 2),
    ],
    ids=lambda value: "+".join(value) if isinstance(value, dict) else "",
)
def test_as_series_and_read_series_agree_on_reversed_times(read, times, expected):
    frame = pd.DataFrame({**times, "v": [3, 2, 1]})
    for series in (as_series(frame), read(frame)):
        assert series.values.tolist() == [[1], [2], [3]]
        assert str(get_next_times(series)[0]).removesuffix("+00:00").removesuffix(".0") == str(expected)


def test_time_column_rejects_non_monotonic_measurement(read):
    frame = pd.DataFrame({"time": [31.2, 28.9, 33.0, 27.5, 30.1], "v": range(5)})
    for convert in (as_series, read):
        with pytest.raises(ValueError, match="values are not monotonic"):
            convert(frame)
    assert as_series(pd.DataFrame({"lap_time": [30.3, 29.1, 28.8], "v": 1})).values[-1].tolist() == [28.8, 1]
    assert read(frame, time="none").values.tolist() == frame.to_numpy().tolist()
    assert read(frame, time="time").values[:, 0].tolist() == [3, 1, 4, 0, 2]
