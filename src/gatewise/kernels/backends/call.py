"""The arguments and the result of one recurrent layer, in the form that every back end uses."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from torch import Tensor, nn

from gatewise.cells import Cell
from gatewise.kernels.backends.layout import SequenceLayout

_WEIGHTS_PER_DIRECTION = 4


class LayerCall(NamedTuple):
    """The validated arguments of one layer of a stack.

    Attributes:
        cell: The step function.
        gate: The activation of the gates.
        candidate: The activation of the candidate state.
        layout: The arrangement of the sequences in `input`.
        hidden_size: The number of units.
        input: Shape `(*layout.leading_shape, input_size)`.
        states: The initial states, each `(direction_count, batch_size, size)`, or None for zeros.
        weights: `weight_ih`, `weight_hh`, `bias_ih` and `bias_hh` for each direction. The biases may be None.
        dropout_mask: The recurrent dropout mask, already scaled, with the shape of the hidden state.
        projection_weights: `weight_hr` for each direction of an LSTM with `proj_size`, and otherwise empty.
    """

    cell: Cell
    gate: nn.Module
    candidate: nn.Module
    layout: SequenceLayout
    hidden_size: int
    input: Tensor
    states: Sequence[Tensor | None]
    weights: Sequence[Tensor | None]
    dropout_mask: Tensor | None = None
    projection_weights: Sequence[Tensor] = ()

    @property
    def direction_count(self) -> int:
        return len(self.weights) // _WEIGHTS_PER_DIRECTION

    def get_weights(self, direction: int) -> Sequence[Any]:
        """Return the four entries of `weights` for `direction`: 0 for forward, 1 for reverse."""
        return self.weights[direction * _WEIGHTS_PER_DIRECTION : (direction + 1) * _WEIGHTS_PER_DIRECTION]

    def make_initial_states(self) -> list[Tensor]:
        """Return `states`, with zeros in place of None."""
        output_size = self.projection_weights[0].shape[0] if self.projection_weights else self.hidden_size
        sizes = [output_size] + [self.hidden_size] * (len(self.states) - 1)
        return [
            self.input.new_zeros(self.direction_count, self.layout.batch_size, size) if state is None else state
            for state, size in zip(self.states, sizes, strict=True)
        ]


LayerResult = tuple[Tensor, Sequence[Tensor]]
"""The output, with the layout of the input, and the final states."""
