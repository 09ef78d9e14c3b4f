"""The tracer of `torch.onnx.export(dynamo=False)`, and torch.fx."""

import io

import pytest
import torch
from onnxruntime import InferenceSession
from torch import fx, nn
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence
from torch.testing import assert_close

import gatewise as gw


class PaddedOutput(nn.Module):
    def __init__(self, layer):
        super().__init__()
        self.layer = layer

    def forward(self, x, lengths=None):
        if lengths is None:
            return self.layer(x)[0]
        return pad_packed_sequence(self.layer(pack_padded_sequence(x, lengths, enforce_sorted=False))[0])[0]


def run_traced_onnx_graph(model, example_inputs, inputs):
    """Export `model` with the tracing exporter, and return the graph's first output for `inputs`."""
    axes = dict(list({"x": {0: "steps", 1: "batch"}, "lengths": {0: "batch"}}.items())[: len(inputs)])
    torch.onnx.export(model, example_inputs, file := io.BytesIO(), input_names=[*axes], dynamic_axes=axes, dynamo=False)
    feed = {name: tensor.numpy() for name, tensor in zip(axes, inputs, strict=True)}
    return torch.from_numpy(InferenceSession(file.getvalue()).run(None, feed)[0])


ignore_tracer_warnings = pytest.mark.filterwarnings(
    "ignore::torch.jit.TracerWarning",
    "ignore::DeprecationWarning",
    "ignore:Exporting a model to ONNX with a batch",
)


@ignore_tracer_warnings
@pytest.mark.parametrize("kind", [gw.nn.GRU, gw.nn.LSTM])
@pytest.mark.parametrize("packed", [False, True])
def test_traced_native_cell_accepts_other_sizes(kind, packed):
    model = PaddedOutput(kind(3, 8))
    example_inputs = (torch.randn(6, 4, 3), torch.tensor([6, 2, 1, 4]))[: 1 + packed]
    inputs = (torch.randn(9, 2, 3), torch.tensor([3, 9]))[: 1 + packed]
    assert_close(run_traced_onnx_graph(model, example_inputs, inputs), model(*inputs))


@ignore_tracer_warnings
def test_traced_custom_cell_depends_on_its_input():
    model, example, x = PaddedOutput(gw.nn.SSTGRU(3, 8)), torch.randn(6, 4, 3), torch.randn(6, 4, 3)
    expected = model(x)
    assert_close(run_traced_onnx_graph(model, (example,), (x,)), expected)


@pytest.mark.parametrize(("kind", "shape"), [(gw.nn.SSTGRU, (6, 4, 3)), (gw.nn.GRUCell, (4, 3))])
def test_fx_keeps_a_layer_as_one_node(kind, shape):
    model, x = nn.Sequential(kind(3, 8)), torch.randn(shape)
    traced = fx.symbolic_trace(model)
    assert [node.op for node in traced.graph.nodes] == ["placeholder", "call_module", "output"]
    assert_close(traced(x), model(x))
