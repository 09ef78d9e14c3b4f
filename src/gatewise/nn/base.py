"""The base class of the recurrent layers and cells: weights, activations and the cached-plan fast path.

A pickled model stores the module paths of the layer classes and their instance attributes, private ones included.
Renaming either breaks `torch.load` of existing files.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor, nn

from gatewise._utils.torch_internals import get_parameter_table, get_submodule_table
from gatewise._utils.validation import check_count
from gatewise.cells import Activation, Cell
from gatewise.exceptions import ParameterError
from gatewise.kernels.backends.call import LayerCall, LayerResult
from gatewise.kernels.dispatch import BackendName, can_use_cached_plan, check_backend, run_cached_plan
from gatewise.nn.activations import make_activation

LayerRunner = Callable[[LayerCall, BackendName], LayerResult]
"""Runs one layer on a back end, as `run_layer` does."""

WEIGHT_NAMES = ("weight_ih", "weight_hh", "bias_ih", "bias_hh")
_NON_PARAMETER_WEIGHT = torch.empty(0)
"""A placeholder for a weight that is no longer a plain parameter. Every cached plan rejects it."""


class RecurrentBase(nn.Module):
    """A module that owns the weights and the activations of a cell.

    It does not inherit from torch's layers, since quantization and export would substitute torch's equations.

    Attributes:
        gate: The gate activation, or a `ModuleList` with one per stacked layer. Accepts a name, function or module.
        candidate: The candidate activation, in the same form.
        backend: The back end that runs the module.
    """

    gate: nn.Module
    candidate: nn.Module
    backend: BackendName
    num_layers = 1

    def __init__(self, cell: Cell, input_size: int, hidden_size: int, bias: bool, backend: BackendName) -> None:
        super().__init__()
        check_count("input_size", input_size)
        check_count("hidden_size", hidden_size)
        self.cell, self.input_size, self.hidden_size = cell, int(input_size), int(hidden_size)
        self.bias, self.backend = bias, backend
        self._weight_shapes: dict[str, tuple[int, ...]] = {}

    def __setattr__(self, name: str, value: Any) -> None:
        if name in ("gate", "candidate"):
            value = self._make_activations(value)
        elif name == "backend":
            check_backend(value)
        super().__setattr__(name, value)

    def _make_activations(self, activation: str | Activation) -> nn.Module:
        module = make_activation(activation)
        if isinstance(activation, str) and self.num_layers > 1 and module.state_dict():
            module = nn.ModuleList(make_activation(activation) for _ in range(self.num_layers))
        if isinstance(module, nn.ModuleList) and len(module) != self.num_layers:
            raise ParameterError(f"expected one activation for each of the {self.num_layers} layers, got {len(module)}")
        weight = next(self.parameters(recurse=False), None)
        return module.to(weight.device, weight.dtype) if isinstance(activation, str) and weight is not None else module

    def _get_activations(self, layer: int) -> tuple[nn.Module, nn.Module]:
        modules = get_submodule_table(self)
        gate, candidate = modules["gate"], modules["candidate"]
        return (
            gate[layer] if type(gate) is nn.ModuleList else gate,
            candidate[layer] if type(candidate) is nn.ModuleList else candidate,
        )

    def _add_weight(self, name: str, shape: tuple[int, ...], device: Any, dtype: torch.dtype | None) -> None:
        self._weight_shapes[name] = shape
        self.register_parameter(name, nn.Parameter(torch.empty(shape, device=device, dtype=dtype)))

    def _add_weights(
        self, suffix: str, input_size: int, state_size: int, device: Any, dtype: torch.dtype | None
    ) -> list[str | None]:
        """Register one direction's weights under torch's names. Returns the names, with None for an absent bias."""
        row_count = self.cell.gate_count * self.hidden_size
        names = [name + suffix if self.bias or name.startswith("weight") else None for name in WEIGHT_NAMES]
        shapes = [(row_count, input_size), (row_count, state_size), (row_count,), (row_count,)]
        for name, shape in zip(names, shapes, strict=True):
            if name is not None:
                self._add_weight(name, shape, device, dtype)
        return names

    def _get_weights(self, names: Sequence[str | None]) -> list[Any]:
        """Look up and validate the current tensors, which a parametrization or the user may have replaced."""
        parameters, shapes = get_parameter_table(self), self._weight_shapes
        weights: list[Tensor | None] = []
        for name in names:
            if name is None:
                weights.append(None)
                continue
            weight = parameters[name] if name in parameters else getattr(self, name)
            if weight is None or weight.shape != shapes[name]:
                shape = None if weight is None else tuple(weight.shape)
                raise RuntimeError(f"expected {name} of shape {shapes[name]}, got {shape}")
            weights.append(weight)
        return weights

    def _get_cached_call_states(self, x: object, hx: Any) -> Sequence[Any] | None:
        """Return the initial states if the call qualifies for `_run_cached_layer`, and otherwise None."""
        if type(x) is not Tensor or torch.compiler.is_compiling() or not can_use_cached_plan(x, self.backend):
            return None
        count = self.cell.state_count
        if hx is None:
            return (None,) * count
        states = (hx,) if count == 1 else hx
        is_plain = type(states) is tuple and len(states) == count and all(type(state) is Tensor for state in states)
        return states if is_plain else None

    def _run_cached_layer(
        self, layer: int, names: Sequence[str | None], batch_first: bool, x: Tensor, states: Sequence[Tensor | None]
    ) -> Sequence[Tensor] | None:
        parameters = get_parameter_table(self)
        weights = [
            None if name is None else _NON_PARAMETER_WEIGHT if (weight := parameters.get(name)) is None else weight
            for name in names
        ]
        gate, candidate = self._get_activations(layer)
        return run_cached_plan(self.cell, gate, candidate, batch_first, self.hidden_size, x, states, weights)

    def _create_fx_node(self, x: Any, *args: object, **kwargs: object) -> Any:
        """Record the call as one `torch.fx` node. By default fx does that only for torch's own modules."""
        return x.tracer.create_proxy("call_module", x.tracer.path_of_module(self), (x, *args), kwargs)

    def reset_parameters(self) -> None:
        """Initialize the weights as torch does, with equal values for equal seeds. Activations are not reset."""
        bound = 1 / math.sqrt(self.hidden_size)
        for weight in self.parameters(recurse=False):
            nn.init.uniform_(weight, -bound, bound)

    def _format_arguments(self, **defaults: object) -> str:
        changed = [
            f"{name}={getattr(self, name)!r}" for name, value in defaults.items() if getattr(self, name) != value
        ]
        cell_options = [f"{name}={value!r}" for name, value in vars(self.cell).items()]
        return ", ".join([str(self.input_size), str(self.hidden_size), *changed, *cell_options])


def pack_hx(states: Sequence[Tensor]) -> Any:
    """Return `states` in the form of torch's `hx`: one tensor, or a tuple of several."""
    return states[0] if len(states) == 1 else tuple(states)
