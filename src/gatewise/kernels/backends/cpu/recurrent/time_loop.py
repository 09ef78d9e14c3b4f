"""The loop nest that the forward and backward kernels share: jobs, blocks, chunks, steps and element-wise stages.

- A *task* is a subset of the batch, and a *job* is one direction of one task.
- A *block* is a group of a job's sequences that advance through time together. They are sorted by descending length,
  so the sequences that are active at any step are the first rows of the block.
- A *chunk* is a range of consecutive steps of a block. Its rows are stored step by step in scratch memory.
- A *shard* is the range of the hidden axis that one thread computes. Without sharding it is the whole axis.
"""

from collections.abc import Hashable, Iterator
from typing import NamedTuple

from gatewise.kernels.backends.common import WEIGHT_NAMES
from gatewise.kernels.backends.cpu.llvm.primitives import lower_graph
from gatewise.kernels.backends.cpu.llvm.values import FloatPointer, IntLike, IntValue
from gatewise.kernels.backends.cpu.recurrent.arguments import ENTRY_FIELDS, ArgumentLayout
from gatewise.kernels.backends.cpu.recurrent.config import CpuKernelConfig
from gatewise.kernels.backends.cpu.recurrent.scratch import MatrixView, RegionLayout, get_header_size, pad_stride
from gatewise.kernels.backends.cpu.threads import BARRIER_STRIDE, KernelBuilder, emit_spin_barrier
from gatewise.kernels.ir.stages import DROPOUT_MASK_SLOT, Stage, StepProgram, StorageSlot

# Slots that need masked access at the end of a row: they are in the caller's tensors, or their gates are not padded.
_UNPADDED_KINDS = ("output", "output_gradient", "projection_gradient", "recurrent_gradient")


class SequenceBlock(NamedTuple):
    """`size` consecutive entries of the schedule."""

    first_entry: IntValue
    size: IntValue
    steps_per_chunk: IntValue
    chunk_count: IntValue


