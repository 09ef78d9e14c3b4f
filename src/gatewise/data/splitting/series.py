"""Expanding folds over the steps of one series."""

from itertools import pairwise
from typing import Any

import numpy as np

from gatewise._utils.formatting import format_count, format_option
from gatewise.data.splitting.folds import TIME_FOLDS, Folds, collect_splits, is_chronological, parse_fold_count
from gatewise.exceptions import DataError, ParameterError


def make_series_folds(step_count: int, cv: Any = "auto", *, min_train: int = 1, min_test: int = 1) -> Folds:
    """Split a series into folds that each train on a prefix and test on the steps after it.

    Args:
        step_count: The length of the series.
        cv: "auto", "time", a number of folds, a splitter or a list of `(train, test)` indices.
        min_train: The minimum number of training steps in a fold.
        min_test: The minimum number of test steps in a fold.

    Returns:
        Folds whose indices are steps.

    Examples:
        >>> [(len(train), len(test)) for train, test in make_series_folds(120, min_train=45)]
        [(45, 15), (60, 15), (75, 15), (90, 15), (105, 15)]
    """
    fold_count = parse_fold_count(cv, TIME_FOLDS)
    if fold_count is None:
        splits = collect_splits(cv, np.zeros((step_count, 1)))
        is_contiguous = all((np.diff(indices) == 1).all() for pair in splits for indices in pair)
        if not (splits and is_chronological(splits) and is_contiguous):
            raise ParameterError(
                "A forecast must train on one contiguous segment and test on a later one; "
                f"use {format_option('cv', 'time')}"
            )
    else:
        first_test_step = max(min_train, step_count // (fold_count + 1))
        fold_count = min(fold_count, (step_count - first_test_step) // min_test)
        if fold_count < 2:
            raise DataError(
                f"{format_count(step_count, 'step')} are too few to compare forecasts, which requires "
                f"{min_train + 2 * min_test:,} here; use a longer series, or a shorter lookback or horizon"
            )
        bounds = first_test_step + np.arange(fold_count + 1) * (step_count - first_test_step) // fold_count
        splits = [(np.arange(start), np.arange(start, stop)) for start, stop in pairwise(bounds)]
    description = (
        f"{format_count(len(splits), 'fold')} over {step_count:,} steps, "
        "each trained on the past and tested on what follows."
    )
    default_count = 0 if isinstance(cv, str) else TIME_FOLDS
    return Folds(tuple(splits), description, "step", step_count, is_ordered=True, default_fold_count=default_count)
