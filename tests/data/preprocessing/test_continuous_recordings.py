import numpy as np
import pandas as pd
import pytest

from gatewise.data import hold_out, read
from tests.support.logs import get_row_numbers, has_note, make_log, make_runs, read_frame


def test_windows_end_at_group_label_and_gap(tmp_path):
    frame = pd.concat(
        [
            make_log(25, subject="ann", activity="sit"),
            make_log(25, start=0.5, first=25, subject="ann", activity="NA"),
            make_log(25, start=1.1, first=50, subject="ann", activity="NA"),
            make_log(25, start=1.6, first=75, subject="bob", activity="NA"),
        ]
    )
    data = read_frame(frame, tmp_path, window=10, step=7)
    starts = [0, 7, 14, 25, 32, 39, 50, 57, 64, 75, 82, 89]
    assert get_row_numbers(data) == make_runs(starts, 10)
    assert data.y.tolist() == ["sit"] * 3 + ["NA"] * 9
    assert data.groups.tolist() == ["ann"] * 9 + ["bob"] * 3
    assert data.recording.tolist() == [0] * 9 + [1] * 3
    assert data.span.tolist() == [[start % 75, start % 75 + 10] for start in starts]
    assert data.origins["first_line"].tolist() == [start + 2 for start in starts]
    assert (data.channels, data.rate, data.gaps, data.rows_left_out) == (("x", "y"), 50, 1, 4)
    assert all(has_note(data, f"Using {name} as") for name in ("activity", "subject", "time_s"))


def test_gaps_exclude_two_dropped_readings(tmp_path):
    data = read_frame(make_log(102, label="a").drop([30, 31]), tmp_path, window=50)
    assert (len(data), data.gaps, data.rate) == (2, 0, 50)


def swap_rows(frame):
    order = np.arange(len(frame))
    order[[10, 11, 70, 71]] = [11, 10, 71, 70]
    return frame.iloc[order]


@pytest.mark.parametrize(
    "reorder",
    [
        lambda frame: frame[::-1],
        lambda frame: frame.sample(frac=1, random_state=0),
        swap_rows,
        lambda frame: swap_rows(frame)[::-1],
        lambda frame: pd.concat([frame[:20], frame[25:60], frame[20:25], frame[60:]]),
        lambda frame: frame.iloc[np.r_[:20, 90, 21:90, 20, 91:200]],
        lambda frame: pd.concat([frame[130:], frame[:130]]),
        lambda frame: frame.loc[frame.index.repeat(2)],
    ],
    ids=[
        "newest first",
        "shuffled",
        "swapped",
        "swapped and reversed",
        "late packet",
        "far swap",
        "halves exchanged",
        "doubled",
    ],
)
def test_sorting_restores_any_row_order(tmp_path, reorder):
    data = read_frame(reorder(make_log(label="a")), tmp_path, window=40)
    assert get_row_numbers(data) == make_runs(range(0, 200, 40), 40)
    assert data.rate == 50


@pytest.mark.parametrize("start", [0, 0.01, 1.5])
def test_sorting_preserves_clock_restart(tmp_path, start):
    data = read_frame(
        pd.concat([make_log(90, label="a"), make_log(90, start=start, first=90, label="a")]), tmp_path, window=40
    )
    assert get_row_numbers(data) == make_runs([0, 40, 90, 130], 40)
    assert data.rate == 50


@pytest.mark.parametrize("outliers", [[0, 0, 0], [100.5, 101.5, 102.5], [100.9, 0, 9999]])
def test_timestamp_outlier_is_interpolated(tmp_path, outliers):
    frame = make_log(start=100, label="a")
    frame.loc[[50, 100, 150], "time_s"] = outliers
    data = read_frame(frame, tmp_path, window=40)
    assert (get_row_numbers(data), data.rate, data.gaps) == (make_runs(range(0, 200, 40), 40), 50, 0)
    assert has_note(data, "outlier timestamps of 3 rows")


@pytest.mark.parametrize(("rate", "tick"), [(50, 1), (50, 0.1), (128, 0.01), (70, 0.01), (30, 0.001), (90, 0.01)])
@pytest.mark.parametrize("newest_first", [False, True])
def test_rate_and_gaps_tolerate_rounded_timestamps(tmp_path, rate, tick, newest_first):
    frame = pd.concat([make_log(450, rate, 0.37, label="a"), make_log(450, rate, 450 / rate + 4.2, 450, label="a")])
    frame["time_s"] = (np.floor(frame["time_s"] / tick) * tick).round(3)
    data = read_frame(frame[::-1] if newest_first else frame, tmp_path, window=200)
    assert data.rate == pytest.approx(rate, rel=0.01)
    assert get_row_numbers(data) == make_runs([0, 200, 450, 650], 200)


