"""Packs weights into panels of shape (depth, lane_count), which a matrix product reads sequentially.

Weights are packed on every call, because a cache could not detect writes through `.data`.
"""

from functools import cache

from gatewise.kernels.backends.cpu.llvm.builder import FunctionBuilder, NativeFunction
from gatewise.kernels.backends.cpu.llvm.target import CACHE_LINE_FLOATS, VectorTarget
from gatewise.kernels.backends.cpu.llvm.values import FloatVector


def get_panel_stride(target: VectorTarget, depth: int) -> int:
    """Return the floats between panels. One extra cache line maps adjacent panels to different cache sets."""
    return depth * target.lane_count + CACHE_LINE_FLOATS


@cache
def compile_transposed_pack(target: VectorTarget) -> NativeFunction:
    """Compile ``pack(matrix, panel, row_count, depth)``, which sets ``panel[k, lane] = matrix[lane, k]``.

    The lanes from `row_count` on repeat the last row.
    """
    code, lane_count = FunctionBuilder("transposed_pack", pointer_count=2, int_count=2), target.lane_count
    (matrix, panel), (row_count, depth) = code.pointer_args, code.int_args
    with code.emit_if_else(depth >= lane_count) as (vector_branch, scalar_branch):
        with vector_branch:
            rows = [matrix + (row_count - 1).clamp_max(lane) * depth for lane in range(lane_count)]
            for start in code.emit_range(0, depth, lane_count):
                start = start.clamp_max(depth - lane_count)  # The last block overlaps the previous one.
                block = _transpose_block([(row + start).load_vector(lane_count) for row in rows])
                for k, vector in enumerate(block):
                    (panel + start * lane_count + k * lane_count).store_vector(vector)
        with scalar_branch:
            for lane in code.emit_range(0, lane_count):
                row = matrix + (row_count - 1).clamp_max(lane) * depth
                for column in code.emit_range(0, depth):
                    (panel + column * lane_count + lane).store_vector((row + column).load_vector(1))
    return code.compile_function()


def _transpose_block(rows: list[FloatVector]) -> list[FloatVector]:
    """Transpose a square block. Each round swaps one bit of the row index with the same bit of the column index."""
    size = len(rows)
    for bit in (1 << power for power in range(size.bit_length() - 1)):
        low = [size + lane - bit if lane & bit else lane for lane in range(size)]
        high = [size + lane if lane & bit else lane + bit for lane in range(size)]
        rows = [rows[row & ~bit].shuffle_lanes(rows[row | bit], high if row & bit else low) for row in range(size)]
    return rows


@cache
def compile_pack(target: VectorTarget) -> NativeFunction:
    """Compile ``pack(matrix, panels, depth, row_stride, column_count)``.

    It sets ``panels[p][k, lane] = matrix[k, p * lane_count + lane]``.
    """
    code, lane_count = FunctionBuilder("pack", pointer_count=2, int_count=3), target.lane_count
    (matrix, panels), (depth, row_stride, column_count) = code.pointer_args, code.int_args
    panel_stride = depth * lane_count + get_panel_stride(target, 0)
    full_count = column_count // lane_count
    for k in code.emit_range(0, depth):
        source, destination = matrix + k * row_stride, panels + k * lane_count
        for panel in code.emit_range(0, full_count):
            (destination + panel * panel_stride).store_vector((source + panel * lane_count).load_vector(lane_count))
        with code.emit_if(column_count > full_count * lane_count):
            tail_destination, tail_source = destination + full_count * panel_stride, source + full_count * lane_count
            tail_destination.store_vector(tail_source.load_vector(lane_count, column_count - full_count * lane_count))
    return code.compile_function()
