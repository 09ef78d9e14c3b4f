"""The confidence interval of a paired difference in scores, and the outcome that follows from it."""

from dataclasses import dataclass
from numbers import Real
from typing import Any, Literal, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from scipy.special import stdtrit

from gatewise._utils.formatting import format_option, format_parameter
from gatewise.data.splitting import MIN_UNITS, Folds
from gatewise.exceptions import ParameterError

Outcome = Literal["better", "worse", "equivalent", "inconclusive"]
type ScoreMatrix = NDArray[np.float64]
"""Shape `(fold_count, seed_count)`, with NaN for a fit that failed or diverged."""

_FRACTION_METRICS = ("accuracy", "f1", "fbeta", "precision", "recall", "jaccard", "auc")
_SKILL_METRICS = ("r2", "d2_", "explained_variance", "matthews")  # Their error is 1 minus the score.


@dataclass(frozen=True)
class ScoreMetric:
    """The name, direction and range of a score.

    Attributes:
        name: The name of the scorer.
        higher_is_better: The direction of the score.
        is_fraction: Whether the score lies in [0, 1], as an accuracy does.

    Examples:
        >>> ScoreMetric.from_name("rmse")
        ScoreMetric(name='rmse', higher_is_better=False, is_fraction=False)
    """

    name: str = "accuracy"
    higher_is_better: bool = True
    is_fraction: bool = True

    @classmethod
    def from_name(cls, name: str) -> Self:
        """Return the metric of a scikit-learn scorer name, or of "rmse", "mse" or "mae"."""
        return cls(name, name.lower() not in ("rmse", "mse", "mae"), any(part in name for part in _FRACTION_METRICS))

    @property
    def sign(self) -> int:
        """1 if a higher score is better, and otherwise -1."""
        return 1 if self.higher_is_better else -1

    @property
    def display_sign(self) -> int:
        """-1 for an error that scikit-learn negates, because text and plots show the error itself. Otherwise 1."""
        return -1 if self.name.startswith("neg_") else 1

    @property
    def display_name(self) -> str:
        """The name in text and plots, such as "RMSE" or "log loss"."""
        name = self.name.removeprefix("neg_")
        return name.upper() if len(name) <= 4 else name.replace("_", " ")

    def compute_default_margin(self, baseline_score: float) -> float:
        """Return the default equivalence margin: 0.01 for a fraction, and otherwise 2% of the baseline's error."""
        error = 1 - baseline_score if self.name.startswith(_SKILL_METRICS) else baseline_score
        return 0.01 if self.is_fraction else 0.02 * abs(error)


class Contrast(NamedTuple):
    """An arm's score minus the baseline's.

    Attributes:
        difference: The mean over the folds.
        low: The lower confidence limit, or NaN with fewer than two folds.
        high: The upper confidence limit, or NaN with fewer than two folds.
        outcome: The decision that follows from the interval.
        fold_differences: The mean over the seeds in each fold, shape `(fold_count,)`.
    """

    difference: float
    low: float
    high: float
    outcome: Outcome
    fold_differences: NDArray[np.float64]


