"""The element-wise accuracy of the generated vector math, against torch in float64."""

import math

import pytest
import torch
from torch import nn
from torch.nn import functional

import gatewise as gw
from tests.support.cpu import VECTOR_TARGETS, use_vector_target

EPSILON = torch.finfo(torch.float32).eps
# The kernels flush denormals to zero, which can also zero results slightly above the denormal range.
FLUSH_THRESHOLD = 4 * torch.finfo(torch.float32).tiny
MAX_FLOAT = torch.finfo(torch.float32).max


def add_negatives(x):
    return torch.cat([-x, x]).float()


def make_grid(minimum, maximum):
    """Return values of both signs: log-spaced over the magnitudes, and linearly spaced up to 100."""
    magnitudes = torch.logspace(math.log10(minimum), math.log10(maximum), 20_001, dtype=torch.float64)
    return add_negatives(torch.cat([magnitudes, torch.linspace(0, min(maximum, 100), 40_001, dtype=torch.float64)]))


FULL_RANGE = torch.cat([make_grid(1e-36, 3e38), add_negatives(torch.tensor([MAX_FLOAT, math.inf, math.nan]))])
TYPICAL_RANGE = make_grid(1e-3, 8)


def evaluate_fused(function, x):
    """Return the values and derivatives of `function`, as the candidate of a GRU whose gates are always 1."""
    layer = gw.nn.GRU(1, 1, bias=False, gate=torch.ones_like, candidate=function, update="write", backend="fused")
    layer.load_state_dict({"weight_ih_l0": torch.ones(3, 1), "weight_hh_l0": torch.zeros(3, 1)}, strict=False)
    return compute_value_and_derivative(lambda x: layer.requires_grad_(False)(x.view(1, -1, 1))[0].flatten(), x)


def compute_value_and_derivative(function, x):
    x = x.clone().requires_grad_()
    y = function(x)
    return y.detach(), torch.autograd.grad(y.sum(), x)[0]


def assert_within(actual, expected, x, relative, absolute=FLUSH_THRESHOLD):
    """`relative` is in units of the float32 epsilon. Infinities and NaN must match exactly."""
    is_close = (actual - expected).abs() <= relative * EPSILON * expected.abs() + absolute
    is_equal = (actual == expected.float()) | (actual.isnan() & expected.isnan())
    mismatches = ~(is_equal | (is_close & expected.isfinite()))
    assert not mismatches.any(), f"at {x[mismatches]}: got {actual[mismatches]}, expected {expected[mismatches]}"


def assert_accurate(function, x, relative, absolute=FLUSH_THRESHOLD):
    assert_within(evaluate_fused(function, x)[0], function(x.double()), x, relative, absolute)


@pytest.mark.parametrize("name", ["exp", "expm1", "log", "log1p", "tanh", "erf", "atan", "sqrt", "rsqrt", "reciprocal"])
def test_primitive_keeps_relative_accuracy_over_full_range(name):
    # Adding zero turns -0 into 0, as the layer's sums do.
    assert_accurate(getattr(torch, name), FULL_RANGE + 0, relative=4)


def test_sigmoid_is_accurate_over_full_range():
    # In the negative tail, rounding the argument alone causes an error of |x| / 2 epsilons.
    assert_accurate(torch.sigmoid, FULL_RANGE, relative=4 + FULL_RANGE.clamp(-100, 0).abs())


@pytest.mark.parametrize("name", ["floor", "ceil", "round", "abs", "neg"])
def test_rounding_and_sign_ops_are_exact(name):
    assert_accurate(getattr(torch, name), torch.cat([FULL_RANGE, add_negatives(torch.arange(12) / 2)]), 0, 0)


@pytest.mark.parametrize("name", ["sin", "cos"])
def test_sine_and_cosine_are_accurate_and_bounded(name):
    function, x = (
        getattr(torch, name),
        torch.cat([make_grid(1e-36, 1e4), add_negatives(torch.tensor([math.inf, math.nan]))]),
    )
    assert_accurate(function, x, relative=4, absolute=1e-12 * x.abs() + FLUSH_THRESHOLD)
    assert evaluate_fused(function, make_grid(1e4, 3e38))[0].abs().max() <= 1 + 2 * EPSILON


