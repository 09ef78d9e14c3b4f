"""Launches the recurrent Triton kernels on tensors, with the matrix products that precede and follow them."""

import copy
import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from gatewise.kernels.backends.common import WEIGHT_NAMES
from gatewise.kernels.backends.layout import SequenceLayout
from gatewise.kernels.backends.operands import LayerSpec, Tensors, collect_addresses, get_address, sum_partials
from gatewise.kernels.backends.triton import cublas_products, fused_products
from gatewise.kernels.backends.triton.device import allows_tf32, count_concurrent_programs
from gatewise.kernels.backends.triton.kernel import TritonKernel
from gatewise.kernels.backends.triton.passes import build_backward_kernel, build_forward_kernel, list_factor_slots
from gatewise.kernels.backends.triton.rows import make_row_addressing
from gatewise.kernels.backends.triton.source import TRITON_DTYPES
from gatewise.kernels.backends.triton.tiling.base import PACKING_BLOCK_SIZE, Tiling, build_packing_kernel
from gatewise.kernels.backends.triton.tiling.registers import MAX_REGISTER_HIDDEN_SIZE, RegisterTiling
from gatewise.kernels.backends.triton.tiling.sharded import ShardedTiling
from gatewise.kernels.backends.triton.time_loop import TritonKernelConfig
from gatewise.kernels.ir.stages import StepProgram

# The limits of `fused_products`: an unmeasured estimate of where calling cuBLAS costs more than the products.
_MAX_FUSED_MULTIPLY_ADDS, _MAX_FUSED_INPUT_SIZE = 5e8, 256


def count_saved_floats(program: StepProgram, hidden_size: int) -> int:
    """Return the number of floats that the forward kernel saves per input row and direction."""
    return program.saved_count * hidden_size


def choose_tiling(gate_count: int, hidden_size: int, is_backward: bool, max_shards: int, uses_tf32: bool) -> Tiling:
    """Keep the hidden weights in registers if they fit, and otherwise split them over at most `max_shards` programs."""
    if hidden_size <= MAX_REGISTER_HIDDEN_SIZE:
        return RegisterTiling.from_sizes(gate_count, hidden_size, is_backward)
    return ShardedTiling.from_sizes(gate_count, hidden_size, is_backward, max_shards, uses_tf32)


