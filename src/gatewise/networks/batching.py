"""Training examples, and their division into batches on a device."""

import math
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from gatewise.data import Sequences

Inputs = Sequences | Tensor
"""Sequences of any lengths, or a tensor of any dtype whose first axis indexes the samples."""
ForwardFunction = Callable[[Tensor, Tensor | None], Tensor]
"""Maps a batch and its lengths, or None, to one output per sample."""

# These limits bound the memory of inference for any sample size.
_STEPS_PER_BATCH, _PIXELS_PER_BATCH, _SAMPLES_PER_BATCH = 2**14, 2**16, 256
# Kernels round the rows of a partial tile differently. For tiny samples, padding to a full tile is almost free.
_ROWS_PER_TILE, _MAX_PADDED_SAMPLE_SIZE = 16, 16
_MAX_PADDING_FACTOR = 4


class Examples(NamedTuple):
    """A training or validation set.

    Attributes:
        inputs: The samples.
        targets: The class index or the target values of each sample.
        weights: The weight of each sample, shape `(sample_count,)`, or None for equal weights.
    """

    inputs: Inputs
    targets: Tensor
    weights: Tensor | None = None


def to_tensor(array: NDArray[Any]) -> Tensor:
    """Share the memory of `array`, or copy it if it is read-only or strided, which torch may not support."""
    return torch.from_numpy(array if array.flags.writeable and array.flags.c_contiguous else array.copy())


def get_device(module: nn.Module) -> torch.device:
    """Return the device of the first parameter of `module`."""
    return next(module.parameters()).device


def make_valid_mask(x: Tensor, lengths: Tensor) -> Tensor:
    """Return the mask of the steps of the batch `x` that are not padding, shape `(batch, time)`."""
    return torch.arange(x.shape[1], device=x.device) < lengths.to(x.device, non_blocking=True)[:, None]


class BatchLoader:
    """Loads floating-point batches of `inputs` onto `device`.

    The data moves to a GPU once if it fits in half of the free memory, and otherwise one batch at a time.
    """

    def __init__(self, inputs: Inputs, device: torch.device) -> None:
        self.device, self.sample_count = device, len(inputs)
        self._ragged: Sequences | None = None
        if isinstance(inputs, Sequences):
            self._ragged = inputs if len(inputs) > 1 and np.ptp(inputs.lengths) else None
            frames = to_tensor(inputs.frames)
            inputs = frames.view(len(inputs), -1, inputs.channel_count) if self._ragged is None else frames
        fits_on_device = device.type == "cuda" and inputs.nbytes < torch.cuda.mem_get_info(device)[0] / 2
        self._data = inputs.to(device) if fits_on_device else inputs

    def load_batch(self, indices: NDArray[np.int64]) -> tuple[Tensor, Tensor | None]:
        """Return the samples at `indices`, padded with their last step, and their lengths if those differ."""
        if self._ragged is None:
            return self._load_rows(indices), None
        lengths = self._ragged.lengths[indices]
        rows = self._ragged.starts[indices, None] + np.minimum(np.arange(lengths.max()), lengths[:, None] - 1)
        x = self._load_rows(rows.ravel()).view(*rows.shape, -1)
        # The lengths stay on the host, where a layer can read them without synchronizing with the device.
        return x, torch.from_numpy(lengths) if lengths.min() < lengths.max() else None

    def partition_batch(self, indices: NDArray[np.int64]) -> list[NDArray[np.int64]]:
        """Split a batch by length if padding would waste much memory. Returns each part's positions in `indices`."""
        positions = np.arange(len(indices))
        if self._ragged is None:
            return [positions]
        lengths, parts = self._ragged.lengths[indices], []
        while len(positions):
            remaining = lengths[positions]
            padded_size = len(remaining) * int(remaining.max())
            is_compact = padded_size <= max(2 * _STEPS_PER_BATCH, _MAX_PADDING_FACTOR * int(remaining.sum()))
            is_selected = is_compact | (2 * remaining > remaining.max())
            parts.append(positions[is_selected])
            positions = positions[~is_selected]
        return parts

    def compute_outputs(self, forward: ForwardFunction, min_step_count: int = 1) -> Tensor:
        """Apply a function to all samples, without gradients.

        Args:
            forward: The function to apply to each batch.
            min_step_count: The minimum length that a sample counts as when the batch size is chosen.

        Returns:
            The outputs in sample order, on the CPU.
        """
        with torch.no_grad():
            if self._ragged is None:
                is_image = self._data.dim() > 3
                size = max(math.prod(self._data.shape[1 : 3 if is_image else 2]), min_step_count)
                batch_size = _compute_batch_size(size, _PIXELS_PER_BATCH if is_image else _STEPS_PER_BATCH)
                chunks = self._data.split(batch_size)
                return torch.cat([_run_full_tiles(forward, self._move_to_device(x)) for x in chunks]).cpu()
            batches = list(iterate_batches(np.arange(self.sample_count), self._ragged.lengths.clip(min=min_step_count)))
            outputs = [forward(*self.load_batch(indices)) for indices in batches]
            return torch.cat(outputs).cpu()[np.argsort(np.concatenate(batches))]

    def _load_rows(self, rows: NDArray[np.int64]) -> Tensor:
        data, index = self._data, torch.from_numpy(rows).to(self._data.device, non_blocking=True)
        return self._move_to_device(data.index_select(0, index) if data.is_contiguous() else data[index])

    def _move_to_device(self, x: Tensor) -> Tensor:
        x = x.to(self.device, non_blocking=self.device.type == "cuda")
        return x if x.is_floating_point() else x.float()


def iterate_batches(indices: NDArray[np.int64], lengths: NDArray[np.int64]) -> Iterator[NDArray[np.int64]]:
    """Yield `indices` in batches of bounded memory, in descending order of `lengths[indices]`."""
    remaining = indices[np.argsort(-lengths[indices], kind="stable")]
    while len(remaining):
        batch, remaining = np.split(remaining, [_compute_batch_size(int(lengths[remaining[0]]), _STEPS_PER_BATCH)])
        yield batch


def _run_full_tiles(forward: ForwardFunction, x: Tensor) -> Tensor:
    padding_count = -len(x) % _ROWS_PER_TILE
    if not padding_count or x.numel() // len(x) > _MAX_PADDED_SAMPLE_SIZE:
        return forward(x, None)
    return forward(torch.cat([x, x[:1].expand(padding_count, *x.shape[1:])]), None)[: len(x)]


def _compute_batch_size(sample_size: int, max_total_size: int) -> int:
    return min(max(1, max_total_size // sample_size), _SAMPLES_PER_BATCH)