@dataclass(frozen=True)
class DecisionRule:
    """The parameters that turn paired differences into an outcome.

    Attributes:
        metric: The metric of the scores.
        margin: The largest difference that counts as equivalent.
        alpha: The significance level for one arm.
        test_ratio: The test size divided by the training size, each summed over the folds.
        min_half_width: The lower bound of the interval's half-width.
        has_enough_units: Whether there are at least `MIN_UNITS` subjects or recordings. If not, every outcome is
            "inconclusive".
    """

    metric: ScoreMetric
    margin: float
    alpha: float
    test_ratio: float
    min_half_width: float
    has_enough_units: bool

    @classmethod
    def from_folds(cls, folds: Folds, metric: ScoreMetric, margin: float, alpha: float) -> Self:
        """Derive `test_ratio`, `min_half_width` and `has_enough_units` from `folds`."""
        train_size, test_indices = sum(len(train) for train, _ in folds), np.concatenate([test for _, test in folds])
        # The rule of three: an event that never occurred in n samples may still have a rate of 3 / n.
        min_half_width = 3 / len(np.unique(test_indices)) if metric.is_fraction else 0.0
        return cls(metric, margin, alpha, len(test_indices) / train_size, min_half_width, folds.unit_count >= MIN_UNITS)

    def compute_half_width(self, variance: Any, fold_count: Any, test_ratio: Any) -> Any:
        """Return the half-width of Nadeau and Bengio's interval, which corrects for overlapping training sets."""
        return stdtrit(fold_count - 1, 1 - self.alpha / 2) * np.sqrt(variance * (1 / fold_count + test_ratio))

    def compute_contrast(self, differences: ScoreMatrix) -> Contrast:
        """Return the mean, interval and outcome of `differences`, shape `(fold_count, seed_count)`. NaN is skipped."""
        fold_differences = compute_fold_means(differences)
        valid = fold_differences[~np.isnan(fold_differences)]
        mean, half_width = float(valid.mean()) if len(valid) else np.nan, np.nan
        if len(valid) > 1:
            half_width = float(self.compute_half_width(valid.var(ddof=1), len(valid), self.test_ratio))
            half_width = max(half_width, self.min_half_width)
        outcome: Outcome = "inconclusive"
        if self.has_enough_units and abs(mean) + half_width <= self.margin:
            outcome = "equivalent"
        elif self.has_enough_units and abs(mean) > half_width:
            outcome = "better" if mean * self.metric.sign > 0 else "worse"
        return Contrast(mean, mean - half_width, mean + half_width, outcome, fold_differences)

    def compare_arms(self, arm: ScoreMatrix, baseline: ScoreMatrix, worst_scores: ScoreMatrix) -> Contrast:
        """Return the contrast of two arms whose fits may have failed.

        The reported values impute the failures of `arm` with `worst_scores`, shape `(fold_count, 1)`. The outcome is
        "inconclusive" unless it also holds when the failures of `baseline` are imputed instead.
        """
        pessimistic = self.compute_contrast(impute_failures(arm, worst_scores) - baseline)
        optimistic = self.compute_contrast(arm - impute_failures(baseline, worst_scores))
        has_more_failures = np.isnan(arm).sum() > np.isnan(baseline).sum()
        if pessimistic.outcome != optimistic.outcome or (has_more_failures and pessimistic.outcome != "worse"):
            return pessimistic._replace(outcome="inconclusive")
        return pessimistic


def impute_failures(scores: ScoreMatrix, worst_scores: ScoreMatrix) -> ScoreMatrix:
    """Replace each NaN in `scores` with the worst score of its fold, unless every fit failed."""
    return scores if np.isnan(scores).all() else np.where(np.isnan(scores), worst_scores, scores)


def compute_fold_means(scores: ScoreMatrix) -> NDArray[np.float64]:
    """Return the mean along the last axis, skipping NaN. Unlike `np.nanmean`, a row of NaN causes no warning."""
    with np.errstate(invalid="ignore"):
        return np.asarray(np.nansum(scores, axis=-1) / np.sum(~np.isnan(scores), axis=-1))


def check_margin_and_alpha(margin: float | None, alpha: float, metric: ScoreMetric) -> None:
    """Raise `ParameterError` unless `alpha` is in (0, 1), and `margin` is None or in the range of `metric`."""
    if not (isinstance(alpha, Real) and 0 < alpha < 1):
        raise ParameterError(
            f"{format_parameter('alpha')}, the significance level, must be between 0 and 1; got {alpha!r}"
        )
    if margin is not None and not (isinstance(margin, Real) and 0 <= margin < np.inf):
        raise ParameterError(f"{format_parameter('margin')} must be a finite number of at least 0, got {margin!r}")
    if margin is not None and metric.is_fraction and margin > 1:
        raise ParameterError(
            f"margin is in the units of the score, so it must be at most 1 for {metric.name}. "
            f"For {margin:g} percentage points, set {format_option('margin', margin / 100)}."
        )
