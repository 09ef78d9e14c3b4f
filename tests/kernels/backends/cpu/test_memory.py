"""The size and lifetime of the memory that the CPU back end retains."""

import gc
import weakref

import pytest
import torch

import gatewise as gw
from tests.support.compare import assert_close, assert_equal, make_reference_layer, run_forward_backward
from tests.support.cpu import record_saved_buffers
from tests.support.layers import HIDDEN_SIZE, make_input, make_layer


def measure_saved_bytes(layer, x):
    """Return the output, and the bytes saved for backward other than the input and the weights."""
    sizes = {}

    def record_size(tensor):
        sizes[tensor.untyped_storage().data_ptr()] = tensor.untyped_storage().nbytes()
        return tensor

    with torch.autograd.graph.saved_tensors_hooks(record_size, lambda tensor: tensor):
        output, _ = layer(x)
    for tensor in (x, *layer.parameters()):
        sizes.pop(tensor.data_ptr(), None)
    return output, sum(sizes.values())


@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode, torch.enable_grad])
def test_inference_saves_nothing_for_backward(mode):
    layer = make_layer().requires_grad_(mode is not torch.enable_grad)
    with mode(), record_saved_buffers() as buffers:
        output, saved = measure_saved_bytes(layer, make_input(layer))
    assert (output.grad_fn, saved, buffers.call_count) == (None, 0, 0)


@pytest.mark.parametrize("kind", ["gru", "sst"])
def test_training_saves_no_more_than_torch_and_scales_linearly(kind):
    layer = make_layer(kind, 9, 64)
    x = make_input(layer, 50, 8)
    _, saved = measure_saved_bytes(layer, x)
    assert 0 < saved <= measure_saved_bytes(torch.nn.GRU(9, 64), x)[1]
    assert measure_saved_bytes(layer, x.repeat(4, 1, 1))[1] <= 4 * saved


def test_call_retains_no_tensor_after_results_are_freed():
    layer = make_layer("trained")
    for _ in range(2):
        layer(make_input(layer))
    gc.collect()
    gc.disable()
    try:
        x = make_input(layer).requires_grad_()
        output, _ = layer(x)
        references = [weakref.ref(item) for item in (x, output, layer, layer.weight_hh_l0, layer.candidate.beta)]
        del x, output, layer, _
        assert [reference() for reference in references] == [None] * len(references)
    finally:
        gc.enable()


def test_pending_backward_passes_use_separate_saved_buffers():
    """The saved values are large enough to be allocated from the pool."""
    layer = make_layer()
    inputs = [make_input(layer, 60, 50).requires_grad_() for _ in range(3)]

    def compute_gradient(x, output):
        return torch.autograd.grad(output.square().sum(), x, retain_graph=True)[0]

    expected = [compute_gradient(x, layer(x)[0]) for x in inputs]
    outputs = [layer(x)[0] for x in inputs]
    for _ in range(2):
        assert_equal(list(map(compute_gradient, inputs, outputs)), expected)
        run_forward_backward(layer, make_input(layer, 60, 50))


def test_layer_handles_100k_steps():
    layer = make_layer()
    x = make_input(layer, 100_000, 1)

    def compute_tail_loss(output, _):
        return output[-20:].sum()

    actual, expected = (
        run_forward_backward(layer, x, loss=compute_tail_loss),
        run_forward_backward(make_reference_layer(layer), x[-400:], loss=compute_tail_loss),
    )
    assert actual["results"][0].shape == (100_000, 1, HIDDEN_SIZE)
    # The cell is contractive, so the final state depends only on the last few hundred steps.
    assert_close(actual["results"][1], expected["results"][1])
    assert_close(actual["weight_hh_l0.grad"], expected["weight_hh_l0.grad"])


def test_changing_activation_constant_does_not_leak_compiled_code():
    def count_execution_engines():
        gc.collect()
        return sum(type(item).__name__ == "ExecutionEngine" for item in gc.get_objects())

    layer, x = gw.nn.GRU(1, 2, candidate=torch.nn.LeakyReLU(), backend="fused"), torch.ones(1, 1, 1)
    initial_count = count_execution_engines()
    with torch.no_grad():
        for step in range(70):
            layer.candidate.negative_slope = 0.01 * (step + 1)
            layer(x)
    assert count_execution_engines() - initial_count < 50
