"""Transforms the leaves of nested containers."""

import copy
from collections import deque
from collections.abc import Callable, MutableMapping
from dataclasses import fields, is_dataclass
from typing import Any


def map_leaves(function: Callable[[Any], Any], leaf_type: type | tuple[type, ...], value: Any) -> Any:
    """Copy nested tuples, lists, deques, mappings and dataclasses, applying `function` to each `leaf_type` instance.

    Args:
        function: Maps a leaf to its replacement.
        leaf_type: The type or types of the leaves.
        value: A leaf or a container, which is not modified. Any other object is returned as it is.

    Examples:
        >>> map_leaves(str, int, {"sizes": (1, [2, 0.5])})
        {'sizes': ('1', ['2', 0.5])}
    """
    if isinstance(value, leaf_type):
        return function(value)
    if isinstance(value, (tuple, list, deque)):
        items = [map_leaves(function, leaf_type, item) for item in value]
        return type(value)(*items) if hasattr(value, "_fields") else type(value)(items)
    if isinstance(value, MutableMapping):
        mapping = copy.copy(value)
        for key, item in value.items():
            mapping[key] = map_leaves(function, leaf_type, item)
        return mapping
    if is_dataclass(value) and not isinstance(value, type):
        instance = copy.copy(value)
        for field in fields(value):
            object.__setattr__(instance, field.name, map_leaves(function, leaf_type, getattr(value, field.name)))
        return instance
    return value
