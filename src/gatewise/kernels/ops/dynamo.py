"""Runs a fused back end under `torch.compile`. Importing this module imports Dynamo, so eager code must not."""

from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from gatewise._utils.torch_internals import missing_names, warn_if_missing
from gatewise.exceptions import NotFusableError
from gatewise.kernels.backends.base import LayerRunner
from gatewise.kernels.backends.call import LayerCall, LayerResult
from gatewise.kernels.backends.fused import FusedBackend
from gatewise.kernels.ops.library import CompiledLayer, LayerOpConfig, register_layer
from gatewise.kernels.tracing.fingerprint import is_constant_formula
from gatewise.kernels.tracing.step import trace_program


@torch.compiler.assume_constant_result  # type: ignore[untyped-decorator]
def report_missing_internals() -> None:
    """Warn at compile time about every missing private torch name, since traced code cannot warn."""
    warn_if_missing(*sorted(missing_names))


def _list_tensors(*activations: nn.Module) -> list[Tensor]:
    return [tensor for module in activations for tensor in (*module.parameters(), *module.buffers())]


@torch.compiler.assume_constant_result  # type: ignore[untyped-decorator]
def _trace_and_register(
    backend: FusedBackend,
    cell_type: Any,
    cell_args: tuple[str, ...],
    gate: Any,
    candidate: Any,
    hidden_size: int,
    has_dropout: bool,
) -> tuple[int, ...] | str:
    """Trace and register a layer at compile time. `gate` and `candidate` are modules, or stateless module types.

    Returns the layer's index, the floats saved per row, and the index into `_list_tensors` of each activation
    parameter; or the reason why the layer cannot be fused.
    """
    gate, candidate = (module() if isinstance(module, type) else module for module in (gate, candidate))
    cell = cell_type(*cell_args)
    try:
        graphs, parameters = backend.trace_layer(gate, candidate, 1, hidden_size)
    except NotFusableError as error:
        return str(error)
    tensor_ids = list(map(id, _list_tensors(gate, candidate)))
    if not all(id(parameter) in tensor_ids for parameter in parameters):
        return "under torch.compile, the tensors of a fused activation must be its module's parameters or buffers"
    layer_index = register_layer(CompiledLayer(backend, cell, gate, candidate, has_dropout))
    saved_float_count = backend.count_saved_floats(trace_program(cell, *graphs, has_dropout), hidden_size)
    return layer_index, saved_float_count, *(tensor_ids.index(id(parameter)) for parameter in parameters)


def make_runner(backend: FusedBackend, call: LayerCall) -> LayerRunner:
    """The counterpart of `backend.make_runner(call)` that Dynamo can trace.

    Returns:
        A function that calls the op `gatewise::layer`.

    Raises:
        NotFusableError: If the activations cannot be fused.
    """
    # A type represents all its instances, so that they share one compiled graph.
    gate, candidate = (type(m) if is_constant_formula(m) else m for m in (call.gate, call.candidate))
    cell, has_dropout = call.cell, call.dropout_mask is not None
    registration = _trace_and_register(
        backend, type(cell), cell.constructor_args, gate, candidate, call.hidden_size, has_dropout
    )
    if isinstance(registration, str):
        raise NotFusableError(registration)
    return partial(_call_layer_op, backend, registration)


def _call_layer_op(backend: FusedBackend, registration: tuple[int, ...], call: LayerCall) -> LayerResult:
    layer_index, saved_float_count, *parameter_indices = registration
    x, layout, hidden_size = call.input, call.layout, call.hidden_size
    # These results are removed from the graph, but Dynamo installs guards on everything that the activations read.
    call.gate(x.new_ones(2, hidden_size))
    call.candidate(x.new_ones(2, hidden_size))
    tensors = _list_tensors(call.gate, call.candidate)
    parameters = backend.convert_parameters([tensors[index] for index in parameter_indices], x)
    operands = [x, call.dropout_mask, *call.states, *parameters, *call.weights]
    present_operands = [operand for operand in operands if operand is not None]
    if not (torch.is_grad_enabled() and any(operand.requires_grad for operand in present_operands)):
        saved_float_count = 0
    config = LayerOpConfig(
        layer_index, len(call.states), call.direction_count, hidden_size, saved_float_count, int(layout.batch_first)
    )
    output, *final_states, _, _ = torch.ops.gatewise.layer(
        list(config),
        *(layout.batch_size, layout.step_count, layout.lengths, layout.mask, layout.batch_sizes),
        [operand is not None for operand in operands],
        present_operands,
    )
    return output, final_states
