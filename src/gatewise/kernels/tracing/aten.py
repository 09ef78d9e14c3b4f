"""The lowering of each fusable ATen op to the graph's primitives. To support another op, add it to `LOWERINGS`.

Composite ops, such as `gelu` and its backward, are not listed: `OpRecorder` expands them with torch's
decompositions. Each lowering takes the op's arguments, with nodes in place of tensors.
"""

import math
from collections.abc import Callable
from functools import partial

from gatewise.exceptions import NotFusableError
from gatewise.kernels.ir.graph import ONE, TRANSCENDENTAL, ZERO, Node, Operand, apply_primitive, as_node, make_select

_MAX_UNROLLED_EXPONENT = 32

_lower_eq = partial(apply_primitive, "equal")


def _lower_not(x: Operand) -> Node:
    return make_select(x, 0, 1)


def convert_to_bool(x: Operand) -> Node:
    """Return a node that is 1 where `x` is not zero, and 0 elsewhere."""
    if isinstance(x, Node) and x.op == "select" and x.args[1] is ONE and x.args[2] is ZERO:
        return x
    return make_select(x, 1, 0)


def _lower_and(x: Operand, y: Operand) -> Node:
    return make_select(x, convert_to_bool(y), 0)


def _lower_or(x: Operand, y: Operand) -> Node:
    return make_select(x, 1, convert_to_bool(y))


def _lower_isnan(x: Operand) -> Node:
    return _lower_not(_lower_eq(x, x))


def _lower_clamp_min(x: Node, bound: Operand) -> Node:
    return _apply_nan_bound(bound, make_select(x < bound, bound, x))


def _lower_clamp_max(x: Node, bound: Operand) -> Node:
    return _apply_nan_bound(bound, make_select(x > bound, bound, x))


def _apply_nan_bound(bound: Operand, result: Node) -> Node:
    bound = as_node(bound)
    if bound.op == "constant" and not math.isnan(bound.value):
        return result
    return make_select(_lower_eq(bound, bound), result, bound)


def _lower_clamp(x: Node, min: Operand | None = None, max: Operand | None = None) -> Node:
    x = x if min is None else _lower_clamp_min(x, min)
    return x if max is None else _lower_clamp_max(x, max)


def _lower_sign(x: Node) -> Node:
    return make_select(x > 0, 1, make_select(x < 0, -1, 0))


def _lower_div(x: Operand, y: Operand, rounding_mode: str | None = None) -> Node:
    if rounding_mode is not None:
        raise NotFusableError("it calls aten.div with a rounding mode")
    return as_node(x) / y


def _lower_round(x: Node, decimals: int = 0) -> Node:
    if decimals:
        raise NotFusableError("it calls aten.round with decimals")
    return apply_primitive("round", x)


