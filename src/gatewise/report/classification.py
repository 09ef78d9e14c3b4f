"""Confusion matrices and ROC curves."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from numpy.typing import NDArray
from sklearn.metrics import auc, roc_curve

from gatewise._utils.formatting import format_count
from gatewise.exceptions import DataError
from gatewise.report.labels import (
    CHARACTER_WIDTH,
    LINE_HEIGHT,
    add_legend,
    estimate_text_width,
    get_text_properties,
    set_row_labels,
    shorten_labels,
    wrap_labels,
)
from gatewise.report.style import GRAY, get_line_style, get_size_in_points, prepare_axes

_MAX_ANNOTATED_CLASSES, _MAX_NAMED_CURVES, _WORST_COUNT = 12, 10, 5


def plot_confusion_matrix(counts: pd.DataFrame, ax: Axes | None = None) -> Axes:
    """Plot `counts` by true class (rows) and predicted class (columns), shaded by their fraction of the row."""
    class_count, values = len(counts), counts.to_numpy()
    height = compute_confusion_matrix_height(class_count) + 1.2
    ax = prepare_axes(ax, "Predicted class", "True class", grid=None, height=height)
    fractions = values / np.maximum(values.sum(axis=1, keepdims=True), 1)
    # The square root makes rare errors visible.
    ax.imshow(np.sqrt(fractions), cmap="Blues", vmin=0, vmax=1, aspect="auto", interpolation="none")
    ax.spines[:].set_visible(False)
    ax.tick_params(length=0)

    width, height = get_size_in_points(ax)
    fit_labels = wrap_labels if height / class_count > 2 * LINE_HEIGHT else shorten_labels
    rows = columns = fit_labels(counts.index, max(int(width / CHARACTER_WIDTH / 2.6), 10))
    label_width = _measure_widest_line(rows)
    cell_width = (width - CHARACTER_WIDTH * label_width) / class_count / CHARACTER_WIDTH  # In characters.
    if label_width + 1 > cell_width and label_width > 3:  # The names do not fit under the columns.
        columns = [str(number) for number in range(1, class_count + 1)]
        rows = [f"{label} ({number})" for label, number in zip(rows, columns, strict=True)]
        ax.set_xlabel("Predicted class (number)")
    set_row_labels(ax, rows)
    stride = math.ceil((_measure_widest_line(columns) + 0.5) / max(cell_width, 0.01))
    ax.set_xticks(range(0, class_count, stride), columns[::stride], **get_text_properties(columns))

    if class_count <= _MAX_ANNOTATED_CLASSES:
        for (row, column), count in np.ndenumerate(values):
            if count or class_count <= 4:
                text = str(count) if len(str(count)) <= max(cell_width, 3) else f"{count / 1000:.0f}k"
                color = "white" if fractions[row, column] > 0.4 else "black"
                ax.text(column, row, text, ha="center", va="center", color=color, fontsize=9)
    return ax


def _measure_widest_line(labels: list[str]) -> float:
    return max(estimate_text_width(line) for label in labels for line in label.split("\n"))


def compute_confusion_matrix_height(class_count: int) -> float:
    """Return the height in inches at which `plot_confusion_matrix` labels every class, for up to about 50."""
    return min(max(1.9 + 0.16 * min(class_count, 9), 0.75 + 0.16 * class_count), 9)


def plot_roc(
    is_positive: NDArray[np.bool_], scores: NDArray[Any], classes: Sequence[object], ax: Axes | None = None
) -> Axes:
    """Plot one-versus-rest ROC curves. With more than ten, the legend names the five with the lowest AUC.

    Args:
        is_positive: Whether each sample is in each class, shape `(sample_count, class_count)`.
        scores: The predicted scores, with the same shape.
        classes: The name of each class.
        ax: The axes, or None for a new figure.

    Returns:
        The axes.

    Raises:
        DataError: If the samples have fewer than two classes.
    """
    # Two classes need only one curve. A class with no positive or no negative sample has none.
    columns = [i for i in range(len(classes) == 2, len(classes)) if 0 < is_positive[:, i].sum() < len(is_positive)]
    if not columns:
        raise DataError("A ROC curve needs samples of at least two classes")
    curves = {column: roc_curve(is_positive[:, column], scores[:, column])[:2] for column in columns}
    areas = {column: auc(*curve) for column, curve in curves.items()}
    named = columns if len(columns) <= _MAX_NAMED_CURVES else sorted(columns, key=areas.__getitem__)[:_WORST_COUNT]

    ax = prepare_axes(ax, "False positive rate", "True positive rate", grid="both", height=5)
    ax.plot([0, 1], [0, 1], color=GRAY, linewidth=0.8)
    handles = [ax.plot(*curves[column], zorder=3, **get_line_style(index))[0] for index, column in enumerate(named, 1)]
    names, suffixes = [classes[column] for column in named], [f" (AUC {areas[column]:.3f})" for column in named]
    if others := [column for column in columns if column not in named]:
        lines = [ax.plot(*curves[column], color=GRAY, linewidth=0.6, alpha=0.45)[0] for column in others]
        handles.append(lines[0])
        names.append(format_count(len(others), "other"))
        suffixes.append(f" (mean {np.mean([areas[column] for column in others]):.3f})")
    ax.set(xlim=(-0.02, 1.02), ylim=(-0.02, 1.02))
    add_legend(ax, handles, names, suffixes)
    return ax
