"""The axes setup and the colour-blind-safe styles that all plots use."""

from typing import Any

from matplotlib.axes import Axes

# The Okabe-Ito palette without its yellow, which has too little contrast on white. Index 0, grey, is the baseline.
COLORS = ("#4d4d4d", "#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9")
# The lengths 7, 8 and 5 are coprime, so a combination of colour and marker or dash repeats as late as possible.
_MARKERS = ("o", "s", "^", "D", "v", "P", "X", "*")
_DASHES = ((0, (4, 1.5)), "solid", (0, (1, 1.2)), (0, (5, 1.2, 1, 1.2)), (0, (8, 2)))
GRAY = "#8c8c8c"


def get_line_style(index: int) -> dict[str, Any]:
    """Return the matplotlib keywords for the line at `index`."""
    return {"color": COLORS[index % len(COLORS)], "linestyle": _DASHES[index % len(_DASHES)], "linewidth": 1.6}


def get_marker_style(index: int) -> dict[str, Any]:
    """Return the matplotlib keywords for the set of points at `index`."""
    return {"color": COLORS[index % len(COLORS)], "marker": _MARKERS[index % len(_MARKERS)]}


def prepare_axes(ax: Axes | None, xlabel: str, ylabel: str = "", *, grid: Any = "y", height: float = 4.2) -> Axes:
    """Apply the labels and the common style.

    Args:
        ax: The axes, or None for those of a new pyplot figure.
        xlabel: The label of the x axis.
        ylabel: The label of the y axis.
        grid: The axis that gets grid lines: "x", "y", "both" or None.
        height: The height of a new figure, in inches.

    Returns:
        The axes.
    """
    if ax is None:
        from matplotlib import pyplot  # Imported late, because it selects a back end for the whole process.

        ax = pyplot.figure(figsize=(6, height), layout="constrained").add_subplot()
    ax.set_xlabel(xlabel, parse_math=False)
    ax.set_ylabel(ylabel, parse_math=False)
    ax.spines[["top", "right"]].set_visible(False)
    if grid:
        ax.grid(axis=grid, color=GRAY, alpha=0.2, linewidth=0.6)
        ax.set_axisbelow(True)
    return ax


def get_size_in_points(ax: Axes) -> tuple[float, float]:
    """Return the current width and height of `ax`."""
    scale = 72 / ax.figure.dpi
    return ax.bbox.width * scale, ax.bbox.height * scale
