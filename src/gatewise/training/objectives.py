"""Losses, and the metrics that are reported with them."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import partial

from torch import Tensor, nn

MetricFunction = Callable[[Tensor, Tensor], Tensor]
"""Takes the outputs and the targets."""


@dataclass(frozen=True)
class Objective:
    """A loss and its validation metrics.

    Attributes:
        loss: Returns the loss of each sample, shape `(batch,)`.
        metrics: Each returns a scalar for the validation set. Higher is better.
        monitor: The value that early stopping monitors: "loss", or a key of `metrics`.
    """

    loss: MetricFunction
    metrics: Mapping[str, MetricFunction] = field(default_factory=dict)
    monitor: str = "loss"

    def is_improvement(self, metrics: Mapping[str, float], best_metrics: Mapping[str, float]) -> bool:
        """Return whether the monitored value is better in `metrics` than in `best_metrics`."""
        value, best_value = metrics[f"val_{self.monitor}"], best_metrics[f"val_{self.monitor}"]
        return value < best_value if self.monitor == "loss" else value > best_value


SQUARED_ERROR = Objective(lambda outputs, targets: (outputs - targets).square().reshape(len(outputs), -1).mean(dim=1))


def make_cross_entropy(label_smoothing: float, monitor: str = "loss") -> Objective:
    """Create the classification objective, for logits and class indices.

    Args:
        label_smoothing: As for `torch.nn.functional.cross_entropy`.
        monitor: "loss" or "accuracy".

    Returns:
        The cross-entropy loss, with the metric "accuracy".
    """
    return Objective(
        partial(nn.functional.cross_entropy, label_smoothing=float(label_smoothing), reduction="none"),
        {"accuracy": lambda logits, classes: (logits.argmax(dim=1) == classes).double().mean()},
        monitor,
    )
