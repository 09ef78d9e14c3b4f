"""The `Sequences` type: validated samples of any lengths, stored without padding."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from gatewise.data.precision import requires_float64
from gatewise.exceptions import DataError


@dataclass(frozen=True, eq=False)
class Sequences:
    """Samples concatenated along time, so that one long sample adds no padding to the others. See `as_sequences`.

    Attributes:
        frames: Shape `(total_step_count, channel_count)`, float32 or float64. NaN is missing, and no value is infinite.
        lengths: The number of steps in each sample, at least 1. Shape `(sample_count,)`.
    """

    frames: NDArray[np.floating]
    lengths: NDArray[np.int64]

    def __len__(self) -> int:
        return len(self.lengths)

    @property
    def channel_count(self) -> int:
        """The number of channels."""
        return int(self.frames.shape[1])

    @cached_property
    def starts(self) -> NDArray[np.int64]:
        """The row of `frames` at which each sample starts, shape `(sample_count,)`."""
        return np.cumsum(self.lengths) - self.lengths

    def to_padded(self, indices: NDArray[np.int64]) -> NDArray[np.floating]:
        """Copy samples into a padded batch.

        Args:
            indices: The samples to copy.

        Returns:
            Shape `(len(indices), max_length, channel_count)`, with NaN after the end of each sample.
        """
        lengths = self.lengths[indices, None]
        steps = np.arange(lengths.max())
        batch: NDArray[np.floating] = self.frames.take(self.starts[indices, None] + steps, axis=0, mode="clip")
        batch[steps >= lengths] = np.nan
        return batch


type SequencesLike = Sequences | ArrayLike | Sequence[ArrayLike]


def as_sequences(X: SequencesLike, dtype: DTypeLike | None = None) -> Sequences:
    """Validate samples and concatenate them along time.

    Args:
        X: An array of shape `(sample_count, step_count, channel_count)` or `(sample_count, step_count)`, or a list of
            samples of any lengths.
        dtype: The dtype of the frames. By default float32, or float64 if float32 would lose a channel's signal.

    Returns:
        The samples. A `Sequences` is only cast.

    Raises:
        DataError: If `X` is empty, has a wrong shape, is not numeric or has an infinite value.

    Examples:
        >>> as_sequences([[1, 2, 3], [4, 5]]).to_padded(np.arange(2))[..., 0]
        array([[ 1.,  2.,  3.],
               [ 4.,  5., nan]], dtype=float32)
    """
    if isinstance(X, Sequences):
        return X if dtype is None else Sequences(X.frames.astype(dtype, copy=False), X.lengths)
    samples = X if isinstance(X, list | tuple) else fill_masked_values(X)
    # NumPy and pandas store samples of unequal lengths as a 1-D object array.
    if isinstance(samples, np.ndarray) and (samples.dtype != object or samples.ndim != 1):
        frames, lengths = _flatten_array(samples)
    else:
        frames, lengths = _concatenate_samples(list(samples))
    if dtype is None:
        dtype = np.float64 if requires_float64(frames) else np.float32
    # A value that overflows becomes infinite, and is reported with its position afterwards.
    with np.errstate(over="ignore"):
        sequences = Sequences(frames.astype(dtype, order="C", copy=False), lengths)
    _check_finite(sequences)
    return sequences


def fill_masked_values(values: Any) -> NDArray[Any]:
    """Convert `values` to an array, with NaN for the masked elements of a masked array."""
    try:
        return np.asarray(values.astype(np.float64).filled(np.nan) if isinstance(values, np.ma.MaskedArray) else values)
    except ValueError as error:
        raise DataError(f"the values are not a rectangular array of numbers: {error}") from None


def _flatten_array(X: NDArray[Any]) -> tuple[NDArray[Any], NDArray[np.int64]]:
    if X.ndim not in (2, 3):
        raise DataError(f"X must have shape (samples, time, channels) or (samples, time), got {X.shape}")
    if X.size == 0:
        raise DataError(f"X is empty: its shape is {X.shape}")
    sample_count, step_count = X.shape[:2]
    return _as_numeric(X, "X").reshape(sample_count * step_count, -1), np.full(sample_count, step_count, dtype=np.int64)


def _concatenate_samples(X: list[Any]) -> tuple[NDArray[Any], NDArray[np.int64]]:
    if not X:
        raise DataError("X is empty: it has no samples")
    samples: list[NDArray[Any]] = []
    for index, values in enumerate(X):
        sample = _as_numeric(fill_masked_values(values), f"X[{index}]")
        if sample.ndim not in (1, 2) or sample.size == 0:
            raise DataError(f"X[{index}] must have shape (time, channels) or (time,), not empty; got {sample.shape}")
        samples.append(sample.reshape(len(sample), -1))
        if samples[-1].shape[1] != samples[0].shape[1]:
            raise DataError(f"X[{index}] has {samples[-1].shape[1]} channels, but X[0] has {samples[0].shape[1]}")
    return np.concatenate(samples), np.array([len(sample) for sample in samples], dtype=np.int64)


def _as_numeric(values: NDArray[Any], name: str) -> NDArray[Any]:
    if values.dtype.kind not in "biufO":
        raise DataError(f"{name} must hold real numbers, got dtype {values.dtype}")
    try:
        return values.astype(np.float64) if values.dtype.kind == "O" else values
    except ValueError as error:
        raise DataError(f"{name} must hold real numbers: {error}") from None


def _check_finite(sequences: Sequences) -> None:
    frames = sequences.frames
    is_infinite = np.isinf(frames) if frames.dtype == np.float32 else abs(frames) > np.finfo(np.float32).max
    if is_infinite.any():
        frame, channel = divmod(int(is_infinite.argmax()), sequences.channel_count)
        sample = np.searchsorted(sequences.starts, frame, side="right") - 1
        raise DataError(
            f"X has a value that is infinite or too large for float32, at sample {sample}, "
            f"step {frame - sequences.starts[sample]}, channel {channel}; mark a missing value with NaN"
        )
