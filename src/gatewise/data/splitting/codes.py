"""Integer codes for labels, groups and recordings, and counts over them."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from gatewise.exceptions import DataError

type Indices = NDArray[np.int64]
type Mask = NDArray[np.bool_]


def encode_values(values: NDArray[Any]) -> Indices:
    """Number the distinct items of a 1-D array from 0, in order of first appearance.

    >>> encode_values(np.array(["b", "a", "b"]))
    array([0, 1, 0])
    """
    if values.dtype.kind == "O":
        codes: dict[object, int] = {}
        return np.array([codes.setdefault(value, len(codes)) for value in values], np.int64)
    _, first_indices, inverse = np.unique(values, return_index=True, return_inverse=True)
    return np.argsort(np.argsort(first_indices))[inverse]


def encode_column(values: Any, name: str, sample_count: int) -> Indices:
    """Apply `encode_values` to the argument `name`, which must have one non-missing value for each sample."""
    if np.shape(values) not in ((sample_count,), (sample_count, 1)):
        raise DataError(
            f"{name} must have one value for each of the {sample_count:,} samples, got shape {np.shape(values)}"
        )
    column = np.ravel(values)
    is_missing = np.array([*map(_is_missing, column)]) if column.dtype.kind == "O" else column != column
    if is_missing.any():
        raise DataError(f"{name}[{is_missing.argmax()}] is missing")
    return encode_values(column)


def _is_missing(value: Any) -> bool:
    # NaN and NaT differ from themselves; a comparison with pandas.NA returns NA.
    is_equal = value == value
    return value is None or not (isinstance(is_equal, bool | np.bool_) and is_equal)


def encode_pairs(first: Indices, second: Indices) -> Indices:
    """Number the distinct `(first, second)` pairs of two arrays of non-negative integers."""
    return encode_values(first * (second.max() + 1) + second)


def find_distinct_pairs(first: Indices, second: Indices) -> tuple[Indices, Indices]:
    """Return the distinct `(first, second)` pairs as two arrays, sorted by `first` and then by `second`."""
    return np.divmod(np.unique(first * (second.max() + 1) + second), second.max() + 1)


def count_distinct(keys: Indices, values: Indices) -> Indices:
    """Count the distinct `values` of each key. Returns shape `(keys.max() + 1,)`."""
    return np.bincount(find_distinct_pairs(keys, values)[0])


def rank_within(keys: Indices, positions: NDArray[Any]) -> Indices:
    """Count, for each item, the items of the same key that have a smaller position.

    >>> rank_within(np.array([0, 0, 1, 0]), np.array([5, 2, 9, 5]))
    array([1, 0, 0, 1])
    """
    offsets = keys * len(keys)
    sort_keys = offsets + np.unique(positions, return_inverse=True)[1]
    ordered = np.sort(sort_keys)
    return np.searchsorted(ordered, sort_keys) - np.searchsorted(ordered, offsets)


def find_rarest_class(blocks: Indices, classes: Indices) -> Indices:
    """Find, among the classes of each block, the one that occurs in the fewest blocks. Returns `(block_count,)`."""
    pair_blocks, pair_classes = find_distinct_pairs(blocks, classes)
    order = np.lexsort((pair_classes, np.bincount(pair_classes)[pair_classes], pair_blocks))
    return pair_classes[order][np.diff(pair_blocks, prepend=-1) > 0]
