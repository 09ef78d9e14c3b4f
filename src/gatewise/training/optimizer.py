"""Adam and SGD with gradient clipping and low overhead per step."""

from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor, nn
from torch.optim.adamw import adamw
from torch.optim.sgd import sgd

from gatewise.training.config import TrainingConfig


class FusedOptimizer:
    """Gradient clipping, decoupled weight decay and Adam or SGD, in one call to torch's fused functional update.

    `torch.optim.Optimizer` is avoided because it imports Dynamo, which takes as long as fitting a small data set.
    """

    def __init__(self, parameters: Iterable[nn.Parameter], config: TrainingConfig) -> None:
        self.config = config
        self._states = [
            (weight, torch.zeros_like(weight), torch.zeros_like(weight), weight.new_zeros((), dtype=torch.float32))
            for weight in parameters
        ]

    @torch.no_grad()
    def step(self, learning_rate: float) -> None:
        """Update the parameters that have a gradient, and clear the gradients."""
        active = [(parameter.grad, parameter, *rest) for parameter, *rest in self._states if parameter.grad is not None]
        gradients, parameters, first_moments, second_moments, step_counts = map(list, zip(*active, strict=True))
        momentum, decay = float(self.config.momentum), float(self.config.weight_decay)
        divisor = self._compute_clip_divisor(gradients)
        options: dict[str, Any] = {"lr": learning_rate, "grad_scale": divisor, "fused": True, "maximize": False}
        if self.config.optimizer == "adam":
            options |= {"beta1": momentum, "beta2": 0.999, "eps": 1e-8, "weight_decay": decay, "amsgrad": False}
            adamw(parameters, gradients, first_moments, second_moments, [], step_counts, **options)
        else:
            for parameter in parameters if decay else ():
                parameter.mul_(1 - learning_rate * decay)
            options |= {"momentum": momentum, "weight_decay": 0, "dampening": 0, "nesterov": False}
            sgd(parameters, gradients, first_moments, **options)
        for parameter in parameters:
            parameter.grad = None

    def _compute_clip_divisor(self, gradients: list[Tensor]) -> Tensor | None:
        if self.config.max_gradient_norm is None:
            return None
        return (nn.utils.get_total_norm(gradients) / self.config.max_gradient_norm).clamp(min=1).float()
