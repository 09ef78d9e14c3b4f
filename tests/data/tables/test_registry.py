"""Adding a table format takes one module in `gatewise.data.tables.formats`."""

import sys

import numpy as np
import pandas as pd
import pytest

from gatewise import read
from gatewise._utils.discovery import import_submodules
from gatewise.data.tables import formats, get_table_suffixes, registry

FEATHER_MODULE = """
import pyarrow as pa

from gatewise.data.tables.raw_table import RawTable
from gatewise.data.tables.registry import register_table_format


@register_table_format(".feather", signatures=(b"ARROW1",))
def read_feather(path, options):
    with pa.OSFile(str(path)) as file:
        return RawTable.from_arrow(pa.ipc.open_file(file).read_all())
"""
FRAME = pd.DataFrame({"x": np.arange(8.0) ** 2, "label": ["walk"] * 4 + ["run"] * 4, "tags": [[1]] * 8})


@pytest.fixture(autouse=True)
def feather_format(tmp_path_factory, monkeypatch):
    get_table_suffixes()  # Registers the built-in formats, which must outlive the patched dictionaries.
    module_directory = tmp_path_factory.mktemp("formats")
    (module_directory / "feather.py").write_text(FEATHER_MODULE)
    monkeypatch.setattr(formats, "__path__", [*formats.__path__, str(module_directory)])
    monkeypatch.setattr(registry, "_parsers_by_suffix", dict(registry._parsers_by_suffix))
    monkeypatch.setattr(registry, "_parsers_by_signature", dict(registry._parsers_by_signature))
    import_submodules.cache_clear()
    yield
    sys.modules.pop(f"{formats.__name__}.feather", None)


@pytest.mark.parametrize("name", ["data.feather", "data.csv"])
def test_read_discovers_new_table_format(tmp_path, name):
    FRAME.to_feather(tmp_path / name)
    data = read(tmp_path / name, window=4, step=4)
    assert (data.X[..., 0].tolist(), data.y.tolist()) == ([[0, 1, 4, 9], [16, 25, 36, 49]], ["walk", "run"])
    assert "Dropped the columns of lists, structs or bytes: tags." in data.notes
    assert ".feather" in get_table_suffixes()
