"""Single-step cells for a user-written loop. They run on the layers' kernels, as sequences of length 1."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.fx import Proxy

from gatewise import cells
from gatewise.cells import Activation, Cell, Reset, Update
from gatewise.kernels.backends.call import LayerCall
from gatewise.kernels.backends.layout import SequenceLayout
from gatewise.kernels.dispatch import BackendName, explain_layer, run_layer
from gatewise.nn.base import LayerRunner, RecurrentBase, pack_hx
from gatewise.nn.inputs import check_input, check_states


class RecurrentCellBase(RecurrentBase):
    """The base class of `GRUCell` and `LSTMCell`."""

    def __init__(
        self,
        cell: Cell,
        input_size: int,
        hidden_size: int,
        bias: bool,
        device: Any,
        dtype: torch.dtype | None,
        gate: str | Activation,
        candidate: str | Activation,
        backend: BackendName,
    ) -> None:
        super().__init__(cell, input_size, hidden_size, bias, backend)
        self._names = self._add_weights("", self.input_size, self.hidden_size, device, dtype)
        if not bias:
            self.register_parameter("bias_ih", None)
            self.register_parameter("bias_hh", None)
        self.reset_parameters()
        self.gate, self.candidate = gate, candidate  # type: ignore[assignment]

    def forward(self, input: Tensor, hx: Any = None) -> Any:
        """Compute one step.

        Args:
            input: Shape `(batch, input_size)` or `(input_size,)`.
            hx: The previous state, shape `(batch, hidden_size)` or `(hidden_size,)`, or None for zeros. An LSTM
                takes a pair `(h, c)`.

        Returns:
            The next state, in the form of `hx`.
        """
        # The results are copies: truncated backpropagation often detaches in place, which a view does not allow.
        states = self._get_cached_call_states(input, hx)
        results = states and self._run_cached_layer(0, self._names, False, input[None], _add_leading_axis(states))
        if results:
            return pack_hx([torch.squeeze_copy(final, 0) for final in results[1:]])
        if isinstance(input, Proxy):
            return self._create_fx_node(input, hx)
        return self.run_with_backend(run_layer, input, hx)

    def run_with_backend(self, run: LayerRunner, input: Tensor, hx: Any = None) -> Any:
        """Compute `forward(input, hx)` with `run` instead of the dispatcher. Probes use this to record the step."""
        _, finals = run(self._make_call(input, hx), self.backend)
        return pack_hx([final.reshape(*input.shape[:-1], self.hidden_size).clone() for final in finals])

    def explain_backend(self, input: Tensor, hx: Any = None) -> str:
        """Return the back end that would run `forward(input, hx)`, and the reason."""
        return explain_layer(self._make_call(input, hx), self.backend)

    def _make_call(self, x: Tensor, hx: Any) -> LayerCall:
        weights, count = self._get_weights(self._names), self.cell.state_count
        check_input(x, (1, 2), self.input_size, weights[0])
        shapes = [(*x.shape[:-1], self.hidden_size)] * count
        states: Sequence[Tensor | None] = [None] * count if hx is None else check_states(hx, shapes, weights[0])
        if x.dim() == 1:
            x, states = x[None], _add_leading_axis(states)
        step, layout = x[None].to(weights[0].dtype), SequenceLayout(x.shape[0], 1, False)
        (gate, candidate), states = self._get_activations(0), _add_leading_axis(states)
        return LayerCall(self.cell, gate, candidate, layout, self.hidden_size, step, states, weights)

    def extra_repr(self) -> str:
        return self._format_arguments(bias=True, backend="auto")


def _add_leading_axis(states: Sequence[Tensor | None]) -> list[Tensor | None]:
    return [state if state is None else state.unsqueeze(0) for state in states]


class GRUCell(RecurrentCellBase):
    """One step of `GRU`, with the arguments and parameters of `torch.nn.GRUCell` and the keywords of `GRU`.

    Examples:
        >>> GRUCell(9, 64, gate="squared_sigmoid")(torch.randn(4, 9)).shape
        torch.Size([4, 64])
    """

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        bias: bool = True,
        device: Any = None,
        dtype: torch.dtype | None = None,
        *,
        gate: str | Activation = "sigmoid",
        candidate: str | Activation = "tanh",
        reset: Reset = "after",
        update: Update = "keep",
        backend: BackendName = "auto",
    ) -> None:
        cell = cells.GRU(reset, update)
        super().__init__(cell, input_size, hidden_size, bias, device, dtype, gate, candidate, backend)


class LSTMCell(RecurrentCellBase):
    """One step of `LSTM`, with the arguments and parameters of `torch.nn.LSTMCell` and the keywords of `LSTM`.

    Examples:
        >>> hidden_state, cell_state = LSTMCell(9, 64)(torch.randn(4, 9))
    """

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        bias: bool = True,
        device: Any = None,
        dtype: torch.dtype | None = None,
        *,
        gate: str | Activation = "sigmoid",
        candidate: str | Activation = "tanh",
        backend: BackendName = "auto",
    ) -> None:
        super().__init__(cells.LSTM(), input_size, hidden_size, bias, device, dtype, gate, candidate, backend)
