"""Layers, inputs and patches for the Triton back end, on a GPU if there is one and in the interpreter otherwise."""

import os
import threading
from contextlib import contextmanager
from unittest import mock

import numpy as np
import pytest
import torch

from gatewise.kernels.backends.triton import plan
from gatewise.kernels.backends.triton.kernel import TritonKernel, define_jit_function
from tests.support import layers
from tests.support.plans import patch_planner

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
requires_gpu = pytest.mark.skipif(DEVICE == "cpu", reason="requires a GPU")
if DEVICE == "cpu":
    os.environ["TRITON_INTERPRET"] = "1"

# One hidden size for `RegisterTiling` and one for `ShardedTiling`.
REGISTER_HIDDEN_SIZE, SHARDED_HIDDEN_SIZE = layers.HIDDEN_SIZE, 133


def make_layer(*args, backend="triton", **options):
    return layers.make_layer(*args, backend=backend, **options).to(DEVICE)


def make_call(layer, steps=4, batch=2, padding="none"):
    """The defaults are small because the interpreter is slow. `lengths` stays on the CPU, as torch requires."""

    def move_to_device(value):
        return tuple(map(move_to_device, value)) if type(value) is tuple else value.to(DEVICE)

    call = layers.make_call(layer, steps, batch, padding)
    return {name: value if name == "lengths" else move_to_device(value) for name, value in call.items()}


@contextmanager
def use_tf32(is_allowed):
    previous = torch.backends.cuda.matmul.allow_tf32, torch.backends.cudnn.allow_tf32
    torch.backends.cuda.matmul.allow_tf32 = torch.backends.cudnn.allow_tf32 = is_allowed
    try:
        yield
    finally:
        torch.backends.cuda.matmul.allow_tf32, torch.backends.cudnn.allow_tf32 = previous


def use_cublas_products():
    """Compute the input projection and the weight gradients with cuBLAS, as for a large layer."""
    return patch_planner(plan, _MAX_FUSED_MULTIPLY_ADDS=0)


@contextmanager
def use_sharded_tiling():
    """Use `ShardedTiling` at any hidden size, on 7 multiprocessors. In the interpreter, each shard is a thread."""
    launch_grid = TritonKernel.launch_grid

    def launch_shards(self, device, grid, arguments):
        if not self.source.is_cooperative or DEVICE == "cuda":
            return launch_grid(self, device, grid, arguments)
        for job in range(grid[1]):
            job_text = self.source.text.replace("tl.program_id(1)", str(job))
            texts = [job_text.replace("tl.program_id(0)", str(shard)) for shard in range(grid[0])]
            programs = [define_jit_function(self.source.name, text) for text in texts]
            _run_concurrently(programs, [arguments[name] for name in self.argument_names])
        return None

    with (
        patch_planner(plan, MAX_REGISTER_HIDDEN_SIZE=0, count_concurrent_programs=lambda _: 7),
        mock.patch.object(TritonKernel, "launch_grid", launch_shards),
    ):
        yield


def _run_concurrently(programs, values):
    """The interpreter runs programs sequentially, which deadlocks at a barrier, so one program starts a thread each."""

    def run_program(program):
        with np.errstate(all="ignore"):
            program.rewrite()(*values)

    def run_all():
        threads = [threading.Thread(target=run_program, args=[program], daemon=True) for program in programs]
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join(timeout=60)
            assert not thread.is_alive(), "a shard timed out at its barrier"

    launcher = define_jit_function("start", "def start():\n    run_all()\n")
    launcher.fn.__globals__["run_all"] = run_all
    for program in programs:
        program.rewrite()
    launcher[(1,)]()


@contextmanager
def record_launches():
    """Yield a list to which each launched `TritonKernel` is appended."""
    kernels, launch_grid = [], TritonKernel.launch_grid

    def record_launch(self, *args):
        kernels.append(self)
        launch_grid(self, *args)

    with mock.patch.object(TritonKernel, "launch_grid", record_launch):
        yield kernels
