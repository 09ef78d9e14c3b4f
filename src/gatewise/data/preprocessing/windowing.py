"""Division of segments into samples."""

from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from gatewise._utils.formatting import format_count, format_option
from gatewise.data.limits import check_array_size
from gatewise.exceptions import DataError

MIN_DEFAULT_WINDOW, MAX_DEFAULT_WINDOW = 8, 128


def extract_windows(
    values: NDArray[Any], bounds: NDArray[np.int64], window: int, step: int
) -> tuple[NDArray[Any], NDArray[np.int64]]:
    """Extract the windows that fit within the segments.

    Args:
        values: Shape `(row_count, channel_count)`.
        bounds: The first row of each segment, followed by `row_count`.
        window: The number of rows in a window.
        step: The number of rows between the starts of consecutive windows.

    Returns:
        The windows, shape `(window_count, window, channel_count)`, and the first row of each.

    Examples:
        >>> extract_windows(np.zeros((12, 1)), np.array([0, 7, 12]), window=4, step=2)[1]
        array([0, 2, 7])
    """
    lengths = np.diff(bounds)
    counts = np.maximum((lengths - window) // step + 1, 0)
    window_count = int(counts.sum())
    if not window_count:
        raise DataError(
            f"no window of {window:,} steps fits: the longest segment with one subject, one label and no gap in time "
            f"has {format_count(int(lengths.max()), 'step')}; set a smaller {format_option('window')}"
        )
    shape, hint = (window_count, window, values.shape[1]), f"set a larger {format_option('step')} or use fewer channels"
    check_array_size(f"{window_count:,} windows of {window:,} steps", shape, values.itemsize, hint)
    starts = np.repeat(bounds[:-1] - step * (np.cumsum(counts) - counts), counts) + step * np.arange(window_count)
    return np.ascontiguousarray(sliding_window_view(values, window, axis=0).swapaxes(1, 2)[starts]), starts


def split_segments(values: NDArray[Any], bounds: NDArray[np.int64]) -> Any:
    """Return views of the segments between `bounds`: one array if their lengths are equal, otherwise a list."""
    if np.ptp(np.diff(bounds)) == 0:
        return values.reshape(len(bounds) - 1, -1, values.shape[1])
    return np.split(values, bounds[1:-1])


def select_default_window(bounds: NDArray[np.int64]) -> int:
    """Return a window length, at most `MAX_DEFAULT_WINDOW`, that fits the segments of three quarters of the rows."""
    lengths = np.diff(bounds)
    length = int(np.quantile(np.repeat(lengths, lengths), 0.25, method="lower"))
    if length < MIN_DEFAULT_WINDOW and len(lengths) > 1:
        raise DataError(
            f"the label, subject or time is discontinuous about every {length} rows, too often for a continuous "
            f"recording; set {format_option('sequence')} to the column of sample ids, or set "
            f"{format_option('layout', 'wide')} if each row is a sample"
        )
    return min(length, MAX_DEFAULT_WINDOW)
