import numpy as np
import pandas as pd
import pytest

from gatewise.data import read
from tests.support.logs import has_note, read_frame

X = np.random.default_rng(0).normal(size=(12, 11, 2)).astype(np.float32)
LABELS = ["a"] * 6 + ["b"] * 6


def make_wide_frame(template, channels="xy"):
    columns = {template.format(c=name, t=t): X[:, t, c] for c, name in enumerate(channels) for t in range(11)}
    return pd.DataFrame({"id": np.arange(12) + 100, "label": LABELS, **columns})


@pytest.mark.parametrize("template", ["{c}_{t}", "{c}{t}", "{c}_t{t}", "t{t}_{c}", "frame{t:03}_{c}", "{c}[{t}]"])
def test_read_wide_parses_steps_and_channels_in_any_column_order(tmp_path, template):
    frame = make_wide_frame(template)
    data = read_frame(frame[sorted(frame)], tmp_path)
    assert (data.channels, data.y.tolist()) == (("x", "y"), LABELS)
    np.testing.assert_array_equal(data.X, X)
    assert data.origins["id"].tolist() == list(range(100, 112))


@pytest.mark.parametrize("template", ["t{t}", "{t}", "V{t}", "step_{t}"])
def test_read_wide_notes_dropped_unnumbered_columns(tmp_path, template):
    data = read_frame(make_wide_frame(template, "x").assign(age=np.arange(12) + 20.5), tmp_path)
    np.testing.assert_array_equal(data.X, X[..., :1])
    assert has_note(data, "Dropped age")


def test_read_wide_allows_sample_ids_and_times(tmp_path):
    frame = make_wide_frame("{c}_{t}").assign(
        subject=np.arange(12) // 2, trial=np.arange(12) % 2, time=np.arange(12) * 60
    )
    np.testing.assert_array_equal(read_frame(frame, tmp_path).X, X)
    np.testing.assert_array_equal(read(tmp_path / "data.csv", sequence="id").X, X)


def test_read_wide_distinguishes_channel_numbers_from_steps(tmp_path):
    data = read_frame(make_wide_frame("acc{c}_t{t}", "12"), tmp_path)
    assert data.channels == ("acc1", "acc2")
    np.testing.assert_array_equal(data.X, X)


@pytest.mark.parametrize("template", ["t-{t}", "lag_{t}"])
def test_read_wide_reverses_lags(tmp_path, template):
    np.testing.assert_array_equal(read_frame(make_wide_frame(template, "x"), tmp_path).X, X[:, ::-1, :1])


def test_read_wide_selects_channels_by_stem_or_range(tmp_path):
    np.testing.assert_array_equal(read_frame(make_wide_frame("{c}_{t}"), tmp_path, channels="y").X, X[..., 1:])
    np.testing.assert_array_equal(read(tmp_path / "data.csv", channels="x_2:x_5").X, X[:, 2:6, :1])


def test_read_wide_removes_trailing_padding_only(tmp_path):
    frame = make_wide_frame("t{t}", "x")
    frame.loc[0, "t7":], frame.loc[1, "t3"] = np.nan, np.nan
    data = read_frame(frame, tmp_path)
    assert data.lengths.tolist() == [7] + [11] * 11
    assert np.isnan(data.X[1][3, 0])


@pytest.mark.parametrize("label_first", [True, False])
def test_read_wide_without_header_finds_label_at_either_end(tmp_path, label_first):
    parts = [np.arange(12)[:, None] // 6, X[..., 0]]
    np.savetxt(tmp_path / "ucr.tsv", np.hstack(parts if label_first else parts[::-1]), delimiter="\t")
    data = read(tmp_path / "ucr.tsv")
    np.testing.assert_array_equal(data.X, X[..., :1])
    assert data.y.tolist() == [0] * 6 + [1] * 6


def test_read_wide_requires_option_for_numbered_electrodes(tmp_path):
    with pytest.raises(ValueError, match=r"steps of a sample or the channels of a step.*layout=.*window="):
        read_frame(make_wide_frame("emg{t}", "x"), tmp_path)
    assert read(tmp_path / "data.csv", layout="wide").X.shape == (12, 11, 1)
    assert read(tmp_path / "data.csv", window=3).X.shape == (4, 3, 11)


def test_read_wide_detects_fractional_target(tmp_path):
    data = read_frame(make_wide_frame("t{t}", "x").drop(columns="label").assign(target=np.arange(12) / 8), tmp_path)
    assert (data.task, data.y.tolist()) == ("regression", (np.arange(12) / 8).tolist())
