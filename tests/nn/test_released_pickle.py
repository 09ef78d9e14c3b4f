"""Modules that the released version saved with `torch.save` still load and run."""

from pathlib import Path

import pytest
import torch

import gatewise as gw
from tests.support.compare import assert_close, flatten_tensors

FIXTURE_PATH = Path(__file__).parent / "fixtures" / "released_modules.pt"
MODULE_NAMES = [
    *("GRU", "SSTGRU", "MOPGRU", "LSTM", "LSTM_projected", "GRU_function_gate", "GRU_converted", "GRUCell", "LSTMCell"),
    *("SquaredSigmoid", "SquaredTanh", "ShiftedSigmoid", "NIPUNA", "NIPUNA_fixed"),
]


@pytest.mark.filterwarnings("ignore:LSTM with projections is not supported with oneDNN")
@pytest.mark.parametrize("name", MODULE_NAMES)
def test_torch_load_restores_released_module(name):
    module, x, expected = torch.load(FIXTURE_PATH, weights_only=False)[name]
    assert type(module) is getattr(gw.nn, name.partition("_")[0])
    assert repr(module).startswith(type(module).__name__)
    with torch.no_grad():
        for _ in range(2):  # The second call takes the cached-plan path.
            assert_close(flatten_tensors(module(x)), flatten_tensors(expected))
