"""Replaces the recurrent layers and activations of an existing model.

The model is copied, and each module of the copy then changes its class in place. This preserves everything attached to
a module, and every reference to it: from a second parent, a plain list or a bound method.
"""

import warnings
import weakref
from collections.abc import Iterator, Mapping
from itertools import chain
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.utils.prune import BasePruningMethod

from gatewise._utils.torch_internals import SCRIPT_MODULE_TYPES, find_hook_attributes, get_submodule_table
from gatewise.cells import Activation
from gatewise.exceptions import GatewiseWarning, ParameterError, ParameterTypeError
from gatewise.nn.activations import make_activation
from gatewise.nn.base import RecurrentBase
from gatewise.nn.cells import GRUCell, LSTMCell
from gatewise.nn.copying import copy_model, get_module_class, set_module_class
from gatewise.nn.layers import GRU, LSTM

Replacements = Mapping[type[nn.Module], str | Activation]

LAYER_REPLACEMENTS: dict[type[nn.Module], type[RecurrentBase]] = {
    nn.GRU: GRU,
    nn.LSTM: LSTM,
    nn.GRUCell: GRUCell,
    nn.LSTMCell: LSTMCell,
}
_SHAPE_SETTINGS = ("input_size", "hidden_size", "bias", "num_layers", "bidirectional", "proj_size")


def convert[Model: nn.Module](
    model: Model, gate: str | Activation | None = None, replace: Replacements | None = None
) -> Model:
    """Copy a model, with gatewise layers instead of torch's `GRU`, `LSTM`, `GRUCell` and `LSTMCell`.

    The copy keeps the weights with their ties, hooks and parametrizations, and a layer that is used twice stays one
    layer. As with `copy.deepcopy`, a hook that is a closure still refers to the objects that it captured, and a hook
    that is a bound method gets a copy of its object.

    A layer that cannot be converted without loss, such as a subclass or a TorchScript module, is left unchanged with a
    warning. Torch's `RNN` and `RNNCell` are left unchanged without one. `gate` and `replace` change the function that
    the model computes, so fine-tune it afterwards.

    Args:
        model: The model to copy. Neither it nor the state of torch's generator is modified.
        gate: A new gate activation for every recurrent layer, including gatewise's: a name, function or module.
        replace: Maps a module class to the activation that replaces its instances. Each use gets a new module, with
            the dtype and device of the nearest weights.

    Returns:
        The converted copy.

    Raises:
        ParameterError: If the model has nothing to convert, or an activation name is unknown.
        ParameterTypeError: If an argument has the wrong type.

    Examples:
        >>> convert(nn.Sequential(nn.GRUCell(9, 64), nn.ReLU()), replace={nn.ReLU: "nipuna"})[1]
        NIPUNA(num_parameters=1)
    """
    replace = {} if replace is None else replace
    _check_arguments(model, gate, replace)
    # The copy must be trainable even if the caller has disabled gradients.
    with torch.inference_mode(False), torch.enable_grad():
        model = copy_model(model)
        layers, activations, messages = _find_convertible_modules(model, gate is not None, replace)
        if not layers and not activations:
            summary = (
                f"nothing to convert in {type(model).__name__}: expected torch's GRU, LSTM, GRUCell or LSTMCell, "
                "a gatewise layer together with gate=, or a module whose class is in replace="
            )
            raise ParameterError("; ".join([summary, *messages]))
        for layer in layers:
            _convert_layer(layer, gate)
        _replace_activations(activations, replace)
        _disable_transformer_fast_paths(model, {id(site.parent) for site in activations})
    for message in messages:
        warnings.warn(message, GatewiseWarning, stacklevel=2)
    return model


