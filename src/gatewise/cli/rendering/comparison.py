"""A comparison of activations, as text. `Comparison.to_json` defines its JSON."""

import math
from pathlib import Path
from typing import TYPE_CHECKING, Any

from gatewise.cli.rendering.console import print_lines, print_table

if TYPE_CHECKING:
    from gatewise.comparison import Comparison

_SWEEP_TITLES = {"train_size": "By fraction of the training data", "sparsity": "By fraction of values zeroed"}


def print_comparison(result: "Comparison", report_path: Path | None) -> None:
    """Print the tables, and then the verdict, which thus stays on the screen."""
    report_data, metric = result.report_data, result.report_data.metric
    header = ["Arm", metric.name, "Difference", "Interval", "Outcome"]

    def format_cells(row: Any) -> list[str]:
        difference = "" if math.isnan(row.difference) else metric.format_difference(row.difference) + metric.unit
        interval = "" if math.isnan(row.low) else " to ".join(map(metric.format_difference, (row.low, row.high)))
        return [row.arm, metric.format_score(row.score), difference, interval, row.outcome]

    print_lines(result.split)
    print_table(header, map(format_cells, report_data.table.reset_index().itertuples()))
    for sweep, table in report_data.sweeps.groupby("sweep", sort=False):
        pairs = zip(table["share"], table.itertuples(), strict=True)
        rows = ([f"{100 * fraction:g}%", *format_cells(row)] for fraction, row in pairs)
        print_table(["Fraction", *header], rows, title=_SWEEP_TITLES[str(sweep)])
    print_lines("")
    for arm, errors in result.failures.groupby("arm", sort=False)["error"]:
        print_lines(f"Failed fits of {arm}: {len(errors)}, the first with {errors.iloc[0]}")
    if report_path:
        print_lines(f"Report: {report_path}")
    print_lines(f"Verdict: {result.verdict}")
