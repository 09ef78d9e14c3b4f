"""An activation that cannot be fused runs on the reference back end, with one warning."""

import copy

import pytest
import torch
from torch import nn

from gatewise.exceptions import FallbackWarning, NotFusableError
from tests.support.compare import assert_equal, call_with_seed, run_forward_backward
from tests.support.layers import HIDDEN_SIZE, make_call, make_input, make_layer

SCALE = torch.tensor(0.5)


class BufferCounter(nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("calls", torch.zeros(()))

    def forward(self, x):
        self.calls += 1
        return torch.tanh(x + self.calls)


def make_hooked_tanh():
    module = nn.Tanh()
    module.register_forward_hook(lambda _, __, output: output / 2)
    return module


# A factory for each activation, and a pattern that the reason must match.
CASES = {
    "noise": (lambda: lambda x: torch.tanh(x + torch.randn_like(x)), "randn_like"),
    "dropout": (lambda: nn.Sequential(nn.Tanh(), nn.Dropout(0.5)), "bernoulli|dropout|empty_like"),
    "rrelu": (nn.RReLU, "rrelu|empty_like"),
    "branch": (lambda: lambda x: x.tanh() if x.max() > 1 else x.sin(), "max"),
    "item": (lambda: lambda x: x * SCALE.item(), "value"),
    "tolist": (lambda: lambda x: x.tanh() * x.tolist()[0][0], "tolist"),
    "mean": (lambda: lambda x: x - x.mean(), "mean"),
    "sum": (lambda: lambda x: x / x.abs().sum(-1, keepdim=True), "sum"),
    "softmax": (lambda: nn.Softmax(dim=-1), "softmax"),
    "layer_norm": (lambda: nn.LayerNorm(HIDDEN_SIZE), "layer_norm"),
    "batch_norm": (lambda: nn.BatchNorm1d(HIDDEN_SIZE), "int64|batch_norm"),
    "flip": (lambda: lambda x: x.flip(-1).tanh(), "flip"),
    "slices": (lambda: lambda x: torch.cat([x[:, :4].tanh(), x[:, 4:].sin()], dim=1), "slice"),
    "reshape": (lambda: lambda x: (x.view(HIDDEN_SIZE, -1).T * 1).reshape(x.shape), "element-wise"),
    "batch_size": (lambda: lambda x: x / len(x), "batch size"),
    "large_batch": (lambda: lambda x: x.tanh() if x.shape[0] > 8 else x.sin(), "batch size"),
    "unknown_op": (lambda: lambda x: torch.lgamma(x.abs() + 1), "lgamma"),
    "float64": (lambda: lambda x: x.double().tanh().float(), "float64"),
    "state": (BufferCounter, "modifies a captured tensor"),
    "gradient_mode": (lambda: lambda x: x.tanh() if torch.is_grad_enabled() else x.sign(), "gradients are disabled"),
    "requires_grad": (lambda: lambda x: x.tanh() if x.requires_grad else x.sign(), "gradients are disabled"),
    "hook": (make_hooked_tanh, "hooks"),
    "inner_hook": (lambda: nn.Sequential(make_hooked_tanh()), "hooks"),
}

parametrize_cases = pytest.mark.parametrize(("make_activation", "reason"), CASES.values(), ids=CASES)


def train_twice(layer, call):
    """Return the results of two calls, and all the state that they may change."""
    return [
        run_forward_backward(layer, **call),
        run_forward_backward(layer, **call),
        dict(layer.state_dict()),
        torch.rand(4),
    ]


@parametrize_cases
def test_auto_backend_warns_once_and_equals_reference(make_activation, reason):
    layer = make_layer(candidate=make_activation(), backend="auto", num_layers=2, bidirectional=True)
    reference, call = copy.deepcopy(layer), make_call(layer, batch=9)
    reference.backend = "reference"
    with pytest.warns(FallbackWarning, match=f"(?s)candidate.*({reason})") as warnings:
        actual = call_with_seed(train_twice, layer, call)
    assert len(warnings) == 1
    assert_equal(actual, call_with_seed(train_twice, reference, call))


@parametrize_cases
def test_fused_backend_raises_without_side_effects(make_activation, reason):
    layer = make_layer(gate=make_activation())
    x, state, random_state = make_input(layer, batch=9), copy.deepcopy(layer.state_dict()), torch.get_rng_state()
    with pytest.raises(NotFusableError, match=f"(?s)gate.*cannot be fused.*({reason})"):
        layer(x)
    assert torch.equal(torch.get_rng_state(), random_state)
    assert_equal(layer.state_dict(), state)


def test_backend_follows_training_mode_of_random_module():
    layer = make_layer(candidate=nn.Sequential(nn.Tanh(), nn.Dropout(0.5)), backend="auto")
    reference, call = copy.deepcopy(layer), make_call(layer)
    reference.backend = "reference"
    assert layer.eval().explain_backend(call["x"]).startswith("fused")
    with pytest.warns(FallbackWarning, match="cannot be fused"):
        assert_equal(
            call_with_seed(run_forward_backward, layer.train(), **call),
            call_with_seed(run_forward_backward, reference, **call),
        )
    assert layer.eval().explain_backend(call["x"]).startswith("fused")


def test_global_module_hook_applies_to_activations():
    def scale_tanh_output(module, _, output):
        return output / 2 if type(module) is nn.Tanh else None

    layer, expected_layer = make_layer(backend="auto"), make_layer(candidate=make_hooked_tanh(), backend="reference")
    expected_layer.load_state_dict(layer.state_dict())
    x = make_input(layer)
    layer(x)
    with (
        nn.modules.module.register_module_forward_hook(scale_tanh_output),
        pytest.warns(FallbackWarning, match="hooks"),
    ):
        actual = layer(x)
    assert_equal(actual, expected_layer(x))


def test_hook_added_after_tracing_runs_at_every_step():
    layer, hook_calls = make_layer(backend="auto"), []
    x = make_input(layer)
    layer(x)
    with (
        layer.candidate.register_forward_hook(lambda *_: hook_calls.append(1)),
        pytest.warns(FallbackWarning, match="hooks"),
    ):
        layer(x)
    assert len(hook_calls) == len(x)
    assert layer.explain_backend(x).startswith("fused")
