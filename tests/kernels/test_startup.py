"""The first gradient of a fresh process needs no slow import and no compiler."""

from tests.support.processes import run_python

SCRIPT = """
import sys
import torch
import gatewise as gw

gw.nn.GRU(2, 3)
assert torch.ops.gatewise.layer and torch.ops.gatewise.layer_backward  # A precompiled graph calls them by name.
torch.set_num_threads(3)
with torch.inference_mode():
    gw.nn.SSTGRU(2, 3, backend="fused")(torch.ones(4, 2))
layer = gw.nn.GRU(2, 3, gate=lambda x: torch.sigmoid(x) ** 3, candidate="gelu", backend="fused")
layer(torch.ones(4, 2))[0].sum().backward()
gw.nn.NIPUNA()(torch.ones(200_000)).sum().backward()
assert torch.get_num_threads() == 3
print(*sys.modules)
"""


def test_first_gradient_imports_no_slow_package():
    modules = set(run_python("-W", "error", "-c", SCRIPT, PATH="").split())
    assert "llvmlite" in modules
    assert not modules & {"torch._dynamo", "sympy", "sklearn", "pandas", "matplotlib"}
