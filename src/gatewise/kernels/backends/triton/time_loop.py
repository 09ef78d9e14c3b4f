"""Emits the loop over time, for every cell, both passes and both tilings."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from gatewise.kernels.backends.triton.primitives import lower_graph
from gatewise.kernels.backends.triton.rows import AddressingMode
from gatewise.kernels.backends.triton.source import KernelSource, format_and, format_load, format_pointer, format_store
from gatewise.kernels.backends.triton.tiling.base import Tiling
from gatewise.kernels.ir.stages import DROPOUT_MASK_SLOT, Stage, StepProgram, StorageSlot


class TritonKernelConfig(NamedTuple):
    """What a recurrent kernel is specialized for. The batch size, lengths and input size are runtime arguments.

    `dtype` is the Triton type of the layer's tensors. All values are computed and saved in float32.
    """

    program: StepProgram
    tiling: Tiling
    dtype: str
    addressing_mode: AddressingMode


class _SlotColumn(NamedTuple):
    """The location of a slot in a tensor that has one row per step of each sequence."""

    pointer: str
    row_stride: str
    load_mask: str
    column: int

    def format_element(self, row: str) -> str:
        return f"{self.pointer} + {row} * {self.row_stride} + {self.column}"


def format_slot(slot: StorageSlot) -> str:
    """Return the name of the kernel's variable for `slot`."""
    return f"{slot.kind}_{slot.index}"


def _format_access_mask(address: str) -> str:
    return format_and(f"{address} != 0", "in_bounds")


