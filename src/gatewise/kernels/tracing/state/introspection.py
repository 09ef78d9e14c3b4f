"""Finds the names that a code object uses, and the methods and slots of a class."""

import dis
import sys
import types
from functools import lru_cache
from typing import Any, NamedTuple

LIBRARY_PACKAGES = frozenset({"torch", "gatewise", "numpy", *sys.stdlib_module_names})
"""The packages whose code is not searched."""
# Code that names one of these can reach an attribute or a global without naming it.
_REFLECTION_NAMES = frozenset({"getattr", "setattr", "delattr", "vars", "globals", "__dict__", "attrgetter"})
_AUTOGRAD_METHODS = frozenset({"forward", "backward", "setup_context"})
CONSTRUCTORS = frozenset({"__init__", "__new__", "__post_init__"})
_UNCALLED_METHODS = CONSTRUCTORS | {"__repr__", "__annotate_func__", "__getstate__", "__setstate__", "__deepcopy__"}


class CodeNames(NamedTuple):
    """The names that a function uses, and whether it can reach others through reflection."""

    global_names: tuple[str, ...]
    attribute_names: frozenset[str]
    imported_modules: tuple[str, ...]
    uses_reflection: bool


@lru_cache(1024)
def find_code_names(code: types.CodeType) -> CodeNames:
    """Return the names that `code` and the functions nested in it use."""
    global_names, attribute_names, imported_modules = set(), set(), set()
    pending = [code]
    while pending:
        code = pending.pop()
        pending += [constant for constant in code.co_consts if isinstance(constant, types.CodeType)]
        for instruction in dis.get_instructions(code):
            if instruction.opname == "IMPORT_NAME":
                imported_modules |= {instruction.argval, instruction.argval.partition(".")[0]}
            elif instruction.opname.endswith(("_GLOBAL", "_NAME")):
                global_names.add(instruction.argval)
            elif instruction.opcode in dis.hasname:
                attribute_names.add(instruction.argval)
    uses_reflection = not _REFLECTION_NAMES.isdisjoint(global_names | attribute_names)
    return CodeNames(tuple(global_names), frozenset(attribute_names), tuple(imported_modules), uses_reflection)


def get_package_name(module_name: object) -> str:
    """Return the top-level package of `module_name`, or an empty string if that is not a string."""
    return module_name.partition(".")[0] if isinstance(module_name, str) else ""


class ClassInfo(NamedTuple):
    """The parts of a class that the search follows."""

    user_classes: tuple[type, ...]
    """The classes in the MRO whose code is searched."""
    implicit_methods: tuple[tuple[str, ...], ...]
    """For each of `user_classes`, the methods that can run without being named, such as `__call__` and `forward`."""
    slots: tuple[tuple[str, Any], ...]
    has_library_code: bool
    """Whether an instance has methods that are not searched, and that may use any of its attributes."""


@lru_cache(1024)
def describe_class(cls: type) -> ClassInfo:
    """Inspect the MRO of `cls`."""
    user_classes = tuple(base for base in cls.__mro__ if get_package_name(base.__module__) not in LIBRARY_PACKAGES)
    implicit_methods = tuple(
        tuple(
            name
            for name, value in vars(base).items()
            if name in _AUTOGRAD_METHODS
            or (name.startswith("__") and name not in _UNCALLED_METHODS and callable(value))
        )
        for base in user_classes
    )
    slots = tuple(
        (name, value)
        for base in cls.__mro__
        if "__slots__" in vars(base)
        for name, value in vars(base).items()
        if isinstance(value, types.MemberDescriptorType)
    )
    has_library_code = get_package_name(cls.__module__) in LIBRARY_PACKAGES - {"torch", "builtins", "types", "argparse"}
    has_library_code |= any(base.__module__ in ("collections", "queue") for base in cls.__mro__)
    return ClassInfo(user_classes, implicit_methods, slots, has_library_code)


def is_native_class(cls: type) -> bool:
    """Return whether `cls` was defined by an extension module or the interpreter, and not by a class statement."""
    immutable_type_flag = 1 << 8
    return bool(cls.__flags__ & immutable_type_flag) or isinstance(vars(cls).get("__new__"), types.BuiltinFunctionType)
