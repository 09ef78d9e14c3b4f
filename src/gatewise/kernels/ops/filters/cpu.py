"""The filter bank as one generated CPU kernel, which pools the responses in registers and never stores them."""

import math
from functools import cache

import torch
from torch import Tensor

from gatewise.kernels.backends.common import ceil_div
from gatewise.kernels.backends.cpu import memory
from gatewise.kernels.backends.cpu.llvm.target import VectorTarget, get_host_target
from gatewise.kernels.backends.cpu.llvm.values import FloatPointer, FloatVector, IntValue
from gatewise.kernels.backends.cpu.threads import CpuKernel, FlatKernelEmitter, make_packer
from gatewise.kernels.backends.operands import Size, collect_addresses
from gatewise.kernels.ops.filters.tables import (
    GROUP_SIZE,
    LAG_COUNT,
    SQRT_EPSILON,
    TAP_COUNT,
    FilterTables,
    ResponseSummaries,
)

_SIZE_FIELDS = ("batch_size", "group_count", "step_count", "segment_count", "scratch_size")
_ARRAY_FIELDS = ("scratch", "signals", "lag_weights", "weights", "means", "peaks", "lengths", "lags", "dilations")
_FIELDS = (*_SIZE_FIELDS, *_ARRAY_FIELDS)
_pack_arguments = make_packer(len(_FIELDS))
_STEPS_PER_THREAD = 4096


def summarize_responses(
    signals: Tensor, lengths: Tensor | None, tables: FilterTables, segment_count: int
) -> ResponseSummaries:
    """The implementation of `gatewise.kernels.ops.filters.summarize_responses` for float32 CPU tensors."""
    batch_size, group_count, step_count = signals.shape
    filter_count, total_lags, copies = group_count * GROUP_SIZE, group_count * LAG_COUNT, list[Tensor]()
    means = signals.new_empty(batch_size, segment_count, 2, filter_count)
    peaks = signals.new_empty(batch_size, filter_count)
    if not batch_size:
        return ResponseSummaries(means, peaks)
    sizes: list[Size] = [signals.shape, total_lags, filter_count * (TAP_COUNT + 1), means.shape, peaks.shape]
    addresses = collect_addresses([signals, tables.lag_weights, tables.weights, means, peaks], sizes, copies)
    index_tensors = [None if lengths is None else lengths.to("cpu", torch.int64), tables.lags, tables.dilations]
    addresses += collect_addresses(index_tensors, [batch_size, total_lags, group_count], copies, torch.int64)
    thread_count = min(torch.get_num_threads(), ceil_div(signals.numel(), _STEPS_PER_THREAD))
    # Per thread: the signal padded for the lags, the prefiltered signal padded for the taps, and slack for vectors.
    scratch_size = (3 + TAP_COUNT) * step_count + 4 * GROUP_SIZE
    scratch = memory.get_scratch(thread_count * scratch_size)
    arguments = _pack_arguments(*signals.shape, segment_count, scratch_size, scratch.address, *addresses)
    _compile_filters(get_host_target()).launch_threads(arguments, thread_count)
    return ResponseSummaries(means, peaks)


@cache
def _compile_filters(target: VectorTarget) -> CpuKernel:
    return _FilterEmitter("filters", _FIELDS, target.lane_count).compile_kernel()


