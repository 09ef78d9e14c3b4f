"""The ``.ts`` format of the UCR, UEA and Monash archives: one sample per line, with colons between its channels."""

import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gatewise._utils.formatting import format_count, format_name_list
from gatewise.data.dataset import Dataset
from gatewise.data.inference.planner import Planner
from gatewise.data.limits import check_array_size
from gatewise.data.readers.arrays import attach_targets, attach_text_labels
from gatewise.data.readers.errors import translate_read_errors
from gatewise.data.readers.registry import register_reader
from gatewise.data.readers.text import iterate_lines, read_text
from gatewise.exceptions import DataError

_MISSING_LABELS = ("?", "")
_TIMED_VALUE = re.compile(r"\(([^(),]*),([^(),]*)\)")
# A colon inside parentheses belongs to a time of day.
_TIMED_CHANNEL_SEPARATOR = re.compile(r":(?![^():]*(?::[^():]*){0,2}\))")

type _Header = dict[str, list[str]]


@register_reader(".ts", ".ts.gz")
def read_ts(path: Path, planner: Planner) -> Dataset:
    """Read samples of any length, with classes, targets or neither. A shorter channel is padded with NaN."""
    text, notes = read_text(path, planner)
    lines, options = iterate_lines(text, "#", "%"), planner.options
    header = _parse_header(lines)
    has_targets, has_times = _is_enabled(header, "targetlabel"), _is_enabled(header, "timestamps")
    is_labelled = has_targets or _is_enabled(header, "classlabel")
    samples: list[NDArray[np.float64]] = []
    line_numbers, labels, intervals, value_count = [], [], [], 0
    for line_number, line in lines:
        with translate_read_errors(f"line {line_number}"):
            # A line that is split into strings takes many times its size in memory.
            check_array_size("the line's values", [line.count(",") + line.count(":")], 64)
            fields = _TIMED_CHANNEL_SEPARATOR.split(line) if has_times else line.split(":")
            if is_labelled:
                if len(fields) < 2 or "," in fields[-1]:
                    raise DataError("the header declares labels, but none follows the last colon; is it truncated?")
                labels.append(fields.pop().strip())
            elif "classlabel" not in header and "," in fields[0] and "," not in fields[-1]:
                raise DataError("the line appears to end in a label; add @classLabel true, or false, to the header")
            if has_times:
                sample, times = _align_by_time(fields)
                intervals.append(np.diff(times))
            else:
                sample = _align_by_index(fields)
            _check_shape(sample.shape, (samples[0] if samples else sample).shape, header)
            check_array_size("the samples", [value_count := value_count + sample.size])
        samples.append(sample)
        line_numbers.append(line_number)
    if not samples:
        raise DataError("there is no sample after @data")
    data = Dataset(samples, rate=_estimate_rate(intervals), notes=notes)
    if all(label in _MISSING_LABELS for label in labels) or (options.label == "none" and not options.target):
        return data
    if has_targets or options.target:
        return attach_targets(data, _parse_targets(labels, line_numbers), "target")
    return _attach_classes(data, labels, header["classlabel"][1:])


def _parse_header(lines: Iterator[tuple[int, str]]) -> _Header:
    header: _Header = {}
    for line_number, line in lines:
        if not line.startswith("@"):
            raise DataError(f"not a .ts file: line {line_number} precedes @data, but starts with neither @ nor #")
        key, *words = line.split()
        if key.lower() == "@data":
            return header
        header[key[1:].lower()] = words
    raise DataError("not a .ts file, or a truncated one: it has no @data line")


def _is_enabled(header: _Header, key: str) -> bool:
    return any(word.lower() == "true" for word in header.get(key, [])[:1])


def _parse_values(texts: list[str]) -> NDArray[np.float64]:
    try:
        return np.array(texts, np.float64)
    except ValueError:
        return np.array(["nan" if text.strip() == "?" else text for text in texts], np.float64)


