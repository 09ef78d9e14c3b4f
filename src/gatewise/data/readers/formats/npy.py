"""NumPy's ``.npy`` format."""

from pathlib import Path

from gatewise.data.dataset import Dataset
from gatewise.data.inference.planner import Planner
from gatewise.data.readers.arrays import convert_unlabelled_array
from gatewise.data.readers.binary import read_npy_array
from gatewise.data.readers.errors import translate_read_errors
from gatewise.data.readers.registry import register_reader


@register_reader(".npy", has_fixed_axes=False)
def read_npy(path: Path, planner: Planner) -> Dataset:
    """Read the array as unlabelled samples, or as one sample."""
    with translate_read_errors(), path.open("rb") as file:
        X = read_npy_array(file)
    return convert_unlabelled_array(X, planner)