def test_rate_tolerates_jitter_and_dropped_readings(tmp_path):
    frame = make_log(2000, label="a")
    frame["time_s"] += np.random.default_rng(0).normal(0, 0.002, 2000)
    data = read_frame(frame.sample(frac=0.85, random_state=0).sort_index(), tmp_path, window=20)
    assert data.rate == pytest.approx(50, rel=0.02)


@pytest.mark.parametrize("per_second", [1e3, 1e6, 1e9])
def test_time_unit_is_inferred_with_note(tmp_path, per_second):
    frame = make_log(label="a").rename(columns={"time_s": "t"})
    data = read_frame(frame.assign(t=(frame["t"] * per_second).round(3)), tmp_path, window=20)
    assert data.rate == 50
    assert has_note(data, "time_unit=")


def test_rate_is_unknown_for_step_numbers(tmp_path):
    assert read_frame(make_log(rate=1, label="a").rename(columns={"time_s": "t"}), tmp_path, window=20).rate is None


def test_time_column_combines_date_and_time_of_day(tmp_path):
    times = pd.date_range("2024-03-30 23:59:58", periods=200, freq="20ms")
    frame = make_log(label="a", Date=times.strftime("%Y-%m-%d"), Time=times.strftime("%H:%M:%S.%f"))
    data = read_frame(frame.drop(columns="time_s"), tmp_path, window=200)
    assert (get_row_numbers(data), data.rate) == (make_runs([0], 200), 50)


def make_two_device_log(column):
    parts = [
        make_log(100, label="a", **{column: "hip"}),
        make_log(50, rate=25, first=1000, label="a", **{column: "wrist"}),
    ]
    return pd.concat(parts).sort_values("time_s", kind="stable")


def test_interleaved_devices_are_separated_and_resampled(tmp_path):
    data = read_frame(make_two_device_log("Device"), tmp_path, window=40)
    assert data.origins["Device"].tolist() == ["hip", "hip", "wrist", "wrist"]
    assert get_row_numbers(data)[:2] == make_runs([0, 40], 40)
    assert data.X[2, :, 0] == pytest.approx(1000.5 + np.arange(40) / 2)
    assert data.rate == 50


def test_interleaved_devices_in_unknown_text_column_raise(tmp_path):
    with pytest.raises(ValueError, match=r"placement alternates between rows.*sequence="):
        read_frame(make_two_device_log("placement"), tmp_path, window=40)
    assert len(read(tmp_path / "data.csv", window=40, sequence="placement")) == 4


def test_interleaved_devices_in_unknown_numeric_column_raise(tmp_path):
    frame = pd.concat([make_log(label="a", imu=imu) for imu in (1, 2)]).sort_values("time_s", kind="stable")
    with pytest.raises(ValueError, match=r"imu alternates between rows.*sequence="):
        read_frame(frame, tmp_path, window=40)


def test_interleaving_check_ignores_random_status_column(tmp_path):
    status = np.random.default_rng(0).choice(["ok", "weak"], 200)
    assert get_row_numbers(read_frame(make_log(label="a", status=status), tmp_path, window=200)) == make_runs([0], 200)


def test_layout_keeps_t1_and_t2_as_channels(tmp_path):
    data = read_frame(make_log(label="a").rename(columns={"x": "T1", "y": "T2"}), tmp_path)
    assert (data.channels, get_row_numbers(data)) == (("T1", "T2"), make_runs([0], 128))


def test_windows_without_times_end_where_group_resumes(tmp_path):
    frame = pd.concat([make_log(50, first=50 * visit, label="a", user=user) for visit, user in enumerate([1, 2, 1])])
    data = read_frame(frame.drop(columns="time_s"), tmp_path, window=20)
    assert sorted(get_row_numbers(data)) == make_runs([0, 20, 50, 70, 100, 120], 20)


def test_windows_exclude_rows_without_label_or_time(tmp_path):
    frame = make_log(100, label="a")
    frame.loc[45:46, "label"] = None
    frame.loc[99, "time_s"] = None
    data = read_frame(frame, tmp_path, window=20)
    assert get_row_numbers(data) == make_runs([0, 20, 47, 67], 20)
    assert data.rows_left_out == 20
    assert all(
        has_note(data, text) for text in ("2 rows with no label", "1 row with no time", "17 rows outside any complete")
    )


def test_window_target_is_last_value(tmp_path):
    data = read_frame(make_log(60, Speed=np.arange(60) * 2), tmp_path, target="speed", window=20)
    assert (data.y.tolist(), data.task, data.channels) == ([38, 78, 118], "regression", ("x", "y"))
    assert data.options.target == ("Speed",)


