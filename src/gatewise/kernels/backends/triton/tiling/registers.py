"""One program per sequence, with the hidden weights in its registers.

A step is latency-bound, so one sequence on the float32 cores of a multiprocessor is faster than a tile of sequences on
its tensor cores, and it has full float32 precision.

Triton chooses the mapping of elements to threads. Every tensor here has one row per thread, and the packing makes those
rows contiguous, so that only the intended mapping is efficient.
"""

import itertools
from collections.abc import Mapping
from typing import Self

from gatewise.kernels.backends.triton.source import KernelSource
from gatewise.kernels.backends.triton.tiling.base import Tiling, WeightPacking, round_up_to_power_of_two

MAX_REGISTER_HIDDEN_SIZE = 128
_WARP_SIZE = 32
_THREADS_PER_UNIT = 2  # Each of them holds a replica of the unit's element-wise values.


class RegisterTiling(Tiling):
    """A group of `packing.interleave` adjacent threads splits the reduction axis for one or two hidden units."""

    @classmethod
    def from_sizes(cls, gate_count: int, hidden_size: int, is_backward: bool) -> Self:
        width = max(round_up_to_power_of_two(hidden_size), _WARP_SIZE // _THREADS_PER_UNIT)
        # The backward pass has one operand per gate. Using each value for two units halves the shared memory reads.
        interleave = _THREADS_PER_UNIT * (2 if is_backward else 1)
        packing = WeightPacking(gate_count, hidden_size, width, width, interleave, is_backward)
        thread_count = width * _THREADS_PER_UNIT
        return cls(packing, tile_size=thread_count, warp_count=thread_count // _WARP_SIZE, prefetch_distance=2)

    @property
    def _units_per_group(self) -> int:
        return self.packing.interleave // _THREADS_PER_UNIT

    def begin_kernel(self, name: str) -> KernelSource:
        source = KernelSource(name, self.warp_count)
        source.add_lines(
            "job = tl.program_id(0)",
            "job_row = 0",
            f"thread = tl.arange(0, {self.tile_size})",
            f"unit = thread // {_THREADS_PER_UNIT}",
        )
        return source

    def emit_setup(self, source: KernelSource) -> None:
        gate_count, _, depth, width, group_size, _ = self.packing
        thread_offset = f"thread // {group_size} * {group_size * self._units_per_group} + thread % {group_size}"
        source.add_lines(
            f"thread_weights = packed + ({thread_offset})[:, None]",
            f"thread_weights += tl.arange(0, {depth // group_size})[None, :] * {width * group_size}",
        )
        for gate, index in itertools.product(range(gate_count), range(self._units_per_group)):
            offset = gate * self.packing.gate_size + index * group_size
            source.add_lines(f"weights_{gate}_{index} = tl.load(thread_weights + {offset})")

    def emit_products(self, source: KernelSource, operands: Mapping[int, str]) -> list[str]:
        slices = {operand: self._scatter_operand(source, operand) for operand in dict.fromkeys(operands.values())}
        terms = [(gate, slices[operand]) for gate, operand in operands.items()]
        if self.packing.is_backward:
            return [self._reduce_terms(source, terms)]
        return [self._reduce_terms(source, [term]) for term in terms]

    def _scatter_operand(self, source: KernelSource, operand: str) -> str:
        """Give each thread its slice of the reduction axis of `operand`, through shared memory."""
        _, hidden_size, depth, width, group_size, _ = self.packing
        group_count, slice_size = self.tile_size // group_size, depth // group_size
        first_replica = f"tl.where((unit < {hidden_size}) & (thread % {_THREADS_PER_UNIT} == 0), {operand}, 0.0)"
        vector = source.add_variable(
            "vector", f"tl.sum(tl.reshape({first_replica}, [{width}, {_THREADS_PER_UNIT}]), 1)"
        )
        slices = source.add_variable("slices", f"tl.trans(tl.reshape({vector}, [{slice_size}, {group_size}]))")
        repeated = f"tl.broadcast_to({slices}[None, :, :], [{group_count}, {group_size}, {slice_size}])"
        return source.add_variable("thread_slice", f"tl.reshape({repeated}, [{self.tile_size}, {slice_size}])")

    def _reduce_terms(self, source: KernelSource, terms: list[tuple[int, str]]) -> str:
        """Sum the products of the (gate, operand) `terms` over the reduction axis, for the unit of each thread."""
        groups = f"[{self.tile_size // self.packing.interleave}, {self.packing.interleave}]"
        result = ""
        for index in range(self._units_per_group):
            partial = " + ".join(f"tl.sum(weights_{gate}_{index} * {operand}, 1)" for gate, operand in terms)
            total = source.add_variable("total", f"tl.sum(tl.reshape({partial}, {groups}), 1, keep_dims=True)")
            total = source.add_variable("total", f"tl.reshape(tl.broadcast_to({total}, {groups}), [{self.tile_size}])")
            is_selected = f"unit % {self._units_per_group} == {index}"
            result = source.add_variable("total", f"tl.where({is_selected}, {total}, {result})") if result else total
        return result
