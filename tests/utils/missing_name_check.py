"""Removes one private torch name, then imports gatewise and checks its results.

Run as `python -m` with `NAME:SCENARIO` arguments. Each runs in a forked child, and prints its warnings as a JSON line.
"""

import importlib
import json
import multiprocessing
import pkgutil
import sys
import types
import warnings

import torch
from torch import nn
from torch.testing import assert_close

# Torch's own code runs without these, so they are deleted. It needs the others, which are hidden from gatewise alone.
DELETABLE_ATTRIBUTES = {"_empty_strided_cpu", "is_legacy_batchedtensor", "__file__"}


class HiddenAttribute:
    """A descriptor that only gatewise's code cannot read, as if torch had renamed the attribute."""

    def __init__(self, name, original):
        self.name, self.original = name, original

    def __get__(self, instance, owner=None):
        if sys._getframe(1).f_globals.get("__name__", "").startswith("gatewise"):
            raise AttributeError(self.name)
        if self.original is not None:
            return self.original.__get__(instance, owner)
        try:
            return vars(instance)[self.name]
        except (KeyError, TypeError):
            raise AttributeError(self.name) from None

    def __set__(self, instance, value):
        if self.original is not None:
            self.original.__set__(instance, value)
        else:
            vars(instance)[self.name] = value


def remove_name(name):
    owner_name, _, attribute = name.rpartition(".")
    owner = sys.modules.get(owner_name) or pkgutil.resolve_name(owner_name.replace("torch.ops.", "torch:ops."))
    if attribute in DELETABLE_ATTRIBUTES:
        delattr(owner, attribute)
    elif isinstance(owner, types.ModuleType):
        owner.__class__ = type("Module", (type(owner),), {attribute: HiddenAttribute(attribute, None)})
    else:
        kind = owner if isinstance(owner, type) else type(owner)
        original = next((vars(base)[attribute] for base in kind.__mro__ if attribute in vars(base)), None)
        setattr(kind, attribute, HiddenAttribute(attribute, original))


def compute_results(model, x, **keywords):
    output = model(x, **keywords)[0]
    return output, torch.autograd.grad(output.square().sum(), [x, *model.parameters()])


def check_eager_calls(gw):
    """Compare a layer with torch's, and a custom layer and an activation with their plain formulas."""
    torch.set_num_threads(2)
    native, x = nn.GRU(3, 32), torch.randn(20, 64, 3, requires_grad=True)
    native.weight_hh_l0.register_hook(lambda gradient: gradient)
    layer = gw.convert(native)
    for _ in range(2):
        assert_close(compute_results(layer, x), compute_results(native, x), rtol=1e-4, atol=1e-4)

    layer, x = gw.nn.SSTGRU(3, 4, candidate="nipuna"), torch.randn(5, 2, 3, requires_grad=True)
    actual = [compute_results(layer, x) for _ in range(2)], torch.vmap(lambda x: layer(x)[0])(x[None])[0]
    layer.backend = "reference"
    expected = compute_results(layer, x)
    assert_close(actual, ([expected] * 2, expected[0]))

    x = torch.randn(2000, requires_grad=True)
    actual, expected = gw.nn.SquaredSigmoid()(x), torch.sigmoid(x) ** 2
    assert_close((actual, torch.autograd.grad(actual.sum(), x)), (expected, torch.autograd.grad(expected.sum(), x)))


def check_captured_graph(gw, capture):
    """Compare the graph from `capture(layer, x, lengths)` with the eager layer, and check that it rejects a length."""
    layer = gw.nn.LSTM(3, 4, gate="squared_sigmoid", bidirectional=True).requires_grad_(False)
    program = capture(layer, torch.randn(5, 2, 3), torch.tensor([5, 2]))
    x, lengths = torch.randn(8, 2, 3), torch.tensor([3, 8])
    assert_close(program(x, lengths=lengths), layer(x, lengths=lengths))
    try:
        program(x, lengths=lengths + 1)
    except (IndexError, RuntimeError):
        return
    raise AssertionError("a length of 9 was accepted for 8 steps")


def export_layer(layer, x, lengths):
    shapes = {"input": {0: torch.export.Dim("steps")}, "lengths": None}
    return torch.export.export(layer, (x,), {"lengths": lengths}, dynamic_shapes=shapes).module()


def compile_layer(layer, *_):
    return torch.compile(layer, backend="aot_eager", fullgraph=True)


def run_case(name, scenario):
    remove_name(name)
    with warnings.catch_warnings(action="error"):
        gw = importlib.import_module("gatewise")
        importlib.import_module("gatewise.nn.conversion")
    from gatewise.exceptions import FallbackWarning

    with warnings.catch_warnings(record=True, action="always") as records:
        if scenario == "eager":
            check_eager_calls(gw)
        else:
            check_captured_graph(gw, {"export": export_layer, "compile": compile_layer}[scenario])
    messages = [str(record.message) for record in records if record.category in (UserWarning, FallbackWarning)]
    print(json.dumps({f"{name}:{scenario}": messages}), flush=True)


def main(cases):
    # Every case would otherwise import these itself, which takes longer than its checks.
    for module in ("torch._dynamo", "torch.distributed.tensor", "llvmlite.binding"):
        importlib.import_module(module)
    for case in cases:
        process = multiprocessing.get_context("fork").Process(target=run_case, args=case.split(":"))
        process.start()
        process.join()


if __name__ == "__main__":
    main(sys.argv[1:])