def _lower_integer_pow(base: Node, exponent: int) -> Node:
    if exponent <= 0:
        return ONE / _lower_integer_pow(base, -exponent) if exponent else ONE
    half_power = _lower_integer_pow(base, exponent // 2)
    return half_power * half_power * (base if exponent % 2 else ONE)


def _lower_pow(base: Operand, exponent: Operand) -> Node:
    base, exponent = as_node(base), as_node(exponent)
    if exponent.op == "constant":
        if exponent.value.is_integer() and abs(exponent.value) <= _MAX_UNROLLED_EXPONENT:
            return _lower_integer_pow(base, int(exponent.value))
        if abs(exponent.value) == 0.5:
            return _lower_integer_pow(apply_primitive("sqrt", base), int(2 * exponent.value))
    magnitude = apply_primitive("exp", exponent * apply_primitive("log", apply_primitive("abs", base)))
    sign = make_select(_is_integer(exponent * 0.5), 1, make_select(_is_integer(exponent), -1, math.nan))
    return make_select(
        _lower_or(_lower_eq(exponent, 0), _lower_eq(base, 1)), 1, make_select(base < 0, sign * magnitude, magnitude)
    )


def _is_integer(x: Node) -> Node:
    return _lower_eq(apply_primitive("floor", x), x)


def _lower_shrink_backward(grad_output: Node, x: Node, threshold: float) -> Node:
    return make_select(apply_primitive("abs", x) <= threshold, 0, grad_output)


def _lower_identity(x: Node, *_: object, **__: object) -> Node:
    return x


# `OpRecorder` checks the result's shape, so that these change no element's index.
_VIEW_OPS = frozenset({"_unsafe_view", "alias", "detach", "expand", "squeeze", "unsqueeze", "view"})

CAST_OP = "_to_copy"
READ_SCALAR_OP = "_local_scalar_dense"
# Suffixes of the element-wise ops that torch decomposes but does not tag as pointwise.
UNTAGGED_POINTWISE_SUFFIXES = ("_backward", "_prelu_kernel", "hardswish", "leaky_relu", "log_sigmoid_forward")

LOWERINGS: dict[str, Callable[..., Operand]] = {
    **{name: partial(apply_primitive, name) for name in (*TRANSCENDENTAL, "abs", "floor", "mul", "neg", "sqrt")},
    **dict.fromkeys((*_VIEW_OPS, CAST_OP, "clone"), _lower_identity),
    "add": lambda x, y, alpha=1: as_node(x) + as_node(y) * alpha,
    "sub": lambda x, y, alpha=1: as_node(x) - as_node(y) * alpha,
    "rsub": lambda x, y, alpha=1: as_node(y) - x * alpha,
    **dict.fromkeys(("div", "true_divide"), _lower_div),
    "reciprocal": lambda x: ONE / x,
    "rsqrt": lambda x: ONE / apply_primitive("sqrt", x),
    "pow": _lower_pow,
    "exp2": lambda x: apply_primitive("exp", x * math.log(2)),
    "log2": lambda x: apply_primitive("log", x) / math.log(2),
    "log10": lambda x: apply_primitive("log", x) / math.log(10),
    "sinh": lambda x: (apply_primitive("expm1", x) - apply_primitive("expm1", apply_primitive("neg", x))) * 0.5,
    "cosh": lambda x: (apply_primitive("exp", x) + apply_primitive("exp", apply_primitive("neg", x))) * 0.5,
    "ceil": lambda x: apply_primitive("neg", apply_primitive("floor", apply_primitive("neg", x))),
    "trunc": lambda x: _lower_sign(x) * apply_primitive("floor", apply_primitive("abs", x)),
    "round": _lower_round,
    "tan": lambda x: apply_primitive("sin", x) / apply_primitive("cos", x),
    "sign": _lower_sign,
    "sgn": _lower_sign,
    "clamp": _lower_clamp,
    "clamp_min": _lower_clamp_min,
    "clamp_max": _lower_clamp_max,
    "maximum": _lower_clamp_min,
    "minimum": _lower_clamp_max,
    "lt": Node.__lt__,
    "le": Node.__le__,
    "gt": Node.__gt__,
    "ge": Node.__ge__,
    "eq": _lower_eq,
    "ne": lambda x, y: _lower_not(_lower_eq(x, y)),
    "isnan": _lower_isnan,
    **dict.fromkeys(("logical_not", "bitwise_not"), _lower_not),
    **dict.fromkeys(("logical_and", "bitwise_and", "__and__"), _lower_and),
    **dict.fromkeys(("logical_or", "bitwise_or", "__or__"), _lower_or),
    **dict.fromkeys(
        ("logical_xor", "bitwise_xor", "__xor__"), lambda x, y: make_select(x, _lower_not(y), convert_to_bool(y))
    ),
    # Torch has no decomposition for these two.
    **dict.fromkeys(("hardshrink_backward", "softshrink_backward"), _lower_shrink_backward),
    "where": make_select,
    "masked_fill": lambda x, mask, value: make_select(mask, value, x),
    "copy": lambda _, source, non_blocking=False: source,
    "fill": lambda _, value: value,
    "empty_like": lambda *_, **__: math.nan,
    "scalar_tensor": lambda value, **_: value,
    "full": lambda _, value, **__: value,
    "full_like": lambda _, value, **__: value,
    "new_full": lambda _, __, value, **___: value,
    **dict.fromkeys(("zero", "zeros", "zeros_like", "new_zeros"), lambda *_, **__: ZERO),
    **dict.fromkeys(("ones", "ones_like", "new_ones"), lambda *_, **__: ONE),
}