class TimeLoopEmitter:
    """Each `StorageSlot` is a variable of the kernel. Slots that `bind_tensor` maps are loaded or stored per step."""

    def __init__(self, name: str, config: TritonKernelConfig) -> None:
        self.program, self.tiling, self.dtype, self.addressing_mode = config
        self.hidden_size = self.tiling.packing.hidden_size
        self.source: KernelSource = self.tiling.begin_kernel(name)
        self._columns: dict[StorageSlot, _SlotColumn] = {}
        self._emit_prologue()
        self._load_invariants()

    def _emit_prologue(self) -> None:
        source, sequences_per_job = self.source, self.tiling.sequences_per_job
        source.add_lines(
            f"direction_count_i32 = {source.use_int32('direction_count')}",
            "direction = (job % direction_count_i32).to(tl.int64)",
            f"sequence = (job // direction_count_i32).to(tl.int64) * {sequences_per_job} + job_row",
            f"in_batch = sequence < {source.use_argument('batch_size')}",
            f"in_bounds = {format_and('in_batch', f'unit < {self.hidden_size}')}",
            f"state_offset = (direction * {source.use_argument('batch_size')} + sequence) * {self.hidden_size} + unit",
            f"has_lengths = {source.use_argument('lengths')} != 0",
            f"length_mask = {format_and('has_lengths', 'in_batch')}",
            f"raw_length = tl.load({source.use_pointer('lengths', 'tl.int64')} + sequence, length_mask, 0)",
            f"length_limit = tl.where(in_batch, {source.use_argument('step_count')}, 0)",
            # A compiled graph may run the kernel before it validates the lengths.
            "length = tl.where(has_lengths, tl.minimum(raw_length, length_limit), length_limit).to(tl.int32)",
            f"max_length = {'tl.max(length)' if sequences_per_job > 1 else 'length'}",
            f"packed = {source.use_pointer('workspace')}",
        )
        if sequences_per_job > 1:
            source.add_lines("packed = tl.multiple_of(packed, 16)")
        source.add_lines(f"packed += direction * {self.tiling.packing.direction_size}")
        self.tiling.emit_setup(source)

    def _load_invariants(self) -> None:
        """Load the biases, the activation parameters and the dropout mask."""
        source, gate_count = self.source, self.program.gate_count
        for first_index, name in ((0, "input_bias"), (gate_count, "hidden_bias")):
            address = source.add_variable(name, source.use_direction_address(name))
            for gate in range(gate_count):
                self._load_slot(StorageSlot("vector", first_index + gate), address, f"{gate * self.hidden_size} + unit")
        for index, is_per_unit in enumerate(self.program.step.parameter_is_per_unit):
            slot, offset = StorageSlot("vector", 2 * gate_count + index), "unit" if is_per_unit else "unit * 0"
            self._load_slot(slot, source.use_argument(f"parameter_{index}"), offset)
        if self.program.step.has_dropout:
            self._load_slot(DROPOUT_MASK_SLOT, source.use_argument("dropout_mask"), "state_offset")

    def _load_slot(self, slot: StorageSlot, address: str, offset: str) -> None:
        pointer = f"{format_pointer(address, self.dtype)} + {offset}"
        self.source.add_lines(f"{format_slot(slot)} = {format_load(pointer, _format_access_mask(address))}")

    def load_states(self, kind: str, argument: str) -> None:
        """Load slot ``i`` of `kind` from the ``(directions, batch, hidden)`` tensor ``<argument>_i``. Null is zeros."""
        for index in range(self.program.state_count):
            self._load_slot(StorageSlot(kind, index), self.source.use_argument(f"{argument}_{index}"), "state_offset")

    def store_states(self, kind: str, argument: str) -> None:
        """Store slot ``i`` of `kind` to the tensor ``<argument>_i``, unless it is null."""
        for index in range(self.program.state_count):
            address, value = self.source.use_argument(f"{argument}_{index}"), format_slot(StorageSlot(kind, index))
            pointer = f"{format_pointer(address, self.dtype)} + state_offset"
            self.source.add_lines(format_store(pointer, value, _format_access_mask(address)))

    def bind_tensor(self, argument: str, dtype: str, slots: Sequence[StorageSlot]) -> None:
        """Map `slots` to the tensor `argument`, of shape ``(rows, directions, len(slots), hidden)``. Null is zeros."""
        source, width = self.source, len(slots) * self.hidden_size
        pointer = source.add_variable(argument, f"{source.use_pointer(argument, dtype)} + direction * {width} + unit")
        row_stride = source.add_variable("row_stride", f"direction_count_i32 * {width}")
        load_mask = source.add_variable("load_mask", _format_access_mask(source.use_argument(argument)))
        for index, slot in enumerate(slots):
            self._columns[slot] = _SlotColumn(pointer, row_stride, load_mask, index * self.hidden_size)

    def iterate_steps(self, stages: Sequence[Stage], reversed_direction: int) -> Iterator[None]:
        """Emit the loop over time, unrolled `prefetch_distance` times. The caller emits one step per iteration.

        A step is shorter than the memory latency, so its rows are loaded several steps early. Each step in flight has
        its own variables, because shifting a value through a queue would stall on its load.

        Args:
            stages: The stages of a step, which determine the slots to load.
            reversed_direction: The direction, 0 or 1, that visits the steps in descending order.
        """
        source, distance = self.source, self.tiling.prefetch_distance
        slots = dict.fromkeys(slot for stage in stages for slot in stage.loads.values() if slot in self._columns)

        def emit_prefetch(offset: int) -> None:
            prefix = f"next{offset % distance}_"
            self._locate_row(f"(step + {offset})", prefix, reversed_direction)
            for slot in slots:
                column = self._columns[slot]
                pointer, mask = column.format_element(f"{prefix}row"), format_and(f"{prefix}in_range", column.load_mask)
                source.add_lines(f"{prefix}{format_slot(slot)} = tl.load({pointer}, {mask}, 0.0)")

        source.add_lines("step = 0")
        for offset in range(distance):
            emit_prefetch(offset)
        with source.open_block("while step < max_length"):
            for offset in range(distance):
                source.add_lines(f"row = next{offset}_row", f"valid_mask = next{offset}_is_valid != 0")
                source.add_lines(*(f"{name} = next{offset}_{name}.to(tl.float32)" for name in map(format_slot, slots)))
                yield
                emit_prefetch(offset + distance)
            source.add_lines(f"step += {distance}")

    def _locate_row(self, step: str, prefix: str, reversed_direction: int) -> None:
        """Define the variables ``row``, ``in_range`` and ``is_valid`` of `step`, each with `prefix`."""
        source, in_range, in_loop = self.source, f"{prefix}in_range", f"{step} < max_length"
        time = source.add_variable(
            "time", f"tl.where(direction == {reversed_direction}, max_length - 1 - {step}, {step})"
        )
        source.add_lines(f"{in_range} = {format_and(in_loop, f'{time} < length')}")
        if self.addressing_mode == "packed":
            first_row = f"tl.load({source.use_pointer('step_table', 'tl.int64')} + {time}, {in_loop}, other=0)"
        else:
            first_row = f"{time} * {source.use_argument('step_stride')}"
        source.add_lines(f"{prefix}row = {first_row} + sequence * {source.use_argument('sequence_stride')}")
        if self.addressing_mode == "masked":
            is_valid = f"tl.load({source.use_pointer('step_table', 'tl.int8')} + {prefix}row, {in_range}, other=0)"
        else:
            is_valid = f"{in_range}.to(tl.int8)"
        source.add_lines(f"{prefix}is_valid = {is_valid}")

    def emit_stage(self, stage: Stage) -> None:
        """Emit `stage` for the current step. An invalid step changes no state and no sum, and stores nothing."""
        source = self.source
        # The inputs are copied, because a stage reads all of its slots before it writes any.
        inputs = {node: source.add_variable("old", format_slot(slot)) for node, slot in stage.loads.items()}
        values = lower_graph(source, stage.stores.values(), inputs, self.tiling.tile_size)
        for slot, node in stage.stores.items():
            name, value = format_slot(slot), values[node]
            if slot.kind == "vector_sum":
                value = source.add_variable("sum", f"{name} + {value}")
            if slot.kind in ("state", "state_gradient", "vector_sum"):
                value = f"tl.where(valid_mask, {value}, {name})"
            source.add_lines(f"{name} = {value}")
            if slot in self._columns:
                pointer = self._columns[slot].format_element("row")
                source.add_lines(format_store(pointer, name, format_and("valid_mask", "in_bounds")))
