"""The activation formulas against the values and derivatives that their papers publish."""

import math

import pytest
import torch

from gatewise.functional import nipuna, shifted_sigmoid, squared_sigmoid, squared_tanh
from tests.support.compare import DOUBLE_TOLERANCE, assert_close
from tests.support.equations import sigmoid

GRID = torch.arange(-8000, 8001, dtype=torch.float64) / 1000


def compute_derivative(function, x):
    x = torch.as_tensor(x, dtype=torch.float64).clone().requires_grad_()
    return torch.autograd.grad(function(x).sum(), x)[0]


def test_squared_sigmoid_matches_published_value_and_derivative():
    s = sigmoid(GRID)
    assert_close(squared_sigmoid(GRID), s**2, DOUBLE_TOLERANCE)
    assert_close(compute_derivative(squared_sigmoid, GRID), 2 * s**2 * (1 - s), DOUBLE_TOLERANCE)


def test_squared_sigmoid_is_steepest_at_ln_2():
    assert compute_derivative(squared_sigmoid, math.log(2)).item() == pytest.approx(8 / 27, rel=1e-12)
    assert GRID[compute_derivative(squared_sigmoid, GRID).argmax()].item() == pytest.approx(math.log(2), abs=5e-4)


@pytest.mark.parametrize("gate", [squared_sigmoid, shifted_sigmoid])
def test_gate_equals_one_quarter_at_zero(gate):
    assert gate(torch.zeros((), dtype=torch.float64)).item() == pytest.approx(0.25, rel=1e-12)


def test_shifted_sigmoid_keeps_the_shape_of_the_sigmoid():
    assert_close(shifted_sigmoid(GRID + math.log(3)), sigmoid(GRID), DOUBLE_TOLERANCE)


def test_squared_tanh_matches_published_value_and_derivative():
    t = 2 * sigmoid(2 * GRID) - 1
    assert_close(squared_tanh(GRID), torch.where(GRID < 0, -(t**2), t**2), DOUBLE_TOLERANCE)
    assert_close(compute_derivative(squared_tanh, GRID), 2 * t.abs() * (1 - t**2), DOUBLE_TOLERANCE)


def test_squared_tanh_has_the_known_slopes():
    assert compute_derivative(squared_tanh, 0.0).item() == 0
    assert compute_derivative(squared_tanh, [-1.0, 1.0]).tolist() == pytest.approx([0.6397, 0.6397], abs=5e-5)


def test_squared_tanh_is_a_signed_square_near_zero():
    x = torch.tensor([-1e-4, -1e-9, 1e-15, 1e-4])
    torch.testing.assert_close(squared_tanh(x), x * x.abs(), rtol=1e-6, atol=0)


@pytest.mark.parametrize("beta", [-2.0, 0.0, 0.3, 1.0, 5.0])
def test_nipuna_is_the_published_maximum_with_the_published_derivatives(beta):
    t = sigmoid(beta * GRID)
    assert_close(nipuna(GRID, beta), torch.maximum(GRID * t, GRID), DOUBLE_TOLERANCE)
    x_gradient = compute_derivative(lambda x: nipuna(x, beta), GRID)
    assert_close(x_gradient, torch.where(GRID < 0, t * (1 + beta * GRID * (1 - t)), 1), DOUBLE_TOLERANCE)
    beta_gradient = compute_derivative(lambda betas: nipuna(GRID, betas), torch.full_like(GRID, beta))
    assert_close(beta_gradient, torch.where(GRID < 0, GRID**2 * t * (1 - t), 0), DOUBLE_TOLERANCE)


def test_nipuna_has_the_known_minimum():
    x = torch.arange(-30000, 0, dtype=torch.float64) / 10000
    minimum, index = nipuna(x).min(dim=0)
    assert minimum.item() == pytest.approx(-0.27846, abs=5e-6)
    assert x[index].item() == pytest.approx(-1.2785, abs=5e-5)


def test_nipuna_has_slope_one_where_the_maximum_ties():
    assert compute_derivative(nipuna, [0.0, 50.0, 1e4]).tolist() == [1, 1, 1]


@pytest.mark.parametrize("beta", [-1.0, 1.0])
def test_nipuna_stays_finite_where_the_literal_formula_overflows(beta):
    x = torch.tensor([-1e30, -1e4, -89.0, 89.0, 1e4, 1e30], requires_grad=True)
    beta = torch.tensor(beta, requires_grad=True)
    y = nipuna(x, beta)
    assert all(tensor.isfinite().all() for tensor in (y, *torch.autograd.grad(y.sum(), (x, beta))))


@pytest.mark.parametrize(("function", "lower_limit"), [(squared_sigmoid, 0), (shifted_sigmoid, 0), (squared_tanh, -1)])
def test_bounded_activation_reaches_its_limits(function, lower_limit):
    x = torch.tensor([-math.inf, -1e30, 1e30, math.inf])
    assert function(x).tolist() == [lower_limit, lower_limit, 1, 1]
    assert compute_derivative(function, x).tolist() == [0, 0, 0, 0]


@pytest.mark.parametrize("function", [squared_sigmoid, shifted_sigmoid, squared_tanh, nipuna])
def test_activation_propagates_nan(function):
    assert function(torch.tensor([math.nan, 1.0])).isnan().tolist() == [True, False]
