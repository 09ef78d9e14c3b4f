"""The registry of activation names, and how layers use it."""

from functools import partial
from unittest import mock

import pytest
import torch
from torch import nn
from torch.nn import functional

import gatewise as gw
from gatewise.networks import Activations
from tests.support import equations
from tests.support.activations import cubed_sigmoid
from tests.support.compare import assert_close, assert_matches_reference
from tests.support.layers import make_call, make_layer

FORMULAS = {
    "sigmoid": equations.sigmoid,
    "hard_sigmoid": lambda x: (x / 6 + 0.5).clamp(0, 1),
    "shifted_sigmoid": lambda x: 1 / (1 + 3 * torch.exp(-x)),
    "squared_sigmoid": equations.squared_sigmoid,
    "tanh": torch.tanh,
    "squared_tanh": lambda x: x.sign() * x.tanh() ** 2,
    "softsign": lambda x: x / (1 + x.abs()),
    "relu": lambda x: x.clamp(min=0),
    "leaky_relu": partial(functional.leaky_relu, negative_slope=0.01),
    "elu": equations.elu,
    "selu": lambda x: 1.0507009873554805 * torch.where(x > 0, x, 1.6732632423543772 * x.expm1()),
    "gelu": lambda x: x * torch.special.ndtr(x),
    "swish": lambda x: x * equations.sigmoid(x),
    "mish": lambda x: x * x.exp().log1p().tanh(),
    "nipuna": lambda x: torch.maximum(x * equations.sigmoid(x), x),
}


@pytest.fixture(autouse=True)
def _restore_registry():
    with mock.patch.dict(gw.nn.activations._factories):
        yield


@pytest.mark.parametrize("name", FORMULAS)
def test_make_activation_matches_formula(name):
    x = torch.linspace(-6, 6, 101)
    assert name in gw.nn.activation_names()
    assert_close(gw.nn.make_activation(name)(x), FORMULAS[name](x.double()), 1e-6)


def test_layer_creates_module_for_each_use_of_name():
    layer = make_layer("gru", num_layers=2, gate="nipuna", candidate="nipuna")
    assert sum(name.endswith("beta") for name, _ in layer.named_parameters()) == 4


def test_layer_uses_activation_module_without_copying():
    module = gw.nn.NIPUNA()
    assert make_layer(num_layers=2, candidate=module).candidate is module


def test_named_activation_takes_layer_dtype():
    assert make_layer("trained", dtype=torch.float64).candidate.beta.dtype == torch.float64


def test_reset_parameters_does_not_reset_beta():
    layer = make_layer("trained")
    layer.reset_parameters()
    assert layer.candidate.beta.tolist() == [1]


def test_registered_function_runs_fused():
    gw.register_activation("cubed", cubed_sigmoid)
    layer = make_layer(gate="cubed")
    assert "cubed" in gw.nn.activation_names()
    assert layer.gate(torch.zeros(())).item() == 0.125
    assert_matches_reference(layer, **make_call(layer))


def test_registered_module_is_copied_for_each_use():
    module = nn.PReLU(init=0.4)
    gw.register_activation("prelu", module)
    first, second = gw.nn.make_activation("prelu"), gw.nn.make_activation("prelu")
    nn.init.zeros_(first.weight)
    assert [second.weight.item(), module.weight.item()] == pytest.approx([0.4, 0.4])


@pytest.mark.parametrize(
    ("name", "function", "error", "message"),
    [
        ("tanh", torch.sin, ValueError, "'tanh' is a built-in"),
        (3, torch.sin, TypeError, "expected a string"),
        ("three", 3, TypeError, "a function or a module, got int"),
    ],
)
def test_register_activation_rejects_invalid_arguments(name, function, error, message):
    names = gw.nn.activation_names()
    with pytest.raises(error, match=message):
        gw.register_activation(name, function)
    assert gw.nn.activation_names() == names


def test_nipuna_stores_fixed_beta_as_buffer():
    module = gw.nn.NIPUNA(0.5, trainable=False, num_parameters=2)
    assert not list(module.parameters())
    assert module.state_dict()["beta"].tolist() == [0.5, 0.5]


@pytest.mark.parametrize("shape", [(3,), (3, 4), (2000, 4, 3)])
def test_nipuna_rejects_wrong_channel_axis(shape):
    with pytest.raises(ValueError, match=r"expected an input of shape \(batch, 3, \.\.\.\)"):
        gw.nn.NIPUNA(num_parameters=3)(torch.zeros(shape))


def test_nipuna_rejects_zero_parameters():
    with pytest.raises(ValueError, match="at least 1, got 0"):
        gw.nn.NIPUNA(num_parameters=0)


def test_nipuna_reset_parameters_restores_initial_beta():
    module = gw.nn.NIPUNA(beta=0.5, num_parameters=2)
    nn.init.zeros_(module.beta)
    module.reset_parameters()
    assert module.beta.tolist() == [0.5, 0.5]


def test_built_in_activation_needs_only_registry_entry(monkeypatch):
    monkeypatch.setitem(gw.nn.activations._BUILT_IN_TYPES, "softplus", nn.Softplus)
    gw.nn.activations._factories["softplus"] = nn.Softplus  # On import, this table is copied from the one above.
    activations = Activations(candidate=nn.Softplus(), dense=Activations.from_preset("softplus").dense)
    assert activations.get_names() == {"gate": "sigmoid", "candidate": "softplus", "dense": "softplus"}
    assert "softplus" not in gw.nn.activations.get_registered_names()
