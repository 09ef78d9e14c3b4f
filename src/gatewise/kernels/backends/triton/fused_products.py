"""Triton versions of `cublas_products`, for layers so small that the cost of calling cuBLAS dominates.

One launch covers all gates and both directions. `arguments` has the sizes and addresses of the call, by name.
"""

from functools import lru_cache

import torch
from torch import Tensor

from gatewise.kernels.backends.triton.device import allows_tf32, count_concurrent_programs
from gatewise.kernels.backends.triton.kernel import TritonKernel
from gatewise.kernels.backends.triton.passes import list_factor_slots
from gatewise.kernels.backends.triton.source import (
    TRITON_DTYPES,
    KernelSource,
    format_dot,
    format_load,
    format_pointer,
    format_store,
)
from gatewise.kernels.ir.stages import StepProgram, StorageSlot

_TILE_SIZE, _PROJECTION_DEPTH = 64, 16
_GRADIENT_TILE_SIZE = 32
_SUM_ROWS, _SUM_COLUMNS = 32, 64
_PROGRAMS_PER_MULTIPROCESSOR = 8


def project_input(arguments: dict[str, int], device: torch.device, dtype: torch.dtype) -> None:
    """Write the input projections of all directions to ``arguments["projections"]``."""
    row_tiles, column_tiles = -(-arguments["row_count"] // _TILE_SIZE), -(-arguments["weight_rows"] // _TILE_SIZE)
    kernel = build_projection_kernel(TRITON_DTYPES[dtype], allows_tf32(dtype))
    kernel.launch_grid(device, (row_tiles, column_tiles, arguments["direction_count"]), arguments)


def compute_weight_gradients(
    program: StepProgram, arguments: dict[str, int], device: torch.device, dtype: torch.dtype
) -> Tensor:
    """As in `cublas_products`. There are few weights and many rows, so the rows are split over programs (split-K)."""
    row_count, direction_count = arguments["row_count"], arguments["direction_count"]
    input_size, hidden_size = arguments["input_size"], arguments["hidden_size"]
    weight_size = arguments["weight_rows"] * (input_size + hidden_size)
    vector_size = len(program.vector_sum_indices) * hidden_size
    hidden_tiles = -(-hidden_size // _GRADIENT_TILE_SIZE)
    column_tiles, row_tiles = -(-input_size // _GRADIENT_TILE_SIZE) + hidden_tiles, program.gate_count * hidden_tiles
    target_programs = _PROGRAMS_PER_MULTIPROCESSOR * count_concurrent_programs(device)
    target_splits = -(-target_programs // (column_tiles * row_tiles * direction_count))
    split_size = -(-row_count // (target_splits * _TILE_SIZE)) * _TILE_SIZE
    split_count = -(-row_count // split_size)
    partials = torch.empty((split_count, direction_count, weight_size), dtype=torch.float32, device=device)
    gradients = torch.empty((direction_count, weight_size + vector_size), dtype=dtype, device=device)
    arguments.update(split_size=split_size, split_count=split_count, weight_size=weight_size, vector_size=vector_size)
    arguments.update(weight_partials=partials.data_ptr(), gradients=gradients.data_ptr())
    kernel = build_partial_gradient_kernel(program, TRITON_DTYPES[dtype], allows_tf32(dtype))
    kernel.launch_grid(device, (column_tiles, row_tiles, split_count * direction_count), arguments)
    block_count = sum(-(-size // _SUM_COLUMNS) for size in (weight_size, vector_size))
    build_sum_kernel(TRITON_DTYPES[dtype]).launch_grid(device, (block_count, direction_count, 1), arguments)
    return gradients


@lru_cache(16)
def build_projection_kernel(dtype: str, uses_tf32: bool) -> TritonKernel:
    """The grid is (tiles of input rows, tiles of weight rows, directions)."""
    source, tile = KernelSource("project_input", warp_count=4), _TILE_SIZE
    row_count, weight_rows, input_size = map(source.use_argument, ("row_count", "weight_rows", "input_size"))
    source.add_lines(
        "direction = tl.program_id(2)",
        f"row = tl.program_id(0).to(tl.int64) * {tile} + tl.arange(0, {tile})[:, None]",
        f"column = tl.program_id(1) * {tile} + tl.arange(0, {tile})[None, :]",
        f"x = {source.use_pointer('input', dtype)} + row * {input_size}",
        f"weights = {format_pointer(source.use_direction_address('input_weights'), dtype)} + column * {input_size}",
        f"total = tl.zeros([{tile}, {tile}], tl.float32)",
        "start = 0",
    )
    row_mask, column_mask = f"(row < {row_count})", f"(column < {weight_rows})"
    with source.open_block(f"while start < {input_size}"):
        source.add_lines(
            f"k = start + tl.arange(0, {_PROJECTION_DEPTH})",
            f"left = {format_load('x + k[None, :]', f'{row_mask} & (k[None, :] < {input_size})')}",
            f"right = {format_load('weights + k[:, None]', f'{column_mask} & (k[:, None] < {input_size})')}",
            format_dot("total", "left", "right", uses_tf32),
            f"start += {_PROJECTION_DEPTH}",
        )
    offset = f"(row * {source.use_argument('direction_count')} + direction) * {weight_rows} + column"
    pointer = f"{source.use_pointer('projections', dtype)} + {offset}"
    source.add_lines(format_store(pointer, "total", f"{row_mask} & {column_mask}"))
    return TritonKernel(source)


@lru_cache(128)
def build_partial_gradient_kernel(program: StepProgram, dtype: str, uses_tf32: bool) -> TritonKernel:
    """Build the kernel that writes ``weight_partials``, of shape ``(splits, directions, weight_size)``.

    The grid is (input tiles + hidden tiles, gates * hidden tiles, splits * directions).
    """
    source, tile = KernelSource("weight_gradients", warp_count=4), _GRADIENT_TILE_SIZE
    slots = list_factor_slots(program)
    names = "row_count", "input_size", "hidden_size", "direction_count"
    row_count, input_size, hidden_size, direction_count = map(source.use_argument, names)
    gradient_slot = f"tl.where(is_hidden, {slots.index(StorageSlot('recurrent_gradient'))}, 0) + gate"
    source.add_lines(
        f"direction = tl.program_id(2) % {direction_count}",
        f"gate = tl.program_id(1) % {program.gate_count}",
        f"unit = tl.program_id(1) // {program.gate_count} * {tile} + tl.arange(0, {tile})[:, None]",
        f"input_tiles = ({input_size} + {tile - 1}) // {tile}",
        "is_hidden = tl.program_id(0) >= input_tiles",
        f"width = tl.where(is_hidden, {hidden_size}, {input_size})",
        f"column = (tl.program_id(0) - tl.where(is_hidden, input_tiles, 0)) * {tile} + tl.arange(0, {tile})[None, :]",
        f"stride = {direction_count} * {len(slots)} * {hidden_size}",
        f"direction_factors = {source.use_pointer('factors', dtype)} + direction * {len(slots)} * {hidden_size}",
        f"left = direction_factors + ({gradient_slot}) * {hidden_size} + unit",
        f"source_slot = {slots.index(StorageSlot('source'))}",
    )
    for index, product in enumerate(program.step.products):
        in_product = f"(gate >= {product.gate_indices.start}) & (gate < {product.gate_indices.stop})"
        source.add_lines(f"source_slot += tl.where({in_product}, {index}, 0)")
    source_address = f"(direction_factors + source_slot * {hidden_size}).to(tl.int64)"
    source.add_lines(
        f"right = tl.where(is_hidden, {source_address}, {source.use_argument('input')})",
        f"right = {format_pointer('right', dtype)} + column",
        f"right_stride = tl.where(is_hidden, stride, {input_size})",
        f"start = tl.program_id(2) // {direction_count} * {source.use_argument('split_size')}",
        f"end = tl.minimum(start + {source.use_argument('split_size')}, {row_count})",
        f"total = tl.zeros([{tile}, {tile}], tl.float32)",
    )
    unit_mask = f"(unit < {hidden_size})"
    with source.open_block("while start < end"):
        source.add_lines(
            f"row = start + tl.arange(0, {_TILE_SIZE})",
            f"gradients = {format_load('left + row[None, :] * stride', f'{unit_mask} & (row[None, :] < end)')}",
            f"values = {format_load('right + row[:, None] * right_stride', '(column < width) & (row[:, None] < end)')}",
            # The gradients of a padded row are zero, but NaN * 0 is NaN.
            "finite_values = tl.where(values * 0.0 == 0.0, values, 0.0)",
            f"values = tl.where({source.use_argument('has_padding')} == 0, values, finite_values)",
            format_dot("total", "gradients", "values", uses_tf32),
            f"start += {_TILE_SIZE}",
        )
    weight_rows = f"{program.gate_count} * {hidden_size}"
    matrix_offset = f"tl.where(is_hidden, {weight_rows} * {input_size}, 0)"
    source.add_lines(
        f"offset = tl.program_id(2) * {weight_rows} * ({input_size} + {hidden_size}) + {matrix_offset}",
        f"offset += (gate * {hidden_size} + unit) * width + column",
        format_store(f"{source.use_pointer('weight_partials')} + offset", "total", f"{unit_mask} & (column < width)"),
    )
    return TritonKernel(source)


@lru_cache(16)
def build_sum_kernel(dtype: str) -> TritonKernel:
    """Build the kernel that sums ``weight_partials`` and ``vector_partials`` over their first axis, in a fixed order.

    The grid is (weight blocks + vector blocks, directions).
    """
    source = KernelSource("sum_gradients", warp_count=4)
    names = "weight_size", "vector_size", "direction_count", "batch_size", "split_count"
    weight_size, vector_size, direction_count, batch_size, split_count = map(source.use_argument, names)
    vector_partials, weight_partials = map(source.use_argument, ("vector_partials", "weight_partials"))
    source.add_lines(
        "direction = tl.program_id(1)",
        f"weight_blocks = ({weight_size} + {_SUM_COLUMNS - 1}) // {_SUM_COLUMNS}",
        "is_vector = tl.program_id(0) >= weight_blocks",
        f"width = tl.where(is_vector, {vector_size}, {weight_size})",
        f"height = tl.where(is_vector, {batch_size}, {split_count})",
        "block = tl.program_id(0) - tl.where(is_vector, weight_blocks, 0)",
        f"column = block * {_SUM_COLUMNS} + tl.arange(0, {_SUM_COLUMNS})",
        f"address = tl.where(is_vector, {vector_partials}, {weight_partials})",
        "partials = address.to(tl.pointer_type(tl.float32)) + direction * width + column[None, :]",
        f"total = tl.zeros([{_SUM_ROWS}, {_SUM_COLUMNS}], tl.float32)",
        "start = 0",
    )
    with source.open_block("while start < height"):
        terms = format_load(f"partials + row * {direction_count} * width", "(row < height) & (column[None, :] < width)")
        source.add_lines(
            f"row = start + tl.arange(0, {_SUM_ROWS})[:, None]", f"total += {terms}", f"start += {_SUM_ROWS}"
        )
    offset = f"direction * ({weight_size} + {vector_size}) + tl.where(is_vector, {weight_size}, 0) + column"
    pointer = f"{source.use_pointer('gradients', dtype)} + {offset}"
    source.add_lines(format_store(pointer, "tl.sum(total, 0)", "column < width"))
    return TritonKernel(source)
