"""Back end selection, and its description by `explain_backend`."""

import re

import pytest
import torch

from tests.support.compare import assert_close, assert_equal, make_reference_layer, run_forward_backward
from tests.support.layers import PADDINGS, make_call, make_input, make_layer, parametrize_layer_kinds

DOUBLE = {"dtype": torch.float64}


@parametrize_layer_kinds
@pytest.mark.parametrize("padding", PADDINGS)
def test_auto_backend_runs_fused_kernels(kind, padding):
    layer = make_layer(kind, backend="auto")
    call = make_call(layer, padding=padding)
    assert layer.explain_backend(call["x"], **{key: call[key] for key in call if key != "x"}).startswith("fused: ")
    automatic, layer.backend = run_forward_backward(layer, **call), "fused"
    assert_equal(automatic, run_forward_backward(layer, **call))


@pytest.mark.parametrize("backend", ["fused", "reference"])
def test_fused_autograd_graph_size_is_independent_of_step_count(backend):
    def count_graph_nodes(steps):
        output, _ = layer(make_input(layer, steps))
        visited, pending = set(), [output.grad_fn]
        while pending:
            if (node := pending.pop()) is not None and node not in visited:
                visited.add(node)
                pending += [parent for parent, _ in node.next_functions]
        return len(visited)

    layer = make_layer()
    count_graph_nodes(2)
    layer.backend = backend
    assert (count_graph_nodes(2) == count_graph_nodes(9)) == (backend == "fused")


@pytest.mark.parametrize(
    ("kind", "options", "explanation"),
    [
        ("sst", {"backend": "reference"}, 'reference: backend="reference"'),
        ("sst", DOUBLE, "reference: .*float64"),
        ("gru", DOUBLE, "torch: .*float64"),
        ("lstm", DOUBLE, "torch: .*float64"),
        ("gru", {**DOUBLE, "update": "write"}, "reference: .*float64"),
        ("gru", {**DOUBLE, "candidate": "relu"}, "reference: .*float64"),
        ("lstm", {"proj_size": 3}, "torch: .*proj_size"),
        ("lstm", {"proj_size": 3, "gate": "squared_sigmoid"}, "reference: .*proj_size"),
        ("sst", {"candidate": torch.lgamma}, "reference: .*lgamma"),
        ("sst", {"candidate": torch.lgamma, "backend": "fused"}, "none.*raises: .*lgamma"),
    ],
)
def test_explain_backend_reports_backend_and_reason(kind, options, explanation):
    layer = make_layer(kind, **{"backend": "auto", **options})
    assert re.match(explanation, layer.explain_backend(make_input(layer).to(layer.weight_ih_l0.dtype)))


def test_explain_backend_preserves_random_state():
    layer = make_layer(num_layers=2, dropout=0.5, recurrent_dropout=0.5)
    x, random_state = make_input(layer), torch.get_rng_state()
    layer.explain_backend(x)
    assert torch.equal(torch.get_rng_state(), random_state)


@pytest.mark.parametrize(("options", "reason"), [(DOUBLE, "float64"), ({"proj_size": 3}, "proj_size")])
def test_fused_backend_raises_for_unsupported_call(options, reason):
    layer = make_layer("lstm", **options)
    with pytest.raises(RuntimeError, match=reason):
        run_forward_backward(layer, make_input(layer))


@pytest.mark.parametrize("kind", ["gru", "trained"])
@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
def test_half_precision_layer_keeps_dtype(kind, dtype):
    layer = make_layer(kind, backend="auto", dtype=dtype)
    call = make_call(layer)
    actual = run_forward_backward(layer, **call)
    assert {tensor.dtype for tensor in actual["results"]} == {dtype}
    assert_close(actual, run_forward_backward(make_reference_layer(layer), **call), 8 * torch.finfo(dtype).eps)


def test_default_dtype_and_device_do_not_affect_kernels():
    layer = make_layer("trained", gate=lambda x: torch.sigmoid(x))
    x, results = make_input(layer, batch=11), []
    torch.set_default_dtype(torch.float64)
    try:
        with torch.device("meta"):
            output, _ = layer(x)
            results += [output, *torch.autograd.grad(output.sum(), list(layer.parameters()))]
    finally:
        torch.set_default_dtype(torch.float32)
    output, _ = layer(x)
    assert_equal(results, [output, *torch.autograd.grad(output.sum(), list(layer.parameters()))])
