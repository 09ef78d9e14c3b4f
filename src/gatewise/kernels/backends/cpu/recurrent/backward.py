"""Generates the two kernels of a layer's backward pass: backpropagation through time, and a reduction over tasks."""

from functools import lru_cache

from gatewise.kernels.backends.cpu.linalg.matmul import MatmulSpec, compile_matmul
from gatewise.kernels.backends.cpu.llvm.values import FloatPointer, FloatVector, IntLike, IntValue
from gatewise.kernels.backends.cpu.recurrent.arguments import CompiledPass
from gatewise.kernels.backends.cpu.recurrent.config import CpuKernelConfig
from gatewise.kernels.backends.cpu.recurrent.projection import BackwardProjection
from gatewise.kernels.backends.cpu.recurrent.scratch import MatrixView, RegionLayout
from gatewise.kernels.backends.cpu.recurrent.time_loop import CpuLoopEmitter, SequenceBlock
from gatewise.kernels.backends.cpu.threads import CpuKernel, flush_denormals
from gatewise.kernels.ir.stages import StepProgram, StorageSlot, count_slots


@lru_cache(32)
def compile_backward(program: StepProgram, config: CpuKernelConfig, needs_input_gradient: bool) -> CompiledPass:
    """Compile the backward kernel and the reduction kernel, which take the same arguments and scratch memory."""
    region_layout = RegionLayout()
    emitter = _BackwardEmitter(program, config, region_layout)
    backward = emitter.compile_kernel(needs_input_gradient)
    reduction = _ReductionEmitter(program, config, region_layout).compile_kernel()
    return CompiledPass((backward, reduction), emitter.argument_layout.pack_values, region_layout.size)


class _GradientEmitter(CpuLoopEmitter):
    """Defines the buffers in which a shard accumulates one job's gradients of the weights, biases and parameters."""

    is_backward = True

    @property
    def transposes_input_sums(self) -> bool:
        """Whether the input weight gradient is vectorized along the gates, as few inputs would leave lanes unused."""
        input_size, hidden_size = self.config.input_size, self.config.hidden_size
        return 25 * (self.config.target.pad_to_vectors(input_size) - input_size) > input_size + hidden_size

    @property
    def vector_sum_count(self) -> int:
        return count_slots(self.program.backward, "vector_sum")

    def get_weight_sums(self, name: str, column_count: int) -> MatrixView:
        """Return the gradient tensor itself for the first task of a direction, and a scratch copy for the others."""
        address = self.load_weight_address(name, "weight_gradients")
        if self.config.shard_count == 1:
            is_first_task = (self.job % self.load_argument("task_count")).is_equal(0)
            address = is_first_task.select_int(address, self.get_partial_sums(name, column_count).as_int())
        return MatrixView(address.as_pointer(), column_count)

    def get_partial_sums(self, name: str, column_count: int) -> FloatPointer:
        return self.get_buffer(("sums", name), self.config.weight_row_count * column_count)

    def get_transposed_input_sums(self) -> MatrixView:
        config = self.config
        return self.get_matrix("input_sums", config.input_size, config.get_shard_width(config.weight_row_count))

    def get_vector_sums(self, key: str = "vector_sums") -> MatrixView:
        return self.get_matrix(key, self.vector_sum_count, self.shard_width)


