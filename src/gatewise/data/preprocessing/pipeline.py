"""The stages that all formats have in common: missing values, sampling rate, resampling and windowing."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gatewise._utils.formatting import format_count, format_option
from gatewise.data.inference.plan import ReadPlan
from gatewise.data.preprocessing.log import ReadLog
from gatewise.data.preprocessing.resampling import resample_segments
from gatewise.data.preprocessing.windowing import extract_windows, select_default_window, split_segments
from gatewise.data.schema import is_same_rate


class Signal(NamedTuple):
    """Concatenated segments: the input of `extract_samples`.

    Attributes:
        values: Shape `(row_count, channel_count)`.
        bounds: The first row of each segment, followed by `row_count`.
        rate: The sampling rate in Hz, if known.
        seconds: The time of each row, shape `(row_count,)`, or None if the rows are evenly spaced at `rate`.
        off_rate_mask: The segments whose rate differs from `rate`, shape `(segment_count,)`, if that was measured.
        sample_start_mask: If ids define the samples, the segments that start one, shape `(segment_count,)`.
    """

    values: NDArray[Any]
    bounds: NDArray[np.int64]
    rate: float | None
    seconds: NDArray[np.float64] | None = None
    off_rate_mask: NDArray[np.bool_] | None = None
    sample_start_mask: NDArray[np.bool_] | None = None


class ExtractedSamples(NamedTuple):
    """The output of `extract_samples`. Row indices refer to the resampled signal.

    Attributes:
        X: Shape `(sample_count, step_count, channel_count)`, or a list of 2-D arrays if the lengths differ.
        first_rows: The first row of each sample, shape `(sample_count,)`.
        last_rows: The last row of each sample, shape `(sample_count,)`.
        bounds: The first row of each segment, followed by the number of rows.
        source_rows: The row of the input signal that is nearest to each row, or None if nothing was resampled.
        rate: The sampling rate in Hz, if known.
        window: The window length, or 0 if the samples are not windows.
    """

    X: Any
    first_rows: NDArray[np.int64]
    last_rows: NDArray[np.int64]
    bounds: NDArray[np.int64]
    source_rows: NDArray[np.int64] | None
    rate: float | None
    window: int = 0

    def select_samples(self, mask: NDArray[np.bool_]) -> "ExtractedSamples":
        """Return the samples where `mask` is True."""
        if mask.all():
            return self
        X = self.X[mask] if isinstance(self.X, np.ndarray) else [self.X[index] for index in np.flatnonzero(mask)]
        return self._replace(X=X, first_rows=self.first_rows[mask], last_rows=self.last_rows[mask])

    def describe_windows(self, step: int | None) -> str:
        """Return the note that gives the number, the length and the `step` of the windows."""
        windows, length = format_count(len(self.X), "window"), format_count(self.window, "step")
        return f"Extracted {windows} of {length}, one every {format_count(step or self.window, 'step')}."

    def count_unused_rows(self) -> int:
        """Return the number of rows that are in no window."""
        return int(self.bounds[-1] - self.window - np.minimum(np.diff(self.first_rows), self.window).sum())


def mark_missing_values(values: NDArray[Any], missing_value: float | None, log: ReadLog) -> NDArray[Any]:
    """Return `values` with NaN in place of `missing_value`."""
    if missing_value is None:
        return values
    with np.errstate(over="ignore"):
        is_missing = values == missing_value
    log.notes.append(f"Marked {format_count(int(is_missing.sum()), 'value')} of {missing_value:g} as missing.")
    return np.where(is_missing, np.float32("nan"), values)


def resolve_source_rate(measured_rate: float | None, plan: ReadPlan, log: ReadLog) -> float | None:
    """Return the rate of the source in Hz: `measured_rate`, else `plan.source_rate`, else `plan.options.rate`."""
    stated_rate, target_rate, option = plan.source_rate, plan.options.rate, format_option("source_rate")
    if measured_rate:
        if stated_rate and not is_same_rate(stated_rate, measured_rate):
            log.notes.append(f"The data's rate is {measured_rate:.4g} Hz, so the stated {stated_rate:g} Hz is unused.")
    elif stated_rate:
        log.notes.append(f"The data has no times; assuming {stated_rate:g} Hz. Override with {option}.")
    elif target_rate:
        log.notes.append(
            f"The data has no times, so it was not resampled; assuming {target_rate:g} Hz. "
            f"If its rate differs, set {option}."
        )
    return measured_rate or stated_rate or target_rate


def extract_samples(signal: Signal, plan: ReadPlan, log: ReadLog) -> ExtractedSamples:
    """Resample `signal` and divide it into samples.

    Args:
        signal: The segments.
        plan: Gives the target rate, the window and the step.
        log: Receives the notes.

    Returns:
        One sample per id if `signal.sample_start_mask` is set, otherwise as `plan.segmentation.unit` specifies.
    """
    values, bounds, source_rows = signal.values, signal.bounds, None
    rate = plan.options.rate or signal.rate
    if rate and signal.rate and (mask := _select_segments_to_resample(signal, plan, log)).any():
        seconds = np.arange(len(values)) / signal.rate if signal.seconds is None else signal.seconds
        values, source_rows, bounds = resample_segments(values, seconds, bounds, rate, mask)
    if signal.sample_start_mask is not None:
        bounds = bounds[np.append(signal.sample_start_mask, True)]
    elif plan.segmentation.unit == "window":
        if not (window := plan.segmentation.window):
            window = select_default_window(bounds)
            log.notes.append(
                f"Read the rows as a continuous recording; {format_option('window')} sets the window length."
            )
        X, starts = extract_windows(values, bounds, window, plan.options.step or window)
        return ExtractedSamples(X, starts, starts + window - 1, bounds, source_rows, rate, window)
    return ExtractedSamples(split_segments(values, bounds), bounds[:-1], bounds[1:] - 1, bounds, source_rows, rate)


def _select_segments_to_resample(signal: Signal, plan: ReadPlan, log: ReadLog) -> NDArray[np.bool_]:
    rate, mask = plan.options.rate, np.zeros(len(signal.bounds) - 1, dtype=bool)
    if rate and (signal.seconds is not None or rate != signal.rate):
        log.notes.append(f"Resampled from {signal.rate:.4g} Hz to {rate:g} Hz.")
        return ~mask
    if signal.off_rate_mask is None or not signal.off_rate_mask.any():
        return mask
    segments = f"{format_count(int(signal.off_rate_mask.sum()), 'segment')} of {len(mask):,}"
    if signal.sample_start_mask is None or plan.resamples_off_rate_samples:
        log.notes.append(f"Resampled {segments} to the {signal.rate:g} Hz of the others.")
        return signal.off_rate_mask
    log.notes.append(f"The rate is not {signal.rate:g} Hz in {segments}; set {format_option('rate')} to resample all.")
    return mask
