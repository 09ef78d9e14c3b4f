"""The activation formulas, in plain torch. Every back end derives its code, and the derivatives, from these."""

import math

import torch
from torch import Tensor

__all__ = ["nipuna", "shifted_sigmoid", "squared_sigmoid", "squared_tanh"]


def squared_sigmoid(x: Tensor) -> Tensor:
    """Compute SS, the gate of the SST paper: ``sigmoid(x) ** 2``.

    Args:
        x: The input, of any shape.

    Returns:
        Values from 0 to 1, with the shape of `x`.

    Examples:
        >>> squared_sigmoid(torch.tensor(0.0))
        tensor(0.2500)
    """
    sigmoid = torch.sigmoid(x)
    return sigmoid * sigmoid


def squared_tanh(x: Tensor) -> Tensor:
    """Compute ST, the dense activation of the SST paper: ``tanh(x) ** 2`` with the sign of `x`.

    Args:
        x: The input, of any shape.

    Returns:
        Values from -1 to 1, with the shape of `x`.

    Examples:
        >>> squared_tanh(torch.tensor([-1.0, 1.0]))
        tensor([-0.5800,  0.5800])
    """
    tanh = torch.tanh(x)
    return tanh * tanh.abs()


def nipuna(x: Tensor, beta: Tensor | float = 1.0) -> Tensor:
    """Compute NIPUNA: `x` where ``x >= 0``, and ``x * sigmoid(beta * x)`` elsewhere.

    Args:
        x: The input, of any shape.
        beta: The scale of the sigmoid's argument. A tensor broadcasts against `x`.

    Returns:
        A tensor with the broadcast shape of `x` and `beta`.

    Examples:
        >>> nipuna(torch.tensor([-1.0, 2.0]))
        tensor([-0.2689,  2.0000])
    """
    # The paper's max(...) ties wherever the sigmoid rounds to 1, and at 0, and would split the gradient there.
    return torch.where(x >= 0, x, x * torch.sigmoid(beta * x))


def shifted_sigmoid(x: Tensor) -> Tensor:
    """Compute ``sigmoid(x - ln 3)``, a control for SS. It equals 0.25 at 0, as SS does, but has the sigmoid's shape.

    Args:
        x: The input, of any shape.

    Returns:
        Values from 0 to 1, with the shape of `x`.

    Examples:
        >>> shifted_sigmoid(torch.tensor(0.0))
        tensor(0.2500)
    """
    return torch.sigmoid(x - math.log(3))
