"""The fused layer as `torch.library` ops, through which `torch.compile` puts it in a graph.

An op's arguments cannot be Python objects, so layers and programs are registered here and passed by index. Compiled
graphs hold these indices, so an entry is never removed.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from gatewise.cells import Cell
from gatewise.exceptions import NotFusableError
from gatewise.kernels.backends.fused import FusedBackend, LayerPlan
from gatewise.kernels.backends.layout import SequenceLayout
from gatewise.kernels.backends.operands import LayerSpec
from gatewise.kernels.ir.stages import StepProgram
from gatewise.kernels.tracing.activation import trace_activations
from gatewise.kernels.tracing.step import trace_program

# `operands` omits the operands that are None, for which `is_present` is False.
_LAYER_ARGUMENTS = (
    "int[] config, SymInt batch_size, SymInt step_count, Tensor? lengths, Tensor? mask, Tensor? batch_sizes, "
    "bool[] is_present, Tensor[] operands"
)
torch.library.define("gatewise::layer", f"({_LAYER_ARGUMENTS}) -> Tensor[]")
torch.library.define(
    "gatewise::layer_backward",
    f"({_LAYER_ARGUMENTS}, bool[] needs_grad, Tensor[] saved, Tensor[] grad_outputs) -> Tensor[]",
)


class LayerOpConfig(NamedTuple):
    """The `config` argument of the ops. `saved_float_count` is per row and direction, and is 0 for inference."""

    layer_index: int
    state_count: int
    direction_count: int
    hidden_size: int
    saved_float_count: int
    batch_first: int


@dataclass(frozen=True)
class CompiledLayer:
    """The objects from which the ops trace and plan a layer at run time."""

    backend: FusedBackend
    cell: Cell
    gate: nn.Module
    candidate: nn.Module
    has_dropout: bool


_layers: list[CompiledLayer] = []
_programs: list[StepProgram] = []


def _register_item[Item](item: Item, registry: list[Item]) -> int:
    if item not in registry:
        registry.append(item)
    return registry.index(item)


def register_layer(layer: CompiledLayer) -> int:
    """Return the index by which a graph refers to `layer`."""
    return _register_item(layer, _layers)


def _make_plan(
    program: StepProgram, thread_count: int, config: LayerOpConfig, batch_size: int, step_count: int, *args: Any
) -> tuple[LayerPlan, list[Any]]:
    """Return the plan for the ops' shared arguments, and its operands with None restored."""
    *layout_tensors, is_present, operands = args
    layout = SequenceLayout(batch_size, step_count, bool(config.batch_first), *layout_tensors)
    spec = LayerSpec(program, layout, operands[0], config.hidden_size, config.direction_count)
    plan, remaining = _layers[config.layer_index].backend.make_plan(spec, thread_count), iter(operands)
    return plan, [next(remaining) if flag else None for flag in is_present]


@torch.library.impl("gatewise::layer", ("cpu", "cuda"))
def _run_layer_op(config_values: list[int], batch_size: int, *args: Any) -> list[Tensor]:
    """Return the output, the final states, the saved values, and a key from which backward makes the same plan."""
    config = LayerOpConfig(*config_values)
    layer = _layers[config.layer_index]
    # Dynamo drops its guard on a float that has changed once, so the activations are traced here too.
    graphs, _ = trace_activations(layer.gate, layer.candidate, batch_size, config.hidden_size)
    program = trace_program(layer.cell, *graphs, layer.has_dropout)
    if config.saved_float_count not in (0, layer.backend.count_saved_floats(program, config.hidden_size)):
        raise NotFusableError("an activation has changed its form since it was compiled; call torch.compiler.reset()")
    thread_count = torch.get_num_threads()
    plan, operands = _make_plan(program, thread_count, config, batch_size, *args)
    saved = plan.allocate_saved() if config.saved_float_count else None
    plan_key = torch.tensor([_register_item(program, _programs), thread_count], device="cpu")
    results = plan.forward(operands, saved)
    return [*results, operands[0].new_empty(0, dtype=torch.float32) if saved is None else saved, plan_key]


@torch.library.register_fake("gatewise::layer")  # type: ignore[untyped-decorator]
def _make_fake_results(config_values: list[int], batch_size: int, *args: Any) -> list[Tensor]:
    (_, state_count, direction_count, hidden_size, saved_float_count, _), x = config_values, args[-1][0]
    return [
        x.new_empty(*x.shape[:-1], direction_count * hidden_size),
        *[x.new_empty(direction_count, batch_size, hidden_size) for _ in range(state_count)],
        x.new_empty(direction_count * (x.numel() // x.shape[-1]) * saved_float_count, dtype=torch.float32),
        x.new_empty(2, dtype=torch.int64, device="cpu"),
    ]


@torch.library.impl("gatewise::layer_backward", ("cpu", "cuda"))
def _run_backward_op(config_values: list[int], *args: Any) -> list[Tensor]:
    *layer_args, needs_grad, (saved, plan_key), grad_outputs = args
    program_index, thread_count = plan_key.tolist()
    plan, operands = _make_plan(_programs[program_index], thread_count, LayerOpConfig(*config_values), *layer_args)
    remaining = iter(needs_grad)
    gradients = plan.backward(operands, saved, grad_outputs, [x is not None and next(remaining) for x in operands])
    # An op's results must not share memory, so a slice of a larger buffer is copied.
    return [
        gradient if gradient.untyped_storage().nbytes() == gradient.nbytes else gradient.clone()
        for gradient in gradients
        if gradient is not None
    ]


@torch.library.register_fake("gatewise::layer_backward")  # type: ignore[untyped-decorator]
def _make_fake_gradients(*args: Any) -> list[Tensor]:
    *_, operands, needs_grad, _, _ = args
    return [x.new_empty(x.shape) for x, is_needed in zip(operands, needs_grad, strict=True) if is_needed]


def _save_context(ctx: Any, inputs: Sequence[Any], output: list[Tensor]) -> None:
    ctx.config, ctx.batch_size, ctx.step_count, *layout_tensors, ctx.is_present, operands = inputs
    ctx.needs_grad = [operand.requires_grad for operand in operands]
    ctx.save_for_backward(*layout_tensors, *output[-2:], *operands)


def _compute_gradients(ctx: Any, grad_outputs: list[Tensor]) -> tuple[Any, ...]:
    lengths, mask, batch_sizes, saved, plan_key, *operands = ctx.saved_tensors
    args = (ctx.config, ctx.batch_size, ctx.step_count, lengths, mask, batch_sizes, ctx.is_present, operands)
    gradients = iter(torch.ops.gatewise.layer_backward(*args, ctx.needs_grad, [saved, plan_key], grad_outputs[:-2]))
    return *[None] * (len(args) - 1), [next(gradients) if is_needed else None for is_needed in ctx.needs_grad]


torch.library.register_autograd("gatewise::layer", _compute_gradients, setup_context=_save_context)
