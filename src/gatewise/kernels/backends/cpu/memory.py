"""Allocates the memory that kernels write.

The page faults of a fresh buffer can cost more than the kernel, so large buffers use huge pages and are reused.
"""

import ctypes
import math
import mmap
import sys
import threading
from collections import deque
from collections.abc import Callable, Sequence
from functools import cache

import numpy as np
import torch
from torch import Tensor

from gatewise._utils.torch_internals import make_cpu_allocator

_ALIGNMENT_BYTES = 64
_HUGE_PAGE_BYTES = 2 << 20
_MIN_POOLED_FLOATS = 1 << 16
# 256 MB. It limits the free pool, and separately the scratch buffer that each thread retains.
_MAX_RETAINED_FLOATS = 1 << 26

_free_blocks: deque[np.ndarray] = deque()
_thread_local = threading.local()


def make_allocator(shape: Sequence[int]) -> Callable[[], Tensor]:
    """Return a function that allocates an uninitialized contiguous float32 tensor, faster than `torch.empty`."""
    strides = [1] * len(shape)
    for axis in reversed(range(len(shape) - 1)):
        strides[axis] = strides[axis + 1] * shape[axis + 1]
    allocate = make_cpu_allocator(tuple(shape), tuple(strides))
    return allocate if 4 * math.prod(shape) < 2 * _HUGE_PAGE_BYTES else lambda: request_huge_pages(allocate())


def request_huge_pages(tensor: Tensor) -> Tensor:
    """On Linux, advise the OS to back a newly allocated `tensor` with huge pages. Returns `tensor`."""
    start = tensor.data_ptr() + -tensor.data_ptr() % _HUGE_PAGE_BYTES
    length = (tensor.data_ptr() + tensor.nbytes - start) // _HUGE_PAGE_BYTES * _HUGE_PAGE_BYTES
    if sys.platform == "linux" and length > 0:
        _load_libc().madvise(ctypes.c_void_p(start), ctypes.c_size_t(length), mmap.MADV_HUGEPAGE)
    return tensor


@cache
def _load_libc() -> ctypes.CDLL:
    return ctypes.CDLL(None)


class _PooledArray(np.ndarray):
    """A view of `block` that returns it to the pool when the last tensor that uses it is freed."""

    block: np.ndarray
    # Module globals may already be cleared when `__del__` runs at interpreter shutdown.
    free_blocks, max_retained_floats = _free_blocks, _MAX_RETAINED_FLOATS

    def __del__(self) -> None:
        if self.block.size <= self.max_retained_floats:
            self.free_blocks.append(self.block)


def allocate_pooled(float_count: int) -> Tensor:
    """Return an uninitialized tensor of shape ``(float_count,)``, whose memory is reused after it is freed."""
    if float_count < _MIN_POOLED_FLOATS:
        return make_allocator((float_count,))()
    block = _acquire_block(float_count)
    array = block[:float_count].view(_PooledArray)
    array.block = block
    return torch.from_numpy(array)


def _acquire_block(float_count: int) -> np.ndarray:
    # `_PooledArray.__del__` can run on any thread at any time, so only atomic deque operations are used.
    blocks = []
    for _ in range(len(_free_blocks)):
        try:
            blocks.append(_free_blocks.pop())
        except IndexError:
            break
    best_fit = min((block for block in blocks if float_count <= block.size <= 4 * float_count), key=len, default=None)
    # If no block fits, the workload has changed, and retaining the free blocks would only raise the peak memory.
    capacity = 0 if best_fit is None else _MAX_RETAINED_FLOATS
    for block in blocks:
        if block is not best_fit and (capacity := capacity - block.size) >= 0:
            _free_blocks.appendleft(block)
    return _allocate_aligned(float_count) if best_fit is None else best_fit


def _allocate_aligned(float_count: int) -> np.ndarray:
    # NumPy requests huge pages, and torch does not.
    block = np.empty(float_count + _ALIGNMENT_BYTES // 4, np.float32)
    start = -block.ctypes.data % _ALIGNMENT_BYTES // 4
    return block[start : start + float_count]


class ScratchBuffer:
    """`float_count` floats at `address`, which the kernels of one Python thread use for the duration of a call."""

    def __init__(self, float_count: int) -> None:
        self.float_count = float_count
        # With an anonymous mapping, untouched pages cost nothing and a replaced buffer returns to the OS.
        self._mapping = mmap.mmap(-1, 4 * float_count, access=mmap.ACCESS_COPY)
        self.address = ctypes.addressof(ctypes.c_char.from_buffer(self._mapping))

    def fill_zeros(self, float_count: int) -> None:
        ctypes.memset(self.address, 0, 4 * float_count)

    def read_status(self) -> int:
        """Return the ``int64`` at the start of the buffer, where a kernel can report a failure."""
        return ctypes.c_int64.from_address(self.address).value


def get_scratch(float_count: int) -> ScratchBuffer:
    """Return the calling thread's scratch buffer, with at least `float_count` uninitialized floats."""
    scratch: ScratchBuffer | None = getattr(_thread_local, "scratch", None)
    if scratch is None or scratch.float_count < float_count:
        scratch = ScratchBuffer(float_count)
        _thread_local.scratch = scratch if float_count <= _MAX_RETAINED_FLOATS else None
    return scratch


def release_buffers() -> None:
    """Free the pooled blocks and the calling thread's scratch buffer."""
    _free_blocks.clear()
    _thread_local.scratch = None
