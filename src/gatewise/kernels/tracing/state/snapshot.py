"""A snapshot of the Python state that an activation can reach."""

import random
import sys
from collections.abc import Hashable
from operator import call, is_
from types import TracebackType

import numpy as np
from torch import nn

from gatewise.exceptions import NotFusableError
from gatewise.kernels.cache import WeakKeyCache
from gatewise.kernels.tracing.state.collector import StateCollector
from gatewise.kernels.tracing.state.visitors import select_visitor


class StateChangedError(NotFusableError):
    """An activation changed Python state as it ran. The argument describes that state."""

    def __str__(self) -> str:
        return f"it changes Python state as it runs ({self.args[0]})"


class StateSnapshot:
    """The current values of all mutable Python state that `module` can reach, or of none if `module` is None.

    As a context manager, it raises `StateChangedError` if that state differs at the end of the block.

    Raises:
        NotFusableError: If `module` reaches state that cannot be inspected, such as an iterator, or too much state.
    """

    def __init__(self, module: nn.Module | None) -> None:
        collector = StateCollector()
        if module is not None:
            collector.collect_state(module, select_visitor)
        self.has_module = module is not None
        self.tensor_ids = collector.tensor_ids
        self._unloaded_modules = collector.unloaded_modules
        self._bindings, self._records = collector.bindings, collector.records
        self._readers = [binding.read for binding in self._bindings]
        self._values = [binding.value for binding in self._bindings]

    def find_change(self) -> str | None:
        """Describe the first value that differs from the snapshot, or return None if none does."""
        are_bindings_identical = all(map(is_, map(call, self._readers), self._values))
        for record in self._records if are_bindings_identical else (*self._bindings, *self._records):
            if description := record.find_change():
                return description
        return None

    def is_complete(self) -> bool:
        """Return False if a module that the code imports has been loaded since the snapshot was taken."""
        return not self._unloaded_modules or self._unloaded_modules.isdisjoint(sys.modules)

    def restore_state(self) -> None:
        """Write back every value that differs from the snapshot."""
        for record in (*self._bindings, *self._records):
            if record.find_change():
                record.restore_state()

    def __enter__(self) -> None:
        return None

    def __exit__(self, error_type: object, error: BaseException | None, traceback: TracebackType | None) -> None:
        # A change takes precedence over another error, since the handler of `StateChangedError` undoes it.
        if (error is None or isinstance(error, Exception)) and (description := self.find_change()):
            raise StateChangedError(description)


EMPTY_SNAPSHOT = StateSnapshot(None)
_snapshots = WeakKeyCache[nn.Module, StateSnapshot]()


def get_current_snapshot(module: nn.Module) -> StateSnapshot:
    """Return a snapshot of `module`'s state. The previous one is reused if it is still valid, to skip the search."""
    snapshot = _snapshots.get(module)
    if snapshot is None or snapshot.find_change() or not snapshot.is_complete():
        snapshot = _snapshots[module] = StateSnapshot(module)
    return snapshot


def get_global_random_state() -> Hashable:
    """Return the states of Python's and NumPy's global generators, which compiled code can reach without a name."""
    _, words, position, *_ = np.random.get_state()
    return random.getstate(), np.asarray(words).tobytes(), position
