import os
import re
from pathlib import Path

import numpy as np
import pytest

import gatewise as gw
from gatewise import comparison
from gatewise.data import load_japanese_vowels
from tests.support.cli import get_cli_error, run_cli, run_json

pytestmark = pytest.mark.usefixtures("working_directory")


def test_demo_prints_accuracy_speed_credit_and_verdict(monkeypatch):
    # The wheel test runs the comparison at full size.
    compare = comparison.compare
    monkeypatch.setattr(
        comparison,
        "compare",
        lambda model, data, **options: compare(model.set_params(epochs=1), data, **options | {"n_jobs": 1}),
    )
    Path("gatewise-demo.html").write_text("mine")
    result = run_cli("demo")
    assert result.exit_code == 0
    assert float(re.search(r"Test accuracy +([\d.]+)% of 370", result.stdout)[1]) >= 95
    assert re.search(r"Back end +fused", result.stdout)
    assert re.search(r"[\d.]+x torch\.nn\.GRU's: [\d.]+ ms against [\d.]+ ms", result.stdout)
    assert "Kudo" in result.stderr
    assert re.search(r"Report: gatewise-demo-2.html\nVerdict: .*sst.*standard.*\n$", result.stdout)
    assert "majority class" in Path("gatewise-demo-2.html").read_text(encoding="utf-8")
    assert Path("gatewise-demo.html").read_text() == "mine"


def test_write_data_writes_the_bundled_splits_readable_without_options():
    result = run_cli("demo", "--write-data", "new/vowels")
    assert (result.exit_code, os.listdir()) == (0, ["new"])
    assert "Kudo" in result.stderr
    for split in ("train", "test"):
        actual, expected = gw.read(f"new/vowels/{split}.csv"), load_japanese_vowels(split)
        assert (actual.channels, actual.y.tolist()) == (expected.channels, expected.y.tolist())
        np.testing.assert_array_equal(actual.lengths, expected.lengths)
        np.testing.assert_array_equal(np.concatenate(actual.X), np.concatenate(expected.X))


def test_write_data_output_works_with_the_other_commands():
    train, test = run_json("demo", "--write-data", "vowels").values()
    assert run_json("train", train, "-o", "model.gw", "--epochs", 1)["classes"] == 9
    assert run_json("evaluate", "model.gw", test)["test_samples"] == 370
    assert len(run_json("predict", "model.gw", test)["predictions"]) == 370
    assert "sst" in run_json("compare", train, "--epochs", 1, "--cv", 2, "--n-seeds", 1, "--n-jobs", 1)["outcomes"]


def test_write_data_never_overwrites_a_file():
    Path("test.csv").write_text("mine")
    assert "test.csv already exists" in get_cli_error("demo", "--write-data", ".")
    assert (os.listdir(), Path("test.csv").read_text()) == (["test.csv"], "mine")
    assert "test.csv" in get_cli_error("demo", "--write-data", "test.csv")
    assert "remove --report" in get_cli_error("demo", "--write-data", "vowels", "--report", "report.html")


def test_write_data_keeps_identical_files():
    paths = run_json("demo", "--write-data", ".")
    inode = os.stat("train.csv").st_ino
    assert run_json("demo", "--write-data", ".") == paths
    assert os.stat("train.csv").st_ino == inode
