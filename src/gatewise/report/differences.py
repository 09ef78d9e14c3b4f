"""Plots of each arm's difference from the baseline."""

import textwrap
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator, PercentFormatter

from gatewise.exceptions import ParameterError
from gatewise.report.data import MetricFormat, ReportData
from gatewise.report.labels import add_legend, get_text_properties, set_row_labels, shorten_labels, wrap_labels
from gatewise.report.style import GRAY, get_line_style, get_marker_style, prepare_axes

SWEEP_LABELS = {"train_size": "Fraction of the training data", "sparsity": "Fraction of values zeroed"}

_MARGIN_STYLE: dict[str, Any] = {"color": GRAY, "alpha": 0.2, "linewidth": 0}
_FOLD_STYLE: dict[str, Any] = {"markerfacecolor": "none", "markersize": 4}
# A longer line overflows a phone-sized figure in a wide font, such as DejaVu Sans.
_MAX_LABEL_LINE_LENGTH = 31


def plot_differences(data: ReportData, ax: Axes | None = None) -> Axes:
    """Plot one row per arm: its difference from the baseline in each fold, and the mean with its interval."""
    metric, arms = data.metric, list(data.fold_differences)
    ax = prepare_axes(ax, "", grid="x", height=compute_differences_height(data))
    margin_handle = ax.axvspan(-data.margin * metric.scale, data.margin * metric.scale, **_MARGIN_STYLE)
    ax.axvline(0, color=GRAY, linewidth=1)
    for row, arm in enumerate(arms):
        style, differences = get_marker_style(row + 1), data.fold_differences[arm].to_numpy() * metric.scale
        mean, low, high = data.table.iloc[row + 1][["difference", "low", "high"]].to_numpy(float) * metric.scale
        # Offset the folds vertically, so that equal differences do not overlap.
        y = row + np.linspace(0.14, 0.34, len(differences))
        ax.plot(differences, y, "o", color=style["color"], markeredgewidth=0.8, **_FOLD_STYLE)
        ax.plot([low, high], [row - 0.08] * 2, color=style["color"], linewidth=2.2, marker="|", markersize=8)
        ax.plot(mean, row - 0.08, markersize=7.5, **style)
    set_row_labels(ax, wrap_labels(arms, 13))
    limit = max(map(abs, ax.get_xlim())) * 1.05
    ax.set(xlim=(-limit, limit), ylim=(len(arms) - 0.45, -0.5))
    ax.xaxis.set_major_locator(MaxNLocator(5, symmetric=True, steps=[1, 2, 5, 10]))
    label = _format_axis_label(metric)
    ax.set_xlabel(label, **get_text_properties([label]))
    left, right = ("worse", "better") if metric.higher_is_better else ("better", "worse")
    for x, text, alignment in ((0, f"← {left}", "left"), (1, f"{right} →", "right")):
        ax.text(x, 1.02, text, transform=ax.transAxes, ha=alignment, va="bottom", fontsize=9)
    [interval_handle] = ax.plot([], [], color=GRAY, linewidth=2.2)
    [fold_handle] = ax.plot([], [], "o", color=GRAY, **_FOLD_STYLE)
    add_legend(ax, [interval_handle, fold_handle, margin_handle], ["interval", "fold", "margin"])
    return ax


def compute_differences_height(data: ReportData) -> float:
    """Return the height in inches that `plot_differences` needs."""
    return 1.55 + 0.55 * data.fold_differences.shape[1]


def plot_sweep(data: ReportData, name: str, ax: Axes | None = None) -> Axes:
    """Plot each arm's difference from the baseline, with its interval, at each fraction of the sweep `name`."""
    rows, metric, arms = data.sweeps[data.sweeps["sweep"] == name], data.metric, list(data.fold_differences)
    if rows.empty:
        raise ParameterError(
            f"The comparison has no sweep {name!r}. Pass train_sizes= to compare for the sweep 'train_size', "
            "or sparsity= for 'sparsity'."
        )
    ax = prepare_axes(ax, SWEEP_LABELS[name])
    margins = rows.groupby("share")["margin"].first() * metric.scale
    margin_handle = ax.fill_between(margins.index, -margins, margins, **_MARGIN_STYLE)
    ax.axhline(0, color=GRAY, linewidth=1)
    x_range, handles = np.ptp(margins.index), []
    # Offset the arms horizontally, so that their intervals do not overlap.
    offsets = (np.arange(len(arms)) - (len(arms) - 1) / 2) * x_range * min(0.02, 0.08 / len(arms))
    for index, (arm, offset) in enumerate(zip(arms, offsets, strict=True), 1):
        arm_rows, style = rows[rows["arm"] == arm], get_line_style(index) | get_marker_style(index)
        mean, low, high = arm_rows[["difference", "low", "high"]].to_numpy(float).T * metric.scale
        ax.vlines(arm_rows["share"] + offset, low, high, color=style["color"], linewidth=1.2)
        handles += ax.plot(arm_rows["share"] + offset, mean, markersize=5, **style)
    ax.xaxis.set_major_formatter(PercentFormatter(1, decimals=None if x_range < 0.1 else 0))
    ax.xaxis.set_major_locator(MaxNLocator(6, steps=[1, 2, 5, 10]))
    label = f"{_format_axis_label(metric)}\n{'higher' if metric.higher_is_better else 'lower'} is better"
    ax.set_ylabel(label, **get_text_properties([label]))
    add_legend(ax, [*handles, margin_handle], [*arms, "margin"])
    return ax


def _format_axis_label(metric: MetricFormat) -> str:
    [name] = shorten_labels([metric.name], 20)
    return textwrap.fill(f"Difference in {name}{' (points)' if metric.is_fraction else ''}", _MAX_LABEL_LINE_LENGTH)
