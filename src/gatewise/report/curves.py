"""Line plots against the epoch, the time step or the input."""

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import LogFormatter, MaxNLocator

from gatewise._utils.formatting import format_name_list
from gatewise.exceptions import DataError, ParameterError
from gatewise.report.labels import add_legend
from gatewise.report.style import get_line_style, get_marker_style, prepare_axes


def plot_learning_curves(curves: pd.DataFrame, column: str = "loss", ax: Axes | None = None) -> Axes:
    """Plot each arm's median and interquartile range over its fits, by epoch.

    Args:
        curves: One row per fit and epoch, with the columns arm, epoch and `column`. If arm is categorical, the order
            of its categories assigns the line styles.
        column: The metric to plot.
        ax: The axes, or None for a new figure.

    Returns:
        The axes.

    Raises:
        ParameterError: If `curves` has no metric `column`.
    """
    metrics = [name for name in curves if name not in ("arm", "fold", "seed", "epoch")]
    if column not in metrics:
        raise ParameterError(
            f"The history has no {column!r}, only {format_name_list(metrics)}. The val_ metrics need validation data."
        )
    label = f"Validation {column.removeprefix('val_')}" if column.startswith("val_") else f"Training {column}"
    ax = prepare_axes(ax, "Epoch", label)
    _plot_medians(ax, curves, "arm", "epoch", column, (0.25, 0.75))
    if "loss" in column and curves[column].max() > 30 * curves[column].min() > 0:
        _set_log_scale(ax)
    return ax


def plot_beta_history(table: pd.DataFrame, ax: Axes | None = None) -> Axes:
    """Plot the median and range of each layer's beta by epoch. `table` has the columns layer, epoch and beta."""
    ax = prepare_axes(ax, "Epoch", "Beta")
    _plot_medians(ax, table, "layer", "epoch", "beta", (0, 1))
    return ax


def plot_gradient_through_time(table: pd.DataFrame, ax: Axes | None = None) -> Axes:
    """Plot each layer's gradient norm on a log scale. `table` has the columns layer, steps_back and norm."""
    ax = prepare_axes(ax, "Steps before the last", "Gradient norm")
    _plot_medians(ax, table, "layer", "steps_back", "norm", (0, 1))
    if (table["norm"] > 0).any():
        _set_log_scale(ax)
    return ax


def _plot_medians(ax: Axes, table: pd.DataFrame, by: str, x: str, y: str, band_quantiles: tuple[float, float]) -> None:
    if table.empty:
        raise DataError(f"Cannot plot {y}: the table has no rows")
    names = table[by].cat.categories if table[by].dtype == "category" else table[by].unique()
    handles = {}
    for index, name in enumerate(names, len(names) == 1):  # A single line skips the baseline's style.
        if not (rows := table[table[by] == name]).empty:
            style, values = get_line_style(index), rows.groupby(x)[y]
            median, low, high = (values.quantile(quantile) for quantile in (0.5, *band_quantiles))
            ax.fill_between(median.index, low, high, color=style["color"], alpha=0.16, linewidth=0)
            style |= get_marker_style(index) | {"markersize": 3.5, "markevery": max(len(median) // 8, 1)}
            [handles[name]] = ax.plot(median.index, median, **style)
    ax.xaxis.set_major_locator(MaxNLocator(6, integer=True, min_n_ticks=1, steps=[1, 2, 5, 10]))
    add_legend(ax, list(handles.values()), handles)


def _set_log_scale(ax: Axes) -> None:
    ax.set_yscale("log", nonpositive="mask")
    ax.yaxis.set_major_formatter("{x:g}")
    ax.yaxis.set_minor_formatter(LogFormatter(minor_thresholds=(1, 0.4)))
