"""Detecting a history in other units than the training series, where that would change the forecast."""

import math
from collections.abc import Sequence
from dataclasses import astuple, dataclass
from typing import Any, Self

import numpy as np
import torch

from gatewise.deployment.description import deserialize_array, serialize_array
from gatewise.estimators.forecasting.intervals import IntervalModel
from gatewise.estimators.forecasting.network import ForecastNetwork
from gatewise.estimators.forecasting.windows import FloatArray, drop_missing
from gatewise.estimators.input_range import make_range_error

_TRAINING_TRIM_FRACTION, _HISTORY_TRIM_FRACTION = 0.01, 0.05
# A history is far if its magnitude is this many times above the training maximum, or below the 10th percentile.
_LARGE_FACTOR, _SMALL_FACTOR = 2, 30
_MAX_STEP_RATIO = 2
_MIN_WINDOW_STEP_COUNT = 32
# Two forecasts agree if they differ by at most this fraction of the 90% interval's width, which is about 0.1 RMSE.
_TOLERANCE = 0.03
# The keys in a model file, in the order of the fields of `HistoryRange`.
_KEYS = ("low", "high", "median", "small_magnitude", "step", "encoded_step")


@dataclass(frozen=True, eq=False)
class HistoryRange:
    """Statistics of each channel of the training series, each of shape `(channels,)`. NaN if it was constant."""

    low: FloatArray
    high: FloatArray
    median: FloatArray
    small_magnitude: FloatArray
    """The 10th percentile of the nonzero absolute values."""
    step: FloatArray
    """The median nonzero absolute change between rows."""
    encoded_step: FloatArray
    """The same in model units, which may be logarithmic."""

    @classmethod
    def from_series(cls, module: ForecastNetwork, values: FloatArray) -> Self:
        """Measure the `(time, channels)` series that `module` was fitted on."""
        statistics = np.full((len(_KEYS), values.shape[1]), np.nan)
        encoded = module.to_model_units(torch.tensor(values)).numpy()
        for channel, column in enumerate(map(drop_missing, values.T)):
            if step := _compute_median_step(column):
                low, high = _compute_trimmed_range(column, _TRAINING_TRIM_FRACTION)
                low, high = (low, high) if low < high else (column.min(), column.max())
                small_magnitude = np.quantile(np.abs(column[column != 0]), 0.1)
                encoded_step = _compute_median_step(encoded[:, channel])
                statistics[:, channel] = low, high, np.median(column), small_magnitude, step, encoded_step
        return cls(*statistics)

    def _find_far_channels(self, module: ForecastNetwork, values: FloatArray) -> list[int]:
        """List the out-of-range channels of a `(time, channels)` history, unless the model is invariant to them."""
        window = max(module.lookback, _MIN_WINDOW_STEP_COUNT)
        encoded = module.to_model_units(torch.tensor(values)).numpy()
        channels = []
        for channel in np.flatnonzero(~np.isnan(self.step) & ~np.isnan(values).all(axis=0)).tolist():
            column, encoded_column = drop_missing(values[:, channel]), drop_missing(encoded[:, channel])
            has_typical_start, has_typical_end = (
                1 / _MAX_STEP_RATIO <= _compute_median_step(part) / self.encoded_step[channel] <= _MAX_STEP_RATIO
                for part in (encoded_column[:window], encoded_column[-window:])
            )
            has_drifted = has_typical_start and not self._is_far(column[:window], channel)
            # A model of changes is invariant to an offset, and with a log transform to a factor.
            is_invariant = has_typical_end and module.linear_specs[0].difference
            if self._is_far(column, channel) and not has_drifted and not is_invariant:
                channels.append(channel)
        return channels

    def check_history(
        self, module: ForecastNetwork, intervals: IntervalModel, names: Sequence[str], values: FloatArray
    ) -> None:
        """Check that a history is in the training units, wherever that affects the forecast.

        If a channel is out of range, the history is forecast twice: unchanged, and with that channel mapped to the
        training level and step size.

        Args:
            module: The fitted model.
            intervals: Its intervals, whose width sets the tolerance.
            names: The name of each channel.
            values: The history, shape `(time, channels)`.

        Raises:
            DataError: If the two forecasts differ.
        """
        if not (channels := self._find_far_channels(module, values)):
            return
        forecast, targets = module.compute_final_forecast(values), module.target_columns
        lower, upper = intervals.compute_final_bounds(module, forecast, 0.9, values)
        factors, sources, destinations = np.ones(len(names)), np.zeros(len(names)), np.zeros(len(names))
        for channel in channels:
            recent = drop_missing(values[:, channel])[-max(module.lookback, _MIN_WINDOW_STEP_COUNT) :]
            factors[channel] = _compute_median_step(recent) / self.step[channel] or 1
            sources[channel], destinations[channel] = np.median(recent), self.median[channel]
        converted = module.compute_final_forecast((values - sources) / factors + destinations)
        converted = (converted - destinations[targets]) * factors[targets] + sources[targets]
        differs = ~(np.abs(converted - forecast) <= _TOLERANCE * (upper - lower)).all(axis=0)
        # The error scale has a minimum in the training units, so a tiny target's intervals would be far too wide.
        differs |= [column in channels and self._is_tiny(drop_missing(values[:, column]), column) for column in targets]
        if not differs.any():
            return
        candidates = [column for column in np.array(targets)[differs] if column in channels] or channels
        channel = max(candidates, key=lambda candidate: abs(math.log(factors[candidate])))
        history_range = _compute_trimmed_range(drop_missing(values[:, channel]), _TRAINING_TRIM_FRACTION)
        raise make_range_error("history", names[channel], history_range, (self.low[channel], self.high[channel]))

    def to_json(self) -> dict[str, Any]:
        """Serialize to a model file's ``history_range``."""
        return dict(zip(_KEYS, map(serialize_array, astuple(self)), strict=True))

    @classmethod
    def from_json(cls, description: dict[str, Any], channel_count: int) -> Self:
        """Invert `to_json`. Raises `ModelFileError` unless there are values for `channel_count` channels."""
        return cls(*(deserialize_array(description, key, (channel_count,)) for key in _KEYS))

    def _is_far(self, column: FloatArray, channel: int) -> bool:
        low, high = _compute_trimmed_range(column, _HISTORY_TRIM_FRACTION)
        is_large = max(-low, high) > _LARGE_FACTOR * max(-self.low[channel], self.high[channel])
        return bool(low > self.high[channel] or high < self.low[channel] or is_large or self._is_tiny(column, channel))

    def _is_tiny(self, column: FloatArray, channel: int) -> bool:
        low, high = _compute_trimmed_range(column, _HISTORY_TRIM_FRACTION)
        return bool(low < high and _SMALL_FACTOR * max(-low, high) < self.small_magnitude[channel])


def _compute_median_step(column: FloatArray) -> float:
    """Compute the median nonzero absolute change, or 0 if there is none."""
    steps = np.abs(np.diff(drop_missing(column)))
    return float(np.median(steps[steps > 0])) if steps.any() else 0.0


def _compute_trimmed_range(column: FloatArray, trim_fraction: float) -> tuple[float, float]:
    low = np.quantile(column, trim_fraction, method="higher")
    return float(low), float(max(low, np.quantile(column, 1 - trim_fraction, method="lower")))
