"""An activation whose Python code changes state has to run at every step, so it cannot be fused."""

import array
import collections
import dataclasses
import functools
import gc
import itertools
import logging
import queue
import random
import sys
import threading
import weakref
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from torch import nn

import gatewise as gw
from gatewise.exceptions import FallbackWarning, NotFusableError
from tests.support.compare import assert_close, assert_equal, make_reference_layer, run_forward_backward
from tests.support.layers import make_call, make_input, make_layer


class CountingGate(nn.Module):
    calls = 0

    def forward(self, x):
        self.calls += 1
        return torch.sigmoid(x * (1 if self.calls < 1000 else 3))


def make_counting_closure():
    calls = 0

    def apply_gate(x):
        nonlocal calls
        calls += 1
        return torch.sigmoid(x * (1 if calls < 1000 else 3))

    return apply_gate


def make_rarely_scaled_gate(draw):
    return lambda x: torch.sigmoid(x * (1 if draw() > 1e-9 else 3))


def make_gate_with_generator():
    generator = np.random.default_rng(0)
    return lambda x: torch.sigmoid(x * (1 if generator.random() > 1e-9 else 3))


@pytest.mark.parametrize(
    "make_gate",
    [
        CountingGate,
        make_counting_closure,
        make_gate_with_generator,
        lambda: make_rarely_scaled_gate(random.random),
        lambda: make_rarely_scaled_gate(np.random.rand),
    ],
)
def test_gate_with_python_state_is_not_fused(make_gate):
    x, settings = torch.randn(5, 2, 3), {"scale": 1}
    stateless_layer = gw.nn.GRU(3, 8, gate=lambda x: torch.sigmoid(x * settings["scale"]))
    assert stateless_layer.explain_backend(x).startswith("fused")
    with pytest.warns(FallbackWarning, match="changes Python state"):
        gw.nn.GRU(3, 8, gate=make_gate())(x)


def make_counting_gate(count_call):
    """Return a gate whose slope changes after 8 calls: within one sequence, but later than any trace would reach."""
    return lambda x: torch.sigmoid(x * (1 if count_call() <= 8 else 3))


def make_item_counter(container, key=0):
    def count_call():
        container[key] += 1
        return int(container[key])

    return count_call


def make_attribute_counter(owner):
    def count_call():
        owner.count += 1
        return owner.count

    return count_call


def make_length_counter(container, add_item):
    return lambda: add_item(container) or len(container)


def make_nested_list_counter():
    state = {"counts": ([[0]],)}
    return lambda: make_item_counter(state["counts"][0][0])()


def make_nested_attribute_counter():
    state = SimpleNamespace(inner=SimpleNamespace(count=0))
    return lambda: make_attribute_counter(state.inner)()


def make_default_argument_counter():
    def count_call(calls=[]):  # noqa: B006 - the mutable default is the state under test
        calls.append(None)
        return len(calls)

    return count_call


def make_reflective_counter():
    state, name = type("State", (), {})(), "call" + str(0)
    return lambda: setattr(state, name, getattr(state, name, 0) + 1) or getattr(state, name)


def make_thread_local_counter():
    state = threading.local()
    state.count = 0
    return make_attribute_counter(state)


def make_queue_counter():
    calls = queue.Queue()
    return lambda: calls.put(None) or calls.qsize()


def make_toggle():
    state = {"is_on": False}
    return lambda: state.update(is_on=not state["is_on"]) or 9 * state["is_on"]


def make_random_counter(draw):
    return lambda: 9 * (draw() > 0.8)


def make_global_random_counter():
    random.seed(1)
    return lambda: 9 * (random.random() > 0.8)


def make_global_numpy_counter():
    np.random.seed(1)
    return lambda: 9 * (np.random.rand() > 0.7)


def make_local_import_counter():
    def count_call():
        from random import random as draw

        return 9 * (draw() > 0.8)

    random.seed(1)
    return count_call


GLOBAL_STATE = {"count": 0}


def increment_global_count():
    GLOBAL_STATE["count"] += 1
    return GLOBAL_STATE["count"]


def make_global_counter():
    GLOBAL_STATE["count"] = 0
    return lambda: increment_global_count()


@dataclasses.dataclass(slots=True)
class SlotCounter:
    count: int = 0

    def __call__(self):
        self.count += 1
        return self.count


def make_function_attribute_counter():
    def count_call():
        count_call.count += 1
        return count_call.count

    count_call.count = 0
    return count_call


