"""The `Dataset` type: samples with their labels, groups and provenance."""

from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field, replace
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from gatewise._utils.formatting import format_count
from gatewise.data.options import ReadOptions
from gatewise.data.schema import DataKind, Schema, make_index_names
from gatewise.data.sequences import Sequences, as_sequences

if TYPE_CHECKING:  # `series` imports pandas.
    from gatewise.data.series import TimeSeries


@dataclass(frozen=True, eq=False, repr=False)
class Dataset:
    """Samples with their labels and provenance. `read` returns one, and estimators accept it in place of `X`.

    Attributes:
        X: An array of shape `(sample_count, step_count, channel_count)`, a list of `(step_count, channel_count)` arrays
            if the lengths differ, or images. Tables are read as float32, or as float64 where float32 would round a
            channel by more than about 1% of its typical step, as for 1e-6 on values near 48. Arrays keep their dtype.
        y: The class or the targets of each sample, or None if the file has neither.
        groups: The subject of each sample, if known.
        channels: The channel names, or the channel indices as text if the file has no names.
        recording: The number of the recording that each sample was cut from, shape `(sample_count,)`.
        span: Each sample's first step in its recording and the step after its last, shape `(sample_count, 2)`.
        rate: The sampling rate in Hz, if known.
        kind: "sequences" or "images".
        origins: Columns that identify each sample: its file, subject, id, and its first and last time, line or step.
        notes: What reading assumed, changed or dropped, one sentence each.
        options: The read options, with the inferred columns filled in.
        gaps: The number of gaps in time.
        rows_left_out: The number of table rows that are in no sample. `notes` gives the reasons.
        partly_labelled: Whether data was dropped because it has no label or target. `label="none"` reads all of it.
        series: The values with their times, if the file is a single time series, such as prices.
        source: The file or directory that was read.
        prepared: Whether the options for channels, missing values, rate and windows have been applied.

    Examples:
        >>> data = Dataset(np.zeros((4, 50, 3)), np.array(["sit", "sit", "run", "run"]), channels=("x", "y", "z"))
        >>> data.take([0, 3])
        <Dataset: 2 samples of 50 steps, 3 channels, 2 classes>
    """

    X: Any
    y: NDArray[Any] | None = None
    groups: NDArray[Any] | None = None
    _: KW_ONLY
    channels: tuple[str, ...] = ()
    recording: NDArray[np.int64] = field(default_factory=lambda: np.empty(0, np.int64))
    span: NDArray[np.int64] = field(default_factory=lambda: np.empty((0, 2), np.int64))
    rate: float | None = None
    kind: DataKind = "sequences"
    origins: Mapping[str, NDArray[Any]] = field(default_factory=dict)
    notes: tuple[str, ...] = ()
    options: ReadOptions = field(default_factory=ReadOptions)
    gaps: int = 0
    rows_left_out: int = 0
    partly_labelled: bool = False
    series: "TimeSeries | None" = None
    source: Path | None = None
    prepared: bool = False

    def __post_init__(self) -> None:
        set_field = partial(object.__setattr__, self)
        if self.kind == "sequences":
            set_field("X", _as_samples(self.X))
        indices = np.arange(len(self))
        if not self.channels and len(self):
            channel_count = np.atleast_3d(self.X[0]).shape[2] if self.kind == "images" else self.X[0].shape[1]
            set_field("channels", make_index_names(channel_count))
        if not len(self.recording):
            set_field("recording", indices)
        if not len(self.span):
            set_field("span", np.column_stack([np.zeros_like(indices), self.lengths]))
        if not self.origins:
            set_field("origins", {"sample": indices})

    def __len__(self) -> int:
        return len(self.X)

    def __repr__(self) -> str:
        return f"<Dataset: {self.format_size()}>"

    @cached_property
    def lengths(self) -> NDArray[np.int64]:
        """The number of steps in each sample, shape `(sample_count,)`."""
        if isinstance(self.X, np.ndarray):
            return np.full(len(self), self.X.shape[1], dtype=np.int64)
        return np.array([len(sample) for sample in self.X], dtype=np.int64)

    @cached_property
    def sequences(self) -> Sequences:
        """`X`, validated and concatenated along time."""
        return as_sequences(self.X)

    @property
    def task(self) -> Literal["classification", "regression"] | None:
        """The task that `y` implies, or None without `y`. Target columns and non-integer values imply regression."""
        if self.y is None:
            return None
        is_fractional = self.y.dtype.kind == "f" and (self.y != np.floor(self.y)).any()
        return "regression" if self.options.target or is_fractional else "classification"

    @cached_property
    def schema(self) -> Schema:
        """The `Schema` that a model trained on this data stores."""
        schema = Schema(self.channels, self.rate, options=self.options, kind=self.kind)
        if self.kind == "images":
            return replace(schema, image_shape=np.atleast_3d(self.X[0]).shape, pixel_max=float(np.nanmax(self.X)))
        return replace(schema, window=self.X.shape[1] if isinstance(self.X, np.ndarray) else None)

    def format_size(self) -> str:
        """Summarize the counts and the rate, as in "2 samples of 50 steps, 3 channels, 2 classes"."""
        steps = " to ".join(map(str, sorted({self.lengths.min(), self.lengths.max()}))) if len(self) else 0
        size = f"{' x '.join(map(str, self.X.shape[1:3]))} pixels" if self.kind == "images" else f"{steps} steps"
        parts = [f"{format_count(len(self), 'sample')} of {size}", format_count(len(self.channels), "channel")]
        if self.y is not None and self.task == "classification":
            parts.append(format_count(len(np.unique(self.y)), "class"))
        if self.groups is not None:
            parts.append(format_count(len(np.unique(self.groups)), "group"))
        if self.rate:
            parts.append(f"{self.rate:.4g} Hz")
        return ", ".join(parts)

    def take(self, indices: ArrayLike) -> Self:
        """Select samples.

        Args:
            indices: Sample indices, or a mask of shape `(sample_count,)`.

        Returns:
            The selected samples with their labels, groups and provenance.
        """
        selected = np.arange(len(self))[np.asarray(indices)] if np.size(indices) else np.arange(0)
        return replace(
            self,
            X=self.X[selected] if isinstance(self.X, np.ndarray) else [self.X[index] for index in selected],
            y=None if self.y is None else self.y[selected],
            groups=None if self.groups is None else self.groups[selected],
            recording=self.recording[selected],
            span=self.span[selected],
            origins={name: values[selected] for name, values in self.origins.items()},
        )

    def with_channels(self, positions: Sequence[int]) -> Self:
        """Select and reorder channels.

        Args:
            positions: Indices into `channels`.

        Returns:
            The same samples with `len(positions)` channels.
        """
        X = self.X.take(positions, -1) if isinstance(self.X, np.ndarray) else [x.take(positions, -1) for x in self.X]
        return replace(self, X=X, channels=tuple(self.channels[index] for index in positions))


def _as_samples(X: Any) -> NDArray[Any] | list[NDArray[Any]]:
    """Return a 3-D array if the samples have one shape, else a list of 2-D arrays."""
    if isinstance(X, Sequences):
        if (X.lengths == X.lengths[0]).all():
            return X.frames.reshape(len(X), -1, X.channel_count)
        return np.split(X.frames, X.starts[1:])
    if isinstance(X, np.ndarray) and X.dtype != object:
        return X[..., None] if X.ndim == 2 else X
    samples = [np.reshape(sample, (len(sample), -1)) for sample in X]
    return np.stack(samples) if len({sample.shape for sample in samples}) == 1 else samples
