"""A change to a layer invalidates every cached trace and plan that depends on it."""

from types import SimpleNamespace

import numpy as np
import pytest
import torch
from torch import nn

import gatewise as gw
from tests.support.activations import ScaledSigmoid, Spike, cubed_sigmoid
from tests.support.compare import (
    assert_close,
    assert_matches_reference,
    flatten_tensors,
    make_reference_layer,
    run_forward_backward,
)
from tests.support.layers import HIDDEN_SIZE, STEP_COUNT, make_call, make_layer

SLOPE = 2.0


def assert_change_takes_effect(layer, change, batch=3):
    """Compare `layer` with the reference before `change()`, on calls that fill every cache, and after it."""
    call = make_call(layer, batch=batch)
    for _ in range(3):
        before = run_forward_backward(layer, **call)
    assert_close(before, run_forward_backward(make_reference_layer(layer), **call))
    change()
    expected = run_forward_backward(make_reference_layer(layer), **call)
    assert not torch.allclose(expected["input.grad"].float(), before["input.grad"], atol=1e-4)
    assert_close(run_forward_backward(layer, **call), expected)
    with torch.no_grad():
        assert_close(flatten_tensors(layer(call["x"], call["hx"])), expected["results"])


def test_trace_follows_module_attribute():
    layer = make_layer(gate=ScaledSigmoid(2.0))
    assert_change_takes_effect(layer, lambda: setattr(layer.gate, "slope", 3.0))


def test_trace_follows_built_in_module_attribute():
    layer = make_layer(candidate="leaky_relu")
    assert_change_takes_effect(layer, lambda: setattr(layer.candidate, "negative_slope", 0.5))


def test_trace_follows_closure_item():
    settings = {"slope": 2.0}
    assert_change_takes_effect(
        make_layer(gate=lambda x: torch.sigmoid(settings["slope"] * x)), lambda: settings.update(slope=3.0)
    )


def test_trace_follows_rebound_closure_variable():
    slope = 2.0

    def change_slope():
        nonlocal slope
        slope = 3.0

    assert_change_takes_effect(make_layer(gate=lambda x: torch.sigmoid(slope * x)), change_slope)


def apply_steep_sigmoid(x):
    return torch.sigmoid(SLOPE * x)


def test_trace_follows_global_read_by_callee(monkeypatch):
    layer = make_layer(gate=lambda x: apply_steep_sigmoid(x))
    assert_change_takes_effect(layer, lambda: monkeypatch.setitem(globals(), "SLOPE", 3.0))


def test_trace_follows_default_argument_of_shared_code():
    first, second = (lambda x, slope=slope: torch.sigmoid(slope * x) for slope in (2.0, 3.0))
    layer = make_layer(gate=first)
    assert_change_takes_effect(layer, lambda: setattr(layer, "gate", second))


def test_trace_follows_global(monkeypatch):
    layer = make_layer(gate=lambda x: torch.sigmoid(SLOPE * x))
    assert_change_takes_effect(layer, lambda: monkeypatch.setitem(globals(), "SLOPE", 3.0))


def test_trace_follows_keyword_argument():
    settings = {"negative_slope": 0.01}
    layer = make_layer(candidate=lambda x: nn.functional.leaky_relu(x, **settings))
    assert_change_takes_effect(layer, lambda: settings.update(negative_slope=0.5))


def test_trace_follows_constant_converted_to_tensor():
    slopes = [2.0]
    assert_change_takes_effect(
        make_layer(gate=lambda x: torch.sigmoid(torch.tensor(slopes[-1]) * x)), lambda: slopes.append(3.0)
    )


def test_trace_follows_in_place_change_to_numpy_array():
    slope = torch.tensor(2.0).numpy()
    assert_change_takes_effect(
        make_layer(gate=lambda x: torch.sigmoid(torch.tensor(slope) * x)), lambda: slope.fill(3.0)
    )


def test_trace_follows_training_flag():
    module = ScaledSigmoid(2.0)
    layer = make_layer(gate=lambda x: module(x) if module.training else cubed_sigmoid(x))
    assert_change_takes_effect(layer, module.eval)


@pytest.mark.parametrize("gate", ["sigmoid", cubed_sigmoid, ScaledSigmoid(2.0)], ids=["name", "function", "module"])
def test_trace_follows_replaced_activation(gate):
    layer = make_layer()
    assert_change_takes_effect(layer, lambda: setattr(layer, "gate", gate))


