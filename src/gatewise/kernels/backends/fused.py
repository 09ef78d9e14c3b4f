"""The base of the back ends that generate code: tracing, the plan cache and the autograd function."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Sequence
from functools import lru_cache, partial
from typing import Any, NamedTuple, Protocol

import torch
from torch import Tensor, nn

from gatewise._utils.torch_internals import find_active_mode
from gatewise.cells import Cell
from gatewise.exceptions import NotFusableError
from gatewise.kernels.backends.base import LayerRunner
from gatewise.kernels.backends.call import LayerCall, LayerResult
from gatewise.kernels.backends.gradients import compute_unfused_gradients, needs_unfused_backward
from gatewise.kernels.backends.layout import SequenceLayout
from gatewise.kernels.backends.operands import LayerSpec, Tensors
from gatewise.kernels.backends.reference import run_reference
from gatewise.kernels.cache import CacheEntry, LruCache
from gatewise.kernels.ir.activation import ActivationGraph
from gatewise.kernels.ir.stages import StepProgram
from gatewise.kernels.tracing.activation import LayerGraphs, LayerTrace, trace_activations
from gatewise.kernels.tracing.call_recorder import ReparametrizedActivation
from gatewise.kernels.tracing.step import trace_program

# A program's plans hold megabytes of compiled code, and every change of an activation's constant makes a new program.
_MAX_PROGRAM_COUNT = 32
_MAX_PLANS_PER_PROGRAM = 1024


class LayerPlan(Protocol):
    """The kernels and launch settings for one program and one input shape.

    The operands are ordered as in `LayerSpec`. The dropout mask, the states and the biases may be None. A plan
    raises `OperandMismatchError` for an operand that differs from its `spec`.
    """

    spec: LayerSpec

    def with_layout(self, layout: SequenceLayout) -> "LayerPlan":
        """Return a copy of this plan for an input of the same shape, with the `lengths` or `mask` of `layout`."""

    def allocate_saved(self) -> Tensor:
        """Allocate the float32 buffer in which `forward` saves values for `backward`."""

    def forward(self, operands: Tensors, saved: Tensor | None = None, /) -> list[Tensor]:
        """Return the output and the final states. For training, `saved` is the result of `allocate_saved`."""

    def backward(
        self, operands: Tensors, saved: Tensor, grad_outputs: Tensors, needs_grad: Sequence[bool], /
    ) -> Tensors:
        """Return each operand's gradient, or None where `needs_grad` is False. None in `grad_outputs` means zeros."""


class PlannedLayer(NamedTuple):
    """A plan, and the arguments that the reference back end needs to repeat its forward pass."""

    plan: LayerPlan
    cell: Cell
    layout: SequenceLayout
    graphs: LayerGraphs


@lru_cache(_MAX_PROGRAM_COUNT)
def get_plan_lookup(*program_key: Hashable) -> Callable[..., CacheEntry[PlannedLayer]]:
    """Return `get_entry` of the cache of the plans for `trace_program(*program_key)`.

    Its keys are `(x.shape, batch_first, hidden_size, len(weights), backend.get_plan_key(x))`.
    """
    return LruCache[PlannedLayer](_MAX_PLANS_PER_PROGRAM).get_entry


def clear_plan_cache() -> None:
    """Discard all plans, so that the next call of each layer is validated and planned again."""
    get_plan_lookup.cache_clear()


