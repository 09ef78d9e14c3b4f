"""Plots of activations, comparisons, predictions and probes.

Each function draws on the axes `ax`, or on a new pyplot figure if `ax` is None, and returns the axes. A long name is
wrapped, or shortened with an ellipsis.
"""

import copy
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
import torch
from matplotlib.axes import Axes
from numpy.typing import ArrayLike, NDArray

from gatewise._utils.formatting import format_name_list
from gatewise._utils.validation import check_count
from gatewise.cells import Activation
from gatewise.comparison import Comparison
from gatewise.data import Dataset, as_labels, as_sequences
from gatewise.data.labels import match_labels
from gatewise.exceptions import DataError, ParameterError
from gatewise.networks.scaling import Standardize
from gatewise.nn.activations import make_activation
from gatewise.report.classification import plot_confusion_matrix, plot_roc
from gatewise.report.curves import plot_beta_history, plot_gradient_through_time, plot_learning_curves
from gatewise.report.differences import plot_differences, plot_sweep
from gatewise.report.embeddings import plot_pca, plot_tsne
from gatewise.report.histograms import plot_histograms
from gatewise.report.labels import add_legend
from gatewise.report.style import get_line_style, prepare_axes
from gatewise.study.probes import BetaHistory, layer_outputs

__all__ = [
    "activations",
    "beta",
    "confusion_matrix",
    "differences",
    "gate_values",
    "gradient_through_time",
    "histograms",
    "learning_curves",
    "pca",
    "roc",
    "sweep",
    "tsne",
]

# The layer names that `tsne` passes to an estimator's `transform`.
_TRANSFORM_LAYERS = {"recurrent": "encoder", "encoder": "encoder", "dense": "dense"}


def activations(
    functions: Mapping[str, str | Activation] | Iterable[str | Activation] | str | Activation = (
        "sigmoid",
        "squared_sigmoid",
        "tanh",
        "squared_tanh",
    ),
    *,
    derivative: bool = False,
    limits: tuple[float, float] = (-5, 5),
    ax: Axes | None = None,
) -> Axes:
    """Plot activation functions or their derivatives.

    Args:
        functions: One or several activation names, functions or modules, or a dict of them by label. Modules are not
            modified. For a module with one parameter per channel, the mean over the channels is drawn.
        derivative: Whether to plot the derivatives, computed by autograd.
        limits: The range of the input.
        ax: The axes to draw on, or None for a new figure.

    Returns:
        The axes.

    Raises:
        ParameterError: If `functions` is empty or contains an unknown name.

    Examples:
        >>> from matplotlib.figure import Figure
        >>> ax = activations(["relu", "nipuna"], derivative=True, ax=Figure().add_subplot())
        >>> [text.get_text() for text in ax.get_legend().get_texts()]
        ['relu', 'nipuna']
    """
    if isinstance(functions, Mapping):
        names, items = list(functions), list(functions.values())
    else:
        items = [functions] if isinstance(functions, str) or callable(functions) else list(functions)
        names = [item if isinstance(item, str) else getattr(item, "__name__", type(item).__name__) for item in items]
    if not items:
        raise ParameterError("functions must contain at least one activation")
    x = np.linspace(*limits, 501)
    values = [evaluate_activation(item, x, derivative) for item in items]
    ax = prepare_axes(ax, "x", "Derivative" if derivative else "Value", grid="both")
    add_legend(ax, [ax.plot(x, y, **get_line_style(index))[0] for index, y in enumerate(values)], names)
    return ax


def learning_curves(fitted: Any, figure: str = "loss", *, ax: Axes | None = None) -> Axes:
    """Plot one metric of the training history by epoch.

    Args:
        fitted: A fitted estimator, a dict of them by label, or the result of `gatewise.compare`. For a comparison,
            each line is the median over an arm's fits, and its band is the interquartile range.
        figure: The key in `history_`, such as ``"loss"`` or ``"val_accuracy"``.
        ax: The axes to draw on, or None for a new figure.

    Returns:
        The axes.

    Raises:
        ParameterError: If a model is not fitted, or its history has no key `figure`.
    """
    if isinstance(fitted, Comparison):
        return plot_learning_curves(fitted.report_data.curves, figure, ax)
    models = fitted if isinstance(fitted, Mapping) else {type(fitted).__name__: fitted}
    if not all(hasattr(model, "history_") for model in models.values()):
        raise ParameterError("learning_curves needs a fitted gatewise estimator, a dict of them, or a Comparison")
    table = pd.DataFrame({"arm": label} | epoch for label, model in models.items() for epoch in model.history_)
    return plot_learning_curves(table, figure, ax)


