"""Identifies simple activations without running them, which would take longer than a small layer's whole call.

Pickled models refer to `Function` in this module, and store its attribute `function`. Do not move or rename them.
"""

import builtins
import dis
import inspect
from collections.abc import Hashable
from functools import lru_cache
from types import BuiltinFunctionType, CodeType, FunctionType, ModuleType
from typing import Any

from torch import Tensor, nn

from gatewise._utils.torch_internals import may_have_hooks
from gatewise.cells import Activation

_CONSTANT_TYPES: set[type] = {nn.Sigmoid, nn.Tanh, nn.Softsign, nn.Tanhshrink, nn.LogSigmoid}
# Each of these stores its constructor's arguments as attributes, and has no other setting.
_SETTING_NAMES = {
    module_type: tuple(inspect.signature(module_type).parameters)
    for module_type in (nn.CELU, nn.ELU, nn.GELU, nn.Hardsigmoid, nn.LeakyReLU, nn.Mish, nn.ReLU, nn.SELU, nn.SiLU)
}
_PARAMETER_NAMES: dict[type, str] = {}
_SCALAR_TYPES = {bool, int, float, str}
_STATELESS_MODULE_NAMES = {"torch", "torch.nn", "torch.nn.functional", "math", "gatewise", "gatewise.functional"}
# The extension module that implements part of `torch.nn.functional`.
_STATELESS_MODULE_NAMES.add(nn.functional.gelu.__module__)
_STATEFUL_OPCODES = ("IMPORT", "MAKE_FUNCTION", "STORE_GLOBAL", "STORE_DEREF", "STORE_ATTR", "STORE_SUBSCR")
_PURE_BUILTINS = {builtins.abs, builtins.max, builtins.min, builtins.pow}


def register_constant_formula(module_type: type) -> None:
    """Declare that `module_type`, but not a subclass, has no state and no constructor arguments."""
    _CONSTANT_TYPES.add(module_type)


def register_parametric_formula(module_type: type, parameter_name: str) -> None:
    """Declare that the only state of `module_type`, but not of a subclass, is the tensor `parameter_name`."""
    _PARAMETER_NAMES[module_type] = parameter_name


def is_constant_formula(module: nn.Module) -> bool:
    """Return whether the type of `module` alone determines its function, and it has no hooks."""
    return type(module) in _CONSTANT_TYPES and not may_have_hooks(module) and "forward" not in module.__dict__


class Function(nn.Module):
    """Wraps the activation `function` in a module."""

    def __init__(self, function: Activation) -> None:
        super().__init__()
        self.function = function

    def forward(self, x: Tensor) -> Tensor:
        return self.function(x)

    def extra_repr(self) -> str:
        return getattr(self.function, "__name__", repr(self.function))


def compute_fingerprint(module: nn.Module) -> tuple[Hashable | None, tuple[Tensor, ...]]:
    """Identify the function that `module` computes.

    Returns:
        A key that changes whenever the function does, or None if `module` may have state that the key would miss;
        and the tensors that the function captures.
    """
    module_type: Any = type(module)
    if "forward" in module.__dict__:
        return None, ()
    if module_type in _CONSTANT_TYPES:
        return module_type, ()
    if module_type is Function:
        return _compute_function_fingerprint(module.function), ()
    if module_type in _SETTING_NAMES:
        return _make_fingerprint(module_type, [getattr(module, name, None) for name in _SETTING_NAMES[module_type]]), ()
    if module_type in _PARAMETER_NAMES:
        tensor = getattr(module, _PARAMETER_NAMES[module_type])
        return (module_type, get_tensor_signature(tensor)), (tensor,)
    return None, ()


def get_tensor_signature(tensor: Tensor) -> Hashable:
    """Return the properties of a captured `tensor` that a trace depends on."""
    return tensor.shape, tensor.dtype, tensor.is_cpu, tensor.requires_grad, tensor.is_leaf, tensor.is_inference()


def _compute_function_fingerprint(function: object) -> Hashable | None:
    if _is_constant(function):
        return function
    if type(function) is not FunctionType or function.__kwdefaults__:
        return None
    names, scope = _find_global_names(function.__code__), function.__globals__
    if names is None:
        return None
    values = [scope[name] if name in scope else getattr(builtins, name, None) for name in names]
    if function.__closure__:
        values += [cell.cell_contents for cell in function.__closure__]
    if function.__defaults__:
        values += function.__defaults__
    return _make_fingerprint(function.__code__, values)


def _make_fingerprint(owner: Hashable, values: list[object]) -> Hashable | None:
    return (owner, *values) if all(map(_is_constant, values)) else None


def _is_constant(value: object) -> bool:
    if isinstance(value, ModuleType):
        return value.__name__ in _STATELESS_MODULE_NAMES
    if isinstance(value, FunctionType | BuiltinFunctionType):
        is_stateless = value.__module__ in _STATELESS_MODULE_NAMES and not hasattr(value, "__wrapped__")
        return is_stateless or value in _PURE_BUILTINS
    return type(value) in _SCALAR_TYPES


@lru_cache(256)
def _find_global_names(code: CodeType) -> tuple[str, ...] | None:
    """Return the globals that `code` reads, or None if it can reach state in another way."""
    instructions = list(dis.get_instructions(code))
    if any(instruction.opname.startswith(_STATEFUL_OPCODES) for instruction in instructions):
        return None
    return tuple({instruction.argval: None for instruction in instructions if instruction.opname == "LOAD_GLOBAL"})
