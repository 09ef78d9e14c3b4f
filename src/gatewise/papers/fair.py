"""The fair protocol: `compare` on folds without leakage, converted to metric rows and plots."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.base import is_classifier

from gatewise import plots
from gatewise._utils.formatting import format_count
from gatewise.comparison import Comparison, compare
from gatewise.comparison.arms import ArmSpecs
from gatewise.comparison.statistics import Contrast
from gatewise.data import Dataset
from gatewise.data.splitting import Folds, make_folds
from gatewise.papers.context import ProtocolContext
from gatewise.papers.results import Claim, MetricRow, PlotSpec, ProtocolResult
from gatewise.papers.trials import compute_paired_contrast, make_metric_row


@dataclass(frozen=True)
class FairComparison:
    """A comparison and the folds that it ran on."""

    comparison: Comparison
    folds: Folds

    def get_values(self, arm: str) -> NDArray[np.float64]:
        """Return the arm's mean score in each fold, shape `(fold_count,)`."""
        runs = self.comparison.runs
        return runs[runs["arm"] == arm].groupby("fold")["score"].mean().to_numpy(np.float64)

    def compute_contrast(self, arm: str, baseline: str) -> Contrast:
        """Return the mean of `arm` minus `baseline`, with a 95% confidence interval for that pair alone."""
        differences = self.get_values(arm) - self.get_values(baseline)
        return compute_paired_contrast(differences, self.folds.splits, self.comparison.verdict.metric.is_fraction)

    def describe_design(self) -> str:
        """Return sentences on the folds and the seeds."""
        seed_count = len(self.comparison.runs) // len(self.folds) // len(self.comparison.verdict.scores)
        return f"{self.folds.description} Each arm has {format_count(seed_count, 'seed')} per fold."

    def to_result(self, claims: list[Claim], *extra_rows: MetricRow) -> ProtocolResult:
        """Return a row per arm, then `extra_rows`. The intervals are `compare`'s, simultaneous over all arms."""
        verdict, runs, rows = self.comparison.verdict, self.comparison.runs.dropna(), []
        for arm, score in verdict.scores.items():
            row = make_metric_row(arm, f"test_{verdict.metric.name}", self.get_values(arm))
            row = replace(row, value=score, run_count=int((runs["arm"] == arm).sum()))
            if gain := verdict.contrasts.get(arm):
                row = replace(row, difference=gain.difference, low=gain.low, high=gain.high)
            rows.append(row)
        caption = "Each fold's difference from the baseline, and the mean with its interval."
        plot_specs = [
            PlotSpec("Differences", partial(plots.differences, self.comparison), caption, 1.2 + 0.35 * len(rows)),
            PlotSpec("Training loss", partial(plots.learning_curves, self.comparison), "The median over the fits.", 4),
        ]
        return ProtocolResult([*rows, *extra_rows], claims, plot_specs, [self.describe_design(), f"Verdict: {verdict}"])


def make_fair_folds(context: ProtocolContext, data: Dataset, fold_count: int, classify: bool = True) -> Folds:
    """Return folds in which no subject and no time step is in both the training set and the test set."""
    return make_folds(data, context.apply_limit("folds", fold_count), classify=classify, seed=context.seed)


def run_fair_comparison(
    context: ProtocolContext,
    model: Any,
    arm_specs: ArmSpecs,
    data: Dataset,
    folds: int | Folds = 10,
    seed_count: int = 2,
) -> FairComparison:
    """Compare the arms on `folds`, which is a count or explicit folds, with `seed_count` seeds in each fold."""
    folds = folds if isinstance(folds, Folds) else make_fair_folds(context, data, folds, is_classifier(model))
    comparison = compare(
        model.set_params(device=context.device),
        data,
        activations=arm_specs,
        cv=list(folds),
        n_seeds=context.get_seed_count(seed_count),
        random_state=context.seed,
        n_jobs=context.n_jobs,
        cache=context.cache,
        verbose=context.verbose,
    )
    return FairComparison(comparison, folds)