def test_default_window_is_noted_and_stored(tmp_path):
    data = read_frame(make_log(300, label="a"), tmp_path)
    assert (data.X.shape, data.options.window) == ((2, 128, 2), 128)
    assert has_note(data, "window=")


def test_unlabelled_log_is_one_sample(tmp_path):
    data = read_frame(make_log(300), tmp_path)
    assert (data.X.shape, data.y, data.rate) == ((1, 300, 2), None, 50)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"window": 5000}, "longest segment.* 4,000 steps.*window="),
        ({"window": 2000, "step": 1, "rate": 1e4}, "over the limit.*step="),
        ({"window": 20, "rate": 1e300}, "over the limit.*rate="),
        ({"window": 0}, "window=.*whole number"),
        ({"rate": float("nan")}, "rate=.*positive"),
        ({"time": "none"}, "cannot infer the sample boundaries"),
        ({"label": "actvity"}, "no column 'actvity'"),
        ({"label": "y"}, "target="),
        ({"label": "label", "target": "x"}, "not both"),
        ({"channels": "label,x", "label": "label"}, "cannot be both"),
        ({"ignore": "x,y"}, "no numeric column"),
        ({"windows": 3}, "no reading option 'windows'"),
    ],
)
def test_read_explains_invalid_options(tmp_path, options, message):
    with pytest.raises(ValueError, match=f"data.csv.*{message}"):
        read_frame(make_log(4000, label="a"), tmp_path, **options)


def test_wisdm_window_count_matches_runs(data_dir):
    files = sorted((data_dir / "wisdm_2019").glob("data_*"))
    raw = pd.concat(pd.read_csv(file, header=None) for file in files)
    data = read(data_dir / "wisdm_2019", window=200, step=100)
    assert len(data) == ((raw.groupby([0, 1]).size() - 200) // 100 + 1).sum()
    assert data.rate == pytest.approx(1000 / 50.35, rel=1e-3)
    assert (len(set(data.y)), set(data.groups), data.channels) == (18, {1600, 1604, 1611, 1612}, ("x", "y", "z"))


@pytest.mark.parametrize(("column", "ids"), [("cow_id", [7, 9]), ("who", ["ann", "bob"])])
def test_windows_end_at_unassigned_id_change(tmp_path, column, ids):
    frame = make_log(100, label="graze", **{column: np.repeat(ids, [45, 55])})
    data = read_frame(frame, tmp_path, window=20)
    assert get_row_numbers(data) == make_runs([0, 20, 45, 65], 20)
    assert has_note(data, f"a change of {column}")
    assert len(read_frame(frame, tmp_path, window=20, ignore=column)) == 5


def test_windows_without_times_end_at_short_interruption(tmp_path):
    frame = make_log(35, subject=np.repeat([1, 2, 1], [15, 5, 15]), label="sit").drop(columns="time_s")
    assert get_row_numbers(read_frame(frame, tmp_path, window=10)) == make_runs([0, 20], 10)


@pytest.mark.parametrize("column", ["label", "target"])
def test_trials_separated_by_pauses_are_recordings(tmp_path, column):
    trials = [make_log(60, start=10 * index, first=60 * index, activity=index // 3) for index in range(9)]
    frame = pd.concat(trials).query("not 25 <= x < 35")  # A dropout, which does not end the first trial.
    data = read_frame(frame, tmp_path, window=10, **{column: "activity"})
    assert data.recording.tolist() == (data.X[:, 0, 0] // 60).tolist()
    train, test, _ = hold_out(data)
    assert not set(data.recording[train]) & set(data.recording[test])


@pytest.mark.parametrize(("empty_row_count", "expected_starts"), [(2, [0, 10, 20, 30, 40]), (30, [0, 10, 25, 35])])
def test_empty_row_run_is_gap_without_times(tmp_path, empty_row_count, expected_starts):
    lines = [f"{index},{np.sin(index)}" for index in range(50)]
    (tmp_path / "log.csv").write_text("\n".join(["x,y", *lines[:25], *[","] * empty_row_count, *lines[25:]]))
    assert read(tmp_path / "log.csv", window=10, channels="x,y").X[:, 0, 0].tolist() == expected_starts


@pytest.mark.parametrize("unit", [" s", "ms"])
def test_times_with_unit_in_cells_raise_unless_time_is_none(tmp_path, unit):
    frame = make_log(40, activity="sit")
    frame["time_s"] = frame["time_s"].round(2).astype(str) + unit
    with pytest.raises(ValueError, match="times in time_s include a unit"):
        read_frame(frame, tmp_path, window=10)
    assert len(read_frame(frame, tmp_path, window=10, time="none")) == 4
