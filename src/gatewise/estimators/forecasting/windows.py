"""Indexing a series relative to a forecast origin, which is the last step that a forecast uses."""

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

FloatArray = NDArray[np.float64]
IndexArray = NDArray[np.int64]


def find_origins(targets: FloatArray, first: int = 0) -> IndexArray:
    """Find the steps at which any target is observed.

    Args:
        targets: Shape `(time, targets)`.
        first: The earliest step to return.

    Returns:
        The step indices. The last step is excluded, since nothing follows it.
    """
    return np.flatnonzero(~np.isnan(targets[first:-1]).all(axis=1)) + first


def gather_windows(values: FloatArray, origins: IndexArray, step_count: int) -> Tensor:
    """Gather the window that ends at each origin.

    Args:
        values: Shape `(time, ...)`.
        origins: The index of each window's last step.
        step_count: The window length.

    Returns:
        Shape `(origins, step_count, ...)`, with NaN before the start of `values`.
    """
    return torch.from_numpy(gather_steps(values, origins[:, None] + np.arange(1 - step_count, 1)))


def gather_future_values(values: FloatArray, origins: IndexArray, horizon: int) -> FloatArray:
    """Gather the steps that follow each origin.

    Args:
        values: Shape `(time, ...)`.
        origins: Step indices.
        horizon: The number of leads.

    Returns:
        Shape `(origins, horizon, ...)`, with NaN after the end of `values`.
    """
    return gather_steps(values, origins[:, None] + np.arange(1, horizon + 1))


def gather_future_changes(values: FloatArray, origins: IndexArray, horizon: int) -> FloatArray:
    """Compute the change from each origin to each lead, shape `(origins, horizon, ...)`."""
    return gather_future_values(values, origins, horizon) - values[origins, None]


def gather_steps(values: FloatArray, indices: IndexArray) -> FloatArray:
    """Index the first axis of `values`, with NaN for `indices` that are out of bounds."""
    gathered = values.take(indices, axis=0, mode="clip")
    gathered[(indices < 0) | (indices >= len(values))] = np.nan
    return gathered


def drop_missing(values: FloatArray) -> FloatArray:
    """Remove NaN from `(time,)` values."""
    return values[~np.isnan(values)]


def find_last_true(mask: NDArray[np.bool_]) -> FloatArray:
    """For each cell of a `(time, targets)` mask, find the index of the latest True up to that step, or -inf."""
    return np.maximum.accumulate(np.where(mask, np.arange(len(mask))[:, None], -np.inf), axis=0)
