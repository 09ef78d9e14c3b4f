from dataclasses import replace

import pytest
import torch

from benchmarks.baselines import make_runners
from benchmarks.cells import CELLS, SST_GRU
from benchmarks.check import check_close, check_runners
from benchmarks.shapes import MODES, ProblemShape
from benchmarks.workload import Workload

SHAPE = ProblemShape(3, 6, 5, 7)


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("cell", CELLS)
def test_torch_baselines_match_reference(cell, mode):
    workload = Workload.create_random(CELLS[cell], SHAPE, mode)
    check_runners(workload, [*make_runners("torch", workload), *make_runners("loop", workload)])


def test_check_runners_rejects_runner_of_different_cell():
    workload = Workload.create_random(SST_GRU, SHAPE, "inference")
    (torch_runner,) = make_runners("torch", workload)
    with pytest.raises(AssertionError, match="torch at 3, 6, 5, 7"):
        check_runners(workload, [replace(torch_runner, cell=SST_GRU)])


@pytest.mark.parametrize("invalid_result", [torch.tensor([1.0, torch.nan]), torch.ones(1, 2)])
def test_check_close_rejects_nan_and_shape_mismatch(invalid_result):
    with pytest.raises(AssertionError, match="result 0"):
        check_close("baseline", [invalid_result], [torch.ones(2)])
