"""The interface between a comparison and its data, and the job that runs one fit."""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gatewise.comparison.arms import Arm, get_final_estimator
from gatewise.comparison.scoring import Scoring
from gatewise.data import ReadOptions
from gatewise.data.splitting import Folds
from gatewise.exceptions import DataError


@dataclass(frozen=True)
class SweepCondition:
    """The fraction of the training data that a fit keeps, and the fraction of values that it zeroes."""

    train_size: float = 1.0
    sparsity: float = 0.0


MAIN_CONDITION = SweepCondition()
"""The unmodified data, on which the verdict is computed."""


@dataclass(frozen=True, eq=False)
class FitTask:
    """One fit: an arm on one fold, with one seed, under one condition."""

    arm: Arm
    fold: int
    seed: int
    condition: SweepCondition


class DataSummary(NamedTuple):
    """The description of a problem's data in the report."""

    size: str
    channels: Sequence[str]
    options: ReadOptions
    notes: Sequence[str]
    content_digest: str | None


@dataclass(frozen=True, eq=False)
class Problem(ABC):
    """The data of a comparison, with its folds and scoring. Each kind of data has a subclass.

    Attributes:
        folds: The cross-validation folds.
        scoring: The scorer and its metric.
        seed: The comparison's `random_state`, which also seeds the sparsity mask.
        trivial_name: The name of the baseline that needs no model, such as "the majority class".
        classes: The sorted class labels, or None unless the task is classification.
    """

    folds: Folds
    scoring: Scoring
    seed: int
    trivial_name: str
    classes: NDArray[Any] | None

    @abstractmethod
    def compute_cache_key(self) -> str | None:
        """Return a digest of the data, the scoring and the seed, or None if one of them has no digest."""

    @abstractmethod
    def compute_trivial_score(self, fold: int) -> float:
        """Return the test score of the trivial baseline in `fold`."""

    @abstractmethod
    def fit_and_score(self, model: Any, task: FitTask) -> tuple[float, list[list[int]]]:
        """Train `model` on the fold of `task`. Return its test score and its confusion counts, as in `run_fit`."""

    @abstractmethod
    def summarize_data(self) -> DataSummary:
        """Describe the data for the report."""

    @abstractmethod
    def describe_test_set(self, test: NDArray[np.int64]) -> str:
        """Return the subjects or the time range at the indices `test`, or an empty string if there are none."""


def run_fit(problem: Problem, task: FitTask) -> dict[str, Any]:
    """Train and score one model.

    Returns:
        The cache entry, which contains no weights, labels or data. ``score`` is the test score, ``history`` is the
        estimator's ``history_``, and ``confusion`` has rows of (true class index, predicted class index, count).
    """
    model = task.arm.create_model(task.seed)
    score, confusion = problem.fit_and_score(model, task)
    if not math.isfinite(score):
        raise DataError(f"the test score is {score}")
    return {"score": score, "history": get_final_estimator(model).history_, "confusion": confusion}
