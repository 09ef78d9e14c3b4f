"""One time step of each cell, in plain torch.

A cell alternates element-wise operations with matrix products, which it requests through `Step.recurrent_product`.
The reference back end calls a cell in a loop. The fused back ends trace it once and generate code from the trace.

Pickled models refer to the cell classes by module and name, and store their dataclass fields. Do not rename those.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import ClassVar, Literal, NamedTuple, Protocol, get_args

from torch import Tensor

from gatewise._utils.validation import check_choice

Activation = Callable[[Tensor], Tensor]
Reset = Literal["after", "before"]
Update = Literal["keep", "write"]


class Step(NamedTuple):
    """The inputs of one time step. Each sequence has one entry per gate, in the order of torch's weight rows.

    Attributes:
        input_projections: ``W x`` without bias, each of shape `(batch_size, hidden_size)`.
        input_bias: The biases of ``W x``, each of shape `(hidden_size,)`.
        hidden_bias: The biases of ``U h``, each of shape `(hidden_size,)`.
        recurrent_product: Maps `(source, gate_indices)` to ``U source`` for each of those gates, without bias.
        gate: The activation of the gates.
        candidate: The activation of the candidate state.
    """

    input_projections: Sequence[Tensor]
    input_bias: Sequence[Tensor]
    hidden_bias: Sequence[Tensor]
    recurrent_product: Callable[[Tensor, range], Sequence[Tensor]]
    gate: Activation
    candidate: Activation

    def sum_biases(self, gate_index: int) -> Tensor:
        """Return the sum of the input bias and the hidden bias of one gate."""
        return self.input_bias[gate_index] + self.hidden_bias[gate_index]

    def compute_preactivation(self, gate_index: int, recurrent: Tensor) -> Tensor:
        """Return ``W x + b + recurrent`` for one gate, where `recurrent` is that gate's recurrent product."""
        return self.input_projections[gate_index] + self.sum_biases(gate_index) + recurrent


class Cell(Protocol):
    """A hashable function from a `Step` and the previous states to the new states. The first state is the output.

    Attributes:
        gate_count: The number of blocks of `hidden_size` rows in each weight matrix.
        state_count: The number of state tensors, each of shape `(batch_size, hidden_size)`.
    """

    gate_count: ClassVar[int]
    state_count: ClassVar[int]

    @property
    def constructor_args(self) -> tuple[str, ...]:
        """The arguments from which the cell's class creates an equal cell."""

    def __hash__(self) -> int: ...

    def __call__(self, step: Step, *states: Tensor) -> tuple[Tensor, ...]: ...


_RESET, _UPDATE, _CANDIDATE = range(3)


def _interpolate_states(start: Tensor, end: Tensor, weight: Tensor) -> Tensor:
    return start + weight * (end - start)


def _compute_reset_candidate(step: Step, hidden: Tensor, reset_gate: Tensor) -> Tensor:
    """Compute a GRU's candidate with `reset_gate` applied before the recurrent product."""
    (recurrent,) = step.recurrent_product(reset_gate * hidden, range(_CANDIDATE, _CANDIDATE + 1))
    return step.candidate(step.compute_preactivation(_CANDIDATE, recurrent))


@dataclass(frozen=True)
class GRU:
    """The gated recurrent unit. The defaults match torch. The SST paper's diagram is `("before", "write")`.

    Attributes:
        reset: Whether the reset gate is applied after or before the candidate's recurrent product.
        update: Whether the update gate weights the previous state (`"keep"`) or the candidate (`"write"`).
    """

    reset: Reset = "after"
    update: Update = "keep"
    gate_count: ClassVar[int] = 3
    state_count: ClassVar[int] = 1

    @property
    def constructor_args(self) -> tuple[str, ...]:
        return self.reset, self.update

    def __post_init__(self) -> None:
        check_choice("reset", self.reset, *get_args(Reset))
        check_choice("update", self.update, *get_args(Update))

    def __call__(self, step: Step, *states: Tensor) -> tuple[Tensor, ...]:
        (hidden,) = states
        recurrent = step.recurrent_product(hidden, range(self.gate_count if self.reset == "after" else _CANDIDATE))
        reset_gate = step.gate(step.compute_preactivation(_RESET, recurrent[_RESET]))
        update_gate = step.gate(step.compute_preactivation(_UPDATE, recurrent[_UPDATE]))
        if self.reset == "after":
            hidden_term = reset_gate * (recurrent[_CANDIDATE] + step.hidden_bias[_CANDIDATE])
            candidate = step.candidate(step.input_projections[_CANDIDATE] + step.input_bias[_CANDIDATE] + hidden_term)
        else:
            candidate = _compute_reset_candidate(step, hidden, reset_gate)
        if self.update == "keep":
            return (_interpolate_states(candidate, hidden, update_gate),)
        return (_interpolate_states(hidden, candidate, update_gate),)


@dataclass(frozen=True)
class MOPGRU:
    """The GRU of Subramanian et al. (2022), whose reset gate also scales the update gate's products."""

    constructor_args: ClassVar[tuple[str, ...]] = ()
    gate_count: ClassVar[int] = 3
    state_count: ClassVar[int] = 1

    def __call__(self, step: Step, *states: Tensor) -> tuple[Tensor, ...]:
        (hidden,) = states
        recurrent = step.recurrent_product(hidden, range(_CANDIDATE))
        reset_gate = step.gate(step.compute_preactivation(_RESET, recurrent[_RESET]))
        scaled_products = (step.input_projections[_UPDATE] + recurrent[_UPDATE]) * reset_gate
        update_gate = step.gate(scaled_products + step.sum_biases(_UPDATE))
        return (_interpolate_states(hidden, _compute_reset_candidate(step, hidden, reset_gate), update_gate),)


@dataclass(frozen=True)
class LSTM:
    """The long short-term memory cell. `Step.candidate` replaces both uses of tanh in torch's cell."""

    constructor_args: ClassVar[tuple[str, ...]] = ()
    gate_count: ClassVar[int] = 4
    state_count: ClassVar[int] = 2

    def __call__(self, step: Step, *states: Tensor) -> tuple[Tensor, ...]:
        hidden, cell_state = states
        recurrent = step.recurrent_product(hidden, range(self.gate_count))
        input_gate, forget_gate, candidate, output_gate = (
            step.compute_preactivation(index, recurrent[index]) for index in range(self.gate_count)
        )
        cell_state = step.gate(forget_gate) * cell_state + step.gate(input_gate) * step.candidate(candidate)
        # The activation may modify its argument in place, and `cell_state` is also returned.
        return step.gate(output_gate) * step.candidate(cell_state.clone()), cell_state
