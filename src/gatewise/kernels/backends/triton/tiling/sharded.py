"""Several programs per tile of sequences, for hidden weights that do not fit on one multiprocessor.

The programs split the hidden axis. Before each product they all-gather its operand through global memory and
synchronize at a barrier, so the whole sequence still takes one launch.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

from gatewise.exceptions import NotFusableError
from gatewise.kernels.backends.common import ceil_div, round_up
from gatewise.kernels.backends.triton.source import KernelSource, format_dot, format_store
from gatewise.kernels.backends.triton.tiling.base import Tiling, WeightPacking, round_up_to_power_of_two

_COUNTER_FLOATS = 32  # The barrier counter has a cache line to itself.
_MIN_TILE_SIZE, _MAX_SHARD_WIDTH = 16, 256
_MAX_WARPS = 8


@dataclass(frozen=True, kw_only=True)
class ShardedTiling(Tiling):
    """A split-K product: each warp multiplies a slice of the reduction axis on the tensor cores."""

    shard_width: int
    uses_tf32: bool

    @classmethod
    def from_sizes(cls, gate_count: int, hidden_size: int, is_backward: bool, max_shards: int, uses_tf32: bool) -> Self:
        shard_width = max(_MIN_TILE_SIZE, round_up_to_power_of_two(ceil_div(hidden_size, max_shards)))
        if shard_width > _MAX_SHARD_WIDTH and max_shards > 1:
            limit = _MAX_SHARD_WIDTH * max_shards
            raise NotFusableError(f"the Triton kernels need hidden_size <= {limit} on this GPU, got {hidden_size}")
        # A wider shard uses fewer warps, so that their partial sums still fit in shared memory.
        warp_count = max(1, _MAX_WARPS * _MIN_TILE_SIZE // shard_width)
        depth, width = round_up(hidden_size, warp_count * _MIN_TILE_SIZE), round_up(hidden_size, shard_width)
        # The operands are double-buffered, because one program may write the next while another still reads the last.
        exchange_size = _COUNTER_FLOATS + 2 * _MIN_TILE_SIZE * depth * (gate_count if is_backward else 1)
        return cls(
            WeightPacking(gate_count, hidden_size, depth, width, _MIN_TILE_SIZE, is_backward),
            tile_size=_MIN_TILE_SIZE * shard_width,
            warp_count=warp_count,
            prefetch_distance=1,
            sequences_per_job=_MIN_TILE_SIZE,
            shard_count=width // shard_width,
            exchange_size=exchange_size,
            shard_width=shard_width,
            uses_tf32=uses_tf32,
        )

    def begin_kernel(self, name: str) -> KernelSource:
        source = KernelSource(name, self.warp_count, is_cooperative=True)
        source.add_lines(
            f"job = {source.use_int32('first_job')} + tl.program_id(1)",
            f"shard_start = tl.program_id(0) * {self.shard_width}",
            f"job_row = tl.arange(0, {self.tile_size}) // {self.shard_width}",
            f"unit = shard_start + tl.arange(0, {self.tile_size}) % {self.shard_width}",
        )
        return source

    def emit_setup(self, source: KernelSource) -> None:
        _, _, depth, width, interleave, _ = self.packing
        exchange = f"tl.multiple_of({source.use_pointer('exchange')}, 16)"
        source.add_lines(
            f"job_exchange = {exchange} + job.to(tl.int64) * {self.exchange_size}",
            "arrival_counter = job_exchange.to(tl.pointer_type(tl.int32))",
            "barrier_count = 0",
            f"warps = tl.arange(0, {self.warp_count})[:, None, None]",
            f"ks = tl.arange(0, {interleave})",
            f"job_rows = tl.arange(0, {self.sequences_per_job})[None, :, None]",
            f"shard_units = shard_start + tl.arange(0, {self.shard_width})[None, None, :]",
            f"operand_offsets = warps * {interleave} + job_rows * {depth} + ks[None, None, :]",
            f"weight_offsets = warps * {width * interleave} + ks[None, :, None] + shard_units * {interleave}",
        )

    def emit_products(self, source: KernelSource, operands: Mapping[int, str]) -> list[str]:
        _, _, depth, width, interleave, is_backward = self.packing
        pointers = self._gather_operands(source, list(dict.fromkeys(operands.values())))
        zeros = f"tl.zeros([{self.warp_count}, {self.sequences_per_job}, {self.shard_width}], tl.float32)"
        sums = [source.add_variable("sums", zeros) for _ in range(1 if is_backward else len(operands))]
        with source.open_block(f"for k in tl.range(0, {depth}, {self.warp_count * interleave}, num_stages=2)"):
            tiles = {
                operand: source.add_variable("tile", f"tl.load({pointer} + k + operand_offsets, cache_modifier='.cg')")
                for operand, pointer in pointers.items()
            }
            for index, (gate, operand) in enumerate(operands.items()):
                pointer = f"packed + {gate * self.packing.gate_size} + tl.cast(k, tl.int64) * {width}"
                weights = source.add_variable("weights", f"tl.load({pointer} + weight_offsets)")
                source.add_lines(format_dot(sums[index % len(sums)], tiles[operand], weights, self.uses_tf32))
        return [self._reduce_warps(source, warp_sums) for warp_sums in sums]

    def _gather_operands(self, source: KernelSource, operands: list[str]) -> dict[str, str]:
        """Store this shard of each operand and wait for the other shards. Returns a pointer to each whole operand."""
        buffer_size = (self.exchange_size - _COUNTER_FLOATS) // 2
        operand_size = self.sequences_per_job * self.packing.depth
        buffer = source.add_variable("buffer", f"job_exchange + {_COUNTER_FLOATS} + barrier_count % 2 * {buffer_size}")
        pointers = {operand: f"{buffer} + {index * operand_size}" for index, operand in enumerate(operands)}
        for operand, pointer in pointers.items():
            element = f"{pointer} + job_row * {self.packing.depth} + unit"
            source.add_lines(format_store(element, operand, f"unit < {self.packing.hidden_size}"))
        source.add_lines("barrier_count += 1", "tl.debug_barrier()")
        arrivals = source.add_variable("arrivals", "tl.atomic_add(arrival_counter, 1, sem='acq_rel') + 1")
        # Comparing the difference with 0 stays correct when the counter wraps around.
        with source.open_block(f"while {arrivals} - barrier_count * {self.shard_count} < 0"):
            source.add_lines(f"{arrivals} = tl.atomic_add(arrival_counter, 0, sem='acquire')")
        source.add_lines("tl.debug_barrier()")
        return pointers

    def _reduce_warps(self, source: KernelSource, warp_sums: str) -> str:
        """Sum over the warps. The gather gives each element one thread, where a plain sum would replicate it."""
        size = self.warp_count * self.tile_size
        flat = source.add_variable("flat", f"tl.reshape({warp_sums}, [{size}])")
        if self.warp_count == 1:
            return flat
        source.add_lines(f"{flat} = tl.gather({flat}, tl.arange(0, {size}), 0)")
        return source.add_variable("total", f"tl.sum(tl.reshape({flat}, [{self.warp_count}, {self.tile_size}]), 0)")
