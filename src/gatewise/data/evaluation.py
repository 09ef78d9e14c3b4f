"""Checks of training and test sets, and the ground truth of a test set in a model's encoding."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from gatewise._utils.formatting import format_name_list, format_option
from gatewise.data.dataset import Dataset
from gatewise.data.labels import as_labels, match_labels
from gatewise.data.schema import Schema
from gatewise.data.splitting.overlaps import find_leaked_samples
from gatewise.exceptions import DataError


def encode_test_labels(data: Dataset, classes: NDArray[Any]) -> tuple[NDArray[np.intp], list[Any]]:
    """Apply `match_labels` to a test set.

    Args:
        data: The test set.
        classes: The model's classes.

    Returns:
        Each sample's index in a list of names, and that list: `classes` followed by the unmatched labels.

    Raises:
        DataError: If `data` has no labels, or none that is among `classes`.
    """
    source = data.source or "the test data"
    if data.y is None:
        raise DataError(f"{source} has no labels to score against; select their column with {format_option('label')}")
    if data.task == "regression":
        raise DataError(f"{source} has regression targets, but the model predicts classes")
    indices, names = match_labels(as_labels(data.y, len(data)), classes)
    if indices.min() >= len(classes):
        raise DataError(
            f"the classes of {source} ({format_name_list(map(repr, names[len(classes) :]))}) "
            f"share none with the training data's ({format_name_list(map(repr, names[: len(classes)]))})"
        )
    return indices, names


def get_test_targets(data: Dataset, target_count: int) -> NDArray[np.float64]:
    """Return the validated regression targets of a test set.

    Args:
        data: The test set.
        target_count: The number of targets in the training data.

    Returns:
        Shape `(sample_count, target_count)`.

    Raises:
        DataError: If the targets are absent, are not finite, or have another count.
    """
    source = data.source or "the test data"
    if data.y is None or data.y.dtype.kind not in "biuf":
        raise DataError(
            f"{source} has no numbers to score against; select their columns with {format_option('target')}"
        )
    values = data.y.astype(np.float64).reshape(len(data), -1)
    if values.shape[1] != target_count:
        raise DataError(f"{source} has {values.shape[1]} targets, but the training data has {target_count}")
    if not np.isfinite(values).all():
        raise DataError(f"{source} has a target that is missing or infinite")
    return values


def get_target_names(schema: Schema, target_count: int) -> list[str]:
    """Return the target columns of `schema` if there are `target_count`, else "y" or "y0", "y1" and so on."""
    if len(names := schema.options.target or ()) == target_count:
        return list(names)
    return ["y"] if target_count == 1 else [f"y{index}" for index in range(target_count)]


def check_labelled(train: Dataset) -> NDArray[Any]:
    """Return `train.y`, or raise `DataError` if the training set has neither classes nor targets."""
    if train.y is not None:
        return train.y
    hint = f"select the column of classes with {format_option('label')}, or of targets with {format_option('target')}"
    if train.series is not None:
        hint = (
            "it is a single time series, so use a Forecaster or gatewise forecast; or cut it into samples "
            f"with {format_option('window')}, and {hint}"
        )
    raise DataError(f"{train.source or 'the training data'} has no labels to learn from: {hint}")


def check_test_set(train: Dataset, test: Dataset) -> None:
    """Raise `DataError`, before any training, if a model of `train` could not be scored on `test`."""
    y = check_labelled(train)
    train.schema.align(test)
    if train.task == "regression":
        get_test_targets(test, y.size // len(y))
    else:
        encode_test_labels(test, np.unique(y))


def describe_overlap(train: Dataset, test: Dataset) -> list[str]:
    """Describe what a test set shares with the training set, which inflates its score.

    Args:
        train: The training set.
        test: A test set that `check_test_set` accepts.

    Returns:
        A note if they share groups, and one if test samples repeat or overlap training samples.
    """
    notes = []
    if train.groups is not None and test.groups is not None:
        common_groups = sorted(set(map(str, np.unique(train.groups))) & set(map(str, np.unique(test.groups))))
        if common_groups:
            notes.append(
                f"The test data shares groups with the training data ({format_name_list(common_groups)}), "
                "so new groups may score worse."
            )
    if leaked_count := int(find_leaked_samples(train, train.schema.align(test)).sum()):
        notes.append(
            f"Of the {len(test):,} test samples, {leaked_count:,} repeat or overlap a training sample, so the score "
            f"overstates that on new data. Without {format_option('test')}, no held-out sample overlaps one."
        )
    return notes
