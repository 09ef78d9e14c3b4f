import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from torch import nn

import gatewise as gw
from gatewise.exceptions import ModelFileError
from gatewise.networks import ImageConfig, RecurrentConfig
from gatewise.networks.activation_signatures import ActivationSite, compute_signature, matches_signature
from gatewise.nn import activations, make_activation
from tests.support.fitted_models import (
    FAST_PARAMETERS,
    LABELS,
    make_images,
    make_prices,
    make_recordings,
    update_header,
)


@pytest.fixture(autouse=True)
def _isolate_registry(monkeypatch):
    monkeypatch.setattr(activations, "_factories", dict(activations._factories))


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.gw"


def fit_regressor(output_activation=None, **parameters):
    network = RecurrentConfig(4, dense_size=3, output_activation=output_activation)
    return gw.SequenceRegressor(network=network, **FAST_PARAMETERS, **parameters).fit(
        make_recordings(), np.arange(12.0)
    )


FITTERS = {
    "gate": lambda: fit_regressor(gate="custom"),
    "candidate": lambda: fit_regressor(candidate="custom"),
    "dense": lambda: fit_regressor(dense_activation="custom"),
    "preset": lambda: fit_regressor(activation="custom"),
    "output": lambda: fit_regressor(output_activation="custom"),
    "forecaster": lambda: gw.Forecaster(gate="custom", **FAST_PARAMETERS).fit(make_prices()),
    "image": lambda: gw.ImageClassifier("custom", network=ImageConfig((2,), 3), **FAST_PARAMETERS).fit(
        make_images(), LABELS
    ),
}


@pytest.mark.parametrize("position", FITTERS)
def test_save_and_load_raise_after_name_is_registered_again(position, path):
    gw.register_activation("custom", lambda x: torch.sigmoid(x) ** 3)
    model = FITTERS[position]()
    model.save(path)
    content = path.read_bytes()
    gw.register_activation("custom", lambda x: torch.sigmoid(x) ** 2)
    with pytest.raises(ModelFileError, match=r"Cannot load.*'custom' is now a different function"):
        gw.load(path)
    with pytest.raises(ModelFileError, match=r"not saved.*'custom' is now a different function"):
        model.save(path)
    assert path.read_bytes() == content
    gw.register_activation("custom", lambda x: (1 + torch.exp(-x)) ** -3)
    assert gw.load(path).history_ == model.history_


def test_load_checks_name_that_only_an_argument_uses(path):
    gw.register_activation("custom", nn.PReLU())
    fit_regressor(activation="custom", dense_activation="tanh").save(path)
    gw.register_activation("custom", nn.PReLU(init=0.1))
    assert gw.load(path).activation == "custom"
    gw.register_activation("custom", torch.sin)
    with pytest.raises(ModelFileError, match="'custom' is now a different function"):
        gw.load(path)


class Residual(nn.Module):
    """The identity for any `function`, until `weight` is trained."""

    def __init__(self, function, initial_weight=0.0):
        super().__init__()
        self.function, self.weight = function, nn.Parameter(torch.full((3,), initial_weight))

    def forward(self, x):
        return x + self.weight * self.function(x)


def test_load_probes_module_with_its_trained_parameters(path):
    gw.register_activation("custom", Residual(torch.sin))
    model = fit_regressor(dense_activation="custom")
    model.save(path)
    gw.register_activation("custom", Residual(torch.sin, initial_weight=2.0))
    assert_array_equal(gw.load(path).predict(make_recordings()), model.predict(make_recordings()))
    for other in (Residual(torch.cos), nn.PReLU(2), torch.tanh):
        gw.register_activation("custom", other)
        with pytest.raises(ModelFileError, match=r"Cannot load.*'custom'"):
            gw.load(path)


def test_load_accepts_any_function_without_signatures(path):
    gw.register_activation("custom", torch.sin)
    model = fit_regressor(dense_activation="custom")
    model.save(path)
    update_header(path, lambda header: header.pop("activation_signatures"))
    assert_allclose(gw.load(path).predict(make_recordings()), model.predict(make_recordings()))
    gw.register_activation("custom", torch.cos)
    assert not np.allclose(gw.load(path).predict(make_recordings()), model.predict(make_recordings()))


def test_save_is_deterministic_for_stochastic_activation(path):
    gw.register_activation("custom", lambda x: x + 0.1 * torch.randn_like(x))
    model = fit_regressor(dense_activation="custom")
    state = torch.get_rng_state()
    model.save(path)
    content = path.read_bytes()
    gw.load(path).save(path)
    assert path.read_bytes() == content
    assert torch.equal(torch.get_rng_state(), state)


def is_same_function(first, second):
    expected = compute_signature(ActivationSite("custom", make_activation(first)))
    assert expected is not None
    return matches_signature(ActivationSite("custom", make_activation(second)), expected)


@pytest.mark.parametrize(
    ("first", "second"),
    [
        (nn.Softplus(), lambda x: torch.log(1 + torch.exp(x))),
        (torch.tanh, lambda x: (torch.exp(2 * x) - 1) / (torch.exp(2 * x) + 1)),
        (nn.GELU(), lambda x: 0.5 * x * (1 + torch.erf(x.double() / 2**0.5))),
        (nn.ReLU(inplace=True), lambda x: (x + x.abs()) / 2),
        (torch.sqrt, lambda x: torch.exp(x.log() / 2)),
        (lambda x: torch.sin(3 * x), lambda x: 3 * x.sin() - 4 * x.sin() ** 3),
        (torch.floor, lambda x: torch.floor(x * (1 + 2e-7))),
    ],
)
def test_signature_matches_rewritten_function(first, second):
    assert is_same_function(first, second)
    assert is_same_function(second, first)


@pytest.mark.parametrize(
    ("first", "second"),
    [
        (nn.GELU(), nn.GELU("tanh")),
        (nn.LeakyReLU(0.01), nn.LeakyReLU(0.011)),
        (torch.relu, lambda x: x.clamp(0, 100)),
        (torch.sqrt, lambda x: x.abs().sqrt()),
        (lambda x: 1e-7 * x, lambda x: 2e-7 * x),
        (torch.tanh, lambda x: x.tanh() + 0.1 * torch.randn_like(x)),
        (lambda x: x.tanh() + 0.1 * torch.randn_like(x), lambda x: x.sigmoid() + 0.1 * torch.randn_like(x)),
    ],
)
def test_signature_separates_different_functions(first, second):
    assert not is_same_function(first, second)
    assert not is_same_function(second, first)


@pytest.mark.parametrize("drop_probability", [0, 0.001, 0.05, 0.5])
def test_signature_matches_noise_from_another_generator(drop_probability):
    generator = np.random.default_rng(0)

    def add_noise(x):
        if drop_probability:
            return x * torch.from_numpy(generator.random(x.shape) > drop_probability)
        return x + torch.from_numpy(generator.normal(size=x.shape))

    assert all(is_same_function(add_noise, add_noise) for _ in range(20))
