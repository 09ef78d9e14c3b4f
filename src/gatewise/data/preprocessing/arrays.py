"""Preprocessing of samples that are already assembled: those of array formats and of wide tables."""

from dataclasses import replace

import numpy as np

from gatewise._utils.formatting import format_count
from gatewise.data.dataset import Dataset
from gatewise.data.inference.plan import ReadPlan
from gatewise.data.preprocessing.log import ReadLog
from gatewise.data.preprocessing.pipeline import Signal, extract_samples, mark_missing_values, resolve_source_rate
from gatewise.data.sequences import as_sequences


def preprocess_arrays(data: Dataset, plan: ReadPlan) -> Dataset:
    """Execute `plan`, whose layout is "arrays", on the samples that a reader returned."""
    options = plan.options
    y = None if options.label == "none" and not options.target else data.y
    data = replace(data, y=y, groups=None if options.group == "none" else data.groups, options=options)
    if data.kind == "images":
        return data
    if plan.roles.channels != data.channels:
        indices = {name: index for index, name in enumerate(data.channels)}
        data = data.with_channels([indices[name] for name in plan.roles.channels])
    as_sequences(data.X)  # Raises with the position of an infinite value.
    return transform_samples(data, plan, ReadLog(list(data.notes)))


def transform_samples(data: Dataset, plan: ReadPlan, log: ReadLog) -> Dataset:
    """Mark missing values, resample and extract windows. Each sample of `data` is one segment."""
    options, source_rate = plan.options, resolve_source_rate(data.rate, plan, log)
    if options.missing_value is not None or options.rate or options.window:
        values = data.X.reshape(-1, len(data.channels)) if isinstance(data.X, np.ndarray) else np.concatenate(data.X)
        values = mark_missing_values(values, options.missing_value, log)
        values = values.astype(np.result_type(values, np.float32), copy=False)
        data = _extract_dataset(data, Signal(values, np.cumsum([0, *data.lengths]), source_rate), plan, log)
    return replace(data, rate=options.rate or source_rate, notes=tuple(log.notes), prepared=True)


def _extract_dataset(data: Dataset, signal: Signal, plan: ReadPlan, log: ReadLog) -> Dataset:
    samples, span = extract_samples(signal, plan, log), data.span
    if samples.source_rows is not None and samples.rate and signal.rate:
        span = np.ceil(span * (samples.rate / signal.rate)).astype(np.int64)
    if not samples.window:
        return replace(data, X=samples.X, span=span)
    parents = np.searchsorted(samples.bounds, samples.first_rows, side="right") - 1
    span = (span[parents, 0] + samples.first_rows - samples.bounds[parents])[:, None] + [0, samples.window]
    # The origins count the steps of the source, regardless of resampling.
    rows = np.stack([samples.first_rows, samples.last_rows, samples.bounds[parents]])
    first_rows, last_rows, parent_rows = rows if samples.source_rows is None else samples.source_rows[rows]
    origins = {"first_step": first_rows - parent_rows, "last_step": last_rows - parent_rows}
    log.notes.append(samples.describe_windows(plan.options.step))
    if unused_count := samples.count_unused_rows():
        log.notes.append(f"Dropped {format_count(unused_count, 'step')} outside any complete window.")
    # The placeholder keeps `take` from copying a whole sample for each of its windows.
    data = replace(data, X=np.zeros((len(data), 1, 1))).take(parents)
    return replace(data, X=samples.X, span=span, origins={**data.origins, **origins})
