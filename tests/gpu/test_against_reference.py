"""Compares the Triton kernels with the reference back end in float64."""

import copy
from itertools import cycle

import pytest
import torch

import gatewise as gw
from tests.support.activations import Spike, cubed_sigmoid
from tests.support.compare import (
    assert_close,
    assert_equal,
    assert_matches_reference,
    call_with_seed,
    make_reference_layer,
    run_forward_backward,
)
from tests.support.gpu import (
    DEVICE,
    REGISTER_HIDDEN_SIZE,
    SHARDED_HIDDEN_SIZE,
    make_call,
    make_layer,
    requires_gpu,
    use_cublas_products,
    use_sharded_tiling,
    use_tf32,
)
from tests.support.layers import INPUT_SIZE, PADDINGS, parametrize_layer_kinds

ACTIVATION_NAMES = gw.nn.activation_names()
# Each activation appears once, as the gate or as the candidate.
ACTIVATION_CASES = list(
    zip(cycle(["gru", "sst", "lstm", "mop"]), ACTIVATION_NAMES[::2], [*ACTIVATION_NAMES[1::2], "tanh"])
)

parametrize_tilings = pytest.mark.parametrize("hidden_size", [REGISTER_HIDDEN_SIZE, SHARDED_HIDDEN_SIZE])


@parametrize_layer_kinds
@parametrize_tilings
def test_bidirectional_layer_matches_reference(kind, hidden_size):
    layer = make_layer(kind, INPUT_SIZE, hidden_size, bidirectional=True)
    assert_matches_reference(layer, **make_call(layer, padding="lengths"))


@parametrize_tilings
@pytest.mark.parametrize("padding", PADDINGS)
@pytest.mark.parametrize("batch_first", [False, True])
def test_layer_matches_reference_in_every_layout(hidden_size, padding, batch_first):
    layer = make_layer(
        "sst", INPUT_SIZE, hidden_size, bidirectional=not batch_first, batch_first=batch_first, bias=batch_first
    )
    call = make_call(layer, 3, 3, padding)
    assert_matches_reference(layer, **(call if batch_first else call | {"hx": None}))


@pytest.mark.parametrize(("kind", "gate", "candidate"), ACTIVATION_CASES)
def test_registered_activation_matches_reference(kind, gate, candidate):
    layer = make_layer(kind, gate=gate, candidate=candidate)
    assert_close(
        run_forward_backward(layer, **(call := make_call(layer, 3))),
        run_forward_backward(make_reference_layer(layer), **call),
    )


def test_custom_activation_matches_reference():
    layer = make_layer("gru", gate=cubed_sigmoid, candidate=lambda x: torch.tanh(x) + Spike.apply(x) / 4)
    assert_matches_reference(layer, **make_call(layer))


@parametrize_tilings
def test_activation_parameters_match_reference(hidden_size):
    gate = torch.nn.Sequential(torch.nn.PReLU(), torch.nn.Sigmoid())
    layer = make_layer("lstm", INPUT_SIZE, hidden_size, gate=gate, candidate=gw.nn.NIPUNA(num_parameters=hidden_size))
    torch.nn.init.uniform_(layer.candidate.beta, 0.5, 2)
    call = make_call(layer, padding="lengths")
    assert_close(run_forward_backward(layer, **call), run_forward_backward(make_reference_layer(layer), **call))


@pytest.mark.parametrize(
    ("kind", "input_size", "hidden_size"), [("sst", 1, 1), ("gru", 70, 33), ("sst", 17, 100), ("lstm", 300, 128)]
)
def test_layer_matches_reference_at_unaligned_sizes(kind, input_size, hidden_size):
    layer = make_layer(kind, input_size, hidden_size)
    assert_close(
        run_forward_backward(layer, **(call := make_call(layer, 5))),
        run_forward_backward(make_reference_layer(layer), **call),
    )


@parametrize_layer_kinds
def test_cublas_products_match_reference(kind):
    layer = make_layer(kind, bidirectional=True)
    with use_cublas_products():
        assert_matches_reference(layer, **make_call(layer, padding="lengths"))


@pytest.mark.parametrize(("kind", "batch"), [("sst", 35), ("lstm", 3)])
def test_sharded_tiling_matches_reference_over_several_launches(kind, batch):
    layer = make_layer(kind, INPUT_SIZE, 40)
    call = make_call(layer, 3, batch, "lengths")
    with use_sharded_tiling():
        assert_close(run_forward_backward(layer, **call), run_forward_backward(make_reference_layer(layer), **call))


@parametrize_tilings
def test_recurrent_dropout_matches_reference_in_stacked_layers(hidden_size):
    layer = make_layer("trained", INPUT_SIZE, hidden_size, num_layers=2, dropout=0.2, recurrent_dropout=0.4)
    # On a GPU the dropout masks depend on the dtype, so this reference stays in float32.
    reference, call = copy.deepcopy(layer), make_call(layer, 3, padding="lengths")
    reference.backend = "reference"
    assert_close(
        call_with_seed(run_forward_backward, layer, **call), call_with_seed(run_forward_backward, reference, **call)
    )