COUNTERS = {
    "dict": lambda: make_item_counter({0: 0}),
    "defaultdict": lambda: make_item_counter(collections.defaultdict(int)),
    "counter": lambda: make_item_counter(collections.Counter()),
    "ordered_dict": lambda: make_item_counter(collections.OrderedDict({0: 0})),
    "user_dict": lambda: make_item_counter(collections.UserDict({0: 0})),
    "nested_list": make_nested_list_counter,
    "set": lambda: make_length_counter(set(), lambda items: items.add(len(items))),
    "deque": lambda: make_length_counter(collections.deque(), lambda items: items.append(None)),
    "queue": make_queue_counter,
    "nested_attribute": make_nested_attribute_counter,
    "class_attribute": lambda: make_attribute_counter(type("State", (), {"count": 0})),
    "inherited_attribute": lambda: make_attribute_counter(type("State", (), {"count": 0})()),
    "function_attribute": make_function_attribute_counter,
    "slot": SlotCounter,
    "bound_method": lambda: SlotCounter().__call__,
    "partial": lambda: functools.partial(SlotCounter.__call__, SlotCounter()),
    "decorated": lambda: torch.no_grad()(make_item_counter([0])),
    "default_argument": make_default_argument_counter,
    "reflection": make_reflective_counter,
    "thread_local": make_thread_local_counter,
    "global_of_a_callee": make_global_counter,
    "toggle": make_toggle,
    "numpy_array": lambda: make_item_counter(np.zeros(1)),
    "bytearray": lambda: make_item_counter(bytearray(1)),
    "array": lambda: make_item_counter(array.array("i", [0])),
    "itertools_count": lambda: itertools.count(1).__next__,
    "iterator": lambda: functools.partial(next, iter(range(1, 1000))),
    "generator": lambda: functools.partial(next, (count for count in range(1, 1000))),
    "random_instance": lambda: make_random_counter(random.Random(1).random),
    "numpy_generator": lambda: make_random_counter(np.random.default_rng(1).random),
    "numpy_random_state": lambda: make_random_counter(np.random.RandomState(1).rand),
    "global_random": make_global_random_counter,
    "global_numpy_random": make_global_numpy_counter,
    "local_import": make_local_import_counter,
}


def assert_falls_back_to_reference(make_gate):
    """Check two calls against the reference back end. Tracing must leave the gate's state unchanged."""
    reference = make_layer(gate=make_gate(), backend="reference")
    call = make_call(reference)
    expected = [run_forward_backward(reference, **call) for _ in range(2)]
    layer = make_layer(gate=make_gate(), backend="auto")
    layer.load_state_dict(reference.state_dict())
    assert layer.explain_backend(call["x"]).startswith("reference")
    with pytest.warns(FallbackWarning, match="changes Python state") as warnings:
        actual = [run_forward_backward(layer, **call) for _ in range(2)]
    assert len(warnings) == 1
    assert_equal(actual, expected)


@pytest.mark.parametrize("make_counter", COUNTERS.values(), ids=COUNTERS)
def test_gate_that_changes_nested_state_equals_reference(make_counter):
    # A stateless gate with the same code and the same torch calls has already been traced.
    stateless_layer = make_layer(gate=make_counting_gate(lambda: 0))
    stateless_layer(make_input(stateless_layer))
    assert_falls_back_to_reference(lambda: make_counting_gate(make_counter()))


class NestedCounting(nn.Module):
    def __init__(self):
        super().__init__()
        self.statistics = {"calls": 0}

    def forward(self, x):
        if self.training:
            self.statistics["calls"] += 1
        return torch.sigmoid(x * (1 if self.statistics["calls"] <= 8 else 3))


class Wrapper(nn.Module):
    def __init__(self, inner):
        super().__init__()
        self.inner = inner

    def forward(self, x):
        return self.inner(x)


