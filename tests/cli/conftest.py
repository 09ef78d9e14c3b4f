import os
import shutil
from contextlib import chdir

import numpy as np
import pandas as pd
import pytest

from tests.support.cli import SPECIAL_LABELS, run_json


@pytest.fixture(scope="session")
def _model_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("commands")
    rng = np.random.default_rng(0)
    rows = pd.MultiIndex.from_product([["ann", "bo", "cy", "di", "ed"], range(8), range(6)], names=["who", "take", "n"])
    table = rows.to_frame(index=False).drop(columns="n")
    class_index = table["take"] % len(SPECIAL_LABELS)
    table = table.assign(
        move=np.array(SPECIAL_LABELS)[class_index],
        up=3 * (class_index // 2) + rng.normal(0, 0.1, len(table)),
        side=3 * (class_index % 2) + rng.normal(0, 0.1, len(table)),
    )
    with chdir(directory):
        table.to_csv("moves.csv", index=False)
        table.drop(columns="move").assign(effort=100 + 10.0 * class_index, pace=-class_index).to_csv(
            "effort.csv", index=False
        )
        columns = ["--group", "who", "--sequence", "take", "--epochs", 30, "--learning-rate", 0.01]
        run_json("train", "moves.csv", "--label", "move", "--causal", *columns, "-o", "moves.gw")
        run_json("train", "effort.csv", "--target", "effort,pace", *columns, "-o", "effort.gw")
    return directory


@pytest.fixture
def working_directory(tmp_path, monkeypatch):
    """Change to an empty directory."""
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def models(working_directory, _model_directory):
    """Add moves.csv and effort.csv (5 subjects, 8 trials each), and a model of each, to the working directory."""
    shutil.copytree(_model_directory, os.curdir, dirs_exist_ok=True)
