"""Assigns sequences to tasks, and builds the tables in which a kernel looks up their rows."""

from typing import NamedTuple

import numpy as np

from gatewise.kernels.backends.common import ceil_div, round_up
from gatewise.kernels.backends.cpu.recurrent.arguments import ENTRY_FIELDS, SCHEDULE_FIELDS
from gatewise.kernels.backends.cpu.recurrent.config import CpuKernelConfig
from gatewise.kernels.backends.cpu.threads import make_packer
from gatewise.kernels.backends.layout import SequenceLayout

_pack_schedule = make_packer(len(SCHEDULE_FIELDS))


class BatchSchedule(NamedTuple):
    """The packed `SCHEDULE_FIELDS`, and the arrays that they point to.

    Attributes:
        arguments: The first arguments of the kernel.
        entries: Shape ``(batch_size + 1, 3)``, in execution order. An entry has the index of a sequence in the batch,
            its `start`, and the total length of the preceding entries. The last entry has only that total.
        row_table: Step ``t`` of a sequence is row ``start + t * step_stride`` of the input. If `row_table` is not
            None, that value is an index into it instead.
    """

    arguments: bytes
    entries: np.ndarray
    row_table: np.ndarray | None


def make_schedule(
    config: CpuKernelConfig, layout: SequenceLayout, direction_count: int, task_count: int
) -> BatchSchedule:
    """Distribute the sequences of `layout` over `task_count` tasks. Each task's are sorted by descending length."""
    lengths, starts, step_stride, row_table = _locate_sequences(layout)
    if layout.is_ragged:
        order = (-lengths).argsort(kind="stable")
        if task_count > 1:
            # Round-robin assignment in sorted order balances the work.
            order = np.concatenate([order[task::task_count] for task in range(task_count)])
    else:
        order = np.arange(layout.batch_size)
    entries = np.zeros((layout.batch_size + 1, len(ENTRY_FIELDS)), np.int64)
    entries[:-1, 0], entries[:-1, 1], entries[1:, 2] = order, starts[order], lengths[order].cumsum()
    block_size = _choose_block_size(ceil_div(layout.batch_size, task_count), config)
    addresses = entries.ctypes.data, 0 if row_table is None else row_table.ctypes.data
    arguments = _pack_schedule(task_count, block_size, layout.batch_size, direction_count, *addresses, step_stride)
    return BatchSchedule(arguments, entries, row_table)


def _choose_block_size(sequence_count: int, config: CpuKernelConfig) -> int:
    """Split `sequence_count` into the minimum number of similar blocks, each a multiple of the tile height."""
    block_count = ceil_div(sequence_count, config.max_block_size)
    return round_up(ceil_div(sequence_count, block_count), config.target.tile_height)


def _locate_sequences(layout: SequenceLayout) -> tuple[np.ndarray, np.ndarray, int, np.ndarray | None]:
    """Return the length and the start of each sequence, the step stride, and the row table."""
    sequence_stride, step_stride = (layout.step_count, 1) if layout.batch_first else (1, layout.batch_size)
    if layout.batch_sizes is not None:
        sizes = layout.batch_sizes.numpy()
        lengths = np.searchsorted(-sizes, -np.arange(layout.batch_size))
        sequences = np.repeat(np.arange(layout.batch_size), lengths)
        starts = lengths.cumsum() - lengths
        steps = np.arange(len(sequences)) - starts[sequences]
        return lengths, starts, 1, ((sizes.cumsum() - sizes)[steps] + sequences).astype(np.int64)
    if layout.mask is not None:
        mask = layout.mask.numpy()
        sequences, steps = np.nonzero(mask if layout.batch_first else mask.T)
        lengths = np.bincount(sequences, minlength=layout.batch_size)
        row_table = (sequences * sequence_stride + steps * step_stride).astype(np.int64)
        return lengths, lengths.cumsum() - lengths, 1, row_table
    if layout.lengths is None:
        lengths = np.full(layout.batch_size, layout.step_count)
    else:
        # A compiled graph may run the kernel before it validates the lengths.
        lengths = np.minimum(np.maximum(layout.lengths.cpu().numpy(), 0), layout.step_count)
    return lengths, np.arange(layout.batch_size) * sequence_stride, step_stride, None
