"""Cache keys: digests of a job's inputs, and of the software that runs it."""

import dataclasses
import hashlib
import platform
import sys
from collections.abc import Callable, Mapping
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
import torch
from sklearn.base import BaseEstimator
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode, resolve_name

from gatewise._utils.containers import map_leaves

_LIBRARIES = ("gatewise", "torch", "numpy", "scipy", "pandas", "scikit-learn", "llvmlite")
# `ENVIRONMENT_DIGEST` covers the code of these packages, so a qualified name identifies one of their functions.
_VERSIONED_PACKAGES = {"builtins", "gatewise", "numpy", "scipy", "sklearn"}
# Each converts an instance of a subclass too, so that the subclass's `repr` never reaches a digest.
_LITERAL_CONVERTERS: dict[type, Any] = {int: int, float: float, str: str.__str__, bytes: bytes}


class _UncacheableError(Exception):
    """The value has no identity that is stable across runs."""


def compute_digest(*values: object) -> str | None:
    """Hash `values` by content, identically in every process.

    Args:
        *values: Literals, NumPy arrays, lists, tuples, mappings, dataclasses, scikit-learn estimators and scorers, and
            the functions and classes of gatewise, NumPy, SciPy and scikit-learn.

    Returns:
        A SHA-256 digest in hexadecimal, or None if `values` contain anything else, such as a user-defined function.

    Examples:
        >>> compute_digest(1, "a") == compute_digest(1, "a") != compute_digest(1.0, "a")
        True
        >>> compute_digest({"gate": lambda x: x}) is None
        True
    """
    try:
        return _hash_bytes(repr(_to_literal(values)).encode())
    except _UncacheableError:
        return None


def _hash_bytes(content: Any) -> str:
    return hashlib.sha256(content).hexdigest()


def _to_literal(value: Any) -> object:
    """Convert `value` to exact built-in types, whose `repr` the language defines."""
    if value is None or isinstance(value, bool | range | torch.dtype | torch.device):
        return value
    for literal_type, convert in _LITERAL_CONVERTERS.items():
        if isinstance(value, literal_type):
            return convert(value)
    if isinstance(value, np.ndarray | np.generic):
        array = np.asarray(value)
        content = _to_literal(array.tolist()) if array.dtype.hasobject else _hash_bytes(array.ravel().view(np.uint8))
        return array.dtype.str, array.shape, content
    if isinstance(value, slice):
        return "slice", _to_literal([value.start, value.stop, value.step])
    if isinstance(value, list | tuple):
        return [_to_literal(item) for item in value]
    if isinstance(value, Mapping):
        return [(_to_literal(key), _to_literal(item)) for key, item in value.items()]
    if isinstance(value, BaseEstimator):
        return _get_qualified_name(type(value)), _to_literal(value.get_params(deep=False))
    if hasattr(value, "__qualname__"):
        return _get_qualified_name(value)
    if dataclasses.is_dataclass(value) or type(value).__module__.startswith("sklearn."):
        # Every attribute counts, so a new field cannot be forgotten. Renaming one only causes a cache miss.
        return _get_qualified_name(type(value)), _to_literal(vars(value))
    raise _UncacheableError


def _get_qualified_name(definition: Any) -> str:
    module, name = getattr(definition, "__module__", None) or "", definition.__qualname__
    # `functools.wraps` copies the name of the wrapped function, so the name must resolve to this very object.
    if module.partition(".")[0] in _VERSIONED_PACKAGES and getattr(sys.modules[module], name, None) is definition:
        return f"{module}.{name}"
    raise _UncacheableError


def compute_activation_digest(activation: nn.Module) -> str | None:
    """Hash the torch calls, constants, outputs and gradients of `activation` on a fixed input.

    Hashing its source would miss a changed global or helper function. Returns None if it cannot run on that input.
    """
    magnitudes = torch.logspace(-4, 4, 512)
    records: list[object] = [[parameter.requires_grad for parameter in activation.parameters()]]
    try:
        for training in (True, False):
            x = torch.stack([-magnitudes, 0 * magnitudes, magnitudes]).requires_grad_()
            with torch.random.fork_rng(devices=[]), torch.enable_grad():
                torch.default_generator.manual_seed(0)
                with _TorchCallLog(records):
                    y = activation.train(training)(x.clone())
                records.append(_to_arrays([y, *torch.autograd.grad(y.sum(), x)]))
    except Exception:  # For example, an activation with one weight per channel rejects this input shape.
        return None
    return compute_digest(records)


class _TorchCallLog(TorchFunctionMode):
    """Appends the name and arguments of each torch call to `records`."""

    def __init__(self, records: list[object]) -> None:
        super().__init__()
        self.records = records

    def __torch_function__(self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        self.records.append((resolve_name(func), list(kwargs), _to_arrays([*args, *kwargs.values()])))
        return func(*args, **kwargs)


def _to_arrays(values: list[Any]) -> object:
    return map_leaves(lambda tensor: tensor.numpy(force=True).copy(), Tensor, values)


def get_environment_versions() -> dict[str, str]:
    """Return the library versions, the Python version and the processor type, which determine a fit's rounding."""
    processor = f"{platform.system()} {platform.machine()} {torch.backends.cpu.get_cpu_capability()}"
    return {name: version(name) for name in _LIBRARIES} | {"python": platform.python_version(), "processor": processor}


def compute_source_digest(directory: Path) -> str:
    """Hash the Python files under `directory`, which detects an edit that leaves the version number unchanged."""
    return str(compute_digest([_hash_bytes(path.read_bytes()) for path in sorted(directory.rglob("*.py"))]))


# Computed on import, so that it describes the code that this process runs and not a later edit.
ENVIRONMENT_DIGEST = compute_digest(get_environment_versions(), compute_source_digest(Path(__file__).parents[1]))
