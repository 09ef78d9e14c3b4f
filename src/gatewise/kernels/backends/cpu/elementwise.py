"""Generates and launches the kernels of a standalone activation with at most one trainable parameter.

The kernel processes the tensor's memory in segments. A run is a range of consecutive elements of one channel. With long
runs, a segment is one run and has one parameter value. With short runs, as in channels-last tensors, a segment covers
whole cycles of the channels, and reads a table with the parameter value of each element.
"""

import math
from collections.abc import Iterator
from functools import lru_cache

import torch
from torch import Tensor

from gatewise.kernels.backends.common import ceil_div, round_up
from gatewise.kernels.backends.cpu import memory
from gatewise.kernels.backends.cpu.llvm.primitives import lower_graph
from gatewise.kernels.backends.cpu.llvm.target import VectorTarget, get_host_target
from gatewise.kernels.backends.cpu.llvm.values import FloatPointer, FloatVector, IntLike, IntValue
from gatewise.kernels.backends.cpu.threads import CpuKernel, FlatKernelEmitter, make_packer
from gatewise.kernels.backends.operands import check_storage, get_address
from gatewise.kernels.ir.activation import ARGUMENT, RESULT_GRADIENT, ActivationGraph
from gatewise.kernels.ir.graph import make_leaf

_SIZE_FIELDS = ("element_count", "segment_size", "channel_count", "run_length", "task_count")
_FIELDS = (*_SIZE_FIELDS, "scratch", "input", "parameter", "grad_output", "result", "task_gradients")
_pack_arguments = make_packer(len(_FIELDS))
_SEGMENT_SIZE, _MIN_TABLE_SIZE = 2048, 256
_MIN_RUN_LENGTH = 64
_ELEMENTS_PER_THREAD = 16384


def run_elementwise(
    graph: ActivationGraph, x: Tensor, parameter: Tensor | None, grad_output: Tensor | None = None
) -> tuple[Tensor, Tensor | None]:
    """Run the forward pass of an activation or, if `grad_output` is given, its backward pass.

    Args:
        graph: The traced activation.
        x: A dense float32 CPU tensor.
        parameter: None, one value, or one value per index of axis 1 of `x`.
        grad_output: The gradient of the output, with the shape and strides of `x`.

    Returns:
        The output and None, or the gradients of `x` and `parameter`.
    """
    check_storage(x, parameter, grad_output)
    element_count, target = x.numel(), get_host_target()
    task_count = min(torch.get_num_threads(), ceil_div(element_count, _ELEMENTS_PER_THREAD))
    channel_count = 1 if parameter is None else parameter.numel()
    segment_size = run_length = _SEGMENT_SIZE if channel_count == 1 else x.stride(1)
    if uses_table := run_length < _MIN_RUN_LENGTH:
        segment_size = round_up(_MIN_TABLE_SIZE, math.lcm(channel_count * run_length, target.lane_count))
    scratch = memory.get_scratch(2 * task_count * (segment_size if uses_table else channel_count * target.lane_count))
    values = None if parameter is None else parameter.contiguous()
    partials = None if values is None or grad_output is None else memory.make_allocator((task_count, channel_count))()
    result = memory.request_huge_pages(torch.empty_like(x))
    addresses = scratch.address, *map(get_address, (x, values, grad_output, result, partials))
    arguments = _pack_arguments(element_count, segment_size, channel_count, run_length, task_count, *addresses)
    _compile_elementwise(graph, target, grad_output is not None, uses_table).launch_threads(arguments, task_count)
    if partials is None or parameter is None:
        return result, None
    return result, (partials.sum(0) if task_count > 1 else partials).view_as(parameter)


@lru_cache(256)
def _compile_elementwise(
    graph: ActivationGraph, target: VectorTarget, is_backward: bool, uses_table: bool
) -> CpuKernel:
    return _ElementwiseEmitter(graph, target.lane_count, is_backward, uses_table).compile_kernel()


