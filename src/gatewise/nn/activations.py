"""Activation modules, and the registry of activation names.

To add a built-in activation, add an entry to `_BUILT_IN_TYPES`, and define its module here unless torch has one. The
layers, estimators, model files and command line take their names from this registry. Without a call to
`register_constant_formula` below, the new activation is still fused, but each call of a layer traces it again.
"""

import copy
from collections.abc import Callable
from functools import partial
from typing import Literal, get_args

import torch
from torch import Tensor, nn

from gatewise import functional
from gatewise._utils.validation import check_choice
from gatewise.cells import Activation
from gatewise.exceptions import DataError, ModelFileError, ParameterError, ParameterTypeError
from gatewise.kernels.ops.activation import apply_activation
from gatewise.kernels.tracing.fingerprint import Function, register_constant_formula, register_parametric_formula

ActivationBackend = Literal["auto", "triton"]


class _FusedActivation(nn.Module):
    """An activation that runs as one forward and one backward kernel."""

    backend: ActivationBackend = "auto"

    def __init__(self, *, backend: ActivationBackend = "auto") -> None:
        super().__init__()
        check_choice("backend", backend, *get_args(ActivationBackend))
        self.backend = backend


class SquaredSigmoid(_FusedActivation):
    """Applies `gatewise.functional.squared_sigmoid` (SS). `backend="triton"` forces the GPU kernels."""

    def forward(self, x: Tensor) -> Tensor:
        return apply_activation(functional.squared_sigmoid, x, None, self.backend == "triton")


class SquaredTanh(_FusedActivation):
    """Applies `gatewise.functional.squared_tanh` (ST). `backend="triton"` forces the GPU kernels."""

    def forward(self, x: Tensor) -> Tensor:
        return apply_activation(functional.squared_tanh, x, None, self.backend == "triton")


class ShiftedSigmoid(nn.Module):
    """Applies `gatewise.functional.shifted_sigmoid`, the experimental control for SS."""

    def forward(self, x: Tensor) -> Tensor:
        return functional.shifted_sigmoid(x)


class NIPUNA(_FusedActivation):
    """Applies `gatewise.functional.nipuna`.

    Args:
        beta: The initial value of beta.
        trainable: Whether beta is a parameter. Otherwise it is a buffer.
        num_parameters: 1 for a shared beta, or the number of channels of an input of shape `(batch, channels, ...)`.
        backend: "triton" forces the GPU kernels.

    Examples:
        >>> NIPUNA(num_parameters=3)(torch.zeros(2, 3, 5)).shape
        torch.Size([2, 3, 5])
    """

    beta: Tensor

    def __init__(
        self, beta: float = 1.0, trainable: bool = True, num_parameters: int = 1, *, backend: ActivationBackend = "auto"
    ) -> None:
        super().__init__(backend=backend)
        if num_parameters < 1:
            raise ParameterError(f"num_parameters must be at least 1, got {num_parameters}")
        self.num_parameters, self.initial_beta = num_parameters, float(beta)
        initial_values = torch.full((num_parameters,), self.initial_beta)
        if trainable:
            self.beta = nn.Parameter(initial_values)
        else:
            self.register_buffer("beta", initial_values)

    def reset_parameters(self) -> None:
        """Set beta to its initial value."""
        nn.init.constant_(self.beta, self.initial_beta)

    def forward(self, x: Tensor) -> Tensor:
        if self.num_parameters > 1 and (x.dim() < 2 or x.shape[1] != self.num_parameters):
            raise DataError(
                f"expected an input of shape (batch, {self.num_parameters}, ...), got {tuple(x.shape)}; "
                "num_parameters must be 1 or the number of channels, which in a recurrent layer is hidden_size"
            )
        return apply_activation(functional.nipuna, x, self.beta, self.backend == "triton")

    def extra_repr(self) -> str:
        return f"num_parameters={self.num_parameters}"