class CpuLoopEmitter:
    """Base class of the emitters of recurrent kernels.

    Attributes:
        chunk_size: The maximum number of rows in a chunk.
        shard_width: The padded number of hidden columns in a shard.
        shard_start: The first hidden column of this thread's shard.
        valid_width: The number of columns of this thread's shard that are below `hidden_size`.
        saved: The current chunk's values in the buffer that is saved for the backward pass.
    """

    is_backward: bool
    saved: MatrixView

    def __init__(self, program: StepProgram, config: CpuKernelConfig, region_layout: RegionLayout) -> None:
        self.program, self.config, self.region_layout = program, config, region_layout
        self.argument_layout = ArgumentLayout(program, self.is_backward)
        self.chunk_size = config.get_chunk_size(is_backward=self.is_backward)
        self.lane_count, self.shard_width = config.target.lane_count, config.get_shard_width(config.hidden_size)
        self.code = KernelBuilder(type(self).__name__)
        # Lets LLVM keep the arguments in registers across stores and calls.
        self.code.pointer_args[0].raw.add_attribute("noalias")
        self.shard_index = self.code.thread_index if config.shard_count > 1 else self.code.make_int(0)
        self.shard_start = self.shard_index * self.shard_width
        self.valid_width = (config.hidden_size - self.shard_start).clamp_max(self.shard_width)

    def load_argument(self, name: str, index: IntLike = 0) -> IntValue:
        return self.code.pointer_args[0].as_int_array()[index + self.argument_layout.offsets[name]]

    def load_weight_address(self, name: str, field: str = "weights") -> IntValue:
        """Load the address of the current direction's tensor `name` from the argument `field`."""
        return self.load_argument(field, self.direction * len(WEIGHT_NAMES) + WEIGHT_NAMES.index(name))

    def select_job(self, job: IntValue, shard_index: IntValue | None = None) -> None:
        """Set the current job and direction, and the scratch region that `get_buffer` allocates from."""
        shard_count, region_size = self.config.shard_count, self.load_argument("region_size")
        self.job, self.direction = job, job // self.load_argument("task_count")
        scratch = self.load_argument("scratch").as_pointer()
        self._shared_region = scratch + (job * shard_count * region_size + get_header_size(shard_count))
        self._region = self._shared_region + (self.shard_index if shard_index is None else shard_index) * region_size

    def get_buffer(self, key: Hashable, size: int, *, is_shared: bool = False) -> FloatPointer:
        """Return `size` floats of scratch memory, which are private to the shard unless `is_shared` is set."""
        return (self._shared_region if is_shared else self._region) + self.region_layout.reserve_buffer(key, size)

    def get_matrix(self, key: Hashable, row_count: int, column_count: int, *, is_shared: bool = False) -> MatrixView:
        stride = pad_stride(column_count)
        return MatrixView(self.get_buffer(key, row_count * stride, is_shared=is_shared), stride)

    def get_block_matrix(self, slot: StorageSlot) -> MatrixView:
        """Return the storage of `slot`, with shape ``(max_block_size, shard_width)``."""
        return self.get_matrix(slot, self.config.max_block_size, self.shard_width)

    def emit_barrier(self) -> None:
        if self.config.shard_count > 1:
            counters = (self.load_argument("scratch").as_pointer() + 2 * BARRIER_STRIDE).as_int_array()
            emit_spin_barrier(self.code, counters, self.shard_index, self.config.shard_count)

    def iterate_jobs(self) -> Iterator[IntValue]:
        """Emit the loop over this thread's jobs. If a shard has no thread, the kernel only sets the status to 1."""
        code, job_count = self.code, self.load_argument("task_count") * self.load_argument("direction_count")
        if self.config.shard_count == 1:
            first_job, job_stride = code.thread_index, code.thread_count
        else:
            first_job, job_stride = code.make_int(0), code.make_int(1)
            is_thread_missing = code.thread_count < self.config.shard_count
            self.load_argument("scratch").as_int_array()[0] = is_thread_missing.select_int(1, 0)
            job_count = is_thread_missing.select_int(0, job_count)
        for job in code.emit_range(first_job, job_count, job_stride):
            self.select_job(job)
            self._bind_output()
            self._pack_vectors()
            yield job

    def _bind_output(self) -> None:
        """Locate the job's part of the output, and the offset from one processed step of a sequence to the next."""
        output, sign = self.load_argument("output").as_pointer(), -1 if self.is_backward else 1
        self._output = output + (self.direction * self.config.hidden_size + self.shard_start)
        self._output_stride = self.load_argument("output_stride")
        row_step = self.direction.is_nonzero().select_int(-sign, sign) * self.load_argument("step_stride")
        self._output_step, self._saved_step_sign = row_step * self._output_stride, sign

    def _get_vectors(self) -> MatrixView:
        return self.get_matrix("vectors", len(self.program.vector_sum_indices), self.shard_width)

    def _pack_vectors(self) -> None:
        """Copy the shard's biases and activation parameters to padded rows. Missing biases are zero."""
        code, gate_count, vectors = self.code, self.config.gate_count, self._get_vectors()
        vectors.start.fill_zeros(len(self.program.vector_sum_indices) * vectors.stride)
        for first_row, name in ((0, "input_bias"), (gate_count, "hidden_bias")):
            with code.emit_if(self.load_weight_address(name).is_nonzero()):
                for gate in code.emit_range(0, gate_count):
                    bias = self.load_weight_address(name).as_pointer()
                    source = bias + (gate * self.config.hidden_size + self.shard_start)
                    vectors.get_pointer(gate + first_row).copy_from(source, self.valid_width)
        for index, is_per_unit in enumerate(self.program.step.parameter_is_per_unit):
            source, row = self.load_argument("parameters", index).as_pointer(), 2 * gate_count + index
            if is_per_unit:
                vectors.get_pointer(row).copy_from(source + self.shard_start, self.valid_width)
            else:
                for column in code.emit_range(0, self.shard_width, self.lane_count):
                    vectors.get_pointer(row, column).store_vector(source.load_broadcast(self.lane_count))

    def load_entry(self, entry: IntValue, field: str) -> IntValue:
        return self.load_argument("entries").as_int_array()[entry * len(ENTRY_FIELDS) + ENTRY_FIELDS.index(field)]

    def _load_length(self, entry: IntValue) -> IntValue:
        return self.load_entry(entry + 1, "row_offset") - self.load_entry(entry, "row_offset")

    def iterate_blocks(self) -> Iterator[SequenceBlock]:
        """Emit the loop over the blocks of the current job."""
        batch_size, task_count, block_size = map(self.load_argument, ("batch_size", "task_count", "block_size"))
        task = self.job % task_count
        start, stop = (i * (batch_size // task_count) + i.clamp_max(batch_size % task_count) for i in (task, task + 1))
        for first_entry in self.code.emit_range(start, stop, block_size):
            size = (stop - first_entry).clamp_max(block_size)
            steps_per_chunk = self.code.make_int(self.chunk_size) // size
            chunk_count = ((self._load_length(first_entry) + steps_per_chunk - 1) // steps_per_chunk).clamp_min(1)
            yield SequenceBlock(first_entry, size, steps_per_chunk, chunk_count)

    def build_chunk_tables(self, block: SequenceBlock, chunk: IntValue) -> tuple[IntValue, IntValue]:
        """Fill `tensor_rows`, the input and output row of each chunk row, and `active_counts`, the rows of each step.

        Returns:
            The number of steps and the number of rows in the chunk.
        """
        code, row_table, step_stride = self.code, self.load_argument("row_table"), self.load_argument("step_stride")
        self.tensor_rows = self.get_buffer("tensor_rows", 2 * self.chunk_size).as_int_array()
        self.active_counts = self.get_buffer("active_counts", 2 * self.chunk_size).as_int_array()
        first_step = chunk * block.steps_per_chunk
        step_count = (self._load_length(block.first_entry) - first_step).clamp_max(block.steps_per_chunk)
        row_count, is_reversed = code.make_variable(0), self.direction.is_nonzero()
        for step in code.emit_range(0, step_count):
            first_row, time = row_count.value, first_step + step
            for entry in code.emit_range(block.first_entry, block.first_entry + block.size):
                length = self._load_length(entry)
                with code.emit_if(time < length):
                    offset = is_reversed.select_int(length - 1 - time, time)
                    self.tensor_rows[row_count.value] = self.load_entry(entry, "start") + offset * step_stride
                    row_count.value += 1
            self.active_counts[step] = row_count.value - first_row
        with code.emit_if(row_table.is_nonzero()):
            for row in code.emit_range(0, row_count.value):
                self.tensor_rows[row] = row_table.as_int_array()[self.tensor_rows[row]]
        return step_count, row_count.value

    def locate_saved(self, row_offset: IntValue) -> None:
        """Point `saved` at a row of the saved buffer, whose rows are in the execution order of the forward pass."""
        row_size = self.program.saved_count * self.config.padded_hidden_size
        total_row_count = self.load_entry(self.load_argument("batch_size"), "row_offset")
        start = (self.direction * total_row_count + row_offset) * row_size + self.shard_start
        self.saved = MatrixView(self.load_argument("saved").as_pointer() + start, row_size)

    def _iterate_state_rows(self, block: SequenceBlock, address: IntValue) -> Iterator[tuple[IntValue, FloatPointer]]:
        """Yield each row of `block`, and its shard in the ``(directions, batch, hidden)`` tensor at `address`."""
        for row in self.code.emit_range(0, block.size):
            first_row = self.direction * self.load_argument("batch_size")
            state_row = first_row + self.load_entry(block.first_entry + row, "sequence")
            yield row, address.as_pointer() + (state_row * self.config.hidden_size + self.shard_start)

    def load_states(self, block: SequenceBlock, kind: str, field: str) -> None:
        """Initialize the slots of `kind` from the tensors in `field`, and load the dropout mask. Null means zeros."""
        sources = {StorageSlot(kind, index): (field, index) for index in range(self.program.state_count)}
        if self.program.step.has_dropout:
            sources[DROPOUT_MASK_SLOT] = "dropout_mask", 0
        for slot, argument in sources.items():
            address, matrix = self.load_argument(*argument), self.get_block_matrix(slot)
            matrix.start.fill_zeros(block.size * matrix.stride)
            with self.code.emit_if(address.is_nonzero()):
                for row, source in self._iterate_state_rows(block, address):
                    matrix.get_pointer(row).copy_from(source, self.valid_width)

    def store_states(self, block: SequenceBlock, kind: str, field: str) -> None:
        """Copy the slots of `kind` to the tensors in `field` that are not null."""
        for index in range(self.program.state_count):
            slot, address = StorageSlot(kind, index), self.load_argument(field, index)
            with self.code.emit_if(address.is_nonzero()):
                for row, destination in self._iterate_state_rows(block, address):
                    destination.copy_from(self.get_block_matrix(slot).get_pointer(row), self.valid_width)

    def emit_stage(self, stage: Stage, row_count: IntValue, first_chunk_row: IntValue) -> None:
        """Emit `stage` for one step, whose `row_count` rows start at `first_chunk_row`."""
        if not stage.stores:
            return
        code, lane_count, slots = self.code, self.lane_count, (*stage.loads.values(), *stage.stores)
        # Only the saved values and the output miss the cache. Prefetching a later step overlaps with the products.
        prefetch_steps = (row_count < 4).select_int(4, 1)
        prefetch_offsets = dict.fromkeys(("output", "output_gradient"), prefetch_steps * self._output_step)
        prefetch_offsets["saved"] = row_count * prefetch_steps * (self._saved_step_sign * self.saved.stride)
        for row in code.emit_range(0, row_count):
            starts = {slot: self.locate_slot(slot, row, first_chunk_row + row) for slot in slots}
            for column in code.emit_range(0, self.valid_width, lane_count):
                pointers = {slot: start + column for slot, start in starts.items()}
                remaining = self.valid_width - column if self.config.hidden_size % lane_count else None
                valid_counts = {slot: remaining if slot.kind in _UNPADDED_KINDS else None for slot in slots}
                for slot in slots:
                    if slot.kind in prefetch_offsets:
                        (pointers[slot] + prefetch_offsets[slot.kind]).emit_prefetch(for_write=slot in stage.stores)
                inputs = {
                    node: pointers[slot].load_vector(lane_count, valid_counts[slot])
                    for node, slot in stage.loads.items()
                }
                values = lower_graph(stage.stores.values(), inputs, code.make_zeros(lane_count))
                for slot, node in stage.stores.items():
                    if slot.kind == "vector_sum":
                        pointers[slot].accumulate_vector(values[node])
                    else:
                        pointers[slot].store_vector(values[node], valid_counts[slot])

    def locate_slot(self, slot: StorageSlot, row: IntValue, chunk_row: IntValue) -> FloatPointer:
        """Return the start of the shard in `slot`, for the row with index `row` in its block and `chunk_row`."""
        if slot.kind == "vector":
            return self._get_vectors().get_pointer(slot.index)
        if slot.kind == "saved":
            return self.saved.get_pointer(chunk_row, slot.index * self.config.padded_hidden_size)
        if slot.kind in ("output", "output_gradient"):
            return self._output + self.tensor_rows[chunk_row] * self._output_stride
        return self.get_block_matrix(slot).get_pointer(row)
