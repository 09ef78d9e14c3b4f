"""The interface of a tiling, and the packed layout in which its kernels read the hidden weights."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

from gatewise.kernels.backends.triton.kernel import TritonKernel
from gatewise.kernels.backends.triton.source import KernelSource, format_load, format_pointer

PACKING_BLOCK_SIZE = 1024


class WeightPacking(NamedTuple):
    """One zero-padded float32 matrix per direction and gate, with shape ``(depth / interleave, width, interleave)``.

    Attributes:
        depth: The padded size of the reduction axis.
        width: The padded size of the output axis.
        interleave: The number of consecutive indices of the reduction axis that are adjacent in memory.
        is_backward: Whether the reduction axis is the first axis of torch's weights, rather than the second.
    """

    gate_count: int
    hidden_size: int
    depth: int
    width: int
    interleave: int
    is_backward: bool

    @property
    def gate_size(self) -> int:
        return self.depth * self.width

    @property
    def direction_size(self) -> int:
        return self.gate_count * self.gate_size


@dataclass(frozen=True)
class Tiling(ABC):
    """Distributes a layer over programs. A job is a tile of sequences in one direction.

    Attributes:
        tile_size: The number of elements of every element-wise value in a program.
        warp_count: The warps per program.
        prefetch_distance: The number of steps between the load of a row and its use.
        shard_count: The number of programs that split the hidden axis of a job.
        exchange_size: The floats of zeroed global memory per job, through which its programs exchange values.
    """

    packing: WeightPacking
    tile_size: int
    warp_count: int
    prefetch_distance: int
    sequences_per_job: int = 1
    shard_count: int = 1
    exchange_size: int = 0

    @abstractmethod
    def begin_kernel(self, name: str) -> KernelSource:
        """Start a kernel, and define ``job``, ``unit`` (the hidden index) and ``job_row`` (the sequence in the job)."""

    @abstractmethod
    def emit_setup(self, source: KernelSource) -> None:
        """Emit the loop-invariant code of the products. ``packed`` points to the packed weights of the direction."""

    @abstractmethod
    def emit_products(self, source: KernelSource, operands: Mapping[int, str]) -> list[str]:
        """Multiply each gate's operand by its weights. Returns one variable per gate, or in backward their sum."""


def round_up_to_power_of_two(value: int) -> int:
    return 1 << (value - 1).bit_length()


@lru_cache(256)
def build_packing_kernel(packing: WeightPacking, dtype: str) -> TritonKernel:
    """Build the kernel that packs the hidden weights. Its grid is ``(blocks, directions)``."""
    _, hidden_size, _, width, interleave, is_backward = packing
    source, direction_size = KernelSource("pack_weights", warp_count=4), packing.direction_size
    row, column = ("k", "unit") if is_backward else ("unit", "k")
    source.add_lines(
        "direction = tl.program_id(1).to(tl.int64)",
        f"weights = {format_pointer(source.use_direction_address('hidden_weights'), dtype)}",
        f"index = tl.program_id(0).to(tl.int64) * {PACKING_BLOCK_SIZE} + tl.arange(0, {PACKING_BLOCK_SIZE})",
        f"gate = index // {packing.gate_size}",
        f"k = index % {packing.gate_size} // {width * interleave} * {interleave} + index % {interleave}",
        f"unit = index // {interleave} % {width}",
        f"in_bounds = index < {direction_size}",
        f"is_weight = in_bounds & (k < {hidden_size}) & (unit < {hidden_size})",
        f"value = {format_load(f'weights + (gate * {hidden_size} + {row}) * {hidden_size} + {column}', 'is_weight')}",
        f"tl.store({source.use_pointer('workspace')} + direction * {direction_size} + index, value, mask=in_bounds)",
    )
    return TritonKernel(source)
