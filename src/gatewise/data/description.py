"""Summary statistics of a `Dataset`."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from gatewise.data.dataset import Dataset
from gatewise.data.evaluation import get_target_names


@dataclass(frozen=True)
class DatasetDescription:
    """The sizes, classes and gaps of a data set, and the options with which it was read."""

    kind: str
    task: str | None
    sample_count: int
    channel_count: int
    class_count: int
    """0 if the data has no classes."""
    group_count: int
    """0 if the subjects are unknown."""
    recording_count: int
    min_steps: int | None
    max_steps: int | None
    image_shape: tuple[int, ...] | None
    rate: float | None
    gap_count: int
    dropped_row_count: int
    missing_value_count: int
    channel_names: tuple[str, ...]
    class_counts: dict[Any, int]
    target_ranges: dict[str, tuple[float, float]]
    """The minimum and maximum of each target."""
    series: dict[str, Any] | None
    """The time range, calendar and last values of a file that is a single time series."""
    options: dict[str, Any]
    """The explicit and inferred read options."""
    notes: tuple[str, ...]

    def to_json(self) -> dict[str, Any]:
        """Return the object that `gatewise inspect` prints as JSON."""
        return {
            "kind": self.kind,
            "task": self.task,
            "samples": self.sample_count,
            "channels": self.channel_count,
            "classes": self.class_count,
            "groups": self.group_count,
            "recordings": self.recording_count,
            "min_steps": self.min_steps,
            "max_steps": self.max_steps,
            "image_shape": self.image_shape,
            "rate": self.rate,
            "gaps": self.gap_count,
            "rows_left_out": self.dropped_row_count,
            "missing_values": self.missing_value_count,
            "channel_names": self.channel_names,
            "class_counts": self.class_counts,
            "target_ranges": self.target_ranges,
            "series": self.series,
            "options": self.options,
            "notes": self.notes,
        }


def describe_dataset(data: Dataset) -> DatasetDescription:
    """Compute the summary statistics of `data`.

    Examples:
        >>> describe_dataset(Dataset(np.zeros((3, 50, 2)), np.array(["sit", "run", "sit"]))).class_counts
        {'run': 1, 'sit': 2}
    """
    is_images = data.kind == "images"
    class_counts, target_ranges = {}, {}
    if data.y is not None and data.task == "classification":
        labels, counts = np.unique(data.y, return_counts=True)
        class_counts = dict(zip(labels.tolist(), counts.tolist(), strict=True))
    elif data.y is not None:
        targets = data.y.reshape(len(data), -1).T
        names = get_target_names(data.schema, len(targets))
        target_ranges = {name: (float(y.min()), float(y.max())) for name, y in zip(names, targets, strict=True)}
    return DatasetDescription(
        kind=data.kind,
        task=data.task,
        sample_count=len(data),
        channel_count=len(data.channels),
        class_count=len(class_counts),
        group_count=0 if data.groups is None else len(np.unique(data.groups)),
        recording_count=len(np.unique(data.recording)),
        min_steps=None if is_images else int(data.lengths.min()),
        max_steps=None if is_images else int(data.lengths.max()),
        image_shape=data.schema.image_shape,
        rate=data.rate,
        gap_count=data.gaps,
        dropped_row_count=data.rows_left_out,
        missing_value_count=sum(int(np.isnan(x).sum()) for x in (data.X if isinstance(data.X, list) else [data.X])),
        channel_names=data.channels,
        class_counts=class_counts,
        target_ranges=target_ranges,
        series=None if data.series is None else data.series.describe(),
        options=data.options.to_json(),
        notes=data.notes,
    )
