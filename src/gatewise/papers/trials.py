"""Fitting each arm on the splits that a paper prescribes. `compare` would reject or repair those that leak."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from gatewise.comparison.arms import Arm, ArmSpecs, make_arms
from gatewise.comparison.statistics import Contrast, DecisionRule, ScoreMetric
from gatewise.data import Dataset
from gatewise.data.splitting import Folds
from gatewise.exceptions import DivergenceError, InputError
from gatewise.papers.context import ProtocolContext
from gatewise.papers.results import MetricRow
from gatewise.parallel.cache_keys import compute_digest
from gatewise.parallel.runner import run_jobs

IndexArray = NDArray[np.int64]
TrialRecord = dict[str, Any]
"""The measurements of one trial, as JSON values."""
PublishedValues = Mapping[str, Mapping[str, float]]
"""A paper's values, by metric and then by arm."""


class TrialSplit(NamedTuple):
    """The sample indices of one run."""

    train: IndexArray
    test: IndexArray
    validation: IndexArray | None = None


Trial = Callable[[Any, Dataset, TrialSplit], TrialRecord]
"""Fits a seeded model and measures it. Only a module-level function, or a dataclass with `__call__`, is cached."""


def measure_accuracy(model: Any, data: Dataset, split: TrialSplit) -> TrialRecord:
    """Fit a classifier, and return its accuracies and history. Other trials call it and then measure `model`."""
    train, test = data.take(split.train), data.take(split.test)
    model.fit(train, X_val=None if split.validation is None else data.take(split.validation))
    return {"train_accuracy": model.score(train), "test_accuracy": model.score(test), "history": model.history_}


@dataclass(frozen=True)
class TrialResults:
    """The record of each arm on each of `splits`. The record of a diverged fit is empty."""

    records: dict[str, list[TrialRecord]]
    splits: Sequence[TrialSplit]

    def get_values(self, arm: str, metric: str = "test_accuracy") -> NDArray[np.float64]:
        """Return the metric on each split, shape `(split_count,)`, with NaN where the fit diverged."""
        return np.array([record.get(metric, np.nan) for record in self.records[arm]], np.float64)

    def make_rows(self, *metrics: str, published: PublishedValues | None = None) -> list[MetricRow]:
        """Return a row for each of `metrics` and each arm."""
        return [
            make_metric_row(arm, metric, self.get_values(arm, metric), (published or {}).get(metric, {}).get(arm))
            for metric in metrics
            for arm in self.records
        ]

    def compute_contrast(self, arm: str, baseline: str, metric: str = "test_accuracy") -> Contrast:
        """Return the mean of `arm` minus `baseline`, with its 95% confidence interval."""
        differences = self.get_values(arm, metric) - self.get_values(baseline, metric)
        return compute_paired_contrast(differences, self.splits, is_fraction="accuracy" in metric)

    @property
    def curves(self) -> pd.DataFrame:
        """A row for each epoch of each fit, as `plot_learning_curves` expects."""
        fits = [(arm, record) for arm, records in self.records.items() for record in records]
        return pd.DataFrame({"arm": arm} | epoch for arm, record in fits for epoch in record.get("history", []))

    @property
    def notes(self) -> list[str]:
        """A sentence for each arm that diverged."""
        return [
            f"{arm} diverged in {count} of {len(self.splits)} runs, which are excluded from its metrics."
            for arm, records in self.records.items()
            if (count := records.count({}))
        ]


def make_metric_row(arm: str, metric: str, values: Any, published: float | None = None) -> MetricRow:
    """Return the mean and the standard deviation of those `values` that are not NaN."""
    valid = pd.Series(values, dtype=float).dropna()
    std = float(valid.std()) if len(valid) > 1 else None
    return MetricRow(arm, metric, float(valid.mean()), published, std, len(valid))


def compute_paired_contrast(differences: NDArray[np.float64], splits: Sequence[Any], is_fraction: bool) -> Contrast:
    """Compute the 95% confidence interval of `compare` for a single pair of arms.

    Args:
        differences: The difference between the arms on each split, shape `(split_count,)`.
        splits: Tuples that start with the train and test indices. If all test sets are equal, the interval applies to
            that test set only.
        is_fraction: Whether the differences are of fractions of the test samples, such as accuracies.

    Returns:
        The mean difference and its interval.
    """
    folds = Folds(tuple(split[:2] for split in splits), "", "sample", len(splits))
    rule = DecisionRule.from_folds(folds, ScoreMetric(is_fraction=is_fraction), margin=0.0, alpha=0.05)
    is_fixed = all(np.array_equal(split[1], splits[0][1]) for split in splits)
    return (replace(rule, test_ratio=0.0) if is_fixed else rule).compute_contrast(differences[:, None])


def run_trials(
    context: ProtocolContext,
    model: Any,
    arm_specs: ArmSpecs,
    data: Dataset,
    splits: Sequence[TrialSplit],
    trial: Trial = measure_accuracy,
) -> TrialResults:
    """Run `trial` for each arm on each split. All arms use the same seed on a split, and finished fits are cached."""
    arms, data = make_arms(model.set_params(device=context.device), arm_specs), replace(data, source=None, notes=())
    data_key, arm_keys = compute_digest(data, trial), {arm: arm.compute_cache_key() for arm in arms}
    jobs = {
        _TrialJob(arm, index, seed): data_key and arm_key and compute_digest(data_key, arm_key, split, seed)
        for index, split in enumerate(splits)
        for seed in [(context.seed + index) % 2**32]
        for arm, arm_key in arm_keys.items()
    }
    results = run_jobs(
        _run_trial, (trial, data, splits), jobs, cache=context.cache, n_jobs=context.n_jobs, verbose=context.verbose
    )
    records: dict[str, list[TrialRecord]] = {arm.label: [] for arm in arms}
    for job, result in results.items():
        if result.error:
            raise InputError(f"a fit of {job.arm.label} failed with {result.error}")
        records[job.arm.label].append(result.value)
    return TrialResults(records, splits)


class _TrialJob(NamedTuple):
    arm: Arm
    split_index: int
    seed: int


def _run_trial(inputs: tuple[Trial, Dataset, Sequence[TrialSplit]], job: _TrialJob) -> TrialRecord:
    trial, data, splits = inputs
    try:
        return trial(job.arm.create_model(job.seed), data, splits[job.split_index])
    except DivergenceError:  # A reproducible result for this arm, so it is cached and not reported as a failure.
        return {}
