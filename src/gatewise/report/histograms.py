"""Ridgeline plots of the histograms that the probes return."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from gatewise.exceptions import DataError
from gatewise.report.labels import set_row_labels, shorten_labels
from gatewise.report.style import get_line_style, prepare_axes


def plot_histograms(table: pd.DataFrame, ax: Axes | None = None, *, xlabel: str = "Value") -> Axes:
    """Plot one row per histogram, scaled to its peak. `table` has layer, left, right, count and optionally gate."""
    if table.empty:
        raise DataError("Cannot plot histograms: the table has no rows")
    groups = list(table.groupby([name for name in ("layer", "gate") if name in table], sort=False))
    ax = prepare_axes(ax, xlabel, grid="x", height=min(1.2 + 0.45 * len(groups), 12))
    colors = {layer: get_line_style(index)["color"] for index, layer in enumerate(table["layer"].unique(), 1)}
    for row, (key, bins) in enumerate(groups):
        edges, counts = np.append(bins["left"], bins["right"].iloc[-1]), bins["count"].to_numpy()
        baseline, color = row + 0.4, colors[key[0]]
        tops = baseline - 0.85 * counts / max(counts.max(), 1)
        # The outline keeps a very narrow histogram visible.
        ax.stairs(tops, edges, baseline=baseline, fill=True, facecolor=(color, 0.35), edgecolor=color, linewidth=0.9)
    labels = dict(zip(colors, shorten_labels(colors, 32), strict=True))
    set_row_labels(ax, [" ".join([labels[layer], *map(str, gate)]) for (layer, *gate), _ in groups])
    ax.set_ylim(len(groups) - 0.45, -0.55)
    ax.xaxis.set_major_locator(MaxNLocator(5))
    return ax
