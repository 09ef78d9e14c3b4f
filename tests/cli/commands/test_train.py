import os
import re
from pathlib import Path

import numpy as np
import pytest

import gatewise as gw
from tests.support.cli import get_cli_error, run_cli, run_json

# Both labels are Rich markup, and the second is invalid markup.
LABELS = np.resize(["[masked]", "[/bold]"], 24)
X = np.random.default_rng(0).normal(size=(24, 6, 2)) + 3 * (LABELS == "[masked]")[:, None, None]
SUBJECTS = np.arange(24) // 4


@pytest.fixture(autouse=True)
def _files(working_directory):
    np.savez("train.npz", X=X, y=LABELS)
    np.savez("subjects.npz", X=X, y=LABELS, groups=SUBJECTS)
    np.savez("new_class.npz", X=X, y=np.where(np.arange(24) < 6, "other", LABELS))
    np.savez("narrow.npz", X=X[..., 0], y=LABELS)
    np.savez("numbered.npz", X=X, y=np.arange(24) % 2)
    np.savez("one_class.npz", X=X, y=["[/bold]"] * 24)
    np.savez("unlabelled.npz", X=X)
    Path("cut.npz").write_bytes(Path("train.npz").read_bytes()[:-30])


def test_train_json_matches_the_estimator():
    output = run_json("train", "train.npz", "--test", "train.npz", "--activation", "elu", "--seed", 3, "--epochs", 2)
    model = gw.SequenceClassifier("elu", epochs=2, random_state=3).fit(X, LABELS)
    expected = {"samples": 24, "channels": 2, "classes": 2, "epochs": 2, "activation": "elu", "backend": "fused"}
    expected |= {"loss": model.history_[-1]["loss"], "accuracy": model.score(X, LABELS)}
    assert output.items() >= expected.items()


def test_train_text_shows_the_backend_and_counts_unknown_classes_as_errors():
    result = run_cli("train", "train.npz", "--test", "new_class.npz", "--epochs", 40)
    assert re.search(r"Back end +fused", result.stdout)
    assert "75.0% of 24 samples (6 have a class absent from the training data" in result.stdout
    assert "not saved; pass -o" in result.stdout
    assert "40 epochs" in result.stdout
    assert "Training" in result.stderr


def test_train_excludes_the_held_out_subject_from_the_saved_model():
    output = run_json("train", "subjects.npz", "--epochs", 2, "-o", "model.gw")
    held_out = int(re.search(r"1 of 6 subjects \((\d)\)", output["split"])[1]) == SUBJECTS
    assert "trained on 20 other samples" in output["split"]
    model = gw.SequenceClassifier(epochs=2, random_state=0)
    model.fit(X[~held_out], LABELS[~held_out], groups=SUBJECTS[~held_out])
    np.testing.assert_array_equal(gw.load("model.gw").predict_proba(X), model.predict_proba(X))
    assert (output["test_samples"], output["accuracy"]) == (4, model.score(X[held_out], LABELS[held_out]))


def test_train_refit_saves_a_model_of_all_data_and_keeps_held_out_scores():
    output = run_json("train", "subjects.npz", "--epochs", 2, "--refit", "-o", "model.gw")
    assert "retrained on all 24 samples" in output["split"]
    assert output["auc"] == run_json("train", "subjects.npz", "--epochs", 2)["auc"]
    assert (output["samples"], output["test_samples"]) == (24, 4)
    model = gw.SequenceClassifier(epochs=2, random_state=0).fit(X, LABELS, groups=SUBJECTS)
    np.testing.assert_array_equal(gw.load("model.gw").predict_proba(X), model.predict_proba(X))


def test_train_holds_out_the_end_of_a_single_recording():
    steps = np.arange(400)
    rows = [f"{step / 50},{'ab'[step // 10 % 2]},{np.sin(step)}" for step in steps]
    Path("log.csv").write_text("\n".join(["seconds,label,x", *rows]))
    assert "latest 20%" in run_cli("train", "log.csv", "--window", 10, "--epochs", 1).stdout


def test_train_uses_all_data_and_reports_no_accuracy_when_too_small_to_split():
    np.savez("two.npz", X=X[:2], y=LABELS[:2])
    output = run_json("train", "two.npz", "--epochs", 1)
    assert "accuracy" not in output
    assert re.match("Nothing was held out.*trained on all 2 samples", output["split"])


def test_train_notes_subjects_in_both_files():
    assert "shares groups" in run_cli("train", "subjects.npz", "--test", "subjects.npz", "--epochs", 1).stderr


def test_train_selects_an_image_classifier_for_images():
    np.savez("images.npz", X=np.broadcast_to(X[:, :1, :1], (24, 8, 8)), y=LABELS)
    output = run_json("train", "images.npz", "--images", "--epochs", 2, "-o", "model.gw")
    assert (output["estimator"], output["activation"]) == ("ImageClassifier", gw.ImageClassifier().activation)
    expected = gw.load("model.gw").predict(np.load("images.npz")["X"]).tolist()
    assert run_json("predict", "model.gw", "images.npz")["predictions"] == expected
    assert "--causal does not apply" in get_cli_error("train", "images.npz", "--images", "--causal")


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("[red]absent.npz", "[red]absent.npz: No such file"),
        ("train.npz --test cut.npz", "cut.npz: the file is truncated"),
        ("train.npz --test narrow.npz", "narrow.npz: the data has 1 channel"),
        ("train.npz --test numbered.npz", "share none with the training data's ('[/bold]', '[masked]')"),
        ("train.npz --test unlabelled.npz", "unlabelled.npz has no labels"),
        ("unlabelled.npz", "unlabelled.npz has no labels"),
        ("one_class.npz", "one class, '[/bold]'"),
        ("train.npz --activation [/x]", "unknown activation '[/x]'"),
        ("train.npz --device toaster", "toaster"),
        ("train.npz --device gpu", "--device must be"),
        ("train.npz --cell rnn", "--cell must be"),
        ("train.npz --network big", "--network must be"),
        ("train.npz --class-weight balance", "--class-weight must be"),
        ("train.npz --learning-rate nan", "--learning-rate must be"),
        ("train.npz -o absent/model.gw", "there is no directory"),
        ("train.npz -o .", "is a directory"),
        ("train.npz -o ./train.npz", "would overwrite the input"),
        ("~/train.npz -o train.npz", "would overwrite the input"),
        ("train.npz --test narrow.npz -o narrow.npz", "would overwrite the input"),
    ],
)
def test_train_reports_invalid_input_in_one_line_before_training(arguments, cause, monkeypatch):
    monkeypatch.setenv("HOME", os.getcwd())
    before = {file: file.read_bytes() for file in Path().iterdir()}
    assert cause in get_cli_error("train", *arguments.split(), "--json")
    assert {file: file.read_bytes() for file in Path().iterdir()} == before


@pytest.mark.parametrize(("option", "value"), [("--epochs", "0"), ("--seed", "-1"), ("--seed", "[/x]")])
def test_train_rejects_an_invalid_number(option, value):
    result = run_cli("train", "train.npz", option, value)
    assert result.exit_code == 2
    assert "Invalid value" in result.stderr


def test_train_reaches_90_percent_on_uci_har_with_the_fused_kernel(data_dir):
    output = run_json("train", data_dir / "uci_har/train.npz", "--test", data_dir / "uci_har/test.npz")
    assert (output["activation"], output["backend"], output["test_samples"]) == ("sst", "fused", 2947)
    assert output["accuracy"] >= 0.9
