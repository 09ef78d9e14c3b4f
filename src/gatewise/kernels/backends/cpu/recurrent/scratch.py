"""The layout of a recurrent kernel's scratch memory: a header, then one region for each job and shard."""

from collections.abc import Hashable
from typing import NamedTuple

from gatewise.kernels.backends.common import ceil_div
from gatewise.kernels.backends.cpu.llvm.target import CACHE_LINE_FLOATS
from gatewise.kernels.backends.cpu.llvm.values import FloatPointer, IntArray, IntLike
from gatewise.kernels.backends.cpu.threads import BARRIER_STRIDE


def get_header_size(shard_count: int) -> int:
    """Return the floats in the header: a status that is 1 if threads were missing, then the barrier counters."""
    return 2 * BARRIER_STRIDE * (shard_count + 1) if shard_count > 1 else 0


def pad_stride(float_count: int) -> int:
    """Round up to an odd number of cache lines, which maps the rows of a tile to different cache sets."""
    return (ceil_div(float_count, CACHE_LINE_FLOATS) | 1) * CACHE_LINE_FLOATS


class RegionLayout:
    """A bump allocator that assigns offsets in a region while the code is generated. Sizes are in floats."""

    def __init__(self) -> None:
        self.size = 0
        self._offsets: dict[Hashable, int] = {}

    def reserve_buffer(self, key: Hashable, size: int) -> int:
        """Return the offset of the buffer `key`, which is allocated on first use."""
        if key not in self._offsets:
            self._offsets[key] = self.size
            self.size += pad_stride(size)
        return self._offsets[key]


class MatrixView(NamedTuple):
    """A row-major matrix in memory. A left operand of a product may have `row_indices`, the rows to gather."""

    start: FloatPointer
    stride: int
    row_indices: IntArray | None = None

    def get_pointer(self, row: IntLike, column: IntLike = 0) -> FloatPointer:
        return self.start + (row * self.stride + column)

    def get_submatrix(self, first_row: IntLike, first_column: IntLike = 0) -> "MatrixView":
        return MatrixView(self.get_pointer(first_row, first_column), self.stride)

    @property
    def row_indices_address(self) -> IntLike:
        return 0 if self.row_indices is None else self.row_indices.as_int()