class TritonKernelPlan:
    """The `LayerPlan` of the Triton back end. Each kernel is built on first use. `thread_count` is ignored."""

    def __init__(self, spec: LayerSpec, thread_count: int) -> None:
        program, layout, direction_count = spec.program, spec.layout, spec.direction_count
        self.spec, self.program, self.device, self.dtype = spec, program, spec.device, spec.dtype
        self.addressing = make_row_addressing(layout, spec.device)
        input_size, hidden_size, row_count = spec.input_size, spec.hidden_size, layout.row_count
        weight_rows = program.gate_count * hidden_size
        self._saved_size = direction_count * row_count * count_saved_floats(program, hidden_size)
        self._projections_shape = (row_count, direction_count * weight_rows)
        self._factors_shape = (row_count, direction_count, len(list_factor_slots(program)) * hidden_size)
        self._partials_shape = (layout.batch_size, direction_count, len(program.vector_sum_indices), hidden_size)
        self._operand_names = [
            *("input", "dropout_mask", *self._list_state_names("initial_state")),
            *(f"parameter_{index}" for index in range(len(program.step.parameter_is_per_unit))),
            *(f"{name}_{direction}" for direction in range(direction_count) for name in WEIGHT_NAMES),
        ]
        multiply_adds = direction_count * row_count * weight_rows * (input_size + hidden_size)
        self._fuses_products = multiply_adds <= _MAX_FUSED_MULTIPLY_ADDS and input_size <= _MAX_FUSED_INPUT_SIZE
        self._constants = {f"{name}_1": 0 for name in WEIGHT_NAMES}  # For a missing second direction.
        self._constants.update(row_count=row_count, input_size=input_size, hidden_size=hidden_size)
        self._constants.update(direction_count=direction_count, weight_rows=weight_rows)
        self._kernels: dict[tuple[object, ...], tuple[Tiling, TritonKernel, TritonKernel]] = {}

    def _list_state_names(self, prefix: str) -> list[str]:
        return [f"{prefix}_{index}" for index in range(self.program.state_count)]

    def with_layout(self, layout: SequenceLayout) -> "TritonKernelPlan":
        plan = copy.copy(self)
        plan.addressing = make_row_addressing(layout, self.device)
        return plan

    def allocate_saved(self) -> Tensor:
        return torch.empty(self._saved_size, dtype=torch.float32, device=self.device)

    def forward(self, operands: Tensors, saved: Tensor | None = None) -> list[Tensor]:
        copies: list[Tensor] = []
        arguments, allocate, spec = self._collect_arguments(operands, copies), self._allocate_tensor, self.spec
        projections = allocate(self._projections_shape)
        arguments["projections"] = projections.data_ptr()
        if self._fuses_products:
            fused_products.project_input(arguments, self.device, self.dtype)
        else:
            cublas_products.project_input(*self._get_input_and_weights(operands), projections)
        output = allocate(spec.output_shape).zero_() if self.addressing.has_padding else allocate(spec.output_shape)
        final_states = [allocate(spec.state_shape) for _ in range(self.program.state_count)]
        arguments.update(zip(self._list_state_names("final_state"), map(get_address, final_states), strict=True))
        arguments.update(output=output.data_ptr(), saved=get_address(saved))
        self._run_pass("inference" if saved is None else "training", arguments)
        return [output, *final_states]

    def backward(self, operands: Tensors, saved: Tensor, grad_outputs: Tensors, needs_grad: Sequence[bool]) -> Tensors:
        copies: list[Tensor] = []
        arguments, allocate, spec = self._collect_arguments(operands, copies), self._allocate_tensor, self.spec
        addresses = collect_addresses(grad_outputs, spec.result_sizes, copies, self.dtype, self.device)
        arguments.update(zip(("grad_output", *self._list_state_names("grad_final_state")), addresses, strict=True))
        (arguments["saved"],) = collect_addresses([saved], [self._saved_size], copies, torch.float32, self.device)

        has_padding = self.addressing.has_padding
        factors = allocate(self._factors_shape).zero_() if has_padding else allocate(self._factors_shape)
        partials = allocate(self._partials_shape, torch.float32)
        grad_states = [allocate(spec.state_shape) if is_needed else None for is_needed in needs_grad[spec.state_slice]]
        arguments.update(zip(self._list_state_names("grad_initial_state"), map(get_address, grad_states), strict=True))
        arguments.update(factors=factors.data_ptr(), vector_partials=partials.data_ptr())
        self._run_pass("backward", arguments)

        x, input_weights = self._get_input_and_weights(operands)
        grad_input = cublas_products.compute_input_gradient(x, input_weights, factors) if needs_grad[0] else None
        gradients = [grad_input, None, *grad_states]
        if any(needs_grad[spec.parameter_slice.start :]):
            if self._fuses_products:
                flat = fused_products.compute_weight_gradients(self.program, arguments, self.device, self.dtype)
            else:
                flat = cublas_products.compute_weight_gradients(self.program, x, factors, partials, has_padding)
            gradients += self._split_gradients(flat, operands[spec.parameter_slice], needs_grad[spec.parameter_slice])
        return [gradients[index] if is_needed else None for index, is_needed in enumerate(needs_grad)]

    def _allocate_tensor(self, shape: tuple[int, ...], dtype: torch.dtype | None = None) -> Tensor:
        return torch.empty(shape, dtype=dtype or self.dtype, device=self.device)

    def _get_input_and_weights(self, operands: Sequence[Any]) -> tuple[Tensor, Sequence[Tensor]]:
        return operands[0], operands[self.spec.weight_slice][:: len(WEIGHT_NAMES)]

    def _split_gradients(self, flat: Tensor, parameters: Tensors, needs_grad: Sequence[bool]) -> list[Tensor | None]:
        """Split the result of `compute_weight_gradients` into the gradients of `parameters` and of the weights."""
        gradients: list[Tensor | None] = []
        for index, parameter in enumerate(parameters):
            partials = flat.narrow(1, (index - len(parameters)) * self.spec.hidden_size, self.spec.hidden_size)
            gradients.append(sum_partials(parameter, partials, needs_grad[index]))
        offset, row_size = 0, flat.shape[1]
        for index, shape in enumerate(self.spec.weight_shapes):
            offset = offset if index % len(WEIGHT_NAMES) else index // len(WEIGHT_NAMES) * row_size
            gradients.append(flat.as_strided(shape, (*shape[1:], 1), offset))
            offset += math.prod(shape)
        return gradients

    def _collect_arguments(self, operands: Tensors, copies: list[Tensor]) -> dict[str, int]:
        addresses = collect_addresses(operands, self.spec.operand_sizes, copies, self.dtype, self.device)
        return self._constants | self.addressing.arguments | dict(zip(self._operand_names, addresses, strict=True))

    def _build_kernels(self, name: str, uses_tf32: bool) -> tuple[Tiling, TritonKernel, TritonKernel]:
        dtype, is_backward = TRITON_DTYPES[self.dtype], name == "backward"
        max_shards = count_concurrent_programs(self.device)
        tiling = choose_tiling(self.program.gate_count, self.spec.hidden_size, is_backward, max_shards, uses_tf32)
        config = TritonKernelConfig(self.program, tiling, dtype, self.addressing.mode)
        kernel = build_backward_kernel(config) if is_backward else build_forward_kernel(config, name == "training")
        return tiling, build_packing_kernel(tiling.packing, dtype), kernel

    def _run_pass(self, name: str, arguments: dict[str, int]) -> None:
        """Pack the hidden weights, and launch the kernel of the pass `name`: "inference", "training" or "backward"."""
        uses_tf32, device, direction_count = allows_tf32(self.dtype), self.device, self.spec.direction_count
        key = (name, uses_tf32, self.addressing.mode)
        kernels = self._kernels.get(key) or self._kernels.setdefault(key, self._build_kernels(name, uses_tf32))
        tiling, packing_kernel, kernel = kernels
        job_count = -(-arguments["batch_size"] // tiling.sequences_per_job) * direction_count
        packed_size = tiling.packing.direction_size
        workspace = torch.empty(direction_count * packed_size, dtype=torch.float32, device=device)
        arguments["workspace"] = workspace.data_ptr()
        packing_kernel.launch_grid(device, (-(-packed_size // PACKING_BLOCK_SIZE), direction_count, 1), arguments)
        if not tiling.exchange_size:
            kernel.launch_grid(device, (job_count, 1, 1), arguments)
            return
        exchange = workspace.new_zeros(job_count * tiling.exchange_size)
        arguments["exchange"] = exchange.data_ptr()
        # A barrier requires all programs of a launch to be resident, which limits the jobs per launch.
        max_jobs = count_concurrent_programs(device) // tiling.shard_count
        for first_job in range(0, job_count, max_jobs):
            arguments["first_job"] = first_job
            kernel.launch_grid(device, (tiling.shard_count, min(max_jobs, job_count - first_job), 1), arguments)
