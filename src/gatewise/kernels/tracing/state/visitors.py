"""For each type of object, the function that records its state and queues the objects that it refers to."""

import array
import datetime
import decimal
import enum
import functools
import logging
import pathlib
import random
import re
import sys
import threading
import types
import weakref
from collections import OrderedDict, defaultdict, deque
from collections.abc import Mapping
from functools import lru_cache, partial
from typing import Any

import numpy as np
from torch import Tensor, nn

from gatewise._utils.torch_internals import find_hook_attributes, get_submodule_table
from gatewise.exceptions import NotFusableError
from gatewise.kernels.tracing.state.collector import StateCollector, Visitor
from gatewise.kernels.tracing.state.introspection import (
    CONSTRUCTORS,
    LIBRARY_PACKAGES,
    ClassInfo,
    describe_class,
    find_code_names,
    get_package_name,
    is_native_class,
)
from gatewise.kernels.tracing.state.records import BindingRecord, CopyRecord

# An array counts toward `MAX_ITEM_COUNT` as one item per this many bytes.
_BYTES_PER_ITEM = 64
_STATELESS_PACKAGES = frozenset({"torch", "gatewise", "math", "builtins", "operator", "logging", "warnings"})
# Immutable, or with state that no computation depends on.
_IGNORED_TYPES = (
    *(int, float, complex, str, bytes, types.CodeType, range, slice, type(...), decimal.Decimal, enum.Enum, re.Pattern),
    *(datetime.date, datetime.time, datetime.timedelta, pathlib.PurePath, np.generic, np.dtype, np.ufunc),
    *(types.MemberDescriptorType, types.GetSetDescriptorType, types.MethodDescriptorType, types.WrapperDescriptorType),
    *(logging.Logger, type(threading.Lock()), type(threading.RLock())),
)
# Native types that keep all their mutable state in `__dict__`, and the attributes that hold their other references.
_WRAPPER_ATTRIBUTES: dict[type, tuple[str, ...]] = {
    object: (),
    types.SimpleNamespace: (),
    threading.local: (),
    types.MethodType: ("__self__", "__func__"),
    types.MethodWrapperType: ("__self__",),
    staticmethod: ("__func__",),
    classmethod: ("__func__",),
    property: ("fget", "fset", "fdel"),
    partial: ("func", "args", "keywords"),
    type(functools.cache(print)): ("__wrapped__",),
    defaultdict: ("default_factory",),
}
_CONTAINER_TYPES = (OrderedDict, dict, list, set, deque)
_MODULE_ATTRIBUTES = frozenset(vars(nn.Module())) - {"training"}
_CELL_CONTENTS = vars(types.CellType)["cell_contents"]


def _visit_nothing(collector: StateCollector, value: object) -> None:
    return None


def _visit_opaque_object(collector: StateCollector, value: object) -> None:
    raise NotFusableError(f"it changes Python state, or may: the state of a {type(value).__name__} cannot be inspected")


def _visit_function(collector: StateCollector, function: types.FunctionType) -> None:
    code, scope = function.__code__, function.__globals__
    is_library = get_package_name(scope.get("__name__")) in LIBRARY_PACKAGES
    if is_library and not hasattr(function, "__wrapped__"):
        return
    if function.__closure__:
        for name, cell in zip(code.co_freevars, function.__closure__, strict=True):
            collector.record_binding(BindingRecord.from_descriptor(cell, _CELL_CONTENTS, name))
    if is_library:
        return
    for name in ("__code__", "__defaults__", "__kwdefaults__"):
        if getattr(function, name):
            accessors = (partial(accessor, function, name) for accessor in (getattr, setattr, delattr))
            collector.record_binding(BindingRecord(name, *accessors))
    global_names, attribute_names, imported_modules, uses_reflection = find_code_names(code)
    collector.attribute_names |= attribute_names
    collector.uses_reflection |= uses_reflection
    collector.record_names(scope, global_names)
    collector.add_namespace(vars(function))
    if imported_modules:
        collector.pending += map(sys.modules.get, imported_modules)
        collector.unloaded_modules.update(name for name in imported_modules if name not in sys.modules)
    if "globals" in global_names:
        collector.add_namespace(scope)


def _visit_builtin(collector: StateCollector, function: types.BuiltinFunctionType) -> None:
    if not isinstance(function.__self__, types.ModuleType):
        collector.pending.append(function.__self__)


def _visit_python_module(collector: StateCollector, module: types.ModuleType) -> None:
    package = get_package_name(module.__name__)
    if package not in _STATELESS_PACKAGES:
        collector.add_namespace(vars(module), excluded_names=("stdout", "stderr") if package == "sys" else ())


def _visit_class(collector: StateCollector, cls: type) -> None:
    """Visit a class that the code names, and so may instantiate."""
    for base in _visit_methods(collector, describe_class(cls)):
        collector.pending += map(vars(base).get, CONSTRUCTORS)


def _visit_methods(collector: StateCollector, info: ClassInfo) -> tuple[type, ...]:
    for base, method_names in zip(info.user_classes, info.implicit_methods, strict=True):
        collector.add_class(base, method_names)
    return info.user_classes


def _visit_instance(collector: StateCollector, instance: object) -> None:
    cls: type = type(instance)
    info = describe_class(cls)
    _visit_methods(collector, info)
    for name, descriptor in info.slots:
        collector.record_binding(BindingRecord.from_descriptor(instance, descriptor, name))
    namespace = getattr(instance, "__dict__", None) if not info.slots or cls.__dictoffset__ else None
    if namespace is None:
        return
    if info.has_library_code:
        collector.pending.append(namespace)
        return
    collector.add_namespace(namespace)
    if not info.user_classes:
        collector.record_all_entries(namespace)


