"""The filter bank in plain torch, for other devices and dtypes, for autograd and for export."""

import math

import torch
from torch import Tensor

from gatewise.kernels.ops.filters.tables import SQRT_EPSILON, TAP_COUNT, FilterTables, ResponseSummaries

# The responses of all groups at once would take thousands of times the memory of the input.
_GROUPS_PER_CHUNK = 16


def summarize_responses(
    signals: Tensor, lengths: Tensor | None, tables: FilterTables, segment_count: int
) -> ResponseSummaries:
    """The reference implementation of `gatewise.kernels.ops.filters.summarize_responses`."""
    pooling = make_segment_weights(signals, lengths, segment_count).transpose(1, 2)
    steps = torch.arange(signals.shape[2], device=signals.device)
    valid_mask = None if lengths is None else steps < lengths.to(signals.device)[:, None, None]
    # An exported graph would grow with each chunk. It limits its memory by processing one sample at a time instead.
    size = signals.shape[1] if torch.compiler.is_exporting() else _GROUPS_PER_CHUNK
    results = []
    for chunk, *chunk_tables in zip(signals.split(size, dim=1), *(table.split(size) for table in tables), strict=True):
        responses = compute_responses(chunk, valid_mask, FilterTables(*chunk_tables), steps).flatten(1, 2)
        peaks = (responses if valid_mask is None else torch.where(valid_mask, responses, -math.inf)).amax(dim=2)
        results.append((responses.clamp(0, 1) @ pooling, (responses.relu() @ pooling + SQRT_EPSILON).sqrt(), peaks))
    fractions, magnitudes, peaks = (torch.cat(chunks, dim=1) for chunks in zip(*results, strict=True))
    return ResponseSummaries(torch.stack([fractions, magnitudes], dim=1).permute(0, 3, 1, 2), peaks)


def compute_responses(signals: Tensor, valid_mask: Tensor | None, tables: FilterTables, steps: Tensor) -> Tensor:
    """Compute the response of every filter at selected steps.

    Args:
        signals: Shape ``(batch, groups, time)``.
        valid_mask: Shape ``(batch, 1, time)``, false past the end of a sample. None if all steps are valid.
        tables: The filters.
        steps: Time indices, shape ``(step_count,)``.

    Returns:
        The responses, shape ``(batch, groups, GROUP_SIZE, step_count)``.
    """
    lagged = _gather_steps(signals, torch.arange(signals.shape[2], device=signals.device) + tables.lags[..., None])
    prefiltered = (tables.lag_weights[:, None] @ lagged)[:, :, 0]
    padded = torch.nn.functional.pad(prefiltered if valid_mask is None else prefiltered * valid_mask, (1, 1))
    offsets = 1 + tables.dilations[:, None] * (torch.arange(TAP_COUNT, device=signals.device) - TAP_COUNT // 2)
    taps = _gather_steps(padded, steps + offsets[..., None])
    return tables.weights[:, :-1].transpose(1, 2) @ taps + tables.weights[:, -1, :, None]


def make_segment_weights(x: Tensor, lengths: Tensor | None, segment_count: int) -> Tensor:
    """Return the weights that average each sample over equal segments, rounded outward so that none is empty.

    Args:
        x: A tensor with time on its last axis. The result has its dtype and device.
        lengths: The valid steps of each sample, shape ``(batch,)``, or None if all steps are valid.
        segment_count: The number of segments.

    Returns:
        Shape ``(batch, segment_count, time)``, with ``batch == 1`` if `lengths` is None.

    Examples:
        >>> make_segment_weights(torch.zeros(3), None, 2)
        tensor([[[0.5000, 0.5000, 0.0000],
                 [0.0000, 0.5000, 0.5000]]])
    """
    steps, segments = torch.arange(x.shape[-1], device=x.device), torch.arange(segment_count, device=x.device)[:, None]
    ends = steps.new_full((1, 1, 1), x.shape[-1]) if lengths is None else lengths.to(x.device)[:, None, None]
    overlaps = (segments * ends < (steps + 1) * segment_count) & (steps * segment_count < (segments + 1) * ends)
    weights = overlaps.to(x.dtype)
    return weights / weights.sum(dim=2, keepdim=True)


def _gather_steps(signals: Tensor, steps: Tensor) -> Tensor:
    """Index each group's signal with its slice of the 3-D `steps`. Indices out of range read the nearest edge."""
    batch_size, group_count, step_count = signals.shape
    group_starts = step_count * torch.arange(group_count, device=signals.device)[:, None, None]
    indices = steps.clamp(0, step_count - 1) + group_starts
    return signals.flatten(1).index_select(1, indices.flatten()).view(batch_size, *steps.shape)
