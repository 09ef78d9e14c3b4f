"""Conversion of stored arrays to a `Dataset`: sequences or images, and classes or targets."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gatewise._utils.formatting import format_count, format_option
from gatewise.data.axis_order import check_axis_order
from gatewise.data.dataset import Dataset
from gatewise.data.inference.planner import Planner
from gatewise.data.labels import as_labels, parse_labels
from gatewise.exceptions import DataError, ParameterError

# With at most this many steps and over twice as many channels, a note suggests that the axes are swapped.
_SWAPPED_AXES_STEP_LIMIT = 12


def convert_array(X: NDArray[Any], planner: Planner) -> Dataset:
    """Return unlabelled sequences or images from `X`, whose first axis indexes the samples."""
    if X.dtype.kind not in "biuf":
        raise DataError(f"X must contain real numbers, got dtype {X.dtype}")
    if X.size == 0:
        raise DataError(f"X is empty: its shape is {X.shape}")
    if not 2 <= X.ndim <= 4:
        raise DataError(
            f"X must have shape (samples, time[, channels]) or (samples, height, width[, channels]), got {X.shape}"
        )
    if X.dtype == np.float16:
        X = X.astype(np.float32)
    if planner.is_image_array(X):
        return _convert_images(X, planner)
    notes: tuple[str, ...] = ()
    if X.ndim == 3:
        X, notes = move_channels_last(X, planner)
    elif X.ndim == 4:
        X = np.moveaxis(X, 1, 3) if planner.is_channels_first_sequence({X.shape[1:]}) else X
        notes = (
            f"Flattened the {X.shape[2]} x {X.shape[3]} values of each step to {X.shape[2] * X.shape[3]} channels.",
        )
        X = X.reshape(*X.shape[:2], -1)
    return Dataset(X, options=planner.options, notes=notes)


def convert_unlabelled_array(X: NDArray[Any], planner: Planner) -> Dataset:
    """Like `convert_array`, but `X` can also be a single sample without a sample axis."""
    return convert_array(X[None] if planner.is_single_sample(X.shape) else X, planner)


def move_channels_last(X: NDArray[Any] | list[NDArray[Any]], planner: Planner) -> tuple[Any, tuple[str, ...]]:
    """Return the 2-D samples `X` as (time, channels), and notes. Raises if the assumed order is evidently wrong."""
    shapes = {X.shape[1:]} if isinstance(X, np.ndarray) else {sample.shape for sample in X}
    is_channels_first = planner.is_channels_first_sequence(shapes)
    if is_channels_first:
        X = np.ascontiguousarray(X.swapaxes(1, 2)) if isinstance(X, np.ndarray) else [sample.T for sample in X]
        return X, ("Each sample was read as (channels, time).",)
    if is_channels_first is None:
        check_axis_order(X)
        step_count, channel_count = max(shapes)
        if step_count <= _SWAPPED_AXES_STEP_LIMIT < channel_count / 2:
            hint = f"If it is (samples, channels, time), set {format_option('channels_first', True)}."
            return X, (f"X has {step_count} steps of {channel_count} channels. {hint}",)
    return X, ()


def attach_labels_or_targets(data: Dataset, y: NDArray[Any], name: str = "y") -> Dataset:
    """Attach `y` as targets if it has fractions or several columns or `target` is set, otherwise as classes."""
    is_numeric, has_columns = y.dtype.kind in "biuf", y.ndim == 2 and y.shape[1] > 1
    if not data.options.target:
        if is_numeric and has_columns and np.isin(y, (0, 1)).all() and (y.sum(axis=1) == 1).all():
            note = f"{name} is one-hot encoded, so the class of each row is the index of its 1."
            return replace(data, y=as_labels(y.argmax(axis=1), len(data), name), notes=(*data.notes, note))
        if not (is_numeric and (has_columns or (y.dtype.kind == "f" and (np.floor(y) < y).any()))):
            return replace(data, y=as_labels(y, len(data), name))
    return attach_targets(data, y, name)


def attach_targets(data: Dataset, y: NDArray[Any], name: str) -> Dataset:
    """Attach `y`, of shape `(samples,)` or `(samples, targets)`, as the regression targets called `name`."""
    if y.dtype.kind not in "biuf" or y.ndim not in (1, 2) or len(y) != len(data):
        raise DataError(
            f"{name} must contain numbers for each of the {len(data)} samples, got dtype {y.dtype} and shape {y.shape}"
        )
    if not np.isfinite(y).all():
        raise DataError(f"{name} has no finite value for sample {np.argwhere(~np.isfinite(y))[0, 0]}")
    has_columns = y.ndim == 2 and y.shape[1] > 1
    names = tuple(f"{name}{column}" for column in range(y.shape[1])) if has_columns else (name,)
    targets = (y if has_columns else y.reshape(-1)).astype(np.float64)
    return replace(data, y=targets, options=replace(data.options, target=names))


def attach_text_labels(data: Dataset, labels: Sequence[str | None]) -> Dataset:
    """Attach `labels`, one per sample, as classes. Drops the samples whose label is None, unless all are."""
    indices = [index for index, label in enumerate(labels) if label is not None]
    if not indices:
        return data
    dropped_count = len(labels) - len(indices)
    notes = [f"Dropped {format_count(dropped_count, 'sample')} with no label."] if dropped_count else []
    data = replace(data.take(indices), y=parse_labels(label for label in labels if label is not None))
    return replace(data, notes=(*data.notes, *notes), rows_left_out=dropped_count, partly_labelled=dropped_count > 0)


def _convert_images(X: NDArray[Any], planner: Planner) -> Dataset:
    if X.ndim == 2:
        raise DataError(f"images must have shape (samples, height, width[, channels]), got {X.shape}")
    if planner.options.image_size and planner.is_strict:
        raise ParameterError(f"{format_option('image_size')} applies to image files; arrays are not resized")
    notes = []
    if planner.get_image_flag() is None:
        notes.append(f"The arrays were read as images. If they are sequences, set {format_option('images', False)}.")
    if planner.is_channels_first_image(X.shape):
        X = np.ascontiguousarray(X.transpose(0, 2, 3, 1))
        notes.append("The image channels were moved from the first axis to the last.")
    return Dataset(X, kind="images", options=planner.options, notes=tuple(notes))
