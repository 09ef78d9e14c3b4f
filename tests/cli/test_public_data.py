"""Training and prediction on each public data set, through the CLI only."""

import pandas as pd
import pytest

from tests.support.cli import run_json


@pytest.mark.usefixtures("working_directory")
@pytest.mark.parametrize(
    ("name", "samples", "classes"),
    [
        ("uci_har/test.npz", 2947, 6),
        ("wisdm/windows.npz", 7292, 6),
        ("wisdm_2019", 1944, 18),
        ("sign_language/keypoints.npz", 390, 13),
        ("gait_ipol/windows.npz", 1939, 2),
        ("ts_samples/DodgerLoopDay_TRAIN.ts", 78, 7),
        ("ts_samples/ShakeGestureWiimoteZ_TRAIN.ts", 50, 10),
        ("mnist/t10k-images-idx3-ubyte.gz", 10_000, 10),
    ],
)
def test_train_and_predict_on_a_public_data_set(data_dir, name, samples, classes):
    output = run_json("train", data_dir / name, "--epochs", 1, "-o", "model.gw")
    assert (output["samples"] + output["test_samples"], output["classes"]) == (samples, classes)
    run_json("predict", "model.gw", data_dir / name, "-o", "predictions.csv")
    predicted = pd.read_csv("predictions.csv")["prediction"]
    assert len(predicted) == samples
    assert set(predicted) <= set(output["labels"])
