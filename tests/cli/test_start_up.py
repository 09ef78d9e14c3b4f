import os
import subprocess
import sys
from importlib.metadata import version

import numpy as np
import pytest
from typer.main import get_command

import gatewise as gw
from gatewise.cli import app
from tests.support.cli import run_cli


def run_python(*arguments):
    """Return the exit status of a new interpreter, and the modules that it imported."""
    process = subprocess.run([sys.executable, "-X", "importtime", *arguments], capture_output=True, text=True)
    imports = (line for line in process.stderr.splitlines() if line.startswith("import time:"))
    return process.returncode, {line.rpartition("|")[2].strip() for line in imports}


def test_importing_nn_loads_no_data_science_stack():
    status, modules = run_python("-c", "import gatewise.nn")
    assert status == 0
    assert "torch" in modules
    assert not modules & {"pandas", "sklearn", "matplotlib"}


@pytest.mark.parametrize("command", [[], *([name] for name in get_command(app).commands)], ids=str)
def test_help_loads_no_torch(command):
    status, modules = run_python("-m", "gatewise", *command, "--help")
    assert status == 0
    assert "typer" in modules
    assert not modules & {"torch", "numpy", "pandas", "sklearn", "pydantic", "rich"}


@pytest.mark.parametrize("command", [[], ["train"]], ids=str)
def test_short_help_flag_prints_the_help(command):
    short, long = (run_cli(*command, flag) for flag in ("-h", "--help"))
    assert short.exit_code == 0
    assert "Usage:" in short.stdout
    assert short.stdout == long.stdout


def test_version_matches_the_package_metadata():
    assert gw.__version__ == version("gatewise")
    assert run_cli("--version").stdout == f"gatewise {version('gatewise')}\n"
    status, modules = run_python("-m", "gatewise", "--version")
    assert status == 0
    assert "torch" not in modules


def test_export_prints_nothing_to_standard_error(tmp_path):
    gw.SequenceRegressor(epochs=1).fit([[0, 1, 2], [2, 1, 0]], [0.5, 1.5]).save(tmp_path / "model.gw")
    command = [sys.executable, "-m", "gatewise", "export", tmp_path / "model.gw", "-o", tmp_path / "model.onnx"]
    environment = {name: value for name, value in os.environ.items() if name != "TRITON_INTERPRET"}
    process = subprocess.run(command, capture_output=True, text=True, env=environment)
    assert (process.returncode, process.stderr) == (0, "")


def test_train_rejects_a_missing_file_before_torch_loads(tmp_path):
    status, modules = run_python("-m", "gatewise", "train", tmp_path / "absent.npz")
    assert status == 2
    assert "gatewise.data.reading" in modules
    assert "torch" not in modules


def test_inspect_loads_no_torch(tmp_path):
    (tmp_path / "log.csv").write_text("time,label,x\n" + "".join(f"{step},a,{step % 7}\n" for step in range(20)))
    status, modules = run_python("-m", "gatewise", "inspect", tmp_path / "log.csv", "--window", "5")
    assert status == 0
    assert not modules & {"torch", "sklearn", "bs4", "PIL"}


def test_predict_on_arrays_loads_no_tables_or_statistics(tmp_path):
    X, y = np.arange(24.0).reshape(2, 6, 2), [0, 1]
    np.savez(tmp_path / "data.npz", X=X, y=y)
    gw.SequenceClassifier(epochs=1).fit(X, y).save(tmp_path / "model.gw")
    status, modules = run_python("-m", "gatewise", "predict", tmp_path / "model.gw", tmp_path / "data.npz")
    assert status == 0
    assert "torch" in modules
    unused = ("pandas", "pyarrow", "PIL", "scipy.stats", "sklearn.metrics")
    assert not [module for module in modules if module.startswith(unused)]


def test_fit_loads_no_compiler_stack():
    fit = "import gatewise as gw; gw.SequenceClassifier(epochs=1).fit([[0, 1], [1]], [0, 1]).predict([[0]])"
    status, modules = run_python("-c", fit)
    assert status == 0
    assert "torch._dynamo" not in modules
