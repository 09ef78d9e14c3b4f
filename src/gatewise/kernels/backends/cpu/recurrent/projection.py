"""Emits the products with a range of gates of a weight matrix, and with its transpose in the backward pass.

A product that runs once per step takes the `step` index, whose parity alternates the traversal order of the weights.
A product that runs once per chunk takes None.
"""

from collections.abc import Iterator

from gatewise.kernels.backends.cpu.linalg.dot_products import DotProductSpec, compile_dot_products
from gatewise.kernels.backends.cpu.linalg.matmul import MatmulSpec, compile_matmul
from gatewise.kernels.backends.cpu.linalg.packing import compile_pack, compile_transposed_pack, get_panel_stride
from gatewise.kernels.backends.cpu.llvm.values import FloatPointer, IntValue
from gatewise.kernels.backends.cpu.recurrent.scratch import MatrixView
from gatewise.kernels.backends.cpu.recurrent.time_loop import CpuLoopEmitter


class _WeightProduct:
    """A product with the weight matrix `name`, over a reduction axis of `depth`, with `column_count` result columns."""

    depth: int
    column_count: int

    def __init__(self, emitter: CpuLoopEmitter, name: str, gates: range) -> None:
        self.code, self.config, self.target, self.gates = emitter.code, emitter.config, emitter.config.target, gates
        self.weight_width = self.config.input_size if name == "input_weights" else self.config.hidden_size

    def _allocate_panels(self, emitter: CpuLoopEmitter, name: str) -> FloatPointer:
        panel_count = self.column_count // self.target.lane_count
        return emitter.get_buffer((name, self.gates), panel_count * get_panel_stride(self.target, self.depth))

    def _emit_matmul(
        self,
        left: MatrixView,
        right: FloatPointer,
        out: MatrixView,
        row_count: IntValue,
        step: IntValue | None,
        unpacked_width: IntValue | None = None,
    ) -> None:
        """`right` points to panels or, if `unpacked_width` is given, to that many valid columns of the weights."""
        lane_count, is_packed = self.target.lane_count, unpacked_width is None
        spec = MatmulSpec(
            self.target,
            self.column_count // lane_count,
            left_row_stride=left.stride,
            left_depth_stride=1,
            right_depth_stride=lane_count if is_packed else self.weight_width,
            right_vector_stride=get_panel_stride(self.target, self.depth) if is_packed else lane_count,
            out_row_stride=out.stride,
            depth=self.depth,
            pads_rows=step is None and is_packed,
            masks_columns=not is_packed and self.weight_width != self.column_count * self.config.shard_count,
            gathers_rows=left.row_indices is not None,
        )
        sizes = row_count, 0 if step is None else step % 2, unpacked_width or self.column_count
        self.code.emit_call(compile_matmul(spec), left.start, right, out.start, *sizes, left.row_indices_address)


class ForwardProjection(_WeightProduct):
    """Computes ``left @ weights.T`` for the shard's rows of the weights, and stores up to `max_rows` result rows.

    A span is a contiguous range of weight rows. Without sharding all gates form one span, so only the last vector has
    unused lanes. A shard has one span per gate. The constructor emits the packing, if `is_packed` is set.
    """

    def __init__(self, emitter: CpuLoopEmitter, name: str, gates: range, max_rows: int, is_packed: bool) -> None:
        super().__init__(emitter, name, gates)
        self.depth, hidden_size = self.weight_width, self.config.hidden_size
        if self.config.shard_count == 1:
            self.span_count, self.span_size = 1, self.code.make_int(len(gates) * hidden_size)
            self.span_stride, self.gate_stride = self.target.pad_to_vectors(len(gates) * hidden_size), hidden_size
        else:
            self.span_count, self.span_size = len(gates), emitter.valid_width
            self.span_stride = self.gate_stride = emitter.shard_width
        self.column_count = self.span_count * self.span_stride
        weights = emitter.load_weight_address(name).as_pointer()
        self.weights = weights + (gates.start * hidden_size + emitter.shard_start) * self.depth
        # Stages load whole vectors, so they can read up to one vector past the last gate.
        self.results = emitter.get_matrix((name, gates, "results"), max_rows, self.column_count + emitter.lane_count)
        self.panels = self._allocate_panels(emitter, name) if is_packed else None
        if self.panels is not None:
            self._emit_pack(self.panels)

    def locate_result(self, row: IntValue, gate: int) -> FloatPointer:
        return self.results.get_pointer(row, (gate - self.gates.start) * self.gate_stride)

    def _iterate_spans(self, is_reversed: IntValue) -> Iterator[tuple[FloatPointer, IntValue]]:
        """Emit a loop over the spans, and yield the weights and the first result column of each."""
        for index in self.code.emit_range(0, self.span_count):
            span = is_reversed.is_nonzero().select_int(self.span_count - 1 - index, index)
            yield self.weights + span * (self.config.hidden_size * self.depth), span * self.span_stride

    def _emit_pack(self, panels: FloatPointer) -> None:
        code, target, depth = self.code, self.target, self.depth
        for weights, first_column in self._iterate_spans(code.make_int(0)):
            for row in code.emit_range(0, self.span_size, target.lane_count):
                panel = panels + (first_column + row) // target.lane_count * get_panel_stride(target, depth)
                args = weights + row * depth, panel, self.span_size - row, depth
                code.emit_call(compile_transposed_pack(target), *args)

    def emit_product(self, left: MatrixView, row_count: IntValue, step: IntValue | None = None) -> None:
        if self.panels is not None:
            self._emit_matmul(left, self.panels, self.results, row_count, step)
            return
        spec = DotProductSpec(self.target, self.depth, left.stride, self.results.stride, left.row_indices is not None)
        is_reversed = self.code.make_int(0) if step is None else step % 2
        for weights, first_column in self._iterate_spans(is_reversed):
            args = left.start, weights, self.results.get_pointer(0, first_column), row_count, self.span_size
            self.code.emit_call(compile_dot_products(spec), *args, is_reversed, left.row_indices_address)


class BackwardProjection(_WeightProduct):
    """Computes ``gradients @ weights`` for the shard's `valid_width` columns of the weights, from `first_column` on.

    The constructor emits the packing, if `is_packed` is set.
    """

    def __init__(self, emitter: CpuLoopEmitter, name: str, gates: range, is_packed: bool) -> None:
        super().__init__(emitter, name, gates)
        width, hidden_size, self.is_packed = self.weight_width, self.config.hidden_size, is_packed
        self.depth, self.column_count = len(gates) * hidden_size, self.config.get_shard_width(width)
        self.first_column = emitter.shard_index * self.column_count
        self.valid_width = (width - self.first_column).clamp_max(self.column_count).clamp_min(0)
        weights = emitter.load_weight_address(name).as_pointer()
        self.weights = weights + (self.first_column + gates.start * hidden_size * width)
        if is_packed:
            panels = self._allocate_panels(emitter, name)
            self.code.emit_call(compile_pack(self.target), self.weights, panels, self.depth, width, self.valid_width)
            self.weights = panels

    def emit_product(
        self, gradients: MatrixView, out: MatrixView, row_count: IntValue, step: IntValue | None = None
    ) -> None:
        left = gradients.get_submatrix(0, self.gates.start * self.config.hidden_size)
        self._emit_matmul(left, self.weights, out, row_count, step, None if self.is_packed else self.valid_width)