def differences(result: Comparison, *, ax: Axes | None = None) -> Axes:
    """Plot each arm's difference from the baseline: per fold, and the mean with its interval and the margin.

    For a score in [0, 1], the interval is clipped to ±100 points.

    Args:
        result: The result of `gatewise.compare`.
        ax: The axes to draw on, or None for a new figure.

    Returns:
        The axes.
    """
    return plot_differences(result.report_data, ax)


def sweep(result: Comparison, name: str, *, ax: Axes | None = None) -> Axes:
    """Plot each arm's difference from the baseline, with its interval, at each fraction of a sweep.

    Args:
        result: The result of `gatewise.compare`.
        name: ``"train_size"`` or ``"sparsity"``.
        ax: The axes to draw on, or None for a new figure.

    Returns:
        The axes.

    Raises:
        ParameterError: If the comparison did not run that sweep.
    """
    return plot_sweep(result.report_data, "train_size" if name == "train_sizes" else name, ax)


def confusion_matrix(model: Any, X: Any = None, y: ArrayLike | None = None, *, ax: Axes | None = None) -> Axes:
    """Plot the counts by true class (rows) and predicted class (columns), shaded by their fraction of the row.

    The columns are numbered if their names do not fit. If the axes are too short for every name, some rows have none.

    Args:
        model: Any fitted scikit-learn classifier or pipeline, or a square DataFrame of counts such as
            ``result.confusion["sst"]``.
        X: The samples to predict, as for ``model.predict``. Unused if `model` is a DataFrame.
        y: The true classes, shape `(sample_count,)`. The default is the `y` of a `Dataset`.
        ax: The axes to draw on, or None for a new figure.

    Returns:
        The axes.

    Raises:
        ParameterError: If `model` is not a fitted classifier, or the true classes are missing.
        DataError: If `y` has none of the model's classes.
    """
    if isinstance(model, pd.DataFrame):
        return plot_confusion_matrix(model, ax)
    true_indices, names = _encode_true_classes(model, X, y)
    counts = np.zeros((len(names), len(names)), np.int64)
    np.add.at(counts, (true_indices, match_labels(model.predict(X), model.classes_)[0]), 1)
    return plot_confusion_matrix(pd.DataFrame(counts, names, names), ax)


def roc(model: Any, X: Any, y: ArrayLike | None = None, *, ax: Axes | None = None) -> Axes:
    """Plot the one-versus-rest ROC curve of each class, or a single curve for two classes.

    With more than ten curves, the legend names the five with the lowest AUC.

    Args:
        model: Any fitted scikit-learn classifier or pipeline with `predict_proba`.
        X: The samples to predict, as for ``model.predict_proba``.
        y: The true classes, shape `(sample_count,)`. The default is the `y` of a `Dataset`.
        ax: The axes to draw on, or None for a new figure.

    Returns:
        The axes.

    Raises:
        ParameterError: If `model` is not a fitted classifier, or the true classes are missing.
        DataError: If `y` has fewer than two classes, or none of the model's.
    """
    is_positive = _encode_true_classes(model, X, y)[0][:, None] == np.arange(len(model.classes_))
    return plot_roc(is_positive, model.predict_proba(X), model.classes_, ax)


