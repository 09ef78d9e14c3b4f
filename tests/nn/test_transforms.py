"""The layers under function transforms, higher-order derivatives, checkpointing and autocast."""

import pytest
import torch
from torch.autograd import forward_ad
from torch.func import functional_call, grad, jvp, stack_module_state, vmap
from torch.utils.checkpoint import checkpoint

from tests.support.activations import Spike
from tests.support.compare import (
    assert_close,
    assert_equal,
    call_with_seed,
    compute_random_loss,
    flatten_tensors,
    make_reference_layer,
    run_forward_backward,
)
from tests.support.layers import BATCH_SIZE, STEP_COUNT, make_call, make_input, make_layer

parametrize_kinds = pytest.mark.parametrize("kind", ["gru", "trained", "lstm"])


def make_warm_layer(kind, **options):
    layer = make_layer(kind, **options)
    layer(make_input(layer))
    return layer


def assert_computation_matches_reference(compute, layer, *tensors):
    assert_close(
        compute(layer, *tensors), compute(make_reference_layer(layer), *(tensor.double() for tensor in tensors))
    )


@parametrize_kinds
def test_vmap_over_inputs_matches_loop(kind):
    layer = make_warm_layer(kind)
    inputs = torch.stack([make_input(layer) for _ in range(4)])
    assert_close(vmap(lambda x: layer(x)[0])(inputs), torch.stack([layer(x)[0] for x in inputs]))


def test_vmap_over_ensemble_matches_loop():
    layers = [make_warm_layer("trained") for _ in range(3)]
    x, (parameters, _) = make_input(layers[0]), stack_module_state(layers)
    outputs = vmap(lambda weights: functional_call(layers[0], weights, x)[0])(parameters)
    assert_close(outputs, torch.stack([layer(x)[0] for layer in layers]))


def test_per_sample_gradients_respect_lengths():
    layer = make_warm_layer("trained")
    x, lengths = make_input(layer), torch.tensor([7, 2, 4])

    def compute_loss(parameters, sample, length):
        return functional_call(layer, parameters, sample, {"lengths": length})[0].sum()

    actual = vmap(grad(compute_loss), in_dims=(None, 1, 0))(dict(layer.named_parameters()), x, lengths)
    for index, length in enumerate(lengths):
        expected = run_forward_backward(layer, x[:length, index], loss=lambda output, _: output.sum())
        for name, gradients in actual.items():
            assert_close(gradients[index], expected[f"{name}.grad"], name=name)


def compute_dual_tangent(function, x, tangent):
    with forward_ad.dual_level():
        return forward_ad.unpack_dual(function(forward_ad.make_dual(x, tangent))).tangent


@parametrize_kinds
@pytest.mark.parametrize(
    "compute_jvp", [compute_dual_tangent, lambda f, x, tangent: jvp(f, (x,), (tangent,))[1]], ids=["dual", "jvp"]
)
@pytest.mark.filterwarnings("ignore:.*not supported in Python 3.14:FutureWarning:torch")  # From torch's forward mode.
def test_forward_mode_matches_finite_differences(kind, compute_jvp):
    layer = make_warm_layer(kind)
    reference, x, tangent = make_reference_layer(layer), make_input(layer), make_input(layer)
    above, below = (reference(x.double() + step * tangent.double())[0] for step in (1e-7, -1e-7))
    assert_close(compute_jvp(lambda x: layer(x)[0], x, tangent), (above - below) / 2e-7)


def compute_penalty_gradients(layer, x, **padding):
    x = x.clone().requires_grad_()
    sources = [x, *layer.parameters()]
    first = torch.autograd.grad(compute_random_loss(*flatten_tensors(layer(x, **padding))), sources, create_graph=True)
    return first, torch.autograd.grad(sum(gradient.square().sum() for gradient in first), sources)


@parametrize_kinds
@pytest.mark.parametrize("padding", [{}, {"lengths": [7, 0, 3]}], ids=["full", "lengths"])
def test_double_backward_matches_reference(kind, padding):
    layer = make_warm_layer(kind, num_layers=2)
    assert_computation_matches_reference(
        lambda *args: compute_penalty_gradients(*args, **padding), layer, make_input(layer)
    )


def test_double_backward_reuses_dropout_mask():
    layer = make_layer(recurrent_dropout=0.4)
    assert_computation_matches_reference(
        lambda *args: call_with_seed(compute_penalty_gradients, *args), layer, make_input(layer)
    )


def test_double_backward_supports_surrogate_gradient():
    layer = make_layer(candidate=Spike.apply)
    assert_computation_matches_reference(compute_penalty_gradients, layer, make_input(layer))


