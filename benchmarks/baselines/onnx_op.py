"""ONNX Runtime's GRU or LSTM op, whose gates are sigmoids. Inference only."""

from collections.abc import Sequence

import onnxruntime
import torch
from onnx import TensorProto, helper, numpy_helper

from benchmarks.cells import GRU, LSTM, RESET_BEFORE_GRU, CellSpec
from benchmarks.workload import BenchmarkRunner, Workload

# The torch index of each gate, in ONNX order.
_GATE_ORDER = {"GRU": (1, 0, 2), "LSTM": (0, 3, 1, 2)}
_ATTRIBUTES = {GRU: {"linear_before_reset": 1}, RESET_BEFORE_GRU: {"linear_before_reset": 0}, LSTM: {}}


def make_runners(workload: Workload) -> list[BenchmarkRunner]:
    if workload.mode == "training":
        return []
    # The op cannot compute the other cells, so both GRU variants are timed as substitutes.
    cells = [workload.cell] if workload.cell in _ATTRIBUTES else [GRU, RESET_BEFORE_GRU]
    return [
        _make_runner(workload, cell, thread_count)
        for cell in cells
        for thread_count in sorted({1, torch.get_num_threads()})
    ]


def _make_runner(workload: Workload, cell: CellSpec, thread_count: int) -> BenchmarkRunner:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = thread_count
    session = onnxruntime.InferenceSession(_build_model(workload, cell), options, providers=["CPUExecutionProvider"])
    # I/O binding saves a quarter of the time of a small call.
    binding = session.io_binding()
    binding.bind_cpu_input("input", workload.input.numpy())
    binding.bind_output("output")

    def run_session() -> Sequence[onnxruntime.IOBinding]:
        session.run_with_iobinding(binding)
        return (binding,)

    setting = " ".join(f"{name}={value}" for name, value in {"threads": thread_count, **_ATTRIBUTES[cell]}.items())
    return BenchmarkRunner(
        "onnxruntime", cell, run_session, setting, lambda _: [binding.copy_outputs_to_cpu()[0].squeeze(1)]
    )


def _build_model(workload: Workload, cell: CellSpec) -> bytes:
    input_weight, hidden_weight, *biases = (
        torch.cat([weight.chunk(cell.gate_count)[gate] for gate in _GATE_ORDER[cell.layer_name]])
        for weight in workload.weights
    )
    # As constants of the graph, the weights are packed once, when the session starts.
    constants = {"input_weight": input_weight, "hidden_weight": hidden_weight, "bias": torch.cat(biases)}
    node = helper.make_node(
        cell.layer_name, ["input", *constants], ["output"], hidden_size=workload.shape.hidden_size, **_ATTRIBUTES[cell]
    )
    graph = helper.make_graph(
        [node],
        cell.layer_name,
        [helper.make_tensor_value_info("input", TensorProto.FLOAT, workload.input.shape)],
        [helper.make_tensor_value_info("output", TensorProto.FLOAT, None)],
        [numpy_helper.from_array(value[None].numpy(), name) for name, value in constants.items()],
    )
    return helper.make_model(graph, ir_version=9, opset_imports=[helper.make_opsetid("", 17)]).SerializeToString()
