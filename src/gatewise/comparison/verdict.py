"""Computing each arm's outcome, and a one-sentence summary, from a table of scores."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from gatewise.comparison.statistics import (
    Contrast,
    DecisionRule,
    Outcome,
    ScoreMatrix,
    ScoreMetric,
    check_margin_and_alpha,
    compute_fold_means,
    impute_failures,
)
from gatewise.comparison.verdict_text import describe_next_step, describe_outcomes, format_score
from gatewise.data.splitting import MIN_UNITS, Folds

_ACCURACY = ScoreMetric()


@dataclass(frozen=True, eq=False)
class Verdict:
    """How each arm compares with the baseline. ``str(verdict)`` is `sentence`.

    A difference imputes the arm's failed fits with the worst score of their fold, the trivial baseline's included, and
    skips the pairs in which the baseline failed. An arm outperforms the trivial baseline if its interval excludes 0, or
    without a valid interval, if its mean is better. With fewer than 5 folds, it also suffices that the smallest gain in
    a fold exceeds the range of the gains plus the minimum half-width.

    Attributes:
        sentence: The outcomes, and for an inconclusive one, the data or seeds that would resolve it.
        baseline: The label of the first arm.
        contrasts: For each other arm, its score minus the baseline's, with the interval and the outcome.
        scores: Each arm's mean score, in which a failed fit counts as the worst score of its fold.
        failure_counts: Each arm's number of fits that failed or diverged.
        metric: The metric of the scores.
        margin: The largest difference that counts as equivalent.
        alpha: The family-wise significance level.
    """

    sentence: str
    baseline: str
    contrasts: Mapping[str, Contrast]
    scores: Mapping[str, float]
    failure_counts: Mapping[str, int]
    metric: ScoreMetric
    margin: float
    alpha: float

    def __str__(self) -> str:
        return self.sentence

    def __repr__(self) -> str:
        return f"<Verdict: {self}>"

    @property
    def outcomes(self) -> dict[str, Outcome]:
        """For each arm except the baseline: "better", "worse", "equivalent" or "inconclusive"."""
        return {arm: contrast.outcome for arm, contrast in self.contrasts.items()}


def compute_verdict(
    runs: pd.DataFrame,
    folds: Folds,
    metric: ScoreMetric = _ACCURACY,
    *,
    margin: float | None = None,
    alpha: float = 0.05,
    trivial_scores: Mapping[str, ArrayLike] | None = None,
) -> Verdict:
    """Compare each arm with the first.

    Args:
        runs: One row per fit of at least two arms, with the columns arm, fold, seed and score. A score that is not
            finite marks a failure.
        folds: The folds that the fits ran on.
        metric: The metric of the scores.
        margin: The largest difference that counts as equivalent, or None for the default of `metric`.
        alpha: The family-wise significance level. Bonferroni's correction divides it among the arms.
        trivial_scores: The scores of baselines that need no model, shape `(fold_count,)`, by name.

    Returns:
        The verdict.

    Raises:
        ParameterError: If `margin` or `alpha` is invalid.
    """
    check_margin_and_alpha(margin, alpha, metric)
    arms = _group_scores_by_arm(runs, len(folds))
    trivial = {name: _mask_non_finite(scores).reshape(len(folds), 1) for name, scores in (trivial_scores or {}).items()}
    all_scores = np.hstack([*arms.values(), *trivial.values()])
    worst_scores = metric.sign * np.fmin.reduce(metric.sign * all_scores, axis=1, keepdims=True)
    imputed = {arm: impute_failures(scores, worst_scores) for arm, scores in arms.items()}
    means = {arm: _compute_mean(scores) for arm, scores in imputed.items()}
    baseline, *candidates = arms
    margin = metric.compute_default_margin(_compute_mean(arms[baseline])) if margin is None else margin
    rule = DecisionRule.from_folds(folds, metric, margin, alpha / len(candidates))
    contrasts = {arm: rule.compare_arms(arms[arm], arms[baseline], worst_scores) for arm in candidates}
    failure_counts = {arm: int(np.isnan(scores).sum()) for arm, scores in arms.items()}

    clauses = describe_outcomes(baseline, means, contrasts, rule)
    if parts := [f"{count} of {arms[arm].size} fits of {arm}" for arm, count in failure_counts.items() if count]:
        clauses.append(f"{' and '.join(parts)} failed or diverged")
    if name := _find_unbeaten_baseline(imputed, trivial, replace(rule, alpha=alpha, margin=0.0)):
        subject = "neither model" if len(arms) == 2 else "none of the models"
        clauses.append(f"{subject} clearly outperforms {name} ({format_score(_compute_mean(trivial[name]), metric)})")
    if inconclusive := [arms[arm] - arms[baseline] for arm in candidates if contrasts[arm].outcome == "inconclusive"]:
        clauses.append(describe_next_step(inconclusive, rule, folds))
    # The first clause starts with the label of an arm, which keeps its case.
    return Verdict("; ".join(clauses) + ".", baseline, contrasts, means, failure_counts, metric, margin, alpha)


def _group_scores_by_arm(runs: pd.DataFrame, fold_count: int) -> dict[str, ScoreMatrix]:
    arm_indices, labels = pd.factorize(runs["arm"])
    seed_indices = runs.groupby("fold")["seed"].rank(method="dense").to_numpy(np.int64) - 1
    scores = np.full((len(labels), fold_count, seed_indices.max() + 1), np.nan)
    scores[arm_indices, runs["fold"].to_numpy(), seed_indices] = _mask_non_finite(runs["score"])
    return dict(zip(labels, scores, strict=True))


def _mask_non_finite(scores: ArrayLike) -> ScoreMatrix:
    values = np.asarray(scores, np.float64)
    return np.where(np.isfinite(values), values, np.nan)


def _compute_mean(scores: ScoreMatrix) -> float:
    return float(compute_fold_means(compute_fold_means(scores)))


def _find_unbeaten_baseline(
    arms: Mapping[str, ScoreMatrix], trivial: Mapping[str, ScoreMatrix], rule: DecisionRule
) -> str | None:
    """Return the name of the best trivial baseline that no arm significantly outperforms, if there is one."""
    for name in sorted(trivial, key=lambda name: -rule.metric.sign * _compute_mean(trivial[name])):
        contrasts = [rule.compute_contrast(scores - trivial[name]) for scores in arms.values()]
        contrasts = [contrast for contrast in contrasts if not np.isnan(contrast.difference)]
        if contrasts and not any(_is_improvement(contrast, rule) for contrast in contrasts):
            return name
    return None


def _is_improvement(contrast: Contrast, rule: DecisionRule) -> bool:
    if not rule.has_enough_units or np.isnan(contrast.low):  # Without a valid interval, the means decide.
        return contrast.difference * rule.metric.sign > 0
    # With few folds, the interval is too wide to confirm even a large and consistent gain.
    gains = contrast.fold_differences * rule.metric.sign
    is_consistent = len(gains) < MIN_UNITS and gains.min() > np.ptp(gains) + rule.min_half_width
    return bool(is_consistent) or contrast.outcome == "better"
