"""Run a classifier in a new process, to isolate its time and memory."""

import json
import pickle
import subprocess
from pathlib import Path

from benchmarks.models.datasets import DataSplit
from benchmarks.results import Row

_ROOT = Path(__file__).parents[2]


def measure_classifier(
    python: Path, model: str, split: DataSplit, seed: int, threads: int, epochs: int | None = None
) -> Row:
    """Return the result row of one fit. No model receives groups, because MiniRocket cannot use them."""
    data = {name: getattr(split, name) for name in ("X_train", "y_train", "X_test", "y_test")}
    job = {"model": model, "seed": seed, "threads": threads, "epochs": epochs, "data": data}
    # `resolve` would follow the interpreter's symlink out of its virtual environment.
    command = [python.absolute(), "-m", "benchmarks.models.job"]
    process = subprocess.run(command, input=pickle.dumps(job), stdout=subprocess.PIPE, cwd=_ROOT, check=True)
    return {"set": split.name, "model": model, "seed": seed} | json.loads(process.stdout.splitlines()[-1])
