"""The reference back end, which calls the cell in a loop. It supports any activation, dtype and device."""

import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from functools import partial

import torch
from torch import Tensor
from torch.nn.functional import linear

from gatewise._utils.torch_internals import get_scan
from gatewise.cells import Activation, Step
from gatewise.kernels.backends.base import LayerRunner
from gatewise.kernels.backends.call import LayerCall, LayerResult
from gatewise.kernels.backends.common import ignore_warning

StepFunction = Callable[[Sequence[Tensor], Sequence[Tensor]], tuple[list[Tensor], Tensor]]
"""Maps the states and one step of each input sequence to the new states and the output."""
TimeLoop = Callable[[StepFunction, list[Tensor], list[Tensor]], tuple[list[Tensor], Tensor]]
"""Maps a step function, the initial states and time-major input sequences to the final states and the outputs."""


class _ActivationFusion(threading.local):
    is_disabled = False


activation_fusion = _ActivationFusion()


@contextmanager
def disable_fused_activations() -> Iterator[None]:
    """Run activations as torch ops in this thread. The reference must not use the kernels that it is compared with."""
    was_disabled, activation_fusion.is_disabled = activation_fusion.is_disabled, True
    try:
        yield
    finally:
        activation_fusion.is_disabled = was_disabled


def run_python_loop(step: StepFunction, states: list[Tensor], sequences: list[Tensor]) -> tuple[list[Tensor], Tensor]:
    """The `TimeLoop` that calls `step` once per time step."""
    outputs = []
    with nullcontext() if torch.compiler.is_compiling() else disable_fused_activations():
        for step_inputs in zip(*(sequence.unbind() for sequence in sequences), strict=True):
            states, output = step(states, step_inputs)
            outputs.append(output)
    return states, torch.stack(outputs)


def run_scan_loop(step: StepFunction, states: list[Tensor], sequences: list[Tensor]) -> tuple[list[Tensor], Tensor]:
    """The `TimeLoop` that is a single op, so that an exported graph does not fix the number of steps."""

    def run_step_without_aliases(
        states: Sequence[Tensor], step_inputs: Sequence[Tensor]
    ) -> tuple[list[Tensor], Tensor]:
        states, output = step(states, step_inputs)
        return states, output.clone()

    scan = get_scan() or _run_while_loop
    # Torch warns when `scan` compiles its backward pass, and a user cannot act on that.
    with nullcontext() if torch.compiler.is_dynamo_compiling() else ignore_warning("torch.compile is ignored"):
        # The initial states may be views of one tensor, and the inputs of a loop op must not alias each other.
        final_states, outputs = scan(run_step_without_aliases, [state.clone() for state in states], sequences)
    return final_states, outputs


def _run_while_loop(step: StepFunction, states: list[Tensor], sequences: list[Tensor]) -> tuple[list[Tensor], Tensor]:
    """Compute a scan with the public `torch.while_loop`, at the cost of a copy of the outputs at every step."""

    def has_next_step(index: Tensor, outputs: Tensor, *_: Tensor) -> Tensor:
        return index < outputs.shape[0]

    def run_step(index: Tensor, outputs: Tensor, *states: Tensor) -> tuple[Tensor, ...]:
        new_states, output = step(states, [sequence.index_select(0, index[None])[0] for sequence in sequences])
        return index + 1, outputs.index_put((index[None],), output[None]), *new_states

    index = torch.zeros((), dtype=torch.int64, device=states[0].device)
    outputs = states[0].new_zeros(sequences[0].shape[0], *states[0].shape)
    _, outputs, *final_states = torch.while_loop(has_next_step, run_step, (index, outputs, *states))
    return final_states, outputs


def run_reference(call: LayerCall, loop: TimeLoop = run_python_loop) -> LayerResult:
    """Run a layer in plain torch.

    Args:
        call: The layer's arguments.
        loop: Called once per direction. Its input sequences are the input projections, shape
            `(step_count, batch_size, gate_count * hidden_size)`, and for a ragged layout the mask of valid steps,
            shape `(step_count, batch_size, 1)`.

    Returns:
        The output and the final states.
    """
    valid_mask = call.layout.make_valid_mask(call.input.device)
    x, initial_states = call.layout.to_time_major(call.input, valid_mask), call.make_initial_states()
    outputs, final_states = [], []
    for direction in range(call.direction_count):
        sequences = [linear(x, call.get_weights(direction)[0])]
        sequences += [] if valid_mask is None else [valid_mask[..., None]]
        sequences = [sequence.flip(0) for sequence in sequences] if direction else sequences
        step = _make_step_function(call, direction)
        states, output = loop(step, [state[direction] for state in initial_states], sequences)
        outputs.append(output.flip(0) if direction else output)
        final_states.append(states)
    output = call.layout.from_time_major(outputs[0] if len(outputs) == 1 else torch.cat(outputs, dim=-1), valid_mask)
    return output, [torch.stack(states) for states in zip(*final_states, strict=True)]


def _make_step_function(call: LayerCall, direction: int) -> StepFunction:
    _, weight_hh, *biases = call.get_weights(direction)
    hidden_size, gate_count = call.hidden_size, call.cell.gate_count
    bias_ih, bias_hh = (weight_hh.new_zeros(gate_count * hidden_size) if bias is None else bias for bias in biases)
    dropout_mask = None if call.dropout_mask is None else call.dropout_mask[direction]

    def compute_product(source: Tensor, gate_indices: range) -> Sequence[Tensor]:
        start, stop = gate_indices.start * hidden_size, gate_indices.stop * hidden_size
        weight = weight_hh if len(gate_indices) == gate_count else weight_hh[start:stop]
        source = source if dropout_mask is None else source * dropout_mask
        return linear(source, weight).chunk(len(gate_indices), dim=-1)

    def run_step(states: Sequence[Tensor], step_inputs: Sequence[Tensor]) -> tuple[list[Tensor], Tensor]:
        projections, input_bias, hidden_bias = (x.chunk(gate_count, dim=-1) for x in (step_inputs[0], bias_ih, bias_hh))
        is_valid = step_inputs[1] if len(step_inputs) > 1 else None
        gate, candidate = (_mask_padding(activation, is_valid) for activation in (call.gate, call.candidate))
        step = Step(projections, input_bias, hidden_bias, compute_product, gate, candidate)
        hidden, *others = call.cell(step, *states)
        if call.projection_weights:
            hidden = linear(hidden, call.projection_weights[direction])
        if is_valid is None:
            return [hidden, *others], hidden
        new_states = [torch.where(is_valid, new, old) for new, old in zip((hidden, *others), states, strict=True)]
        return new_states, torch.where(is_valid, hidden, 0)

    return run_step


def _mask_padding(activation: Activation, is_valid: Tensor | None) -> Activation:
    """Evaluate `activation` at 1 in padded rows, where an infinite derivative would turn a zero gradient into NaN."""
    return activation if is_valid is None else lambda x: activation(torch.where(is_valid, x, 1))


class ReferenceBackend:
    """The `Backend` that calls `run_reference` with `loop`."""

    name = "reference"

    def __init__(self, loop: TimeLoop) -> None:
        self._loop = loop

    def find_unsupported_reason(self, call: LayerCall) -> str | None:
        return None

    def make_runner(self, call: LayerCall) -> LayerRunner:
        return partial(run_reference, loop=self._loop)


REFERENCE_BACKEND = ReferenceBackend(run_python_loop)
SCAN_BACKEND = ReferenceBackend(run_scan_loop)
