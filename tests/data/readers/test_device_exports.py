"""Files in the formats that devices and data providers export, with synthetic values."""

import numpy as np
import pandas as pd
import pytest

from gatewise.data import hold_out, read
from gatewise.data.series_reading import read_series

ROWS = np.arange(120)
SIGNAL = np.random.default_rng(0).normal(size=(120, 2)).round(3)


@pytest.fixture
def write(tmp_path):
    def write_file(*parts, name="export.csv", **csv_options):
        texts = [part if isinstance(part, str) else part.to_csv(index=False, **csv_options) for part in parts]
        (tmp_path / name).write_text("".join(texts), encoding="utf-8")
        return tmp_path / name

    return write_file


def make_log(**columns):
    return pd.DataFrame({**columns, "pitch": SIGNAL[:, 0], "roll": SIGNAL[:, 1]})


def assert_is_signal(data):
    np.testing.assert_allclose(data.X, SIGNAL.reshape(-1, 20, 2), rtol=1e-6)


def test_read_splits_recordings_at_unnamed_integer_id(write):
    path = write(make_log(wearer=np.repeat([7, 3, 9, 4], 30), activity="walk"))
    data = read(path, window=20)
    assert data.channels == ("pitch", "roll")
    assert data.origins["first_line"].tolist() == [2, 32, 62, 92]
    assert len(set(data.recording)) == 4
    assert any("wearer" in note and "group=" in note for note in data.notes)
    np.testing.assert_array_equal(read(path, like=data.schema).X, data.X)
    named = read(path, window=20, channels="wearer,pitch")
    assert named.X.shape == read(path, like=named.schema).X.shape == (6, 20, 2)


