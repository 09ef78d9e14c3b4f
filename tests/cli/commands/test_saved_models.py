"""``evaluate``, ``predict`` and ``export``."""

import csv
import re
from pathlib import Path

import numpy as np
import onnxruntime
import pandas as pd
import pytest

import gatewise as gw
from tests.support.cli import SPECIAL_LABELS, get_cli_error, run_cli, run_json

pytestmark = pytest.mark.usefixtures("models")


def read_table(name):
    return pd.read_csv(name, keep_default_na=False)


def read_samples(name):
    return read_table(name)[["up", "side"]].to_numpy(np.float32).reshape(40, 6, 2)


def test_evaluate_reuses_the_training_columns_and_reports_all_metrics():
    table = read_table("moves.csv")
    table.loc[:5, "move"] = "NA"
    table.to_csv("one_wrong.csv", index=False)
    scores = run_json("evaluate", "moves.gw", "one_wrong.csv")
    assert scores["labels"] == ["=1+1", "NA", "[/masked]", "a\x1b[2Jb"]
    assert scores["confusion_matrix"] == [[10, 0, 0, 0], [0, 10, 1, 0], [0, 0, 9, 0], [0, 0, 0, 10]]
    assert [scores[name] for name in ("accuracy", "precision", "recall")] == pytest.approx([39 / 40, 0.975, 43 / 44])
    assert scores["f1"] > 0.9 < scores["auc"]
    text = run_cli("evaluate", "moves.gw", "one_wrong.csv").stdout
    assert re.search(r"^\[/masked\] +9 +0\.900 +1\.000 +0\.947", text, re.MULTILINE)
    assert re.search(r"^\(2\) NA +0 +10 +1 +0$", text, re.MULTILINE)


def test_evaluate_accepts_one_class_and_omits_auc():
    read_table("moves.csv").query("move == 'NA'").to_csv("one_class.csv", index=False)
    scores = run_json("evaluate", "moves.gw", "one_class.csv")
    assert (scores["accuracy"], scores["f1"], scores.get("auc")) == (1, 1, None)


def test_evaluate_matches_text_labels_to_numeric_classes():
    X, y = read_samples("moves.csv"), np.arange(40) % 4
    model = gw.SequenceClassifier(epochs=3, random_state=0).fit(X, y)
    model.save("numbers.gw")
    np.savez("text.npz", X=X, y=[f"{label}.0" for label in y])
    assert run_json("evaluate", "numbers.gw", "text.npz")["accuracy"] == model.score(X, y)


def test_train_lists_top_confusions_for_many_classes():
    np.savez("many.npz", X=read_samples("moves.csv"), y=np.arange(40))
    text = run_cli("train", "many.npz", "--test", "many.npz", "--epochs", 1).stdout
    assert len(text.partition("Most frequent confusions")[2].splitlines()) == 18


def test_evaluate_reports_regression_errors_with_the_mean_baseline():
    predicted = gw.load("effort.gw").predict(read_samples("effort.csv"))
    effort = read_table("effort.csv")["effort"].to_numpy()[::6]
    scores = run_json("evaluate", "effort.gw", "effort.csv")["per_target"][0]
    assert scores["target"] == "effort"
    assert scores["rmse"] == pytest.approx(np.sqrt(np.mean((predicted[:, 0] - effort) ** 2)), rel=1e-3)
    assert scores["rmse"] < scores["baseline_rmse"] / 2
    assert scores["baseline_rmse"] == pytest.approx(effort.std())
    assert re.search(r"^effort .* 11\.18 +10$", run_cli("evaluate", "effort.gw", "effort.csv").stdout, re.MULTILINE)


def test_predict_matches_columns_by_name_and_identifies_each_sample():
    table = read_table("moves.csv")[["side", "take", "up", "who"]].assign(spare=1)
    table.rename(columns=str.upper).to_csv("new.csv", index=False, sep=";", decimal=",")
    result = run_cli("predict", "moves.gw", "new.csv", "-o", "predictions.csv")
    assert (result.exit_code, result.stdout) == (0, "")
    predictions = read_table("predictions.csv").rename(columns=lambda name: name if "_" in name else name.lower())
    assert predictions[["who", "take"]].equals(table[["who", "take"]][::6].reset_index(drop=True))
    assert predictions["prediction"].tolist() == ["[/masked]", "NA", "'=1+1", "a\x1b[2Jb"] * 10
    expected = gw.load("moves.gw").predict_proba(read_samples("moves.csv"))
    np.testing.assert_allclose(
        predictions[[f"probability_{label}" for label in sorted(SPECIAL_LABELS)]], expected, atol=1e-6
    )


