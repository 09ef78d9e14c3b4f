"""Lowers the primitives of the IR to LLVM vector code.

LLVM's transcendental intrinsics call the C library once per lane, so these functions use polynomials instead. All of
them propagate NaN.
"""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from operator import add, mul, neg, sub, truediv

from gatewise.kernels.backends import polynomials
from gatewise.kernels.backends.cpu.llvm.values import FloatVector
from gatewise.kernels.ir.graph import Node, sort_topologically

# Cody-Waite splits: the leading parts have few mantissa bits, so their products with a small integer are exact.
_LN2_PARTS = (0.693359375, math.log(2) - 0.693359375)
_PI_PARTS = (3.140625, 0.0009675025939941406, math.pi - 3.140625 - 0.0009675025939941406)
_MANTISSA_BITS, _EXPONENT_BIAS = 23, 127
# Adding this rounds a small float to an integer, which ends up in the low mantissa bits.
_ROUNDING_SHIFT = 1.5 * 2**_MANTISSA_BITS
_ROUNDING_SHIFT_BITS, _SQRT_HALF_BITS, _ONE_BITS = 0x4B400000, 0x3F3504F3, 0x3F800000


def _emit_polynomial(x: FloatVector, coefficients: Sequence[float]) -> FloatVector:
    result = x.make_constant(coefficients[-1])
    for coefficient in reversed(coefficients[:-1]):
        result = result.multiply_add(x, coefficient)
    return result


def _emit_odd_series(x: FloatVector, coefficients: Sequence[float]) -> FloatVector:
    """Emit ``x + x^3 * polynomial(x^2)``."""
    square = x * x
    return (x * square).multiply_add(_emit_polynomial(square, coefficients), x)


def _emit_clamp(x: FloatVector, low: float, high: float) -> FloatVector:
    x = (x < low).select_lanes(low, x)
    return (x > high).select_lanes(high, x)


def _reduce_range(x: FloatVector, quotient: FloatVector, period_parts: Sequence[float]) -> FloatVector:
    """Emit ``x - quotient * sum(period_parts)``."""
    for part in period_parts:
        x = quotient.multiply_add(-part, x)
    return x


def _emit_half_exp(x: FloatVector, addend: float) -> FloatVector:
    """Emit ``e^x / 2 + addend``. Halving keeps the power of two finite up to where e^x itself overflows."""
    shift = _ROUNDING_SHIFT + _EXPONENT_BIAS - 1
    rounded = x.multiply_add(math.log2(math.e), shift)
    remainder = _reduce_range(x, rounded - shift, _LN2_PARTS)
    power = rounded.apply_bit_ops(("shl", _MANTISSA_BITS))
    expm1 = (remainder * remainder).multiply_add(_emit_polynomial(remainder, polynomials.EXPM1), remainder)
    return power.multiply_add(expm1, power + addend)


def _emit_expm1(x: FloatVector) -> FloatVector:
    return _emit_half_exp(_emit_clamp(x, -87.5, 89), -0.5) * 2


def _emit_tanh(x: FloatVector) -> FloatVector:
    # Using expm1(2x) preserves the relative accuracy near 0, which the squared tanh depends on.
    half_expm1 = _emit_half_exp(_emit_clamp(x + x, -20, 20), -0.5)
    return half_expm1 / (half_expm1 + 1)


def _emit_sigmoid(x: FloatVector) -> FloatVector:
    exponent = _emit_clamp(x * -math.log2(math.e), -126, 128)
    shift = _ROUNDING_SHIFT + _EXPONENT_BIAS
    rounded = exponent + shift
    fraction = _emit_polynomial(exponent - (rounded - shift), (1, *polynomials.EXP2))
    power: FloatVector = rounded.apply_bit_ops(("shl", _MANTISSA_BITS))
    return x.make_constant(1) / power.multiply_add(fraction, 1)


