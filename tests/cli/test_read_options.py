"""The held-out split, the reading options and the origins of predictions, through the commands."""

import numpy as np
import pandas as pd
import pytest

from tests.support.cli import run_json

pytestmark = pytest.mark.usefixtures("working_directory")


def write_log(path, rate, *, has_times):
    seconds = np.arange(40 * rate) / rate
    frequency = np.where(seconds // 4 % 2, 2.5, 1)
    noise = np.random.default_rng(rate).normal(0, 0.05, len(seconds))
    log = pd.DataFrame({"x": np.sin(2 * np.pi * frequency * seconds) + noise, "frequency": frequency})
    (log.assign(time_s=seconds) if has_times else log).to_csv(path, index=False)


def test_predict_resamples_from_source_rate_and_writes_window_bounds():
    write_log("train.csv", 20, has_times=True)
    write_log("fast.csv", 50, has_times=False)
    run_json("train", "train.csv", "--target", "frequency", "--window", 40, "--step", 20, "--epochs", 1, "-o", "m.gw")
    timed = run_json("predict", "m.gw", "train.csv", "-o", "timed.csv")
    assert (timed["origins"]["start"][1], timed["origins"]["end"][1]) == (1, 2.95)
    assert pd.read_csv("timed.csv").iloc[1, :4].to_dict() == {
        "start": 1,
        "end": 2.95,
        "first_line": 22,
        "last_line": 61,
    }
    resampled = run_json("predict", "m.gw", "fast.csv", "--source-rate", 50)
    assert resampled["samples"] == timed["samples"]
    assert run_json("predict", "m.gw", "fast.csv", "--rate", 50)["predictions"] == resampled["predictions"]


def test_channels_first_flags_set_the_axis_order():
    np.savez("aeon.npz", X=np.random.default_rng(0).normal(size=(6, 1, 288)), y=np.arange(6) % 2)
    transposed = run_json("inspect", "aeon.npz", "--channels-first")
    assert (transposed["max_steps"], transposed["channels"]) == (288, 1)
    assert run_json("inspect", "aeon.npz", "--channels-last")["channels"] == 288


def test_train_hold_out_excludes_duplicates():
    generator = np.random.default_rng(0)
    X, y = generator.normal(size=(150, 8, 2)) + 5 * generator.normal(size=(150, 1, 2)), np.arange(150) % 2
    np.savez("copies.npz", X=np.tile(X, (3, 1, 1)), y=np.tile(y, 3))
    summary = run_json("train", "copies.npz", "--epochs", 2)
    assert "overlap or repeat" in summary["split"]
    assert summary["accuracy"] < 0.75
    notes = run_json("train", "copies.npz", "--test", "copies.npz", "--epochs", 1)["notes"]
    assert any("450 repeat or overlap" in note for note in notes)
