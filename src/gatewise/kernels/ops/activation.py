"""Runs a standalone activation as one fused kernel for forward and one for backward, where that is possible."""

from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any

import torch
from torch import Tensor
from torch.overrides import has_torch_function

from gatewise._utils.torch_internals import MISSING_TRACING_NAME, find_active_mode, warn_if_missing
from gatewise.exceptions import NotFusableError
from gatewise.kernels.backends.cpu.backend import CPU_BACKEND
from gatewise.kernels.backends.fused import FusedBackend
from gatewise.kernels.backends.gradients import compute_unfused_gradients, needs_unfused_backward
from gatewise.kernels.backends.reference import activation_fusion
from gatewise.kernels.backends.triton.backend import TRITON_BACKEND
from gatewise.kernels.ir.activation import ActivationGraph
from gatewise.kernels.tracing.activation import trace_formula

Formula = Callable[..., Tensor]

# For fewer elements, calling the CPU kernel costs about as much as the formula does.
_MIN_CPU_ELEMENT_COUNT = 1024
# `has_torch_function` is true for this only under a `TorchFunctionMode`.
_NO_TENSORS = (None,)


def apply_activation(
    formula: Formula, x: Tensor, parameter: Tensor | None = None, force_triton: bool = False
) -> Tensor:
    """Compute an activation with a fused kernel if one supports the arguments, and with torch ops otherwise.

    Args:
        formula: A stateless, element-wise function of `x`, or of `x` and `parameter`.
        x: The input, of any shape.
        parameter: One value, or one for each index of axis 1 of `x`.
        force_triton: Whether to use the Triton kernels. Otherwise only CPU tensors are fused.

    Returns:
        The result, with the shape of `x`.

    Raises:
        NotFusableError: If `force_triton` is set, and the Triton kernels do not support the dtype or device of `x`.
    """
    if force_triton and parameter is not None:
        parameter = parameter.to(x.dtype)  # Under autocast, only the input is in half precision.
    backend = TRITON_BACKEND if force_triton else CPU_BACKEND
    if not _can_fuse(backend, x, parameter):
        return _run_unfused(formula, x, parameter)
    if not _is_dense(x):
        x = x.contiguous()
    if torch.is_grad_enabled() and (x.requires_grad or (parameter is not None and parameter.requires_grad)):
        return _apply_fused_activation(formula, backend, x, parameter)  # type: ignore[no-any-return]
    return backend.run_elementwise(get_formula_graph(formula, parameter is not None), x, parameter)[0]


@lru_cache(256)
def get_formula_graph(formula: Formula, has_parameter: bool) -> ActivationGraph:
    """Return the trace of `formula(x)`, or of `formula(x, parameter)` if `has_parameter`."""
    with torch.inference_mode(False):
        parameters = [torch.ones((), dtype=torch.float32, device="cpu", requires_grad=True)] * has_parameter
    return trace_formula(lambda x: formula(x, *parameters))


def _can_fuse(backend: FusedBackend, x: Tensor, parameter: Tensor | None) -> bool:
    if torch.compiler.is_compiling() or activation_fusion.is_disabled or has_torch_function(_NO_TENSORS):
        return False
    if not isinstance(x, Tensor) or find_active_mode():
        return False
    if MISSING_TRACING_NAME:
        warn_if_missing(MISSING_TRACING_NAME)
        return False
    if backend is TRITON_BACKEND and (reason := backend.find_unsupported_tensor_reason([x])):
        raise NotFusableError(reason)
    return (backend is TRITON_BACKEND or not x.is_cuda) and _supports_tensors(backend, x, parameter)


def _supports_tensors(backend: FusedBackend, x: Tensor, parameter: Tensor | None) -> bool:
    min_element_count = 1 if backend is TRITON_BACKEND else _MIN_CPU_ELEMENT_COUNT
    if x.numel() < min_element_count or x.layout != torch.strided or x.is_nested:
        return False
    if backend.find_unsupported_tensor_reason((x, parameter)):
        return False
    if parameter is None:
        return True
    is_compatible = parameter.dtype is x.dtype and parameter.get_device() == x.get_device()
    return is_compatible and (parameter.numel() == 1 or (parameter.numel(),) == x.shape[1:2])


def _is_dense(x: Tensor) -> bool:
    """Return whether some permutation of the axes makes `x` contiguous."""
    expected_stride = 1
    for stride, size in () if x.is_contiguous() else sorted(zip(x.stride(), x.shape, strict=True)):
        if size > 1 and stride != expected_stride:
            return False
        expected_stride *= size
    return True


def _run_unfused(formula: Formula, x: Tensor, parameter: Tensor | None) -> Tensor:
    if parameter is None:
        return formula(x)
    if isinstance(parameter, Tensor) and parameter.numel() > 1:
        return formula(x, parameter.view(-1, *[1] * (x.dim() - 2)))
    return formula(x, parameter.squeeze())


class _FusedActivation(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, formula: Formula, backend: FusedBackend, x: Tensor, parameter: Tensor | None) -> Tensor:
        ctx.formula, ctx.backend = formula, backend
        ctx.save_for_backward(x, parameter)
        return backend.run_elementwise(get_formula_graph(formula, parameter is not None), x, parameter)[0]

    @staticmethod
    def backward(ctx: Any, *grad_outputs: Tensor) -> tuple[Tensor | None, ...]:
        (x, parameter), (grad_output,) = ctx.saved_tensors, grad_outputs
        # A saved-tensor hook, or a write to `.data`, can replace the tensors that `forward` saved.
        is_supported = x.shape == grad_output.shape and _supports_tensors(ctx.backend, x, parameter) and _is_dense(x)
        if needs_unfused_backward(grad_outputs) or not is_supported:

            def repeat_forward(inputs: Sequence[Tensor]) -> list[Tensor]:
                return [_run_unfused(ctx.formula, *inputs)]

            needs_grad = ctx.needs_input_grad[2:]
            return None, None, *compute_unfused_gradients(repeat_forward, (x, parameter), needs_grad, grad_outputs)
        if grad_output.stride() != x.stride():
            grad_output = torch.empty_like(x).copy_(grad_output)
        graph = get_formula_graph(ctx.formula, parameter is not None)
        return None, None, *ctx.backend.run_elementwise(graph, x, parameter, grad_output)


_apply_fused_activation = _FusedActivation.apply
