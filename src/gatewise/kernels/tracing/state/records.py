"""Saved values of single mutable Python objects, each of which can detect a change and undo it."""

import pickle
from collections import OrderedDict
from collections.abc import Callable
from functools import partial
from operator import delitem, is_, setitem
from typing import Any, Protocol, Self

import numpy as np

MISSING = object()
"""The value of a name that is not bound."""

_VALUE_TYPES = (int, float, complex, str, bytes, np.generic)


class StateRecord(Protocol):
    """The saved value of one mutable object."""

    def find_change(self) -> str | None:
        """Describe the object if it differs from the saved value, and otherwise return None."""

    def restore_state(self) -> None:
        """Write the saved value back to the object."""


def _is_equivalent(first: Any, second: Any) -> bool:
    """Compare immutable values by equality, and everything else by identity."""
    if first is second or type(first) is not type(second):
        return first is second
    if isinstance(first, tuple):
        return len(first) == len(second) and all(map(_is_equivalent, first, second))
    return isinstance(first, _VALUE_TYPES) and bool(first == second)


class BindingRecord:
    """One name and the object that it is bound to.

    Args:
        name: The name, for messages.
        read: Returns the current object, or `MISSING`.
        write: Binds the name to an object.
        delete: Unbinds the name.
    """

    __slots__ = ("_delete", "_name", "_write", "read", "value")

    def __init__(
        self, name: str, read: Callable[[], Any], write: Callable[[Any], None], delete: Callable[[], None]
    ) -> None:
        self._name, self.read, self._write, self._delete = name, read, write, delete
        self.value = read()

    @classmethod
    def from_namespace(cls, namespace: Any, name: str, owner: type | None) -> Self:
        """Record an entry of `namespace`: globals, or the `__dict__` of an instance or of the class `owner`."""
        read = partial(namespace.get, name, MISSING)
        if owner is None:
            return cls(name, read, partial(setitem, namespace, name), partial(delitem, namespace, name))
        return cls(name, read, partial(setattr, owner, name), partial(delattr, owner, name))

    @classmethod
    def from_descriptor(cls, instance: object, descriptor: Any, name: str) -> Self:
        """Record an attribute that is not stored in a dictionary, such as a slot or the contents of a cell."""

        def read_value() -> Any:
            try:
                return descriptor.__get__(instance)
            except (AttributeError, ValueError):  # An empty cell raises ValueError.
                return MISSING

        return cls(name, read_value, partial(descriptor.__set__, instance), partial(descriptor.__delete__, instance))

    def find_change(self) -> str | None:
        return None if _is_equivalent(self.read(), self.value) else f"the value of {self._name!r}"

    def restore_state(self) -> None:
        if self.value is MISSING:
            self._delete()
        else:
            self._write(self.value)


class ContainerRecord:
    """The items of a dict, list, set or deque. Only the methods of `base`, that built-in type, are called."""

    __slots__ = ("_base", "_container", "items")

    def __init__(self, container: Any, base: Any) -> None:
        self._container, self._base = container, base
        self.items = self._read_items()
        """For a dict, its keys followed by its values."""

    def _read_items(self) -> list[Any]:
        base, container = self._base, self._container
        if base is dict or base is OrderedDict:
            return [*base.keys(container), *base.values(container)]
        return [*base.__iter__(container)]

    def find_change(self) -> str | None:
        container = self._container
        items = [*container, *container.values()] if type(container) is dict else self._read_items()
        if len(items) == len(self.items) and (
            all(map(is_, items, self.items)) or all(map(_is_equivalent, items, self.items))
        ):
            return None
        return f"the items of a {type(self._container).__name__}"

    def restore_state(self) -> None:
        base, container, items = self._base, self._container, self.items
        base.clear(container)
        if issubclass(base, dict):
            for key, value in zip(items, items[len(items) // 2 :], strict=False):
                base.__setitem__(container, key, value)
        else:
            (set.update if base is set else base.extend)(container, items)


class CopyRecord:
    """An object with native state, such as an array or a random generator.

    Args:
        instance: The object.
        read: Returns a copy of the state.
        write: Sets the state from such a copy.
        encode: Converts such a copy to a value that `==` can compare.
    """

    __slots__ = ("_encode", "_encoded_state", "_instance", "_read", "restore_state")

    def __init__(
        self,
        instance: object,
        read: Callable[[], Any],
        write: Callable[[Any], None],
        encode: Callable[[Any], Any] = pickle.dumps,
    ) -> None:
        state = read()
        self._instance, self._read, self._encode, self._encoded_state = instance, read, encode, encode(state)
        self.restore_state: Callable[[], None] = partial(write, state)

    def find_change(self) -> str | None:
        is_unchanged = self._encode(self._read()) == self._encoded_state
        return None if is_unchanged else f"the state of a {type(self._instance).__name__}"
