"""Generates the recurrent kernels of a layer's forward and backward passes."""

from functools import lru_cache

from gatewise.kernels.backends.triton.kernel import TritonKernel
from gatewise.kernels.backends.triton.source import format_store
from gatewise.kernels.backends.triton.time_loop import TimeLoopEmitter, TritonKernelConfig, format_slot
from gatewise.kernels.ir.stages import StepProgram, StorageSlot


def _list_slots(kind: str, count: int) -> list[StorageSlot]:
    return [StorageSlot(kind, index) for index in range(count)]


def list_factor_slots(program: StepProgram) -> list[StorageSlot]:
    """Return the slots that backward stores per row: the factors of the weight gradients, other than the input."""
    return [
        *_list_slots("projection_gradient", 0 if program.has_shared_gradients else program.gate_count),
        *_list_slots("recurrent_gradient", program.gate_count),
        *_list_slots("source", len(program.step.products)),
    ]


@lru_cache(128)
def build_forward_kernel(config: TritonKernelConfig, is_training: bool) -> TritonKernel:
    """Build the kernel that reads the input projections, and writes the output and the final states."""
    program, loop = config.program, TimeLoopEmitter("recurrent_forward", config)
    source, stages = loop.source, program.training if is_training else program.inference
    loop.bind_tensor("projections", config.dtype, _list_slots("projection", program.gate_count))
    loop.bind_tensor("output", config.dtype, [StorageSlot("output")])
    if is_training:
        loop.bind_tensor("saved", "tl.float32", _list_slots("saved", program.saved_count))
    loop.load_states("state", "initial_state")
    for _ in loop.iterate_steps(stages, reversed_direction=1):
        for index, product in enumerate(program.step.products):
            loop.emit_stage(stages[index])
            operands = dict.fromkeys(product.gate_indices, format_slot(StorageSlot("source", index)))
            for gate, result in zip(operands, config.tiling.emit_products(source, operands), strict=True):
                source.add_lines(f"{format_slot(StorageSlot('recurrent', gate))} = {result}")
        loop.emit_stage(stages[-1])
    loop.store_states("state", "final_state")
    return TritonKernel(source)


@lru_cache(128)
def build_backward_kernel(config: TritonKernelConfig) -> TritonKernel:
    """Build the kernel that writes the gradients of the initial states, and two tensors for the weight gradients.

    ``factors`` has shape ``(rows, directions, len(list_factor_slots(program)), hidden)``. ``vector_partials`` has each
    sequence's gradients of the biases and activation parameters, with shape ``(batch, directions, vectors, hidden)``.
    """
    program, loop = config.program, TimeLoopEmitter("recurrent_backward", config)
    source, (*stages, last_stage), sum_indices = loop.source, program.backward, program.vector_sum_indices
    loop.bind_tensor("saved", "tl.float32", _list_slots("saved", program.saved_count))
    loop.bind_tensor("grad_output", config.dtype, [StorageSlot("output_gradient")])
    loop.bind_tensor("factors", config.dtype, list_factor_slots(program))
    loop.load_states("state_gradient", "grad_final_state")
    zeros = f"tl.zeros([{config.tiling.tile_size}], tl.float32)"
    sums = {index: format_slot(StorageSlot("vector_sum", index)) for index in sum_indices if index is not None}
    source.add_lines(*(f"{name} = {zeros}" for name in sums.values()))
    for _ in loop.iterate_steps(program.backward, reversed_direction=0):
        for stage, (index, product) in zip(stages, reversed(list(enumerate(program.step.products))), strict=True):
            loop.emit_stage(stage)
            operands = {gate: format_slot(StorageSlot("recurrent_gradient", gate)) for gate in product.gate_indices}
            (result,) = config.tiling.emit_products(source, operands)
            source.add_lines(f"{format_slot(StorageSlot('source_gradient', index))} = {result}")
        loop.emit_stage(last_stage)
    loop.store_states("state_gradient", "grad_initial_state")
    offset = f"(sequence * direction_count_i32 + direction) * {len(sum_indices) * loop.hidden_size} + unit"
    for vector, sum_index in enumerate(sum_indices):
        pointer = f"{source.use_pointer('vector_partials')} + {offset} + {vector * loop.hidden_size}"
        source.add_lines(format_store(pointer, zeros if sum_index is None else sums[sum_index], "in_bounds"))
    return TritonKernel(source)