def test_double_backward_uses_functional_call_weights():
    """As in meta-learning: by the time of backward, the layer holds its original weights again."""

    def compute_adapted_gradients(layer, x):
        weights = dict(layer.named_parameters())
        adapted_weights = {name: 1.5 * parameter for name, parameter in weights.items()}
        inner = torch.autograd.grad(
            functional_call(layer, adapted_weights, x)[0].sum(), list(adapted_weights.values()), create_graph=True
        )
        return torch.autograd.grad(compute_random_loss(*inner), list(weights.values()))

    layer = make_warm_layer("trained")
    assert_computation_matches_reference(compute_adapted_gradients, layer, make_input(layer))


@parametrize_kinds
def test_vectorized_jacobian_matches_reference(kind):
    def compute_jacobian(layer, x):
        return torch.autograd.functional.jacobian(lambda x: layer(x)[0][-1], x, vectorize=True)

    layer = make_warm_layer(kind)
    assert_computation_matches_reference(compute_jacobian, layer, make_input(layer))


@parametrize_kinds
@pytest.mark.parametrize(("steps", "batch"), [(STEP_COUNT, BATCH_SIZE), (50, 60)])
def test_retained_graph_gives_same_gradients(kind, steps, batch):
    layer = make_layer(kind)
    loss = compute_random_loss(*flatten_tensors(layer(make_input(layer, steps, batch))))
    first = torch.autograd.grad(loss, list(layer.parameters()), retain_graph=True)
    assert_equal(torch.autograd.grad(loss, list(layer.parameters())), first)
    with pytest.raises(RuntimeError, match="a second time"):
        loss.backward()


@parametrize_kinds
@pytest.mark.parametrize("reentrant", [False, True])
def test_checkpointing_preserves_gradients(kind, reentrant):
    def compute_gradients(call):
        layer.zero_grad()
        x.grad = None
        compute_random_loss(call_with_seed(call, lambda x: layer(x)[0], x)).backward()
        return [x.grad, *(parameter.grad for parameter in layer.parameters())]

    layer = make_layer(kind, recurrent_dropout=0.3 if kind == "lstm" else 0)
    x = make_input(layer).requires_grad_()
    expected = compute_gradients(lambda function, x: function(x))
    assert_close(compute_gradients(lambda *args: checkpoint(*args, use_reentrant=reentrant)), expected)


def test_checkpointing_supports_first_call():
    """Tracing a new activation saves additional tensors, which checkpointing must not count."""
    layer = make_layer(gate=lambda x: torch.sigmoid(0.93 * x))
    x = make_input(layer).requires_grad_()
    compute_random_loss(*checkpoint(layer, x, use_reentrant=False)).backward()
    assert_close(x.grad, run_forward_backward(make_reference_layer(layer), x)["input.grad"])


@parametrize_kinds
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16], ids=str)
def test_autocast_matches_reference(kind, dtype):
    layer = make_warm_layer(kind)
    call = make_call(layer)
    with torch.autocast("cpu", dtype=torch.bfloat16):
        actual = run_forward_backward(layer, dtype=dtype, **call)
    assert (actual["input.grad"].dtype, actual["weight_hh_l0.grad"].dtype) == (dtype, torch.float32)
    assert_close(actual, run_forward_backward(make_reference_layer(layer), **call), 4 * torch.finfo(torch.bfloat16).eps)


@parametrize_kinds
def test_eval_mode_gradients_match_reference(kind):
    layer = make_layer(kind, num_layers=2, dropout=0.5, recurrent_dropout=0.5).eval()
    call = make_call(layer)
    assert_close(run_forward_backward(layer, **call), run_forward_backward(make_reference_layer(layer), **call))


def test_anomaly_detection_ignores_nan_padding():
    layer = make_layer(gate=lambda x: torch.sigmoid(0.94 * x))
    x = make_input(layer)
    x[3:, 1] = torch.nan
    with torch.autograd.set_detect_anomaly(True):
        assert_close(
            run_forward_backward(layer, x, lengths=[7, 3, 7]),
            run_forward_backward(make_reference_layer(layer), x, lengths=[7, 3, 7]),
        )


@pytest.mark.parametrize(
    ("mode", "slope"),
    [(torch.inference_mode, 0.95), (torch.no_grad, 0.96), (lambda: torch.autocast("cpu"), 0.97)],
    ids=["inference_mode", "no_grad", "autocast"],
)
def test_first_call_under_mode_does_not_affect_training(mode, slope):
    """Each slope is new to the process, so the activation is traced under the mode."""
    layer = make_layer("trained", gate=lambda x: torch.sigmoid(slope * x))
    call = make_call(layer)
    expected = run_forward_backward(make_reference_layer(layer), **call)
    with mode():
        for _ in range(2):
            assert_close(flatten_tensors(layer(*call.values())), expected["results"])
    assert_close(run_forward_backward(layer, **call), expected)


def test_layer_built_under_inference_mode_matches_reference():
    expected = call_with_seed(make_layer, "trained")
    x = make_input(expected)
    with torch.inference_mode():
        assert_close(call_with_seed(make_layer, "trained")(x), make_reference_layer(expected)(x.double()))
