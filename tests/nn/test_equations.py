"""Each cell against its published equations, on both back ends."""

from functools import partial

import pytest
import torch
from torch.nn.functional import softsign

from tests.support import equations
from tests.support.compare import DOUBLE_TOLERANCE, assert_close, make_reference_layer, run_forward_backward
from tests.support.equations import UnrolledLayer
from tests.support.layers import HIDDEN_SIZE, INPUT_SIZE, make_call, make_layer

SS = {"gate": "squared_sigmoid"}
CASES = {
    "gru": ("gru", {}, equations.compute_gru_step),
    "sst": ("sst", {}, equations.compute_sst_gru_step),
    **{
        f"{reset}-{update}": (
            "gru",
            {**SS, "reset": reset, "update": update},
            partial(equations.compute_gru_step, gate=equations.squared_sigmoid, reset=reset, update=update),
        )
        for reset in ("after", "before")
        for update in ("keep", "write")
    },
    "mopgru": ("mop", {}, equations.compute_mopgru_step),
    "mopgru-sst": ("mop", SS, partial(equations.compute_mopgru_step, gate=equations.squared_sigmoid)),
    "lstm": ("lstm", {}, equations.compute_lstm_step),
    "lstm-sst": (
        "lstm",
        {**SS, "candidate": "softsign"},
        partial(equations.compute_lstm_step, gate=equations.squared_sigmoid, candidate=softsign),
    ),
}


@pytest.mark.parametrize(("kind", "options", "step"), CASES.values(), ids=CASES)
def test_layer_matches_published_equations(kind, options, step):
    layer = make_layer(kind, **options)
    call = make_call(layer)
    expected = run_forward_backward(UnrolledLayer(step, layer), **call)
    assert_close(run_forward_backward(make_reference_layer(layer), **call), expected, DOUBLE_TOLERANCE)
    assert_close(run_forward_backward(layer, **call), expected)


@pytest.mark.parametrize(("options", "retention"), [({}, 0.75), ({"reset": "after", "update": "keep"}, 0.25)])
def test_zero_weight_layer_retains_expected_state_fraction(options, retention):
    layer = make_layer("sst", **options)
    for weight in layer.parameters():
        torch.nn.init.zeros_(weight)
    output, _ = layer(torch.randn(3, INPUT_SIZE), torch.ones(1, HIDDEN_SIZE))
    assert_close(output, torch.tensor([[retention], [retention**2], [retention**3]]).expand(3, HIDDEN_SIZE), 1e-6)
