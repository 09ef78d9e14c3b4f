"""Applies a bank of fixed convolution filters to sequences, and pools the responses over segments of time.

`reference` serves GPUs, gradients and export. `cpu` vectorizes over the 16 filters of a group, and keeps only their
running sums. Thresholds are short ramps instead of steps, so both implementations agree to rounding for any batch.
"""

import torch
from torch import Tensor

from gatewise._utils.torch_internals import find_active_mode
from gatewise.kernels.backends.cpu.backend import CPU_BACKEND
from gatewise.kernels.ops.filters import cpu, reference
from gatewise.kernels.ops.filters.tables import FilterTables, ResponseSummaries

__all__ = ["FilterTables", "ResponseSummaries", "summarize_responses"]


def summarize_responses(
    signals: Tensor, lengths: Tensor | None, tables: FilterTables, segment_count: int
) -> ResponseSummaries:
    """Apply each group of filters to its signal, and pool the responses. Uses the fused CPU kernel where possible.

    Args:
        signals: Shape ``(batch, groups, time)``. Past its length, a sample must repeat its last value.
        lengths: The valid steps of each sample, shape ``(batch,)``, or None if all steps are valid.
        tables: The filters.
        segment_count: The number of equal segments that each sample is pooled over.

    Returns:
        The pooled responses of the ``groups * GROUP_SIZE`` filters.
    """
    is_traced = torch.compiler.is_compiling() or find_active_mode() or signals.requires_grad
    if is_traced or CPU_BACKEND.find_unsupported_tensor_reason([signals, tables.weights]):
        return reference.summarize_responses(signals, lengths, tables, segment_count)
    return cpu.summarize_responses(signals, lengths, tables, segment_count)
