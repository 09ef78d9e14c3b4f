"""A stack of recurrent layers with the interface of `torch.nn.RNNBase`, for any cell."""

import warnings
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.fx import Proxy
from torch.nn.functional import dropout
from torch.nn.utils.rnn import PackedSequence

from gatewise._utils.validation import check_count, check_probability
from gatewise.cells import Activation, Cell
from gatewise.exceptions import GatewiseWarning, ParameterError
from gatewise.kernels.backends.call import LayerCall, LayerResult
from gatewise.kernels.backends.layout import SequenceLayout
from gatewise.kernels.dispatch import BackendName, explain_layer, run_layer
from gatewise.nn.base import LayerRunner, RecurrentBase, pack_hx
from gatewise.nn.inputs import Lengths, check_input, check_states, make_packed_layout, make_padded_layout


class RecurrentStack(RecurrentBase):
    """The base of `GRU`, `SSTGRU`, `MOPGRU` and `LSTM`."""

    def __init__(
        self,
        cell: Cell,
        input_size: int,
        hidden_size: int,
        num_layers: int,
        bias: bool,
        batch_first: bool,
        dropout: float,
        bidirectional: bool,
        proj_size: int,
        device: Any,
        dtype: torch.dtype | None,
        gate: str | Activation,
        candidate: str | Activation,
        recurrent_dropout: float,
        backend: BackendName,
    ) -> None:
        super().__init__(cell, input_size, hidden_size, bias, backend)
        check_count("num_layers", num_layers)
        check_count("proj_size", proj_size, minimum=0)
        check_probability("dropout", dropout)
        check_probability("recurrent_dropout", recurrent_dropout)
        if proj_size >= hidden_size:
            raise ParameterError(f"expected proj_size to be smaller than hidden_size={hidden_size}, got {proj_size}")
        if dropout and num_layers == 1:
            message = "dropout applies between stacked layers, so it has no effect with num_layers=1"
            warnings.warn(message, GatewiseWarning, stacklevel=3)
        self.num_layers, self.batch_first, self.bidirectional = int(num_layers), batch_first, bidirectional
        self.dropout, self.recurrent_dropout, self.proj_size = float(dropout), float(recurrent_dropout), int(proj_size)

        suffixes, width = ("", "_reverse") if bidirectional else ("",), self.proj_size or self.hidden_size
        self._layer_names: list[list[str | None]] = [[] for _ in range(num_layers)]
        self._projection_names: list[list[str]] = [[] for _ in range(num_layers)]
        for layer in range(num_layers):
            for suffix in (f"_l{layer}{suffix}" for suffix in suffixes):
                layer_input_size = width * len(suffixes) if layer else self.input_size
                self._layer_names[layer] += self._add_weights(suffix, layer_input_size, width, device, dtype)
                if proj_size:
                    self._projection_names[layer].append(f"weight_hr{suffix}")
                    self._add_weight(f"weight_hr{suffix}", (width, self.hidden_size), device, dtype)
        self.reset_parameters()
        self.gate, self.candidate = gate, candidate  # type: ignore[assignment]

    def forward(
        self,
        input: Tensor | PackedSequence,
        hx: Any = None,
        *,
        lengths: Lengths | None = None,
        mask: Tensor | None = None,
    ) -> tuple[Any, Any]:
        """Run the layers over a batch of sequences.

        A step that `lengths` or `mask` excludes costs no time, keeps the state and outputs zero, whatever its input.
        A sequence without a valid step returns its initial state.

        Args:
            input: Shape `(time, batch, input_size)`, or `(batch, time, input_size)` with `batch_first`, or
                `(time, input_size)` for one sequence; or a `PackedSequence`.
            hx: The initial state, shape `(num_layers * directions, batch, hidden_size)`, or None for zeros. An LSTM
                takes a pair `(h_0, c_0)`.
            lengths: The number of valid steps in each sequence, shape `(batch,)`.
            mask: True at each valid step, shape `input.shape[:-1]`. An alternative to `lengths` that allows gaps and
                leading padding.

        Returns:
            The last layer's output at every step, shaped like `input` with `directions * hidden_size` features, and
                the final state in the form of `hx`.
        """
        if lengths is None and mask is None and not (self.training and (self.dropout or self.recurrent_dropout)):
            result = None if self.proj_size else self._run_cached(input, hx)
            if result is not None:
                return result
        if isinstance(input, Proxy):
            return self._create_fx_node(input, hx, lengths=lengths, mask=mask)
        return self.run_with_backend(run_layer, input, hx, lengths, mask)

    def _run_cached(self, x: Any, hx: Any) -> tuple[Any, Any] | None:
        """Run on the plans of an earlier call. Returns None if the call needs validation and dispatch."""
        states = self._get_cached_call_states(x, hx)
        if states is None:
            return None
        if self.num_layers == 1:
            results = self._run_cached_layer(0, self._layer_names[0], self.batch_first, x, states)
            return None if results is None else (results[0], pack_hx(results[1:]))
        directions, finals = 2 if self.bidirectional else 1, []
        if hx is not None and any(state.shape[:1] != (self.num_layers * directions,) for state in states):
            return None
        for layer, names in enumerate(self._layer_names):
            results = self._run_cached_layer(
                layer, names, self.batch_first, x, _slice_layer_states(states, layer, directions)
            )
            if results is None:
                return None
            x, *final = results
            finals.append(final)
        return x, pack_hx(_concatenate_layer_states(finals))

    def explain_backend(
        self,
        input: Tensor | PackedSequence,
        hx: Any = None,
        *,
        lengths: Lengths | None = None,
        mask: Tensor | None = None,
    ) -> str:
        """Explain which back end would run `forward` with these arguments, without running it.

        Returns:
            The back end and the reason, as "fused: ...", "torch: ..." or "reference: ...". Stacked layers that
                differ get one line each.
        """
        explanations = []

        def record_explanation(call: LayerCall, backend: BackendName) -> LayerResult:
            explanations.append(explain_layer(call, backend))
            states = call.make_initial_states()
            return call.input.new_zeros(*call.input.shape[:-1], call.direction_count * states[0].shape[-1]), states

        with torch.random.fork_rng({weight.device for weight in self.parameters() if weight.is_cuda}):
            self.run_with_backend(record_explanation, input, hx, lengths, mask)
        return "\n".join(dict.fromkeys(explanations))

    def run_with_backend(
        self,
        run: LayerRunner,
        input: Tensor | PackedSequence,
        hx: Any = None,
        lengths: Lengths | None = None,
        mask: Tensor | None = None,
    ) -> tuple[Any, Any]:
        """Compute `forward` with `run` instead of the dispatcher for each layer. Probes use this to record steps."""
        weights = self._get_weights(self._layer_names[0])
        if isinstance(input, PackedSequence):
            if lengths is not None or mask is not None:
                raise ParameterError("expected no lengths or mask with a PackedSequence, which already has lengths")
            check_input(input.data, (2,), self.input_size, weights[0])
            layout = make_packed_layout(input)
            states = _reorder_states(
                self._check_initial_states(hx, (layout.batch_size,), weights[0]), input.sorted_indices
            )
            output, finals = self._run_layers(input.data, states, layout, weights, run)
            result: Any = input._replace(data=output)
            finals = _reorder_states(finals, input.unsorted_indices)
        else:
            check_input(input, (2, 3), self.input_size, weights[0])
            layout = make_padded_layout(input, self.batch_first, lengths, mask)
            if input.dim() == 3:
                states = self._check_initial_states(hx, (layout.batch_size,), weights[0])
                result, finals = self._run_layers(input, states, layout, weights, run)
            else:
                axis = 0 if self.batch_first else 1
                states = self._check_initial_states(hx, (), weights[0])
                states = [state if state is None else state.unsqueeze(1) for state in states]
                output, finals = self._run_layers(input.unsqueeze(axis), states, layout, weights, run)
                result, finals = output.squeeze(axis), [final.squeeze(1) for final in finals]
        return result, pack_hx(finals)

    def _check_initial_states(self, hx: Any, batch_shape: tuple[int, ...], weight: Tensor) -> Sequence[Any]:
        if hx is None:
            return (None,) * self.cell.state_count
        count = self.num_layers * (2 if self.bidirectional else 1)
        sizes = (self.proj_size or self.hidden_size, self.hidden_size)[: self.cell.state_count]
        return check_states(hx, [(count, *batch_shape, size) for size in sizes], weight)

    def _run_layers(
        self, x: Tensor, states: Sequence[Tensor | None], layout: SequenceLayout, weights: list[Any], run: LayerRunner
    ) -> LayerResult:
        if x.dtype != weights[0].dtype:
            x = x.to(weights[0].dtype)
        if self.num_layers == 1:
            return run(self._make_call(0, x, states, layout, weights), self.backend)
        finals, directions = [], 2 if self.bidirectional else 1
        for layer in range(self.num_layers):
            if layer:
                x, weights = self._apply_dropout(x, layout), self._get_weights(self._layer_names[layer])
            x, final = run(
                self._make_call(layer, x, _slice_layer_states(states, layer, directions), layout, weights), self.backend
            )
            finals.append(final)
        return x, _concatenate_layer_states(finals)

    def _apply_dropout(self, x: Tensor, layout: SequenceLayout) -> Tensor:
        if layout.batch_first and self.training and self.dropout:
            # Torch draws its mask in time-major order, and the same seed must give the same mask here.
            return x * dropout(x.new_ones(x.transpose(0, 1).shape), self.dropout).transpose(0, 1)
        return dropout(x, self.dropout, self.training)

    def _make_call(
        self, layer: int, x: Tensor, states: Sequence[Tensor | None], layout: SequenceLayout, weights: list[Any]
    ) -> LayerCall:
        mask = None
        if self.recurrent_dropout and self.training:
            shape = (2 if self.bidirectional else 1, layout.batch_size, self.proj_size or self.hidden_size)
            mask = dropout(x.new_ones(shape), self.recurrent_dropout)
        projections = self._get_weights(self._projection_names[layer]) if self.proj_size else ()
        gate, candidate = self._get_activations(layer)
        return LayerCall(self.cell, gate, candidate, layout, self.hidden_size, x, states, weights, mask, projections)

    @property
    def mode(self) -> str:
        """As on torch's layers: "LSTM" if the state is a pair, and "GRU" if not."""
        return "LSTM" if self.cell.state_count == 2 else "GRU"

    @property
    def all_weights(self) -> list[list[nn.Parameter]]:
        """The weights of each layer and direction, as torch lists them."""
        weights = self._get_weights(list(self._weight_shapes))
        size = len(weights) // (self.num_layers * (2 if self.bidirectional else 1))
        return [weights[start : start + size] for start in range(0, len(weights), size)]

    def flatten_parameters(self) -> None:
        """Do nothing. Torch's layers need contiguous weights for cuDNN, but these accept any memory layout."""

    def extra_repr(self) -> str:
        return self._format_arguments(
            num_layers=1,
            bias=True,
            batch_first=False,
            dropout=0,
            bidirectional=False,
            proj_size=0,
            recurrent_dropout=0,
            backend="auto",
        )


def _slice_layer_states(states: Sequence[Tensor | None], layer: int, directions: int) -> list[Tensor | None]:
    return [state if state is None else state[layer * directions : (layer + 1) * directions] for state in states]


def _concatenate_layer_states(finals: Sequence[Sequence[Tensor]]) -> list[Tensor]:
    return [torch.cat(parts) for parts in zip(*finals, strict=True)]


def _reorder_states(states: Sequence[Any], order: Tensor | None) -> Sequence[Any]:
    return [state if state is None or order is None else state.index_select(1, order) for state in states]
