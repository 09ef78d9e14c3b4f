"""The fused kernels on very large, very small and NaN values."""

import pytest
import torch

from tests.support.compare import (
    assert_close,
    assert_equal,
    flatten_tensors,
    make_reference_layer,
    run_forward_backward,
    use_thread_count,
)
from tests.support.layers import make_call, make_input, make_layer, parametrize_layer_kinds


@pytest.mark.parametrize("kind", ["gru", "sst", "lstm"])
@pytest.mark.parametrize("scale", [1e2, 1e4, 1e20, 1e36])
def test_fused_layer_stays_finite_for_large_inputs(kind, scale):
    layer = make_layer(kind, bidirectional=True)
    call = make_call(layer)
    actual = run_forward_backward(layer, scale * call["x"], call["hx"])
    assert all(tensor.isfinite().all() for tensor in flatten_tensors(actual.values()))


@pytest.mark.parametrize("kind", ["trained", "mop"])
@pytest.mark.parametrize("scale", [1e2, 1e4, 1e12])
def test_fused_layer_stays_finite_for_large_inputs_with_unbounded_candidate(kind, scale):
    layer = make_layer(kind)
    actual = run_forward_backward(layer, scale * make_input(layer))
    assert all(tensor.isfinite().all() for tensor in flatten_tensors(actual.values()))


@parametrize_layer_kinds
def test_fused_layer_matches_reference_when_saturated(kind):
    layer = make_layer(kind)
    x = 1e8 * make_input(layer, steps=2)
    assert_close(
        run_forward_backward(layer, x)["results"], run_forward_backward(make_reference_layer(layer), x)["results"]
    )


def test_fused_layer_keeps_relative_accuracy_for_small_inputs():
    layer = make_layer(bias=False)
    x = 1e-20 * make_input(layer)
    assert_close(
        run_forward_backward(layer, x)["results"], run_forward_backward(make_reference_layer(layer), x)["results"]
    )


@parametrize_layer_kinds
@pytest.mark.parametrize(("steps", "batch"), [(7, 3), (40, 70)])
def test_fused_layer_confines_nan_to_later_steps_of_its_sequence(kind, steps, batch):
    layer = make_layer(kind)
    x = make_input(layer, steps, batch)
    baseline = run_forward_backward(layer, x)
    x[2, 1, -1] = torch.nan
    actual = run_forward_backward(layer, x)
    (output, *final_states), other_sequences = actual["results"], torch.arange(batch) != 1
    assert output[2:, 1].isnan().all()
    assert all(final[:, 1].isnan().all() for final in final_states)
    assert actual["weight_hh_l0.grad"].isnan().all()
    assert_equal(output[:2], baseline["results"][0][:2])
    for actual_tensor, baseline_tensor in zip(
        flatten_tensors([output, final_states, actual["input.grad"]]),
        flatten_tensors([baseline["results"], baseline["input.grad"]]),
        strict=True,
    ):
        assert_equal(actual_tensor[:, other_sequences], baseline_tensor[:, other_sequences])


def test_fused_layer_does_not_leak_nan_into_next_call():
    layer = make_layer("trained", bidirectional=True)
    call = make_call(layer)
    expected = run_forward_backward(layer, **call)
    run_forward_backward(layer, torch.nan * make_input(layer, 20, 40))
    assert_equal(run_forward_backward(layer, **call), expected)


def test_fused_backward_flushes_denormal_gradients():
    layer = make_layer("gru")
    gradient_magnitudes = run_forward_backward(layer, make_input(layer, 600), loss=lambda _, h_n: h_n.sum())[
        "input.grad"
    ].abs()
    assert not gradient_magnitudes[0].any()
    assert torch.finfo(torch.float32).tiny <= gradient_magnitudes[gradient_magnitudes > 0].min() < 1e-35


def are_denormals_preserved():
    """Check on every thread, with a tensor that is large enough for torch to split."""
    return bool((torch.full((1 << 18,), 2e-38) / 4).view(torch.int32).all())


@pytest.mark.parametrize("threads", [1, 2])
def test_fused_layer_restores_floating_point_control_register(threads):
    layer = make_layer()
    with use_thread_count(threads):
        assert are_denormals_preserved()
        run_forward_backward(layer, make_input(layer, 30, 200))
        assert are_denormals_preserved()


def test_fused_layer_preserves_user_flush_denormal_setting():
    layer = make_layer()
    with use_thread_count(1):
        is_supported = torch.set_flush_denormal(True)
        try:
            run_forward_backward(layer, make_input(layer))
            assert are_denormals_preserved() != is_supported
        finally:
            torch.set_flush_denormal(False)