class FusedBackend(ABC):
    """A `Backend` that generates kernels from the traces of a cell and its activations.

    Attributes:
        name: The name that `explain_backend` reports.
        description: The reason that `explain_backend` reports when this back end runs.
    """

    name: str
    description: str

    @abstractmethod
    def find_unsupported_tensor_reason(self, tensors: Tensors) -> str | None:
        """Return why the kernels cannot take one of `tensors`, or None. Dynamo must be able to trace this."""

    @abstractmethod
    def get_plan_key(self, x: Tensor) -> Hashable:
        """Return what a plan for the input `x` depends on besides shapes. Keys of different back ends must differ."""

    @abstractmethod
    def make_plan(self, spec: LayerSpec, thread_count: int) -> LayerPlan:
        """Plan the layer `spec`, on at most `thread_count` CPU threads."""

    @abstractmethod
    def count_saved_floats(self, program: StepProgram, hidden_size: int) -> int:
        """Return the size of `LayerPlan.allocate_saved` per input row and direction."""

    @abstractmethod
    def run_elementwise(
        self, graph: ActivationGraph, x: Tensor, parameter: Tensor | None, grad_output: Tensor | None = None, /
    ) -> tuple[Tensor, Tensor | None]:
        """Return `(result, None)` for an activation, or the gradients of `x` and `parameter` given `grad_output`."""

    @abstractmethod
    def trace_layer(self, gate: nn.Module, candidate: nn.Module, batch_size: int, hidden_size: int, /) -> LayerTrace:
        """Call `trace_activations`, and raise `NotFusableError` unless the kernels can take their parameters."""

    def convert_parameters(self, parameters: Sequence[Tensor], x: Tensor) -> Sequence[Tensor]:
        """Convert the activations' `parameters` to operands for the input `x`. Dynamo must be able to trace this."""
        return parameters

    def find_unsupported_reason(self, call: LayerCall) -> str | None:
        if call.projection_weights:
            return "the fused kernels do not support proj_size"
        return self.find_unsupported_tensor_reason((call.input, *call.weights, *call.states))

    def make_runner(self, call: LayerCall) -> LayerRunner:
        trace = self.trace_layer(call.gate, call.candidate, call.layout.batch_size, call.hidden_size)
        return partial(self._run_traced, *trace)

    def _run_traced(self, graphs: LayerGraphs, parameters: Sequence[Tensor], call: LayerCall) -> LayerResult:
        cell, gate, candidate, layout, hidden_size, x, states, weights, dropout_mask, _ = call
        program_key = (cell, *graphs, dropout_mask is not None)
        plan_key = (x.shape, layout.batch_first, hidden_size, len(weights), self.get_plan_key(x))
        # A plan for a packed sequence depends on the values of `batch_sizes`, so it is not cached.
        entry = get_plan_lookup(*program_key)(*plan_key) if layout.batch_sizes is None else CacheEntry()
        if (layer := entry.value) is None:
            unpadded = layout._replace(lengths=None, mask=None)
            spec = LayerSpec(trace_program(*program_key), unpadded, x, hidden_size, call.direction_count)
            layer = entry.value = PlannedLayer(self.make_plan(spec, torch.get_num_threads()), cell, unpadded, graphs)
        if layout.has_padding:
            # Double backward reads the layout again, and the caller may have overwritten its tensors by then.
            saved_layout = layout.clone_tensors() if torch.is_grad_enabled() else layout
            layer = PlannedLayer(layer.plan.with_layout(layout), cell, saved_layout, graphs)
        parameters = parameters and self.convert_parameters(parameters, x)
        output, *final_states = run_plan(layer, gate, candidate, (x, dropout_mask, *states, *parameters, *weights))
        return output, final_states


def run_plan(layer: PlannedLayer, gate: nn.Module, candidate: nn.Module, operands: Tensors) -> Sequence[Tensor]:
    """Return the output and the final states of `layer.plan`, through autograd if an operand requires a gradient."""
    if torch.is_grad_enabled():
        for operand in operands:
            if operand is not None and operand.requires_grad:
                return _apply_fused_layer((layer, gate, candidate), *operands)  # type: ignore[no-any-return]
    return layer.plan.forward(operands)


class _FusedLayer(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, modules: tuple[PlannedLayer, nn.Module, nn.Module], *operands: Tensor) -> tuple[Tensor, ...]:
        plan = modules[0].plan
        saved = plan.allocate_saved()
        results = plan.forward(operands, saved)
        ctx.save_for_backward(saved, *operands)
        ctx.set_materialize_grads(False)
        ctx.modules = modules
        return tuple(results)

    @staticmethod
    def backward(ctx: Any, *grad_outputs: Tensor | None) -> tuple[Tensor | None, ...]:
        saved, *operands = ctx.saved_tensors
        needs_grad = ctx.needs_input_grad[1:]
        if needs_unfused_backward(grad_outputs):
            forward = partial(_repeat_forward, *ctx.modules)
            return None, *compute_unfused_gradients(forward, operands, needs_grad, grad_outputs)
        return None, *ctx.modules[0].plan.backward(operands, saved, grad_outputs, needs_grad)


_apply_fused_layer = _FusedLayer.apply


def _repeat_forward(
    layer: PlannedLayer, gate: nn.Module, candidate: nn.Module, operands: Sequence[Any]
) -> list[Tensor]:
    """Compute the results of `layer.plan.forward(operands)` on the reference back end."""
    plan, cell, layout, graphs = layer
    spec, hidden_size = plan.spec, plan.spec.hidden_size
    if not find_active_mode():
        current_graphs, _ = trace_activations(gate, candidate, layout.batch_size, hidden_size)
        for original, current in zip(graphs, current_graphs, strict=True):
            if (current.result, current.gradient) != (original.result, original.gradient):
                raise NotFusableError(
                    "an activation has changed since the forward pass, which double backward must repeat"
                )
    gate_parameter_count = len(graphs[0].parameters)
    states, parameters, weights = (operands[i] for i in (spec.state_slice, spec.parameter_slice, spec.weight_slice))
    gate = ReparametrizedActivation(gate, parameters[:gate_parameter_count])
    candidate = ReparametrizedActivation(candidate, parameters[gate_parameter_count:])
    output, final_states = run_reference(
        LayerCall(cell, gate, candidate, layout, hidden_size, operands[0], states, weights, dropout_mask=operands[1])
    )
    return [output, *final_states]