@pytest.mark.parametrize("values", [100 - ROWS // 30, ROWS // 60, ROWS // 30 % 2 + 2, ROWS // 5])
def test_read_keeps_slow_integer_measurement(write, values):
    assert read(write(make_log(level=values, activity="walk")), window=20).channels == ("level", "pitch", "roll")


def test_hold_out_keeps_restarting_trials_intact(write):
    data = read(write(make_log(time_s=ROWS % 20 / 50, activity=np.where(ROWS < 60, "sit", "walk"))), window=2)
    train, test, _ = hold_out(data)
    assert not set(train // 10) & set(test // 10)


def test_read_excludes_counters_and_empty_columns(write):
    path = write(make_log(Ligne=ROWS + 1, UTC_Nano=np.nan).assign(Secondes=60 * ROWS))
    assert_is_signal(read(path, window=20))
    assert read(path, window=20, channels="Ligne,roll").channels == ("Ligne", "roll")


@pytest.mark.parametrize("title", ["", "\n", "Wrist sensor\n\n"])
def test_read_takes_rate_from_empatica_preamble(write, title):
    path = write(title, "1690204931.0, 1690204931.0\n32.0, 32.0\n", make_log(), header=False)
    data = read(path, window=20)
    assert_is_signal(data)
    assert (data.rate, data.options.source_rate) == (32, None)
    assert read(path, window=20, rate=16).X.shape == (3, 20, 2)


def test_read_keeps_last_count_column_as_channel(write):
    counts = np.random.default_rng(0).integers([500, 500, 500, 15], size=(120, 4))
    data = read(write(pd.DataFrame(counts), header=False), window=20)
    assert (data.y, data.X.shape) == (None, (6, 20, 4))
    counts[:, 3] = ROWS // 20
    assert read(write(pd.DataFrame(counts), header=False), window=20).y.tolist() == list(range(6))


def test_read_skips_nul_padded_preamble(write):
    preamble = "Device Type,Band\nSubject Notes,\0\0\0\0\nSite,Wrist\0\0\nMode,Raw\n\n"
    times = pd.date_range("2024-01-01 10:00", periods=120, freq="20ms").strftime("%F %T:%f").str[:-3]
    data = read(write(preamble, make_log(time=times, lux=0.5), header=False), window=20, channels="1:2,3")
    assert (data.rate, data.X.shape) == (50, (6, 20, 3))


def test_read_skips_summary_table(write):
    summary = "Type,Count,Mean,Min,Max,Total\n" + "REST,1,2.5,1,4,9\n" * 4 + ",,,,,\n"
    times = pd.date_range("2024-01-13", periods=120, freq="15s")
    log = make_log(Datum=times.strftime("%d/%m/%Y"), Tijd=times.strftime("%T"), Status="on").assign(**{"": ""})
    data = read(write(summary, log), window=20, label="Status")
    assert_is_signal(data)
    assert data.rate == pytest.approx(1 / 15, rel=1e-3)


def test_read_finds_year_header_below_preamble(write):
    table = pd.DataFrame(SIGNAL.reshape(12, 20), columns=range(2000, 2020))
    table.insert(0, "Country", list("ABCDEFGHIJKL"))
    data = read(write("Data Source,Survey,\n\nLast Updated,2017-03-14,\n\n", table))
    assert data.y is None
    np.testing.assert_allclose(data.X[..., 0], SIGNAL.reshape(12, 20), rtol=1e-6)


@pytest.mark.parametrize("reader", [read_series, lambda path, **options: read(path, **options).series])
def test_read_series_combines_integer_date_and_time(write, reader):
    times = pd.date_range("2024-04-02 10:00", periods=120, freq="h")
    log = make_log(**{"<DATE>": times.strftime("%Y%m%d"), "<TIME>": times.strftime("%H%M%S")})
    assert (reader(write(log)).times == times).all()
    path = write(log.assign(**{"<DATE>": times.strftime("%y%m%d")}))
    with pytest.raises(ValueError, match="time_format="):
        reader(path)
    assert (reader(path, time_format="%y%m%d").times == times).all()


def test_read_series_parses_mixed_unix_units_and_am_pm(write):
    times = pd.date_range("2022-06-01", periods=120, freq="h")
    unix = times.as_unit("s").astype(int) * np.where(ROWS < 50, 1, 1000)
    dates = np.where(ROWS < 50, times.strftime("%F %I-%p"), times.strftime("%F %T"))
    for log in (make_log(unix=unix), make_log(unix=unix, date=dates)):
        series = read(write(log)).series
        assert (series.times == times).all()
        assert series.names == ("pitch", "roll")


def test_read_series_drops_live_quote_row(write):
    series = read(write("date,close\n16:00,9\n2019/05/03,3\n2019/05/02,2\n2019/05/01,1\n")).series
    assert series.values[:, 0].tolist() == [1, 2, 3]


def test_read_series_parses_russian_month_names(write):
    series = read(write("date;price\nДек. '23;3,5\nНояб. '23;2,5\nМай '23;1,5\n")).series  # noqa: RUF001
    assert series.times.strftime("%Y-%m").tolist() == ["2023-05", "2023-11", "2023-12"]


def test_read_long_resamples_mixed_rates_for_training_and_prediction(write):
    seconds = np.concatenate([np.arange(rate) / rate for rate in (20, 20, 20, 20, 40)])
    path = write(pd.DataFrame({"trial": np.minimum(ROWS // 20, 4), "time_s": seconds, "x": seconds}))
    data = read(path)
    for X in (data.X, read(path, like=data.schema).X):
        np.testing.assert_allclose(X[..., 0], np.tile(np.arange(20) / 20, (5, 1)), atol=1e-3)


def test_read_npz_detects_group_array(tmp_path):
    path = tmp_path / "data.npz"
    np.savez(path, X=SIGNAL.reshape(6, 20, 2), y=ROWS[:6] % 2, users=["a", "b"], subject_id=ROWS[:6] // 2)
    assert read(path).groups.tolist() == [0, 0, 1, 1, 2, 2]
    assert read(path, group="none").groups is None


def test_read_tsf_parses_series_and_attributes(write):
    header = "# Comment\n@relation small\n@attribute series_name string\n@attribute start date\n@data\n"
    data = read(write(header, "T1:1965-01-01 00-00-00:1.5,?,3\nT2:1970-01-01 00-00-00:4,5\n", name="panel.tsf"))
    assert (data.y, data.origins["series_name"].tolist()) == (None, ["T1", "T2"])
    np.testing.assert_array_equal(np.concatenate(data.X)[:, 0], [1.5, np.nan, 3, 4, 5])
    with pytest.raises(ValueError, match=r"line 6.*2 attributes"):
        read(write(header, "T1:1,2\n", name="panel.tsf"))


ARFF_STEPS = "".join(f"@attribute att{step} numeric\n" for step in range(3))


def test_read_arff_parses_one_attribute_per_step(write):
    body = "@data\n1,2,?,1\n4,5,6,2\n7,8,9,?\n"
    data = read(write("@relation r\n", ARFF_STEPS, "@attribute target {1,2}\n", body, name="set.arff"))
    np.testing.assert_array_equal(data.X[..., 0], [[1, 2, np.nan], [4, 5, 6]])
    assert (data.y.tolist(), data.partly_labelled) == ([1, 2], True)
    data = read(write("@relation r\n", ARFF_STEPS, "@attribute target numeric\n", body[:-8], name="set.arff"))
    assert (data.y.tolist(), data.task) == ([1, 2], "regression")


def test_read_arff_parses_relational_attribute(write):
    header = f"@relation r\n@attribute bag relational\n{ARFF_STEPS}@end bag\n@attribute class {{up,down}}\n"
    data = read(write(header, "@data\n'1,2,3\\n4,5,6',up\n'0,0,0\\n1,1,1',down\n", name="set.arff"))
    assert (data.X[0].tolist(), data.y.tolist()) == ([[1, 4], [2, 5], [3, 6]], ["up", "down"])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("@relation r\n@attribute age numeric\n@attribute mass numeric\n@data\n1,2\n", "not the numbered steps"),
        ("@relation r\n@attribute name string\n@data\na\n", "unsupported"),
        (f"@relation r\n{ARFF_STEPS}@data\n1,2\n", "incomplete"),
        (f"@relation r\n{ARFF_STEPS}@data\n", "no sample"),
        ("x,y\n1,2\n", "incomplete"),
    ],
)
def test_read_arff_rejects_invalid_files(write, text, message):
    with pytest.raises(ValueError, match=message):
        read(write(text, name="set.arff"))
