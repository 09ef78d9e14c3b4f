"""The back end that generates vector code for the host CPU."""

from collections.abc import Hashable

import torch
from torch import Tensor, nn

from gatewise.exceptions import NotFusableError
from gatewise.kernels.backends.cpu import elementwise
from gatewise.kernels.backends.cpu.recurrent import plan
from gatewise.kernels.backends.fused import FusedBackend
from gatewise.kernels.backends.operands import PLAIN_TYPES, Tensors
from gatewise.kernels.tracing.activation import LayerTrace, trace_activations


class CpuBackend(FusedBackend):
    """Runs float32 CPU tensors on kernels that LLVM compiles."""

    name = "fused"
    description = "generated vector code runs the whole sequence in one call"
    make_plan = staticmethod(plan.CpuKernelPlan)
    count_saved_floats = staticmethod(plan.count_saved_floats)
    run_elementwise = staticmethod(elementwise.run_elementwise)

    def find_unsupported_tensor_reason(self, tensors: Tensors) -> str | None:
        for tensor in tensors:
            if tensor is None:
                continue
            if tensor.dtype != torch.float32 or not tensor.is_cpu:
                return f"the fused kernels take float32 on the CPU, not {tensor.dtype} on {tensor.device}"
            if type(tensor) not in PLAIN_TYPES:
                return f"the fused kernels take plain tensors, not {type(tensor).__name__}"
        return None

    def trace_layer(self, gate: nn.Module, candidate: nn.Module, batch_size: int, hidden_size: int) -> LayerTrace:
        graphs, parameters = trace_activations(gate, candidate, batch_size, hidden_size)
        if parameters and (reason := self.find_unsupported_tensor_reason(parameters)):
            raise NotFusableError(f"an activation holds a tensor that does not match the input: {reason}")
        return graphs, parameters

    def get_plan_key(self, x: Tensor) -> Hashable:
        return torch.get_num_threads()


CPU_BACKEND = CpuBackend()
