"""Conversion of segments to another sampling rate."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from gatewise._utils.formatting import format_option
from gatewise.data.limits import check_array_size

# The anti-aliasing filter passes frequencies below 0.7 of the new Nyquist frequency, and attenuates those above that
# Nyquist frequency by 50 dB.
_CUTOFF, _HALF_WIDTH = 0.85, 12


def resample_segments(
    values: NDArray[Any], seconds: NDArray[np.float64], bounds: NDArray[np.int64], rate: float, mask: NDArray[np.bool_]
) -> tuple[NDArray[Any], NDArray[np.int64], NDArray[np.int64]]:
    """Resample each selected segment separately, so that no value is interpolated across a gap.

    Args:
        values: Shape `(row_count, channel_count)`. NaN marks a missing value.
        seconds: The time of each row, shape `(row_count,)`.
        bounds: The first row of each segment, followed by `row_count`.
        rate: The new sampling rate in Hz.
        mask: The segments to resample, shape `(segment_count,)`.

    Returns:
        The new values, the source row nearest to each new row, and the new bounds.
    """
    durations = seconds[bounds[1:] - 1] - seconds[bounds[:-1]]
    step_count = int(min(float(durations[mask].sum()) * rate, 1e18)) + 1
    shape = (step_count, values.shape[1] + 2)  # Each step also stores the index of its source row.
    check_array_size(f"the data at {rate:g} Hz", shape, values.itemsize, f"set a lower {format_option('rate')}")
    segments, source_rows = [], []
    for start, stop, is_selected in zip(bounds[:-1], bounds[1:], mask & (durations > 0), strict=True):
        segment, nearest_rows = values[start:stop], np.arange(stop - start)
        if is_selected:
            segment, nearest_rows = _resample_segment(segment, _interpolate_repeated_times(seconds[start:stop]), rate)
        segments.append(segment)
        source_rows.append(start + nearest_rows)
    return np.concatenate(segments), np.concatenate(source_rows), np.cumsum([0, *map(len, segments)])


def _interpolate_repeated_times(times: NDArray[np.float64]) -> NDArray[np.float64]:
    """Space the rows that have the same rounded timestamp evenly up to the next timestamp.

    >>> _interpolate_repeated_times(np.array([0, 1, 1, 2, 2, 3.0]))
    array([0.5, 1. , 1.5, 2. , 2.5, 3. ])
    """
    changes = np.flatnonzero(np.diff(times, prepend=-np.inf) > 0)
    if len(changes) in (1, len(times)):
        return times
    anchors, rows = changes[1:] if len(changes) > 2 else changes, np.arange(len(times))
    first, last = anchors[0], anchors[-1]
    interval = (times[last] - times[first]) / (last - first)
    return np.asarray(np.interp(rows, anchors, times[anchors]) + interval * (rows - np.clip(rows, first, last)))


def _resample_segment(
    values: NDArray[Any], seconds: NDArray[np.float64], rate: float
) -> tuple[NDArray[Any], NDArray[np.int64]]:
    duration = seconds[-1] - seconds[0]
    new_seconds = seconds[0] + np.arange(int(duration * rate + 1e-3) + 1) / rate
    nearest_rows = np.rint(np.interp(new_seconds, seconds, np.arange(len(seconds)))).astype(np.int64)
    is_missing = np.isnan(values[nearest_rows])
    ratio = (len(seconds) - 1) / duration / rate
    if ratio > 1.02:
        uniform_seconds = np.linspace(seconds[0], seconds[-1], len(seconds))
        values = _apply_low_pass(_interpolate_channels(uniform_seconds, seconds, values), ratio)
        seconds = uniform_seconds
    resampled = _interpolate_channels(new_seconds, seconds, values)
    resampled[is_missing] = np.nan
    return resampled, nearest_rows


def _interpolate_channels(
    new_seconds: NDArray[np.float64], seconds: NDArray[np.float64], values: NDArray[Any]
) -> NDArray[Any]:
    result = np.zeros((len(new_seconds), values.shape[1]), dtype=values.dtype)
    for index, channel in enumerate(values.T):
        if (is_observed := ~np.isnan(channel)).any():
            result[:, index] = np.interp(new_seconds, seconds[is_observed], channel[is_observed])
    return result


def _apply_low_pass(values: NDArray[Any], ratio: float) -> NDArray[Any]:
    """Apply a zero-phase filter that prevents aliasing when downsampling by `ratio`."""
    from scipy.signal import fftconvolve, firwin  # The import takes half a second.

    padding = int(min(_HALF_WIDTH * ratio, 4 * len(values)))
    # Subtracting the first value keeps a constant channel exactly constant.
    centered = values - values[0].astype(np.float64)
    padded = np.pad(centered, ((padding, padding), (0, 0)), mode="reflect", reflect_type="odd")
    taps = firwin(2 * padding + 1, _CUTOFF / ratio)[:, None]
    return np.asarray(fftconvolve(padded, taps, mode="valid", axes=0) + values[0], dtype=values.dtype)
