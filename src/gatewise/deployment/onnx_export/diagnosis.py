"""Determines whether a custom activation is the cause of a failed export, by exporting the model without it."""

import copy
from collections.abc import Callable, Iterator, Sequence

import torch
from torch import nn

from gatewise.kernels.tracing.fingerprint import Function
from gatewise.nn.activations import is_built_in_activation, make_activation
from gatewise.nn.base import RecurrentBase


def find_unexportable_activations[Model: nn.Module](model: Model, can_export: Callable[[Model], bool]) -> list[str]:
    """Return the names of the custom activations that make `can_export(model)` false.

    The list is empty if `model` has no custom activation, or if it still cannot be exported once they are replaced.
    """
    groups: dict[str, list[nn.Module]] = {}
    for activation in _find_custom_activations(model):
        name = activation.extra_repr() if isinstance(activation, Function) else type(activation).__name__
        groups.setdefault(name, []).append(activation)

    def can_export_with_only(retained_name: str | None) -> bool:
        activations = [module for name, group in groups.items() if name != retained_name for module in group]
        return can_export(_replace_activations(model, activations))

    if not groups or not can_export_with_only(None):
        return []
    if len(groups) == 1:
        return list(groups)
    return [name for name in groups if not can_export_with_only(name)] or list(groups)


def _find_custom_activations(module: nn.Module) -> Iterator[nn.Module]:
    """Yield the outermost submodules of `module` that are activations and have no built-in name."""
    for child in module.children():
        defining_module = type(child).__module__
        if is_built_in_activation(child):
            continue
        is_activation = isinstance(child, Function) or defining_module == nn.ReLU.__module__
        is_activation |= isinstance(module, RecurrentBase) and not isinstance(child, nn.ModuleList)
        if is_activation or not defining_module.startswith(("torch.", "gatewise.")):
            yield child
        else:
            yield from _find_custom_activations(child)


def _replace_activations[Model: nn.Module](model: Model, activations: Sequence[nn.Module]) -> Model:
    """Copy `model`, with an exportable custom function in place of each of `activations`."""
    memo = {id(activation): make_activation(lambda x: torch.sigmoid(x)) for activation in activations}
    return copy.deepcopy(model, memo)