def _emit_log(x: FloatVector) -> FloatVector:
    # x = mantissa * 2^exponent, with the mantissa between sqrt(1/2) and sqrt(2).
    shifted = x.apply_bit_ops(("add", _ONE_BITS - _SQRT_HALF_BITS))
    mantissa = shifted.apply_bit_ops(("and_", 2**_MANTISSA_BITS - 1), ("add", _SQRT_HALF_BITS))
    exponent = shifted.apply_bit_ops(("lshr", _MANTISSA_BITS), ("or_", _ROUNDING_SHIFT_BITS))
    exponent -= _ROUNDING_SHIFT + _EXPONENT_BIAS
    log_mantissa = _emit_odd_series((mantissa - 1) / (mantissa + 1), polynomials.ATANH) * 2
    result, is_regular = exponent.multiply_add(math.log(2), log_mantissa), (x > 0) & (x < math.inf)
    return is_regular.select_lanes(result, x.is_equal(0).select_lanes(-math.inf, (x < 0).select_lanes(math.nan, x)))


def _emit_log1p(x: FloatVector) -> FloatVector:
    total = x + 1
    rounding_error = ((total - 1) - x) / total
    return _emit_log(total) - (abs(rounding_error) <= 1).select_lanes(rounding_error, 0)


def _emit_erf(x: FloatVector) -> FloatVector:
    tail = -_emit_expm1(_emit_polynomial(_emit_clamp(abs(x), 1, 4) - 1, polynomials.LOG_ERFC))
    return (abs(x) < 1).select_lanes(x * _emit_polynomial(x * x, polynomials.ERF), tail.apply_intrinsic("copysign", x))


def _emit_atan(x: FloatVector) -> FloatVector:
    is_large = abs(x) > 1
    angle = _emit_odd_series(is_large.select_lanes(x.make_constant(1) / x, x), polynomials.ATAN)
    return is_large.select_lanes(x.make_constant(math.pi / 2).apply_intrinsic("copysign", x) - angle, angle)


def _emit_sine(x: FloatVector, phase: float) -> FloatVector:
    """Emit ``sin(x + phase * pi)``."""
    quotient = x.multiply_add(1 / math.pi, phase).apply_intrinsic("rint")
    sine = _emit_odd_series(_emit_clamp(_reduce_range(x, quotient - phase, _PI_PARTS), -1.6, 1.6), polynomials.SIN)
    return (quotient * 0.5).apply_intrinsic("floor").is_equal(quotient * 0.5).select_lanes(sine, -sine)


_EMITTERS: dict[str, Callable[..., FloatVector]] = {
    "add": add,
    "sub": sub,
    "mul": mul,
    "div": truediv,
    "neg": neg,
    "abs": abs,
    "less": lambda x, y: (x < y).select_lanes(1, 0),
    "less_equal": lambda x, y: (x <= y).select_lanes(1, 0),
    "equal": lambda x, y: x.is_equal(y).select_lanes(1, 0),
    "select": lambda condition, x, y: condition.is_equal(0).select_lanes(y, x),
    "sqrt": lambda x: x.apply_intrinsic("sqrt"),
    "floor": lambda x: x.apply_intrinsic("floor"),
    "round": lambda x: x.apply_intrinsic("rint"),
    "exp": lambda x: _emit_half_exp(_emit_clamp(x, -87.5, 89), 0) * 2,
    "expm1": _emit_expm1,
    "log": _emit_log,
    "log1p": _emit_log1p,
    "sigmoid": _emit_sigmoid,
    "tanh": _emit_tanh,
    "erf": _emit_erf,
    "atan": _emit_atan,
    "sin": lambda x: _emit_sine(x, 0),
    "cos": lambda x: _emit_sine(x, 0.5),
}


def lower_graph(
    roots: Iterable[Node], inputs: Mapping[Node, FloatVector], template: FloatVector
) -> dict[Node, FloatVector]:
    """Emit every node between `inputs` and `roots`, and return the value of each, at the width of `template`."""
    values = dict(inputs)
    for node in sort_topologically(roots, inputs):
        if node.op == "constant":
            values[node] = template.make_constant(node.value)
        elif node not in values:
            values[node] = _EMITTERS[node.op](*(values[arg] for arg in node.args))
    return values
