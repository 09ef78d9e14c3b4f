"""Selection of the reader for a path, and preprocessing of its result."""

from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from gatewise.data.dataset import Dataset
from gatewise.data.inference.planner import Planner
from gatewise.data.preprocessing.arrays import preprocess_arrays
from gatewise.data.readers.errors import add_error_context
from gatewise.data.readers.registry import find_reader
from gatewise.exceptions import InputError


def read_dataset(path: Path, planner: Planner) -> Dataset:
    """Read and preprocess `path`. If that fails and `planner` has a fallback that succeeds, return its result."""
    try:
        return _read_and_preprocess(path, planner)
    except InputError:
        if fallback := planner.make_fallback():
            with suppress(InputError):
                return _read_and_preprocess(path, fallback)
        raise


def _read_and_preprocess(path: Path, planner: Planner) -> Dataset:
    data = _read_path(path, planner)
    if not data.prepared:
        data = preprocess_arrays(data, planner.plan_arrays(data))
    return planner.finalize_dataset(data)


def _read_path(path: Path, planner: Planner) -> Dataset:
    if reader := find_reader(path):
        return reader(path, planner)
    # These modules load pandas and Arrow, which takes longer than reading a small array file.
    if not path.is_dir():
        from gatewise.data.inference.schema_table_planner import create_table_planner
        from gatewise.data.preprocessing.tables import preprocess_tables
        from gatewise.data.tables import read_table

        table = read_table(path, planner.options)
        return preprocess_tables(table, create_table_planner(planner).plan_table(table))
    from gatewise.data.readers.directories.samples import read_sample_directory
    from gatewise.data.readers.directories.splits import find_split

    if not (split := find_split(path, planner.preferred_split)):
        return read_sample_directory(path, planner)
    split_path, note = split
    with add_error_context(split_path.name):
        data = _read_path(split_path, planner)
    return replace(data, notes=(note, *data.notes))