def test_predict_prints_csv_or_json_without_an_output_file():
    rows = list(csv.DictReader(run_cli("predict", "moves.gw", "moves.csv").stdout.splitlines()))
    assert [row["prediction"] for row in rows] == ["[/masked]", "NA", "'=1+1", r"a\x1b[2Jb"] * 10
    assert run_json("predict", "moves.gw", "moves.csv")["predictions"] == SPECIAL_LABELS * 10


def test_predict_writes_one_column_per_target():
    read_table("effort.csv").drop(columns=["effort", "pace"]).to_csv("new.csv", index=False)
    run_json("predict", "effort.gw", "new.csv", "-o", "predictions.csv")
    expected = gw.load("effort.gw").predict(read_samples("effort.csv"))
    np.testing.assert_allclose(
        read_table("predictions.csv")[["prediction_effort", "prediction_pace"]], expected, rtol=1e-5
    )


@pytest.mark.parametrize(("name", "column"), [("moves", "move"), ("effort", "pace")])
def test_predict_includes_unlabelled_samples(name, column):
    table = read_table(f"{name}.csv")
    table.assign(**{column: table[column].where(table["who"] != "bo")}).to_csv("some.csv", index=False)
    expected = run_cli("predict", f"{name}.gw", f"{name}.csv").stdout
    assert len(expected.splitlines()) == 41
    assert run_cli("predict", f"{name}.gw", "some.csv").stdout == expected


@pytest.mark.parametrize("command", ["evaluate", "predict"])
def test_command_notes_dropped_rows(command):
    table = read_table("moves.csv")
    table.loc[:1, "take"] = None
    table.to_csv("holes.csv", index=False)
    assert "Dropped 2 rows" in run_cli(command, "moves.gw", "holes.csv").stderr


@pytest.mark.parametrize("arguments", ["inspect", "evaluate moves.gw", "predict moves.gw"])
def test_command_escapes_control_characters_in_labels(arguments):
    result = run_cli(*arguments.split(), "moves.csv", "--label", "move", "--group", "who", "--sequence", "take")
    assert r"a\x1b[2Jb" in result.stdout
    assert "\x1b" not in result.stdout + result.stderr


@pytest.mark.parametrize("stateful", [False, True])
def test_export_report_matches_the_onnx_file(stateful):
    report = run_json("export", "moves.gw", "-o", "moves.onnx", *["--stateful"] * stateful)
    session = onnxruntime.InferenceSession("moves.onnx")
    assert list(report["outputs"]) == [output.name for output in session.get_outputs()]
    assert len(report["outputs"]) == 1 + stateful
    X = read_samples("moves.csv")
    feed = {session.get_inputs()[0].name: X}
    if stateful:
        feed["state"] = np.zeros((len(X), report["inputs"]["state"][1]), np.float32)
    probabilities = session.run(None, feed)[0]
    np.testing.assert_allclose(probabilities, gw.load("moves.gw").predict_proba(X), atol=1e-5)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("evaluate absent.gw moves.csv", "absent.gw"),
        ("evaluate moves.csv moves.gw", "moves.csv"),
        ("evaluate moves.gw effort.csv", "effort.csv has no labels"),
        ("evaluate effort.gw moves.csv", "moves.csv has no numbers to score against"),
        ("predict moves.gw narrow.csv -o predictions.csv", "side"),
        ("predict moves.gw moves.csv -o moves.csv", "would overwrite"),
        ("predict moves.gw moves.csv -o moves.gw", "would overwrite"),
        ("export moves.gw -o moves.gw", "would overwrite"),
        ("export effort.gw -o effort.onnx --stateful", "causal"),
    ],
)
def test_command_reports_invalid_input_in_one_line_and_changes_no_file(arguments, cause):
    read_table("moves.csv").drop(columns="side").to_csv("narrow.csv", index=False)
    before = {file: file.read_bytes() for file in Path().iterdir()}
    assert cause in get_cli_error(*arguments.split())
    assert {file: file.read_bytes() for file in Path().iterdir()} == before
