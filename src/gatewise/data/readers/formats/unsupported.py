"""Formats that are rejected with a specific hint, instead of being parsed as text."""

from pathlib import Path

from gatewise.data.dataset import Dataset
from gatewise.data.inference.planner import Planner
from gatewise.data.readers.registry import register_reader
from gatewise.exceptions import DataError


@register_reader(".zip", ".tar", ".tar.gz", ".tgz", ".7z", ".rar", has_fixed_axes=False)
def _reject_archive(path: Path, planner: Planner) -> Dataset:
    raise DataError("archives are not supported; unpack it, and pass the extracted directory or file")


@register_reader(".pkl", ".pickle", ".pt", ".pth", ".joblib", has_fixed_axes=False)
def _reject_pickle(path: Path, planner: Planner) -> Dataset:
    raise DataError("a pickle is never loaded, because that can run code; use numpy.savez(path, X=X, y=y)")


@register_reader(".gw", ".onnx", has_fixed_axes=False)
def _reject_model(path: Path, planner: Planner) -> Dataset:
    raise DataError("this is a model file, but a data file is expected")
