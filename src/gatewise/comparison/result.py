"""`Comparison`, the result of `compare`, and the schemas of its tables."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from gatewise._utils.files import StrPath, write_atomically
from gatewise.comparison.plan import ComparisonPlan
from gatewise.comparison.problem import MAIN_CONDITION, FitTask, SweepCondition
from gatewise.comparison.provenance import describe_provenance
from gatewise.comparison.statistics import ScoreMetric
from gatewise.comparison.verdict import Verdict, compute_verdict
from gatewise.parallel.job import JobResult
from gatewise.report.data import MetricFormat, ReportData

type _FitResults = Mapping[FitTask, JobResult]

_TABLE_COLUMNS = ["arm", "score", "difference", "low", "high", "outcome", "failed"]


class Comparison:
    """The result of `compare`. Printing it shows `table` and the verdict.

    Attributes:
        verdict: ``verdict.outcomes`` maps each arm to its outcome, and ``str(verdict)`` is a one-sentence summary.
        table: One row per arm, then the trivial baseline, indexed by label. The columns are `score`, `difference` from
            the first arm, its confidence limits `low` and `high`, `outcome`, and the number of `failed` fits.
            The trivial baseline is the majority class or the mean of the training set, or the naive forecast, which
            repeats the last known value. It is omitted if a custom scorer cannot score it.
        runs: One row per fit behind the verdict: `arm`, `fold`, `seed` and `score`, which is NaN if the fit failed.
        sweeps: One row per sweep, fraction and arm: `sweep`, `share` (the fraction), `arm` and the columns of `table`.
            Each sweep includes the unmodified data, with the verdict's interval. The intervals of the other points
            hold simultaneously, by Bonferroni's correction.
        failures: One row per fit that failed or diverged, including those of the sweeps: `arm`, `fold`, `seed`,
            `train_size`, `sparsity` and `error`.
        curves: One row per epoch of each fit in `runs`: `arm`, `fold`, `seed` and the keys of the model's `history_`.
        confusion: For each arm of a classifier, the counts by true class (rows) and predicted class (columns), summed
            over folds and seeds.
        split: A description of the folds.
        report_data: All of the above with the settings and versions, in the form that the report and the plots read.
    """

    def __init__(self, plan: ComparisonPlan, results: _FitResults) -> None:
        main_results = {task: result for task, result in results.items() if task.condition == MAIN_CONDITION}
        self.runs: pd.DataFrame = _make_runs_table(results, MAIN_CONDITION)
        self.verdict: Verdict = _compute_condition_verdict(plan, results, MAIN_CONDITION)
        table_rows = _make_arm_rows(self.verdict) + _make_trivial_rows(plan, self.verdict)
        self.table: pd.DataFrame = pd.DataFrame(table_rows, columns=_TABLE_COLUMNS).set_index("arm")
        self.sweeps: pd.DataFrame = pd.DataFrame(
            [
                (name, fraction, *row)
                for name, conditions in plan.sweeps.items()
                for fraction, condition in conditions.items()
                for row in _make_arm_rows(_compute_condition_verdict(plan, results, condition))
            ],
            columns=["sweep", "share", *_TABLE_COLUMNS],
        )
        self.failures: pd.DataFrame = pd.DataFrame(
            [
                (task.arm.label, task.fold, task.seed, task.condition.train_size, task.condition.sparsity, result.error)
                for task, result in results.items()
                if result.error
            ],
            columns=["arm", "fold", "seed", "train_size", "sparsity", "error"],
        )
        self.curves: pd.DataFrame = pd.DataFrame(
            {"arm": task.arm.label, "fold": task.fold, "seed": task.seed} | epoch
            for task, result in main_results.items()
            for epoch in result.value.get("history", ())
        )
        self.confusion: dict[str, pd.DataFrame] = _sum_confusion_matrices(plan, main_results)
        self.split: str = plan.problem.folds.description
        self.report_data: ReportData = self._make_report_data(plan, results)

    def __repr__(self) -> str:
        return f"{self.table.to_string(na_rep='', float_format='{:.4g}'.format)}\n\n{self.verdict}"

    def to_html(self, path: StrPath) -> None:
        """Write the report as one self-contained HTML file.

        The page can be printed, and fits a screen that is at least 320 pixels wide. It names the data's file, without
        its directory. Two reports with the same fingerprint used the same values, labels and groups.

        Args:
            path: The file to write. It is replaced atomically.
        """
        from gatewise.report.page import render_page  # Only a report needs matplotlib, which is slow to import.

        write_atomically(path, render_page(self.report_data).encode())

    def to_json(self) -> dict[str, Any]:
        """Return the verdict and the tables as built-in types.

        Returns:
            A dict with the keys `outcomes`, `verdict` (the sentence), `baseline`, `scoring`, `margin`, `alpha`,
            `split`, `table`, `runs`, `sweeps` and `failures`. The last four are lists of rows. A missing number is NaN.
        """
        return {
            "outcomes": self.verdict.outcomes,
            "verdict": self.verdict.sentence,
            "baseline": self.verdict.baseline,
            "scoring": self.verdict.metric.name,
            "margin": self.verdict.margin,
            "alpha": self.verdict.alpha,
            "split": self.split,
            "table": self.table.reset_index().to_dict("records"),
            "runs": self.runs.to_dict("records"),
            "sweeps": self.sweeps.to_dict("records"),
            "failures": self.failures.to_dict("records"),
        }

    def _make_report_data(self, plan: ComparisonPlan, results: _FitResults) -> ReportData:
        verdict, metric, problem = self.verdict, self.verdict.metric, plan.problem
        sign, summary = metric.display_sign, problem.summarize_data()
        # The default margin of an error metric depends on the baseline's error, so it varies along a sweep.
        baseline_scores = self.sweeps.groupby(["sweep", "share"])["score"].transform(lambda scores: scores.iloc[0])
        margins = baseline_scores.map(metric.compute_default_margin) if plan.margin is None else plan.margin
        warning_messages = dict.fromkeys(message for result in results.values() for message in result.warning_messages)
        return ReportData(
            sentence=verdict.sentence,
            metric=MetricFormat(metric.display_name, metric.sign * sign > 0, metric.is_fraction),
            margin=verdict.margin,
            alpha=verdict.alpha,
            table=_convert_for_display(self.table, metric),
            fold_differences=pd.DataFrame({arm: sign * c.fold_differences for arm, c in verdict.contrasts.items()}),
            runs=self.runs.assign(score=sign * self.runs["score"]),
            sweeps=_convert_for_display(self.sweeps, metric).assign(margin=margins),
            curves=self.curves.astype({"arm": pd.CategoricalDtype(list(verdict.scores))} if len(self.curves) else {}),
            confusion=self.confusion,
            failures=self.failures,
            folds=pd.DataFrame(
                [(len(train), len(test), problem.describe_test_set(test)) for train, test in problem.folds],
                columns=["train", "test", "held_out"],
            ),
            source=plan.source.name if plan.source else "",
            size=summary.size,
            notes=[*summary.notes, *warning_messages],
            provenance=describe_provenance(plan, summary),
        )


def _make_runs_table(results: _FitResults, condition: SweepCondition) -> pd.DataFrame:
    rows = [
        (task.arm.label, task.fold, task.seed, result.value.get("score", np.nan))
        for task, result in results.items()
        if task.condition == condition
    ]
    return pd.DataFrame(rows, columns=["arm", "fold", "seed", "score"])


def _compute_condition_verdict(plan: ComparisonPlan, results: _FitResults, condition: SweepCondition) -> Verdict:
    # Bonferroni's correction over the conditions that the sweeps add.
    added_count = len({task.condition for task in results} - {MAIN_CONDITION})
    alpha = plan.alpha if condition == MAIN_CONDITION else plan.alpha / added_count
    runs, folds, metric = _make_runs_table(results, condition), plan.problem.folds, plan.problem.scoring.metric
    return compute_verdict(runs, folds, metric, margin=plan.margin, alpha=alpha, trivial_scores=plan.trivial_scores)


def _make_arm_rows(verdict: Verdict) -> list[tuple[object, ...]]:
    cells = {arm: (c.difference, c.low, c.high, c.outcome) for arm, c in verdict.contrasts.items()}
    return [
        (arm, score, *cells.get(arm, (np.nan, np.nan, np.nan, "baseline")), verdict.failure_counts[arm])
        for arm, score in verdict.scores.items()
    ]


def _make_trivial_rows(plan: ComparisonPlan, verdict: Verdict) -> list[tuple[object, ...]]:
    means = {name.removeprefix("the "): float(np.mean(scores)) for name, scores in plan.trivial_scores.items()}
    baseline_score = verdict.scores[verdict.baseline]
    return [(name, score, score - baseline_score, np.nan, np.nan, "trivial", 0) for name, score in means.items()]


def _sum_confusion_matrices(plan: ComparisonPlan, results: _FitResults) -> dict[str, pd.DataFrame]:
    if (classes := plan.problem.classes) is None:
        return {}
    counts = {arm.label: np.zeros((len(classes), len(classes)), np.int64) for arm in plan.arms}
    for task, result in results.items():
        for true_index, predicted_index, count in result.value.get("confusion", ()):
            counts[task.arm.label][true_index, predicted_index] += count
    return {arm: pd.DataFrame(matrix, classes, classes) for arm, matrix in counts.items()}


def _convert_for_display(table: pd.DataFrame, metric: ScoreMetric) -> pd.DataFrame:
    if metric.is_fraction:  # With few folds, the interval can exceed the possible range of a difference.
        return table.assign(low=table["low"].clip(lower=-1), high=table["high"].clip(upper=1))
    if metric.display_sign > 0:
        return table
    return table.assign(score=-table["score"], difference=-table["difference"], low=-table["high"], high=-table["low"])
