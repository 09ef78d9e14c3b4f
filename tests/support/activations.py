"""Examples of user-defined activations."""

import torch
from torch import nn


class Spike(torch.autograd.Function):
    """A step function with a surrogate gradient, whose `width` is a class attribute."""

    width = 1.0

    @staticmethod
    def forward(ctx, x):
        ctx.save_for_backward(x)
        return (x > 0).to(x.dtype)

    @staticmethod
    def backward(ctx, gradient):
        (x,) = ctx.saved_tensors
        return gradient / (1 + x.abs() / Spike.width) ** 2


class ScaledSigmoid(nn.Module):
    """A sigmoid whose slope is a plain attribute."""

    def __init__(self, slope):
        super().__init__()
        self.slope = slope

    def forward(self, x):
        return torch.sigmoid(self.slope * x)


def cubed_sigmoid(x):
    return torch.sigmoid(x) ** 3
