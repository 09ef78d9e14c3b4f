"""The validation folds on which the default classifier is tuned. None holds a sample of any test part."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from contourpy import contour_generator
from numpy.typing import NDArray
from sklearn.model_selection import StratifiedKFold

from benchmarks.models import datasets
from benchmarks.models.datasets import DataSplit
from benchmarks.models.synthetic import PROBLEMS
from gatewise.papers.datasets import load_dataset

_VALIDATION_SAMPLE_COUNT = 400
_WRIST_CHANNELS = [60, 61, 64, 65]


def generate_folds(directory: Path | None) -> Iterator[DataSplit]:
    """Yield the folds of each data set in `directory`. `X_test` and `y_test` hold the validation samples."""
    for name, problem in PROBLEMS.items():
        (X, y), (X_val, y_val) = (
            problem.generate_samples(problem.training_sample_count, 0),
            problem.generate_samples(_VALIDATION_SAMPLE_COUNT, 1),
        )
        yield DataSplit(name, _standardize_samples(X), y, None, _standardize_samples(X_val), y_val)
    if directory is not None and (directory / "mnist").is_dir() and (directory / "fashion_mnist").is_dir():
        yield from _generate_image_folds(directory)
    for name, source in datasets.DATASETS.items():
        if not datasets.find_missing_files(source.files, directory):
            yield from _generate_training_folds(datasets.load_split(name, directory))


def _generate_training_folds(split: DataSplit) -> Iterator[DataSplit]:
    name, X, y, groups = datasets.DATASETS[split.name].title, split.X_train, split.y_train, split.groups_train
    if split.name == "japanese_vowels":
        yield _draw_stratified_fold(name, X, y, 45)
    elif groups is None:
        for train_indices, validation_indices in StratifiedKFold(3, shuffle=True, random_state=0).split(y, y):
            yield _make_fold(name, X, y, train_indices, validation_indices)
    elif split.name == "sign_language":
        for fold_index in range(3):
            yield _make_fold(name, X, y, groups // 7 != fold_index, groups // 7 == fold_index)
        yield _make_fold("Sign language, wrists", np.asarray(X)[..., _WRIST_CHANNELS], y, groups < 12, groups >= 12)
    else:
        # One fold of a large set takes as long as ten small sets.
        for fold_index in range(3 if split.name == "uci_har" else 1):
            validation_indices = np.isin(groups, np.unique(groups)[fold_index::3])
            yield _make_fold(name, X, y, ~validation_indices, validation_indices)
        if split.name == "uci_har":
            training_mask = np.isin(groups, np.unique(groups)[::2])
            yield _draw_stratified_fold("UCI-HAR, 60 windows", X, y, 60, training_mask)
            yield _draw_stratified_fold(
                "UCI-HAR, one axis", _standardize_samples(np.asarray(X)[..., 3]), y, 300, training_mask
            )


def _make_fold(name: str, X: Any, y: Any, train_indices: Any, validation_indices: Any) -> DataSplit:
    train_indices, validation_indices = (np.arange(len(y))[part] for part in (train_indices, validation_indices))
    parts = [
        X[part] if isinstance(X, np.ndarray) else [X[index] for index in part]
        for part in (train_indices, validation_indices)
    ]
    return DataSplit(name, parts[0], y[train_indices], None, parts[1], y[validation_indices])


def _draw_stratified_fold(name: str, X: Any, y: Any, count: int, training_mask: Any = None) -> DataSplit:
    """Draw `count` class-balanced training samples from `training_mask`, and validate on samples outside it."""
    order = np.random.default_rng(0).permutation(len(y))
    candidates = order if training_mask is None else order[training_mask[order]]
    train_indices = np.concatenate(
        [candidates[y[candidates] == label][: count // len(np.unique(y))] for label in np.unique(y)]
    )
    validation_indices = order[~np.isin(order, train_indices if training_mask is None else candidates)]
    return _make_fold(name, X, y, train_indices, validation_indices[:_VALIDATION_SAMPLE_COUNT])


def _standardize_samples(X: NDArray[Any]) -> NDArray[np.float32]:
    """Standardise each sample separately, as most sets of the UCR archive are."""
    X = (X - X.mean(axis=1, keepdims=True)) / X.std(axis=1, keepdims=True)
    return X.reshape(*X.shape[:2], -1).astype(np.float32)


def _compute_outline(image: NDArray[Any], step_count: int, start: float) -> NDArray[np.float64]:
    """Return the distance to the centroid along the longest contour, from the fraction `start` past its top."""
    contour = max(contour_generator(z=np.pad(image.astype(float), 1)).lines(40), key=len)
    arc_lengths = np.r_[0, np.cumsum(np.linalg.norm(np.diff(contour, axis=0), axis=1))]
    positions = (
        arc_lengths[np.argmin(contour[:, 1] + 0.2 * contour[:, 0])]
        + (start + np.arange(step_count) / step_count) * arc_lengths[-1]
    )
    points = np.column_stack([np.interp(positions % arc_lengths[-1], arc_lengths, axis) for axis in contour.T])
    distances: NDArray[np.float64] = np.linalg.norm(points - points.mean(axis=0), axis=1)
    return distances


def _generate_image_folds(directory: Path) -> Iterator[DataSplit]:
    """Series made from the first training images."""
    digits, clothes = (load_dataset(name, directory).data.take(np.arange(1500)) for name in ("mnist", "fashion_mnist"))
    rng = np.random.default_rng(0)
    for name, data, step_count, turns, count in (
        ("digit outlines", digits, 160, 0, 50),
        ("clothes outlines", clothes, 250, 0, 100),
        ("turned outlines", clothes, 420, 1, 250),
    ):
        X = np.array([_compute_outline(image.squeeze(), step_count, turns * rng.random()) for image in data.X])
        yield _draw_stratified_fold(name, _standardize_samples(X), np.asarray(data.y), count)
    rows = np.asarray(clothes.X).reshape(-1, 28, 28).mean(axis=2)
    yield _draw_stratified_fold("clothes profiles", _standardize_samples(rows), np.asarray(clothes.y), 500)
