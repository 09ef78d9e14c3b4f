"""The back end that generates Triton kernels for NVIDIA GPUs."""

from collections.abc import Hashable, Sequence

import torch
from torch import Tensor

from gatewise.kernels.backends.fused import FusedBackend
from gatewise.kernels.backends.operands import PLAIN_TYPES, Tensors
from gatewise.kernels.backends.triton import elementwise, plan
from gatewise.kernels.backends.triton.device import find_unsupported_device_reason
from gatewise.kernels.backends.triton.source import TRITON_DTYPES
from gatewise.kernels.tracing.activation import trace_activations


def _check_device(device: torch.device) -> str | None:
    """Call `find_unsupported_device_reason`, at compile time if Dynamo is tracing the caller."""
    if not torch.compiler.is_dynamo_compiling():
        return find_unsupported_device_reason(device)
    from gatewise.kernels.backends.compile_time import call_at_compile_time

    return call_at_compile_time(_check_device_eagerly, device)  # type: ignore[no-any-return]


def _check_device_eagerly(device: torch.device) -> str | None:
    """Hide the cache's wrapper from Dynamo, which passes only plain functions as constants."""
    return find_unsupported_device_reason(device)


class TritonBackend(FusedBackend):
    """Runs float32, bfloat16 and float16 tensors on a GPU, or in Triton's interpreter."""

    name = "triton"
    description = "a generated GPU kernel runs the whole sequence"
    make_plan = staticmethod(plan.TritonKernelPlan)
    count_saved_floats = staticmethod(plan.count_saved_floats)
    run_elementwise = staticmethod(elementwise.run_elementwise)
    trace_layer = staticmethod(trace_activations)

    def find_unsupported_tensor_reason(self, tensors: Tensors) -> str | None:
        for tensor in tensors:
            if tensor is None:
                continue
            if tensor.dtype not in TRITON_DTYPES:
                return f"the Triton kernels take float32, bfloat16 and float16, not {tensor.dtype}"
            if reason := _check_device(tensor.device):
                return reason
            if type(tensor) not in PLAIN_TYPES:
                return f"the fused kernels take plain tensors, not {type(tensor).__name__}"
        return None

    def convert_parameters(self, parameters: Sequence[Tensor], x: Tensor) -> Sequence[Tensor]:
        # As in torch, a scalar may be on the CPU, and autocast leaves an activation's parameters in float32.
        return [parameter.to(x.device, x.dtype) for parameter in parameters]

    def get_plan_key(self, x: Tensor) -> Hashable:
        return x.device, x.dtype


TRITON_BACKEND = TritonBackend()