class _BackwardEmitter(_GradientEmitter):
    def compile_kernel(self, needs_input_gradient: bool) -> CpuKernel:
        code, config = self.code, self.config
        with flush_denormals(code):
            for _ in self.iterate_jobs():
                self.hidden_projections = [
                    BackwardProjection(self, "hidden_weights", product.gate_indices, config.packs_hidden_weights)
                    for product in self.program.step.products
                ]
                is_packed = needs_input_gradient and config.packs_input_weights
                self.input_projection = BackwardProjection(self, "input_weights", range(config.gate_count), is_packed)
                self._clear_vector_sums("vector_sums")
                self.has_weight_sums = code.make_variable(0)
                for block in self.iterate_blocks():
                    self._emit_block(block, needs_input_gradient)
        return code.compile_kernel()

    def _clear_vector_sums(self, key: str) -> None:
        sums = self.get_vector_sums(key)
        sums.start.fill_zeros(self.vector_sum_count * sums.stride)

    def _get_gate_gradients(self, kind: str) -> MatrixView:
        """Return the chunk's gradients of the input or recurrent projections, with one column per weight row."""
        config, key = self.config, "gate_gradients" if self.program.has_shared_gradients else kind
        column_count = config.shard_count * config.get_shard_width(config.weight_row_count)
        return self.get_matrix(key, self.chunk_size, column_count, is_shared=True)

    def _get_sources(self, product_index: int) -> MatrixView:
        return self.get_matrix(("source", product_index), self.chunk_size, self.shard_width)

    def _emit_block(self, block: SequenceBlock, needs_input_gradient: bool) -> None:
        code = self.code
        self.load_states(block, "state_gradient", "final_states")
        row_offset = code.make_variable(self.load_entry(block.first_entry + block.size, "row_offset"))
        for chunk in code.emit_reversed_range(block.chunk_count):
            step_count, row_count = self.build_chunk_tables(block, chunk)
            row_offset.value -= row_count
            self.locate_saved(row_offset.value)
            self._clear_vector_sums("chunk_sums")
            chunk_row = code.make_variable(row_count)
            for step in code.emit_reversed_range(step_count):
                chunk_row.value -= self.active_counts[step]
                self._emit_step(self.active_counts[step], chunk_row.value, step)
            self.emit_barrier()
            if needs_input_gradient:
                self._emit_input_gradient(row_count)
            with code.emit_if(self.load_argument("needs_weight_gradients").is_nonzero()):
                self._accumulate_hidden_weight_gradient(row_count)
                self._accumulate_input_weight_gradient(row_count)
                self._accumulate_vector_gradients()
                self.has_weight_sums.value = code.make_int(1)
            self.emit_barrier()
        self.store_states(block, "state_gradient", "initial_state_gradients")

    def _emit_step(self, row_count: IntValue, chunk_row: IntValue, step: IntValue) -> None:
        *stages, last_stage = self.program.backward
        gradients = self._get_gate_gradients("recurrent_gradient").get_submatrix(chunk_row)
        for stage, index in zip(stages, reversed(range(len(self.hidden_projections))), strict=True):
            self.emit_stage(stage, row_count, chunk_row)
            self.emit_barrier()
            out = self.get_block_matrix(StorageSlot("source_gradient", index))
            self.hidden_projections[index].emit_product(gradients, out, row_count, step)
        self.emit_stage(last_stage, row_count, chunk_row)

    def _emit_input_gradient(self, row_count: IntValue) -> None:
        projection = self.input_projection
        out = self.get_matrix("input_gradient", self.chunk_size, projection.column_count)
        projection.emit_product(self._get_gate_gradients("projection_gradient"), out, row_count)
        gradient = self.load_argument("input_gradients", self.direction).as_pointer() + projection.first_column
        for row in self.code.emit_range(0, row_count):
            destination = gradient + self.tensor_rows[row] * self.config.input_size
            destination.copy_from(out.get_pointer(row), projection.valid_width)

    def _accumulate_hidden_weight_gradient(self, row_count: IntValue) -> None:
        hidden_size = self.config.hidden_size
        gradients = self._get_gate_gradients("recurrent_gradient")
        sums = self.get_weight_sums("hidden_weights", hidden_size)
        for index, product in enumerate(self.program.step.products):
            first_row = product.gate_indices.start * hidden_size
            shape = len(product.gate_indices) * hidden_size, hidden_size
            left, out = gradients.get_submatrix(0, first_row), sums.get_submatrix(first_row)
            self._accumulate_product(left, self._get_sources(index), out, row_count, shape)

    def _accumulate_input_weight_gradient(self, row_count: IntValue) -> None:
        config, input_size, projection = self.config, self.config.input_size, self.input_projection
        gradients = self._get_gate_gradients("projection_gradient")
        if self.transposes_input_sums:
            inputs, sums = self._gather_inputs(row_count, 0, input_size, input_size), self.get_transposed_input_sums()
            width = config.get_shard_width(config.weight_row_count)
            right = gradients.get_submatrix(0, self.shard_index * width)
            # `sums` holds only this shard's columns, so cancel the offset that `_accumulate_product` adds.
            out = sums.get_submatrix(0, 0 - self.shard_index * width)
            self._accumulate_product(inputs, right, out, row_count, (input_size, config.shard_count * width))
        else:
            columns = projection.first_column, projection.valid_width, projection.column_count
            inputs, sums = self._gather_inputs(row_count, *columns), self.get_weight_sums("input_weights", input_size)
            self._accumulate_product(gradients, inputs, sums, row_count, (config.weight_row_count, input_size))

    def _accumulate_vector_gradients(self) -> None:
        """Add the chunk's sums to the job's. Two levels of summation bound the rounding error over a million rows."""
        job_sums, chunk_sums = self.get_vector_sums(), self.get_vector_sums("chunk_sums")
        for offset in self.code.emit_range(0, self.vector_sum_count * job_sums.stride, self.lane_count):
            (job_sums.start + offset).accumulate_vector((chunk_sums.start + offset).load_vector(self.lane_count))

    def _gather_inputs(self, row_count: IntValue, first_column: IntLike, width: IntLike, max_width: int) -> MatrixView:
        """Copy `width` columns of the chunk's input rows to scratch memory."""
        inputs = self.get_matrix("inputs", self.chunk_size, max_width)
        source = self.load_argument("input").as_pointer() + first_column
        for row in self.code.emit_range(0, row_count):
            inputs.get_pointer(row).copy_from(source + self.tensor_rows[row] * self.config.input_size, width)
        return inputs

    def _accumulate_product(
        self, left: MatrixView, right: MatrixView, out: MatrixView, depth: IntValue, out_shape: tuple[int, int]
    ) -> None:
        """Add ``left.T @ right`` to this shard's columns of `out`. `right` has only those columns."""
        row_count, column_count = out_shape
        width = self.config.get_shard_width(column_count)
        spec = MatmulSpec(
            self.config.target,
            width // self.lane_count,
            left_row_stride=1,
            left_depth_stride=left.stride,
            right_depth_stride=right.stride,
            right_vector_stride=self.lane_count,
            out_row_stride=out.stride,
            row_count=row_count,
            masks_columns=width * self.config.shard_count != column_count,
        )
        first_column = self.shard_index * width
        args = left.start, right.start, out.get_pointer(0, first_column), depth, self.has_weight_sums.value
        self.code.emit_call(compile_matmul(spec), *args, column_count - first_column, 0)

    def locate_slot(self, slot: StorageSlot, row: IntValue, chunk_row: IntValue) -> FloatPointer:
        if slot.kind in ("projection_gradient", "recurrent_gradient"):
            gradients = self._get_gate_gradients(slot.kind)
            return gradients.get_pointer(chunk_row, self.shard_start + slot.index * self.config.hidden_size)
        if slot.kind == "source":
            return self._get_sources(slot.index).get_pointer(chunk_row)
        if slot.kind == "vector_sum":
            return self.get_vector_sums("chunk_sums").get_pointer(slot.index)
        return super().locate_slot(slot, row, chunk_row)


