import re
from dataclasses import fields
from pathlib import Path

import numpy as np
import pytest
from typer.main import get_command

from gatewise.cli import app
from gatewise.data import ReadOptions
from tests.support.cli import get_cli_error, run_cli, run_json

pytestmark = pytest.mark.usefixtures("working_directory")


@pytest.mark.parametrize("command", ["inspect", "train", "evaluate", "predict"])
def test_command_has_every_read_option(command):
    parameters = {parameter.name for parameter in get_command(app).commands[command].params}
    assert parameters >= {field.name for field in fields(ReadOptions)}


def test_inspect_describes_a_recording_with_a_gap():
    # 25 steps, a gap of ten seconds, and 30 more steps. -1 marks a missing value.
    seconds = np.r_[0:25, 500:530] / 50
    rows = [f"{time},{'sit' if time < 5 else 'run'},{-1 if time == 0 else time},1" for time in seconds]
    Path("log.csv").write_text("\n".join(["seconds,activity,x,y", *rows]))
    arguments = ["inspect", "log.csv", "--label", "activity", "--window", 10, "--missing-value", -1]
    expected = {"samples": 5, "channels": 2, "classes": 2, "groups": 0, "gaps": 1, "rows_left_out": 5}
    expected |= {"missing_values": 1, "class_counts": {"run": 3, "sit": 2}, "rate": pytest.approx(50)}
    output = run_json(*arguments)
    assert {name: output[name] for name in expected} == expected
    text = run_cli(*arguments).stdout
    for row in (
        "Samples +5 of 10 steps",
        "Channels +2: x, y",
        "Sampling rate +50 Hz",
        "Dropped rows +5",
        "run +3 +60",
    ):
        assert re.search(row, text)


def test_inspect_reports_target_ranges_and_no_classes():
    np.savez("data.npz", X=np.ones((3, 4, 2)), y=[0.5, -2, 7])
    output = run_json("inspect", "data.npz")
    assert (output["task"], output["classes"], output["target_ranges"]) == ("regression", 0, {"y": [-2, 7]})
    assert re.search(r"y +-2 +7", run_cli("inspect", "data.npz").stdout)


def test_inspect_describes_a_series_and_train_recommends_forecast():
    Path("prices.csv").write_text("Date;Close\n01.03.2024;1.002,5\n29.02.2024;null\n28.02.2024;999,5\n27.02.2024;998\n")
    output = run_json("inspect", "prices.csv")
    assert (output["samples"], output["channels"], output["classes"], output["rows_left_out"]) == (1, 1, 0, 1)
    assert re.search(r"(?s)2024-02-27 to 2024-03-01.*Close +1002.5", run_cli("inspect", "prices.csv").stdout)
    assert "gatewise forecast" in get_cli_error("train", "prices.csv", "--target", "Close")


def test_inspect_escapes_the_file_name_in_an_error():
    assert r"[b]\x1b[2J.csv" in get_cli_error("inspect", "[b]\x1b[2J.csv")
