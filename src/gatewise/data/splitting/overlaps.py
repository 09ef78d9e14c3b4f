"""Which samples share a step, from the spans that a reader recorded and from the values."""

from collections import defaultdict
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gatewise.data.dataset import Dataset
from gatewise.data.splitting.codes import Indices, Mask, encode_values
from gatewise.data.splitting.matching import Link, find_links


class Placement(NamedTuple):
    """The position of each sample in a recording."""

    recording: Indices
    """(samples,): codes from 0."""
    span: Indices
    """(samples, 2): the first step, and the step after the last."""


@dataclass(frozen=True, eq=False)
class Overlaps:
    """The overlaps among the samples of one `Dataset`."""

    placement: Placement
    """The recorded spans, with recordings merged where their values overlap."""
    value_placement: Placement | None = None
    """The placement from the values alone, if they overlap. It also has the repetitions within one recording."""

    def expand_mask(self, is_selected: Mask) -> Mask:
        """Extend a mask of shape `(samples,)` to every sample that shares a step with a selected one."""
        is_overlapping = find_span_overlaps(*self.placement, is_selected)
        if self.value_placement is not None:
            is_overlapping |= find_span_overlaps(*self.value_placement, is_selected)
        return is_overlapping


def detect_overlaps(data: Dataset) -> Overlaps:
    """Combine `data.recording` and `data.span` with the duplicates and overlaps in `data.X`.

    >>> signal = np.random.default_rng(0).normal(size=60)
    >>> detect_overlaps(Dataset(np.stack([signal[t : t + 20] for t in (30, 0, 10, 20, 40)]))).placement.span[:, 0]
    array([30,  0, 10, 20, 40])
    """
    recording, start = encode_values(data.recording), data.span[:, 0]
    [samples] = _to_comparable_samples(data)
    if not (links := find_links(samples)):
        return Overlaps(Placement(recording, data.span))
    value_placement = _compute_placement(links, np.array([len(sample) for sample in samples]))
    if recording.max() + 1 == len(data):
        return Overlaps(value_placement)
    # The recordings are placed as wholes, so that a link cannot contradict a recorded span.
    recording_links = [
        Link(int(recording[first]), int(recording[second]), int(start[first] + shift - start[second]))
        for first, second, shift in links
        if recording[first] != recording[second]
    ]
    merged = _compute_placement(recording_links, np.zeros(recording.max() + 1, np.int64))
    span = data.span + merged.span[recording, :1]
    return Overlaps(Placement(merged.recording[recording], span), value_placement)


def find_leaked_samples(train: Dataset, test: Dataset) -> Mask:
    """Find the test samples whose values repeat or overlap those of a training sample.

    Args:
        train: The training set.
        test: A test set with the same channels in the same order.

    Returns:
        A mask of shape `(len(test),)`.
    """
    train_samples, test_samples = _to_comparable_samples(train, test)
    if train_samples[0].shape[1] != test_samples[0].shape[1]:
        return np.zeros(len(test), bool)
    samples = train_samples + test_samples
    placement = _compute_placement(find_links(samples), np.array([len(sample) for sample in samples]))
    return find_span_overlaps(*placement, np.arange(len(samples)) < len(train))[len(train) :]


def find_span_overlaps(recording: Indices, span: Indices, is_selected: Mask) -> Mask:
    """Find the samples whose span intersects that of a selected sample of the same recording.

    Args:
        recording: The recording of each sample, shape `(samples,)`.
        span: Each sample's first step and the step after its last, shape `(samples, 2)`.
        is_selected: A mask of shape `(samples,)`.

    Returns:
        A mask of shape `(samples,)`, which includes the selected samples.
    """
    start, stop = (span + recording[:, None] * span.max()).T
    started_count = np.searchsorted(np.sort(start[is_selected]), stop)
    ended_count = np.searchsorted(np.sort(stop[is_selected]), start, side="right")
    return np.asarray(started_count > ended_count)


def _to_comparable_samples(*datasets: Dataset) -> list[list[NDArray[Any]]]:
    """Return each dataset's samples as 2-D arrays of one dtype. Samples that have it are not copied."""
    dtypes = {
        sample.dtype for data in datasets for sample in (data.X[:1] if isinstance(data.X, np.ndarray) else data.X)
    }
    dtype = next(iter(dtypes))
    if len(dtypes) > 1 or dtype.kind not in "iuf" or dtype.itemsize > 8:
        # A float32 copy of float64 values equals them only after rounding.
        dtype = np.dtype(np.float32 if np.dtype(np.float32) in dtypes else np.float64)
    return [
        [np.asarray(sample, dtype).reshape(1 if data.kind == "images" else len(sample), -1) for sample in data.X]
        for data in datasets
    ]


def _compute_placement(links: list[Link], lengths: Indices) -> Placement:
    """Make a recording of each connected component of `links`, and accumulate the shifts into spans."""
    neighbours = defaultdict(list)
    for first, second, shift in links:
        neighbours[first].append((second, shift))
        neighbours[second].append((first, -shift))
    component, start = np.arange(len(lengths)), np.zeros(len(lengths), np.int64)
    visited: set[int] = set()
    for root in neighbours:
        if root in visited:
            continue
        members, starts = [root], {root: 0}
        for member in members:
            for other, shift in neighbours[member]:
                if other not in starts:
                    starts[other] = starts[member] + shift
                    members.append(other)
        visited.update(members)
        component[members], start[members] = root, np.array([*starts.values()]) - min(starts.values())
    return Placement(encode_values(component), np.column_stack([start, start + lengths]))
