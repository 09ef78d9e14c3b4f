"""Mutating a layer's arguments or results after the call must not corrupt the gradients."""

import pytest
import torch
from torch import nn
from torch.testing import assert_close

import gatewise as gw


@pytest.mark.parametrize("name", ["mask", "lengths"])
def test_double_backward_uses_padding_from_forward(name):
    layer, x = gw.nn.GRU(3, 8, backend="fused"), torch.randn(6, 4, 3, requires_grad=True)
    padding = torch.ones(6, 4, dtype=torch.bool) if name == "mask" else torch.full((4,), 6)
    (expected,) = torch.autograd.grad(layer(x)[0].sum(), x)
    loss = layer(x, **{name: padding})[0].sum()
    padding.zero_()
    assert_close(torch.autograd.grad(loss, x, create_graph=True)[0], expected)


def test_double_backward_rejects_modified_activation():
    layer, x = gw.nn.GRU(3, 8, candidate=nn.LeakyReLU(0.1)), torch.randn(6, 4, 3, requires_grad=True)
    loss = layer(x)[0].sum()
    layer.candidate.negative_slope = 0.9
    with pytest.raises(RuntimeError, match="changed since the forward pass"):
        torch.autograd.grad(loss, x, create_graph=True)


@pytest.mark.parametrize("kind", [gw.nn.GRUCell, gw.nn.LSTMCell])
@pytest.mark.parametrize("shape", [(3,), (4, 3)])
def test_cell_state_can_be_detached_in_place(kind, shape):
    cell, state = kind(3, 8), None
    for _ in range(3):
        state = cell(torch.randn(shape), state)
        for tensor in state if isinstance(state, tuple) else [state]:
            assert tensor.requires_grad
            assert not tensor.detach_().requires_grad
