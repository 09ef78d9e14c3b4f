"""`recurrent_dropout` masks the same state elements in the recurrent products at every step of a sequence."""

from functools import partial

import pytest
import torch

import gatewise as gw
from tests.support import equations
from tests.support.compare import (
    assert_close,
    assert_equal,
    assert_matches_reference,
    call_with_seed,
    run_forward_backward,
)
from tests.support.layers import HIDDEN_SIZE, INPUT_SIZE, PADDINGS, make_call, make_layer

RATE = 0.25
parametrize_backends = pytest.mark.parametrize("backend", ["fused", "reference"])


def make_mask_probe(steps, batch, **options):
    """Return a function that runs a layer whose next state is the masked previous state, starting from ones."""
    layer = gw.nn.GRU(
        INPUT_SIZE,
        HIDDEN_SIZE,
        bias=False,
        gate=torch.ones_like,
        candidate=torch.nn.Identity(),
        update="write",
        **options,
    )
    layer.recurrent_dropout = RATE
    for name, weight in layer.named_parameters():
        weight.data = torch.eye(HIDDEN_SIZE).repeat(3, 1) if "hh" in name else torch.zeros_like(weight)
    directions = 1 + layer.bidirectional
    return lambda: layer(torch.zeros(steps, batch, INPUT_SIZE), torch.ones(directions, batch, HIDDEN_SIZE))[0].detach()


@parametrize_backends
def test_recurrent_dropout_uses_one_scaled_mask_per_sequence(backend):
    states = make_mask_probe(5, 400, backend=backend)()
    is_kept = states[0] > 0
    assert_close(states, torch.stack([is_kept / (1 - RATE) ** step for step in range(1, 6)]))
    assert is_kept.float().mean().item() == pytest.approx(1 - RATE, abs=0.02)
    assert len(is_kept.unique(dim=0)) > 350


@parametrize_backends
def test_recurrent_dropout_draws_new_mask_per_call_and_direction(backend):
    probe = make_mask_probe(1, 8, backend=backend, bidirectional=True)
    first, second = probe(), probe()
    assert not torch.equal(first, second)
    assert not torch.equal(*first.chunk(2, dim=-1))


@parametrize_backends
@pytest.mark.parametrize(
    ("kind", "step"),
    [
        ("gru", equations.compute_gru_step),
        ("sst", equations.compute_sst_gru_step),
        ("lstm", equations.compute_lstm_step),
    ],
)
def test_recurrent_dropout_applies_only_to_recurrent_products(backend, kind, step):
    layer = make_layer(kind, backend=backend, recurrent_dropout=RATE)
    call, mask = make_call(layer, batch=6), call_with_seed(make_mask_probe(1, 6))[0]
    actual = call_with_seed(run_forward_backward, layer, **call)
    assert_close(actual, run_forward_backward(equations.UnrolledLayer(partial(step, dropout_mask=mask), layer), **call))


@pytest.mark.parametrize("padding", PADDINGS)
@pytest.mark.parametrize("kind", ["sst", "lstm"])
def test_fused_recurrent_dropout_matches_reference(kind, padding):
    layer = make_layer(kind, recurrent_dropout=RATE, bidirectional=True)
    assert_matches_reference(layer, **make_call(layer, 9, 70, padding))


@parametrize_backends
def test_recurrent_dropout_is_disabled_in_eval_mode(backend):
    layer, plain = (call_with_seed(make_layer, backend=backend, recurrent_dropout=rate) for rate in (RATE, 0))
    call, random_state = make_call(layer), torch.get_rng_state()
    assert_equal(run_forward_backward(layer.eval(), **call), run_forward_backward(plain, **call))
    assert torch.equal(torch.get_rng_state(), random_state)


def test_recurrent_dropout_resumes_after_eval_mode():
    layer = make_layer(recurrent_dropout=RATE)
    call = make_call(layer)
    expected = call_with_seed(run_forward_backward, layer, **call)
    run_forward_backward(layer.eval(), **call)
    assert_equal(call_with_seed(run_forward_backward, layer.train(), **call), expected)


def test_recurrent_dropout_of_one_zeroes_recurrent_gradient():
    layer = make_layer(recurrent_dropout=1)
    actual = run_forward_backward(layer, **make_call(layer))
    assert not actual["weight_hh_l0.grad"].any()
    assert actual["results"][0].isfinite().all()


def test_native_cell_applies_recurrent_dropout_in_float64():
    layer = make_layer("gru", backend="auto", dtype=torch.float64, recurrent_dropout=RATE)
    call = make_call(layer)
    assert not torch.equal(*(run_forward_backward(layer, **call)["results"][0] for _ in range(2)))