def _visit_wrapper(collector: StateCollector, wrapper: object, attribute_names: tuple[str, ...]) -> None:
    collector.pending += [getattr(wrapper, name) for name in attribute_names]


def _visit_torch_module(collector: StateCollector, module: nn.Module) -> None:
    cls: type = type(module)
    info, namespace = describe_class(cls), vars(module)
    _visit_methods(collector, info)
    collector.add_namespace(namespace)
    collector.record_names(namespace, ["forward"])
    if id(module) not in collector.root_module_ids:  # A hook on the activation itself already prevents fusion.
        collector.pending += map(namespace.get, find_hook_attributes())
    # Parameters, buffers and submodules are attributes too, which the module keeps in separate dictionaries.
    for table in map(namespace.get, _MODULE_ATTRIBUTES):
        if isinstance(table, dict) and (table or (info.user_classes and table is get_submodule_table(module))):
            collector.add_namespace(table)
    if not info.user_classes or isinstance(module, nn.Sequential | nn.ModuleList | nn.ModuleDict):
        collector.record_container(get_submodule_table(module), dict)
        if get_package_name(cls.__module__) == "gatewise":
            collector.record_names(namespace, namespace.keys() - _MODULE_ATTRIBUTES)
    else:
        collector.deferred_modules.append(module)


def _visit_tensor(collector: StateCollector, tensor: Tensor) -> None:
    """Visit a tensor's Python attributes. `OpRecorder` rejects any op that writes to its values."""
    collector.tensor_ids.add(id(tensor))
    collector.add_namespace(vars(tensor))


def _visit_immutable_container(collector: StateCollector, container: Any) -> None:
    collector.push_items(list(container.values() if isinstance(container, Mapping) else container))


def _visit_weak_reference(collector: StateCollector, reference: weakref.ref[Any]) -> None:
    collector.pending.append(reference())


def _visit_array(collector: StateCollector, values: np.ndarray[Any, Any]) -> None:
    collector.count_items(values.nbytes // _BYTES_PER_ITEM)
    collector.records.append(CopyRecord(values, values.copy, partial(np.copyto, values), np.ndarray.tobytes))
    if values.dtype == object:
        collector.push_items(list(values.flat))


def _visit_buffer(collector: StateCollector, buffer: Any) -> None:
    collector.count_items(len(buffer) // _BYTES_PER_ITEM)
    read, write = partial(buffer.__getitem__, slice(None)), partial(buffer.__setitem__, slice(None))
    collector.records.append(CopyRecord(buffer, read, write, bytes))


def _visit_python_generator(collector: StateCollector, generator: random.Random) -> None:
    if isinstance(generator, random.SystemRandom):
        raise NotFusableError("it can draw random numbers (SystemRandom)")
    collector.records.append(CopyRecord(generator, generator.getstate, generator.setstate, tuple))


def _visit_numpy_generator(collector: StateCollector, generator: Any) -> None:
    if isinstance(generator, np.random.RandomState):
        read, write = partial(generator.get_state, legacy=False), generator.set_state
    else:
        bits = getattr(generator, "bit_generator", generator)
        read, write = partial(getattr, bits, "state"), partial(setattr, bits, "state")
    collector.records.append(CopyRecord(generator, read, write))


_VISITORS: tuple[tuple[Any, Visitor], ...] = (
    (_IGNORED_TYPES, _visit_nothing),
    (types.FunctionType, _visit_function),
    (types.BuiltinFunctionType, _visit_builtin),
    (types.ModuleType, _visit_python_module),
    (type, _visit_class),
    (nn.Module, _visit_torch_module),
    (Tensor, _visit_tensor),
    (np.ndarray, _visit_array),
    ((bytearray, array.array), _visit_buffer),
    (random.Random, _visit_python_generator),
    ((np.random.Generator, np.random.BitGenerator, np.random.RandomState), _visit_numpy_generator),
    (weakref.ref, _visit_weak_reference),
)


@lru_cache(1024)
def select_visitor(cls: type) -> Visitor:
    """Return the function that records an instance of `cls` and queues the objects that it refers to."""
    for bases, visitor in _VISITORS:
        if issubclass(cls, bases):
            return visitor
    # The most derived class that is implemented natively. Only such a class can hold state outside its attributes.
    native_base = next(base for base in cls.__mro__ if is_native_class(base))
    visitors: list[Visitor] = []
    if container_base := next((base for base in _CONTAINER_TYPES if issubclass(cls, base)), None):
        visitors.append(partial(StateCollector.record_container, base=container_base))
    elif issubclass(cls, tuple | frozenset | types.MappingProxyType):
        visitors.append(_visit_immutable_container)
    elif native_base not in _WRAPPER_ATTRIBUTES:
        is_stateless = get_package_name(native_base.__module__) in ("torch", "numpy") and not hasattr(cls, "__next__")
        is_stateless |= cls.__name__ == "cython_function_or_method"
        return _visit_nothing if is_stateless else _visit_opaque_object
    if attribute_names := _WRAPPER_ATTRIBUTES.get(native_base):
        visitors.append(partial(_visit_wrapper, attribute_names=attribute_names))
    if cls is not native_base or not visitors:
        visitors.append(_visit_instance)
    if len(visitors) == 1:
        return visitors[0]

    def visit_all(collector: StateCollector, value: object) -> None:
        for visitor in visitors:
            visitor(collector, value)

    return visit_all