class _ElementwiseEmitter(FlatKernelEmitter):
    def __init__(self, graph: ActivationGraph, lane_count: int, is_backward: bool, uses_table: bool) -> None:
        super().__init__("elementwise", _FIELDS, lane_count)
        self.graph, self.is_backward, self.uses_table = graph, is_backward, uses_table
        self.result, self.parameter_gradient = graph.get_outputs(is_backward)

    def compile_kernel(self) -> CpuKernel:
        code, lane_count = self.code, self.lane_count
        element_count, segment_size, channel_count, run_length, task_count, *_ = self.arguments.values()
        segment_count = (element_count + segment_size - 1) // segment_size
        # Each task has a parameter table and gradient accumulators, both of `table_size` floats in per-channel runs.
        table_size, table_run = (
            (segment_size, run_length) if self.uses_table else (channel_count * lane_count, lane_count)
        )
        for task in code.emit_range(code.thread_index, task_count, code.thread_count):
            self.table = self.get_pointer("scratch", 2 * task * table_size)
            sums, gradients = self.table + table_size, self.get_pointer("task_gradients", task * channel_count)
            if self.uses_table:
                for offset, channel in self._iterate_table(table_size, table_run):
                    (self.table + offset).store_vector(self.get_pointer("parameter", channel).load_vector(1))
            if self.parameter_gradient is not None:
                sums.fill_zeros(table_size)
            for index in code.emit_range(task * segment_count // task_count, (task + 1) * segment_count // task_count):
                start = index * segment_size
                self._emit_segment(start, (element_count - start).clamp_max(segment_size), index % channel_count, sums)
            if self.parameter_gradient is not None:
                gradients.fill_zeros(channel_count)
                for offset, channel in self._iterate_table(table_size, table_run):
                    (gradients + channel).accumulate_vector((sums + offset).load_vector(1))
        return code.compile_kernel()

    def _iterate_table(self, table_size: IntValue, run_length: IntLike) -> Iterator[tuple[IntValue, IntValue]]:
        """Emit a loop over each offset below `table_size`, and yield the offset and its channel."""
        channel_count = self.arguments["channel_count"]
        for start in self.code.emit_range(0, table_size, channel_count * run_length):
            for channel in self.code.emit_range(0, channel_count):
                for offset in self.code.emit_range(0, run_length):
                    yield start + channel * run_length + offset, channel

    def _emit_segment(self, start: IntValue, size: IntValue, channel: IntValue, sums: FloatPointer) -> None:
        code, lane_count, gradient = self.code, self.lane_count, self.parameter_gradient
        inputs, zeros = {}, code.make_zeros(lane_count)
        if self.graph.parameters and not self.uses_table:
            inputs[make_leaf("parameter")] = self.get_pointer("parameter", channel).load_broadcast(lane_count)

        def emit_vector(offset: IntValue, valid_count: IntValue | None, total: FloatVector) -> list[FloatVector]:
            inputs[ARGUMENT] = self.get_pointer("input", start + offset).load_vector(lane_count, valid_count)
            if self.uses_table:
                inputs[make_leaf("parameter")] = (self.table + offset).load_vector(lane_count)
            if self.is_backward:
                grad_output = self.get_pointer("grad_output", start + offset)
                inputs[RESULT_GRADIENT] = grad_output.load_vector(lane_count, valid_count)
            values = lower_graph(filter(None, (self.result, gradient)), inputs, zeros)
            self.get_pointer("result", start + offset).store_vector(values[self.result], valid_count)
            if gradient is None:
                return [total]
            term = values[gradient]
            if valid_count is not None:
                term = valid_count.make_lane_mask(lane_count).select_lanes(term, 0)
            if self.uses_table:
                (sums + offset).accumulate_vector(term)
                return [total]
            return [total + term]

        full_count, tail_size = size // lane_count, size % lane_count
        totals = code.emit_fold(full_count, [zeros], lambda i, totals: emit_vector(i * lane_count, None, *totals))
        (total,) = code.emit_fold(
            tail_size.clamp_max(1), totals, lambda _, totals: emit_vector(full_count * lane_count, tail_size, *totals)
        )
        if gradient is not None and not self.uses_table:
            (sums + channel * lane_count).accumulate_vector(total)
