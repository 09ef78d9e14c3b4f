"""Converts tensors to the addresses that kernels take. Kernels check no bounds, so every tensor is validated here."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from gatewise.kernels.backends.layout import SequenceLayout
from gatewise.kernels.ir.stages import StepProgram

PLAIN_TYPES = {Tensor, nn.Parameter}
# The address of a tensor whose storage was freed is its offset from null. Larger addresses need no check.
_MAX_OFFSET_BYTES = 1 << 42
Tensors = Sequence[Tensor | None]
Size = tuple[int, ...] | int
"""A shape, or a number of elements."""


class LayerSpec:
    """The program and the tensors that a plan is made for: those of a layer whose input is like `x`.

    A layer's operands are the input, the dropout mask, the initial states, the activations' parameters and the weights.

    Attributes:
        input_shape: `(*layout.leading_shape, input_size)`.
        output_shape: `(*layout.leading_shape, direction_count * hidden_size)`.
        state_shape: `(direction_count, batch_size, hidden_size)`.
        weight_shapes: The shapes of `weight_ih`, `weight_hh`, `bias_ih` and `bias_hh` for each direction.
        operand_sizes: The size of each operand.
        result_sizes: The shapes of the output and of each final state.
        state_slice: The indices of the initial states among the operands.
        parameter_slice: The indices of the activations' parameters.
        weight_slice: The indices of the weights.
    """

    def __init__(
        self, program: StepProgram, layout: SequenceLayout, x: Tensor, hidden_size: int, direction_count: int
    ) -> None:
        self.program, self.layout, self.device, self.dtype = program, layout, x.device, x.dtype
        self.input_size, self.hidden_size, self.direction_count = x.shape[-1], hidden_size, direction_count
        leading_shape, height = layout.leading_shape, program.gate_count * hidden_size
        self.input_shape = (*leading_shape, self.input_size)
        self.output_shape = (*leading_shape, direction_count * hidden_size)
        self.state_shape = (direction_count, layout.batch_size, hidden_size)
        self.weight_shapes = [(height, self.input_size), (height, hidden_size), (height,), (height,)] * direction_count
        parameters = [hidden_size if is_per_unit else 1 for is_per_unit in program.step.parameter_is_per_unit]
        states = [self.state_shape] * program.state_count
        self.operand_sizes: list[Size] = [self.input_shape, self.state_shape, *states, *parameters, *self.weight_shapes]
        self.result_sizes: list[Size] = [self.output_shape, *states]
        self.state_slice = slice(2, 2 + len(states))
        self.parameter_slice = slice(self.state_slice.stop, self.state_slice.stop + len(parameters))
        self.weight_slice = slice(self.parameter_slice.stop, None)


class OperandMismatchError(RuntimeError):
    """A tensor differs in shape, dtype, device or type from the one that a plan expects, or has no storage."""


def collect_addresses(
    tensors: Tensors,
    sizes: Sequence[Size],
    copies: list[Tensor],
    dtype: torch.dtype = torch.float32,
    device: torch.device | None = None,
) -> list[int]:
    """Validate `tensors` and return the addresses of their contiguous data.

    Args:
        tensors: The operands. The address of None is 0.
        sizes: The expected size of each tensor.
        copies: Receives the copies of non-contiguous tensors. It must stay alive while the addresses are in use.
        dtype: The expected dtype.
        device: The expected device. None means the CPU, and is faster to check.

    Raises:
        OperandMismatchError: If a tensor is not as expected.
    """
    addresses = []
    for tensor, size in zip(tensors, sizes):  # noqa: B905 - the keyword costs as much as a tensor's checks
        if tensor is None:
            addresses.append(0)
            continue
        has_size = tensor.shape == size or tensor.numel() == size
        is_on_device = tensor.is_cpu if device is None else tensor.device == device
        if not (has_size and tensor.dtype is dtype and is_on_device and type(tensor) in PLAIN_TYPES):
            raise OperandMismatchError(
                f"expected a {dtype} tensor of size {size} on {device or 'the CPU'}, "
                f"got a {tensor.dtype} {type(tensor).__name__} of shape {tuple(tensor.shape)} on {tensor.device}"
            )
        address = tensor.data_ptr()
        if address < _MAX_OFFSET_BYTES and address <= dtype.itemsize * tensor.storage_offset():
            check_storage(tensor)
        if not tensor.is_contiguous():
            copies.append(tensor.contiguous())
            address = copies[-1].data_ptr()
        addresses.append(address)
    return addresses


def check_storage(*tensors: Tensor | None) -> None:
    """Raise `OperandMismatchError` if a tensor's storage was freed, as sharded training does between uses."""
    for tensor in tensors:
        if tensor is not None and tensor.data_ptr() <= tensor.element_size() * tensor.storage_offset():
            raise OperandMismatchError(
                f"expected a tensor of shape {tuple(tensor.shape)}, got one whose storage was freed"
            )


def get_address(tensor: Tensor | None) -> int:
    """Return the address of `tensor` without validating it, or 0 for None."""
    return 0 if tensor is None else tensor.data_ptr()


def sum_partials(parameter: Tensor | None, partial_gradients: Tensor, needs_grad: bool) -> Tensor | None:
    """Sum `partial_gradients`, `(direction_count, hidden_size)`, to the shape of `parameter` if `needs_grad`."""
    if not needs_grad or parameter is None:
        return None
    return partial_gradients.sum_to_size(parameter.numel()).view(parameter.shape)
