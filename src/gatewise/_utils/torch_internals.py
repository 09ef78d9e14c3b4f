"""Every use of a private torch name. Each has no public equivalent, or one that imports Dynamo or is too slow.

Names are resolved once, on import. If one is missing, the function that needs it takes a correct fallback, and warns on
first use.

| Purpose of the names | Fallback |
|---|---|
| Detecting `torch.func`, forward mode and dispatch modes | The reference loop |
| Tracing ATen ops, detecting hooks | Torch's op for a standard cell, or the reference loop. `backend="fused"` raises. |
| Detecting batched gradients | The backward pass of the reference loop |
| Fast access to parameters and submodules, fast allocation | The public calls |
| Finding torch's OpenMP runtime | A Python thread pool |
| `scan` | `torch.while_loop`, which also keeps the time axis dynamic |
| Checking `lengths` inside a graph | An out-of-range index, which raises a less specific error |
| Listing a tensor's hooks | `convert` does not copy parameters' hooks |

`tests/utils` tests each name, both present and removed, and fails if another module uses a private name. The names of
ATen ops in `gatewise.kernels.tracing.aten` are only data: an activation that calls an unlisted op is not fused.
"""

import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from functools import cache, partial
from importlib import import_module
from typing import Any

import torch
from torch import Tensor, nn

from gatewise.exceptions import FallbackWarning

_REFERENCE_FALLBACK = "layers and activations run unfused, which is slower"

fallbacks: dict[str, str] = {}
"""The fallback's description for each private name that gatewise uses."""
missing_names: set[str] = set()
"""The keys of `fallbacks` that the installed torch lacks."""
_reported_names: set[str] = set()


def _check_attribute(owner: object, name: str, fallback: str) -> bool:
    """Register the dotted `name`, and return whether `owner` has its last component as an attribute."""
    fallbacks[name] = fallback
    if owner is None or not hasattr(owner, name.rpartition(".")[2]):
        missing_names.add(name)
    return name not in missing_names


def _check_instance_attribute(owner: object, name: str, fallback: str) -> bool:
    """As `_check_attribute`, for an attribute that is read straight from `owner.__dict__`, which is faster."""
    return _check_attribute(owner if name.rpartition(".")[2] in vars(owner) else None, name, fallback)


def _import_name(name: str, fallback: str) -> Any:
    """Register the dotted `name`, and return its value, or None if it is missing."""
    module_name, _, attribute = name.rpartition(".")
    try:
        module = import_module(module_name)
    except ImportError:
        module = None
    return getattr(module, attribute) if _check_attribute(module, name, fallback) else None


def warn_if_missing(*names: str) -> None:
    """Warn about each of `names` that is missing, once per process, except under Dynamo, which cannot trace it."""
    if torch.compiler.is_dynamo_compiling():
        return
    for name in names:
        if name in missing_names and name not in _reported_names:
            _reported_names.add(name)
            warnings.warn(
                f"torch {torch.__version__} has no {name}, which gatewise uses: {fallbacks[name]}. "
                "Upgrade gatewise, or install a torch release that it supports.",
                FallbackWarning,
                stacklevel=3,
            )


# Modes that intercept ops

_are_transforms_active = _import_name("torch._C._are_functorch_transforms_active", _REFERENCE_FALLBACK)
_count_dispatch_modes = _import_name("torch._C._len_torch_dispatch_stack", _REFERENCE_FALLBACK)
_forward_ad = torch.autograd.forward_ad
_check_attribute(_forward_ad, "torch.autograd.forward_ad._current_level", _REFERENCE_FALLBACK)
_MISSING_MODE_NAMES = sorted(missing_names)

# TorchScript is deprecated, and only `torch.onnx.export(dynamo=False)` still runs its tracer. Without these two public
# names there is no TorchScript to detect, so no fallback is needed.
_jit = getattr(torch, "jit", None)
is_jit_tracing: Callable[[], bool] = getattr(_jit, "is_tracing", lambda: False)
SCRIPT_MODULE_TYPES: tuple[type, ...] = (_jit.ScriptModule,) if _jit and hasattr(_jit, "ScriptModule") else ()


def find_active_mode() -> str | None:
    """Describe an active mode that must see every op, or return None if there is certainly none."""
    if _MISSING_MODE_NAMES:
        warn_if_missing(*_MISSING_MODE_NAMES)
        return f"a mode that is undetectable without {_MISSING_MODE_NAMES[0]}"
    if _are_transforms_active():
        return "a torch.func transform, such as vmap"
    if _forward_ad._current_level >= 0:
        return "forward-mode differentiation"
    if _count_dispatch_modes() or is_jit_tracing():
        return "a tracer or dispatch mode"
    return None