class _FilterEmitter(FlatKernelEmitter):
    """The tables may come from a corrupt model file, so every lag and dilation is clamped to the sample's length.

    That does not change the result, because a larger offset reads only padding.
    """

    def compile_kernel(self) -> CpuKernel:
        code, (batch_size, group_count, step_count, _, scratch_size, *_) = self.code, self.arguments.values()
        thread, thread_count, lengths = code.thread_index, code.thread_count, self.arguments["lengths"]
        padded = self.get_pointer("scratch", thread * scratch_size + step_count)
        prefiltered = padded + (step_count * (2 + TAP_COUNT // 2) + 2 * GROUP_SIZE)
        first_row = thread * batch_size * group_count // thread_count
        for row in code.emit_range(first_row, (thread + 1) * batch_size * group_count // thread_count):
            sample, group, length_variable = row // group_count, row % group_count, code.make_variable(step_count)
            with code.emit_if(lengths.is_nonzero()):
                length_variable.value = lengths.as_int_array()[sample].clamp_max(step_count).clamp_min(1)
            length = length_variable.value
            dilation = self.arguments["dilations"].as_int_array()[group].clamp_max(length).clamp_min(1)
            self._emit_prefilter(self.get_pointer("signals", row * step_count), length, group, padded, prefiltered)
            radius = dilation * (TAP_COUNT // 2)
            (prefiltered + (0 - radius)).fill_zeros(radius)
            (prefiltered + length).fill_zeros(radius)
            for lane in code.emit_range(0, GROUP_SIZE, self.lane_count):
                self._emit_filters(prefiltered + (0 - radius), length, dilation, sample, group, lane)
        return code.compile_kernel()

    def _emit_prefilter(
        self, signal: FloatPointer, length: IntValue, group: IntValue, padded: FloatPointer, out: FloatPointer
    ) -> None:
        """Copy `signal` to `padded` with edge padding, and store the weighted sum of its lagged copies in `out`."""
        code, lane_count, lag_table = self.code, self.lane_count, self.arguments["lags"].as_int_array()
        lags = [lag_table[group * LAG_COUNT + i].clamp_max(length).clamp_min(0 - length) for i in range(LAG_COUNT)]
        weights = [
            self.get_pointer("lag_weights", group * LAG_COUNT + i).load_broadcast(lane_count) for i in range(LAG_COUNT)
        ]
        min_lag = max_lag = code.make_int(0)
        for lag in lags:
            min_lag, max_lag = min_lag.clamp_max(lag), max_lag.clamp_min(lag)
        for step in code.emit_range(min_lag, 0, lane_count):
            (padded + step).store_vector(signal.load_broadcast(lane_count))
        padded.copy_from(signal, length)
        for step in code.emit_range(length, length + max_lag, lane_count):
            (padded + step).store_vector((signal + (length - 1)).load_broadcast(lane_count))
        for step in code.emit_range(0, length, lane_count):
            total = code.make_zeros(lane_count)
            for lag, weight in zip(lags, weights, strict=True):
                total = (padded + (step + lag)).load_vector(lane_count).multiply_add(weight, total)
            (out + step).store_vector(total)

    def _emit_filters(
        self,
        signal: FloatPointer,
        length: IntValue,
        dilation: IntValue,
        sample: IntValue,
        group: IntValue,
        lane: IntValue,
    ) -> None:
        """Convolve and pool one vector of a group's filters, from `lane` on. `signal` is the first tap of step 0."""
        code, lane_count, segment_count = self.code, self.lane_count, self.arguments["segment_count"]
        filter_count, first_filter = self.arguments["group_count"] * GROUP_SIZE, group * GROUP_SIZE + lane
        rows = self.get_pointer("weights", group * ((TAP_COUNT + 1) * GROUP_SIZE) + lane)
        *weights, bias = ((rows + row * GROUP_SIZE).load_vector(lane_count) for row in range(TAP_COUNT + 1))
        zeros, peaks = code.make_zeros(lane_count), self.get_pointer("peaks", sample * filter_count + first_filter)

        def emit_segment(segment: IntValue, previous_peak: list[FloatVector]) -> list[FloatVector]:
            start = segment * length // segment_count
            size = ((segment + 1) * length + segment_count - 1) // segment_count - start
            taps = [signal + (start + dilation * tap) for tap in range(TAP_COUNT)]

            def emit_step(step: IntValue, totals: list[FloatVector]) -> list[FloatVector]:
                response, (clamped_sum, rectified_sum, peak) = bias, totals
                for tap, weight in zip(taps, weights, strict=True):
                    response = (tap + step).load_broadcast(lane_count).multiply_add(weight, response)
                rectified = (response > 0).select_lanes(response, 0)
                clamped_sum += (rectified < 1).select_lanes(rectified, 1)
                return [clamped_sum, rectified_sum + rectified, (response > peak).select_lanes(response, peak)]

            clamped_sum, rectified_sum, peak = code.emit_fold(size, [zeros, zeros, *previous_peak], emit_step)
            means = self.get_pointer("means", 2 * (sample * segment_count + segment) * filter_count + first_filter)
            scale = zeros.make_constant(1) / size.as_floats(lane_count)
            means.store_vector(clamped_sum * scale)
            (means + filter_count).store_vector((rectified_sum * scale + SQRT_EPSILON).apply_intrinsic("sqrt"))
            return [peak]

        [peak] = code.emit_fold(segment_count, [zeros.make_constant(-math.inf)], emit_segment)
        peaks.store_vector(peak)
