"""The default classifier's calibration error: ``python -m benchmarks.models.calibration DIRECTORY``.

Each ``.npz`` in the directory holds ``X_train``, ``y_train``, ``X_test`` and ``y_test``.
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.metrics import log_loss
from torch import nn

import gatewise as gw

BIN_COUNT = 10


def compute_calibration_error(confidences: NDArray[np.float64], is_correct: NDArray[np.bool_]) -> float:
    """Compute the expected calibration error: the mean gap between confidence and accuracy over equal-width bins."""
    bins = np.minimum((confidences * BIN_COUNT).astype(int), BIN_COUNT - 1)
    return float(abs(np.bincount(bins, confidences - is_correct)).sum() / len(confidences))


def score_model(model: gw.SequenceClassifier, X: NDArray[np.floating], y: NDArray) -> dict[str, float]:
    probabilities = model.predict_proba(X)
    is_correct = model.classes_[probabilities.argmax(axis=1)] == y
    return {
        "accuracy": is_correct.mean(),
        "calibration_error": compute_calibration_error(probabilities.max(axis=1), is_correct),
        "log_loss": log_loss(y, probabilities, labels=model.classes_),
    }


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.models.calibration", description=__doc__)
    parser.add_argument("directory", type=Path)
    rows = []
    for path in sorted(parser.parse_args().directory.glob("*.npz")):
        arrays = np.load(path)
        model = gw.SequenceClassifier(random_state=0).fit(arrays["X_train"], arrays["y_train"])
        for is_calibrated in (True, False):
            if not is_calibrated:
                model.module_.calibration = nn.Identity()
            rows.append({"calibrated": is_calibrated, **score_model(model, arrays["X_test"], arrays["y_test"])})
            print(path.stem, rows[-1], flush=True)
    print(pd.DataFrame(rows).groupby("calibrated").mean().round(4))


if __name__ == "__main__":
    main()
