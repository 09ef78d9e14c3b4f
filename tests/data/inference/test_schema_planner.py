"""Reading a file with the schema of a model's training data."""

import json

import numpy as np
import pandas as pd
import pytest

from gatewise.data import Dataset, Schema, read
from tests.support.logs import get_row_numbers, has_note, make_log, make_runs, read_frame


def round_trip_schema(data):
    return Schema.from_json(json.loads(json.dumps(data.schema.to_json())))


@pytest.fixture
def schema(tmp_path):
    frame = make_log(who="ann", doing="sit", battery=0.5)
    options = {"label": "doing", "group": "who", "ignore": "battery", "missing_value": -1, "window": 40, "step": 20}
    data = read_frame(frame, tmp_path, name="train.csv", **options)
    assert round_trip_schema(data) == data.schema
    return round_trip_schema(data)


def test_read_like_allows_missing_labels_and_reordered_columns(tmp_path, schema):
    frame = make_log(80, extra=3.5)
    frame.loc[0, "y"] = -1
    data = read_frame(frame[frame.columns[::-1]].rename(columns=str.upper), tmp_path, like=schema)
    assert (get_row_numbers(data), data.y, data.groups) == (make_runs([0, 20, 40], 40), None, None)
    assert np.isnan(data.X[0, 0, 1])


@pytest.mark.parametrize(("label", "expected"), [("run", ["run"]), (None, None)])
def test_read_like_reads_labels_if_present(tmp_path, schema, label, expected):
    y = read_frame(make_log(40, Doing=label), tmp_path, like=schema).y
    assert expected == (y if y is None else y.tolist())


def test_read_like_names_missing_channel(tmp_path, schema):
    with pytest.raises(ValueError, match="needs the channels y; the data has"):
        read_frame(make_log().rename(columns={"y": "w"}), tmp_path, like=schema)


def test_read_like_rejects_other_rate_unless_resampled(tmp_path, schema):
    with pytest.raises(ValueError, match=r"sampled at 100 Hz, but the model was trained at 50 Hz.*rate="):
        read_frame(make_log(rate=100), tmp_path, like=schema)
    assert read(tmp_path / "data.csv", like=schema, rate=50).X[1, :, 0] == pytest.approx(np.arange(40, 120, 2) + 0.5)
    assert read_frame(make_log(rate=50.6), tmp_path, like=schema).rate == 50.6
    assert has_note(read_frame(make_log().drop(columns="time_s"), tmp_path, like=schema), "no times to check")


def test_read_like_requires_times_for_resampled_model(tmp_path):
    schema = round_trip_schema(read_frame(make_log(label="a"), tmp_path, window=20, rate=25))
    assert len(read_frame(make_log(400, rate=100), tmp_path, like=schema)) == 5
    with pytest.raises(ValueError, match=r"takes 25 Hz.*source_rate=.*time="):
        read_frame(make_log().drop(columns="time_s"), tmp_path, like=schema)
    assert len(read(tmp_path / "data.csv", like=schema, time="none")) == 10


def test_read_like_uses_model_sample_length_as_window(tmp_path):
    data = read_frame(make_log(70), tmp_path, like=Dataset(np.zeros((2, 30, 2))).schema)
    assert get_row_numbers(data) == make_runs([0, 30], 30)


def test_read_like_reads_single_sample_for_variable_length_model(tmp_path):
    train = pd.concat([make_log(5 + trial, trial=trial, label=trial) for trial in range(3)])
    assert get_row_numbers(
        read_frame(make_log(9), tmp_path, like=round_trip_schema(read_frame(train, tmp_path)))
    ) == make_runs([0], 9)


@pytest.mark.parametrize("names", [["x_0", "y_0", "x_1", "y_1"], ["t0", "t1", "t2", "t3"], ["a", "b", "c", "d"]])
def test_read_like_matches_wide_columns_by_name(tmp_path, names):
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(6, 4)), columns=names)
    train = read_frame(frame.assign(label=["a", "b"] * 3), tmp_path, layout="wide")
    data = read_frame(frame[names[::-1]].rename(columns=str.upper), tmp_path, like=round_trip_schema(train))
    np.testing.assert_array_equal(data.X, train.X)


@pytest.mark.parametrize("options", [{"layout": "wide"}, {"window": 2}])
def test_read_like_allows_headerless_file_without_label(tmp_path, options):
    values = np.random.default_rng(0).normal(size=(8, 3))
    np.savetxt(tmp_path / "train.txt", np.column_stack([np.arange(8) // 4, values]))
    np.savetxt(tmp_path / "new.txt", values)
    train = read(tmp_path / "train.txt", **options)
    data = read(tmp_path / "new.txt", like=round_trip_schema(train))
    np.testing.assert_array_equal(data.X, train.X)
    assert data.y is None


def test_read_like_repeats_array_options(tmp_path):
    X = np.arange(2 * 10 * 4, dtype=np.float32).reshape(2, 10, 4)
    np.savez(tmp_path / "a.npz", X=X, y=["a", "b"], groups=[7, 8])
    data = read(tmp_path / "a.npz", channels="1:3", ignore="2", missing_value=1, window=4, step=5)
    expected = np.where(X == 1, np.nan, X)[..., [1, 3]].reshape(4, 5, 2)[:, :4]
    np.testing.assert_array_equal(data.X, expected)
    assert (data.y.tolist(), data.groups.tolist()) == (["a", "a", "b", "b"], [7, 7, 8, 8])
    assert (data.recording.tolist(), data.span.tolist()) == ([0, 0, 1, 1], [[0, 4], [5, 9]] * 2)
    np.testing.assert_array_equal(read(tmp_path / "a.npz", like=round_trip_schema(data)).X, expected)


@pytest.mark.parametrize("change", [{"channels": [1]}, {"rate": "fast"}, {"options": {"window": -1}}, {"kind": None}])
def test_schema_from_json_rejects_malformed_description(change):
    with pytest.raises(ValueError, match=r"malformed|window="):
        Schema.from_json(Schema.unnamed(2).to_json() | change)


def test_read_like_retries_without_stored_file_format(tmp_path):
    frame = make_log(label="sit").rename(columns={"x": "путь"})
    frame.to_csv(tmp_path / "train.csv", index=False, sep="#", decimal=",", encoding="cp1251")
    trained = read(tmp_path / "train.csv", window=20, separator="#", decimal=",", encoding="cp1251")
    assert np.array_equal(read(tmp_path / "train.csv", like=trained.schema).X, trained.X)
    assert np.array_equal(read_frame(frame, tmp_path, like=trained.schema).X, trained.X)


def test_read_like_flags_partly_labelled_file(tmp_path):
    trained = read_frame(make_log(seq=np.arange(200) // 50, label="sit"), tmp_path)
    assert not trained.partly_labelled
    partial = read_frame(
        make_log(seq=np.arange(200) // 50, label=["sit"] * 50 + [""] * 150), tmp_path, like=trained.schema
    )
    assert (len(partial), partial.partly_labelled) == (1, True)
    assert np.array_equal(read(tmp_path / "data.csv", like=trained.schema, label="none").X, trained.X)
