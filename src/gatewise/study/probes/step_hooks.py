"""Hooks that run a model's recurrent layers on the reference back end, and report each time step.

The fused kernels and torch's own kernels expose neither gate values nor intermediate states.
"""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

from torch import Tensor, nn

from gatewise.cells import Activation, Step
from gatewise.kernels.backends.call import LayerCall, LayerResult
from gatewise.kernels.backends.reference import StepFunction, run_python_loop, run_reference
from gatewise.nn.base import RecurrentBase
from gatewise.nn.cells import RecurrentCellBase
from gatewise.nn.conversion import LAYER_REPLACEMENTS, make_meta_layer
from gatewise.nn.stack import RecurrentStack

RECURRENT_TYPES: tuple[type[nn.Module], ...] = (RecurrentStack, RecurrentCellBase, *LAYER_REPLACEMENTS)
# For each gate count, the names of the activation calls, in the order in which the cell makes them.
_GATE_NAMES = {3: ("reset", "update", "candidate"), 4: ("forget", "input", "candidate", "output", "memory")}


class ActivationCall(NamedTuple):
    """The input and output of one call of an activation."""

    function: Activation
    input: Tensor
    output: Tensor


class StepRecord(NamedTuple):
    """One time step of one direction of one layer.

    Attributes:
        layer: The name of the layer and direction.
        gates: The activation call of each gate, by name.
        states: The new states, each of shape `(batch_size, size)`.
        valid_mask: Which samples have this step, shape `(batch_size,)`, or None if all do.
        starts_sequence: Whether the previous state was the default zeros, and not the result of an earlier step.
    """

    layer: str
    gates: dict[str, ActivationCall]
    states: Sequence[Tensor]
    valid_mask: Tensor | None
    starts_sequence: bool


type StepCallback = Callable[[StepRecord], None]


def install_step_hooks(model: nn.Module, callback: StepCallback) -> int:
    """Permanently modify the recurrent layers of `model` to call `callback` at each step. Return their number."""
    layers = [(name, module) for name, module in model.named_modules() if isinstance(module, RECURRENT_TYPES)]
    for name, layer in layers:
        _replace_forward(layer, name or type(layer).__name__, callback)
    return len(layers)


def _replace_forward(layer: nn.Module, name: str, callback: StepCallback) -> None:
    base = next(layer_type for layer_type in RECURRENT_TYPES if isinstance(layer, layer_type))

    def forward(self: Any, input: Any, hx: Any = None, *, lengths: Any = None, mask: Any = None) -> Any:
        module: Any = self if isinstance(self, RecurrentBase) else _wrap_torch_layer(self, base)
        if not isinstance(module, RecurrentStack):
            return module.run_with_backend(partial(_run_layer, iter([name]), callback), input, hx)
        names = (
            name + f" layer {index}" * (module.num_layers > 1) + direction
            for index in range(module.num_layers)
            for direction in ("", " reverse")[: 1 + module.bidirectional]
        )
        return module.run_with_backend(partial(_run_layer, names, callback), input, hx, lengths, mask)

    # The new class directly precedes `base` in the method resolution order, so a subclass's `forward` still runs.
    hooked = type(base.__name__, (base,), {"forward": forward})
    layer.__class__ = hooked if type(layer) is base else type(type(layer).__name__, (type(layer), hooked), {})


def _wrap_torch_layer(layer: Any, base: type[nn.Module]) -> Any:
    """Return the equivalent gatewise layer, which shares the weight tensors of `layer`."""
    module: Any = make_meta_layer(LAYER_REPLACEMENTS[base], layer).train(layer.training)
    for name in dict(module.named_parameters(recurse=False)):
        delattr(module, name)  # A parametrized or pruned weight is not a `Parameter`, and cannot be assigned over one.
        setattr(module, name, getattr(layer, name))
    if isinstance(layer, nn.RNNBase):
        module.batch_first, module.dropout = layer.batch_first, layer.dropout
    return module


def _run_layer(names: Iterator[str], callback: StepCallback, call: LayerCall, _backend: str) -> LayerResult:
    activation_calls: list[ActivationCall] = []
    new_states: list[Tensor] = []

    def record_activation(function: Activation, x: Tensor) -> Tensor:
        output = function(x.clone())  # The function may work in place.
        activation_calls.append(ActivationCall(function, x, output))
        return output

    def record_cell(step: Step, *states: Tensor) -> tuple[Tensor, ...]:
        new_states[:] = call.cell(step, *states)
        return tuple(new_states)

    def run_loop(step: StepFunction, states: list[Tensor], sequences: list[Tensor]) -> tuple[list[Tensor], Tensor]:
        name, starts_sequence = next(names), call.states[0] is None

        def run_step(states: Sequence[Tensor], inputs: Sequence[Tensor]) -> tuple[list[Tensor], Tensor]:
            nonlocal starts_sequence
            result = step(states, inputs)
            gates = dict(zip(_GATE_NAMES[call.cell.gate_count], activation_calls, strict=True))
            valid_mask = inputs[1][:, 0] if len(inputs) > 1 else None
            callback(StepRecord(name, gates, tuple(new_states), valid_mask, starts_sequence))
            activation_calls.clear()
            starts_sequence = False
            return result

        return run_python_loop(run_step, states, sequences)

    vars(record_cell)["gate_count"] = call.cell.gate_count
    gate, candidate = partial(record_activation, call.gate), partial(record_activation, call.candidate)
    recorders: Any = {"cell": record_cell, "gate": gate, "candidate": candidate}
    return run_reference(call._replace(**recorders), run_loop)
