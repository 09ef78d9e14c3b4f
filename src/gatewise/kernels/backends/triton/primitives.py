"""Lowers the primitives of the IR to Triton source.

Primitives that `triton.language` lacks are expanded into others, because the interpreter cannot call libdevice.
"""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence

from gatewise.kernels.backends import polynomials
from gatewise.kernels.backends.triton.source import KernelSource
from gatewise.kernels.ir.graph import ONE, Node, apply_primitive, as_node, make_select, sort_topologically

_TEMPLATES = {
    "add": "{} + {}",
    "sub": "{} - {}",
    "mul": "{} * {}",
    "div": "{} / {}",
    "neg": "{} * -1.0",  # Triton's unary minus computes 0 - x, which loses the sign of a zero.
    "exp": f"tl.exp2({{}} * {math.log2(math.e)})",  # Unlike `tl.exp`, this has no extra code for denormals.
    "less": "tl.where({} < {}, 1.0, 0.0)",
    "less_equal": "tl.where({} <= {}, 1.0, 0.0)",
    "equal": "tl.where({} == {}, 1.0, 0.0)",
    "select": "tl.where({0} == 0.0, {2}, {1})",
    **{name: f"tl.{name}({{}})" for name in ("abs", "cos", "erf", "floor", "log", "sin", "sqrt")},
}
# Every float32 of at least this magnitude is an integer.
_ROUNDING_SHIFT = 2.0**23


def _build_polynomial(x: Node, coefficients: Sequence[float]) -> Node:
    result = as_node(coefficients[-1])
    for coefficient in reversed(coefficients[:-1]):
        result = result * x + coefficient
    return result


def _copy_sign(magnitude: Node, x: Node) -> Node:
    return make_select(x < 0, apply_primitive("neg", magnitude), magnitude)


def _expand_expm1(x: Node) -> Node:
    series = x * x * _build_polynomial(x, polynomials.EXPM1) + x
    return make_select(apply_primitive("abs", x) < math.log(2) / 2, series, apply_primitive("exp", x) - 1)


def _expand_tanh(x: Node) -> Node:
    # Using expm1(2x) preserves the relative accuracy near 0, which the squared tanh depends on.
    expm1 = _expand_expm1(x + x)
    return make_select(x > 10, 1, expm1 / (expm1 + 2))


def _expand_log1p(x: Node) -> Node:
    total = x + 1
    rounding_error = ((total - 1) - x) / total
    return apply_primitive("log", total) - make_select(apply_primitive("abs", rounding_error) <= 1, rounding_error, 0)


def _expand_atan(x: Node) -> Node:
    is_large = apply_primitive("abs", x) > 1
    reduced = make_select(is_large, ONE / x, x)
    angle = reduced * reduced * reduced * _build_polynomial(reduced * reduced, polynomials.ATAN) + reduced
    return make_select(is_large, _copy_sign(as_node(math.pi / 2), x) - angle, angle)


def _expand_round(x: Node) -> Node:
    magnitude = apply_primitive("abs", x)
    return make_select(magnitude < _ROUNDING_SHIFT, _copy_sign(magnitude + _ROUNDING_SHIFT - _ROUNDING_SHIFT, x), x)


_EXPANSIONS: dict[str, Callable[[Node], Node]] = {
    "sigmoid": lambda x: ONE / (apply_primitive("exp", apply_primitive("neg", x)) + 1),
    "expm1": _expand_expm1,
    "tanh": _expand_tanh,
    "log1p": _expand_log1p,
    "atan": _expand_atan,
    "round": _expand_round,
}


def lower_graph(source: KernelSource, roots: Iterable[Node], inputs: Mapping[Node, str], size: int) -> dict[Node, str]:
    """Emit every node between `inputs` and `roots`, and return the variable of each. Values have `size` elements."""
    names = dict(inputs)

    def emit_nodes(nodes: Iterable[Node]) -> None:
        for node in sort_topologically(nodes, names):
            if node in names:
                continue
            if node.op == "constant":
                names[node] = source.add_variable("constant", f"tl.full([{size}], float('{node.value}'), tl.float32)")
            elif node.op in _EXPANSIONS:
                expansion = _EXPANSIONS[node.op](*node.args)
                emit_nodes([expansion])
                names[node] = names[expansion]
            else:
                names[node] = source.add_variable(node.op, _TEMPLATES[node.op].format(*map(names.get, node.args)))

    emit_nodes(roots)
    return names
