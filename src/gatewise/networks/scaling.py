"""Input and target scaling as modules, so that a network takes and returns raw values wherever it runs."""

from typing import Any, Self

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

# In standard deviations: beyond any training value, and small enough that later products do not overflow.
_MAX_SCALED_VALUE = 1e6
_VALUES_PER_CHUNK = 2**18
_MIN_FLOAT32_SCALE = 1e-4
_FLOAT64_NOISE = 1e-14
# An outlier lies more than `_OUTLIER_FACTOR * (high - low)` outside the trimmed range.
_OUTLIER_FACTOR = 10
# A channel is searched for outliers only if a value is this many standard deviations from the mean.
_MIN_OUTLIER_Z_SCORE = 5


class Standardize(nn.Module):
    """Scales each channel to mean 0 and variance 1, and replaces NaN by 0.

    A channel that was constant or empty in `fit` gives 0 for any input, since the network was not trained on it.

    Attributes:
        mean: Shape `(channel_count,)`. If it is float64, the subtraction runs in float64, which preserves a small
            signal on a large offset.
        gain: The reciprocal of the standard deviation, or 0, shape `(channel_count,)`.
        missing_value: A value that is treated as NaN, such as the 0 that a sensor writes without a detection.

    Examples:
        >>> Standardize(1).fit(np.array([[1], [3]], dtype=np.float32))(torch.tensor([[4.0], [torch.nan]]))
        tensor([[2.],
                [0.]])
    """

    mean: Tensor
    gain: Tensor
    missing_value: float | None = None

    def __init__(self, channel_count: int) -> None:
        super().__init__()
        self.register_buffer("mean", torch.zeros(channel_count))
        self.register_buffer("gain", torch.ones(channel_count))

    def fit(self, frames: NDArray[Any], max_outlier_count: int = 0) -> Self:
        """Estimate the mean and the standard deviation of each channel.

        Args:
            frames: Shape `(step_count, channel_count)`. NaN is ignored.
            max_outlier_count: The maximum number of extreme outliers, such as error codes, to drop at each end of a
                channel's range.

        Returns:
            This module.
        """
        mean, std = _compute_moments(frames)
        if max_outlier_count:
            max_distance = np.fmax(np.fmax.reduce(frames) - mean, mean - np.fmin.reduce(frames))
            for channel in np.flatnonzero(max_distance > _MIN_OUTLIER_Z_SCORE * std):
                inliers = _drop_outliers(frames[:, channel], max_outlier_count)
                mean[[channel]], std[[channel]] = _compute_moments(inliers[:, None])
        gain = np.divide(1, std, out=np.zeros_like(std), where=std > np.finfo(np.float32).tiny)
        self.mean.copy_(torch.from_numpy(mean))
        self.gain.copy_(torch.from_numpy(gain))
        return self

    def fit_range(self, frames: NDArray[Any]) -> Self:
        """Scale each channel of `frames`, shape `(step_count, channel_count)`, to [-1, 1]. Returns this module."""
        low, high = (np.nan_to_num(extreme.reduce(frames).astype(np.float64)) for extreme in (np.fmin, np.fmax))
        self.mean.copy_(torch.from_numpy((low + high) / 2))
        self.gain.copy_(torch.from_numpy(np.divide(2, high - low, out=np.zeros_like(low), where=high > low)))
        return self

    def forward(self, x: Tensor) -> Tensor:
        scaled = (x - self.mean).to(self.gain.dtype).mul_(self.gain).nan_to_num_(0.0)
        scaled = scaled.clamp_(-_MAX_SCALED_VALUE, _MAX_SCALED_VALUE)
        return scaled if self.missing_value is None else scaled.masked_fill_(x == self.missing_value, 0)

    def find_missing(self, x: Tensor) -> Tensor:
        """Return the mask of the values in `x` that are NaN or equal `missing_value`."""
        return x.isnan() if self.missing_value is None else x.isnan() | (x == self.missing_value)

    def extra_repr(self) -> str:
        return f"channels={len(self.mean)}"


class Rescale(nn.Module):
    """Computes `x * scale + mean`, in float64 if float32 cannot resolve a target.

    Args:
        mean: The mean of each target, shape `(target_count,)`.
        scale: The standard deviation of each target, shape `(target_count,)`.

    Examples:
        >>> Rescale(mean=np.array([100.0]), scale=np.array([5.0]))(torch.tensor([[2.0]]))
        tensor([[110.]])
    """

    mean: Tensor
    scale: Tensor

    def __init__(self, mean: NDArray[np.float64] | Tensor, scale: NDArray[np.float64] | Tensor) -> None:
        super().__init__()
        self.register_buffer("mean", torch.as_tensor(mean, dtype=torch.float64))
        self.register_buffer("scale", torch.as_tensor(scale, dtype=torch.float64))
        self._choose_precision()
        self.register_load_state_dict_post_hook(Rescale._choose_precision)  # type: ignore[no-untyped-call]

    def forward(self, x: Tensor) -> Tensor:
        x = x.double() if self.is_float64 else x
        return x * self.scale.to(x.dtype) + self.mean.to(x.dtype)

    def _choose_precision(self, incompatible_keys: object = None) -> None:
        # A Python attribute, since an exported graph cannot branch on a tensor.
        self.is_float64 = not self.mean.is_meta and exceeds_float32(self.mean, self.scale)


def exceeds_float32(offset: Tensor, scale: Tensor) -> bool:
    """Return whether the float32 spacing at any `offset` exceeds about 1/1000 of the matching nonzero `scale`."""
    return bool(((scale > 0) & (scale < _MIN_FLOAT32_SCALE * offset.abs())).any())


def _compute_moments(frames: NDArray[Any]) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """Compute the mean and the standard deviation of each column, ignoring NaN."""
    # The sums need float64. Chunking avoids a float64 copy of all the data.
    chunks = np.array_split(frames, frames.size // _VALUES_PER_CHUNK + 1)
    counts = np.maximum(sum((~np.isnan(chunk)).sum(axis=0) for chunk in chunks), 1)
    mean = sum(np.nansum(chunk, axis=0, dtype=np.float64) for chunk in chunks) / counts
    if frames.dtype == np.float64:  # A second pass removes the rounding error of the long sum.
        mean += sum(np.nansum(chunk - mean, axis=0) for chunk in chunks) / counts
    else:  # With the mean rounded as it is stored, a constant channel has a deviation of exactly 0.
        mean = mean.astype(np.float32).astype(np.float64)
    std = np.sqrt(sum(np.nansum((chunk - mean) ** 2, axis=0) for chunk in chunks) / counts)
    return mean, np.where(std > _FLOAT64_NOISE * abs(mean), std, 0)


def _drop_outliers(values: NDArray[Any], max_outlier_count: int) -> NDArray[Any]:
    values = values[~np.isnan(values)]
    trim_count = min(max_outlier_count, len(values) // 4)
    ranks = [trim_count, -1 - trim_count]
    low, high = np.partition(values, ranks)[ranks].astype(np.float64)
    margin = _OUTLIER_FACTOR * (high - low)
    # If the trimmed values are constant, the rare values are the signal.
    return np.extract((values >= low - margin) & (values <= high + margin), values) if margin else values
