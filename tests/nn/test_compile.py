"""`torch.compile(fullgraph=True)` keeps the fused kernels."""

import shutil

import pytest
import torch
from torch import nn
from torch._dynamo.testing import CompileCounterWithBackend

import gatewise as gw
from tests.support.activations import ScaledSigmoid, cubed_sigmoid
from tests.support.compare import (
    assert_close,
    call_with_seed,
    flatten_tensors,
    make_reference_layer,
    run_forward_backward,
)
from tests.support.layers import BATCH_SIZE, HIDDEN_SIZE, INPUT_SIZE, make_call, make_input, make_layer

# Torch's compiler uses parts of torch that are deprecated.
pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning:torch")


@pytest.fixture(autouse=True)
def _reset_compiler():
    torch.compiler.reset()


def compile_module(module, backend="aot_eager", **options):
    """Compile `module` in place, and return the counter of its graphs."""
    counter = CompileCounterWithBackend(backend)
    module.compile(backend=counter, fullgraph=True, **options)
    return counter


def is_fused(counter):
    """Return whether the latest graph calls a gatewise op."""
    return "ops.gatewise" in counter.graphs[-1].code


CASES = {
    "sst": ("sst", {}, "none"),
    "trained_beta": ("trained", {"num_layers": 2, "batch_first": True}, "lengths"),
    "lstm": ("lstm", {"bidirectional": True, "bias": False}, "mask"),
    "custom_gate": ("sst", {"gate": cubed_sigmoid}, "none"),
    "dropout": ("sst", {"recurrent_dropout": 0.25}, "none"),
}


@pytest.mark.parametrize(("kind", "options", "padding"), CASES.values(), ids=CASES)
def test_compiled_training_and_inference_run_fused(kind, options, padding):
    layer = make_layer(kind, **options)
    call = make_call(layer, padding=padding)
    expected, counter = call_with_seed(run_forward_backward, make_reference_layer(layer), **call), compile_module(layer)
    assert_close(call_with_seed(run_forward_backward, layer, **call), expected)
    assert is_fused(counter)
    with torch.no_grad():
        assert_close(flatten_tensors(call_with_seed(layer, call.pop("x"), **call)), expected["results"])
    assert is_fused(counter)


def test_dynamic_graph_serves_all_batch_sizes_and_lengths():
    layer = make_layer()
    reference, counter = make_reference_layer(layer), compile_module(layer, dynamic=True)
    run_forward_backward(layer, make_input(layer))
    with torch.compiler.set_stance("fail_on_recompile"):
        for steps, batch in [(12, 4), (40, 33)]:
            x = make_input(layer, steps, batch)
            assert_close(run_forward_backward(layer, x), run_forward_backward(reference, x))
    assert is_fused(counter)


def test_compiled_layer_detects_changed_activation_attribute():
    layer = make_layer(gate=ScaledSigmoid(2.0))
    reference, x = make_reference_layer(layer), make_input(layer)
    compile_module(layer)
    for slope in (2.0, 3.0, 2.0):
        layer.gate.slope = reference.gate.slope = slope
        assert_close(run_forward_backward(layer, x), run_forward_backward(reference, x))


def test_unfusable_activation_compiles():
    layer = make_layer(candidate=nn.Softmax(dim=-1), backend="auto")
    x = make_input(layer, steps=2)
    expected, counter = run_forward_backward(make_reference_layer(layer), x), compile_module(layer)
    assert_close(run_forward_backward(layer, x), expected)
    assert not is_fused(counter)


def test_gate_that_mutates_nested_state_compiles_unfused():
    state = {"calls": [0]}

    def apply_gate(x):
        state["calls"][0] += 1
        return torch.sigmoid(x * (1 if state["calls"][0] <= 4 else 3))

    layer = make_layer(gate=apply_gate, backend="auto")
    x = make_input(layer, steps=3)
    expected, counter = run_forward_backward(make_reference_layer(layer), x), compile_module(layer)
    state["calls"][0] = 0
    assert_close(run_forward_backward(layer, x), expected)
    assert state == {"calls": [6]}
    assert not is_fused(counter)


def test_compiled_activation_instances_keep_separate_attributes():
    for slope in (2.0, 3.0):
        layer = make_layer(gate=ScaledSigmoid(slope))
        x = make_input(layer)
        expected, counter = run_forward_backward(make_reference_layer(layer), x), compile_module(layer)
        assert_close(run_forward_backward(layer, x), expected)
        assert is_fused(counter)


def test_compiled_layer_rejects_length_beyond_input():
    layer = make_layer()
    compile_module(layer)
    with pytest.raises(RuntimeError, match="expected lengths from 0"):
        layer(make_input(layer), lengths=torch.tensor([1, 99, 2]))


def test_compiled_cell_matches_reference():
    cell, x, hx = (
        gw.nn.GRUCell(INPUT_SIZE, HIDDEN_SIZE),
        torch.randn(BATCH_SIZE, INPUT_SIZE),
        torch.randn(BATCH_SIZE, HIDDEN_SIZE),
    )
    expected = run_forward_backward(make_reference_layer(cell), x, hx)
    compile_module(cell)
    assert_close(run_forward_backward(cell, x, hx), expected)


class Model(nn.Module):
    def __init__(self):
        super().__init__()
        self.layer, self.head = make_layer("trained"), gw.nn.NIPUNA()

    def forward(self, x):
        output, h_n = self.layer(2 * x)
        return self.head(output) + h_n


@pytest.mark.skipif(not shutil.which("g++"), reason="Inductor needs a C++ compiler")
def test_inductor_model_matches_eager():
    model = Model()
    x = make_input(model.layer)
    expected, counter = run_forward_backward(model, x), compile_module(model, "inductor")
    assert_close(run_forward_backward(model, x), expected)
    assert is_fused(counter)
