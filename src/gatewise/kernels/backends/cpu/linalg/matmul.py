"""Register-tiled matrix multiplication: one generator for the projections, their transposes and weight gradients."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, lru_cache

from gatewise.kernels.backends.common import ceil_div
from gatewise.kernels.backends.cpu.llvm.builder import FunctionBuilder, NativeFunction
from gatewise.kernels.backends.cpu.llvm.target import VectorTarget
from gatewise.kernels.backends.cpu.llvm.values import FloatPointer, FloatVector, IntLike, IntValue

# Two FMA ports with a latency of four cycles need this many independent accumulators to stay saturated.
_MIN_ACCUMULATORS = 8
_MAX_TILE_WIDTH = 12


@dataclass(frozen=True)
class MatmulSpec:
    """Specifies ``out[row, column] = sum(left[row, k] * right[k, column] for k in range(depth))``.

    The compiled function takes ``(left, right, out, dynamic_size, mode, column_count, row_indices)``. Exactly one of
    `row_count` and `depth` is a compile-time constant, and `dynamic_size` is the other. Strides are in floats.

    - Constant `depth`: ``mode=1`` traverses the columns of `right` in reverse. A caller that alternates `mode` starts
      each product with the columns that are still in cache.
    - Constant `row_count`: ``mode=1`` accumulates into `out`.

    Attributes:
        vector_count: The number of columns, in vectors.
        right_vector_stride: The distance between two adjacent vectors of a row of `right`.
        pads_rows: Whether to round the row count up to whole tiles, which compiles faster. `left` and `out` must be
            allocated for the extra rows.
        masks_columns: Whether a matrix ends at `column_count`, before the last vector does. That matrix is `out` if
            `row_count` is constant, and `right` if `depth` is.
        gathers_rows: Whether row ``i`` is read from ``left[row_indices[i]]``.
    """

    target: VectorTarget
    vector_count: int
    left_row_stride: int
    left_depth_stride: int
    right_depth_stride: int
    right_vector_stride: int
    out_row_stride: int
    row_count: int | None = None
    depth: int | None = None
    pads_rows: bool = False
    masks_columns: bool = False
    gathers_rows: bool = False


@lru_cache(512)
def compile_matmul(spec: MatmulSpec) -> NativeFunction:
    return _MatmulEmitter(spec).compile_function()


class _MatmulEmitter:
    """A tile is `height` rows by `width` vectors of accumulators. A band is a row range with tiles of one height."""

    def __init__(self, spec: MatmulSpec) -> None:
        self.spec, self.lane_count = spec, spec.target.lane_count
        self.code = FunctionBuilder("matmul", pointer_count=3, int_count=4)
        self.dynamic_size, self.mode, self.column_count, self.row_indices = self.code.int_args

    def compile_function(self) -> NativeFunction:
        max_height, row_count = self.spec.target.tile_height, self.spec.row_count
        if row_count is not None:
            tile_count, remainder = divmod(row_count, max_height)
            if tile_count:
                self._emit_band(0, tile_count, max_height)
            if remainder:
                self._emit_band(row_count - remainder, 1, remainder)
        elif self.spec.pads_rows:
            self._emit_band(0, (self.dynamic_size + (max_height - 1)) // max_height, max_height)
        else:
            self._emit_dynamic_bands()
        return self.code.compile_function()

    def _emit_dynamic_bands(self) -> None:
        """Each band reads all of `right`, so one of 1 or 2 rows is load-bound: 9 rows split as 6 + 3, not 8 + 1."""
        code, max_height = self.code, self.spec.target.tile_height
        tile_count, remainder = self.dynamic_size // max_height, self.dynamic_size % max_height
        if max_height > 6:
            has_short_remainder = remainder.is_nonzero() & (remainder < 3)
            tile_count = has_short_remainder.select_int((tile_count - 1).clamp_min(0), tile_count)
        with code.emit_if(tile_count.is_nonzero()):
            self._emit_band(0, tile_count, max_height)
        next_row = code.make_variable(tile_count * max_height)
        for height in range(min(max_height - 1, 6), 0, -1):
            remainder = self.dynamic_size - next_row.value - height
            with code.emit_if(remainder.is_equal(0) | (remainder >= (3 if height > 4 else 1))):
                self._emit_band(next_row.value, 1, height)
                next_row.value += height

    def _choose_tile_width(self, height: int) -> int:
        """Return the largest width that fits in the registers, reduced so that the tiles have similar widths."""
        vector_count, register_count = self.spec.vector_count, self.spec.target.register_count
        # Besides the accumulators, registers hold all of the shorter operand and one vector of the other.
        max_width = max(w for w in range(1, _MAX_TILE_WIDTH + 1) if height * w + min(height, w) + 1 <= register_count)
        return ceil_div(vector_count, ceil_div(vector_count, max_width))

    def _emit_band(self, first_row: IntLike, tile_count: IntLike, height: int) -> None:
        code, width = self.code, self._choose_tile_width(height)
        full_count, tail_width = divmod(self.spec.vector_count, width)

        def emit_tile_column(first_vector: IntLike, width: int) -> None:
            for tile in code.emit_range(0, tile_count):
                self._emit_tile(tile * height + first_row, first_vector, height, width)

        last_column = full_count if tail_width else full_count - 1
        for column in code.emit_range(0, last_column + 1):
            if self.spec.row_count is None:
                column = self.mode.is_nonzero().select_int(last_column - column, column)
            with code.emit_if(column < full_count):
                emit_tile_column(column * width, width)
            if tail_width:
                with code.emit_if(column.is_equal(full_count)):
                    emit_tile_column(full_count * width, tail_width)

    def _emit_tile(self, first_row: IntValue, first_vector: IntLike, height: int, width: int) -> None:
        code, spec, lane_count = self.code, self.spec, self.lane_count
        left, right, out = code.pointer_args
        indices = [first_row + row for row in range(height)]
        if spec.gathers_rows:
            indices = [self.row_indices.as_int_array()[index.clamp_max(self.dynamic_size - 1)] for index in indices]
        left_rows = [left + index * spec.left_row_stride for index in indices]
        right += first_vector * spec.right_vector_stride
        out += first_row * spec.out_row_stride + first_vector * lane_count
        pointers = [out + (row * spec.out_row_stride + v * lane_count) for row in range(height) for v in range(width)]
        if spec.row_count is not None:
            # A large weight gradient is not in cache. The prefetch overlaps with the computation of the tile.
            for pointer in pointers:
                pointer.emit_prefetch(for_write=True)
        valid_counts = [
            self.column_count - (first_vector + v) * lane_count if spec.masks_columns else None for v in range(width)
        ]
        if spec.row_count is None:
            for pointer, value in zip(pointers, self._emit_sums(left_rows, right, valid_counts), strict=True):
                pointer.store_vector(value)
            return
        sums = self._emit_sums(left_rows, right, [None] * width)
        with code.emit_if_else(self.mode.is_nonzero()) as branches:
            writers = FloatPointer.accumulate_vector, FloatPointer.store_vector
            for branch, write in zip(branches, writers, strict=True):
                with branch:
                    for pointer, value, valid_count in zip(pointers, sums, valid_counts * height, strict=True):
                        write(pointer, value, valid_count)

    def _emit_sums(
        self, left_rows: list[FloatPointer], right: FloatPointer, valid_counts: Sequence[IntValue | None]
    ) -> list[FloatVector]:
        """Emit the reduction loop of one tile, and return its accumulators in row-major order."""
        code, spec, lane_count = self.code, self.spec, self.lane_count
        height, width = len(left_rows), len(valid_counts)
        size = height * width

        def emit_step(k: IntLike, sums: list[FloatVector]) -> list[FloatVector]:
            row = right + k * spec.right_depth_stride
            load_right = cache(lambda v: (row + v * spec.right_vector_stride).load_vector(lane_count, valid_counts[v]))
            load_left = cache(lambda i: (left_rows[i] + k * spec.left_depth_stride).load_broadcast(lane_count))
            # Each operand is loaded at its first use, in the order that minimizes register pressure.
            order = sorted(range(size), key=lambda i: i // width if width <= height else i % width)
            updated = {i: load_left(i // width).multiply_add(load_right(i % width), sums[i]) for i in order}
            return [updated[i] for i in range(size)]

        if spec.depth is None:
            return code.emit_fold(self.dynamic_size, [code.make_zeros(lane_count)] * size, emit_step)

        # A small tile unrolls the loop over several sets of accumulators, to hide the FMA latency.
        unroll = min(ceil_div(_MIN_ACCUMULATORS, size), spec.depth)

        def split_sets(sums: list[FloatVector]) -> list[list[FloatVector]]:
            return [sums[index * size : (index + 1) * size] for index in range(unroll)]

        def emit_unrolled(index: IntValue, sums: list[FloatVector]) -> list[FloatVector]:
            return [value for k, part in enumerate(split_sets(sums)) for value in emit_step(index * unroll + k, part)]

        zeros = [code.make_zeros(lane_count)] * (size * unroll)
        partials = split_sets(code.emit_fold(spec.depth // unroll, zeros, emit_unrolled))
        for index in range(spec.depth % unroll):
            partials[index] = emit_step(spec.depth - 1 - index, partials[index])
        while len(partials) > 1:
            partials.append([a + b for a, b in zip(partials.pop(0), partials.pop(0), strict=True)])
        return partials[0]
