"""Traces one step of a cell, forward and backward."""

from functools import lru_cache, partial
from typing import Any

import torch
from torch import Tensor

from gatewise.cells import Cell, Step
from gatewise.kernels.ir.activation import ARGUMENT, RESULT_GRADIENT, ActivationGraph
from gatewise.kernels.ir.graph import Node, make_leaf, substitute_nodes
from gatewise.kernels.ir.stages import StepProgram, build_program
from gatewise.kernels.ir.step import DROPOUT_MASK, RecurrentProduct, StepGraph
from gatewise.kernels.tracing.op_recorder import OpRecorder, record_ops


@lru_cache(256)
def trace_program(cell: Cell, gate: ActivationGraph, candidate: ActivationGraph, has_dropout: bool) -> StepProgram:
    """Trace `cell` and split the trace into stages.

    Args:
        cell: The step function.
        gate: The trace of the gates' activation.
        candidate: The trace of the candidate's activation.
        has_dropout: Whether the source of each recurrent product is multiplied by a dropout mask.

    Returns:
        The program, which is valid for any batch size and hidden size.
    """
    return build_program(_trace_step(cell, gate, candidate, has_dropout))


def _trace_step(cell: Cell, gate: ActivationGraph, candidate: ActivationGraph, has_dropout: bool) -> StepGraph:
    gate_count, bias_count = cell.gate_count, 2 * cell.gate_count
    with record_ops(batch_size=2, hidden_size=1) as recorder:

        def make_inputs(kind: str, count: int) -> list[Tensor]:
            return [recorder.make_example(make_leaf(kind, index)).requires_grad_() for index in range(count)]

        tracer = _StepTracer(recorder, recorder.make_example(DROPOUT_MASK) if has_dropout else None)
        projections = make_inputs("projection", gate_count)
        states = make_inputs("state", cell.state_count)
        biases = make_inputs("vector", bias_count)
        step = Step(
            projections,
            biases[:gate_count],
            biases[gate_count:],
            tracer.trace_product,
            partial(_InlinedActivation.apply, tracer, gate, bias_count),
            partial(_InlinedActivation.apply, tracer, candidate, bias_count + len(gate.parameters)),
        )
        new_states = cell(step, *states)
        grad_outputs = [make_leaf("state_gradient", index) for index in range(cell.state_count)]
        grad_outputs[0] += make_leaf("output_gradient")
        gradients = recorder.trace_backward(new_states, grad_outputs, [*projections, *states, *biases])
    parameters = gate.parameters + candidate.parameters
    parameter_gradients = map(tracer.parameter_gradients.get, range(bias_count, bias_count + len(parameters)))
    return StepGraph(
        products=tuple(tracer.products),
        states=tuple(map(recorder.get_node, new_states)),
        projection_gradients=tuple(gradients[:gate_count]),
        recurrent_gradients=tuple(tracer.recurrent_gradients[index] for index in range(gate_count)),
        state_gradients=tuple(gradients[gate_count:-bias_count]),
        vector_gradients=(*gradients[-bias_count:], *parameter_gradients),
        parameter_is_per_unit=tuple(parameter.is_per_unit for parameter in parameters),
        has_dropout=has_dropout,
    )


class _StepTracer:
    """Collects the products, their gradients by gate index, and the parameters' gradients by vector index."""

    def __init__(self, recorder: OpRecorder, dropout_mask: Tensor | None) -> None:
        self.recorder = recorder
        self.dropout_mask = dropout_mask
        self.products: list[RecurrentProduct] = []
        self.recurrent_gradients: dict[int, Node] = {}
        self.parameter_gradients: dict[int, Node] = {}

    def trace_product(self, source: Tensor, gate_indices: range) -> tuple[Tensor, ...]:
        source = source if self.dropout_mask is None else source * self.dropout_mask
        return tuple(_OpaqueProduct.apply(self, gate_indices, source))


class _OpaqueProduct(torch.autograd.Function):
    """Records a recurrent product, and returns leaves for its results and for the gradient of its source."""

    @staticmethod
    def forward(ctx: Any, tracer: _StepTracer, gate_indices: range, source: Tensor) -> tuple[Tensor, ...]:
        ctx.tracer, ctx.gate_indices, ctx.product_index = tracer, gate_indices, len(tracer.products)
        tracer.products.append(RecurrentProduct(tracer.recorder.get_node(source), gate_indices))
        return tuple(tracer.recorder.make_example(make_leaf("recurrent", index)) for index in gate_indices)

    @staticmethod
    def backward(ctx: Any, *grad_outputs: Tensor) -> tuple[Tensor | None, ...]:
        recorder = ctx.tracer.recorder
        ctx.tracer.recurrent_gradients.update(zip(ctx.gate_indices, map(recorder.get_node, grad_outputs), strict=True))
        return None, None, recorder.make_example(make_leaf("source_gradient", ctx.product_index))


class _InlinedActivation(torch.autograd.Function):
    """Inlines a traced activation, whose parameters become the vectors from `first_vector_index` on."""

    @staticmethod
    def forward(ctx: Any, tracer: _StepTracer, graph: ActivationGraph, first_vector_index: int, x: Tensor) -> Tensor:
        ctx.tracer, ctx.graph, ctx.first_vector_index = tracer, graph, first_vector_index
        ctx.replacements = {
            make_leaf("parameter", index): make_leaf("vector", first_vector_index + index)
            for index in range(len(graph.parameters))
        }
        ctx.replacements[ARGUMENT] = tracer.recorder.get_node(x)
        return tracer.recorder.make_example(substitute_nodes(graph.result, ctx.replacements))

    @staticmethod
    def backward(ctx: Any, *grad_outputs: Tensor) -> tuple[Tensor | None, ...]:
        recorder, gradients = ctx.tracer.recorder, ctx.tracer.parameter_gradients
        replacements = {**ctx.replacements, RESULT_GRADIENT: recorder.get_node(grad_outputs[0])}
        for index, parameter in enumerate(ctx.graph.parameters, ctx.first_vector_index):
            if parameter.gradient is not None:
                gradient = substitute_nodes(parameter.gradient, replacements)
                gradients[index] = gradients[index] + gradient if index in gradients else gradient
        return None, None, None, recorder.make_example(substitute_nodes(ctx.graph.gradient, replacements))
