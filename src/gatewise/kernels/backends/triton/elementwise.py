"""Generates and launches the kernels of a standalone activation with at most one trainable parameter."""

from functools import lru_cache

import torch
from torch import Tensor

from gatewise.kernels.backends.operands import check_storage, get_address
from gatewise.kernels.backends.triton.kernel import TritonKernel
from gatewise.kernels.backends.triton.primitives import lower_graph
from gatewise.kernels.backends.triton.source import TRITON_DTYPES, KernelSource, format_load, format_store
from gatewise.kernels.ir.activation import ARGUMENT, RESULT_GRADIENT, ActivationGraph
from gatewise.kernels.ir.graph import make_leaf

_BLOCK_SIZE = 2048
_VECTOR_BYTES = 16


def run_elementwise(
    graph: ActivationGraph, x: Tensor, parameter: Tensor | None, grad_output: Tensor | None = None
) -> tuple[Tensor, Tensor | None]:
    """Run the forward pass of an activation or, if `grad_output` is given, its backward pass.

    Args:
        graph: The traced activation.
        x: A dense tensor. The other tensors have its dtype and device.
        parameter: None, one value, or one value per index of axis 1 of `x`.
        grad_output: The gradient of the output, with the shape and strides of `x`.

    Returns:
        The output and None, or the gradients of `x` and `parameter`.
    """
    check_storage(x, parameter, grad_output)
    element_count, channel_count = x.numel(), 1 if parameter is None else parameter.numel()
    block_count, is_per_channel = -(-element_count // _BLOCK_SIZE), channel_count > 1
    result, partials, dtype = torch.empty_like(x), None, torch.float32
    if parameter is not None and grad_output is not None:
        partials = torch.empty_like(x, dtype=dtype) if is_per_channel else x.new_empty(block_count, dtype=dtype)
    values = None if parameter is None else parameter.contiguous()
    tensors = {"input": x, "parameter": values, "grad_output": grad_output, "result": result, "partials": partials}
    arguments = {name: get_address(tensor) for name, tensor in tensors.items()}
    run_length = x.stride(1) if is_per_channel else 1
    arguments.update(element_count=element_count, channel_count=channel_count, run_length=run_length)
    is_aligned = (arguments["input"] | arguments["grad_output"]) % _VECTOR_BYTES == 0
    is_backward = grad_output is not None
    kernel = build_elementwise_kernel(graph, TRITON_DTYPES[x.dtype], is_backward, is_per_channel, is_aligned)
    kernel.launch_grid(x.device, (block_count, 1, 1), arguments)
    if partials is None or parameter is None:
        return result, None
    gradient = partials.sum([axis for axis in range(partials.dim()) if axis != 1])
    return result, gradient.to(x.dtype).view_as(parameter)


@lru_cache(256)
def build_elementwise_kernel(
    graph: ActivationGraph, dtype: str, is_backward: bool, is_per_channel: bool, is_aligned: bool
) -> TritonKernel:
    """The backward kernel writes partial parameter gradients: per element if `is_per_channel`, else per block."""
    source = KernelSource("activation_backward" if is_backward else "activation", warp_count=4)
    result, parameter_gradient = graph.get_outputs(is_backward)

    def format_element(argument: str, dtype: str = dtype) -> str:
        pointer = source.use_pointer(argument, dtype)
        return f"tl.multiple_of({pointer}, {_VECTOR_BYTES}) + index" if is_aligned else f"{pointer} + index"

    def emit_block(mask: str) -> None:
        inputs = {ARGUMENT: source.add_variable("x", format_load(format_element("input"), mask))}
        if is_backward:
            inputs[RESULT_GRADIENT] = source.add_variable("grad", format_load(format_element("grad_output"), mask))
        if graph.parameters:
            run_length, channel_count = source.use_argument("run_length"), source.use_argument("channel_count")
            channel = f"index // {run_length} % {channel_count}" if is_per_channel else "index * 0"
            value = f"tl.load({source.use_pointer('parameter', dtype)} + {channel}).to(tl.float32)"
            inputs[make_leaf("parameter")] = source.add_variable("parameter", value)
        names = lower_graph(source, filter(None, (result, parameter_gradient)), inputs, _BLOCK_SIZE)
        source.add_lines(format_store(format_element("result"), names[result], mask))
        if parameter_gradient is not None and is_per_channel:
            source.add_lines(format_store(format_element("partials", "tl.float32"), names[parameter_gradient], mask))
        elif parameter_gradient is not None:
            total = f"tl.sum(tl.where({mask}, {names[parameter_gradient]}, 0.0))"
            source.add_lines(f"tl.store({source.use_pointer('partials')} + block, {total})")

    element_count = source.use_argument("element_count")
    source.add_lines(
        "block = tl.program_id(0).to(tl.int64)", f"index = block * {_BLOCK_SIZE} + tl.arange(0, {_BLOCK_SIZE})"
    )
    # Full blocks are unmasked, because a mask with an arbitrary bound prevents vectorized loads.
    with source.open_block(f"if (block + 1) * {_BLOCK_SIZE} <= {element_count}"):
        emit_block("True")
    with source.open_block("else"):
        emit_block(f"index < {element_count}")
    return TritonKernel(source)
