"""Chooses how a call is partitioned over threads, from an approximate cost model.

The choice depends only on the sizes and the thread count, never on a timing, so results are bitwise reproducible.
"""

import math
from dataclasses import replace
from typing import NamedTuple

from gatewise.kernels.backends.common import ceil_div
from gatewise.kernels.backends.cpu.recurrent.config import L2_CACHE_FLOATS, CpuKernelConfig

# Costs are in vector FMAs, of which a core executes about two per cycle.
_ELEMENTWISE_COST = 20  # Per gate and vector of the hidden state.
_CACHED_READ_COST, _UNCACHED_READ_COST = 2.5, 8  # Per step and vector of the hidden weights.
_SETUP_COST = 16  # Per vector of weights that a thread packs, and later reduces a gradient for.
_BARRIER_COST = 3000  # Per step.
_EXCHANGE_COST = 200  # Per vector of state that moves between cores.
_THREAD_WAKEUP_COST = 20_000
_MIN_DOT_PRODUCT_DEPTH = 64


class ThreadPartition(NamedTuple):
    """Threads split either the batch, into `task_count` tasks per direction, or the hidden axis, into shards."""

    thread_count: int
    task_count: int
    shard_count: int


def choose_partition(
    config: CpuKernelConfig, batch_size: int, row_count: int, direction_count: int, max_threads: int, can_shard: bool
) -> ThreadPartition:
    """Return the partition with the lowest estimated cost, for `row_count` steps in total over the batch."""
    vector_count = config.target.count_vectors(config.hidden_size)
    thread_counts = {max_threads, *(1 << power for power in range(max_threads.bit_length()))}
    candidates = {
        ThreadPartition(min(count, task_count * direction_count), task_count, 1)
        for count in thread_counts
        for task_count in (min(batch_size, count), min(batch_size, ceil_div(count, direction_count)))
    }
    if can_shard:
        shard_counts = (ceil_div(vector_count, ceil_div(vector_count, count)) for count in thread_counts)
        candidates |= {ThreadPartition(count, 1, count) for count in shard_counts}
    sizes = batch_size, row_count / batch_size, direction_count
    return min(sorted(candidates), key=lambda partition: _estimate_cost(config, partition, *sizes))


def _estimate_cost(
    config: CpuKernelConfig, partition: ThreadPartition, batch_size: int, mean_length: float, direction_count: int
) -> float:
    thread_count, task_count, shard_count = partition
    vector_count, task_size = config.target.count_vectors(config.hidden_size), ceil_div(batch_size, task_count)
    gate_vectors = config.gate_count * ceil_div(vector_count, shard_count)
    weight_vectors = gate_vectors * config.hidden_size
    is_cached = weight_vectors * config.target.lane_count <= 2 * L2_CACHE_FLOATS
    step_cost = weight_vectors * max(task_size, _CACHED_READ_COST if is_cached else _UNCACHED_READ_COST)
    step_cost += task_size * gate_vectors * (config.input_size + _ELEMENTWISE_COST)
    if shard_count > 1:
        step_cost += _BARRIER_COST + _EXCHANGE_COST * batch_size * vector_count
    job_cost = mean_length * step_cost + _SETUP_COST * gate_vectors * (config.input_size + config.hidden_size)
    jobs_per_thread = ceil_div(task_count * direction_count, thread_count // shard_count)
    return job_cost * jobs_per_thread + _THREAD_WAKEUP_COST * math.log2(thread_count)


def apply_partition(config: CpuKernelConfig, partition: ThreadPartition, row_count: int) -> CpuKernelConfig:
    """Return `config` with the shard count of `partition`, and with packing enabled where it pays off."""

    def should_pack(depth: int) -> bool:
        # Packing costs as much as about 12 rows of the product, and more once the weights exceed the cache.
        exceeds_cache = config.weight_row_count * depth > 2 * L2_CACHE_FLOATS * partition.shard_count
        return depth < _MIN_DOT_PRODUCT_DEPTH or row_count > partition.task_count * (32 if exceeds_cache else 12)

    return replace(
        config,
        shard_count=partition.shard_count,
        packs_input_weights=should_pack(config.input_size),
        packs_hidden_weights=should_pack(config.hidden_size),
    )
