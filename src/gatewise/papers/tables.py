"""Metrics and claims as text tables, for the terminal, the report and the docs."""

import math
from collections.abc import Sequence
from typing import TypeGuard

from gatewise.papers.results import Claim, MetricRow

TextTable = tuple[list[str], list[list[str]]]
"""The header and the rows of cells."""

_FRACTION_WORDS = ("accuracy", "precision", "recall", "f1", "share")
_ACRONYMS = ("auc", "f1", "mse", "rmse")


def make_metric_table(rows: Sequence[MetricRow]) -> TextTable:
    """Tabulate each measured value beside the published one. Empty columns are omitted.

    >>> make_metric_table([MetricRow("sst", "test_accuracy", 0.9, published=0.983, std=0.012, run_count=3)])
    (['Metric', 'Arm', 'Paper', 'Ours', 'Runs'], [['test accuracy', 'sst', '98.30%', '90.00% ± 1.20', '3']])
    """
    header = ["Metric", "Arm", "Paper", "Ours", "Runs", "Difference (95% interval)"]
    cells = [_format_cells(row) for row in rows]
    columns = [column for column in range(len(header)) if any(line[column] for line in cells)]
    return [header[column] for column in columns], [[line[column] for column in columns] for line in cells]


def make_arm_table(rows: Sequence[MetricRow]) -> TextTable:
    """Tabulate the values with one row per arm and one column per metric, without differences.

    >>> make_arm_table([MetricRow("sst", "test_accuracy", 0.9, published=0.983), MetricRow("sst", "test_loss", 0.3)])
    (['Arm', 'Test accuracy', 'Test loss', 'Runs'], [['sst', '90.00% (paper: 98.30%)', '0.3', '1']])
    """
    metrics, cells = list(dict.fromkeys(row.metric for row in rows)), []
    for arm in dict.fromkeys(row.arm for row in rows):
        arm_rows = {row.metric: row for row in rows if row.arm == arm}
        values = (_format_combined_cell(arm_rows[metric]) if metric in arm_rows else "" for metric in metrics)
        cells.append([arm, *values, " or ".join(dict.fromkeys(str(row.run_count) for row in arm_rows.values()))])
    return ["Arm", *(name[0].upper() + name[1:] for name in map(format_metric_name, metrics)), "Runs"], cells


def make_claim_table(claims: Sequence[Claim]) -> TextTable:
    """Tabulate each claim with its evidence and its outcome."""
    return ["Claim", "Found", "Statement"], [[claim.claim, claim.evidence, format_statement(claim)] for claim in claims]


def format_statement(claim: Claim) -> str:
    """Return the claim's outcome, with its reason or a mention of the reduced run."""
    if claim.reason:
        return f"{claim.statement}: {claim.reason}"
    return f"{claim.statement} in a reduced run" if claim.reduced else claim.statement


def format_difference(difference: float, low: float | None, high: float | None, as_points: bool = False) -> str:
    """Format a difference and its interval, if finite. `as_points` converts fractions to percentage points.

    >>> format_difference(0.01, -0.005, 0.025, as_points=True), format_difference(-2.5, math.nan, math.nan)
    ('+1.00 points (-0.50 to +2.50)', '-2.5')
    """
    if not _is_finite(difference):
        return "nothing, as the fits diverged"
    mean, *bounds = (f"{100 * x:+.2f}" if as_points else f"{x:+.3g}" for x in (difference, low, high) if _is_finite(x))
    return mean + " points" * as_points + (f" ({' to '.join(bounds)})" if bounds else "")


def format_values(row: MetricRow) -> tuple[str, str]:
    """Return the published value, or "" if there is none, and the measured value with its standard deviation."""

    def format_value(value: float | None) -> str:
        return format(value, ".2%" if _is_fraction(row) else ".4g") if _is_finite(value) else ""

    measured = format_value(row.value) or "diverged"
    if _is_finite(row.std):
        measured += f" ± {format_value(row.std).removesuffix('%') if _is_fraction(row) else format(row.std, '.3g')}"
    return format_value(row.published), measured


def format_metric_name(metric: str) -> str:
    """Convert a metric's identifier to words.

    >>> format_metric_name("test_rmse")
    'test RMSE'
    """
    return " ".join(word.upper() if word in _ACRONYMS else word for word in metric.split("_"))


def _is_finite(value: float | None) -> TypeGuard[float]:
    return value is not None and math.isfinite(value)


def _is_fraction(row: MetricRow) -> bool:
    return any(word in row.metric.split("_") for word in _FRACTION_WORDS)


def _format_combined_cell(row: MetricRow) -> str:
    published, measured = format_values(row)
    return f"{measured} (paper: {published})" if published else measured


def _format_cells(row: MetricRow) -> list[str]:
    gain = format_difference(row.difference, row.low, row.high, _is_fraction(row)) if _is_finite(row.difference) else ""
    return [format_metric_name(row.metric), row.arm, *format_values(row), str(row.run_count), gain]
