"""The result of cross-validation splitting, and the parsing of the `cv` argument."""

import warnings
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from numbers import Integral
from typing import Any, Literal

import numpy as np

from gatewise._utils.formatting import format_option
from gatewise.data.splitting.codes import Indices
from gatewise.exceptions import ParameterError

type Splits = list[tuple[Indices, Indices]]

MAX_FOLDS, TIME_FOLDS = 10, 5
MIN_UNITS = 5
"""The minimum number of subjects or recordings whose variance supports an inference about a new one."""


@dataclass(frozen=True, eq=False)
class Folds:
    """The training and test indices of each fold, and the properties that the verdict depends on.

    Attributes:
        splits: The `(train, test)` indices of each fold.
        description: One or more sentences that describe the scheme.
        unit: The unit that was assigned to folds.
        unit_count: The number of units.
        is_ordered: Whether each fold's training data precedes its test data.
        default_fold_count: The fold count of the default `cv`, or 0 if `cv` was a string.
    """

    splits: tuple[tuple[Indices, Indices], ...]
    description: str
    unit: Literal["subject", "recording", "sample", "step"]
    unit_count: int
    is_ordered: bool = False
    default_fold_count: int = 0

    def __len__(self) -> int:
        return len(self.splits)

    def __iter__(self) -> Iterator[tuple[Indices, Indices]]:
        return iter(self.splits)

    @property
    def default_seed_count(self) -> int:
        """The default number of fits of each arm in each fold."""
        return 3 if self.is_ordered else 2

    def make_seeds(self, seed_count: int, random_state: int = 0) -> Indices:
        """Return distinct seeds, shape `(fold_count, seed_count)`. A larger `seed_count` only appends columns.

        A seed shared between folds would repeat the effect of one initialisation in all of them.
        """
        [first] = np.random.SeedSequence(random_state).generate_state(1)
        return (int(first) + np.arange(len(self) * seed_count).reshape(seed_count, -1).T) % 2**31


def parse_fold_count(cv: Any, default: int) -> int | None:
    """Return the number of folds that `cv` requests, or None if it is a splitter or a list of splits."""
    if isinstance(cv, str):
        if cv in ("auto", "time"):
            return default
    elif isinstance(cv, Integral):
        if int(cv) >= 2:
            return int(cv)
    elif hasattr(cv, "split") or isinstance(cv, Iterable):
        return None
    raise ParameterError(
        f'{format_option("cv")} must be "auto", "time", a number of folds from 2 up, or a splitter; got {cv!r}'
    )


def collect_splits(cv: Any, X: Any, y: Any = None, groups: Any = None) -> Splits:
    """Return the distinct folds of a scikit-learn splitter, or of a list of `(train, test)` pairs."""
    with warnings.catch_warnings():
        # The caller checks groups and rare classes itself.
        warnings.filterwarnings("ignore", "The groups parameter is ignored|The least populated class")
        try:
            pairs = list(cv.split(X, y, groups) if hasattr(cv, "split") else cv)
        except ValueError as error:
            raise ParameterError(f"cv cannot split this data: {error}") from error
    indices = np.arange(len(X))
    try:
        splits = [(indices[train], indices[test]) for train, test in pairs]
    except (IndexError, TypeError, ValueError) as error:
        raise ParameterError(f"cv must give (train, test) pairs of indices below {len(X):,}: {error}") from error
    # A repeated fold would count as an independent observation, although only its seeds differ.
    return list({(np.sort(train).tobytes(), np.sort(test).tobytes()): (train, test) for train, test in splits}.values())


def is_chronological(splits: Splits) -> bool:
    """Return whether every fold's training indices all precede its test indices."""
    return all(len(train) and len(test) and train.max() < test.min() for train, test in splits)