def _check_arguments(model: object, gate: str | Activation | None, replace: object) -> None:
    if not isinstance(model, nn.Module):
        raise ParameterTypeError(f"expected model to be a torch.nn.Module, got {type(model).__name__}")
    if isinstance(model, nn.parallel.DistributedDataParallel):
        raise ParameterTypeError(
            "expected the model inside DistributedDataParallel; convert model.module, then wrap the result"
        )
    if gate is not None:
        make_activation(gate)
    if not isinstance(replace, Mapping):
        raise ParameterTypeError(
            f"expected replace to be a mapping like {{nn.ReLU: 'nipuna'}}, got {type(replace).__name__}"
        )
    for key, activation in replace.items():
        if not (isinstance(key, type) and issubclass(key, nn.Module)):
            raise ParameterTypeError(f"expected the keys of replace to be module classes, such as nn.ReLU, got {key!r}")
        if issubclass(key, (RecurrentBase, *LAYER_REPLACEMENTS)):
            raise ParameterError(f"expected the keys of replace to be activations, got the recurrent {key.__name__}")
        make_activation(activation)


class _ModuleSite(NamedTuple):
    """One registration of a module in its parent. A shared module has several."""

    module: nn.Module
    path: str
    parent: nn.Module | None
    nearest_weight: Tensor | None
    """Indicates the likely dtype and device of the module's input."""


def _find_convertible_modules(
    model: nn.Module, has_new_gate: bool, replace: Replacements
) -> tuple[list[nn.Module], list[_ModuleSite], list[str]]:
    """Return the recurrent layers to convert, the activations to replace, and the warnings about skipped modules."""
    layers, activations, messages = [], [], []
    for site in _iterate_sites(_ModuleSite(model, "model", None, _find_first_weight(model)), replace, set()):
        module = site.module
        if reason := _find_unsupported_reason(module, replace):
            messages.append(f"{site.path} was not converted: {reason}")
        elif get_module_class(module) in replace:
            activations.append(site)
        elif get_module_class(module) in LAYER_REPLACEMENTS or (has_new_gate and isinstance(module, RecurrentBase)):
            layers.append(module)
    if has_new_gate and not layers:
        messages.append("gate was not used, because no recurrent layer was converted")
    if replace and not activations:
        messages.append("replace matched no module, and does not apply to calls to functions such as torch.relu")
    return list({id(layer): layer for layer in layers}.values()), activations, messages


def _iterate_sites(site: _ModuleSite, replace: Replacements, visited: set[int]) -> Iterator[_ModuleSite]:
    yield site
    parent, weight = site.module, site.nearest_weight
    if id(parent) in visited or get_module_class(parent) in replace or isinstance(parent, SCRIPT_MODULE_TYPES):
        return
    visited.add(id(parent))
    # The activations inside a cell or a parametrization are not replaced.
    excluded_names = {"parametrizations", *(("gate", "candidate") if isinstance(parent, RecurrentBase) else ())}
    for name, child in get_submodule_table(parent).items():
        if child is not None and name not in excluded_names:
            weight = _find_first_weight(child, default=weight)
            yield from _iterate_sites(_ModuleSite(child, f"{site.path}.{name}", parent, weight), replace, visited)


def _find_unsupported_reason(module: nn.Module, replace: Replacements) -> str | None:
    """Return the reason why a module that resembles a match cannot be converted without loss, or None."""
    module_type, convertible_types = get_module_class(module), (*LAYER_REPLACEMENTS, *replace)
    names = {base.__name__ for base in convertible_types}
    if isinstance(module, SCRIPT_MODULE_TYPES):
        contains_match = any(getattr(part, "original_name", None) in names for part in module.modules())
        return "it is TorchScript, so convert the plain module" if contains_match else None
    if module_type not in convertible_types:
        if module_type.__module__.startswith("torch.ao.") and module_type.__name__ in names:
            return "it is quantized"
        for base in filter(lambda base: issubclass(module_type, base), convertible_types):
            advice = f"inherit from gatewise.nn.{base.__name__}" if base in LAYER_REPLACEMENTS else "name it in replace"
            return f"{module_type.__name__} is a subclass of {base.__name__} whose overrides would be lost, so {advice}"
        return None
    if "forward" in vars(module):
        return "its forward was overwritten"
    if module_type in LAYER_REPLACEMENTS:
        native, replacement = (make_meta_layer(cls, module) for cls in (module_type, LAYER_REPLACEMENTS[module_type]))
        if conflicts := (set(dir(replacement)) - set(dir(native))).intersection(dir(module)):
            return f"gatewise needs the name of its attribute {min(conflicts)!r}"
    return None


