import pandas as pd
import pytest

from gatewise.data import read
from gatewise.exceptions import DataError, ParameterTypeError


@pytest.mark.parametrize("name", ["model.gw", "model.onnx"])
def test_read_rejects_model_file(tmp_path, name):
    (tmp_path / name).write_bytes(b"\x08\x00\x00\x00")
    with pytest.raises(DataError, match="this is a model file"):
        read(tmp_path / name)


def test_read_rejects_argument_that_is_not_a_path():
    with pytest.raises(ParameterTypeError, match=r"path must be .* got DataFrame"):
        read(pd.DataFrame({"x": [1.0]}))
