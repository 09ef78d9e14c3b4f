"""Deep copies of a model that preserve weight ties, hooks and parametrizations."""

import copy
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.utils import parametrize
from torch.overrides import TorchFunctionMode

from gatewise._utils.torch_internals import SCRIPT_MODULE_TYPES, get_submodule_table, get_tensor_hooks


def get_module_class(module: nn.Module) -> type[nn.Module]:
    """Return the class of `module`, ignoring the subclass that a parametrization generates."""
    return parametrize.type_before_parametrizations(module)


def set_module_class(module: nn.Module, module_type: type[nn.Module]) -> None:
    """Change the class of `module`, and regenerate the subclass that holds its parametrized weights' properties."""
    module.__class__ = module_type
    if parametrize.is_parametrized(module):
        parametrizations = module.get_submodule("parametrizations")
        # Registering placeholders makes torch build the subclass. Its properties read `module.parametrizations`.
        module.parametrizations = nn.ModuleDict()
        for name, _ in parametrizations.named_children():
            module.register_buffer(name, torch.empty(0))
            parametrize.register_parametrization(module, name, nn.Identity(), unsafe=True)
        module.parametrizations = parametrizations


def copy_model[Model: nn.Module](model: Model, *, copy_parameter_hooks: bool = True) -> Model:
    """Copy a model, keeping the ties and attributes that `copy.deepcopy` drops, and sharing no state with it.

    Args:
        model: The model to copy.
        copy_parameter_hooks: Whether to copy the parameters' gradient hooks.

    Returns:
        The copy.
    """
    memo: dict[int, Any] = {}
    parameters = [parameter for parameter in model.parameters() if type(parameter) is nn.Parameter]
    for parameter in parameters:
        # Copying a tensor preserves shared storage, but copying a `Parameter` does not.
        memo[id(parameter)] = nn.Parameter(copy.deepcopy(parameter.detach(), memo), parameter.requires_grad)
    with _CopyComputedTensors():
        result = copy.deepcopy(model, memo)
        for parameter in parameters:
            _copy_parameter_attributes(parameter, memo)
            if copy_parameter_hooks:
                _copy_parameter_hooks(parameter, memo)
    for module in model.modules():
        if id(module) in memo:
            _finalize_copy(module, memo[id(module)])
    return result


def _copy_parameter_attributes(parameter: nn.Parameter, memo: dict[int, Any]) -> None:
    copied = memo[id(parameter)]
    copied.grad = copy.deepcopy(parameter.grad, memo)
    vars(copied).update(copy.deepcopy(vars(parameter), memo))


def _copy_parameter_hooks(parameter: nn.Parameter, memo: dict[int, Any]) -> None:
    copied = memo[id(parameter)]
    gradient_hooks, accumulation_hooks = get_tensor_hooks(parameter)
    # Hooks can only be registered on a tensor that requires a gradient, but they persist if it is frozen.
    copied.requires_grad_(copied.is_floating_point() or copied.is_complex())
    for hook in gradient_hooks:
        copied.register_hook(copy.deepcopy(hook, memo))
    for hook in accumulation_hooks:
        copied.register_post_accumulate_grad_hook(copy.deepcopy(hook, memo))
    copied.requires_grad_(parameter.requires_grad)


def _finalize_copy(original: nn.Module, copied: nn.Module) -> None:
    if isinstance(copied, SCRIPT_MODULE_TYPES):
        # Its weights are clones, whose gradients would propagate to the original.
        for weight, source in zip(copied.parameters(), original.parameters(), strict=True):
            weight.detach_().requires_grad_(source.requires_grad)
        return
    # With a shared class, removing a parametrization from one module would break the other.
    if parametrize.is_parametrized(copied):
        set_module_class(copied, get_module_class(copied))
    # `Module.__getstate__` omits what `Module.compile` adds, which would call the original. Subclasses override it.
    for name in vars(copied).keys() - nn.Module.__getstate__(copied).keys():
        del vars(copied)[name]
    # A copied TransformerDecoderLayer shadows its activation module with a plain ReLU.
    for name in get_submodule_table(copied).keys() - vars(original).keys():
        vars(copied).pop(name, None)


def _find_leaf_base(tensor: Tensor) -> Tensor | None:
    """Return the leaf tensor of which `tensor` is a view, or None if there is none."""
    node = tensor.grad_fn
    while node is not None and len(node.next_functions) == 1:
        node = node.next_functions[0][0]
    leaf: Tensor | None = getattr(node, "variable", None)
    if leaf is None or not leaf.layout == tensor.layout == torch.strided:
        return None
    return leaf if leaf.untyped_storage() is tensor.untyped_storage() else None


class _CopyComputedTensors(TorchFunctionMode):
    """Lets `deepcopy` copy non-leaf tensors, such as a pruned weight or a stored hidden state."""

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func is not Tensor.__deepcopy__ or args[0].is_leaf:
            return func(*args, **(kwargs or {}))
        tensor, memo = args
        base = _find_leaf_base(tensor)
        if base is not None and id(base) in memo:
            # A view of a weight, such as its transpose, keeps propagating gradients to it.
            return memo[id(base)].as_strided(tensor.shape, tensor.stride(), tensor.storage_offset())
        return copy.deepcopy(tensor.detach(), memo)
