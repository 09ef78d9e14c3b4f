import subprocess
import sys

import numpy as np
import pyarrow.json
import pytest

from gatewise._utils.discovery import import_submodules
from gatewise.data import read
from gatewise.data.readers import formats, registry
from gatewise.data.series_reading import read_series
from gatewise.data.tables import get_table_suffixes
from gatewise.data.tables import registry as table_registry
from gatewise.data.tables.raw_table import RawTable
from gatewise.exceptions import DataError, ParameterError, SizeLimitError

JSON_READER = """
import json

import numpy as np

from gatewise.data.dataset import Dataset
from gatewise.data.readers.errors import translate_read_errors
from gatewise.data.readers.registry import register_reader


@register_reader(".json")
def read_json(path, planner):
    with translate_read_errors():
        content = json.loads(path.read_bytes())
        return Dataset(np.array(content["X"], float), np.array(content["y"]))
"""


@pytest.fixture
def json_path(tmp_path, monkeypatch):
    """Add one module to the formats package, and return the path of a file in its format."""
    registry.find_reader(tmp_path)  # The built-in readers must be in the list that is restored.
    (tmp_path / "json_samples.py").write_text(JSON_READER)
    monkeypatch.setattr(formats, "__path__", [*formats.__path__, str(tmp_path)])
    monkeypatch.setattr(registry, "_readers", list(registry._readers))
    import_submodules.cache_clear()
    (tmp_path / "data.json").write_text('{"X": [[[1, 5], [2, 6], [3, 7], [4, 8]]], "y": ["walk"]}')
    yield tmp_path / "data.json"
    sys.modules.pop(f"{formats.__name__}.json_samples", None)


def test_new_format_module_is_discovered_and_preprocessed(json_path):
    data = read(json_path, channels="1", window=2)
    assert (data.X[..., 0].tolist(), data.y.tolist()) == ([[5, 6], [7, 8]], ["walk", "walk"])
    np.testing.assert_array_equal(read(json_path, like=data.schema).X, data.X)
    assert read_series(json_path).values.shape == (4, 2)


def test_new_format_errors_name_the_file(json_path):
    with pytest.raises(ParameterError, match=r"data\.json: channels_first= applies to arrays only"):
        read(json_path, channels_first=True)
    json_path.write_text("{")
    with pytest.raises(DataError, match=r"data\.json: Expecting property name"):
        read(json_path)


def test_read_keeps_error_type_when_adding_path(json_path):
    with pytest.raises(SizeLimitError, match=r"data\.json: .*over the limit"):
        read(json_path, source_rate=1, rate=1e12)


def test_read_does_not_report_reader_bug_as_data_error(json_path, monkeypatch):
    reader = registry.FormatReader(lambda path, planner: np.zeros(3).reshape(2), (".json",), None, True)
    monkeypatch.setattr(registry, "_readers", [reader])
    with pytest.raises(ValueError, match="cannot reshape") as error:
        read(json_path)
    assert not isinstance(error.value, DataError)


def test_new_table_format_is_read_as_file_series_directory_and_split(tmp_path, monkeypatch):
    get_table_suffixes()  # The built-in formats must be in the dictionary that is restored.
    monkeypatch.setattr(table_registry, "_parsers_by_suffix", dict(table_registry._parsers_by_suffix))

    @table_registry.register_table_format(".jsonl")
    def read_json_lines(path, options):
        return RawTable.from_arrow(pyarrow.json.read_json(path))

    for name in ("classes/sit/1.jsonl", "classes/walk/1.jsonl", "splits/train.jsonl", "splits/test.jsonl"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text('{"x": 1.5}\n{"x": 0.5}\n')
    assert read(tmp_path / "splits/test.jsonl").X.tolist() == [[[1.5], [0.5]]]
    assert read_series(tmp_path / "splits/test.jsonl").values.tolist() == [[1.5], [0.5]]
    assert read(tmp_path / "classes").y.tolist() == ["sit", "walk"]
    assert read(tmp_path / "splits").notes[0].startswith("Read train.jsonl, the train split")


@pytest.mark.parametrize("function", [read, read_series])
@pytest.mark.parametrize("name", ["data.csv", "data.ts"])
def test_read_names_file_once_in_table_error(tmp_path, function, name):
    (tmp_path / name).write_bytes(b"1,2\0,3\n4,5,6\n")
    with pytest.raises(DataError, match="contains NUL bytes") as error:
        function(tmp_path / name)
    assert str(error.value).count(name) == 1


def test_read_npz_imports_no_table_inference(tmp_path):
    np.savez(tmp_path / "data.npz", X=np.zeros((2, 5, 3)))
    code = "import sys; from gatewise.data import read; read(sys.argv[1]); print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", code, tmp_path / "data.npz"], text=True).split()
    inference_modules = {name.rpartition(".")[2] for name in modules if name.startswith("gatewise.data.inference.")}
    assert inference_modules == {"plan", "planner", "schema_planner"}
    assert "pandas" not in modules