def pca(X: Any, y: ArrayLike | None = None, *, max_samples: int = 2000, seed: int = 0, ax: Axes | None = None) -> Axes:
    """Plot the samples on their first two principal components.

    The channels are standardized first, and sequences of unequal lengths are resampled to their median length. A
    missing value counts as the mean of its channel.

    Args:
        X: Sequences of shape `(sample_count, step_count, channel_count)`, a list of sequences, images, or a `Dataset`.
        y: The classes, shown by marker, or the targets, shown by colour. The default is the `y` of a `Dataset`.
        max_samples: The maximum number of points. A subsample is stratified by class.
        seed: The seed of the subsample.
        ax: The axes to draw on, or None for a new figure.

    Returns:
        The axes.

    Raises:
        ParameterError: If `max_samples` is less than 1.
        DataError: If there are fewer than 4 samples, they are all identical, or `y` has another length.
    """
    samples = X.X if isinstance(X, Dataset) else X if isinstance(X, list | tuple) else np.asarray(X)
    indices, labels = _sample_stratified(len(samples), _get_labels(X, y, len(samples)), max_samples, seed)
    return plot_pca(_flatten_samples([samples[index] for index in indices]), labels, ax)


def tsne(
    model: Any,
    X: Any,
    y: ArrayLike | None = None,
    *,
    layer: str = "dense",
    max_samples: int = 1000,
    seed: int = 0,
    ax: Axes | None = None,
    **inputs: Any,
) -> Axes:
    """Plot a t-SNE embedding of one layer's outputs.

    The embedding preserves neighbourhoods, so the distances between clusters have no meaning.

    Args:
        model: A fitted estimator or a torch module.
        X: The samples, as for `gatewise.study.probes.layer_outputs`.
        y: The classes, shown by marker, or the targets, shown by colour. The default is the `y` of a `Dataset`.
        layer: A key of the result of `layer_outputs`. For a classifier or a regressor, also ``"recurrent"``, the
            pooled output of the recurrent layers or the convolutions, or ``"dense"``, the last hidden dense layer.
        max_samples: The maximum number of points. A subsample is stratified by class.
        seed: The seed of the subsample and of t-SNE.
        ax: The axes to draw on, or None for a new figure.
        **inputs: Keyword arguments for a torch module, such as `lengths`.

    Returns:
        The axes.

    Raises:
        ParameterError: If the model has no such `layer`, or `max_samples` is less than 1.
        DataError: If there are fewer than 4 samples, their outputs are all identical, or `y` has another length.
    """
    features = _compute_layer_features(model, X, layer, inputs)
    indices, labels = _sample_stratified(len(features), _get_labels(X, y, len(features)), max_samples, seed)
    return plot_tsne(features[indices], labels, seed, ax)


def gate_values(table: pd.DataFrame, ax: Axes | None = None) -> Axes:
    """Plot the histogram of each gate of each layer, scaled to its peak.

    Args:
        table: The result of `gatewise.study.probes.gate_values`.
        ax: The axes to draw on, or None for a new figure.

    Returns:
        The axes.

    Raises:
        DataError: If `table` is empty.
    """
    return plot_histograms(table, ax, xlabel="Gate value")


def histograms(table: pd.DataFrame, ax: Axes | None = None, *, xlabel: str = "Value") -> Axes:
    """Plot the histogram of each layer, scaled to its peak.

    Args:
        table: The result of `activation_histograms` or `gradient_histograms` in `gatewise.study.probes`.
        ax: The axes to draw on, or None for a new figure.
        xlabel: The label of the x axis.

    Returns:
        The axes.

    Raises:
        DataError: If `table` is empty.
    """
    return plot_histograms(table, ax, xlabel=xlabel)


def gradient_through_time(table: pd.DataFrame, ax: Axes | None = None) -> Axes:
    """Plot each layer's gradient norm against the number of steps before the last, on a log scale.

    Args:
        table: The result of `gatewise.study.probes.gradient_through_time`.
        ax: The axes to draw on, or None for a new figure.

    Returns:
        The axes.

    Raises:
        DataError: If `table` is empty.
    """
    return plot_gradient_through_time(table, ax)


def beta(table: pd.DataFrame | BetaHistory, ax: Axes | None = None) -> Axes:
    """Plot each layer's NIPUNA beta by epoch. With one beta per channel, plot the median and the range.

    Args:
        table: A `gatewise.study.probes.BetaHistory`, or its `table`.
        ax: The axes to draw on, or None for a new figure.

    Returns:
        The axes.

    Raises:
        DataError: If no beta was recorded.
    """
    return plot_beta_history(table.table if isinstance(table, BetaHistory) else table, ax)


