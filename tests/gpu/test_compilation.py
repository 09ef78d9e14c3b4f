"""Cross-compiles the kernels for GPUs, which needs no GPU, and checks that Triton is optional."""

import json
import os
import subprocess
import sys

import pytest

# The shared memory that every GPU of compute capability 8.0 or later grants a program.
MAX_SHARED_BYTES = 99 * 1024


def run_python(*arguments):
    environment = {name: value for name, value in os.environ.items() if name != "TRITON_INTERPRET"}
    result = subprocess.run([sys.executable, *arguments], env=environment, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    return result.stdout


@pytest.mark.parametrize("architecture", ["80", "90"])
def test_kernels_compile_within_shared_memory_limit(architecture):
    kernels = json.loads(run_python("-m", "tests.gpu.compile_kernels", architecture))
    assert len({name for name, _, _ in kernels}) == 8
    assert [name for name, shared_bytes, _ in kernels if shared_bytes > MAX_SHARED_BYTES] == []
    # If Triton distributed a product's reduction axis over a warp, a step would need hundreds of shuffles.
    assert max(shuffle_count for _, _, shuffle_count in kernels) < 100


def test_cpu_backend_works_without_triton():
    script = """
import sys
sys.modules["triton"] = None
import torch, gatewise as gw
x = torch.randn(3, 2, 4)
gw.nn.SSTGRU(4, 8, backend="fused")(x)[0].sum().backward()
print(gw.nn.SSTGRU(4, 8, backend="triton").explain_backend(x))
"""
    assert "Triton is not installed" in run_python("-c", script)
