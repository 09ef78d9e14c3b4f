"""The arrangement of a batch of sequences in a tensor."""

from typing import NamedTuple, Self

import torch
from torch import Tensor


class SequenceLayout(NamedTuple):
    """Describes a padded or packed batch. At most one of `lengths`, `mask` and `batch_sizes` is set.

    Attributes:
        batch_size: The number of sequences.
        step_count: The length of the time axis.
        batch_first: Whether the leading axes are `(batch_size, step_count)` or `(step_count, batch_size)`.
        lengths: The number of valid steps of each sequence, shape `(batch_size,)`.
        mask: True for valid steps, with the shape of the leading axes.
        batch_sizes: As in a `PackedSequence`. The tensor then has one leading axis.
    """

    batch_size: int
    step_count: int
    batch_first: bool
    lengths: Tensor | None = None
    mask: Tensor | None = None
    batch_sizes: Tensor | None = None

    @property
    def has_padding(self) -> bool:
        """Whether the tensor may contain rows that are not valid steps."""
        return self.lengths is not None or self.mask is not None

    @property
    def is_ragged(self) -> bool:
        """Whether the sequences may differ in their number of valid steps."""
        return self.lengths is not None or self.mask is not None or self.batch_sizes is not None

    @property
    def row_count(self) -> int:
        """The product of `leading_shape`, padding included."""
        return self.batch_size * self.step_count if self.batch_sizes is None else int(self.batch_sizes.sum())

    @property
    def leading_shape(self) -> tuple[int, ...]:
        """The shape of the tensor without its feature axis."""
        if self.batch_sizes is not None:
            return (self.row_count,)
        return (self.batch_size, self.step_count) if self.batch_first else (self.step_count, self.batch_size)

    def clone_tensors(self) -> Self:
        """Return this layout with copies of `lengths` and `mask`."""
        lengths, mask = (tensor if tensor is None else tensor.clone() for tensor in (self.lengths, self.mask))
        return self._replace(lengths=lengths, mask=mask)

    def make_valid_mask(self, device: torch.device) -> Tensor | None:
        """Return a boolean `(step_count, batch_size)` mask of the valid steps on `device`, or None if all are valid."""
        if self.mask is not None:
            return (self.mask.T if self.batch_first else self.mask).to(device)
        if self.lengths is not None:
            return torch.arange(self.step_count, device=device)[:, None] < self.lengths.to(device)
        if self.batch_sizes is not None:
            return torch.arange(self.batch_size, device=device) < self.batch_sizes.to(device)[:, None]
        return None

    def to_time_major(self, x: Tensor, valid_mask: Tensor | None) -> Tensor:
        """Convert `x` to `(step_count, batch_size, features)`. Padding is zeroed so that NaN in it cannot propagate."""
        if self.batch_sizes is not None:
            return x.new_zeros(self.step_count, self.batch_size, x.shape[-1]).index_put((valid_mask,), x)
        x = x.transpose(0, 1) if self.batch_first else x
        return x if valid_mask is None else torch.where(valid_mask[..., None], x, 0)

    def from_time_major(self, x: Tensor, valid_mask: Tensor | None) -> Tensor:
        """Convert `x` from `(step_count, batch_size, features)` to this layout."""
        if self.batch_sizes is not None:
            return x[valid_mask]
        return x.transpose(0, 1).contiguous() if self.batch_first else x
