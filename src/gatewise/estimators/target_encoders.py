"""Converting `y` to training targets. An encoder is fitted on the training part, and defines the objective."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Literal, Protocol, Self

import numpy as np
import torch
from numpy.typing import ArrayLike, NDArray
from torch import Tensor

from gatewise._utils.formatting import format_name_list
from gatewise.data.labels import match_labels
from gatewise.exceptions import DataError, ParameterError
from gatewise.training import SQUARED_ERROR, Examples, Objective

SampleWeights = NDArray[np.float64] | None
ClassWeight = Literal["balanced"] | Mapping[Any, float] | None

_MIN_PRIOR = 1e-6


class TargetEncoder(Protocol):
    """The task-specific part of a supervised fit."""

    @property
    def output_count(self) -> int:
        """The number of network outputs."""

    @property
    def objective(self) -> Objective:
        """The loss and the validation metrics."""

    def encode_targets(self, y: NDArray[Any], weights: SampleWeights) -> tuple[Tensor, SampleWeights]:
        """Return the training targets of `y`, and the weight of each sample in the loss."""

    def compute_empty_scores(self, examples: Examples, is_empty: Tensor) -> Tensor:
        """Compute the `(outputs,)` scores for a sample without any value. `is_empty` marks such `examples`."""


@dataclass(frozen=True, eq=False)
class ClassEncoder:
    """Encodes labels as indices into the sorted `classes`, and applies `class_weights`."""

    classes: NDArray[Any]
    class_weights: NDArray[np.float64] | None
    objective: Objective

    @classmethod
    def fit(
        cls,
        classes: NDArray[Any],
        y: NDArray[Any],
        weights: SampleWeights,
        class_weight: ClassWeight,
        objective: Objective,
    ) -> Self:
        """Resolve `class_weight` for the training labels `y` and their sample `weights`."""
        if len(classes) < 2:
            raise DataError(f"y has only one class, {classes.item()!r}; a classifier needs at least two")
        class_weights = None
        if isinstance(class_weight, Mapping) and class_weight:
            indices, names = match_labels(list(class_weight), classes)
            # A cross-validation fold may omit a class. An unknown key is a typo only if a class is left unweighted.
            if len(names) > len(classes) and not set(range(len(classes))) <= set(indices):
                _find_class_indices(list(class_weight), classes, "class_weight")
            class_weights = np.ones(len(names))
            class_weights[indices] = list(class_weight.values())
        elif class_weight == "balanced":
            totals = np.bincount(np.searchsorted(classes, y), weights, minlength=len(classes))
            class_weights = np.divide(totals.mean(), totals, out=np.ones(len(classes)), where=totals > 0)
        return cls(classes, class_weights, objective)

    @property
    def output_count(self) -> int:
        return len(self.classes)

    def encode_targets(self, y: NDArray[Any], weights: SampleWeights) -> tuple[Tensor, SampleWeights]:
        indices = _find_class_indices(y, self.classes, "y_val")
        if self.class_weights is not None:
            weights = self.class_weights[indices] * (1.0 if weights is None else weights)
            if not weights.any():
                raise ParameterError("class_weight is zero for every sample of the training or the validation set")
        return torch.from_numpy(indices), weights

    def compute_empty_scores(self, examples: Examples, is_empty: Tensor) -> Tensor:
        one_hot = torch.nn.functional.one_hot(examples.targets, self.output_count)
        return _compute_empty_target(one_hot, examples.weights, is_empty).clamp(min=_MIN_PRIOR).log()


@dataclass(frozen=True, eq=False)
class RegressionEncoder:
    """Standardizes the targets, so that training is independent of their units and offsets.

    Attributes:
        mean: Shape `(targets,)`.
        scale: The standard deviations. A constant target has 0, and is therefore predicted exactly.
        is_flat: Whether `y` was one-dimensional.
    """

    mean: NDArray[np.float64]
    scale: NDArray[np.float64]
    is_flat: bool

    @classmethod
    def fit(cls, y: NDArray[Any], weights: SampleWeights) -> Self:
        """Measure `(samples,)` or `(samples, targets)` training values."""
        columns = y.reshape(len(y), -1)
        # Subtracting the first row makes the variance of a constant target exactly 0, without rounding error.
        mean = columns[0] + np.average(columns - columns[0], axis=0, weights=weights)
        return cls(mean, np.sqrt(np.average((columns - mean) ** 2, axis=0, weights=weights)), y.ndim == 1)

    @property
    def output_count(self) -> int:
        return len(self.mean)

    @property
    def objective(self) -> Objective:
        def compute_rmse(outputs: Tensor, targets: Tensor) -> Tensor:
            return ((outputs - targets) * torch.from_numpy(self.scale)).square().mean().sqrt()

        return replace(SQUARED_ERROR, metrics={"rmse": compute_rmse})

    def encode_targets(self, y: NDArray[Any], weights: SampleWeights) -> tuple[Tensor, SampleWeights]:
        y = y.reshape(len(y), -1)
        if y.shape[1] != self.output_count:
            raise DataError(f"y_val has {y.shape[1]} targets, but y has {self.output_count}")
        standardized = np.divide(y - self.mean, self.scale, out=np.zeros(y.shape), where=self.scale > 0)
        return torch.from_numpy(standardized).float(), weights

    def compute_empty_scores(self, examples: Examples, is_empty: Tensor) -> Tensor:
        return _compute_empty_target(examples.targets, examples.weights, is_empty)


def validate_sample_weights(weights: ArrayLike | None, sample_count: int) -> SampleWeights:
    """Convert a `sample_weight` argument to shape `(sample_count,)`, or raise `ParameterError`."""
    if weights is None:
        return None
    array = np.asarray(weights, dtype=np.float64)
    array = np.full(sample_count, array) if array.ndim == 0 else array
    if array.shape != (sample_count,):
        raise ParameterError(
            f"sample_weight must have one number for each of the {sample_count} samples, got {array.shape}"
        )
    if not np.isfinite(array).all() or (array < 0).any():
        raise ParameterError("sample_weight must be finite, and not negative")
    return array


def compute_log_priors(examples: Examples, class_count: int) -> Tensor:
    """Compute the log of each class's weighted fraction of `examples`, shape `(class_count,)`."""
    one_hot = torch.nn.functional.one_hot(examples.targets, class_count)
    return _compute_mean_target(one_hot, examples.weights).clamp(min=_MIN_PRIOR).log()


def _compute_mean_target(targets: Tensor, weights: Tensor | None) -> Tensor:
    """Average `(samples, outputs)` targets over the samples, in float64."""
    return targets.double().mean(dim=0) if weights is None else weights @ targets.double() / weights.sum()


def _compute_empty_target(targets: Tensor, weights: Tensor | None, is_empty: Tensor) -> Tensor:
    """Average the targets of the samples marked in `is_empty`, with the overall average as one further sample.

    >>> _compute_empty_target(torch.tensor([[0.0], [4.0]]), None, torch.tensor([False, True]))
    tensor([3.], dtype=torch.float64)
    """
    empty_weights = is_empty.double() if weights is None else is_empty * weights / weights.mean()
    return (_compute_mean_target(targets, weights) + empty_weights @ targets.double()) / (1 + empty_weights.sum())


def _find_class_indices(labels: ArrayLike, classes: NDArray[Any], argument_name: str) -> NDArray[np.intp]:
    indices, names = match_labels(labels, classes)
    if unknown := names[len(classes) :]:
        raise DataError(f"{argument_name} has classes that are not in y: {format_name_list(map(repr, unknown))}")
    return indices
