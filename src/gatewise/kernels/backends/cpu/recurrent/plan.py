"""Launches the recurrent CPU kernels on tensors."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import torch
from torch import Tensor

from gatewise.kernels.backends.common import WEIGHT_NAMES
from gatewise.kernels.backends.cpu import memory
from gatewise.kernels.backends.cpu.llvm.target import get_host_target
from gatewise.kernels.backends.cpu.recurrent.arguments import CompiledPass
from gatewise.kernels.backends.cpu.recurrent.backward import compile_backward
from gatewise.kernels.backends.cpu.recurrent.config import L2_CACHE_FLOATS, CpuKernelConfig
from gatewise.kernels.backends.cpu.recurrent.forward import compile_forward
from gatewise.kernels.backends.cpu.recurrent.partition import ThreadPartition, apply_partition, choose_partition
from gatewise.kernels.backends.cpu.recurrent.schedule import make_schedule
from gatewise.kernels.backends.cpu.recurrent.scratch import get_header_size
from gatewise.kernels.backends.cpu.threads import supports_barriers
from gatewise.kernels.backends.layout import SequenceLayout
from gatewise.kernels.backends.operands import LayerSpec, Tensors, collect_addresses, get_address, sum_partials
from gatewise.kernels.ir.stages import StepProgram

_PassKey = tuple[Callable[[StepProgram, CpuKernelConfig, bool], CompiledPass], bool]
"""`compile_forward` or `compile_backward`, and its last argument."""


def count_saved_floats(program: StepProgram, hidden_size: int) -> int:
    """Return the number of floats that the forward kernel saves per input row and direction."""
    return program.saved_count * get_host_target().pad_to_vectors(hidden_size)


class CpuKernelPlan:
    """The `LayerPlan` of the CPU back end. Each pass is compiled on first use."""

    def __init__(self, spec: LayerSpec, thread_count: int) -> None:
        program, layout, direction_count = spec.program, spec.layout, spec.direction_count
        self.spec, self._has_padding, row_count = spec, layout.has_padding, layout.row_count
        config = CpuKernelConfig(get_host_target(), program.gate_count, spec.input_size, spec.hidden_size)
        self.partition = choose_partition(
            config, layout.batch_size, row_count, direction_count, thread_count, supports_barriers()
        )
        self.config = apply_partition(config, self.partition, row_count)
        self.schedule = make_schedule(self.config, layout, direction_count, self.partition.task_count)
        self._saved_size = direction_count * row_count * count_saved_floats(program, spec.hidden_size)
        self._output_width, self._result_count = spec.output_shape[-1], len(spec.result_sizes)
        self._allocate_input, self._allocate_output, self._allocate_state, *self._weight_allocators = map(
            memory.make_allocator, (spec.input_shape, spec.output_shape, spec.state_shape, *spec.weight_shapes)
        )
        self._null_weights = (0,) * len(WEIGHT_NAMES) * (2 - direction_count)  # For a missing second direction.
        self._passes: dict[_PassKey, CompiledPass] = {}

    def with_layout(self, layout: SequenceLayout) -> "CpuKernelPlan":
        plan = self._make_copy()
        plan._has_padding = layout.has_padding
        plan.schedule = make_schedule(self.config, layout, self.spec.direction_count, self.partition.task_count)
        return plan

    def _make_copy(self) -> "CpuKernelPlan":
        plan = object.__new__(CpuKernelPlan)  # Faster than `copy.copy`.
        plan.__dict__.update(self.__dict__)
        return plan

    def allocate_saved(self) -> Tensor:
        return memory.allocate_pooled(self._saved_size)

    def forward(self, operands: Tensors, saved: Tensor | None = None) -> list[Tensor]:
        copies: list[Tensor] = []
        addresses = collect_addresses(operands, self.spec.operand_sizes, copies)
        results = [self._allocate_output(), self._allocate_state()]
        if self._has_padding:
            results[0].zero_()
        while len(results) < self._result_count:
            results.append(self._allocate_state())
        saved_address = 0 if saved is None else saved.data_ptr()
        values = [self._output_width, saved_address, *map(Tensor.data_ptr, results), *addresses, *self._null_weights]
        self._run_pass((compile_forward, saved is not None), values)
        return results

    def backward(self, operands: Tensors, saved: Tensor, grad_outputs: Tensors, needs_grad: Sequence[bool]) -> Tensors:
        copies: list[Tensor] = []
        spec, nulls = self.spec, self._null_weights
        addresses = collect_addresses(operands, spec.operand_sizes, copies)
        grad_output, stride = _get_gradient_rows(grad_outputs[0], self._output_width)
        sizes = [self._saved_size, spec.result_sizes[0] if stride else self._output_width, *spec.result_sizes[1:]]
        grad_addresses = collect_addresses((saved, grad_output, *grad_outputs[1:]), sizes, copies)

        needs_weights = any(needs_grad[spec.parameter_slice.start :])
        grad_inputs = [self._allocate_input() if needs_grad[0] and i < spec.direction_count else None for i in range(2)]
        if self._has_padding:
            grad_inputs = [tensor if tensor is None else tensor.zero_() for tensor in grad_inputs]
        grad_states = [self._allocate_state() if is_needed else None for is_needed in needs_grad[spec.state_slice]]
        parameters, partials = operands[spec.parameter_slice], None
        if parameters:
            partials = memory.make_allocator((len(parameters), spec.direction_count, spec.hidden_size))()
        grad_weights = [allocate() if needs_weights else None for allocate in self._weight_allocators]
        out_addresses = map(get_address, (partials, *grad_inputs, *grad_states, *grad_weights))
        values = stride, *grad_addresses, *addresses, *nulls, needs_weights, *out_addresses, *nulls
        self._run_pass((compile_backward, needs_grad[0]), values, needs_reduction=needs_weights)

        if grad_inputs[0] is not None and grad_inputs[1] is not None:
            grad_inputs[0] += grad_inputs[1]
        needs_parameters = needs_grad[spec.parameter_slice]
        grad_parameters = () if partials is None else map(sum_partials, parameters, partials, needs_parameters)
        gradients = (grad_inputs[0], None, *grad_states, *grad_parameters, *grad_weights)
        return [gradient if is_needed else None for gradient, is_needed in zip(gradients, needs_grad, strict=True)]

    def _run_pass(self, key: _PassKey, values: Sequence[int], needs_reduction: bool = False) -> None:
        """`values` are the arguments of `ArgumentLayout` from ``output_stride`` on."""
        thread_count, task_count, shard_count = self.partition
        if (compiled_pass := self._passes.get(key)) is None:
            compile_pass, flag = key
            compiled_pass = self._passes[key] = compile_pass(self.spec.program, self.config, flag)
        kernels, pack_values, region_size = compiled_pass
        header_size = get_header_size(shard_count) if shard_count > 1 else 0
        scratch = memory.get_scratch(header_size + region_size * task_count * self.spec.direction_count * shard_count)
        arguments = self.schedule.arguments + pack_values(scratch.address, region_size, *values)
        if shard_count == 1:
            kernels[0].launch_threads(arguments, thread_count)
        else:
            scratch.fill_zeros(header_size)
            kernels[0].launch_threads(arguments, thread_count if supports_barriers() else 1)
            if scratch.read_status():
                self._make_serial_plan()._run_pass(key, values, needs_reduction)
                return
        if needs_reduction:
            is_large = (task_count - 1) * self.config.weight_count > L2_CACHE_FLOATS // 4
            kernels[1].launch_threads(arguments, thread_count if is_large else 1)

    def _make_serial_plan(self) -> "CpuKernelPlan":
        """The fallback if a shard gets no thread. It has the same blocks, so the saved values remain valid."""
        plan = self._make_copy()
        plan.partition, plan.config, plan._passes = ThreadPartition(1, 1, 1), replace(self.config, shard_count=1), {}
        return plan


def _get_gradient_rows(gradient: Tensor | None, width: int) -> tuple[Tensor, int]:
    """Return the gradient and its row stride. If it is None or broadcast, as after `sum`, it is one row of stride 0."""
    if gradient is None:
        return torch.zeros(width, dtype=torch.float32, device="cpu"), 0
    if not any(gradient.stride()[:-1]):
        return gradient[(0,) * (gradient.dim() - 1)], 0
    return gradient, width
