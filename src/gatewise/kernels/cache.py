"""The caches of traces, programs and plans.

There is one eviction policy: a cache has a maximum size, and evicts its least recently used entry. A pure function
uses `functools.lru_cache` directly, and `LruCache` serves code that must look up a value without computing it. The
exception is a cache whose keys are a user's objects: `WeakKeyCache` must not extend their lifetime.

Eviction never changes a result. It only causes a value to be computed again.
"""

import gc
from collections.abc import Callable
from functools import lru_cache
from weakref import WeakKeyDictionary


class CacheEntry[Value]:
    """The entry for one key of an `LruCache`. `value` is None until a caller assigns it."""

    __slots__ = ("value",)

    def __init__(self) -> None:
        self.value: Value | None = None


class LruCache[Value]:
    """A thread-safe cache of at most `max_size` entries, in which a hit runs no Python code.

    Attributes:
        get_entry: Returns the entry whose key is the tuple of the arguments, and creates an empty one if necessary.

    Examples:
        >>> cache = LruCache[str](max_size=8)
        >>> cache.get_entry("gru", 64).value = "plan"
        >>> cache.get_entry("gru", 64).value, cache.get_entry("gru", 32).value
        ('plan', None)
    """

    def __init__(self, max_size: int) -> None:
        self.get_entry: Callable[..., CacheEntry[Value]] = lru_cache(max_size)(lambda *_: CacheEntry())


class WeakKeyCache[Key, Value](WeakKeyDictionary[Key, Value]):
    """A module-level cache that keeps no key alive, even if the key's value refers back to it.

    Such a reference would defeat the weak key, so the cache is cleared before an old generation is garbage-collected.
    """

    def __init__(self) -> None:
        super().__init__()
        gc.callbacks.append(self._clear_before_collection)

    def _clear_before_collection(self, phase: str, info: dict[str, int]) -> None:
        if phase == "start" and info["generation"]:
            self.clear()
