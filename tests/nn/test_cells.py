"""`GRUCell` and `LSTMCell`: equal to torch's by default, and to one step of the layer with any keywords."""

import pytest
import torch

import gatewise as gw
from tests.support.compare import (
    DOUBLE_TOLERANCE,
    assert_close,
    assert_equal,
    call_with_seed,
    flatten_tensors,
    run_forward_backward,
)
from tests.support.layers import BATCH_SIZE, HIDDEN_SIZE, INPUT_SIZE, make_call, make_layer, make_layer_pair

parametrize_names = pytest.mark.parametrize("name", ["GRUCell", "LSTMCell"])


def make_hx(name, *batch):
    return (
        torch.randn(*batch, HIDDEN_SIZE)
        if name == "GRUCell"
        else (torch.randn(*batch, HIDDEN_SIZE), torch.randn(*batch, HIDDEN_SIZE))
    )


@parametrize_names
@pytest.mark.parametrize("bias", [True, False])
def test_cell_initial_weights_match_torch(name, bias):
    layer, native = make_layer_pair(name, bias=bias)
    assert_equal(layer.state_dict(), native.state_dict())
    assert_equal([layer.bias_ih, layer.bias_hh], [native.bias_ih, native.bias_hh])


@parametrize_names
@pytest.mark.parametrize("backend", ["fused", "reference"])
@pytest.mark.parametrize("bias", [True, False])
@pytest.mark.parametrize("batch", [(), (1,), (BATCH_SIZE,), (0,)], ids=str)
def test_cell_outputs_and_gradients_match_torch(name, backend, bias, batch):
    layer, native = make_layer_pair(name, backend, bias=bias)
    x = torch.randn(*batch, INPUT_SIZE)
    for hx in (None, make_hx(name, *batch), None):
        assert_close(run_forward_backward(layer, x, hx), run_forward_backward(native.double(), x, hx))


@parametrize_names
def test_cell_matches_torch_in_float64(name):
    layer, native = make_layer_pair(name, "auto", dtype=torch.float64)
    x, hx = torch.randn(BATCH_SIZE, INPUT_SIZE), make_hx(name, BATCH_SIZE)
    assert_close(run_forward_backward(layer, x, hx), run_forward_backward(native, x, hx), DOUBLE_TOLERANCE)


@pytest.mark.parametrize(
    ("kind", "name", "options"),
    [
        ("gru", "GRUCell", {"gate": "squared_sigmoid", "candidate": "nipuna", "reset": "before", "update": "write"}),
        ("lstm", "LSTMCell", {"gate": "squared_sigmoid", "candidate": "softsign"}),
    ],
)
def test_loop_over_cell_matches_layer(kind, name, options):
    layer = call_with_seed(make_layer, kind, backend="reference", **options)
    cell = call_with_seed(getattr(gw.nn, name), INPUT_SIZE, HIDDEN_SIZE, backend="fused", **options)
    step, call = cell.forward, make_call(layer)

    def run_loop(x, hx):
        hx, outputs = tuple(state[0] for state in hx) if kind == "lstm" else hx[0], []
        for frame in x:
            hx = step(frame, hx)
            outputs.append(flatten_tensors(hx)[0])
        return torch.stack(outputs), [state[None] for state in flatten_tensors(hx)]

    cell.forward = run_loop
    assert cell.explain_backend(call["x"][0]).startswith("fused: ")
    assert_close(
        run_forward_backward(cell, **call),
        {key.replace("_l0", ""): value for key, value in run_forward_backward(layer.double(), **call).items()},
    )


@pytest.mark.parametrize(
    ("shape", "hx", "error", "message"),
    [
        ((3, 4), None, RuntimeError, "input_size=5"),
        ((1, 3, 5), None, ValueError, "1-D or 2-D input, got 3-D"),
        ((3, 5), torch.zeros(2, HIDDEN_SIZE), RuntimeError, r"\(3, 19\), got \(2, 19\)"),
        ((3, 5), torch.zeros(1, 3, HIDDEN_SIZE), RuntimeError, r"\(3, 19\), got \(1, 3, 19\)"),
        ((5,), torch.zeros(1, HIDDEN_SIZE), RuntimeError, r"\(19,\), got \(1, 19\)"),
        ((3, 5), torch.zeros(3, HIDDEN_SIZE).double(), RuntimeError, "dtype torch.float32"),
    ],
)
def test_cell_rejects_invalid_call(shape, hx, error, message):
    cell, _ = make_layer_pair("GRUCell")
    cell(torch.zeros(3, INPUT_SIZE))
    with pytest.raises(error, match=f"expected.*{message}"):
        cell(torch.zeros(shape), hx)