@pytest.mark.parametrize("uses_cublas", [False, True])
@pytest.mark.parametrize("padding", ["lengths", "mask"])
def test_layer_ignores_nan_in_padding(padding, uses_cublas):
    layer = make_layer(bidirectional=True)
    x, lengths = torch.randn(4, 3, INPUT_SIZE, device=DEVICE), torch.tensor([4, 0, 2], device=DEVICE)
    valid_mask = torch.arange(4, device=DEVICE)[:, None] < lengths
    padding_arguments = {padding: lengths if padding == "lengths" else valid_mask}
    with use_cublas_products() if uses_cublas else torch.enable_grad():
        actual = run_forward_backward(layer, torch.where(valid_mask[..., None], x, torch.nan), **padding_arguments)
    assert_close(actual, run_forward_backward(make_reference_layer(layer), x, **padding_arguments))


@pytest.mark.parametrize(
    ("dtype", "tolerance", "kind", "hidden_size"),
    [
        (torch.bfloat16, 3e-2, "trained", REGISTER_HIDDEN_SIZE),
        (torch.float16, 3e-3, "lstm", REGISTER_HIDDEN_SIZE),
        (torch.bfloat16, 3e-2, "gru", SHARDED_HIDDEN_SIZE),
        (torch.float16, 3e-3, "sst", SHARDED_HIDDEN_SIZE),
    ],
    ids=str,
)
def test_half_precision_layer_matches_reference(dtype, tolerance, kind, hidden_size):
    layer = make_layer(kind, INPUT_SIZE, hidden_size).to(dtype)
    x = torch.randn(6, 2, INPUT_SIZE, device=DEVICE).to(dtype)
    actual = run_forward_backward(layer, x)
    assert {tensor.dtype for tensor in (*actual["results"], actual["weight_hh_l0.grad"])} == {dtype}
    assert_close(actual, run_forward_backward(make_reference_layer(layer), x), tolerance)


def test_half_precision_layer_accumulates_state_in_float32():
    """Each step adds about 0.002 to a state near 1, which a bfloat16 state would lose to rounding."""
    layer = make_layer("trained")
    for weight in layer.parameters(recurse=False):
        torch.nn.init.constant_(weight, 0)
    with torch.no_grad():
        layer.bias_ih_l0.view(3, -1)[1:] = torch.tensor([[-3.0], [2.0]])
        layer.bfloat16()
        x, hx = torch.zeros(40, 1, INPUT_SIZE, device=DEVICE), torch.ones(1, 1, REGISTER_HIDDEN_SIZE, device=DEVICE)
        update_gate = torch.sigmoid(torch.tensor(-3.0)).item() ** 2
        assert layer(x.bfloat16(), hx.bfloat16())[1][0, 0, 0].item() == pytest.approx(
            2 - (1 - update_gate) ** 40, abs=0.01
        )


@requires_gpu
@pytest.mark.parametrize(
    ("kind", "hidden_size", "steps", "batch"),
    [
        ("sst", REGISTER_HIDDEN_SIZE, 700, 301),
        ("lstm", 128, 90, 150),
        ("sst", SHARDED_HIDDEN_SIZE, 150, 300),
        ("gru", 512, 60, 70),
        ("lstm", 2200, 5, 18),
    ],
)
def test_layer_is_deterministic_when_jobs_exceed_multiprocessors(kind, hidden_size, steps, batch):
    layer = make_layer(kind, INPUT_SIZE, hidden_size, bidirectional=True)
    call = make_call(layer, steps, batch, "lengths")
    first = run_forward_backward(layer, **call)
    assert_close(first, run_forward_backward(make_reference_layer(layer), **call), 3e-5)
    for _ in range(5):
        assert_equal(run_forward_backward(layer, **call), first)


@requires_gpu
def test_layer_uses_tf32_only_when_allowed():
    layer = make_layer("sst", INPUT_SIZE, SHARDED_HIDDEN_SIZE)
    call = make_call(layer, 20, 9)
    expected = run_forward_backward(make_reference_layer(layer), **call)
    with use_tf32(True):
        tf32_results = run_forward_backward(layer, **call)
    assert_close(tf32_results, expected, 5e-3)
    with pytest.raises(AssertionError):
        assert_close(tf32_results, expected)
    assert_close(run_forward_backward(layer, **call), expected)


@requires_gpu
def test_layer_supports_offsets_beyond_int32():
    if torch.cuda.mem_get_info()[0] < 40e9:
        pytest.skip("requires 40 GB of GPU memory")
    layer = make_layer("lstm", 300, 128)
    x = torch.randn(1400, 2048, 300, device=DEVICE, requires_grad=True)  # Saves 2.6 billion values.
    output, _ = layer(x)
    (gradient,) = torch.autograd.grad(output[-1].sum(), x)
    last_sequence = x[:, -1:].detach().requires_grad_()
    last_output, _ = layer(last_sequence)
    assert_close(
        [output[:, -1:], gradient[:, -1:]], [last_output, *torch.autograd.grad(last_output[-1].sum(), last_sequence)]
    )
