"""Validation, parsing and matching of class labels."""

import re
from collections import Counter
from collections.abc import Iterable
from decimal import Decimal
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from gatewise.exceptions import DataError

# 7, and 7.0, 7,0 and 7.000e+00 as pandas, a German spreadsheet and NumPy write it.
_INTEGER_LABEL = re.compile(r"(0|-?[1-9][0-9]{0,17})(\.0+|,00?)?|-?[0-9]\.[0-9]+e\+0[0-9]")
_DECIMAL_NUMBER = re.compile(r"[+-]?\d+(\.\d*)?", re.ASCII)


class NonIntegerLabelError(DataError):
    """A label is neither a string nor an integer, so the values may be regression targets."""


def as_labels(labels: ArrayLike, sample_count: int, name: str = "y") -> NDArray[Any]:
    """Validate that there is one string or integer label for each sample.

    Args:
        labels: Shape `(sample_count,)` or `(sample_count, 1)`. Bytes are decoded as UTF-8.
        sample_count: The number of samples in `X`.
        name: The argument's name in error messages.

    Returns:
        The labels, shape `(sample_count,)`.

    Raises:
        DataError: If the shape is wrong, or a label is missing or is not a string or an integer.

    Examples:
        >>> as_labels([[b"walk"], [b"run"]], sample_count=2)
        array(['walk', 'run'], dtype='<U4')
    """
    array = _to_array(labels, name, object if isinstance(labels, list | tuple) else None)
    if array.shape not in ((sample_count,), (sample_count, 1)):
        raise DataError(
            f"{name} must have one label for each of the {sample_count} samples of X, got shape {array.shape}"
        )
    array = array.reshape(sample_count)
    if array.dtype.kind in "OT":
        array = _convert_objects(array.tolist(), name)
    if array.dtype.kind == "S":
        try:
            return np.char.decode(array, "utf-8")
        except UnicodeDecodeError as error:
            raise DataError(f"{name} holds bytes that are not UTF-8: {error}") from None
    if array.dtype.kind not in "biufU":
        raise NonIntegerLabelError(f"{name} must hold names or whole numbers, got dtype {array.dtype}")
    if array.dtype.kind == "f" and not (is_integer := np.isfinite(array) & (array == np.floor(array))).all():
        index = is_integer.argmin()
        raise NonIntegerLabelError(f"{name} must hold names or whole numbers, but {name}[{index}] is {array[index]}")
    return array


def _convert_objects(labels: list[object], name: str) -> NDArray[Any]:
    # NumPy would convert a missing label among strings to a class called "nan".
    is_text = [isinstance(label, str) for label in labels]
    if any(is_text) and not all(is_text):
        index = is_text.index(False)
        raise DataError(f"{name} holds names, but {name}[{index}] is {labels[index]!r}")
    return _to_array(labels, name)


def _to_array(labels: Any, name: str, dtype: type | None = None) -> NDArray[Any]:
    try:
        return np.asarray(labels, dtype)
    except ValueError as error:
        raise DataError(f"{name} must have one label for each sample: {error}") from None


def parse_labels(texts: Iterable[str]) -> NDArray[Any]:
    """Convert the labels in a file to an array.

    Args:
        texts: The labels as written.

    Returns:
        Integers if every text is an integer without leading zeros, else the unchanged strings.

    Examples:
        >>> parse_labels(["7", "-1", "2.0"]), parse_labels(["7", "007"])
        (array([ 7, -1,  2]), array(['7', '007'], dtype='<U3'))
    """
    texts = list(texts)
    if all(map(_INTEGER_LABEL.fullmatch, texts)):
        numbers = [Decimal(text.replace(",", ".")) for text in texts]
        if all(number % 1 == 0 for number in numbers):
            return np.array(list(map(int, numbers)), dtype=np.int64)
    return np.array(texts, dtype=str)


def match_labels(labels: ArrayLike, classes: ArrayLike) -> tuple[NDArray[np.intp], list[Any]]:
    """Match labels to a model's classes.

    A label matches the class with the same text. Otherwise it matches the class that differs only in letter case or
    number format, unless `labels` or `classes` contains two such spellings.

    Args:
        labels: Shape `(sample_count,)`.
        classes: The model's classes.

    Returns:
        Each label's index in a list of names, and that list: `classes` followed by the unmatched labels.

    Examples:
        >>> match_labels(["2.0", "1", "9"], classes=[1, 2])
        (array([1, 0, 2]), [1, 2, '9'])
    """
    distinct, inverse = np.unique(labels, return_inverse=True)
    names, distinct_labels = np.asarray(classes).tolist(), distinct.tolist()
    class_keys = list(map(_normalize_label, names))
    class_counts, label_counts = Counter(class_keys), Counter(map(_normalize_label, distinct_labels))
    indices_by_text = {str(name): index for index, name in enumerate(names)}
    indices_by_key = {key: index for index, key in enumerate(class_keys) if class_counts[key] == label_counts[key] == 1}
    indices = []
    for label in distinct_labels:
        indices.append(indices_by_text.get(str(label), indices_by_key.get(_normalize_label(label), len(names))))
        if indices[-1] == len(names):
            names.append(label)
    return np.array(indices, dtype=np.intp)[inverse], names


def _normalize_label(label: object) -> Decimal | str:
    text = str(label).strip()
    return Decimal(text) if _DECIMAL_NUMBER.fullmatch(text) else text.casefold()