@pytest.mark.parametrize("target", VECTOR_TARGETS)
def test_squared_tanh_keeps_relative_accuracy_near_zero(target):
    x = make_grid(1e-18, 0.5)
    with use_vector_target(target):
        results = evaluate_fused(gw.functional.squared_tanh, x)
    for actual, expected in zip(
        results, compute_value_and_derivative(gw.functional.squared_tanh, x.double()), strict=True
    ):
        assert_within(actual, expected, x, relative=8)


def encode_comparisons(x):
    flags = [x < 1, x <= 1, x > -1, x >= -1, x == 2, x != -2, (x > 0) & (x < 3), (x < -3) | ~(x < 4), x.isnan()]
    return sum(2**index * flag for index, flag in enumerate(flag.to(x.dtype) for flag in flags)) + 0 * x


INPLACE_MODULES = (nn.ELU, nn.SELU, nn.CELU, nn.SiLU, nn.Mish, nn.Hardswish, nn.Hardtanh, nn.LeakyReLU, nn.ReLU6)
FORMULAS = {
    "integer_powers": lambda x: x**3 + (x * x + 1) ** -2 + x**0,
    "root_powers": lambda x: (x * x + 1) ** 0.5 + (x * x + 1) ** -0.5 + (x * x + 1) ** 0.3,
    "large_powers": lambda x: torch.where(x < -4, (x / 8) ** 33, (x.clamp_max(4) / 4) ** 34),
    "exponents": lambda x: 1.5**x + torch.exp2(-x) + (x * x + 1) ** torch.tanh(x),
    "logarithms": lambda x: torch.log2(x * x + 2) + torch.log10(x * x + 2) + torch.log1p(x * x) + torch.expm1(x / 4),
    "hyperbolic": lambda x: torch.sinh(x / 2) + torch.cosh(x / 3),
    "trigonometric": lambda x: torch.sin(x) + torch.cos(2 * x) + torch.atan(x) + torch.erf(x),
    "alpha": lambda x: torch.add(x, x * x, alpha=2) - torch.sub(x, x.sin(), alpha=3) + torch.rsub(x, 1, alpha=4),
    "min_max": lambda x: torch.maximum(x, 2 * x - 1) + torch.minimum(x, -x) + x.clamp(-1, 2) + x.clamp_max(1),
    "sign": lambda x: x.sign() * x.abs() + x.masked_fill(x > 2, 3) + x.detach(),
    "comparisons": encode_comparisons,
    "hard": lambda x: functional.hardtanh(x) + functional.relu6(x) + functional.hardswish(x) + functional.relu(x),
    "shrink": lambda x: functional.softshrink(x) + functional.hardshrink(x) + functional.threshold(x, 1, -2),
    "soft": lambda x: functional.softplus(x, beta=2) + functional.logsigmoid(x) + functional.celu(x, 0.5),
    # Its derivative multiplies the rounding error of 1 - tanh^2 by about ten.
    "tanh_gelu": lambda x: functional.gelu(x, approximate="tanh") / 4,
    "in_place": lambda x: sum(module(inplace=True)(x.clone()) for module in INPLACE_MODULES),
    "lerp": lambda x: torch.lerp(x, x.tanh(), 0.3) + torch.addcmul(x, x, x, value=0.5) + x.square(),
}


@pytest.mark.parametrize("formula", FORMULAS.values(), ids=FORMULAS)
def test_composite_formula_matches_value_and_derivative(formula):
    """The inputs include the non-differentiable points, where the kernels must use the same subgradient as torch."""
    x = torch.cat([TYPICAL_RANGE, add_negatives(torch.arange(14) / 2)])
    for actual, expected in zip(
        evaluate_fused(formula, x), compute_value_and_derivative(formula, x.double()), strict=True
    ):
        assert_within(actual, expected, x, relative=16, absolute=16 * EPSILON)
