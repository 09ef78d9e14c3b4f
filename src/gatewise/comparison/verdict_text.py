"""The clauses of the verdict's sentence."""

from collections.abc import Mapping, Sequence
from math import ceil, floor, log10
from typing import get_args

import numpy as np

from gatewise._utils.formatting import format_count, format_option
from gatewise.comparison.power_analysis import MAX_DATA_FACTOR, can_defaults_resolve, estimate_sample_size
from gatewise.comparison.statistics import Contrast, DecisionRule, Outcome, ScoreMatrix, ScoreMetric
from gatewise.data.splitting import MIN_UNITS, Folds

# Few users can collect more than this multiple of their data, so a larger one is reported but not recommended.
_MAX_FEASIBLE_DATA_FACTOR = 20


def describe_outcomes(
    baseline: str, scores: Mapping[str, float], contrasts: Mapping[str, Contrast], rule: DecisionRule
) -> list[str]:
    """Return one clause per outcome. With several contrasts, the intervals are left to the table."""
    metric = rule.metric

    def format_clause(outcome: Outcome, labels: Sequence[str], reference: str) -> str:
        arms = " and ".join(filter(None, [", ".join(labels[:-1]), labels[-1]]))
        verb = "is" if len(labels) == 1 else "are"
        if outcome == "inconclusive":
            return f"{arms} versus {reference} {verb} inconclusive"
        if outcome == "equivalent":
            return f"{arms} {verb} equivalent to {reference}, to within {_format_difference(rule.margin, metric)}"
        return f"{arms} {verb} {outcome} than {reference}"

    def format_arm(arm: str, prefix: str = "") -> str:
        return arm if np.isnan(scores[arm]) else f"{arm} ({prefix}{format_score(scores[arm], metric)})"

    if len(contrasts) > 1:
        clauses: list[str] = []
        for outcome in get_args(Outcome):
            if labels := [format_arm(arm) for arm, contrast in contrasts.items() if contrast.outcome == outcome]:
                reference = baseline if clauses else format_arm(baseline, f"{metric.display_name} ")
                clauses.append(format_clause(outcome, labels, reference))
        return clauses
    [(arm, contrast)] = contrasts.items()
    details = f"{metric.display_name} {format_score(scores[arm], metric)} vs {format_score(scores[baseline], metric)}"
    if rule.has_enough_units and not np.isnan(contrast.low) and contrast.outcome != "equivalent":
        details += f", +/- {_format_difference(contrast.high - contrast.difference, metric)} on the difference"
    suffix = "" if np.isnan(contrast.difference) else f" ({details})"
    return [format_clause(contrast.outcome, [arm], baseline) + suffix]


def describe_next_step(differences: Sequence[ScoreMatrix], rule: DecisionRule, folds: Folds) -> str:
    """Return the cheapest step that would resolve all inconclusive arms, whose paired `differences` are listed."""
    if not rule.has_enough_units:
        clause = f"a verdict needs at least {MIN_UNITS} {folds.unit}s, and the data has {folds.unit_count}"
        if folds.unit == "recording":
            return f"{clause}, so add recordings (or, if each has several classes, set {format_option('cv', 'time')})"
        return clause + " (for a verdict on this subject alone, omit the groups)" * (folds.unit_count == 1)
    if len(folds) < 2:
        return "a verdict needs more than one fold"
    if any(np.isnan(matrix).any() for matrix in differences):
        return "to resolve it, first fix the failed fits (a lower learning rate often prevents divergence)"
    pronoun, seed_count = "it" if len(differences) == 1 else "them all", differences[0].shape[1]
    if all(can_defaults_resolve(matrix, rule, folds) for matrix in differences):
        defaults = ((folds.default_fold_count, len(folds), "folds"), (folds.default_seed_count, seed_count, "seeds"))
        steps = [f"{default} {noun}" for default, actual, noun in defaults if default > actual]
        return f"the default {' and '.join(steps)} may resolve {pronoun}"
    estimates = [estimate_sample_size(matrix, rule, folds) for matrix in differences]
    factor = max(estimate.data_factor if estimate else np.inf for estimate in estimates)
    if factor > _MAX_FEASIBLE_DATA_FACTOR:
        amount = f"about {_format_number(factor, 1)}" if factor <= MAX_DATA_FACTOR else f"over {MAX_DATA_FACTOR}"
        clause = f"resolving {pronoun} would need {amount} times as many {folds.unit}s"
        is_negligible = all(abs(matrix.mean()) <= rule.margin for matrix in differences)
        return f"the measured difference is within the margin, and {clause}" if is_negligible else clause
    steps = []
    if factor > 1:
        steps.append(f"about {format_count(_round_up(folds.unit_count * (factor - 1)), 'more ' + folds.unit)}")
    if (required_seed_count := max(estimate.seed_count for estimate in estimates if estimate)) > seed_count:
        steps.append(f"{required_seed_count} seeds per fold")
    return f"{' and '.join(steps)} should resolve {pronoun}"


def format_score(score: float, metric: ScoreMetric) -> str:
    """Format `score` as a percentage, or to four significant digits."""
    # Adding 0.0 turns -0.0 into 0.0.
    return f"{score:.1%}" if metric.is_fraction else _format_number(metric.display_sign * score + 0.0, 4)


def _round_up(number: float) -> int:
    """Round up to two significant digits, which exceeds the accuracy of the estimate."""
    step = 10 ** max(floor(log10(number)) - 1, 0)
    return int(ceil(number / step) * step)


def _format_difference(difference: float, metric: ScoreMetric) -> str:
    if not metric.is_fraction:
        return _format_number(difference, 2)
    points = _format_number(100 * difference, 2) if difference < 1 else "100"
    return f"{points} point{'' if points == '1' else 's'}"


def _format_number(number: float, significant_digits: int) -> str:
    rounded = float(f"{number:.{significant_digits}g}")
    return f"{rounded:,.0f}" if 1e3 <= abs(rounded) < 1e12 else f"{rounded:g}"