def _align_by_index(fields: list[str]) -> NDArray[np.float64]:
    channels = [_parse_values(text.split(",") if (text := field.strip().rstrip(",")) else []) for field in fields]
    sample = _allocate_sample(max(map(len, channels)), len(channels))
    for channel, values in enumerate(channels):
        sample[: len(values), channel] = values
    return sample


def _align_by_time(fields: list[str]) -> tuple[NDArray[np.float64], NDArray[Any]]:
    channels = [_TIMED_VALUE.findall(field) for field in fields]
    if any(_TIMED_VALUE.sub("", field).strip(", \t") for field in fields):
        raise DataError("with @timeStamps true, each value must be written as (time,value)")
    pairs = [pair for channel in channels for pair in channel]
    times, rows = np.unique(_parse_times([time.strip() for time, _ in pairs]), return_inverse=True)
    columns = np.repeat(np.arange(len(channels)), [len(channel) for channel in channels])
    sample = _allocate_sample(len(times), len(channels))
    if len(np.unique(rows * len(channels) + columns)) < len(pairs):
        raise DataError("a channel has two values at one time")
    sample[rows, columns] = _parse_values([value for _, value in pairs])
    return sample, times


def _parse_times(texts: list[str]) -> NDArray[Any]:
    import pandas as pd

    try:
        return np.array(texts, np.float64)
    except ValueError:
        times = pd.to_datetime(texts, format="ISO8601", utc=True, errors="coerce")
    if times.hasnans:
        raise DataError(f"{texts[times.isna().argmax()]!r} is neither a number nor a time like 2024-01-31 18:00:00")
    return times.tz_localize(None).to_numpy()


def _allocate_sample(step_count: int, channel_count: int) -> NDArray[np.float64]:
    if not step_count:
        raise DataError("the sample has no value")
    check_array_size("the sample", (step_count, channel_count), 8)
    return np.full((step_count, channel_count), np.nan)


def _check_shape(shape: tuple[int, ...], first_shape: tuple[int, ...], header: _Header) -> None:
    declared = ["1"] if _is_enabled(header, "univariate") else header.get("dimensions") or header.get("dimension")
    channels = format_count(shape[1], "channel")
    if declared and declared != [str(shape[1])]:
        raise DataError(f"the sample has {channels}, but the header declares {' '.join(declared)}")
    if shape[1] != first_shape[1]:
        raise DataError(f"the sample has {channels}, but the first has {first_shape[1]}")
    if shape[0] != first_shape[0] and _is_enabled(header, "equallength"):
        raise DataError(
            f"the sample has {format_count(shape[0], 'step')}, but the first has {first_shape[0]}; "
            "if that is intended, set @equalLength false in the header"
        )


def _estimate_rate(intervals: list[NDArray[Any]]) -> float | None:
    """Return the sampling rate if the times are dates. Numeric times have no unit."""
    seconds = [values / np.timedelta64(1, "s") for values in intervals if values.size and values.dtype.kind == "m"]
    return float(1 / np.median(np.concatenate(seconds))) if seconds else None


def _parse_targets(labels: list[str], line_numbers: list[int]) -> NDArray[np.float64]:
    import pandas as pd

    targets: NDArray[np.float64] = pd.to_numeric(np.array(labels, object), errors="coerce").astype(np.float64)
    for index in np.flatnonzero(~np.isfinite(targets))[:1]:
        raise DataError(f"line {line_numbers[index]}: the target {labels[index]!r} is not a number")
    return targets


def _attach_classes(data: Dataset, labels: list[str], declared: list[str]) -> Dataset:
    # Some writers change the case of the labels but not of the header, or the reverse.
    spellings = {name.lower(): name for name in declared} | {name: name for name in declared}
    names = [
        spellings.get(label) or spellings.get(label.lower(), None if label in _MISSING_LABELS else label)
        for label in labels
    ]
    data = attach_text_labels(data, names)
    if declared and (undeclared := sorted(set(filter(None, names)) - set(declared))):
        note = f"The header does not list these classes: {format_name_list(undeclared)}."
        return replace(data, notes=(*data.notes, note))
    return data
