"""The report of a comparison: one HTML file without scripts or network requests."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined, Template
from markupsafe import Markup

from gatewise._utils.formatting import escape_unprintable, format_count, format_name_list
from gatewise.report.classification import compute_confusion_matrix_height, plot_confusion_matrix
from gatewise.report.curves import plot_learning_curves
from gatewise.report.data import ReportData
from gatewise.report.differences import SWEEP_LABELS, compute_differences_height, plot_differences, plot_sweep
from gatewise.report.svg import render_inline_svg

_TOP_ERROR_COUNT = 3


def load_template(name: str) -> Template:
    """Load the template `name` from ``templates/``. It escapes HTML and control characters in every value."""
    environment = Environment(
        loader=PackageLoader(__package__),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=lambda value: value if isinstance(value, Markup) else escape_unprintable(value),
    )
    environment.filters["format_count"] = format_count
    return environment.get_template(name)


def render_page(data: ReportData) -> str:
    """Return the report's HTML, which depends only on `data`."""
    return load_template("page.html").render(
        report=data,
        metric=data.metric,
        rows=list(data.table.rename_axis("arm").reset_index().itertuples()),
        has_overridden_outcome=_has_overridden_outcome(data),
        differences=render_inline_svg(
            partial(plot_differences, data),
            compute_differences_height(data) - 0.1,
            "Each arm's difference from the baseline, with its interval. The table above has the values.",
            "differences",
        ),
        sweeps=list(_render_sweeps(data)),
        curves=list(_render_curves(data)),
        confusions=list(_render_confusion_matrices(data)),
        failures=list(_group_failures(data)),
        folds=list(_group_runs_by_fold(data)),
    )


def _has_overridden_outcome(data: ReportData) -> bool:
    """Return whether an arm is inconclusive although its interval alone would give another outcome."""
    rows = data.table[data.table["outcome"] == "inconclusive"]
    is_within_margin = (rows["low"] >= -data.margin) & (rows["high"] <= data.margin)
    return bool((is_within_margin | (rows["low"] > 0) | (rows["high"] < 0)).any())


def _compute_legend_height(names: list[str]) -> float:
    """Return an upper bound in inches."""
    return 0.17 * (len(names) if max(map(len, names)) > 12 else (len(names) + 1) // 2)


def _render_sweeps(data: ReportData) -> Iterator[dict[str, Any]]:
    height = 2.6 + _compute_legend_height([*data.fold_differences, "margin"])
    for name, rows in data.sweeps.groupby("sweep", sort=False):
        description = f"The difference from the baseline by {SWEEP_LABELS[str(name)].lower()}. The values follow."
        plot = render_inline_svg(partial(plot_sweep, data, str(name)), height, description, str(name))
        yield {"name": name, "plot": plot, "rows": list(rows.itertuples())}


def _render_curves(data: ReportData) -> Iterator[dict[str, Any]]:
    height = 2.4 + _compute_legend_height([data.baseline, *data.fold_differences])
    for column in ("loss", "val_loss"):
        if column in data.curves and data.curves[column].notna().any():
            draw = partial(plot_learning_curves, data.curves, column)
            yield {"column": column, "plot": render_inline_svg(draw, height, "Each arm's loss by epoch.", column)}


def _render_confusion_matrices(data: ReportData) -> Iterator[dict[str, Any]]:
    for index, (arm, counts) in enumerate(data.confusion.items()):
        if not (total := int(counts.to_numpy().sum())):
            continue  # Every fit failed.
        errors = counts.to_numpy() * ~np.eye(len(counts), dtype=bool)
        largest = np.unravel_index(np.argsort(-errors, axis=None, kind="stable")[:_TOP_ERROR_COUNT], errors.shape)
        draw, height = partial(plot_confusion_matrix, counts), compute_confusion_matrix_height(len(counts))
        yield {
            "arm": arm,
            "plot": render_inline_svg(draw, height, "Test samples by true and predicted class.", f"confusion {index}"),
            "total": total,
            "error_count": int(errors.sum()),
            "top_errors": [
                (counts.index[row], counts.columns[column], int(errors[row, column]))
                for row, column in zip(*largest, strict=True)
                if errors[row, column]
            ],
        }


def _group_failures(data: ReportData) -> Iterator[dict[str, Any]]:
    def describe_fit(fit: Any) -> str:
        train_size = f" with {100 * fit.train_size:g}% of the data" if fit.train_size < 1 else ""
        sparsity = f" with {100 * fit.sparsity:g}% zeroed" if fit.sparsity else ""
        return f"fold {fit.fold} (seed {fit.seed}){train_size}{sparsity}"

    for (arm, error), fits in data.failures.groupby(["arm", "error"], sort=False):
        descriptions = format_name_list(map(describe_fit, fits.itertuples()))
        yield {"arm": arm, "error": error, "count": len(fits), "fits": descriptions}


def _group_runs_by_fold(data: ReportData) -> Iterator[dict[str, Any]]:
    for fold, sizes in enumerate(data.folds.itertuples()):
        runs = data.runs[data.runs["fold"] == fold]
        seeds = [(seed, list(rows["score"])) for seed, rows in runs.groupby("seed", sort=False)]
        yield {"number": fold, "sizes": sizes, "seeds": seeds}
