"""Traces the torch module into an ONNX graph, so that no formula is duplicated."""

import copy
import io
import logging
import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, redirect_stderr
from functools import partial
from importlib.metadata import version
from typing import Any

import torch
from onnxscript import ir
from torch import Tensor, nn
from torch.export import Dim

from gatewise.deployment.fitted_model import FittedModel, InferenceModule
from gatewise.deployment.onnx_export.diagnosis import find_unexportable_activations
from gatewise.exceptions import ExportError

OPSET = 18
IR_VERSION = 8  # The oldest that has this opset. ONNX Runtime loads it from 1.14 on.

# The tracer treats a size of 1 as a constant, so the example must stay longer than that after any stride.
_EXAMPLE_SIZES = {"samples": 2, "time": 10_007}


def build_graph(model: FittedModel, stateful: bool, metadata: Mapping[str, str]) -> bytes:
    """Trace `model`, and return the bytes of an ONNX file with `metadata`.

    Raises:
        ExportError: If a custom activation cannot be exported.
        RuntimeError: If the export fails for any other reason. Its `__cause__` is the original exception.
    """
    module = InferenceModule(model)
    try:
        onnx_model = _trace_module(module, model, stateful)
    except Exception as error:  # A custom activation runs here, and may raise anything.
        reason = _summarize_error(error)
        if names := find_unexportable_activations(module, partial(_can_export, model=model, stateful=stateful)):
            raise ExportError(
                f"this model cannot be exported to ONNX because of the activation {' and '.join(names)}; write it with "
                f"element-wise torch functions that ONNX has, without side effects or branches on values ({reason})"
            ) from error
        raise RuntimeError(
            f"internal error in the ONNX export of gatewise {version('gatewise')} with torch {torch.__version__}; "
            f"please report it with the traceback ({reason})"
        ) from error
    return _serialize_model(onnx_model, metadata)


def _can_export(module: InferenceModule, model: FittedModel, stateful: bool) -> bool:
    try:
        _trace_module(module, model, stateful)
    except Exception:
        return False
    return True


def _trace_module(module: InferenceModule, model: FittedModel, stateful: bool) -> ir.Model:
    shapes, outputs = [model.input_shape], ["values" if model.classes is None else "probabilities"]
    if stateful:
        shapes.append(["samples", model.network.state_size])
        outputs.append("next_state")
    # Filter responses need thousands of times the memory of their input, so such a graph loops over the samples.
    if is_per_sample := model.network.exports_per_sample:
        del shapes[0][0]
    sizes = [[_EXAMPLE_SIZES[size] if isinstance(size, str) else size for size in shape] for shape in shapes]
    dtypes = (model.input_dtype, torch.float32)
    inputs = tuple(torch.empty(size, dtype=dtype) for size, dtype in zip(sizes, dtypes, strict=False))
    axes = [{axis: name for axis, name in enumerate(shape) if isinstance(name, str)} for shape in shapes]
    # Without gradients, the scan over time traces no backward pass.
    frozen = copy.deepcopy(_UnbatchedModule(module) if is_per_sample else module).requires_grad_(False)
    with _suppress_exporter_output(), torch.no_grad():
        dynamic = [dict.fromkeys(names, Dim.DYNAMIC) for names in axes]
        program = torch.export.export(frozen, inputs, dynamic_shapes=dynamic, strict=False)
        exported = torch.onnx.export(
            program, output_names=outputs, dynamic_shapes=axes, opset_version=OPSET, verbose=False
        )
    assert exported is not None
    if is_per_sample:
        exported.model.graph = _wrap_in_scan(exported.model.graph)
    return exported.model


class _UnbatchedModule(nn.Module):
    def __init__(self, module: InferenceModule) -> None:
        super().__init__()
        self.module = module

    def forward(self, x: Tensor) -> Any:
        return self.module(x[None])[0]


def _wrap_in_scan(body: ir.Graph) -> ir.Graph:
    """Build a graph that applies `body`, the graph of one sample, to each sample of a batch."""
    batched_values = []
    for value in (*body.inputs, *body.outputs):
        assert value.shape is not None
        batched_values.append(ir.Value(name=value.name, type=value.type, shape=ir.Shape(["samples", *value.shape])))
        value.name = f"one_{value.name}"
    scan = ir.node("Scan", batched_values[:1], {"body": body, "num_scan_inputs": 1}, outputs=batched_values[1:])
    return ir.Graph(
        batched_values[:1], batched_values[1:], nodes=[scan], opset_imports=dict(body.opset_imports), name="each_sample"
    )


def _serialize_model(model: ir.Model, metadata: Mapping[str, str]) -> bytes:
    # Torch attaches a stack trace with local paths to every node. IR version 8 has no node metadata.
    ir.passes.common.RemoveUnusedNodesPass()(model)
    for graph in model.graphs():
        values = [*graph.inputs, *graph.initializers.values(), *(value for node in graph for value in node.outputs)]
        for part in (graph, *graph, *values):
            part.metadata_props.clear()
            part.doc_string = None
    model.ir_version = IR_VERSION
    model.producer_name, model.producer_version = "gatewise", version("gatewise")
    model.metadata_props.update(metadata)
    content: bytes = ir.to_proto(model).SerializeToString()
    return content


def _summarize_error(error: BaseException) -> str:
    """Return the type and the first line of the root cause of `error`."""
    while error.__cause__ is not None:
        error = error.__cause__
    first_line = str(error).strip().partition("\n")[0]
    return f"{type(error).__name__}: {first_line}"


@contextmanager
def _suppress_exporter_output() -> Iterator[None]:
    """Suppress the exporter's messages about torch internals, in logs, warnings and standard error."""
    previous_level = logging.root.manager.disable
    logging.disable(logging.ERROR)
    try:
        with warnings.catch_warnings(action="ignore"), redirect_stderr(io.StringIO()):
            yield
    finally:
        logging.disable(previous_level)
