"""`torch.export` gives a program for any number of steps, which runs without gatewise."""

import io

import pytest
import torch
from torch.export import Dim

import gatewise as gw
from tests.support.compare import assert_close, flatten_tensors
from tests.support.layers import HIDDEN_SIZE, INPUT_SIZE, make_input, make_layer

# Torch's exporter uses deprecated parts of torch. It hides the second warning itself, unless warnings are errors.
pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning:torch", "ignore:The .grad attribute of a Tensor")

CASES = {
    "trained_beta": ("trained", {"batch_first": True}),
    "lstm": ("lstm", {"bidirectional": True}),
    "stacked": ("mop", {"num_layers": 2, "dropout": 0.5, "recurrent_dropout": 0.5}),
}


def export_and_reload(module, *args, **kwargs):
    """Export `module`, save and load the program, and return it as a module."""
    program = torch.export.export(module.eval(), *args, **kwargs)
    assert "ops.gatewise" not in str(program)
    torch.export.save(program, file := io.BytesIO())
    return torch.export.load(io.BytesIO(file.getvalue())).module()


@pytest.mark.parametrize(("kind", "options"), CASES.values(), ids=CASES)
def test_export_supports_dynamic_steps_and_batch(kind, options):
    layer = make_layer(kind, **options)
    program = export_and_reload(layer, (make_input(layer),), dynamic_shapes=({0: Dim("first"), 1: Dim("second")},))
    for steps, batch in [(2, 9), (30, 2), (1, 1)]:
        x = make_input(layer, steps, batch)
        assert_close(flatten_tensors(program(x)), flatten_tensors(layer(x)))


def test_export_takes_lengths_as_input():
    layer = make_layer()
    shapes = {"input": {0: Dim("steps")}, "lengths": None}
    program = export_and_reload(
        layer, (make_input(layer),), {"lengths": torch.tensor([7, 2, 4])}, dynamic_shapes=shapes
    )
    x, lengths = make_input(layer, 11), torch.tensor([0, 11, 9])
    assert_close(program(x, lengths=lengths), layer(x, lengths=lengths))


def test_export_supports_cell_and_activation():
    model = torch.nn.Sequential(gw.nn.GRUCell(INPUT_SIZE, HIDDEN_SIZE), gw.nn.NIPUNA(num_parameters=HIDDEN_SIZE))
    program = export_and_reload(model, (torch.randn(6000, INPUT_SIZE),), dynamic_shapes=({0: Dim("batch")},))
    x = torch.randn(4, INPUT_SIZE)
    assert_close(program(x), model(x))


def test_exported_program_propagates_gradients():
    layer = make_layer(backend="auto")
    x = make_input(layer).requires_grad_()
    program = torch.export.export(layer, (x,)).module()
    actual, expected = (torch.autograd.grad(model(x)[0].square().sum(), x)[0] for model in (program, layer))
    torch.testing.assert_close(actual, expected)
