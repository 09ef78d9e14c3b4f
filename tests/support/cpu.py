"""Context managers that patch the internals of the CPU back end."""

import ctypes
from contextlib import contextmanager
from unittest import mock

import pytest
import torch

from gatewise._utils import torch_internals
from gatewise.kernels.backends.cpu import elementwise, memory, threads
from gatewise.kernels.backends.cpu.llvm import target
from gatewise.kernels.backends.cpu.recurrent import partition, plan
from tests.support.plans import patch_planner

VECTOR_TARGETS = {"avx512": target.AVX512, "avx2": target.AVX2, "neon": target.NEON, "sse": target.SSE}
requires_openmp = pytest.mark.skipif(not threads.supports_barriers(), reason="hidden-axis partitioning requires OpenMP")


@contextmanager
def use_vector_target(name):
    """Generate code for the vector width and register count of ``VECTOR_TARGETS[name]``."""
    get_target = mock.Mock(return_value=VECTOR_TARGETS[name])
    with patch_planner(plan, get_host_target=get_target), mock.patch.object(elementwise, "get_host_target", get_target):
        yield
    get_target.assert_called()


def disable_openmp():
    """Run the kernels on the thread pool, as in a torch build without an OpenMP runtime."""
    return patch_planner(threads, _openmp=None)


@contextmanager
def force_partition(axis):
    """Partition `axis`, "batch" or "hidden", over as many threads as possible, regardless of the cost model."""
    assert axis in ("batch", "hidden")
    candidates = []

    def estimate_cost(config, candidate, *_):
        candidates.append(candidate)
        return (-candidate.shard_count if axis == "hidden" else candidate.shard_count), -candidate.thread_count

    with patch_planner(partition, _estimate_cost=estimate_cost):
        yield
    assert any(
        candidate.thread_count > 1 and (candidate.shard_count > 1) == (axis == "hidden") for candidate in candidates
    )


def patch_allocator(allocate):
    """Allocate the outputs of the recurrent kernels with ``allocate(shape)``."""
    return patch_planner(torch_internals, _empty_strided_cpu=lambda shape, *_: allocate(shape))


@contextmanager
def poison_buffers():
    """Fill all uninitialized memory with NaN, so that a read before the first write corrupts the result."""
    get_scratch, allocate_pooled = memory.get_scratch, memory.allocate_pooled

    def get_poisoned_scratch(float_count):
        scratch = get_scratch(float_count)
        ctypes.memset(scratch.address, 0xFF, 4 * float_count)
        return scratch

    def allocate_poisoned(float_count):
        return allocate_pooled(float_count).fill_(torch.nan)

    # In deterministic mode `torch.empty` fills its result with NaN. The public setter would import the compiler.
    was_deterministic = torch.are_deterministic_algorithms_enabled()
    torch._C._set_deterministic_algorithms(True)
    try:
        with (
            patch_allocator(torch.empty),
            mock.patch.multiple(memory, get_scratch=get_poisoned_scratch, allocate_pooled=allocate_poisoned),
        ):
            yield
    finally:
        torch._C._set_deterministic_algorithms(was_deterministic)


def record_saved_buffers():
    """Yield a mock that is called once for each buffer allocated for the backward pass."""
    return mock.patch.object(memory, "allocate_pooled", wraps=memory.allocate_pooled)
