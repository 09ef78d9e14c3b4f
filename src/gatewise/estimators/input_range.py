"""Detecting input that lies far outside the training range, which usually means that it is in other units."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
import torch
from numpy.typing import NDArray

from gatewise._utils.formatting import format_option
from gatewise.data import Sequences, as_sequences
from gatewise.deployment.description import deserialize_array, serialize_array
from gatewise.exceptions import DataError
from gatewise.networks import Network

# The fraction of a sample's lowest and highest values that is ignored, so that outliers do not count.
_TRIM_FRACTION = 0.05
_MAX_STEP_COUNT, _MAX_INPUT_SAMPLE_COUNT, _VALUES_PER_CHUNK = 256, 128, 2**20
# A level is out of range beyond this many widths of the training range.
_LEVEL_MARGIN = 2.0
# A magnitude is out of range beyond this factor from the training samples' largest or smallest.
_MAGNITUDE_FACTOR = 3.0
# One channel can be inactive while others are active, so a single channel needs a larger factor.
_QUIET_CHANNEL_FACTOR = 10.0
# With fewer samples than this, the only test is whether a majority is out of range.
_MIN_SAMPLE_COUNT = 5
_MIN_FAR_FRACTION, _MIN_QUIET_FRACTION = 0.25, 0.9
# Among hundreds of channels, such as keypoints, a few leave their range in ordinary data.
_MIN_CHANNEL_FRACTION = 0.05
_MIN_OFFSET_FRACTION = 0.4

FloatArray = NDArray[np.float64]


@dataclass(frozen=True, eq=False)
class InputRange:
    """The extent of the training samples. A sample's magnitude is its largest absolute value, after trimming."""

    low: FloatArray
    """Each channel's lowest trimmed value, shape `(channel_count,)`. NaN for a channel that is not checked."""
    high: FloatArray
    min_magnitude: FloatArray
    """The smallest magnitude of a sample in each channel."""
    min_activity: float
    """The smallest activity of a sample: the largest of its channels' magnitudes, each relative to its range."""
    offset_channels: NDArray[np.int64]
    """The channels that often stay on one side of zero for a whole sample, as gravity makes an accelerometer's do."""
    min_offset_activity: float
    """The smallest activity over `offset_channels` alone, which channels in unchanged units cannot hide."""

    @classmethod
    def from_samples(cls, samples: Sequences, network: Network | None) -> Self:
        """Measure training samples, ignoring the values that `network` treats as missing, or NaN if it is None."""
        step_count = min(int(samples.lengths.max()), _MAX_STEP_COUNT)
        chunk_count = len(samples) * step_count * samples.channel_count // _VALUES_PER_CHUNK
        chunks = np.array_split(np.arange(len(samples)), min(chunk_count + 1, len(samples)))
        lows, highs = np.concatenate([_compute_extremes(samples, chunk, network) for chunk in chunks], axis=1)
        low, high = np.fmin.reduce(lows), np.fmax.reduce(highs)
        low, high = np.where(low < high, [low, high], np.nan)
        magnitudes = np.maximum(-lows, highs)
        relative = magnitudes / np.maximum(-low, high)
        offset_channels = np.flatnonzero(((lows > 0) | (highs < 0)).mean(axis=0) > _MIN_OFFSET_FRACTION)
        min_activity, min_offset_activity = (
            float(np.nan_to_num(np.fmin.reduce(_compute_activities(columns))))
            for columns in (relative, relative[:, offset_channels])
        )
        return cls(low, high, np.fmin.reduce(magnitudes), min_activity, offset_channels, min_offset_activity)

    def check_samples(self, samples: Sequences, channel_names: Sequence[str], network: Network | None) -> None:
        """Raise a `DataError` that names a channel and both ranges if most of `samples` are far out of range."""
        if len(samples) < _MIN_SAMPLE_COUNT:  # A fast path for single windows, which are usually in range.
            lower, upper = self._safe_bounds
            if not ((samples.frames < lower) | (samples.frames > upper)).any():
                return
        indices = np.linspace(0, len(samples) - 1, min(len(samples), _MAX_INPUT_SAMPLE_COUNT)).astype(np.int64)
        lows, highs = _compute_extremes(samples, indices, network)
        channel = self._find_channel_out_of_range(lows, highs)
        if channel is None:
            return
        input_range = (np.fmin.reduce(lows[:, channel]), np.fmax.reduce(highs[:, channel]))
        raise make_range_error("input", channel_names[channel], input_range, (self.low[channel], self.high[channel]))

    def check_window(self, channel_names: Sequence[str], network: Network, frames: NDArray[Any]) -> None:
        """Call `check_samples` for one `(time, channels)` sample."""
        self.check_samples(as_sequences(frames[None], frames.dtype), channel_names, network)

    def to_json(self) -> dict[str, Any]:
        """Serialize to a model file's ``input_range``."""
        return {
            "low": serialize_array(self.low),
            "high": serialize_array(self.high),
            "min_magnitude": serialize_array(self.min_magnitude),
            "min_activity": self.min_activity,
            "offset_channels": self.offset_channels.tolist(),
            "min_offset_activity": self.min_offset_activity,
        }

    @classmethod
    def from_json(cls, description: dict[str, Any], channel_count: int) -> Self:
        """Invert `to_json`. Raises `ModelFileError` unless there are values for `channel_count` channels."""
        low, high, min_magnitude = (
            deserialize_array(description, key, (channel_count,)) for key in ("low", "high", "min_magnitude")
        )
        offset_channels = np.arange(channel_count)[np.array(description["offset_channels"], dtype=np.int64)]
        min_activity = float(description["min_activity"])
        return cls(low, high, min_magnitude, min_activity, offset_channels, float(description["min_offset_activity"]))

    @cached_property
    def _safe_bounds(self) -> tuple[FloatArray, FloatArray]:
        """The limits within which a value has neither a level nor a magnitude that is too large."""
        margin, magnitude = _LEVEL_MARGIN * (self.high - self.low), _MAGNITUDE_FACTOR * np.maximum(-self.low, self.high)
        return np.maximum(self.low - margin, -magnitude), np.minimum(self.high + margin, magnitude)

    def _find_channel_out_of_range(self, lows: FloatArray, highs: FloatArray) -> int | None:
        magnitudes = np.maximum(-lows, highs)
        relative = magnitudes / np.maximum(-self.low, self.high)
        level_offsets = abs(lows + highs - self.low - self.high) / 2
        is_far = (level_offsets > (0.5 + _LEVEL_MARGIN) * (self.high - self.low)) | (relative > _MAGNITUDE_FACTOR)
        far_counts = is_far.sum(axis=0)
        is_flagged = 2 * far_counts > len(lows)
        if len(lows) >= _MIN_SAMPLE_COUNT:
            is_flagged |= far_counts >= max(_MIN_SAMPLE_COUNT, _MIN_FAR_FRACTION * len(lows))
            # Exact zeros come from an inactive sensor, in any unit.
            is_quiet = (relative > 0) & (_QUIET_CHANNEL_FACTOR * magnitudes < self.min_magnitude)
            is_flagged |= is_quiet.mean(axis=0) >= _MIN_QUIET_FRACTION
            for channels, minimum in (
                (slice(None), self.min_activity),
                (self.offset_channels, self.min_offset_activity),
            ):
                activities = _compute_activities(relative[:, channels])
                if np.mean((activities > 0) & (_MAGNITUDE_FACTOR * activities < minimum)) >= _MIN_QUIET_FRACTION:
                    is_flagged[channels] = True
        if is_flagged.sum() <= _MIN_CHANNEL_FRACTION * len(is_flagged):
            return None
        # Report the channel whose largest magnitude differs most from the training data's.
        ratios = np.fmax.reduce(relative)
        distances = abs(np.log(ratios, where=ratios > 0, out=np.zeros_like(ratios)))
        return int(np.where(is_flagged, distances, -1).argmax())


