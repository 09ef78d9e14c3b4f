"""Validation of a recurrent layer's arguments. The errors subclass the types that torch's layers raise."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn.utils.rnn import PackedSequence

from gatewise._utils.torch_internals import check_in_graph, is_jit_tracing
from gatewise.exceptions import DataError, ParameterError, ParameterTypeError
from gatewise.kernels.backends.layout import SequenceLayout

Lengths = Tensor | Sequence[int]


def check_input(x: Tensor, dims: tuple[int, ...], input_size: int, weight: Tensor) -> None:
    """Raise unless `x` has one of `dims` axes, `input_size` features, and the device and dtype of `weight`."""
    if not isinstance(x, Tensor):
        raise ParameterTypeError(f"expected the input to be a tensor, got {type(x).__name__}")
    if x.dim() not in dims:
        expected = " or ".join(f"{count}-D" for count in dims)
        raise DataError(f"expected a {expected} input, got {x.dim()}-D of shape {tuple(x.shape)}")
    if x.shape[-1] != input_size:
        raise RuntimeError(f"expected input_size={input_size} features on the last axis, got shape {tuple(x.shape)}")
    if x.device != weight.device:
        raise RuntimeError(f"expected an input on the weights' device {weight.device}, got {x.device}")
    if not _has_usable_dtype(x, weight):
        raise DataError(
            f"expected an input of the weights' dtype {weight.dtype}, got {x.dtype}; "
            f"convert it with input.to({weight.dtype})"
        )


def _has_usable_dtype(tensor: Tensor, weight: Tensor) -> bool:
    """Under autocast an earlier layer may output half precision, which is then cast to the weights' dtype."""
    if tensor.dtype == weight.dtype:
        return True
    return tensor.is_floating_point() and not tensor.is_meta and torch.is_autocast_enabled(tensor.device.type)


def check_states(hx: object, shapes: Sequence[tuple[int, ...]], weight: Tensor) -> list[Tensor]:
    """Check `hx` against `shapes`, and return it as a list of tensors in the dtype of `weight`."""
    states: list[Any] = list(hx) if len(shapes) > 1 and isinstance(hx, tuple | list) else [hx]
    if len(states) != len(shapes) or not all(isinstance(state, Tensor) for state in states):
        expected = "a tensor" if len(shapes) == 1 else "a pair of tensors (h_0, c_0)"
        raise ParameterTypeError(f"expected hx to be {expected}, got {type(hx).__name__}")
    for state, shape in zip(states, shapes, strict=True):
        if state.shape != shape:
            raise RuntimeError(f"expected hx of shape {shape}, got {tuple(state.shape)}")
        if state.device != weight.device or not _has_usable_dtype(state, weight):
            raise RuntimeError(
                f"expected hx of dtype {weight.dtype} on {weight.device}, got {state.dtype} on {state.device}"
            )
    return [state.to(weight.dtype) for state in states]


def make_packed_layout(packed: PackedSequence) -> SequenceLayout:
    """Check the `batch_sizes` of `packed`, and return its layout."""
    sizes: Any = packed.batch_sizes
    if is_jit_tracing():
        # As tensors, the sizes stay dynamic under `torch.onnx.export(dynamo=False)`, which runs no fused kernel.
        return SequenceLayout(sizes[0], sizes.shape[0], False, batch_sizes=sizes)
    row_count = len(packed.data)
    is_vector = sizes.dim() == 1 and len(sizes) > 0 and sizes.dtype == torch.int64
    is_sorted = is_vector and sizes[0] <= row_count and sizes[-1] >= 1 and not (sizes[1:] > sizes[:-1]).any()
    if not is_sorted or sizes.sum() != row_count:
        raise DataError(f"expected positive, non-increasing batch_sizes that add up to the {row_count} packed rows")
    return SequenceLayout(int(sizes[0]), len(sizes), False, batch_sizes=sizes)


def make_padded_layout(x: Tensor, batch_first: bool, lengths: Lengths | None, mask: Tensor | None) -> SequenceLayout:
    """Check `lengths` and `mask`, and return the layout of a padded input.

    Args:
        x: A 3-D batch, or a 2-D sequence, which counts as a batch of one.
        batch_first: Whether a 3-D `x` has shape `(batch, time, features)` instead of `(time, batch, features)`.
        lengths: The length of each sequence, or None.
        mask: True at each valid step, shape `x.shape[:-1]`, or None.

    Returns:
        The batch size, the step count and the padding.
    """
    shape = x.shape
    is_batched = len(shape) == 3
    batch, steps = (1, shape[0]) if not is_batched else (shape[0], shape[1]) if batch_first else (shape[1], shape[0])
    if steps == 0:
        raise RuntimeError(f"expected at least one step, got an input of shape {tuple(shape)}")
    if lengths is None and mask is None:
        return SequenceLayout(batch, steps, batch_first)
    if mask is None:
        return SequenceLayout(batch, steps, batch_first, lengths=_check_lengths(lengths, batch, steps, is_batched))
    if lengths is not None:
        raise ParameterError("expected lengths or mask, not both")
    mask = torch.as_tensor(mask, device=x.device)
    if mask.dtype != torch.bool:
        raise ParameterTypeError(f"expected a boolean mask, True for a valid step, got {mask.dtype}")
    if mask.shape != shape[:-1]:
        raise DataError(f"expected a mask of shape {tuple(shape[:-1])}, got {tuple(mask.shape)}")
    return SequenceLayout(
        batch, steps, batch_first, mask=mask if is_batched else mask.unsqueeze(0 if batch_first else 1)
    )


def _check_lengths(argument: Lengths | None, batch: int, steps: int, is_batched: bool) -> Tensor:
    lengths = torch.as_tensor(argument)
    if (lengths.is_floating_point() and lengths.numel()) or lengths.is_complex() or lengths.dtype == torch.bool:
        raise ParameterTypeError(f"expected lengths to be integers, got {lengths.dtype}")
    if lengths.shape != (batch,) and (is_batched or lengths.dim()):
        raise DataError(f"expected one length for each of the {batch} sequences, got shape {tuple(lengths.shape)}")
    lengths = lengths.reshape(batch).long()
    if torch.compiler.is_compiling():
        is_in_range = ((lengths >= 0) & (lengths <= steps)).all()
        return check_in_graph(lengths, is_in_range, "expected lengths from 0 to the input's steps")
    # A tensor that `torch.func` wraps has no readable values.
    if batch and not lengths.is_meta and torch.func.debug_unwrap(lengths) is lengths:
        values = lengths.tolist()
        if (shortest := min(values)) < 0 or max(values) > steps:
            raise DataError(f"expected lengths from 0 to the input's {steps} steps, got {shortest} to {max(values)}")
    return lengths
