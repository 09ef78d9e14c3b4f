"""The plot of reproduced accuracies beside the published ones."""

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator, PercentFormatter

from gatewise.report.labels import add_legend, set_row_labels, shorten_labels
from gatewise.report.style import COLORS, prepare_axes


def plot_published_comparison(rows: pd.DataFrame, ax: Axes | None = None) -> Axes:
    """Plot one line for each of `rows`, which has the columns arm, value, spread and published."""
    ax = prepare_axes(ax, "Test accuracy", grid="both", height=compute_published_comparison_height(rows))
    y = range(len(rows))
    ax.hlines(y, rows["value"] - rows["spread"], rows["value"] + rows["spread"], color=COLORS[1], linewidth=1.5)
    [reproduced] = ax.plot(rows["value"], y, "o", color=COLORS[1], markersize=4.5)
    [published] = ax.plot(rows["published"], y, "D", color=COLORS[0], markerfacecolor="none", markersize=6)
    set_row_labels(ax, shorten_labels(rows["arm"], 30))
    ax.set_ylim(len(rows) - 0.5, -0.5)
    ax.xaxis.set_major_locator(MaxNLocator(3, steps=[1, 2, 5, 10]))
    ax.xaxis.set_major_formatter(PercentFormatter(1))
    add_legend(ax, [reproduced, published], ["ours", "paper"])
    return ax


def compute_published_comparison_height(rows: pd.DataFrame) -> float:
    """Return the height in inches that `plot_published_comparison` needs."""
    return 1.2 + 0.2 * len(rows)
