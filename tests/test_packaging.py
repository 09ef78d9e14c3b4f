"""The built wheel, outside the checkout and without any extra."""

import ast
import json
import subprocess
import sys
import tomllib
import zipfile
from importlib.metadata import packages_distributions
from pathlib import Path

import pytest
from hatchling.builders.wheel import WheelBuilder
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

import gatewise as gw

ROOT = Path(__file__).parents[1]
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]

# Runs the wheel's own entry point. A None in sys.modules makes that module's import fail.
LAUNCHER = """
import sys
from importlib.metadata import distributions

site = sys.argv.pop(1)
sys.path.insert(0, site)
sys.modules.update(dict.fromkeys(sys.argv.pop(1).split()))
[wheel] = distributions(path=[site])
main = wheel.entry_points["gatewise"].load()
assert main.__code__.co_filename.startswith(site)
main()
"""


def find_provided_modules(requirements):
    distribution_names = {canonicalize_name(Requirement(line).name) for line in requirements} - {"gatewise"}
    return {
        module
        for module, owners in packages_distributions().items()
        if distribution_names & set(map(canonicalize_name, owners))
    }


@pytest.fixture(scope="module")
def run_installed(tmp_path_factory):
    site = tmp_path_factory.mktemp("site")
    [wheel] = WheelBuilder(str(ROOT)).build(directory=str(tmp_path_factory.mktemp("dist")), versions=["standard"])
    with zipfile.ZipFile(wheel) as archive:
        archive.extractall(site)
    extras = [line for lines in PROJECT["optional-dependencies"].values() for line in lines]
    blocked_modules = find_provided_modules(extras) - find_provided_modules(PROJECT["dependencies"])
    command = [sys.executable, "-c", LAUNCHER, site, " ".join(blocked_modules)]
    return lambda *arguments: subprocess.run([*command, *arguments], cwd=site.parent, capture_output=True, text=True)


def test_demo_runs_from_wheel(run_installed, tmp_path_factory):
    process = run_installed("demo", "--json")
    assert process.returncode == 0, process.stderr
    result = json.loads(process.stdout)
    speed = result["layer_speed"]
    assert result["accuracy"] >= 0.95
    assert result["speedup"] == speed["torch_seconds"] / speed["sst_seconds"]
    assert result["outcomes"]["sst"] in ("better", "worse", "equivalent", "inconclusive")
    assert len(result["runs"]) == 2 * 5
    assert "majority class" in (tmp_path_factory.getbasetemp() / result["report"]).read_text(encoding="utf-8")


def test_export_error_names_missing_extra(run_installed, tmp_path):
    gw.SequenceClassifier(epochs=1).fit([[0, 1], [1, 0]], [0, 1]).save(tmp_path / "model.gw")
    process = run_installed("export", tmp_path / "model.gw", "-o", tmp_path / "model.onnx")
    (message,) = process.stderr.splitlines()
    assert process.returncode == 2
    assert "[onnx]" in message


def test_dependencies_match_imports():
    imported = set()
    for file in (ROOT / "src").rglob("*.py"):
        for node in ast.walk(ast.parse(file.read_bytes())):
            if isinstance(node, ast.Import):
                imported |= {alias.name.partition(".")[0] for alias in node.names}
            elif isinstance(node, ast.ImportFrom) and not node.level:
                imported.add(node.module.partition(".")[0])
    owners = packages_distributions()
    third_party = imported - sys.stdlib_module_names - {"gatewise"}
    required = {canonicalize_name(owners.get(module, [module])[0]) for module in third_party}
    extras = PROJECT["optional-dependencies"]
    declared = PROJECT["dependencies"] + [
        line for extra in Requirement(*extras["all"]).extras for line in extras[extra]
    ]
    assert required == {canonicalize_name(Requirement(line).name) for line in declared}
