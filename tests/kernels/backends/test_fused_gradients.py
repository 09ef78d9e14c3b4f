"""Backward with strided tensors, and with gradients that are absent or not required."""

import pytest
import torch

from tests.support.compare import (
    assert_close,
    assert_matches_reference,
    compute_random_loss,
    flatten_tensors,
    make_reference_layer,
    run_forward_backward,
)
from tests.support.cpu import poison_buffers
from tests.support.layers import INPUT_SIZE, make_call, make_layer

LOSSES = {
    "output_only": lambda output, *_: compute_random_loss(output),
    "h_n_only": lambda _, h_n, *__: compute_random_loss(h_n),
    "last_state_only": lambda *results: compute_random_loss(results[-1]),
    "sum": lambda *results: sum(map(torch.sum, results)),
    "last_step": lambda output, *_: compute_random_loss(output[-1]),
    "same_for_every_row": lambda output, *_: compute_random_loss(output.sum((0, 1))),
    "same_for_every_step": lambda output, *_: compute_random_loss(output.sum(0)),
    "same_for_every_sequence": lambda output, h_n, *_: compute_random_loss(output.sum(1), h_n.sum(1)),
    "same_for_every_unit": lambda output, h_n, *_: compute_random_loss(output.sum(2), h_n.sum(2)),
    "transposed": lambda *results: compute_random_loss(*(result.permute(2, 0, 1).contiguous() for result in results)),
    "part_of_a_wider_tensor": lambda *results: compute_random_loss(*(torch.cat([2 * t, t], dim=-1) for t in results)),
}
VIEWS = {
    "transposed": lambda tensor: tensor.permute(2, 1, 0).contiguous().permute(2, 1, 0),
    "every_other": lambda tensor: tensor.repeat_interleave(2, dim=-1)[..., ::2],
    "broadcast": lambda tensor: tensor[:, :1].expand_as(tensor),
    "unaligned": lambda tensor: torch.cat([torch.zeros(1), tensor.flatten()])[1:].view_as(tensor),
}

parametrize_state_counts = pytest.mark.parametrize("kind", ["trained", "lstm"])


@parametrize_state_counts
@pytest.mark.parametrize("padding", ["none", "mask"])
@pytest.mark.parametrize("loss", LOSSES.values(), ids=LOSSES)
def test_fused_backward_accepts_any_grad_output_layout(kind, padding, loss):
    layer = make_layer(kind, bidirectional=True)
    assert_matches_reference(layer, loss=loss, **make_call(layer, padding=padding))


@pytest.mark.parametrize("view", VIEWS.values(), ids=VIEWS)
def test_fused_layer_accepts_strided_input_state_and_weights(view):
    layer = make_layer("trained", bidirectional=True)
    for weight in layer.parameters():
        weight.data = view(weight.data.view(1, 1, -1) if weight.dim() == 1 else weight.data[None]).view_as(weight)
    assert_matches_reference(layer, **{name: view(tensor) for name, tensor in make_call(layer).items()})


def test_fused_layer_accepts_overlapping_windows():
    windows = torch.randn(20, INPUT_SIZE).unfold(0, 7, 2).transpose(1, 2)
    assert_matches_reference(make_layer(batch_first=True), windows)


@pytest.mark.parametrize("batch", [3, 150])
@pytest.mark.parametrize(
    "trainable_name",
    ["input", "hx[0]", "hx[1]", "weight_ih_l0", "weight_hh_l0_reverse", "bias_hh_l0", "candidate.beta"],
)
def test_fused_backward_computes_only_the_required_gradient(trainable_name, batch):
    layer = make_layer("lstm", candidate="nipuna", bidirectional=True)
    call = make_call(layer, batch=batch)
    expected = run_forward_backward(make_reference_layer(layer), **call)[f"{trainable_name}.grad"]
    tensors = {"input": call["x"], "hx[0]": call["hx"][0], "hx[1]": call["hx"][1], **dict(layer.named_parameters())}
    for name, tensor in tensors.items():
        tensor.requires_grad_(name == trainable_name)
    with poison_buffers():
        compute_random_loss(*flatten_tensors(layer(*call.values()))).backward()
    assert_close(tensors[trainable_name].grad, expected)
    assert [name for name, tensor in tensors.items() if tensor.grad is not None] == [trainable_name]


def test_fused_backward_accumulates_gradients_of_tied_weights():
    layer = make_layer(bidirectional=True)
    layer.weight_hh_l0_reverse, layer.bias_hh_l0 = layer.weight_hh_l0, layer.bias_ih_l0
    assert_matches_reference(layer, **make_call(layer))


@parametrize_state_counts
def test_fused_backward_allows_in_place_changes_to_results(kind):
    layer = make_layer(kind)
    assert_matches_reference(
        layer, loss=lambda *results: compute_random_loss(*(t.mul_(3) for t in results)), **make_call(layer)
    )


@parametrize_state_counts
def test_fused_backward_accumulates_over_calls_without_aliasing(kind):
    layer = make_layer(kind)
    call = make_call(layer)
    expected = run_forward_backward(make_reference_layer(layer), **call)
    for _ in range(3):
        compute_random_loss(*flatten_tensors(layer(*call.values()))).backward()
    for name, parameter in layer.named_parameters():
        assert_close(parameter.grad, 3 * expected[f"{name}.grad"], name=name)


@parametrize_state_counts
def test_fused_layer_carries_state_between_calls(kind):
    layer = make_layer(kind)
    call = make_call(layer, 12)
    expected, forward = run_forward_backward(make_reference_layer(layer), **call), layer.forward

    def run_in_chunks(x, hx):
        outputs = []
        for chunk in x.split([1, 5, 5, 1]):
            output, hx = forward(chunk, hx)
            outputs.append(output)
        return torch.cat(outputs), hx

    layer.forward = run_in_chunks
    assert_close(run_forward_backward(layer, **call), expected)