class RebindingBuffer(nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("offset", torch.zeros(()), persistent=False)

    def forward(self, x):
        self.offset = self.offset + 0.1
        return torch.sigmoid(x + self.offset)


@pytest.mark.parametrize(
    "make_gate", [NestedCounting, lambda: nn.Sequential(Wrapper(NestedCounting())), RebindingBuffer]
)
def test_module_that_changes_nested_state_equals_reference(make_gate):
    assert_falls_back_to_reference(make_gate)


def test_side_effect_that_starts_after_tracing_is_detected():
    layer = make_layer(gate=NestedCounting(), backend="auto").eval()
    x = make_input(layer)
    layer(x)
    assert layer.explain_backend(x).startswith("fused")
    with pytest.warns(FallbackWarning, match="changes Python state"):
        layer.train()(x)
    assert layer.gate.statistics["calls"] == 2 * len(x)


def test_callee_replaced_after_tracing_is_checked():
    callees = SimpleNamespace(count_call=lambda: 0)
    layer = make_layer(gate=make_counting_gate(lambda: callees.count_call()))
    x = make_input(layer)
    for _ in range(2):
        layer(x)
    callees.count_call = SlotCounter()
    with pytest.raises(NotFusableError, match=r"changes Python state as it runs \(the value of 'count'\)"):
        layer(x)


def test_gate_that_consumes_a_flag_equals_reference():
    state = {"is_first_call": False}

    def apply_gate(x):
        slope = 3 if state["is_first_call"] else 1
        state["is_first_call"] = False
        return torch.sigmoid(slope * x)

    layer = make_layer(gate=apply_gate, backend="auto")
    x = make_input(layer)
    layer(x)
    state["is_first_call"] = True
    with pytest.warns(FallbackWarning, match="changes Python state"):
        actual = layer(x)
    state["is_first_call"], layer.backend = True, "reference"
    assert_equal(actual, layer(x))


def test_layer_that_its_gate_refers_to_is_collected():
    def call_layer():
        layer = make_layer(gate=lambda x: torch.sigmoid(x * layer.num_layers))
        layer(make_input(layer))
        return weakref.ref(layer)

    reference = call_layer()
    gc.collect()
    assert reference() is None


def test_hook_on_called_module_runs_at_every_step():
    inner, outputs = nn.Sigmoid(), []
    layer = make_layer(gate=lambda x: inner(x), backend="auto")
    x = make_input(layer)
    layer(x)
    inner.register_forward_hook(lambda module, args, output: outputs.append(output))
    with pytest.warns(FallbackWarning, match="changes Python state"):
        layer(x)
    assert len(outputs) == 2 * len(x)


def test_gate_that_stores_inputs_receives_every_step_and_no_example():
    inputs = []
    layer = make_layer(gate=lambda x: inputs.append(x) or torch.sigmoid(x), backend="auto")
    x = make_input(layer, batch=5)
    with pytest.warns(FallbackWarning, match="changes Python state"):
        layer(x)
    assert [len(tensor) for tensor in inputs] == [5] * 2 * len(x)


def test_backward_that_changes_state_is_not_fused():
    class CountingBackward(torch.autograd.Function):
        calls = 0

        @staticmethod
        def forward(ctx, x):
            return x.tanh()

        @staticmethod
        def backward(ctx, gradient):
            CountingBackward.calls += 1
            return gradient

    layer = make_layer(candidate=CountingBackward.apply, backend="auto")
    x = make_input(layer)
    with pytest.warns(FallbackWarning, match="changes Python state"):
        run_forward_backward(layer, x)
    assert CountingBackward.calls == len(x)


@pytest.mark.parametrize(
    ("count_call", "reason"),
    [
        (lambda: np.random.default_rng().random(), "random numbers"),
        (random.SystemRandom().random, "random numbers"),
        (functools.partial(len, [0.0] * 300_000), "too large"),
    ],
)
def test_state_that_cannot_be_checked_is_not_fused(count_call, reason):
    layer = make_layer(gate=make_counting_gate(count_call))
    with pytest.raises(NotFusableError, match=reason):
        layer(make_input(layer))


class LazySlope(nn.Module):
    slope = None

    def forward(self, x):
        if self.slope is None:
            self.slope = 2.0
        self.unit_count = x.shape[-1] * 1000
        return torch.sigmoid(self.slope * x)


class Trainer(nn.Module):
    """Holds a setting that a gate reads, and other state that the gate never names."""

    def __init__(self):
        super().__init__()
        self.slope, self.batches, self.history = 2.0, iter(range(10)), [0.0] * 300_000
        self.optimizer = torch.optim.SGD([nn.Parameter(torch.ones(1))], lr=2.0)

    def make_gate(self):
        return lambda x: torch.sigmoid(self.slope * self.optimizer.param_groups[0]["lr"] * x)


@functools.cache
def compute_slope():
    return np.sqrt(4.0)


def log_and_activate(x):
    logging.getLogger(__name__).debug("gate called on Python %s", sys.version_info.major)
    return torch.sigmoid(2 * x)


@pytest.mark.parametrize(
    "make_gate",
    [
        LazySlope,
        lambda: Trainer().make_gate(),
        lambda: lambda x: (compute_slope() * x).sigmoid(),
        lambda: log_and_activate,
    ],
    ids=["lazy_attribute", "large_owner", "cached_function", "logging"],
)
def test_gate_without_recurring_side_effect_is_fused(make_gate):
    layer = make_layer(gate=make_gate(), backend="fused")
    call = make_call(layer)
    assert_close(run_forward_backward(layer, **call), run_forward_backward(make_reference_layer(layer), **call))


def test_concurrent_write_to_a_setting_is_not_undone():
    settings = {"slope": 2.0}

    class WriteFromAnotherThread(logging.Handler):
        def emit(self, record):
            if settings["slope"] == 2.0:
                writer = threading.Thread(target=settings.update, kwargs={"slope": 3.0})
                writer.start()
                writer.join()

    logger = logging.Logger("gate")
    logger.addHandler(WriteFromAnotherThread())
    layer = make_layer(gate=lambda x: logger.info("gate called") or torch.sigmoid(settings["slope"] * x))
    call = make_call(layer)
    actual = run_forward_backward(layer, **call)
    assert settings == {"slope": 3.0}
    assert_close(actual, run_forward_backward(make_reference_layer(layer), **call))
