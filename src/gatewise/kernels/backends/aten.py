"""Torch's own GRU and LSTM ops, for standard cells on the dtypes and devices that the fused back ends lack."""

from contextlib import nullcontext
from typing import Any

import torch
from torch import nn

from gatewise import cells
from gatewise._utils.torch_internals import is_jit_tracing
from gatewise.kernels.backends.base import LayerRunner
from gatewise.kernels.backends.call import LayerCall, LayerResult
from gatewise.kernels.backends.common import ignore_warning
from gatewise.kernels.tracing.fingerprint import is_constant_formula

_SUPPORTED_CELLS = {cells.GRU(), cells.LSTM()}
# cuDNN advises calling `flatten_parameters`, but the cost of its copy of the weights is negligible.
_WEIGHT_COPY_WARNING = "RNN module weights are not part of single contiguous chunk"


class AtenBackend:
    """The `Backend` that calls `torch.gru` or `torch.lstm`."""

    name = "torch"

    def find_unsupported_reason(self, call: LayerCall) -> str | None:
        if call.cell not in _SUPPORTED_CELLS:
            return "torch has no op for this cell"
        has_default_types = type(call.gate) is nn.Sigmoid and type(call.candidate) is nn.Tanh
        if not (has_default_types and is_constant_formula(call.gate) and is_constant_formula(call.candidate)):
            return "torch's ops support only sigmoid and tanh, without hooks"
        if call.dropout_mask is not None or call.layout.has_padding:
            return "torch's ops do not support recurrent_dropout, lengths or mask"
        return None

    def make_runner(self, call: LayerCall) -> LayerRunner:
        return _run_aten


ATEN_BACKEND = AtenBackend()


def _run_aten(call: LayerCall) -> LayerResult:
    states, layout, direction_count = call.make_initial_states(), call.layout, call.direction_count
    op: Any = torch.lstm if type(call.cell) is cells.LSTM else torch.gru
    weights = [
        weight
        for direction in range(direction_count)
        for weight in (*call.get_weights(direction), *call.projection_weights[direction : direction + 1])
        if weight is not None
    ]
    has_bias = call.weights[-1] is not None
    # cuDNN has no backward pass outside training mode, and without dropout the flag has no other effect. The tracer
    # of `torch.onnx.export(dynamo=False)` records the flag, and ONNX's ops have no training mode.
    is_training = torch.is_grad_enabled() and not is_jit_tracing()
    args = (states if len(states) > 1 else states[0], weights, has_bias, 1, 0.0, is_training, direction_count == 2)
    with ignore_warning(_WEIGHT_COPY_WARNING) if call.input.is_cuda else nullcontext():
        if layout.batch_sizes is None:
            output, *final_states = op(call.input, *args, layout.batch_first)
        else:
            output, *final_states = op(call.input, layout.batch_sizes, *args)
    return output, final_states
