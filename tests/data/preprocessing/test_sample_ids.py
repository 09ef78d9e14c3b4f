import numpy as np
import pandas as pd
import pytest

from gatewise.data import read
from tests.support.logs import get_row_numbers, has_note, make_log, make_runs, read_frame


def make_trials(keys, length=6):
    """Return one sample for each (subject, trial, label)."""
    parts = [
        make_log(length, first=100 * number, subject=subject, trial=trial, label=label)
        for number, (subject, trial, label) in enumerate(keys)
    ]
    return pd.concat(parts, ignore_index=True)


KEYS = [("ann", 1, "sit"), ("ann", 2, "run"), ("bob", 1, "run"), ("bob", 2, "sit")]


@pytest.mark.parametrize(
    "reorder",
    [
        lambda frame: frame,
        lambda frame: frame[::-1],
        lambda frame: frame.sample(frac=1, random_state=1),
        lambda frame: frame.sort_values("time_s", kind="stable"),
        lambda frame: frame.assign(label=frame["label"].where(frame["time_s"] == 0)),
    ],
    ids=["clean", "reversed", "shuffled", "step by step", "labelled once"],
)
def test_read_long_scopes_ids_to_group(tmp_path, reorder):
    data = read_frame(reorder(make_trials(KEYS)), tmp_path)
    data = data.take(np.argsort(data.X[:, 0, 0]))
    assert get_row_numbers(data) == make_runs([0, 100, 200, 300], 6)
    assert list(zip(data.groups, data.origins["trial"], data.y, strict=True)) == KEYS
    assert (data.rate, len(set(data.recording))) == (50, 4)


def test_read_long_treats_sample_column_as_row_counter(tmp_path):
    data = read_frame(make_trials(KEYS).assign(sample=np.arange(24) % 6).drop(columns="time_s"), tmp_path)
    assert (get_row_numbers(data), data.channels) == (make_runs([0, 100, 200, 300], 6), ("x", "y"))


def test_read_long_allows_unequal_lengths(tmp_path):
    data = read_frame(make_trials(KEYS).drop([4, 5, 23]), tmp_path)
    assert data.lengths.tolist() == [4, 6, 6, 5]
    assert isinstance(data.X, list)


@pytest.mark.parametrize("columns", [[], ["time_s"]])
def test_read_long_allows_ids_numbered_per_class(tmp_path, columns):
    frame = make_trials([("ann", trial, label) for label in ("sit", "run") for trial in (1, 2)])
    data = read_frame(frame.drop(columns=columns), tmp_path, sequence="trial")
    assert (get_row_numbers(data), data.y.tolist()) == (make_runs([0, 100, 200, 300], 6), ["sit", "sit", "run", "run"])


def test_read_long_rejects_two_labels_in_one_sample(tmp_path):
    frame = make_trials(KEYS)
    frame.loc[9, "label"] = "jump"
    with pytest.raises(ValueError, match="'run' on line 8 and 'jump' on line 11"):
        read_frame(frame, tmp_path)


@pytest.mark.parametrize("length", [3, 6, 50])
@pytest.mark.parametrize("columns", [[], ["time_s"]])
def test_read_long_rejects_reused_id(tmp_path, length, columns):
    frame = make_trials([(subject, trial, "a") for subject in ("ann", "bob") for trial in (1, 2)], length)
    with pytest.raises(ValueError, match="group="):
        read_frame(frame.rename(columns={"subject": "who"}).drop(columns=columns), tmp_path)


def test_read_long_treats_multi_label_session_as_continuous(tmp_path):
    frame = pd.concat(
        [make_log(64, first=64 * day, session=day, label=["sit"] * 32 + ["run"] * 32) for day in range(2)]
    )
    assert get_row_numbers(read_frame(frame, tmp_path)) == make_runs([0, 32, 64, 96], 32)


def test_read_long_extracts_windows_within_samples(tmp_path):
    data = read_frame(make_trials(KEYS), tmp_path, window=4, step=2)
    assert get_row_numbers(data) == make_runs([0, 2, 100, 102, 200, 202, 300, 302], 4)
    assert data.recording.tolist() == [0, 0, 1, 1, 2, 2, 3, 3]


def test_read_long_selects_targets_by_glob_and_drops_missing(tmp_path):
    frame = make_trials(KEYS).assign(mass_a=np.repeat([1, 2, np.nan, 4], 6), mass_b=7)
    data = read_frame(frame, tmp_path, target="mass_*")
    assert (data.y.tolist(), data.channels, data.rows_left_out) == ([[1, 7], [2, 7], [4, 7]], ("x", "y"), 6)
    assert has_note(data, "6 rows of 1 sample with no label or target")


def test_read_long_treats_single_label_file_as_sample(tmp_path):
    make_log(6, label="sit").drop(columns="time_s").to_csv(tmp_path / "1.csv", index=False)
    make_log(8, first=100, label="run", w=1).iloc[:, ::-1].rename(columns=str.upper).to_csv(
        tmp_path / "2.csv", index=False
    )
    data = read(tmp_path)
    assert (get_row_numbers(data), data.y.tolist()) == ([*make_runs([0], 6), *make_runs([100], 8)], ["sit", "run"])
    assert has_note(data, "TIME_S, W: not in the first file")
