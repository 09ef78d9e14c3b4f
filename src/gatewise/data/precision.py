"""Choosing between float32, which halves the memory, and float64, which keeps small changes on a large offset."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

# Float32 is too coarse for a channel whose typical change between steps is below this fraction of its level, which is
# about 64 float32 spacings. Changes below the second fraction are what float64 arithmetic leaves in a constant.
_MIN_FLOAT32_CHANGE, _MAX_ROUNDING_NOISE = 8e-6, 1e-14
# Subtracting the mean gains precision only if the level is this many times the spread.
_MIN_LEVEL_TO_SPREAD = 4
_INSPECTED_FRAME_COUNT = 512


def requires_float64(frames: NDArray[Any]) -> bool:
    """Return whether float32 would lose the signal of a channel, where subtracting its level first would not.

    Args:
        frames: Shape `(step_count, channel_count)`. NaN is ignored.

    Returns:
        True if any channel needs float64.

    Examples:
        >>> noise = np.random.default_rng(0).normal(size=(100, 1))
        >>> requires_float64(48 + noise), requires_float64(48 + 1e-6 * noise)
        (False, True)
    """
    if np.can_cast(frames.dtype, np.float32) or len(frames) < 2:
        return False
    # Golden-ratio offsets cannot be periodic in the sample length.
    rows = np.unique((np.arange(_INSPECTED_FRAME_COUNT) * 0.6180339887 % 1 * (len(frames) - 1)).astype(np.int64))
    with np.errstate(all="ignore"):
        values = frames[rows].astype(np.float64)
        is_rounded = ((values != values.astype(np.float32)) & ~np.isnan(values)).any(axis=0)
        center = _compute_medians(values)
        level, deviations = abs(center), abs(values - center)
        changes = abs(frames[rows + 1] - values)
        # A channel that is constant within samples changes only between them.
        changes = np.where((changes > _MAX_ROUNDING_NOISE * level).any(axis=0), changes, deviations)
        change = _compute_medians(np.where(changes > _MAX_ROUNDING_NOISE * level, changes, np.nan))
        is_offset = level > _MIN_LEVEL_TO_SPREAD * _compute_medians(deviations)
        return bool((is_rounded & is_offset & (change < _MIN_FLOAT32_CHANGE * level)).any())


def _compute_medians(values: NDArray[np.float64]) -> NDArray[np.float64]:
    """Return the lower median of each column, ignoring NaN. `np.nanmedian` is slower, and warns on an empty one."""
    middle = ((~np.isnan(values)).sum(axis=0) - 1) // 2
    return np.sort(values, axis=0)[middle, np.arange(values.shape[1])]


def narrow_precision(values: NDArray[np.float64], channel_count: int) -> NDArray[Any]:
    """Cast to float32, unless `requires_float64`. In row-major order, `values` has `channel_count` values a step."""
    if requires_float64(values.reshape(-1, channel_count)):
        return values
    # A value that overflows becomes infinite, and is reported with its position later.
    with np.errstate(over="ignore"):
        return values.astype(np.float32, order="C")
