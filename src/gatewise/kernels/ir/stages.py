"""Splits a step graph into element-wise stages between its products, and selects the values saved for backward.

The forward pass saves the previous state and the transcendental results that the backward pass needs, which is four
values per unit and step for `SSTGRU`. The backward pass recomputes the rest.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from gatewise.kernels.ir.graph import TRANSCENDENTAL, Node, find_inputs, sort_topologically
from gatewise.kernels.ir.step import DROPOUT_MASK, StepGraph

# The backward pass can load these leaves. Any other forward value is saved, or recomputed from saved values.
_TIME_INVARIANT_KINDS = {DROPOUT_MASK.op, "vector"}


class StorageSlot(NamedTuple):
    """The location of a value in a kernel: slot `index` of the storage of one `kind`.

    A leaf is loaded from the slot with its own kind and index. The other kinds are `output`, `source`, `saved`,
    `carried`, `projection_gradient`, `recurrent_gradient` and `vector_sum`. A store to a `vector_sum` accumulates.
    """

    kind: str
    index: int = 0  # type: ignore[assignment]


DROPOUT_MASK_SLOT = StorageSlot(DROPOUT_MASK.op)
_Stores = dict[StorageSlot, Node]


class Stage(NamedTuple):
    """One element-wise pass, which reads all of `loads` before it writes any of `stores`."""

    loads: dict[Node, StorageSlot]
    stores: dict[StorageSlot, Node]


@dataclass(frozen=True, eq=False)
class StepProgram:
    """One time step as a list of stages. Product p follows forward stage p. Backward runs the products in reverse.

    Attributes:
        step: The graph that the stages compute.
        inference: The forward stages.
        training: The forward stages, with stores of the values that `backward` loads.
        backward: The backward stages.
        saved_count: The number of values that `training` saves per unit and step.
        vector_sum_indices: For each vector, the index of the `vector_sum` slot that accumulates its gradient, or
            None if it requires none. Equal gradients use the same slot.
    """

    step: StepGraph
    inference: tuple[Stage, ...]
    training: tuple[Stage, ...]
    backward: tuple[Stage, ...]
    saved_count: int
    vector_sum_indices: tuple[int | None, ...]

    @property
    def gate_count(self) -> int:
        return len(self.step.projection_gradients)

    @property
    def state_count(self) -> int:
        return len(self.step.states)

    @property
    def has_shared_gradients(self) -> bool:
        """Whether the projections and the recurrent products have equal gradients, which are then stored once."""
        return self.step.projection_gradients == self.step.recurrent_gradients


def build_program(step: StepGraph) -> StepProgram:
    """Split `step` into the stages of inference, training and the backward pass."""
    sources = [product.source for product in step.products]
    vector_sums = list(dict.fromkeys(node for node in step.vector_gradients if node is not None))

    forward = [{StorageSlot("source", index): source} for index, source in enumerate(sources)]
    forward.append({StorageSlot("output"): step.states[0], **_assign_slots("state", step.states)})

    results = _assign_slots("recurrent_gradient", step.recurrent_gradients) | _assign_slots("vector_sum", vector_sums)
    results |= _assign_slots("source", sources)
    if step.projection_gradients != step.recurrent_gradients:
        results |= _assign_slots("projection_gradient", step.projection_gradients)
    backward = _schedule_backward(results, len(sources))
    backward[-1] |= _assign_slots("state_gradient", step.state_gradients)

    saved_nodes = _select_saved_nodes(sort_topologically([*step.states, *sources]), backward)
    saved_slots = {node: slot for slot, node in _assign_slots("saved", saved_nodes).items()}
    return StepProgram(
        step,
        inference=_link_stages(forward, {}),
        training=_link_stages(_add_saved_stores(forward, saved_slots), {}),
        backward=_link_stages(backward, saved_slots),
        saved_count=len(saved_nodes),
        vector_sum_indices=tuple(None if node is None else vector_sums.index(node) for node in step.vector_gradients),
    )


def count_slots(stages: Sequence[Stage], kind: str) -> int:
    """Return the number of distinct slots of `kind` that `stages` store to."""
    return len({slot for stage in stages for slot in stage.stores if slot.kind == kind})


def _assign_slots(kind: str, nodes: Sequence[Node]) -> _Stores:
    return {StorageSlot(kind, index): node for index, node in enumerate(nodes)}


def _schedule_backward(results: _Stores, product_count: int) -> list[_Stores]:
    """Assign each result to the first backward stage that follows all the products that it depends on."""
    stages: list[_Stores] = [{} for _ in range(product_count + 1)]
    for slot, result in results.items():
        product_indices = [node.index for node in sort_topologically([result]) if node.op == "source_gradient"]
        stages[product_count - min(product_indices, default=product_count)][slot] = result
    return stages


def _select_saved_nodes(forward: list[Node], backward: list[_Stores]) -> list[Node]:
    """Select the leaves and transcendental results that `backward` needs, or later nodes if that takes fewer."""
    results = [node for stage in backward for node in stage.values()]
    time_varying: set[Node] = set()
    for node in forward:
        if (node.is_leaf and node.op not in _TIME_INVARIANT_KINDS) or time_varying.intersection(node.args):
            time_varying.add(node)
    cut = {node for node in time_varying if node.is_leaf or node.op in TRANSCENDENTAL}
    saved_nodes = find_inputs(results, cut)
    for node in filter(time_varying.__contains__, forward):
        alternative = find_inputs(results, cut | {node})
        if len(alternative) < len(saved_nodes):
            cut.add(node)
            saved_nodes = alternative
    return saved_nodes


def _add_saved_stores(forward: list[_Stores], saved_slots: dict[Node, StorageSlot]) -> list[_Stores]:
    """Store each saved node in the stage that computes it, and each saved leaf in the last stage."""
    stages = [dict(stores) for stores in forward]
    stage_nodes = [set(sort_topologically(stores.values())) for stores in forward]
    for node, slot in saved_slots.items():
        stage_index = next((index for index, nodes in enumerate(stage_nodes) if node.args and node in nodes), -1)
        stages[stage_index][slot] = node
    return stages


def _link_stages(stage_stores: list[_Stores], saved_slots: dict[Node, StorageSlot]) -> tuple[Stage, ...]:
    """Find the loads of each stage. A node that an earlier stage computed is passed in a `carried` slot."""
    stages: list[Stage] = []
    producers: dict[Node, Stage] = {}
    carried_slots: dict[Node, StorageSlot] = {}
    for stores in stage_stores:
        stage = Stage({}, dict(stores))
        for node in sort_topologically(stores.values(), producers.keys() | saved_slots.keys()):
            if node in saved_slots:
                stage.loads[node] = saved_slots[node]
            elif node.is_leaf:
                stage.loads[node] = StorageSlot(node.op, node.index)
            elif node in producers:
                stage.loads[node] = carried_slots.setdefault(node, StorageSlot("carried", len(carried_slots)))
                producers[node].stores[carried_slots[node]] = node
            elif node.args:
                producers[node] = stage
        stages.append(stage)
    return tuple(stages)
