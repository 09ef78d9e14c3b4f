"""These tests run on a GPU if there is one, and in Triton's interpreter otherwise."""

import pytest
import torch

from gatewise.kernels.backends.triton import plan
from gatewise.kernels.backends.triton.tiling import base
from tests.support.gpu import DEVICE, use_tf32

pytest.importorskip("triton")


@pytest.fixture(autouse=True)
def _seed_and_disable_tf32(monkeypatch):
    if DEVICE == "cpu":  # The interpreter's run time is proportional to the number of programs.
        for module in (plan, base):
            monkeypatch.setattr(module, "PACKING_BLOCK_SIZE", 2**15)
    torch.manual_seed(0)
    with use_tf32(False):
        yield
