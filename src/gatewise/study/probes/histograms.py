"""Two-pass histograms of values that need not fit in memory."""

from collections.abc import Callable, Hashable, Sequence

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from gatewise.exceptions import ParameterError

type ValueSink = Callable[[tuple[Hashable, ...], Tensor], None]
"""Receives the key of a histogram and a chunk of its values."""


def compute_histograms(emit_values: Callable[[ValueSink], None], key_columns: Sequence[str], bins: int) -> pd.DataFrame:
    """Return one row per key and bin. `emit_values` is called twice: to find the ranges, and then to count."""
    if not isinstance(bins, int | np.integer) or bins < 1:
        raise ParameterError(f"bins must be an integer of at least 1, got {bins!r}")
    ranges: dict[tuple[Hashable, ...], tuple[float, float]] = {}

    def update_range(key: tuple[Hashable, ...], values: Tensor) -> None:
        low, high = ranges.setdefault(key, (np.inf, -np.inf))
        if len(finite := _select_finite(values)):
            ranges[key] = min(low, float(finite.min())), max(high, float(finite.max()))

    emit_values(update_range)
    edges = {key: _make_edges(low, high, bins) for key, (low, high) in ranges.items()}
    counts, dropped_counts = {key: np.zeros(bins, np.int64) for key in ranges}, dict.fromkeys(ranges, 0)

    def update_counts(key: tuple[Hashable, ...], values: Tensor) -> None:
        finite, (low, high) = _select_finite(values), edges[key][[0, -1]]
        indices = ((finite.cpu().double() - low) * (bins / (high - low))).clamp(0, bins - 1).long()
        counts[key] += torch.bincount(indices, minlength=bins).numpy()
        dropped_counts[key] += values.numel() - len(finite)

    emit_values(update_counts)
    rows = [(*key, *edges[key][i : i + 2], counts[key][i], dropped_counts[key]) for key in ranges for i in range(bins)]
    return pd.DataFrame(rows, columns=[*key_columns, "left", "right", "count", "not_finite"])


def _select_finite(values: Tensor) -> Tensor:
    values = values.detach().flatten()
    return values if values.sum().isfinite() else values[values.isfinite()]


def _make_edges(low: float, high: float, bins: int) -> np.ndarray:
    if low >= high:  # The values are constant, or none is finite.
        center = low if low == high else 0.0
        low, high = center - max(0.5, abs(center) / 2), center + max(0.5, abs(center) / 2)
    return np.linspace(low, high, bins + 1)
