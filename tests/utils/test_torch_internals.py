"""Each private torch name does what gatewise assumes, and gatewise stays correct without it."""

import json
import subprocess
import sys

import pytest
import torch
from torch import nn
from torch.autograd import forward_ad
from torch.nn.modules import module as global_hooks
from torch.utils.flop_counter import FlopCounterMode

from gatewise._utils import torch_internals
from tests.support.processes import ROOT

GRAPH_NAMES = ("torch._higher_order_ops.scan.scan", "torch._assert_async")
REMOVAL_CASES = [
    *((name, "eager") for name in torch_internals.fallbacks if name not in GRAPH_NAMES),
    *((name, "export") for name in GRAPH_NAMES),
    ("torch._assert_async", "compile"),
    ("torch._C._are_functorch_transforms_active", "compile"),
    ("torch._decomp.decomposition_table", "compile"),
]


@pytest.mark.parametrize("name", torch_internals.fallbacks)
def test_installed_torch_has_name(name):
    assert name not in torch_internals.missing_names


@pytest.fixture(scope="module")
def removal_warnings():
    """The warnings of each case that passed its checks, by `name:scenario`, and the tracebacks of the others."""
    command = [sys.executable, "-m", "tests.utils.missing_name_check", *map(":".join, REMOVAL_CASES)]
    process = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, timeout=600, check=True)
    results = [json.loads(line) for line in process.stdout.splitlines()]
    return {case: messages for result in results for case, messages in result.items()}, process.stderr


@pytest.mark.parametrize(("name", "scenario"), REMOVAL_CASES)
def test_missing_name_gives_correct_results_and_one_warning(name, scenario, removal_warnings):
    messages, tracebacks = removal_warnings
    assert f"{name}:{scenario}" in messages, tracebacks
    (warning,) = messages[f"{name}:{scenario}"]
    assert f"has no {name}, which gatewise uses" in warning


def test_find_active_mode_detects_each_mode():
    assert torch_internals.find_active_mode() is None
    assert not torch_internals.may_be_in_transform()
    results = []
    torch.vmap(
        lambda x: results.extend([torch_internals.find_active_mode(), torch_internals.may_be_in_transform()]) or x
    )(torch.ones(2))
    assert results == ["a torch.func transform, such as vmap", True]
    with forward_ad.dual_level():
        assert torch_internals.find_active_mode() == "forward-mode differentiation"
    with FlopCounterMode(display=False):
        assert torch_internals.find_active_mode() == "a tracer or dispatch mode"


@pytest.mark.parametrize("is_batched", [False, True])
def test_may_be_batched_gradient(is_batched):
    x, results = torch.ones(2, requires_grad=True), []
    y = 2 * x
    y.register_hook(lambda gradient: results.append(torch_internals.may_be_batched_gradient(gradient)))
    torch.autograd.grad(y, x, torch.eye(2) if is_batched else torch.ones(2), is_grads_batched=is_batched)
    assert results == [is_batched]


def test_module_tables_list_shared_entries():
    module = nn.Module()
    module.first = module.second = weight = nn.Parameter(torch.ones(1))
    module.left = module.right = child = nn.Sequential(nn.Linear(1, 1))
    assert torch_internals.get_parameter_table(module) == {"first": weight, "second": weight}
    assert torch_internals.get_submodule_table(module) == {"left": child, "right": child}


@pytest.mark.parametrize("is_global", [False, True])
@pytest.mark.parametrize("kind", ["forward_hook", "forward_pre_hook", "full_backward_hook", "full_backward_pre_hook"])
def test_may_have_hooks_detects_each_kind(kind, is_global, monkeypatch):
    # Torch remembers for the whole process which kind of global backward hook was registered.
    monkeypatch.setattr(global_hooks, "_global_is_full_backward_hook", None)
    model = nn.Sequential(nn.Tanh())
    register = getattr(global_hooks, f"register_module_{kind}") if is_global else getattr(model[0], f"register_{kind}")
    with register(print):
        assert torch_internals.may_have_hooks(model)
    assert not torch_internals.may_have_hooks(model)


def test_hook_attributes_transfer_hooks_and_their_options():
    source, target, calls = nn.Tanh(), nn.Tanh(), []
    source.register_forward_pre_hook(lambda _, args, kwargs: calls.append("forward_pre"), with_kwargs=True)
    source.register_forward_hook(lambda _, args, kwargs, output: calls.append("forward"), with_kwargs=True)
    source.register_full_backward_pre_hook(lambda *_: calls.append("backward_pre"))
    source.register_full_backward_hook(lambda *_: calls.append("backward"))
    for name in torch_internals.find_hook_attributes():
        setattr(target, name, getattr(source, name))
    target(torch.ones(1, requires_grad=True)).backward()
    assert calls == ["forward_pre", "forward", "backward_pre", "backward"]


def test_tensor_hooks_are_listed_and_suspended():
    x = torch.ones((), requires_grad=True)
    x.register_hook(torch.neg)
    x.register_post_accumulate_grad_hook(print)
    assert torch_internals.get_tensor_hooks(x) == ([torch.neg], [print])
    with torch_internals.suspend_gradient_hooks([x]):
        assert torch.autograd.grad(2 * x, x)[0] == 2
    assert torch.autograd.grad(2 * x, x)[0] == -2


def test_dispatch_mode_sees_ops_unless_disabled():
    calls = []

    class RecordingMode(torch_internals.DispatchMode):
        def __torch_dispatch__(self, func, types, args=(), kwargs=None):
            calls.append((func, torch_internals.is_mutating_op(func)))
            return func(*args, **(kwargs or {}))

    x = torch.ones(2)
    with RecordingMode():
        x.neg().exp_()
        with torch_internals.disable_dispatch_modes():
            x.sin()
    assert calls == [(torch.ops.aten.neg.default, False), (torch.ops.aten.exp_.default, True)]


def test_decomposition_computes_its_op():
    op, gradient, y = torch.ops.aten.sigmoid_backward.default, torch.randn(5), torch.rand(5)
    torch.testing.assert_close(torch_internals.decomposition_table[op](gradient, y), gradient * y * (1 - y))


@pytest.mark.filterwarnings("ignore::DeprecationWarning:torch")
def test_scan_computes_a_cumulative_sum():
    x = torch.randn(5, 2)
    total, sums = torch_internals.get_scan()(lambda total, row: (total + row, total + row), torch.zeros(2), x)
    torch.testing.assert_close((total, sums), (x.sum(0), x.cumsum(0)))


def test_check_in_graph_raises_its_message():
    x = torch.ones(2)
    assert torch_internals.check_in_graph(x, torch.tensor(True), "invalid x") is x
    with pytest.raises(RuntimeError, match="invalid x"):
        torch_internals.check_in_graph(x, torch.tensor(False), "invalid x")


def test_cpu_allocator_returns_distinct_float32_tensors():
    allocate = torch_internals.make_cpu_allocator((2, 3), (3, 1))
    first, second = allocate(), allocate()
    assert (first.shape, first.stride(), first.dtype, first.device.type) == ((2, 3), (3, 1), torch.float32, "cpu")
    assert first.data_ptr() != second.data_ptr()


def test_extension_path_is_a_native_library():
    assert torch_internals.get_extension_path().endswith((".so", ".pyd"))
