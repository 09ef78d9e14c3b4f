"""The HTML report of an experiment."""

from collections import Counter
from collections.abc import Iterator
from functools import partial
from typing import Any

import pandas as pd

from gatewise._utils.files import StrPath, write_atomically
from gatewise.papers.experiments import Reproduction
from gatewise.papers.results import PlotSpec, ProtocolResult
from gatewise.papers.tables import make_metric_table
from gatewise.parallel.cache_keys import get_environment_versions
from gatewise.report.page import load_template
from gatewise.report.published import compute_published_comparison_height, plot_published_comparison
from gatewise.report.svg import render_inline_svg

_HEADINGS = {"published": "As published", "fair": "The fair protocol", "claims": "Qualitative claims"}


def write_report(reproduction: Reproduction, path: StrPath) -> None:
    """Write the claims, the measured and published values, and the plots as one HTML file, atomically."""
    page = load_template("reproduction.html").render(
        run=reproduction,
        statements=Counter(claim.statement for claim in reproduction.claims),
        sections=[_build_section(protocol, result) for protocol, result in reproduction.results.items()],
        versions=get_environment_versions(),
    )
    write_atomically(path, page.encode())


def _build_section(protocol: str, result: ProtocolResult) -> dict[str, Any]:
    metrics = dict.fromkeys(row.metric for row in result.rows)
    return {
        "protocol": protocol,
        "heading": _HEADINGS.get(protocol, protocol),
        "result": result,
        "tables": [make_metric_table([row for row in result.rows if row.metric == metric]) for metric in metrics],
        "plots": [
            (plot, render_inline_svg(plot.draw, plot.height, plot.title, f"{protocol} {index}"))
            for index, plot in enumerate([*_make_overview_plot(result), *result.plots])
        ],
    }


def _make_overview_plot(result: ProtocolResult) -> Iterator[PlotSpec]:
    """Yield the plot of measured against published test accuracies, if any are published."""
    rows = [row for row in result.rows if row.metric == "test_accuracy"]
    if any(row.published is not None for row in rows):
        table = pd.DataFrame(row.to_json() for row in rows).astype({"spread": float, "published": float})
        caption = "Error bars are one standard deviation." if table["spread"].notna().any() else ""
        height = compute_published_comparison_height(table)
        yield PlotSpec("Measured and published accuracy", partial(plot_published_comparison, table), caption, height)
