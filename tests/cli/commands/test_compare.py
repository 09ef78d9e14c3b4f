import os
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import gatewise as gw
from tests.support.cli import get_cli_error, run_cli, run_json

QUICK = ["--epochs", 1, "--cv", 2, "--n-seeds", 1, "--n-jobs", 1]


@pytest.fixture(autouse=True)
def _files(working_directory):
    rng = np.random.default_rng(0)
    np.savez("walks.npz", X=rng.normal(size=(40, 6, 2)), y=np.arange(40) % 2, groups=np.arange(40) // 8)
    prices = {"Date": pd.date_range("2024-01-01", periods=90), "Close": rng.normal(size=90).cumsum(), "Volume": 1}
    pd.DataFrame(prices).to_csv("prices.csv", index=False)


def test_compare_json_matches_the_library_result():
    output = run_json("compare", "walks.npz", *QUICK, "--seed", 3, "--scoring", "neg_log_loss", "--no-cache")
    assert not os.path.exists(os.environ["GATEWISE_CACHE"])
    model, data = gw.SequenceClassifier(epochs=1), gw.read("walks.npz")
    result = gw.compare(model, data, cv=2, n_seeds=1, random_state=3, scoring="neg_log_loss")
    assert (output["outcomes"], output["verdict"]) == (result.verdict.outcomes, str(result.verdict))
    assert output["runs"] == result.runs.to_dict("records")
    assert [row["arm"] for row in output["table"]] == ["standard", "sst", "majority class"]


def test_compare_text_ends_with_the_verdict_and_a_rerun_uses_the_cache():
    command = ["compare", "walks.npz", *QUICK, "--train-sizes", "0.5", "--sparsity", "0.2", "--cache", "cache"]
    first, second = run_cli(*command, "--report", "report.html"), run_cli(*command)
    for text in ("majority class", "By fraction of the training data", "By fraction of values zeroed", "20%"):
        assert text in first.stdout
    assert first.stdout.splitlines()[-1].startswith("Verdict: ")
    assert "majority class" in Path("report.html").read_text(encoding="utf-8")
    assert first.stdout.replace("Report: report.html\n", "") == second.stdout
    assert "12 from the cache" in second.stderr
    assert len(os.listdir("cache/fits")) == 12


def test_compare_uses_a_forecaster_for_a_series():
    output = run_json("compare", "prices.csv", "--target", "Close", "--horizon", 2, *QUICK)
    assert (output["scoring"], output["table"][-1]["arm"]) == ("rmse", "naive forecast")


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["walks.npz", "--activations", "standard,sts"], "unknown activation 'sts'"),
        (["walks.npz", "--report", "walks.npz"], "would overwrite"),
        (["walks.npz", "--report", "absent/report.html"], "no directory"),
        (["walks.npz", "--sparsity", "a fifth"], "--sparsity must be comma-separated fractions"),
        (["walks.npz", "--train-sizes", "10,50"], "--train-sizes"),
        (["walks.npz", "--cv", "often"], "--cv"),
        (["walks.npz", "--horizon", "2"], "does not apply"),
        (["prices.csv"], "--target"),
    ],
)
def test_compare_reports_invalid_input_in_one_line(arguments, cause):
    assert cause in get_cli_error("compare", *arguments)