class _ReductionEmitter(_GradientEmitter):
    """Sums the gradients over the tasks in a fixed order, for reproducibility, and stores them in torch's layout."""

    def compile_kernel(self) -> CpuKernel:
        code, config, task_count = self.code, self.config, self.load_argument("task_count")
        for direction in code.emit_range(0, self.load_argument("direction_count")):
            self.select_job(direction * task_count)
            if config.shard_count == 1:
                with code.emit_if(task_count > 1):
                    self._reduce_weight_gradient("hidden_weights", config.hidden_size)
                    if not self.transposes_input_sums:
                        self._reduce_weight_gradient("input_weights", config.input_size)
            for shard_index in code.emit_range(code.thread_index, config.shard_count, code.thread_count):
                self.select_job(direction * task_count, shard_index)
                self._reduce_vector_gradients(shard_index)
                if self.transposes_input_sums:
                    self._reduce_transposed_gradient(shard_index)
        return code.compile_kernel()

    def _add_other_tasks(self, initial: FloatVector, pointer: FloatPointer) -> FloatVector:
        """Add to `initial` the other tasks' values at the offset that `pointer` has in the first task's region."""
        job_stride = self.load_argument("region_size") * self.config.shard_count
        return self.code.emit_fold(
            self.load_argument("task_count") - 1,
            [initial],
            lambda task, totals: [totals[0] + (pointer + (task + 1) * job_stride).load_vector(initial.lane_count)],
        )[0]

    def _reduce_weight_gradient(self, name: str, column_count: int) -> None:
        code, size, lane_count = self.code, self.config.weight_row_count * column_count, self.lane_count
        gradient = self.load_weight_address(name, "weight_gradients").as_pointer()
        vector_count, bounds = self.config.target.count_vectors(size), (code.thread_index, code.thread_index + 1)
        start, stop = (thread * vector_count // code.thread_count * lane_count for thread in bounds)
        for offset in code.emit_range(start, stop, lane_count):
            valid_count = size - offset if size % lane_count else None
            initial = (gradient + offset).load_vector(lane_count, valid_count)
            total = self._add_other_tasks(initial, self.get_partial_sums(name, column_count) + offset)
            (gradient + offset).store_vector(total, valid_count)

    def _reduce_transposed_gradient(self, shard_index: IntValue) -> None:
        config, sums = self.config, self.get_transposed_input_sums()
        width = config.get_shard_width(config.weight_row_count)
        gradient = self.load_weight_address("input_weights", "weight_gradients").as_pointer()
        gradient += shard_index * width * config.input_size
        for row in self.code.emit_range(0, (config.weight_row_count - shard_index * width).clamp_max(width)):
            for column in self.code.emit_range(0, config.input_size):
                source, destination = sums.get_pointer(column, row), gradient + (row * config.input_size + column)
                destination.store_vector(self._add_other_tasks(source.load_vector(1), source))

    def _reduce_vector_gradients(self, shard_index: IntValue) -> None:
        gate_count, hidden_size = self.config.gate_count, self.config.hidden_size
        valid_width = (hidden_size - shard_index * self.shard_width).clamp_max(self.shard_width)
        for vector, sum_index in enumerate(self.program.vector_sum_indices):
            if vector < 2 * gate_count:
                name = "input_bias" if vector < gate_count else "hidden_bias"
                address = self.load_weight_address(name, "weight_gradients")
                row = self.code.make_int(vector % gate_count)
            else:
                address = self.load_argument("parameter_gradients")
                row = self.load_argument("direction_count") * (vector - 2 * gate_count) + self.direction
            if sum_index is not None:
                gradient = address.as_pointer() + (row * hidden_size + shard_index * self.shard_width)
                for column in self.code.emit_range(0, valid_width, self.lane_count):
                    source, destination = self.get_vector_sums().get_pointer(sum_index, column), gradient + column
                    total = self._add_other_tasks(source.load_vector(self.lane_count), source)
                    destination.store_vector(total, valid_width - column)
