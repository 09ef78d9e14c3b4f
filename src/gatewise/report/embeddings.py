"""Scatter plots of two-dimensional embeddings."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.patheffects import withStroke
from numpy.typing import NDArray
from sklearn.decomposition import PCA
from sklearn.manifold import TSNE

from gatewise.exceptions import DataError
from gatewise.report.labels import (
    CHARACTER_WIDTH,
    LINE_HEIGHT,
    add_legend,
    estimate_text_width,
    get_text_properties,
    shorten_labels,
)
from gatewise.report.style import get_marker_style, get_size_in_points, prepare_axes

_MAX_LEGEND_CLASSES = 14


def plot_pca(features: NDArray[Any], y: NDArray[Any] | None, ax: Axes | None = None) -> Axes:
    """Plot `features`, shape `(sample_count, feature_count)`, on two principal components, coloured by `y`."""
    model = PCA(2, random_state=0)
    points = model.fit_transform(_prepare_features(features))
    first, second = model.explained_variance_ratio_
    xlabel, ylabel = f"Component 1 ({first:.0%} of the variance)", f"Component 2 ({second:.0%})"
    return _plot_points(prepare_axes(ax, xlabel, ylabel, grid=None, height=5), points, y)


def plot_tsne(features: NDArray[Any], y: NDArray[Any] | None, seed: int = 0, ax: Axes | None = None) -> Axes:
    """Plot a t-SNE embedding of `features`, shape `(sample_count, feature_count)`, coloured by `y`."""
    features = _prepare_features(features)
    # The outputs of a squared activation can be too small for t-SNE's search for each point's bandwidth.
    scaled = features / features.std(axis=0).max()
    points = TSNE(perplexity=min(30, (len(features) - 1) / 3), max_iter=500, random_state=seed).fit_transform(scaled)
    ax = prepare_axes(ax, "t-SNE 1", "t-SNE 2", grid=None, height=5)
    ax.set(xticks=[], yticks=[])  # The coordinates have no meaningful scale.
    return _plot_points(ax, points, y)


def _prepare_features(features: NDArray[Any]) -> NDArray[Any]:
    """Validate `features`, and pad them to at least two columns."""
    if len(features) < 4 or not np.ptp(features, axis=0).any():
        raise DataError("An embedding needs at least 4 samples that are not all identical")
    return np.pad(features, ((0, 0), (0, max(2 - features.shape[1], 0))))


def _plot_points(ax: Axes, points: NDArray[Any], y: NDArray[Any] | None) -> Axes:
    style: dict[str, Any] = {"s": 20 if len(points) < 600 else 12, "linewidths": 0, "alpha": 0.8}
    if y is None:
        ax.scatter(*points.T, **style | get_marker_style(1))
    elif y.ndim > 1 or (y.dtype.kind == "f" and (y != np.floor(y)).any()):
        collection = ax.scatter(points[:, 0], points[:, 1], c=y.reshape(len(y), -1)[:, 0], cmap="viridis", **style)
        ax.figure.colorbar(collection, ax=ax, label="Target" if y.size == len(y) else "First target")
    else:
        codes, classes = pd.factorize(y, sort=True)
        clusters = [points[codes == code] for code in range(len(classes))]
        handles = [ax.scatter(*cluster.T, **style | get_marker_style(i)) for i, cluster in enumerate(clusters, 1)]
        if len(classes) <= _MAX_LEGEND_CLASSES:
            add_legend(ax, handles, classes)
        else:
            _annotate_clusters(ax, clusters, shorten_labels(classes, 14))
    return ax


def _annotate_clusters(ax: Axes, clusters: list[NDArray[Any]], labels: list[str]) -> None:
    """Draw each label at the median of its cluster, unless it would overlap the label of a larger cluster."""
    ax.margins(x=0.12)
    scale = np.array(get_size_in_points(ax)) / np.ptp([ax.get_xlim(), ax.get_ylim()], axis=1)
    style = get_text_properties(labels)
    style.update(ha="center", va="center", color="black", in_layout=False)
    boxes: list[tuple[NDArray[Any], NDArray[Any]]] = []
    for cluster, label in sorted(zip(clusters, labels, strict=True), key=lambda pair: -len(pair[0])):
        center = np.median(cluster, axis=0)
        size = np.array([CHARACTER_WIDTH * estimate_text_width(label), 1.2 * LINE_HEIGHT])
        if not any((abs(center - other) * scale < (size + other_size) / 2).all() for other, other_size in boxes):
            ax.text(center[0], center[1], label, path_effects=[withStroke(linewidth=2.5, foreground="white")], **style)
            boxes.append((center, size))