def may_be_in_transform() -> bool:
    """Return whether a `torch.func` transform may be active. Dynamo can trace this."""
    return _are_transforms_active is None or bool(_are_transforms_active())


_IS_BATCHED = "torch._C._functorch.is_legacy_batchedtensor"
_is_batched = _import_name(_IS_BATCHED, "backward passes run unfused, which is slower")


def may_be_batched_gradient(gradient: Tensor) -> bool:
    """Return whether `gradient` may have the hidden batch axis of `torch.autograd.grad(is_grads_batched=True)`."""
    if _is_batched is None:
        warn_if_missing(_IS_BATCHED)
        return True
    return _is_batched(gradient)  # type: ignore[no-any-return]


# Module attributes. `Module.__getattr__` takes ten times as long as a lookup in these dictionaries.

_empty_module = nn.Module()
_PARAMETERS, _MODULES = "torch.nn.Module._parameters", "torch.nn.Module._modules"
_has_parameter_table = _check_instance_attribute(_empty_module, _PARAMETERS, "each layer call has more overhead")
_has_submodule_table = _check_instance_attribute(_empty_module, _MODULES, "each layer call has more overhead")


def get_parameter_table(module: nn.Module) -> Mapping[str, Any]:
    """Return the direct parameters of `module` by name, tied ones included. A value may be None."""
    if _has_parameter_table:
        return module.__dict__["_parameters"]  # type: ignore[no-any-return]
    warn_if_missing(_PARAMETERS)
    return dict(module.named_parameters(recurse=False, remove_duplicate=False))


def get_submodule_table(module: nn.Module) -> Mapping[str, Any]:
    """Return the direct submodules of `module` by name, shared ones included. A value may be None."""
    if _has_submodule_table:
        return module.__dict__["_modules"]  # type: ignore[no-any-return]
    warn_if_missing(_MODULES)
    return {name: child for name, child in module.named_modules(remove_duplicate=False) if name and "." not in name}


# Module hooks

_HOOK_TABLES = ("_forward_hooks", "_forward_pre_hooks", "_backward_hooks", "_backward_pre_hooks")
_global_hooks = torch.nn.modules.module
_MISSING_HOOK_NAMES = [
    name
    for table in _HOOK_TABLES
    for owner, name in (
        (_empty_module, f"torch.nn.Module.{table}"),
        (_global_hooks, f"torch.nn.modules.module._global{table}"),
    )
    if not _check_instance_attribute(owner, name, _REFERENCE_FALLBACK)
]


def may_have_hooks(module: nn.Module) -> bool:
    """Return whether calling `module` or one of its descendants may run a module hook, global ones included."""
    attributes = module.__dict__
    if _MISSING_HOOK_NAMES or attributes["_forward_hooks"] or attributes["_forward_pre_hooks"]:
        return True
    if attributes["_backward_hooks"] or attributes["_backward_pre_hooks"]:
        return True
    if _global_hooks._global_forward_hooks or _global_hooks._global_forward_pre_hooks:
        return True
    if _global_hooks._global_backward_hooks or _global_hooks._global_backward_pre_hooks:
        return True
    return not (_has_submodule_table and not attributes["_modules"]) and any(map(may_have_hooks, module.children()))


@cache
def find_hook_attributes() -> tuple[str, ...]:
    """Return the names of the attributes in which a module stores its forward and backward hooks and their options."""
    module = nn.Module()
    module.register_forward_pre_hook(print, with_kwargs=True)
    module.register_forward_hook(print, with_kwargs=True, always_call=True)
    module.register_full_backward_pre_hook(print)
    module.register_full_backward_hook(print)
    return tuple(name for name, value in vars(module).items() if value != vars(_empty_module).get(name))


# Tensor hooks

_GRADIENT_HOOKS = "torch.Tensor._backward_hooks"
_ACCUMULATION_HOOKS = "torch.Tensor._post_accumulate_grad_hooks"
_check_attribute(Tensor, _GRADIENT_HOOKS, f"{_REFERENCE_FALLBACK}, and convert does not copy parameters' hooks")
_check_attribute(Tensor, _ACCUMULATION_HOOKS, "convert does not copy parameters' post-accumulate-grad hooks")


def get_tensor_hooks(tensor: Tensor) -> tuple[list[Any], list[Any]]:
    """Return the hooks added to `tensor` by `register_hook`, and those by `register_post_accumulate_grad_hook`."""
    warn_if_missing(_GRADIENT_HOOKS, _ACCUMULATION_HOOKS)
    gradient_hooks = getattr(tensor, "_backward_hooks", None) or {}
    accumulation_hooks = getattr(tensor, "_post_accumulate_grad_hooks", None) or {}
    return list(gradient_hooks.values()), list(accumulation_hooks.values())


