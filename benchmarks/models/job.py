"""Run one fit and its predictions. The arguments of `run_job` arrive pickled on standard input.

MiniRocket's environment runs this too, so it imports neither torch nor gatewise.
"""

import json
import pickle
import sys
from importlib import import_module
from time import perf_counter
from typing import Any

import numpy as np

from benchmarks.resident import read_peak_bytes, reset_peak
from benchmarks.versions import get_versions

MODELS = {"gatewise": "gatewise", "minirocket": "MiniRocket", "torch_gru": "on `torch.nn.GRU`"}
"""Maps a module of `adapters` to its table heading."""


def run_job(model: str, seed: int, threads: int, epochs: int | None, data: dict[str, Any]) -> dict[str, Any]:
    adapter = import_module(f"benchmarks.models.adapters.{model}")
    classifier, X_train, X_test = adapter.prepare_classifier(
        data.pop("X_train"), data.pop("X_test"), seed, threads, epochs
    )
    reset_peak()
    timestamps = [perf_counter()]
    classifier.fit(X_train, data["y_train"])
    timestamps.append(perf_counter())
    for _ in range(2):
        predicted = classifier.predict(X_test)
        timestamps.append(perf_counter())
    seconds = (float(f"{item:.4g}") for item in np.diff(timestamps))
    return {
        "accuracy": round(float(np.mean(predicted == data["y_test"])), 5),
        "peak_bytes": read_peak_bytes(),
        "seconds": dict(zip(("fit", "predict", "predict_again"), seconds, strict=True)),
        "versions": get_versions(*adapter.PACKAGES),
    }


if __name__ == "__main__":
    print(json.dumps(run_job(**pickle.load(sys.stdin.buffer))))
