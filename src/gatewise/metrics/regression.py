"""Regression metrics."""

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean

import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True)
class TargetScores:
    """The errors of one target, in its original units. The baseline always predicts the training mean."""

    target: str
    rmse: float
    mae: float
    r2: float | None
    """None if the actual values are constant."""
    baseline_rmse: float
    baseline_mae: float


@dataclass(frozen=True)
class RegressionScores:
    """The errors of each target, and their unweighted means."""

    test_samples: int
    rmse: float
    mae: float
    r2: float | None
    baseline_rmse: float
    baseline_mae: float
    per_target: list[TargetScores]


def score_targets(
    actual: NDArray[np.float64],
    predicted: NDArray[np.float64],
    training_mean: NDArray[np.float64],
    names: Sequence[str],
) -> RegressionScores:
    """Compute the errors of predictions, and of a constant baseline.

    Args:
        actual: Shape `(samples, targets)`.
        predicted: The same shape.
        training_mean: The baseline's prediction, shape `(targets,)`.
        names: The name of each target.

    Returns:
        The errors.
    """
    # This import is slow, and prediction does not need it.
    from sklearn.metrics import mean_absolute_error, r2_score, root_mean_squared_error

    baseline = np.broadcast_to(training_mean, actual.shape)
    targets = [
        TargetScores(
            name,
            rmse=float(root_mean_squared_error(y_true, y_pred)),
            mae=float(mean_absolute_error(y_true, y_pred)),
            r2=float(r2_score(y_true, y_pred)) if np.ptp(y_true) else None,
            baseline_rmse=float(root_mean_squared_error(y_true, mean)),
            baseline_mae=float(mean_absolute_error(y_true, mean)),
        )
        for name, y_true, y_pred, mean in zip(names, actual.T, predicted.T, baseline.T, strict=True)
    ]
    defined_r2 = [target.r2 for target in targets if target.r2 is not None]
    return RegressionScores(
        test_samples=len(actual),
        rmse=fmean(target.rmse for target in targets),
        mae=fmean(target.mae for target in targets),
        r2=fmean(defined_r2) if defined_r2 else None,
        baseline_rmse=fmean(target.baseline_rmse for target in targets),
        baseline_mae=fmean(target.baseline_mae for target in targets),
        per_target=targets,
    )
