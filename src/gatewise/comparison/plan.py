"""The list of fits in a comparison, validated before the first one runs."""

import math
import warnings
from collections.abc import Iterable
from dataclasses import dataclass
from numbers import Real
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from gatewise._utils.formatting import format_option
from gatewise.comparison.arms import Arm
from gatewise.comparison.problem import MAIN_CONDITION, FitTask, Problem, SweepCondition
from gatewise.exceptions import DataError, ParameterError
from gatewise.parallel.cache_keys import compute_digest

Sweeps = dict[str, dict[float, SweepCondition]]
"""For each requested sweep, "train_size" or "sparsity": the condition at each fraction."""


@dataclass(frozen=True, eq=False)
class ComparisonPlan:
    """The fits of a comparison, and the settings of its verdict.

    Attributes:
        problem: The data, folds and scoring.
        arms: The arms, with the baseline first.
        seeds: The seed of each fit, shape `(fold_count, seed_count)`.
        sweeps: The conditions of each sweep.
        trivial_scores: The trivial baseline's score in each fold, under its name. Empty if it cannot be scored.
        margin: The argument of `compare`.
        alpha: The argument of `compare`.
        cv: The argument of `compare`.
        source: The path that the data was read from, if any.
    """

    problem: Problem
    arms: list[Arm]
    seeds: NDArray[np.int64]
    sweeps: Sweeps
    trivial_scores: dict[str, list[float]]
    margin: float | None
    alpha: float
    cv: object
    source: Path | None

    def list_fits(self) -> dict[FitTask, str | None]:
        """Return each fit and its cache key. The fits of the main condition come first, and the sweeps reuse them."""
        conditions = [MAIN_CONDITION, *(condition for sweep in self.sweeps.values() for condition in sweep.values())]
        data_key, arm_keys = self.problem.compute_cache_key(), {arm: arm.compute_cache_key() for arm in self.arms}
        fold_keys = [compute_digest(split) for split in self.problem.folds]
        return {
            FitTask(arm, fold, seed, condition): (
                data_key and arm_key and compute_digest(data_key, fold_keys[fold], arm_key, seed, condition)
            )
            for condition in dict.fromkeys(conditions)
            for fold, seeds in enumerate(self.seeds.tolist())
            for seed in seeds
            for arm, arm_key in arm_keys.items()
        }


def make_sweeps(train_sizes: Iterable[float] | float | None, sparsity: Iterable[float] | float | None) -> Sweeps:
    """Return the requested sweeps, each sorted and extended by the main condition."""
    sweeps = {}
    if fractions := _check_fractions("train_sizes", train_sizes, excluded=0):
        sweeps["train_size"] = {value: SweepCondition(train_size=value) for value in sorted({*fractions, 1.0})}
    if fractions := _check_fractions("sparsity", sparsity, excluded=1):
        sweeps["sparsity"] = {value: SweepCondition(sparsity=value) for value in sorted({0.0, *fractions})}
    return sweeps


def _check_fractions(name: str, argument: Iterable[float] | float | None, excluded: int) -> list[float]:
    values = [] if argument is None else list(argument) if isinstance(argument, Iterable) else [argument]
    if not all(isinstance(value, Real) and 0 <= value <= 1 and value != excluded for value in values):
        interval = "[0, 1)" if excluded else "(0, 1]"
        raise ParameterError(f"{format_option(name)} takes fractions in {interval}, such as 0.2; got {argument!r}")
    return list(map(float, values))


def compute_trivial_scores(problem: Problem) -> dict[str, list[float]]:
    """Score the trivial baseline in each fold. This also validates the scoring on each fold before any fit."""
    scores = []
    for fold in range(len(problem.folds)):
        try:
            with warnings.catch_warnings(action="ignore"):  # For example, that some classes are never predicted.
                scores.append(problem.compute_trivial_score(fold))
            if not math.isfinite(scores[-1]):
                raise DataError("the score is undefined, which often means that a class is missing")
        except Exception as error:
            if not problem.scoring.is_builtin:  # A custom scorer may need a real model, or predictions that vary.
                return {}
            raise ParameterError(
                f"{problem.scoring.metric.name} cannot score fold {fold}: {str(error).rstrip('.')}. "
                f"Change {format_option('scoring')}, or set {format_option('cv')} to fewer folds."
            ) from error
    return {problem.trivial_name: scores}
