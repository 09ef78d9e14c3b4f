"""The affine map from a classifier's raw logits to calibrated ones."""

import torch
from torch import Tensor, nn


class LogitCalibration(nn.Module):
    """Computes `scale * logits + bias`. `scale` is positive, and `bias` has shape `(class_count,)`.

    Examples:
        >>> LogitCalibration(2.0, torch.zeros(2))(torch.tensor([[1.0, -1.0]]))
        tensor([[ 2., -2.]])
    """

    scale: Tensor
    bias: Tensor

    def __init__(self, scale: float, bias: Tensor) -> None:
        super().__init__()
        self.register_buffer("scale", torch.tensor(scale, dtype=torch.float32))
        self.register_buffer("bias", bias.float())

    def forward(self, logits: Tensor) -> Tensor:
        return torch.addcmul(self.bias, logits, self.scale)
