"""`select_backend`, and the conformance of each back end to the `Backend` protocol."""

import pytest
import torch
from torch import nn

from gatewise import cells
from gatewise.exceptions import NotFusableError
from gatewise.kernels.backends.aten import ATEN_BACKEND
from gatewise.kernels.backends.call import LayerCall
from gatewise.kernels.backends.cpu.backend import CPU_BACKEND
from gatewise.kernels.backends.layout import SequenceLayout
from gatewise.kernels.backends.reference import REFERENCE_BACKEND
from gatewise.kernels.dispatch import explain_layer, select_backend
from gatewise.kernels.tracing.fingerprint import Function
from tests.support.compare import assert_close
from tests.support.layers import BATCH_SIZE, HIDDEN_SIZE, INPUT_SIZE, STEP_COUNT


def make_layer_call(dtype=torch.float32, candidate=None):
    """Return a call of a GRU, and torch's layer with the same weights."""
    native = nn.GRU(INPUT_SIZE, HIDDEN_SIZE, dtype=dtype)
    layout = SequenceLayout(BATCH_SIZE, STEP_COUNT, batch_first=False)
    x = torch.randn(*layout.leading_shape, INPUT_SIZE, dtype=dtype)
    activations = nn.Sigmoid(), candidate or nn.Tanh()
    return LayerCall(cells.GRU(), *activations, layout, HIDDEN_SIZE, x, [None], list(native.parameters())), native


@pytest.mark.parametrize("backend", [REFERENCE_BACKEND, ATEN_BACKEND, CPU_BACKEND], ids=lambda backend: backend.name)
def test_backend_matches_native_layer(backend):
    call, native = make_layer_call()
    assert backend.find_unsupported_reason(call) is None
    output, (final_state,) = backend.make_runner(call)(call)
    assert_close([output, final_state], native(call.input))


@pytest.mark.parametrize(
    ("requested", "options", "expected_backend", "should_warn"),
    [
        ("auto", {}, CPU_BACKEND, False),
        ("reference", {}, REFERENCE_BACKEND, False),
        ("auto", {"dtype": torch.float64}, ATEN_BACKEND, False),
        ("auto", {"dtype": torch.float64, "candidate": nn.ReLU()}, REFERENCE_BACKEND, False),
        ("auto", {"candidate": Function(torch.lgamma)}, REFERENCE_BACKEND, True),
    ],
)
def test_select_backend_agrees_with_explain_layer(requested, options, expected_backend, should_warn):
    call, _ = make_layer_call(**options)
    decision = select_backend(call, requested)
    assert (decision.backend, decision.should_warn) == (expected_backend, should_warn)
    assert explain_layer(call, requested) == f"{expected_backend.name}: {decision.reason}"


def test_select_backend_raises_if_requested_backend_cannot_run():
    call, _ = make_layer_call(torch.float64)
    with pytest.raises(NotFusableError, match="float64"):
        select_backend(call, "fused")
