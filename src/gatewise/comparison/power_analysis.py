"""Power analysis: the seeds or the data needed to resolve an inconclusive comparison."""

from typing import NamedTuple

import numpy as np
from scipy.special import chdtri

from gatewise.comparison.statistics import DecisionRule, ScoreMatrix, compute_fold_means
from gatewise.data.splitting import MAX_FOLDS, MIN_UNITS, Folds

MAX_SEED_COUNT, MAX_DATA_FACTOR = 12, 100
# An interval that is just narrow enough on average would fail half of the time, so the target width is reduced.
# The factor is larger for folds in time order, because autocorrelation reduces the value of a longer record.
_SAFETY_FACTOR, _ORDERED_SAFETY_FACTOR = 1.15, 1.5
# A few folds often underestimate the variance, so the estimate uses its upper bound at this confidence level.
_VARIANCE_CONFIDENCE = 0.7


class SampleSizeEstimate(NamedTuple):
    """The number of seeds per fold, and the factor by which the data must grow."""

    seed_count: int
    data_factor: float


def can_defaults_resolve(differences: ScoreMatrix, rule: DecisionRule, folds: Folds) -> bool:
    """Return whether the run had fewer folds or seeds than the defaults, and the defaults may give an outcome."""
    fold_count, seed_count = differences.shape
    default_folds, default_seeds = max(fold_count, folds.default_fold_count), max(seed_count, folds.default_seed_count)
    means = compute_fold_means(differences)
    if fold_count < min(default_folds, MIN_UNITS) and np.ptp(means):  # Too few folds to justify a costlier plan.
        return True
    seed_fraction = _estimate_seed_variance_fraction(differences)
    scale = seed_fraction * seed_count / default_seeds + (1 - seed_fraction) * default_folds / fold_count
    test_ratio = rule.test_ratio * fold_count / default_folds
    half_width = max(rule.compute_half_width(means.var(ddof=1) * scale, default_folds, test_ratio), rule.min_half_width)
    is_resolved = half_width < max(abs(means.mean()), rule.margin - abs(means.mean()))
    return bool(is_resolved) and (default_folds, default_seeds) != (fold_count, seed_count)


def estimate_sample_size(differences: ScoreMatrix, rule: DecisionRule, folds: Folds) -> SampleSizeEstimate | None:
    """Estimate the smallest study that gives an outcome if the true difference equals the measured one.

    The variance between folds has a component from the test data, which only more data reduces, and a component from
    the seeds. More seeds are preferred if they suffice.

    Args:
        differences: The paired differences, shape `(fold_count, seed_count)`, without NaN.
        rule: The decision rule of the comparison.
        folds: The folds of the comparison.

    Returns:
        The estimate, or None if `MAX_DATA_FACTOR` times the data would not suffice.
    """
    fold_count, seed_count = differences.shape
    means = compute_fold_means(differences)
    effect = abs(means.mean())
    target_width = max(effect, rule.margin - effect) / (_ORDERED_SAFETY_FACTOR if folds.is_ordered else _SAFETY_FACTOR)
    variance = means.var(ddof=1) * (fold_count - 1) / chdtri(fold_count - 1, _VARIANCE_CONFIDENCE)
    seed_fraction = _estimate_seed_variance_fraction(differences)

    if seed_count > 1 and rule.min_half_width < target_width:
        seed_counts = np.arange(seed_count + 1, MAX_SEED_COUNT + 1)
        variances = variance * (1 - seed_fraction * (1 - seed_count / seed_counts))
        is_sufficient = rule.compute_half_width(variances, fold_count, rule.test_ratio) < target_width
        if is_sufficient.any():
            return SampleSizeEstimate(int(seed_counts[is_sufficient.argmax()]), 1.0)

    factors = np.geomspace(1.1, MAX_DATA_FACTOR, 200)
    # With one fold per subject, new subjects add folds up to `MAX_FOLDS` before they enlarge them.
    max_fold_count = MAX_FOLDS if fold_count == folds.unit_count < MAX_FOLDS else fold_count
    fold_counts = np.minimum(np.floor(fold_count * factors), max_fold_count)
    size_factors = factors * fold_count / fold_counts
    test_ratios = rule.test_ratio * (fold_count - 1) / (fold_counts - 1)
    # Larger folds do not reduce the seed variance, so either it is small or the seed count must grow in proportion.
    suffices_with_same_seeds, suffices_with_more_seeds = (
        (rule.compute_half_width(variance * scale, fold_counts, test_ratios) < target_width)
        & (rule.min_half_width / factors < target_width)
        for scale in ((1 - seed_fraction) / size_factors + seed_fraction, 1 / size_factors)
    )
    if not suffices_with_more_seeds.any():
        return None
    index, same_seeds_factor = suffices_with_more_seeds.argmax(), factors[suffices_with_same_seeds.argmax()]
    if suffices_with_same_seeds.any() and same_seeds_factor < 2 * factors[index]:
        return SampleSizeEstimate(seed_count, float(same_seeds_factor))
    return SampleSizeEstimate(int(np.ceil(seed_count * size_factors[index])), float(factors[index]))


def _estimate_seed_variance_fraction(differences: ScoreMatrix) -> float:
    """Return the fraction of the variance between fold means that the seeds cause."""
    fold_count, seed_count = differences.shape
    total = compute_fold_means(differences).var(ddof=1)
    # One seed cannot separate the two components. An estimate near 1 is too high by chance, so it is capped.
    fraction = 1.0 if seed_count == 1 else differences.var(axis=1, ddof=1).mean() / seed_count / total if total else 0.0
    return float(min(fraction, 1 - 1 / fold_count))
