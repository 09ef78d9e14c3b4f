"""Detection of sentinel values that mark missing readings, and interpolation of missing values."""

from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

_MIN_ZERO_FRACTION, _MAX_ZERO_FRACTION = 0.005, 0.6
# The maximum lag-1 autocorrelation of the zero mask. A device at rest produces runs of zeros that are real readings.
_MAX_ZERO_AUTOCORRELATION = 0.3
_MIN_SIGNAL_AUTOCORRELATION = 0.3
# The minimum ratio of the count of zeros to the count of the next most frequent value.
_MIN_ZERO_COUNT_RATIO = 5
_NINES = (99, 999, 9999, 99999, 999999, 99.9, 99.99, 999.9, 999.99, 9999.9)
_ERROR_CODES = np.array([*_NINES, 32767, 32768, 65535, 2**31, 2**32, np.finfo(np.float32).max], np.float32)
# The minimum distance of an error code from the channel's other values, as a multiple of their range.
_MIN_CODE_DISTANCE = 10


def find_error_codes(frames: NDArray[Any]) -> NDArray[np.float32]:
    """Find conventional error codes, such as -9999, that lie far outside the other values of their channel.

    Args:
        frames: Shape `(step_count, channel_count)`.

    Returns:
        The code of each channel, or NaN, shape `(channel_count,)`.

    Examples:
        >>> find_error_codes(np.array([[1, 1, 1], [2, 2, 500], [3, 3, 3], [-9999, 2000, 999]], np.float32)).tolist()
        [-9999.0, nan, nan]
    """
    codes = np.full(frames.shape[1], np.nan, np.float32)
    for extremes in (np.fmin.reduce(frames), np.fmax.reduce(frames)):
        for channel in np.flatnonzero(np.isin(abs(extremes), _ERROR_CODES)):
            values, code = frames[:, channel].astype(np.float64), float(extremes[channel])
            readings = values[(values != code) & ~np.isnan(values)]
            if len(readings) and 0 < _MIN_CODE_DISTANCE * np.ptp(readings) < abs(readings - code).min():
                codes[channel] = code
    return codes


def find_zero_sentinels(frames: NDArray[Any]) -> NDArray[np.float32]:
    """Find the channels in which 0 marks a missing reading.

    In such a channel, 0 is far more frequent than any other value, and is scattered through a smooth signal.

    Args:
        frames: Shape `(step_count, channel_count)`.

    Returns:
        0 for each such channel and NaN for the others, shape `(channel_count,)`.

    Examples:
        >>> wave = np.sin(np.arange(1000) / 9)
        >>> find_zero_sentinels(np.c_[np.where(np.arange(1000) % 7, wave, 0), wave.clip(min=0), wave.round(1)]).tolist()
        [0.0, nan, nan]
    """
    is_zero = frames == 0
    fractions = is_zero.mean(axis=0)
    pair_fractions = (is_zero[1:] & is_zero[:-1]).mean(axis=0) if len(frames) > 1 else fractions
    is_scattered = pair_fractions <= fractions * (fractions + _MAX_ZERO_AUTOCORRELATION * (1 - fractions))
    matches: NDArray[np.bool_] = (fractions >= _MIN_ZERO_FRACTION) & (fractions <= _MAX_ZERO_FRACTION) & is_scattered
    for channel in np.flatnonzero(matches):
        matches[channel] = _is_smooth_around_zeros(frames[:, channel].astype(np.float64))
    return np.where(matches, 0, np.nan).astype(np.float32)


def _is_smooth_around_zeros(values: NDArray[np.float64]) -> bool:
    is_reading = (values != 0) & ~np.isnan(values)
    is_pair = is_reading[1:] & is_reading[:-1]
    if not is_pair.any():
        return False
    readings = values[is_reading]
    if (values == 0).sum() <= _MIN_ZERO_COUNT_RATIO * np.unique(readings, return_counts=True)[1].max():
        return False
    return bool(np.mean(np.diff(values)[is_pair] ** 2) < 2 * (1 - _MIN_SIGNAL_AUTOCORRELATION) * readings.var())


def interpolate_missing(x: Tensor, is_observed: Tensor) -> Tensor:
    """Interpolate missing values linearly over time, so that a filter does not respond to the edges of a gap.

    Args:
        x: Shape `(batch, time, channels)`.
        is_observed: A boolean mask of the same shape.

    Returns:
        A tensor like `x`. The first and last observed values extend outward, and an empty channel is 0.

    Examples:
        >>> x = torch.tensor([9.0, 1, 9, 9, 4, 9])[None, :, None]
        >>> interpolate_missing(x, x != 9).flatten().tolist()
        [1.0, 1.0, 2.0, 3.0, 4.0, 4.0]
    """
    x, ranks = torch.where(is_observed, x, 0), is_observed.cumsum(dim=1)
    steps = torch.arange(x.shape[1], device=x.device)[:, None].expand_as(x)
    # Row k holds the step of each channel's k-th observed value. Missing values scatter to the unused row 0.
    indices = nn.functional.pad(torch.zeros_like(ranks), (0, 0, 0, 1)).scatter(1, ranks * is_observed, steps)
    last_rank = ranks[:, -1:].clamp(min=1)
    before, after = indices.gather(1, ranks.clamp(min=1)), indices.gather(1, (ranks + 1).minimum(last_rank))
    fraction = (steps - before).to(x.dtype) / (after - before).clamp(min=1).to(x.dtype)
    start = x.gather(1, before)
    return start + fraction * (x.gather(1, after) - start)
