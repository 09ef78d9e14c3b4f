import shlex

import numpy as np
import pytest

from gatewise.cli.commands.reproduce import _EXPERIMENT_NAMES
from gatewise.papers.experiments import EXPERIMENTS
from tests.support.cli import get_cli_error, run_cli, run_json

QUICK = ["reproduce", "wisdm", "--data", "windows.npz", "--protocol", "published", "--quick", "--epochs", 1]


@pytest.fixture(autouse=True)
def windows(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    X = np.random.default_rng(0).normal(size=(50, 6, 3))
    np.savez("windows.npz", X=X, y=np.where(X.mean(axis=(1, 2)) > 0, "Walking", "Sitting"), groups=np.arange(50) // 5)


def test_reproduce_json_has_published_values_and_a_repeatable_command(tmp_path):
    (tmp_path / "gatewise-wisdm.html").write_text("mine")
    output = run_json(*QUICK, "--seed", 3, "--n-jobs", 1)
    main = {row["arm"]: row for row in output["rows"] if row["metric"] == "test_accuracy"}
    assert {arm: row["published"] for arm, row in main.items()} == {"standard": 0.9708, "sst": 0.9928}
    assert all(0 <= row["value"] <= 1 and "1 of 50 epochs" in row["reduced"] for row in output["rows"])
    assert "<svg" in (tmp_path / output["report"]).read_text(encoding="utf-8")
    assert (tmp_path / "gatewise-wisdm.html").read_text() == "mine"

    rerun = run_cli(*shlex.split(output["command"])[1:], "--no-cache", "--n-jobs", 1, "--report", "rerun.html").stdout
    assert "reduced" in rerun
    assert ["test", "accuracy", "sst", "99.28%", f"{main['sst']['value']:.2%}", "1"] in map(
        str.split, rerun.splitlines()
    )
    assert (tmp_path / "rerun.html").exists()


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["wisdom", "--data", "."], "expected one of sign-language, gait, wisdm"),
        (["gold", "--data", ".", "--protocol", "claims"], "expected published or fair"),
        (["gait", "--data", "absent"], "absent"),
        (["wisdm", "--data", "windows.npz", "--report", "windows.npz"], "windows.npz"),
    ],
)
def test_reproduce_reports_invalid_input_in_one_line(arguments, cause):
    assert cause in get_cli_error("reproduce", *arguments)


def test_reproduce_help_lists_every_experiment():
    assert _EXPERIMENT_NAMES.replace(" or", ",").rstrip(".").split(", ") == list(EXPERIMENTS)