def test_trace_follows_replaced_forward_method():
    layer = make_layer(gate="sigmoid")
    assert_change_takes_effect(layer, lambda: setattr(layer.gate, "forward", cubed_sigmoid))


def test_trace_follows_subclass_of_built_in_module():
    class Cubed(gw.nn.SquaredSigmoid):
        def forward(self, x):
            return cubed_sigmoid(x)

    layer = make_layer()
    assert_change_takes_effect(layer, lambda: setattr(layer, "gate", Cubed()))


def test_trace_follows_setting_of_surrogate_gradient(monkeypatch):
    assert_change_takes_effect(make_layer(candidate=Spike.apply), lambda: monkeypatch.setattr(Spike, "width", 0.2))


def test_trace_follows_nested_containers_and_attributes():
    config = SimpleNamespace(schedule={"slopes": [[2.0]]})
    layer = make_layer(gate=lambda x: torch.sigmoid(config.schedule["slopes"][0][0] * x))
    assert_change_takes_effect(layer, lambda: config.schedule["slopes"][0].insert(0, 3.0))


def test_trace_follows_class_attribute_behind_property():
    class Config:
        base_slope = 2.0

        @property
        def slope(self):
            return self.base_slope

    config = Config()
    layer = make_layer(gate=lambda x: torch.sigmoid(config.slope * x))
    assert_change_takes_effect(layer, lambda: setattr(Config, "base_slope", 3.0))


@pytest.mark.parametrize("read", [lambda array: array[0], lambda array: torch.from_numpy(array)], ids=["item", "view"])
def test_trace_follows_nested_numpy_array(read):
    config = {"slopes": np.full(1, 2.0, dtype=np.float32)}
    layer = make_layer(gate=lambda x: torch.sigmoid(x * read(config["slopes"])))
    assert_change_takes_effect(layer, lambda: config["slopes"].fill(3.0))


def test_trace_follows_setting_of_gradient_hook():
    settings = {"scale": 1.0}

    def scale_gradient(gradient):
        return gradient * settings["scale"]

    def apply_gate(x):
        y = torch.sigmoid(x)
        if y.requires_grad:
            y.register_hook(scale_gradient)
        return y

    assert_change_takes_effect(make_layer(gate=apply_gate), lambda: settings.update(scale=-1.0))


def test_trace_follows_in_place_change_to_captured_tensor():
    slope = torch.full((HIDDEN_SIZE,), 2.0)
    assert_change_takes_effect(make_layer(gate=lambda x: torch.sigmoid(slope * x)), lambda: slope.data.uniform_(0, 4))


def test_trace_follows_replaced_beta():
    layer = make_layer("trained")
    assert_change_takes_effect(layer, lambda: setattr(layer.candidate, "beta", nn.Parameter(torch.tensor([4.0]))))


def test_trace_follows_requires_grad_of_beta():
    layer = make_layer("trained")
    for trainable in (True, False, True):
        layer.candidate.requires_grad_(trainable)
        assert_matches_reference(layer, **make_call(layer))


WRITES = {
    "data": lambda weight: weight.data.mul_(-1.5),
    "numpy": lambda weight: weight.detach().numpy().fill(0.01),
    "new_storage": lambda weight: setattr(weight, "data", weight.data.flip(0)),
    "one_value": lambda weight: weight.data.view(-1)[-2:-1].fill_(4),
}


@pytest.mark.parametrize("write", WRITES.values(), ids=WRITES)
@pytest.mark.parametrize("name", ["weight_ih_l0", "weight_hh_l0", "bias_ih_l0", "bias_hh_l0"])
@pytest.mark.parametrize("units", [HIDDEN_SIZE, 277])
def test_plan_sees_weight_write_without_version_bump(write, name, units):
    layer = make_layer("trained", hidden_size=units)
    assert_change_takes_effect(layer, lambda: write(getattr(layer, name)), batch=1)


def test_plan_sees_in_place_change_to_lengths():
    layer = make_layer()
    call = make_call(layer) | {"lengths": torch.tensor([7, 2, 5])}
    for _ in range(2):
        assert_matches_reference(layer, **call)
        call["lengths"].data.sub_(2)


def test_plan_sees_batch_first_change_on_square_input():
    layer = make_layer()
    assert_change_takes_effect(layer, lambda: setattr(layer, "batch_first", True), batch=STEP_COUNT)
