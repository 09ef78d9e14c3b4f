"""The worklist of the search for mutable state, and the records that it produces."""

import os
import random
import secrets
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np
from torch import nn

from gatewise._utils.torch_internals import get_submodule_table
from gatewise.exceptions import NotFusableError
from gatewise.kernels.tracing.state.records import BindingRecord, ContainerRecord, StateRecord

# The state is compared on every call, so its size is bounded.
MAX_OBJECT_COUNT = 5_000
MAX_ITEM_COUNT = 200_000

_SCALAR_TYPES = frozenset({type(None), bool, int, float, complex, str, bytes, object})
_ENTROPY_SOURCE_IDS = frozenset(
    map(id, (os.urandom, secrets, random.Random, random.SystemRandom, np.random.default_rng, np.random.RandomState))
)
_SUBMODULE_ITERATORS = frozenset({"children", "named_children", "modules", "named_modules", "get_submodule", "apply"})

Visitor = Callable[["StateCollector", Any], None]
"""Records the state of one object, and queues the objects that it refers to."""


class StateCollector:
    """Saves the state that is reachable from a module.

    Every mutable reference that the search follows is recorded, so the result is valid until a record changes.

    Attributes:
        bindings: The records of names.
        records: The records of containers and of native objects.
        tensor_ids: The `id` of each reachable tensor.
        unloaded_modules: The modules that the code imports, and that were not searched because they are not loaded.
        pending: The objects that remain to be visited.
        attribute_names: The attribute names that occur in the code found so far.
        uses_reflection: Whether that code can reach an attribute or a global without naming it.
        deferred_modules: The torch modules whose children are visited only if the code can iterate over them.
        root_module_ids: The `id` of the root module and of each of its descendants.
    """

    def __init__(self) -> None:
        self.bindings: list[BindingRecord] = []
        self.records: list[StateRecord] = []
        self.tensor_ids: set[int] = set()
        self.unloaded_modules: set[str] = set()
        self.pending: list[Any] = []
        self.attribute_names: set[str] = set()
        self.uses_reflection = False
        self.deferred_modules: list[nn.Module] = []
        self.root_module_ids: set[int] = set()
        # These hold each object, so that its `id` is not reused.
        self._visited: dict[int, object] = {}
        self._expanded: dict[int, object] = {}
        self._item_count = 0
        # Each namespace, its class if it is a class's, and the names in it that are already recorded or excluded.
        self._namespaces: list[tuple[Mapping[str, Any], type | None, set[str]]] = []

    def collect_state(self, root: nn.Module, select_visitor: Callable[[type], Visitor]) -> None:
        """Search from `root`. Raises `NotFusableError` at state that cannot be inspected, or past the limits."""
        pending, visited = self.pending, self._visited
        pending.append(root)
        self.root_module_ids.update(map(id, root.modules()))
        while pending:
            while pending:
                value = pending.pop()
                if type(value) not in _SCALAR_TYPES and id(value) not in visited:
                    visited[id(value)] = value
                    if id(value) in _ENTROPY_SOURCE_IDS:
                        raise NotFusableError(f"it can draw random numbers ({value.__name__})")
                    if len(visited) + len(self._expanded) > MAX_OBJECT_COUNT:
                        raise NotFusableError(f"it reaches over {MAX_OBJECT_COUNT:,} Python objects, too many to check")
                    select_visitor(type(value))(self, value)
            self._visit_named_attributes()

    def _visit_named_attributes(self) -> None:
        """Record and queue the entries of each namespace that the code found so far can name."""
        for namespace, owner, recorded_names in self._namespaces:
            names = self.attribute_names - recorded_names
            if self.uses_reflection:
                names |= {name for name in list(namespace) if not str(name).startswith("__")} - recorded_names
                self.record_all_entries(namespace)
            if names:
                recorded_names |= names
                self.record_names(namespace, names, owner)
        if self.uses_reflection or not _SUBMODULE_ITERATORS.isdisjoint(self.attribute_names):
            while self.deferred_modules:
                self.record_container(get_submodule_table(self.deferred_modules.pop()), dict)

    def add_namespace(
        self, namespace: Mapping[str, Any], owner: type | None = None, excluded_names: Iterable[str] = ()
    ) -> None:
        """Follow the entries of `namespace` that the code names. `owner` is the class, if it is a class's."""
        self._namespaces.append((namespace, owner, set(excluded_names)))

    def add_class(self, cls: type, method_names: Iterable[str]) -> None:
        """Follow the attributes of `cls` that the code names, and `method_names` in any case."""
        if id(cls) not in self._expanded:
            self._expanded[id(cls)] = cls
            self.add_namespace(vars(cls), cls)
            self.record_names(vars(cls), method_names, cls)

    def record_all_entries(self, namespace: Mapping[str, Any]) -> None:
        """Record all of `namespace`, in which code that is not searched, or that uses reflection, may bind any name."""
        if type(namespace) is dict and id(namespace) not in self._expanded:
            self._expanded[id(namespace)] = namespace
            self.records.append(ContainerRecord(namespace, dict))

    def record_names(self, namespace: Mapping[str, Any], names: Iterable[str], owner: type | None = None) -> None:
        """Record and queue the entries `names` of `namespace`, including those that are not bound."""
        for name in names:
            self.record_binding(BindingRecord.from_namespace(namespace, name, owner))

    def record_binding(self, record: BindingRecord) -> None:
        """Add `record`, and queue its value."""
        self.bindings.append(record)
        self.pending.append(record.value)

    def record_container(self, container: Any, base: Any) -> None:
        """Record and queue the items of `container`, an instance of the built-in type `base`."""
        self.count_items(base.__len__(container) // 2)
        record = ContainerRecord(container, base)
        self.records.append(record)
        self.push_items(record.items)

    def push_items(self, items: list[Any]) -> None:
        """Count and queue the `items` of a container."""
        self.count_items(len(items))
        if not _SCALAR_TYPES.issuperset(map(type, items)):
            self.pending += items

    def count_items(self, item_count: int) -> None:
        """Add `item_count` to the total, and raise `NotFusableError` if that exceeds `MAX_ITEM_COUNT`."""
        self._item_count += item_count
        if self._item_count > MAX_ITEM_COUNT:
            raise NotFusableError(
                "it reaches containers or arrays that are too large to check for changes on each call"
            )
