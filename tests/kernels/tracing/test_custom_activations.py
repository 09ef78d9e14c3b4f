"""User-defined functions and modules run on the fused kernels, with their gradients."""

import pytest
import torch
from torch import nn

import gatewise as gw
from tests.support.activations import Spike, cubed_sigmoid
from tests.support.compare import assert_close, assert_matches_reference, make_reference_layer, run_forward_backward
from tests.support.layers import HIDDEN_SIZE, make_call, make_layer


class Snake(nn.Module):
    """Has a per-unit parameter, a scalar parameter, a buffer and an unused parameter."""

    def __init__(self):
        super().__init__()
        self.frequency = nn.Parameter(1 + torch.rand(HIDDEN_SIZE))
        self.log_gain = nn.Parameter(torch.tensor(-0.5))
        self.unused = nn.Parameter(torch.ones(1))
        self.register_buffer("offset", torch.randn(1, HIDDEN_SIZE) / 4)

    def forward(self, x):
        return self.log_gain.exp() * (x + torch.sin(self.frequency * x) ** 2 / self.frequency) + self.offset


def randomize_parameters(module):
    for parameter in module.parameters():
        nn.init.uniform_(parameter, 0.2, 1.5)
    return module


CASES = {
    "cube_and_sine": lambda: ("sst", cubed_sigmoid, torch.sin),
    "erf_and_log": lambda: ("gru", lambda x: (1 + x.erf()) / 2, lambda x: x.sign() * torch.log(1 + x.abs())),
    "clamp_and_where": lambda: ("mop", lambda x: (x + 0.5).clamp(0, 1), lambda x: torch.where(x > 0, x, x.exp() - 1)),
    "power_and_identity": lambda: ("gru", lambda x: torch.sigmoid(x) ** 1.7, nn.Identity()),
    "constant_gate": lambda: ("sst", lambda x: torch.full_like(x, 0.3), lambda x: x * torch.tensor(0.5)),
    "in_place_gru": lambda: ("gru", lambda x: x.sigmoid_(), nn.ELU(inplace=True)),
    "in_place_lstm": lambda: ("lstm", nn.Hardsigmoid(inplace=True), lambda x: x.mul_(2).add_(0.1).tanh_()),
    "prelu": lambda: ("sst", nn.Sequential(nn.PReLU(), nn.Sigmoid()), randomize_parameters(nn.PReLU(HIDDEN_SIZE))),
    "beta_for_each_unit": lambda: ("lstm", "sigmoid", randomize_parameters(gw.nn.NIPUNA(num_parameters=HIDDEN_SIZE))),
    "fixed_beta": lambda: ("sst", "squared_sigmoid", gw.nn.NIPUNA(2.0, trainable=False)),
    "one_module_twice": lambda: ("gru", *[gw.nn.NIPUNA(0.7)] * 2),
    "several_tensors": lambda: ("gru", "sigmoid", Snake()),
    "surrogate_gradient": lambda: ("lstm", Spike.apply, "tanh"),
    "straight_through": lambda: ("gru", "sigmoid", lambda x: x + ((4 * x).round() / 4 - x).detach()),
}


@pytest.mark.parametrize("case", CASES.values(), ids=CASES)
def test_custom_activation_matches_reference(case):
    kind, gate, candidate = case()
    layer = make_layer(kind, gate=gate, candidate=candidate, bidirectional=True)
    assert_matches_reference(layer, **make_call(layer))
    assert_matches_reference(layer, **make_call(layer, 5, 37, "mask"))


@pytest.mark.parametrize("shape", [(), (HIDDEN_SIZE,)], ids=["scalar", "per_unit"])
def test_captured_tensor_receives_gradient(shape):
    slope = (1 + torch.rand(shape)).requires_grad_()
    layer = make_layer(gate=lambda x: torch.sigmoid(slope * x))
    assert_matches_reference(layer, extra_tensors=[slope], **make_call(layer))


def test_gradient_propagates_through_captured_non_leaf_tensor():
    source, results = torch.randn(HIDDEN_SIZE, requires_grad=True), []
    layer = make_layer(gate=lambda x: torch.sigmoid(slope * x))
    call = make_call(layer)
    for module in (layer, make_reference_layer(layer)):
        slope = source.exp()
        results.append(run_forward_backward(module, extra_tensors=[source], **call))
    assert_close(*results)


def test_parameter_hook_is_not_called_during_tracing():
    layer, hook_gradients = make_layer("trained"), []
    call = make_call(layer)
    expected = run_forward_backward(make_reference_layer(layer), **call)["candidate.beta.grad"]
    layer.candidate.beta.register_hook(lambda gradient: hook_gradients.append(gradient) or 2 * gradient)
    assert_close(run_forward_backward(layer, **call)["candidate.beta.grad"], 2 * expected)
    assert_close(hook_gradients, [expected])
