"""Matrix products on unpacked weights in torch's layout, for calls with too few rows to amortize packing.

The vectors run along the reduction axis, so each result ends with a horizontal sum.
"""

from dataclasses import dataclass
from functools import cache, lru_cache

from gatewise.kernels.backends.cpu.llvm.builder import FunctionBuilder, NativeFunction
from gatewise.kernels.backends.cpu.llvm.target import VectorTarget
from gatewise.kernels.backends.cpu.llvm.values import FloatVector, IntLike, IntValue

# The number of results that are reduced and stored together. It is the lane count of the narrowest target.
_GROUP_SIZE = 4
_PANEL_WIDTH = 2 * _GROUP_SIZE


@dataclass(frozen=True)
class DotProductSpec:
    """Specifies ``out[row, column] = sum(left[row, k] * weights[column, k] for k in range(depth))``.

    The compiled function takes ``(left, weights, out, row_count, column_count, is_reversed, row_indices)``, with the
    meanings in `MatmulSpec`. It writes `out` up to the next multiple of four columns. Strides are in floats.
    """

    target: VectorTarget
    depth: int
    left_row_stride: int
    out_row_stride: int
    gathers_rows: bool


@lru_cache(256)
def compile_dot_products(spec: DotProductSpec) -> NativeFunction:
    code = FunctionBuilder("dot_products", pointer_count=3, int_count=4)
    row_count, column_count, is_reversed, _ = code.int_args
    height, panel_count = spec.target.register_count // 8, (column_count + (_PANEL_WIDTH - 1)) // _PANEL_WIDTH
    for panel in code.emit_range(0, panel_count):
        first_column = is_reversed.is_nonzero().select_int(panel_count - 1 - panel, panel) * _PANEL_WIDTH
        tiled_row_count = row_count // height * height
        for column in code.emit_range(first_column, (first_column + _PANEL_WIDTH).clamp_max(column_count), _GROUP_SIZE):
            for row in code.emit_range(0, tiled_row_count, height):
                _emit_tile(code, spec, row, column, height, _GROUP_SIZE)
        for row in code.emit_range(tiled_row_count, row_count):
            _emit_tile(code, spec, row, first_column, 1, _PANEL_WIDTH)
    return code.compile_function()


def _emit_tile(
    code: FunctionBuilder, spec: DotProductSpec, first_row: IntValue, first_column: IntValue, height: int, width: int
) -> None:
    (left, weights, out), (_, column_count, _, row_indices) = code.pointer_args, code.int_args
    lane_count = spec.target.lane_count
    indices = [row_indices.as_int_array()[first_row + i] if spec.gathers_rows else first_row + i for i in range(height)]
    rows = [left + index * spec.left_row_stride for index in indices]
    columns = [weights + (first_column + column).clamp_max(column_count - 1) * spec.depth for column in range(width)]

    def emit_step(k: IntLike, sums: list[FloatVector], valid_count: IntValue | None = None) -> list[FloatVector]:
        load = cache(lambda pointer: (pointer + k).load_vector(lane_count, valid_count))
        return [load(rows[i // width]).multiply_add(load(columns[i % width]), total) for i, total in enumerate(sums)]

    vector_count, tail_size = divmod(spec.depth, lane_count)
    zeros = [code.make_zeros(lane_count)] * (height * width)
    sums = code.emit_fold(vector_count, zeros, lambda vector, sums: emit_step(vector * lane_count, sums))
    if tail_size:
        sums = emit_step(vector_count * lane_count, sums, code.make_int(tail_size))
    for start in range(0, height * width, _GROUP_SIZE):
        row, column = divmod(start, width)
        with code.emit_if(first_column + column < column_count):
            destination = out + ((first_row + row) * spec.out_row_stride + first_column + column)
            destination.store_vector(_sum_lanes(sums[start : start + _GROUP_SIZE]))


def _sum_lanes(vectors: list[FloatVector]) -> FloatVector:
    """Return the horizontal sums of four vectors. Shuffles across 128-bit boundaries are slower, so they come last."""

    def add_pairs(a: FloatVector, b: FloatVector) -> FloatVector:
        offsets = (0, 2, a.lane_count, a.lane_count + 2)
        even_lanes = [start + offset for start in range(0, a.lane_count, _GROUP_SIZE) for offset in offsets]
        return a.shuffle_lanes(b, even_lanes) + a.shuffle_lanes(b, [lane + 1 for lane in even_lanes])

    total = add_pairs(add_pairs(vectors[0], vectors[1]), add_pairs(vectors[2], vectors[3]))
    while total.lane_count > _GROUP_SIZE:
        half = total.lane_count // 2
        total = total.shuffle_lanes(total, range(half)) + total.shuffle_lanes(total, range(half, 2 * half))
    return total