def make_meta_layer(module_type: type[nn.Module], layer: nn.Module) -> nn.Module:
    """Create a `module_type` sized like `layer` on the meta device, which uses no memory or random numbers."""
    names = _SHAPE_SETTINGS if isinstance(layer, nn.RNNBase) else _SHAPE_SETTINGS[:3]
    settings = {name: getattr(layer, name) for name in names if name != "proj_size" or layer.proj_size}
    return module_type(**settings, device="meta")


def _convert_layer(layer: nn.Module, gate: str | Activation | None) -> None:
    if not isinstance(layer, RecurrentBase):
        template = make_meta_layer(LAYER_REPLACEMENTS[get_module_class(layer)], layer)
        for name, value in vars(make_meta_layer(get_module_class(layer), layer)).items():
            # Torch's layer caches lists of its weights and of weak references to them, which would go stale.
            if isinstance(value, list) and any(isinstance(item, Tensor | weakref.ref) for item in value):
                vars(layer).pop(name, None)
        layer.__dict__ = vars(template) | vars(layer)
        set_module_class(layer, type(template))
        for name, activation in template.named_children():
            layer.add_module(name, activation.train(layer.training))
    if gate is not None:
        weight = _find_first_weight(layer)
        # The layer expands a name itself, since it may need one module for each layer of its stack.
        layer.gate = gate if isinstance(gate, str) else _create_activation(gate)  # type: ignore[assignment]
        _configure_activation(layer.get_submodule("gate"), weight, layer.training)


def _replace_activations(sites: list[_ModuleSite], replace: Replacements) -> None:
    # A shared module is modified at its first site, so that site is processed after those that read the original.
    first_sites = {id(site.module): site for site in reversed(sites)}
    for site in reversed(sites):
        old, name = site.module, site.path.rpartition(".")[2]
        new = _create_activation(replace[get_module_class(old)])
        _configure_activation(new, site.nearest_weight, old.training)
        is_first = first_sites[id(old)] is site
        _move_hooks(old, new, keep_handles=is_first)
        if is_first:
            old.__class__, old.__dict__ = type(new), vars(new)
        if site.parent is not None:
            # This also removes a plain attribute that shadows the module, as each layer of a TransformerDecoder has.
            setattr(site.parent, name, old if is_first else new)


def _move_hooks(old: nn.Module, new: nn.Module, keep_handles: bool) -> None:
    for name in find_hook_attributes():
        if not isinstance(value := getattr(old, name), dict):
            if value is not None:
                setattr(new, name, value)
            continue
        # A hook's handle refers by identity to the dictionary in which it was registered.
        hooks = value if keep_handles else value.copy()
        for key in [key for key, hook in hooks.items() if isinstance(hook, BasePruningMethod)]:
            del hooks[key]  # The weight that it masks is discarded with the old module.
        if hooks:
            hooks.update(getattr(new, name))
            setattr(new, name, hooks)


def _disable_transformer_fast_paths(model: nn.Module, changed_parents: set[int]) -> None:
    """In inference, torch's encoder runs a kernel with ReLU or GELU built in, and never calls its activation."""

    def is_affected(module: nn.Module) -> bool:
        return isinstance(module, nn.TransformerEncoderLayer) and id(module) in changed_parents

    for module in model.modules():
        if isinstance(module, nn.TransformerEncoder) and any(map(is_affected, module.layers)):
            module.use_nested_tensor = False
        elif is_affected(module):
            vars(module)["activation_relu_or_gelu"] = 0


def _create_activation(activation: str | Activation) -> nn.Module:
    return copy_model(activation) if isinstance(activation, nn.Module) else make_activation(activation)


def _configure_activation(activation: nn.Module, weight: Tensor | None, training: bool) -> None:
    activation.train(training)
    if weight is not None:
        activation.to(weight.device, weight.dtype)


def _find_first_weight(module: nn.Module, default: Tensor | None = None) -> Tensor | None:
    tensors = chain(module.parameters(), module.buffers())
    return next((tensor for tensor in tensors if tensor.dtype.is_floating_point), default)
