"""The hyperparameters of the training loop."""

import math
from dataclasses import dataclass
from numbers import Real
from typing import Literal

from gatewise._utils.formatting import format_parameter
from gatewise._utils.validation import check_choice, check_count, check_probability
from gatewise.exceptions import ParameterError

_WARM_UP_FRACTION = 0.1

OptimizerName = Literal["adam", "sgd"]
Schedule = Literal["cosine", "constant"]


@dataclass(frozen=True)
class TrainingConfig:
    """The settings of `train_network`. Each field has the meaning of the estimators' argument of the same name.

    `patience=None` disables early stopping: every epoch runs, and the last weights are kept.
    """

    epochs: int
    batch_size: int
    learning_rate: float
    weight_decay: float
    optimizer: OptimizerName = "adam"
    momentum: float = 0.9
    schedule: Schedule = "cosine"
    max_gradient_norm: float | None = 1.0
    patience: int | None = None

    def __post_init__(self) -> None:
        check_count("epochs", self.epochs)
        check_count("batch_size", self.batch_size)
        for name in ("learning_rate", "weight_decay"):
            value = getattr(self, name)
            if not isinstance(value, Real) or not 0 <= float(value) < math.inf:
                raise ParameterError(f"{format_parameter(name)} must be a finite number, 0 or more, got {value!r}")
        check_choice("optimizer", self.optimizer, "adam", "sgd")
        check_choice("schedule", self.schedule, "cosine", "constant")
        check_probability("momentum", self.momentum)
        if self.momentum == 1:
            raise ParameterError("momentum must be below 1")
        norm: object = self.max_gradient_norm
        if norm is not None and not (isinstance(norm, Real) and float(norm) > 0):
            raise ParameterError(f"max_gradient_norm must be above 0, or None, got {norm!r}")
        if self.patience is not None:
            check_count("patience", self.patience)

    def compute_learning_rate(self, step: int, step_count: int) -> float:
        """Compute the rate at the 0-based `step` of `step_count`: constant, or a linear warm-up and a cosine decay."""
        peak, warm_up_steps = float(self.learning_rate), math.ceil(_WARM_UP_FRACTION * step_count)
        if self.schedule == "constant":
            return peak
        if step < warm_up_steps:
            return peak * (step + 1) / warm_up_steps
        return peak * (1 + math.cos(math.pi * (step - warm_up_steps) / (step_count - warm_up_steps))) / 2