def make_range_error(
    subject: str, channel_name: str, actual_range: tuple[float, float], training_range: tuple[float, float]
) -> DataError:
    """Create the error for a `subject`, such as "input", whose channel spans `actual_range`."""
    return DataError(
        f"the {subject} lies far outside the training data: channel {channel_name} spans "
        f"{_format_range(*actual_range)}, but spanned {_format_range(*training_range)} in training. Convert the "
        f"{subject} to the training units, or skip this check with {format_option('check_range', False)}"
    )


def _compute_activities(relative_magnitudes: FloatArray) -> FloatArray:
    """Take each row's largest value. NaN for a row without any."""
    return np.asarray(np.fmax.reduce(relative_magnitudes, axis=1, initial=np.nan))


def _compute_extremes(samples: Sequences, indices: NDArray[np.int64], network: Network | None) -> FloatArray:
    """Compute the trimmed lowest and highest values, shape `(2, len(indices), channel_count)`. NaN if none exists."""
    lengths = samples.lengths[indices, None]
    step_counts = np.minimum(lengths, _MAX_STEP_COUNT)
    step_indices = np.arange(step_counts.max())
    values = samples.frames.take(samples.starts[indices, None] + step_indices * lengths // step_counts, 0, mode="clip")
    if network is None:
        is_missing = np.isnan(values)
    else:
        is_missing = network.find_missing(torch.from_numpy(values).to(network.scaling.mean.device)).cpu().numpy()
    is_missing |= (step_indices >= step_counts)[..., None]
    values[is_missing] = np.nan
    values.sort(axis=1)  # NaN sorts last.
    last = (~is_missing).sum(axis=1) - 1
    trim = np.minimum(np.ceil(_TRIM_FRACTION * last).astype(np.int64), last // 2)
    return np.take_along_axis(values, np.stack([trim, last - trim], axis=1), axis=1).swapaxes(0, 1).astype(np.float64)


def _format_range(low: float, high: float) -> str:
    """Format both ends with enough digits to tell them apart."""
    digit_count = 3 + max(0, math.ceil(math.log10(max(-low, high) / (high - low)))) if low < high else 6
    return f"{low:.{digit_count}g} to {high:.{digit_count}g}"