_BUILT_IN_TYPES: dict[str, type[nn.Module]] = {
    "sigmoid": nn.Sigmoid,
    "hard_sigmoid": nn.Hardsigmoid,
    "shifted_sigmoid": ShiftedSigmoid,
    "squared_sigmoid": SquaredSigmoid,
    "tanh": nn.Tanh,
    "squared_tanh": SquaredTanh,
    "softsign": nn.Softsign,
    "relu": nn.ReLU,
    "leaky_relu": nn.LeakyReLU,
    "elu": nn.ELU,
    "selu": nn.SELU,
    "gelu": nn.GELU,
    "swish": nn.SiLU,
    "mish": nn.Mish,
    "nipuna": NIPUNA,
}
# Each of these functions equals the built-in activation of the same name.
_BUILT_IN_FUNCTIONS = (torch.sigmoid, torch.tanh, torch.relu, functional.squared_sigmoid, functional.squared_tanh)
# Optional for a new activation: a layer reuses its cached kernel for a registered type without running the module.
for _module_type in (SquaredSigmoid, SquaredTanh, ShiftedSigmoid):
    register_constant_formula(_module_type)
register_parametric_formula(NIPUNA, "beta")
_factories: dict[str, Callable[[], nn.Module]] = dict(_BUILT_IN_TYPES)


def activation_names() -> tuple[str, ...]:
    """Return the built-in and registered names that `make_activation` accepts."""
    return tuple(_factories)


def get_registered_names() -> set[str]:
    """Return the names passed to `register_activation`. Unlike built-in names, they can be redefined."""
    return _factories.keys() - _BUILT_IN_TYPES.keys()


def is_built_in_activation(module: nn.Module) -> bool:
    """Return whether `module` has exactly the type that one of the built-in names creates."""
    return type(module) in _BUILT_IN_TYPES.values()


def make_activation(activation: str | Activation) -> nn.Module:
    """Convert an activation to a module.

    Args:
        activation: A name from `activation_names`, an element-wise function, or a module.

    Returns:
        A new module for a name, a wrapper for a function, or the module itself.

    Raises:
        ParameterError: If the name is unknown.
        ParameterTypeError: If `activation` is a class, or is not callable.

    Examples:
        >>> make_activation("swish")
        SiLU()
    """
    if isinstance(activation, str):
        if activation not in _factories:
            raise ParameterError(f"unknown activation {activation!r}; expected one of {', '.join(_factories)}")
        return _factories[activation]()
    if isinstance(activation, type):
        raise ParameterTypeError(f"expected an activation, got a class; pass {activation.__name__}() instead")
    if not callable(activation):
        type_name = type(activation).__name__
        raise ParameterTypeError(f"expected an activation's name, a function or a module, got {type_name}")
    return activation if isinstance(activation, nn.Module) else Function(activation)


def register_activation(name: str, fn: Activation) -> None:
    """Register an activation under a name, which the layers, estimators and model files then accept.

    Args:
        name: Any name except a built-in one. Registering a name again replaces its activation.
        fn: An element-wise function or module. Each use of `name` gets a separate copy of a module.

    Raises:
        ParameterError: If `name` is built in.
        ParameterTypeError: If `name` is not a string, or `fn` is not an activation.

    Examples:
        >>> register_activation("cubed_sigmoid", lambda x: torch.sigmoid(x) ** 3)
        >>> make_activation("cubed_sigmoid")(torch.tensor(0.0))
        tensor(0.1250)
    """
    if not isinstance(name, str):
        raise ParameterTypeError(f"expected a string as the activation's name, got {type(name).__name__}")
    if name in _BUILT_IN_TYPES:
        raise ParameterError(f"{name!r} is a built-in activation; choose another name")
    _factories[name] = partial(copy.deepcopy, make_activation(fn))


def get_activation_name(activation: str | Activation) -> str:
    """Return the name for which `make_activation` creates an equivalent of `activation`.

    Raises:
        ModelFileError: If there is no such name. A model file stores names, not code.
    """
    if isinstance(activation, str):
        return activation
    if activation in _BUILT_IN_FUNCTIONS:
        return activation.__name__
    for name in _factories:
        if _are_equivalent(make_activation(name), make_activation(activation)):
            return name
    raise ModelFileError(
        f"the activation {activation!r} has no name, so the model cannot be saved; "
        "give it one with gatewise.register_activation(name, function)"
    )


def _are_equivalent(first: object, second: object) -> bool:
    """Return whether the arguments are the same function, or modules of one class with equal attributes."""
    if isinstance(first, nn.Module) and type(first) is type(second):
        return _are_equivalent(vars(first), vars(second))
    if isinstance(first, dict) and isinstance(second, dict):
        keys = first.keys() - {"training"}
        return first.keys() == second.keys() and all(_are_equivalent(first[key], second[key]) for key in keys)
    if isinstance(first, Tensor) and isinstance(second, Tensor):
        return first.shape == second.shape and torch.equal(first, second)
    return type(first) is type(second) and bool(first == second)
