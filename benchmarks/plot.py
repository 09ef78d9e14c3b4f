"""Plots each layer's speedup over the best baseline at every shape."""

from pathlib import Path

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, NullLocator

from benchmarks import summary
from benchmarks.results import Results, Row
from benchmarks.shapes import MODES, ProblemShape

# Okabe-Ito colours, each with a distinct marker so that the plot does not rely on colour alone.
_STYLES = {"SSTGRU": ("#0072B2", "o"), "GRU": ("#E69F00", "s"), "LSTM": ("#009E73", "^")}
_MARKER_OFFSET = 0.2  # A fraction of the row height, so that equal speedups do not overlap.


def save_plot(report_data: Results, path: Path) -> None:
    machine = report_data["machine"]
    rows = [row for row in report_data.get("layers", []) if row["cell"] in _STYLES and summary.find_best_baseline(row)]
    shapes = sorted({ProblemShape(*row["shape"]) for row in rows}, key=lambda shape: (shape.hidden_size, shape))
    figure = Figure(figsize=(10, 2.2 + 0.24 * len(shapes)), layout="constrained")
    panels = figure.subplots(1, len(MODES), sharex=True, sharey=True)
    for axes, mode in zip(panels, MODES, strict=True):
        _draw_panel(axes, [row for row in rows if row["mode"] == mode], shapes)
        axes.set_xlabel(f"{mode.capitalize()}: times as fast as the best peer")
    ratios = [1.0, *summary.compute_speedups(rows)]
    panels[0].set(xlim=(min(ratios) / 1.3, max(ratios) * 1.3), ylim=(len(shapes) - 0.4, -0.6))
    panels[0].set_yticks(range(len(shapes)), map(str, shapes), fontsize=9)
    panels[0].set_ylabel("batch, steps, inputs, units")
    figure.suptitle(
        f"gatewise against the best peer at each shape: {machine['processor']}, {machine['threads']} threads"
    )
    figure.savefig(path, dpi=110)


def _draw_panel(axes: Axes, rows: list[Row], shapes: list[ProblemShape]) -> None:
    for index, (cell, (colour, marker)) in enumerate(_STYLES.items()):
        if group := [row for row in rows if row["cell"] == cell]:
            heights = [shapes.index(ProblemShape(*row["shape"])) + (index - 1) * _MARKER_OFFSET for row in group]
            label = f"{cell}\nmean {summary.compute_mean_speedup(group):.1f}x"
            axes.scatter(
                summary.compute_speedups(group), heights, s=26, color=colour, marker=marker, label=label, zorder=3
            )
    for height in range(0, len(shapes), 2):
        axes.axhspan(height - 0.5, height + 0.5, color="0.95", zorder=0)
    axes.axvline(1, color="black", linewidth=1)
    axes.set_xscale("log")
    axes.xaxis.set(major_locator=LogLocator(subs=(1, 2, 5)), minor_locator=NullLocator())
    axes.xaxis.set_major_formatter("{x:g}x")
    axes.grid(axis="x", color="0.85")
    axes.spines[["top", "right"]].set_visible(False)
    if rows:
        axes.legend(loc="lower center", bbox_to_anchor=(0.5, 1), ncols=len(_STYLES), frameon=False, handletextpad=0)
