"""Generates the kernel of a layer's forward pass."""

from functools import lru_cache

from gatewise.kernels.backends.cpu.llvm.values import FloatPointer, IntValue
from gatewise.kernels.backends.cpu.recurrent.arguments import CompiledPass
from gatewise.kernels.backends.cpu.recurrent.config import CpuKernelConfig
from gatewise.kernels.backends.cpu.recurrent.projection import ForwardProjection
from gatewise.kernels.backends.cpu.recurrent.scratch import MatrixView, RegionLayout
from gatewise.kernels.backends.cpu.recurrent.time_loop import CpuLoopEmitter, SequenceBlock
from gatewise.kernels.backends.cpu.threads import CpuKernel, flush_denormals
from gatewise.kernels.ir.stages import Stage, StepProgram, StorageSlot
from gatewise.kernels.ir.step import HIDDEN_STATE


@lru_cache(32)
def compile_forward(program: StepProgram, config: CpuKernelConfig, is_training: bool) -> CompiledPass:
    """Compile the forward kernel. If `is_training` is set, it also saves values for the backward pass."""
    emitter = _ForwardEmitter(program, config, RegionLayout())
    kernel = emitter.compile_kernel(program.training if is_training else program.inference)
    return CompiledPass((kernel,), emitter.argument_layout.pack_values, emitter.region_layout.size)


class _ForwardEmitter(CpuLoopEmitter):
    is_backward = False

    def compile_kernel(self, stages: tuple[Stage, ...]) -> CpuKernel:
        config = self.config
        with flush_denormals(self.code):
            for _ in self.iterate_jobs():
                self.input_projection = ForwardProjection(
                    self, "input_weights", range(config.gate_count), self.chunk_size, config.packs_input_weights
                )
                self.hidden_projections = [
                    ForwardProjection(self, "hidden_weights", gates, config.max_block_size, config.packs_hidden_weights)
                    for gates in (product.gate_indices for product in self.program.step.products)
                ]
                for block in self.iterate_blocks():
                    self._emit_block(block, stages)
        return self.code.compile_kernel()

    def _emit_block(self, block: SequenceBlock, stages: tuple[Stage, ...]) -> None:
        code = self.code
        self.emit_barrier()
        self.load_states(block, "state", "initial_states")
        row_offset = code.make_variable(self.load_entry(block.first_entry, "row_offset"))
        for chunk in code.emit_range(0, block.chunk_count):
            step_count, row_count = self.build_chunk_tables(block, chunk)
            inputs = MatrixView(self.load_argument("input").as_pointer(), self.config.input_size, self.tensor_rows)
            self.input_projection.emit_product(inputs, row_count)
            self.locate_saved(row_offset.value)
            chunk_row = code.make_variable(0)
            for step in code.emit_range(0, step_count):
                self.time = chunk * block.steps_per_chunk + step
                self._emit_step(stages, self.active_counts[step], chunk_row.value)
                chunk_row.value += self.active_counts[step]
            row_offset.value += row_count
        self.store_states(block, "state", "final_states")

    def _emit_step(self, stages: tuple[Stage, ...], row_count: IntValue, chunk_row: IntValue) -> None:
        for index, projection in enumerate(self.hidden_projections):
            if self.config.shard_count == 1 and list(stages[index].stores.values()) == [HIDDEN_STATE]:
                source = self.get_block_matrix(StorageSlot("state"))  # The stage would only copy the state.
            else:
                self.emit_stage(stages[index], row_count, chunk_row)
                source = self._get_source(index)
            self.emit_barrier()
            projection.emit_product(source, row_count, self.time)
        self.emit_stage(stages[-1], row_count, chunk_row)

    def _get_source(self, product_index: int) -> MatrixView:
        """Return a product's left operand. Shards double-buffer it: one may start a step while another still reads."""
        row_count, buffer_count = self.config.max_block_size, min(self.config.shard_count, 2)
        shape = buffer_count * row_count, self.config.padded_hidden_size
        buffers = self.get_matrix(("source", product_index), *shape, is_shared=True)
        return buffers.get_submatrix(self.time % buffer_count * row_count)

    def locate_slot(self, slot: StorageSlot, row: IntValue, chunk_row: IntValue) -> FloatPointer:
        if slot.kind == "projection":
            return self.input_projection.locate_result(chunk_row, slot.index)
        if slot.kind == "recurrent":
            projection = next(projection for projection in self.hidden_projections if slot.index in projection.gates)
            return projection.locate_result(row, slot.index)
        if slot.kind == "source":
            return self._get_source(slot.index).get_pointer(row, self.shard_start)
        return super().locate_slot(slot, row, chunk_row)