@contextmanager
def suspend_gradient_hooks(tensors: Sequence[Tensor]) -> Iterator[None]:
    """Remove the `register_hook` hooks of `tensors` for the duration of the block. Requires tracing support."""
    tables = [(tensor._backward_hooks, dict(tensor._backward_hooks)) for tensor in tensors if tensor._backward_hooks]
    for table, _ in tables:
        table.clear()
    try:
        yield
    finally:
        for table, hooks in tables:
            table.update(hooks)


# Tracing ATen ops

_DISPATCH_MODE = "torch.utils._python_dispatch.TorchDispatchMode"
_DISABLE_MODES = "torch.utils._python_dispatch._disable_current_modes"
_DECOMPOSITIONS = "torch._decomp.decomposition_table"
_SCHEMA = "torch.ops.aten.add.Tensor._schema"
_SKIP_DYNAMO = f"{_DISPATCH_MODE}._should_skip_dynamo"

_TorchDispatchMode: Any = _import_name(_DISPATCH_MODE, _REFERENCE_FALLBACK) or object
disable_dispatch_modes: Callable[[], AbstractContextManager[Any]] = _import_name(_DISABLE_MODES, _REFERENCE_FALLBACK)
decomposition_table: Mapping[Any, Callable[..., Any]] = _import_name(_DECOMPOSITIONS, _REFERENCE_FALLBACK)
_check_attribute(torch.ops.aten.add.Tensor, _SCHEMA, _REFERENCE_FALLBACK)
_check_attribute(_TorchDispatchMode, _SKIP_DYNAMO, "the first call of a layer may take seconds longer")
_TRACING_NAMES = (_DISPATCH_MODE, _DISABLE_MODES, _DECOMPOSITIONS, _SCHEMA, _GRADIENT_HOOKS, *_MISSING_HOOK_NAMES)

MISSING_TRACING_NAME = next((name for name in _TRACING_NAMES if name in missing_names), None)
"""A missing name without which no activation can be traced. This section is usable only if it is None."""


class DispatchMode(_TorchDispatchMode):  # type: ignore[misc]
    """A `TorchDispatchMode` whose first use does not import Dynamo, which takes over a second."""

    def __init__(self) -> None:
        super().__init__()
        warn_if_missing(_SKIP_DYNAMO)

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False


def is_mutating_op(op: Any) -> bool:
    """Return whether the ATen overload `op` writes to one of its arguments."""
    return bool(op._schema.is_mutable)


# Graph capture

_SCAN, _ASSERT_ASYNC = "torch._higher_order_ops.scan.scan", "torch._assert_async"
_scan = _import_name(_SCAN, "exported programs use torch.while_loop, which is slower")
_assert_async = _import_name(_ASSERT_ASYNC, "compiled and exported programs report invalid lengths as an index error")


def get_scan() -> Callable[..., Any] | None:
    """Return `scan(step, initial_carry, inputs)`, or None if it is missing."""
    warn_if_missing(_SCAN)
    return _scan  # type: ignore[no-any-return]


def check_in_graph(value: Tensor, condition: Tensor, message: str) -> Tensor:
    """Return `value`, in a captured graph that raises at run time unless the boolean scalar `condition` is true."""
    if _assert_async is not None:
        _assert_async(condition, message)
        return value
    warn_if_missing(_ASSERT_ASYNC)
    # Index 1 is out of range. The result depends on the lookup, so that dead-code elimination keeps it.
    return value[None].index_select(0, (~condition).long().reshape(1))[0]


# The CPU kernels' runtime

_EMPTY_STRIDED = "torch._C._dynamo.guards._empty_strided_cpu"
_empty_strided_cpu = _import_name(_EMPTY_STRIDED, "each layer call has more overhead")
_EXTENSION_PATH = "torch._C.__file__"
_extension_path = _import_name(_EXTENSION_PATH, "kernels run on a Python thread pool, which is slower than OpenMP")


def make_cpu_allocator(shape: tuple[int, ...], strides: tuple[int, ...]) -> Callable[[], Tensor]:
    """Return a function that allocates an uninitialised float32 CPU tensor in a third of the time of `torch.empty`."""
    if _empty_strided_cpu is None:
        warn_if_missing(_EMPTY_STRIDED)
        return partial(torch.empty_strided, shape, strides, dtype=torch.float32, device="cpu")
    return partial(_empty_strided_cpu, shape, strides, torch.float32)


def get_extension_path() -> str | None:
    """Return the path of torch's extension module, or None if it is unknown. See `warn_if_no_extension_path`."""
    return _extension_path  # type: ignore[no-any-return]


def warn_if_no_extension_path() -> None:
    """Warn once if `get_extension_path` returns None. It is separate because that function is called on import."""
    warn_if_missing(_EXTENSION_PATH)