def evaluate_activation(activation: str | Activation, x: NDArray[np.float64], derivative: bool) -> NDArray[np.float32]:
    """Return the values that `activations` plots: `activation` or its derivative at `x`, shape `(point_count,)`."""
    with torch.inference_mode(False), torch.enable_grad():
        module = copy.deepcopy(make_activation(activation)).to("cpu", torch.float32).eval()
        points = torch.tensor(x, dtype=torch.float32, requires_grad=True)
        # `repeat` makes a copy, which an in-place module may overwrite.
        values = module(points[:, None].repeat(1, getattr(module, "num_parameters", 1))).float().mean(1)
        if derivative:
            [values] = torch.autograd.grad(values.sum() + 0 * points.sum(), points)  # A step function has no graph.
        return np.asarray(values.detach().numpy())


def _flatten_samples(samples: Sequence[Any]) -> NDArray[np.float32]:
    """Standardize sequences or images as a network does, and return shape `(sample_count, feature_count)`."""
    arrays = [np.asarray(sample) for sample in samples]
    sequences = as_sequences([array.reshape(-1, array.shape[2]) if array.ndim == 3 else array for array in arrays])
    frames = Standardize(sequences.channel_count).fit(sequences.frames)(torch.from_numpy(sequences.frames)).numpy()
    steps = np.linspace(0, sequences.lengths - 1, int(np.median(sequences.lengths)), axis=1).round().astype(np.int64)
    return np.asarray(frames[sequences.starts[:, None] + steps].reshape(len(sequences), -1))


def _compute_layer_features(model: Any, X: Any, layer: str, inputs: Mapping[str, Any]) -> NDArray[np.float32]:
    aliases = _TRANSFORM_LAYERS if hasattr(model, "module_") and hasattr(model, "transform") else {}
    if layer in aliases:
        return np.asarray(model.transform(X, layer=aliases[layer]))
    outputs = layer_outputs(model, X, **inputs)
    if layer not in outputs:
        raise ParameterError(f"Unknown layer {layer!r}. Set layer= to one of {', '.join([*aliases, *outputs])}")
    return outputs[layer]


def _sample_stratified(
    sample_count: int, y: NDArray[Any] | None, max_samples: int, seed: int
) -> tuple[NDArray[np.int64], NDArray[Any] | None]:
    """Return the indices and labels of a proportional subsample that includes every class.

    >>> _sample_stratified(1000, np.array(["common"] * 999 + ["rare"]), 3, seed=0)[1].tolist()
    ['common', 'common', 'rare']
    """
    check_count("max_samples", max_samples)
    order = np.random.default_rng(seed).permutation(sample_count)
    if y is not None and y.ndim == 1:
        classes = pd.Series(order).groupby(y[order])
        order = order[np.argsort((classes.cumcount() / classes.transform("size")).to_numpy(), kind="stable")]
    indices = np.sort(order[:max_samples])
    return indices, None if y is None else y[indices]


def _get_labels(X: Any, y: ArrayLike | None, sample_count: int) -> NDArray[Any] | None:
    """Return the class or the targets of each sample, or None if they are unknown."""
    if y is None:
        return X.y if isinstance(X, Dataset) else None
    array = np.asarray(y)
    is_targets = array.shape[:1] == (sample_count,) and (array.dtype.kind == "f" or array.size > sample_count)
    return array if is_targets else as_labels(y, sample_count)


def _encode_true_classes(model: Any, X: Any, y: ArrayLike | None) -> tuple[NDArray[np.intp], list[Any]]:
    """Return each sample's class index, and the class names: those of `model`, then any others in `y`."""
    if not hasattr(model, "classes_"):
        raise ParameterError(f"This plot needs a fitted classifier, got {type(model).__name__} with no classes_")
    if X is None or (labels := _get_labels(X, y, len(X))) is None:
        raise ParameterError("This plot needs X and its true classes. Pass y, or a Dataset that has labels.")
    indices, names = match_labels(as_labels(labels, len(X)), model.classes_)
    if indices.min() >= len(model.classes_):
        actual, expected = format_name_list(np.unique(labels)), format_name_list(model.classes_)
        raise DataError(f"y has the classes {actual}, but the model has {expected}")
    return indices, names
