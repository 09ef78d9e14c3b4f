"""The eviction policy of the caches."""

import gc
import weakref

import torch
from torch import nn

from gatewise.kernels.backends.fused import clear_plan_cache
from gatewise.kernels.cache import LruCache, WeakKeyCache
from tests.support.layers import make_input, make_layer


def test_lru_cache_evicts_least_recently_used_entry():
    cache = LruCache(max_size=2)
    cache.get_entry("first").value = 1
    cache.get_entry("second").value = 2
    cache.get_entry("first")
    cache.get_entry("third").value = 3
    assert [cache.get_entry(key).value for key in ("first", "third", "second")] == [1, 3, None]


def test_weak_key_cache_releases_key_that_its_value_refers_to():
    cache, module = WeakKeyCache(), nn.Tanh()
    cache[module] = [module]
    reference = weakref.ref(module)
    del module
    gc.collect()
    assert reference() is None


def test_backward_succeeds_after_plan_is_evicted():
    layer = make_layer()
    x = make_input(layer).requires_grad_()
    (expected,) = torch.autograd.grad(layer(x)[0].sum(), x)
    output, _ = layer(x)
    clear_plan_cache()
    assert torch.equal(torch.autograd.grad(output.sum(), x)[0], expected)
