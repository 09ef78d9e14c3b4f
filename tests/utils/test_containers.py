from collections import OrderedDict, deque, namedtuple
from dataclasses import dataclass

from gatewise._utils.containers import map_leaves

Pair = namedtuple("Pair", ["first", "second"])


@dataclass(frozen=True)
class Box:
    content: object


def test_map_leaves_preserves_container_types_and_the_input():
    value = OrderedDict(pair=Pair(1, "text"), box=Box([2, deque([3])]))
    result = map_leaves(lambda leaf: -leaf, int, value)
    assert repr(result) == repr(OrderedDict(pair=Pair(-1, "text"), box=Box([-2, deque([-3])])))
    assert value == OrderedDict(pair=Pair(1, "text"), box=Box([2, deque([3])]))
