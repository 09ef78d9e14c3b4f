"""One step of each cell, written as efficient user code.

These are deliberately independent of the library's cells, so that each validates the other. They call only `ArrayOps`,
so the PyTorch loop and the JAX scan run the same code.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

Array = Any  # A torch tensor or a JAX array.
State = tuple[Array, ...]


class ArrayOps(NamedTuple):
    """The functions of an array library that the equations use."""

    sigmoid: Callable[[Array], Array]
    tanh: Callable[[Array], Array]
    elu: Callable[[Array], Array]
    split: Callable[[Array, int], Sequence[Array]]
    """Splits the last axis into equal parts."""
    concatenate: Callable[[Sequence[Array]], Array]


class RecurrentWeights(NamedTuple):
    """The weights that are used inside the loop."""

    matrices: Sequence[Array]
    """One per recurrent product, of shape ``(hidden_size, gates * hidden_size)``."""
    inner_bias: Array
    """The bias of the one gate that cannot be hoisted out of the loop, or None."""


StepFunction = Callable[[ArrayOps, RecurrentWeights, Array, State], State]
"""Takes the step's input projection, with the biases added, and the state. Returns the next state."""

BiasFunction = Callable[[ArrayOps, Array, Array], tuple[Array, Array]]
"""Takes the input bias and the hidden bias. Returns the hoisted bias and `RecurrentWeights.inner_bias`."""


def hoist_all_biases(ops: ArrayOps, input_bias: Array, hidden_bias: Array) -> tuple[Array, None]:
    return input_bias + hidden_bias, None


def hoist_gru_biases(ops: ArrayOps, input_bias: Array, hidden_bias: Array) -> tuple[Array, Array]:
    reset, update, candidate = ops.split(hidden_bias, 3)
    return input_bias + ops.concatenate([reset, update, 0 * candidate]), candidate


def hoist_mop_gru_biases(ops: ArrayOps, input_bias: Array, hidden_bias: Array) -> tuple[Array, Array]:
    reset, update, candidate = ops.split(input_bias + hidden_bias, 3)
    return ops.concatenate([reset, 0 * update, candidate]), update


def compute_gru_step(ops: ArrayOps, weights: RecurrentWeights, projected: Array, state: State, power: int = 1) -> State:
    (hidden,) = state
    input_reset, input_update, input_candidate = ops.split(projected, 3)
    hidden_reset, hidden_update, hidden_candidate = ops.split(hidden @ weights.matrices[0], 3)
    reset_gate = _apply_gate(ops, input_reset + hidden_reset, power)
    update_gate = _apply_gate(ops, input_update + hidden_update, power)
    candidate = ops.tanh(input_candidate + reset_gate * (hidden_candidate + weights.inner_bias))
    return (candidate + update_gate * (hidden - candidate),)


def compute_sst_gru_step(ops: ArrayOps, weights: RecurrentWeights, projected: Array, state: State) -> State:
    (hidden,) = state
    input_reset, input_update, input_candidate = ops.split(projected, 3)
    hidden_reset, hidden_update = ops.split(hidden @ weights.matrices[0], 2)
    reset_gate = _apply_gate(ops, input_reset + hidden_reset, power=2)
    update_gate = _apply_gate(ops, input_update + hidden_update, power=2)
    candidate = ops.tanh(input_candidate + (reset_gate * hidden) @ weights.matrices[1])
    return (hidden + update_gate * (candidate - hidden),)


def compute_mop_gru_step(ops: ArrayOps, weights: RecurrentWeights, projected: Array, state: State) -> State:
    (hidden,) = state
    input_reset, input_update, input_candidate = ops.split(projected, 3)
    hidden_reset, hidden_update = ops.split(hidden @ weights.matrices[0], 2)
    reset_gate = ops.sigmoid(input_reset + hidden_reset)
    update_gate = ops.sigmoid((input_update + hidden_update) * reset_gate + weights.inner_bias)
    candidate = ops.elu(input_candidate + (reset_gate * hidden) @ weights.matrices[1])
    return (hidden + update_gate * (candidate - hidden),)


def compute_lstm_step(ops: ArrayOps, weights: RecurrentWeights, projected: Array, state: State) -> State:
    hidden, cell_state = state
    input_gate, forget_gate, candidate, output_gate = ops.split(projected + hidden @ weights.matrices[0], 4)
    cell_state = ops.sigmoid(forget_gate) * cell_state + ops.sigmoid(input_gate) * ops.tanh(candidate)
    return ops.sigmoid(output_gate) * ops.tanh(cell_state), cell_state


def _apply_gate(ops: ArrayOps, x: Array, power: int) -> Array:
    return ops.sigmoid(x) if power == 1 else ops.sigmoid(x) ** power
