"""The products outside the time loop, on cuBLAS: the input projection, and the gradients of the input and weights.

`build_backward_kernel` defines the tensors `factors` and `vector_partials`.
"""

from collections.abc import Sequence

import torch
from torch import Tensor

from gatewise.kernels.backends.triton.passes import list_factor_slots
from gatewise.kernels.ir.stages import StepProgram, StorageSlot


def project_input(x: Tensor, input_weights: Sequence[Tensor], projections: Tensor) -> None:
    """Write the products with each direction's weights to `projections`, ``(rows, directions * gates * hidden)``."""
    weights = input_weights[0] if len(input_weights) == 1 else torch.cat(list(input_weights))
    # Autocast does not apply to a call with `out`.
    torch.mm(x.reshape(len(projections), -1), weights.t(), out=projections)


def compute_input_gradient(x: Tensor, input_weights: Sequence[Tensor], factors: Tensor) -> Tensor:
    """Return the gradient of `x`, summed over the directions."""
    gradient = x.new_empty(x.shape)
    rows = gradient.view(len(factors), -1)
    for direction, weights in enumerate(input_weights):
        torch.addmm(rows, factors[:, direction, : len(weights)], weights, beta=direction, out=rows)
    return gradient


def compute_weight_gradients(
    program: StepProgram, x: Tensor, factors: Tensor, vector_partials: Tensor, has_padding: bool
) -> Tensor:
    """Return one row per direction, with the flat gradients of the input weights, hidden weights and vectors."""
    (_, direction_count, vector_count, hidden_size), input_size = vector_partials.shape, x.shape[-1]
    x, height, slots = x.reshape(-1, input_size), program.gate_count * hidden_size, list_factor_slots(program)
    if has_padding:
        x = x.nan_to_num(0, 0, 0)  # The factors of a padded row are zero, but NaN * 0 is NaN.
    sizes = [height * input_size, height * hidden_size, vector_count * hidden_size]
    gradients = x.new_empty(direction_count, sum(sizes))
    grad_input_weights, grad_hidden_weights, grad_vectors = gradients.split_with_sizes(sizes, 1)
    grad_vectors.copy_(vector_partials.sum(0).flatten(1))
    for direction, rows in enumerate(factors.unbind(1)):
        columns, out = rows.t(), grad_hidden_weights[direction].view(height, hidden_size)
        torch.mm(columns[:height], x, out=grad_input_weights[direction].view(height, input_size))
        for index, product in enumerate(program.step.products):
            first_gate, size = product.gate_indices.start, len(product.gate_indices) * hidden_size
            left = columns.narrow(0, slots.index(StorageSlot("recurrent_gradient", first_gate)) * hidden_size, size)
            right = rows.narrow(1, slots.index(StorageSlot("source", index)) * hidden_size, hidden_size)
            torch.mm(left, right, out=out.narrow(0, first_gate * hidden_size, size))
    return gradients
