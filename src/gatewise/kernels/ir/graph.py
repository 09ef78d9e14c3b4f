"""Element-wise expressions over the primitives that every fused back end implements.

Every value is a float, and a comparison gives 0 or 1. Nodes are interned, so equal expressions are the same object.
That eliminates common subexpressions and makes a graph usable as a cache key.
"""

from __future__ import annotations

import threading
from collections.abc import Container, Iterable, Mapping
from dataclasses import dataclass
from weakref import WeakValueDictionary

TRANSCENDENTAL = frozenset({"atan", "cos", "erf", "exp", "expm1", "log", "log1p", "sigmoid", "sin", "tanh"})


@dataclass(frozen=True, eq=False, repr=False)
class Node:
    """A primitive operation, a constant or a leaf.

    Attributes:
        op: The name of the primitive, `"constant"`, or the kind of the leaf.
        args: The operands of a primitive.
        index: Distinguishes leaves of the same kind.
        value: The value of a constant.
    """

    op: str
    args: tuple[Node, ...] = ()
    index: int = 0
    value: float = 0.0

    @property
    def is_leaf(self) -> bool:
        return not self.args and self.op != "constant"

    def __add__(self, other: Operand) -> Node:
        return apply_primitive("add", self, other)

    def __sub__(self, other: Operand) -> Node:
        return apply_primitive("sub", self, other)

    def __mul__(self, other: Operand) -> Node:
        return apply_primitive("mul", self, other)

    def __truediv__(self, other: Operand) -> Node:
        return apply_primitive("div", self, other)

    def __lt__(self, other: Operand) -> Node:
        return apply_primitive("less", self, other)

    def __le__(self, other: Operand) -> Node:
        return apply_primitive("less_equal", self, other)

    def __gt__(self, other: Operand) -> Node:
        return apply_primitive("less", other, self)

    def __ge__(self, other: Operand) -> Node:
        return apply_primitive("less_equal", other, self)


Operand = Node | float

_interned_nodes: WeakValueDictionary[tuple[object, ...], Node] = WeakValueDictionary()
_intern_lock = threading.Lock()


def _intern_node(node: Node) -> Node:
    with _intern_lock:
        return _interned_nodes.setdefault((node.op, node.args, node.index, node.value.hex()), node)


def make_leaf(kind: str, index: int = 0) -> Node:
    """Return the leaf that represents input number `index` of `kind`."""
    return _intern_node(Node(kind, index=index))


def as_node(operand: Operand) -> Node:
    """Convert a number to a constant node. A node is returned unchanged."""
    return operand if isinstance(operand, Node) else _intern_node(Node("constant", value=float(operand)))


ZERO, ONE = as_node(0), as_node(1)


def apply_primitive(op: str, *operands: Operand) -> Node:
    """Return the node for the primitive `op` applied to `operands`. Multiplication and division by 1 are removed."""
    args = tuple(map(as_node, operands))
    if op in ("mul", "div") and args[1] is ONE:
        return args[0]
    if op == "mul" and args[0] is ONE:
        return args[1]
    return _intern_node(Node(op, args))


def make_select(condition: Operand, if_true: Operand, if_false: Operand) -> Node:
    """Return a node that equals `if_true` where `condition` is not zero, and `if_false` elsewhere."""
    return apply_primitive("select", condition, if_true, if_false)


def sort_topologically(roots: Iterable[Node], boundary: Container[Node] = ()) -> list[Node]:
    """List the nodes that `roots` depend on, operands first. The search includes `boundary` nodes and stops there."""
    order: dict[Node, None] = {}
    pending = [(root, False) for root in reversed(list(roots))]
    while pending:
        node, is_expanded = pending.pop()
        if is_expanded or node in order or node in boundary:
            order.setdefault(node)
        else:
            pending.append((node, True))
            pending.extend((arg, False) for arg in reversed(node.args))
    return list(order)


def substitute_nodes(root: Node, replacements: Mapping[Node, Node]) -> Node:
    """Rebuild `root` with each key of `replacements` replaced by its value."""
    rebuilt = dict(replacements)
    for node in sort_topologically([root], replacements):
        if node not in rebuilt:
            rebuilt[node] = apply_primitive(node.op, *(rebuilt[arg] for arg in node.args)) if node.args else node
    return rebuilt[root]


def find_inputs(roots: Iterable[Node], boundary: Container[Node]) -> list[Node]:
    """List the `boundary` nodes that `roots` reach without passing through another one."""
    return [node for node in sort_topologically(roots, boundary) if node in boundary]
