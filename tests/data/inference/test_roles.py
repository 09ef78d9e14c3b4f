import numpy as np
import pytest

from gatewise.data import read
from tests.support.logs import has_note, make_log, read_frame

NUMBERS = np.arange(200)


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("row_id", NUMBERS + 7),
        ("Index", NUMBERS * 3 + 5),
        ("packet", NUMBERS % 16),
        ("seq", NUMBERS % 16),
        ("Arrival_Time", NUMBERS * 20 + 1_700_000_000_000),
        ("activity_id", NUMBERS // 100),
        ("comment", "fine"),
    ],
)
def test_roles_exclude_metadata_columns_unless_selected(tmp_path, name, values):
    data = read_frame(make_log(label=NUMBERS // 100).assign(**{name: values}), tmp_path, window=20)
    assert (data.channels, len(data)) == (("x", "y"), 10)
    assert has_note(data, name)
    if name != "comment":
        assert read(tmp_path / "data.csv", window=20, channels=["y", name]).channels == ("y", name)


def test_roles_exclude_saved_index_of_filtered_rows(tmp_path):
    make_log(label="a").sample(frac=0.9, random_state=0).to_csv(tmp_path / "data.csv")
    assert read(tmp_path / "data.csv", window=5).channels == ("x", "y")


def test_roles_keep_measurements_with_similar_names(tmp_path):
    names = ["user_acc_x", "humid", "steps", "temp", "sensor", "signal", "tilt"]
    data = read_frame(make_log(label="a", **dict.fromkeys(names, np.cos(NUMBERS))), tmp_path, window=20)
    assert data.channels == (*names, "x", "y")


def test_roles_note_counter_like_and_id_like_channels(tmp_path):
    data = read_frame(make_log(label="a", proband=NUMBERS // 100), tmp_path, window=20)
    assert has_note(data, "like a clock or index: x")
    assert has_note(data, "like an id: proband")


@pytest.mark.parametrize(
    ("options", "channels"),
    [
        ({"channels": "GYRO_*, x"}, ("gyro_x", "gyro_y", "x")),
        ({"channels": "gyro_y:x"}, ("gyro_y", "x")),
        ({"channels": "*"}, ("gyro_x", "gyro_y", "x", "y")),
        ({"ignore": ["gyro_?"]}, ("x", "y")),
        ({"channels": "1:2", "ignore": "gyro_x"}, ("gyro_y",)),
    ],
)
def test_roles_select_channels_by_name_glob_or_range(tmp_path, options, channels):
    frame = make_log(label="a", gyro_x=np.cos(NUMBERS), gyro_y=np.tan(NUMBERS))
    data = read_frame(frame, tmp_path, window=200, **options)
    assert data.channels == channels
    np.testing.assert_allclose(data.X[0], frame[list(channels)], rtol=1e-6)


def test_read_replaces_missing_value_with_nan(tmp_path):
    frame = make_log(label="a")
    frame.loc[[3, 5], "y"] = -999.9
    data = read_frame(frame, tmp_path, window=200, missing_value=-999.9)
    assert np.argwhere(np.isnan(data.X[0])).tolist() == [[3, 1], [5, 1]]


def test_read_names_line_of_infinite_value(tmp_path):
    frame = make_log(label="a")
    frame.loc[3, "y"] = np.inf
    with pytest.raises(ValueError, match="y is inf on line 5"):
        read_frame(frame, tmp_path)


def test_read_keeps_float64_for_small_variation(tmp_path):
    latitude = 48.1 + np.sin(NUMBERS) * 1e-6
    np.testing.assert_array_equal(
        read_frame(make_log(label="a", lat=latitude), tmp_path, window=200).X[0, :, 0], latitude
    )


def test_read_merges_label_spellings_except_single_letters(tmp_path):
    frame = make_log(label=["WALK", "walk."] + ["Walk"] * 98 + ["a"] * 50 + ["A"] * 50, user=["ANN"] + ["Ann"] * 199)
    data = read_frame(frame, tmp_path, window=50)
    assert (data.y.tolist(), set(data.groups)) == (["Walk", "Walk", "a", "A"], {"Ann"})
    assert has_note(data, "'WALK' as 'Walk'")


def test_time_column_rejects_non_monotonic_t(tmp_path):
    with pytest.raises(ValueError, match="T is named like a time column"):
        read_frame(make_log(label="a", T=20 + np.cos(NUMBERS)).drop(columns="time_s"), tmp_path, window=20)
    assert read(tmp_path / "data.csv", window=20, time="none").channels == ("T", "x", "y")


@pytest.mark.parametrize("names", [("NA", "None"), ("2024-01-01", "2024-02-01"), ("1.1", "1.10")])
@pytest.mark.parametrize(("column", "field"), [("label", "y"), ("subject", "groups")])
def test_roles_accept_na_date_and_fractional_labels(tmp_path, names, column, field):
    data = read_frame(make_log(**{column: np.repeat(names, 100)}), tmp_path, window=100)
    assert data.channels == ("x", "y")
    assert getattr(data, field).tolist() == list(names)


def test_read_merges_case_of_two_letter_label(tmp_path):
    data = read_frame(make_log(label=np.repeat(["up", "up", "UP", "down"], 50)), tmp_path, window=50)
    assert data.y.tolist() == ["up", "up", "up", "down"]


def test_roles_use_y_as_label_or_target_unless_axis(tmp_path):
    frame = make_log(seq=NUMBERS // 100)
    assert read_frame(frame, tmp_path).y is None
    assert read_frame(frame.assign(y=np.repeat(["a", "b"], 100)), tmp_path).y.tolist() == ["a", "b"]
    data = read_frame(frame.rename(columns={"x": "force"}).assign(y=np.repeat([0.5, 2.25], 100)), tmp_path)
    assert (data.channels, data.y.tolist()) == (("force",), [0.5, 2.25])


def test_time_column_prefers_monotonic_t_over_temperature(tmp_path):
    frame = make_log(T=np.cos(NUMBERS * 2.0)).rename(columns={"time_s": "t"})
    data = read_frame(frame, tmp_path, window=20)
    assert (data.channels, data.rate) == (("T", "x", "y"), 50)


def test_roles_keep_numbered_channels_of_timed_log(tmp_path):
    frame = make_log(label="warm").assign(**{f"T{number}": number + np.cos(NUMBERS) for number in range(16)})
    assert read_frame(frame, tmp_path, window=20).X.shape == (10, 20, 18)


def test_roles_exclude_saved_index_of_offset_sheet(tmp_path):
    make_log(label="sit").to_excel(tmp_path / "data.xlsx", startrow=3, startcol=2)
    assert read(tmp_path / "data.xlsx", window=20).channels == ("x", "y")


def test_roles_use_last_text_column_as_label_without_header(tmp_path):
    make_log(subject=NUMBERS // 100).assign(label=np.repeat(["sit", "run"], 100)).to_csv(
        tmp_path / "data.csv", header=False, index=False
    )
    assert read(tmp_path / "data.csv", window=100).y.tolist() == ["sit", "run"]
