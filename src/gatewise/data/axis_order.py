"""Detecting samples that are laid out as (channels, time) instead of (time, channels)."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gatewise._utils.formatting import format_option
from gatewise.exceptions import DataError

# One step of at least this many channels is a univariate series, whatever its values.
_MIN_UNIVARIATE_LENGTH = 16
# A shorter axis cannot show an autocorrelation.
_MIN_TIME_LENGTH = 8
_MAX_PROBE_SAMPLES, _MAX_PROBE_VALUES = 64, 2**19
_MIN_STANDARD_ERRORS = 6


class _AxisStatistics(NamedTuple):
    semivariance: float
    """Half the mean squared difference between neighbours."""
    autocorrelation: float
    """1 - semivariance / variance along the axis. It is 0 if the order is irrelevant, even for correlated values."""


def check_axis_order(X: NDArray[Any] | Sequence[Any]) -> None:
    """Raise if the samples are evidently (channels, time), as aeon, sktime and tsai store them.

    The evidence is a single step with many channels, a last axis whose length varies, or values that are
    autocorrelated along the last axis and not along the one before it. Anything less passes.

    Args:
        X: An array of shape `(samples, a, b)`, or a sequence of 2-D samples. Any other input passes unchecked.

    Raises:
        DataError: If the axes are swapped. The message names the shape and `channels_first`.

    Examples:
        >>> check_axis_order(np.zeros((40, 1, 288)))  # doctest: +ELLIPSIS
        Traceback (most recent call last):
        gatewise.exceptions.DataError: X has shape (40, 1, 288), which as (samples, time, channels) is 1 step of 288 ...
    """
    shapes = {X.shape[1:]} if isinstance(X, np.ndarray) and X.dtype != object else {np.shape(sample) for sample in X}
    if not len(X) or any(len(shape) != 2 or 0 in shape for shape in shapes):
        return
    step_counts, channel_counts = map(set, zip(*shapes, strict=True))
    if len(step_counts) > 1:
        return
    step_count, channel_count = step_counts.pop(), max(channel_counts)
    if channel_counts != {channel_count}:
        raise DataError(
            f"the samples of X have shapes ({step_count}, {min(channel_counts)}) to ({step_count}, {channel_count}), "
            f"so their last axis is time. Set {format_option('channels_first', True)} to read them as (channels, time)"
        )
    if step_count == 1 and channel_count >= _MIN_UNIVARIATE_LENGTH:
        evidence = ""
    elif channel_count >= _MIN_TIME_LENGTH and _is_last_axis_time(_make_probe(X)):
        evidence = ", but its values vary smoothly only along the last axis"
    else:
        return
    raise DataError(
        f"X has shape {(len(X), step_count, channel_count)}, which as (samples, time, channels) is "
        f"{step_count} step{'s' * (step_count > 1)} of {channel_count} channels{evidence}. "
        f"Set {format_option('channels_first', True)} if it is (samples, channels, time), "
        f"or {format_option('channels_first', False)} if not"
    )


def _make_probe(X: NDArray[Any] | Sequence[Any]) -> NDArray[np.float64]:
    """Return evenly spaced samples as float64, cropped to `_MAX_PROBE_VALUES`. An empty array if X is not numeric."""
    step_count, channel_count = np.shape(X[0])
    sample_count = min(len(X), _MAX_PROBE_SAMPLES, max(_MAX_PROBE_VALUES // (step_count * channel_count), 4))
    indices = np.linspace(0, len(X) - 1, sample_count).astype(int).tolist()
    # The crop keeps which axis is longer.
    scale = min(_MAX_PROBE_VALUES / (sample_count * step_count * channel_count), 1)
    limit = max(int(scale * max(step_count, channel_count)), min(step_count, channel_count) + 1)
    try:
        return np.stack([np.asarray(X[index])[:limit, :limit].real.astype(np.float64) for index in indices])
    except (TypeError, ValueError):
        return np.empty((0, step_count, channel_count))


def _is_last_axis_time(probe: NDArray[np.float64]) -> bool:
    if not probe.size:
        return False
    with np.errstate(all="ignore"):
        # Standardising each supposed channel removes offsets and scales that merely resemble their neighbours'.
        values = _standardize_values(probe, (0, 1))
        middle, last = _measure_axis(values, 1), _measure_axis(values, 2)
        # If the axes are swapped, the offsets of the true channels can resemble a trend along the middle axis.
        detrended = _measure_axis(_standardize_values(_standardize_values(probe, (0, 2)), (0, 1)), 1)
    _, step_count, channel_count = probe.shape
    standard_error = max(int(np.isfinite(values).sum()), 1) ** -0.5
    # A time axis is usually the longer one, so a shorter last axis requires stronger evidence.
    min_autocorrelation, max_semivariance_ratio = (0.2, 0.75) if step_count < channel_count else (0.7, 0.1)
    if step_count == 1:
        return last.autocorrelation > max(0.5, _MIN_STANDARD_ERRORS * standard_error)
    return (
        last.autocorrelation > max(min_autocorrelation, _MIN_STANDARD_ERRORS * standard_error)
        and last.semivariance < max_semivariance_ratio * middle.semivariance
        # Values that are smooth along both axes, as in a spectrogram, are no evidence.
        and min(middle.autocorrelation, detrended.autocorrelation) < 0.4 * last.autocorrelation
    )


def _standardize_values(values: NDArray[np.float64], axes: tuple[int, int]) -> NDArray[np.float64]:
    centered = values - _compute_finite_mean(values, axes)
    return np.asarray(centered / np.sqrt(_compute_finite_mean(centered**2, axes)))


def _measure_axis(values: NDArray[np.float64], axis: int) -> _AxisStatistics:
    semivariance = _compute_finite_mean(np.diff(values, axis=axis) ** 2).item() / 2
    counts = np.isfinite(values).sum(axis=axis, keepdims=True)
    variance = _compute_finite_mean((values - _compute_finite_mean(values, axis)) ** 2 * counts / (counts - 1))
    return _AxisStatistics(semivariance, (1 - semivariance / variance).item())


def _compute_finite_mean(values: NDArray[np.float64], axis: int | tuple[int, ...] | None = None) -> NDArray[np.float64]:
    is_finite = np.isfinite(values)
    return np.asarray(values.sum(axis, where=is_finite, keepdims=True) / is_finite.sum(axis, keepdims=True))
