"""The arguments with which a kernel finds the row of each step of each sequence."""

from typing import Literal, NamedTuple

import torch
from torch import Tensor

from gatewise.kernels.backends.layout import SequenceLayout
from gatewise.kernels.backends.operands import get_address

AddressingMode = Literal["strided", "masked", "packed"]


class RowAddressing(NamedTuple):
    """Maps step ``t`` of sequence ``s`` to a row.

    Attributes:
        mode: If "packed", the row is ``s + step_table[t]``. Otherwise it is ``s * sequence_stride + t * step_stride``.
            If "masked", ``step_table`` has a validity flag for each row.
        has_padding: Whether some rows may not be valid steps.
        arguments: The kernel arguments, by name.
        tensors: The tensors that `arguments` point to, which must stay alive.
    """

    mode: AddressingMode
    has_padding: bool
    arguments: dict[str, int]
    tensors: tuple[Tensor | None, ...]


def make_row_addressing(layout: SequenceLayout, device: torch.device) -> RowAddressing:
    mode: AddressingMode = "strided" if layout.mask is None else "masked"
    lengths, step_table = layout.lengths, layout.mask
    if (sizes := layout.batch_sizes) is not None:
        mode, step_table = "packed", sizes.cumsum(0) - sizes
        lengths = torch.searchsorted(-sizes, -torch.arange(layout.batch_size, device=sizes.device))
    # Always copy, because the caller may overwrite its tensors before the backward pass. The copy is non-blocking
    # unless the source is pinned, where an asynchronous copy would race with that write.
    lengths, step_table = (
        None if tensor is None else tensor.to(device, None, not tensor.is_pinned(), True).contiguous()
        for tensor in (lengths, step_table)
    )
    sequence_stride, step_stride = (layout.step_count, 1) if layout.batch_first else (1, layout.batch_size)
    arguments = {
        "batch_size": layout.batch_size,
        "step_count": layout.step_count,
        "has_padding": int(layout.has_padding),
        "sequence_stride": sequence_stride,
        "step_stride": step_stride,
        "lengths": get_address(lengths),
        "step_table": get_address(step_table),
    }
    return RowAddressing(mode, layout.has_padding, arguments, (lengths, step_table))
