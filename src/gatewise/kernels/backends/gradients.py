"""Backward passes that a generated kernel cannot run, because they are differentiated, batched or traced."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor

from gatewise._utils.torch_internals import find_active_mode, may_be_batched_gradient
from gatewise.kernels.backends.operands import PLAIN_TYPES, Tensors


def needs_unfused_backward(grad_outputs: Tensors) -> bool:
    """Return whether the current backward pass, which received `grad_outputs`, must run as torch ops."""
    if torch.is_grad_enabled() or find_active_mode():
        return True
    for gradient in grad_outputs:
        if gradient is not None and (type(gradient) not in PLAIN_TYPES or may_be_batched_gradient(gradient)):
            return True
    return False


def compute_unfused_gradients(
    forward: Callable[[Sequence[Tensor]], Sequence[Tensor]],
    inputs: Sequence[Tensor],
    needs_grad: Sequence[bool],
    grad_outputs: Tensors,
) -> list[Tensor | None]:
    """Repeat a forward pass in plain torch, and differentiate it with autograd.

    Args:
        forward: Maps `inputs` to the outputs.
        inputs: The tensors that the fused forward pass saved.
        needs_grad: For each input, whether its gradient is required.
        grad_outputs: The gradient of each output, or None for zeros.

    Returns:
        The gradient of each input, or None if it is not required.
    """
    create_graph = torch.is_grad_enabled()
    with torch.enable_grad(), torch.autocast(inputs[0].device.type, enabled=False):
        # A tensor may occur twice in `inputs`, or depend on another input. Aliases keep their gradients separate.
        aliases = [x.view_as(x) if is_needed else x for x, is_needed in zip(inputs, needs_grad, strict=True)]
        outputs = zip(forward(aliases), grad_outputs, strict=True)
        gradients = iter(
            torch.autograd.grad(
                [output for output, gradient in outputs if gradient is not None],
                [alias for alias, is_needed in zip(aliases, needs_grad, strict=True) if is_needed],
                [gradient for gradient in grad_outputs if gradient is not None],
                create_graph=create_graph,
                allow_unused=True,
            )
        )
    return [next(gradients) if is_needed else None for is_needed in needs_grad]
