"""The complete forecast as one torch module."""

from collections.abc import Iterator, Sequence

import numpy as np
import torch
from torch import Tensor, nn

from gatewise.estimators.forecasting.linear import LinearForecast
from gatewise.estimators.forecasting.nan_ops import compute_nanmean, fill_nan, take_last_observed, take_last_steps
from gatewise.estimators.forecasting.windows import FloatArray, IndexArray, find_last_true, gather_steps, gather_windows
from gatewise.networks import NetworkSpec, build_network
from gatewise.networks.tensor_keys import KeyTables

_INPUT_LIMIT = 20.0
_VALUES_PER_BATCH = 2**21
_VALUES_PER_LEAD = 32


class ForecastNetwork(nn.Module):
    """Maps raw `(batch, time, channels)` values to `(batch, horizon, targets)` forecasts in series units.

    A target's forecast is its last observed value, plus the linear part, plus the recurrent network's correction. Only
    the network computes in float32, and its inputs are relative to the window, so a large level loses no precision.

    Attributes:
        center: The mean of each channel, shape `(channels,)`.
        scale: The mean absolute step of each channel, shape `(channels,)`.
        gain: The change in model units per unit of network output, shape `(horizon, targets)`.
        floor: The lower bound of each target, shape `(targets,)`: 0 if it was never negative, else -inf.
    """

    causal = exports_per_sample = False
    center: Tensor
    scale: Tensor
    gain: Tensor
    floor: Tensor

    def __init__(self, spec: NetworkSpec, linear: Sequence[LinearForecast], columns: Sequence[int]) -> None:
        super().__init__()
        self.spec, self.target_columns = spec, list(columns)
        self.linear_specs = [part.spec for part in linear]
        self.lookback, self.horizon = max(part.spec.lookback for part in linear), self.linear_specs[0].horizon
        self.linear = nn.ModuleList(linear)
        self.network = build_network(spec)
        self.register_buffer("center", torch.zeros(spec.input_shape[1] // 2, dtype=torch.float64))
        self.register_buffer("scale", torch.zeros_like(self.center))
        self.register_buffer("gain", torch.zeros(self.horizon, len(columns), dtype=torch.float64))
        self.register_buffer("floor", torch.zeros(len(columns), dtype=torch.float64))

    @property
    def has_fixed_length(self) -> bool:
        """Whether a stream or an exported graph must use the training window length."""
        return self.network.has_fixed_length

    def find_missing(self, x: Tensor) -> Tensor:
        """Mark the raw values that are missing."""
        return x.isnan()

    def forward(self, x: Tensor, lengths: Tensor | None = None) -> Tensor:
        window = take_last_steps(x.double(), self.lookback)
        encoded = self.to_model_units(window)
        correction = self.network(self._make_network_inputs(encoded)).double().unflatten(1, (self.horizon, -1))
        linear_changes = [part(encoded[:, :, i]) for i, part in zip(self.target_columns, self.linear, strict=True)]
        changes = torch.stack(linear_changes, dim=2) + correction * self.gain
        targets = window[:, :, self.target_columns]
        has_negative = (fill_nan(targets, 0) < 0).double().sum(1, keepdim=True) > 0
        return self._finalize_forecast(take_last_observed(targets)[:, None], changes, has_negative).to(x.dtype)

    def to_model_units(self, values: Tensor) -> Tensor:
        """Convert `(..., channels)` values to model units, in which a typical step is 1."""
        channels = list(((values - self.center) / self.scale).unbind(-1))
        for column, spec in zip(self.target_columns, self.linear_specs, strict=True):
            channels[column] = spec.to_model_units(values[..., column])
        return torch.stack(channels, dim=-1)

    def encode_targets(self, values: Tensor) -> Tensor:
        """Convert `(..., targets)` values to model units."""
        return torch.stack(
            [spec.to_model_units(values[..., index]) for index, spec in enumerate(self.linear_specs)], dim=-1
        )

    def apply_changes(self, values: Tensor, changes: Tensor) -> Tensor:
        """Add `changes`, in model units, to `(..., targets)` values in series units."""
        parts = [spec.apply_change(values[..., i], changes[..., i]) for i, spec in enumerate(self.linear_specs)]
        return torch.stack(parts, dim=-1)

    def _make_network_inputs(self, encoded: Tensor) -> Tensor:
        """Concatenate the latest changes and levels of each channel, shape `(batch, steps, 2 * channels)`."""
        window = take_last_steps(encoded, self.spec.input_shape[0] + 1)
        levels = window[:, 1:] - compute_nanmean(window)[:, None] if self.linear_specs[0].difference else window[:, 1:]
        changes = (window[:, 1:] - window[:, :-1]).float().clamp(-_INPUT_LIMIT, _INPUT_LIMIT)
        return torch.cat([changes, levels.float()], dim=2)

    def compute_linear_changes(
        self, encoded: FloatArray, origins: IndexArray, lead_count: int, fallback: FloatArray | None = None
    ) -> Tensor:
        """Run the linear part at each origin of a series.

        Each target reads its own column in its own batches, so the number of calls is linear in the target count.

        Args:
            encoded: The series in model units, shape `(time, channels)`.
            origins: The index of the last step of each window.
            lead_count: How many leads to compute, at most `horizon`.
            fallback: Shape `(origins, targets)`. Where it is not NaN, it replaces the window's oldest value.

        Returns:
            The changes from each window's latest value, shape `(origins, lead_count, targets)`.
        """
        changes = torch.empty(len(origins), lead_count, len(self.target_columns), dtype=torch.float64)
        for target, (column, part) in enumerate(zip(self.target_columns, self.linear, strict=True)):
            channel, lookback = np.ascontiguousarray(encoded[:, column]), self.linear_specs[target].lookback
            for batch in _split_batches(len(origins), lookback + _VALUES_PER_LEAD * lead_count):
                windows = gather_windows(channel, origins[batch], lookback)
                if fallback is not None:
                    windows[:, 0] = fill_nan(torch.from_numpy(fallback[batch, target]), windows[:, 0])
                changes[batch, :, target] = part(windows, lead_count)
        return changes

    def iterate_network_inputs(
        self, encoded: FloatArray, origins: IndexArray, fallback: FloatArray | None = None
    ) -> Iterator[Tensor]:
        """Yield the network inputs for consecutive batches of `origins`. Arguments as for `compute_linear_changes`."""
        step_count = min(self.lookback, self.spec.input_shape[0] + 1)
        lookbacks, columns = np.array([spec.lookback for spec in self.linear_specs]), np.array(self.target_columns)
        for batch in _split_batches(len(origins), self.lookback * len(self.center) + _VALUES_PER_LEAD * self.horizon):
            windows = gather_steps(encoded, origins[batch, None] + np.arange(1 - step_count, 1))
            if fallback is not None:
                rows, targets = np.nonzero(~np.isnan(fallback[batch]) & (lookbacks <= step_count))
                windows[rows, -lookbacks[targets], columns[targets]] = fallback[batch[rows], targets]
            yield self._make_network_inputs(torch.from_numpy(windows))

    @torch.no_grad()
    def compute_forecasts(self, values: FloatArray, origins: IndexArray, lead_count: int | None = None) -> FloatArray:
        """Compute the result of `forward` for the window at each origin of a `(time, channels)` series.

        After a gap longer than a target's lookback, its forecast starts from the last value before the gap.

        Returns:
            The first `lead_count` leads, by default all, shape `(origins, lead_count, targets)`.
        """
        lead_count = lead_count or self.horizon
        targets = values[:, self.target_columns]
        last_observed = find_last_true(~np.isnan(targets))[origins]
        start = torch.from_numpy(np.take_along_axis(targets, last_observed.clip(0).astype(np.int64), axis=0))
        is_empty = origins[:, None] - last_observed >= [spec.lookback for spec in self.linear_specs]
        fallback = np.where(is_empty, self.encode_targets(start).numpy(), np.nan)
        has_negative = torch.from_numpy(origins[:, None] - find_last_true(targets < 0)[origins] < self.lookback)

        offset = max(int(origins.min()) - self.lookback + 1, 0)
        encoded = self.to_model_units(torch.tensor(values[offset : origins.max() + 1])).numpy()
        origins = origins - offset
        outputs = [
            self.network(inputs).unflatten(1, (self.horizon, -1))[:, :lead_count].double()
            for inputs in self.iterate_network_inputs(encoded, origins, fallback)
        ]
        linear = self.compute_linear_changes(encoded, origins, lead_count, fallback)
        changes = linear + torch.cat(outputs) * self.gain[:lead_count]
        return self._finalize_forecast(start[:, None], changes, (has_negative | (start < 0))[:, None]).numpy()

    def compute_final_forecast(self, values: FloatArray) -> FloatArray:
        """Forecast from the last step of a `(time, channels)` series. Returns shape `(horizon, targets)`."""
        return self.compute_forecasts(values, np.array([len(values) - 1])).squeeze(0)

    def _finalize_forecast(self, start: Tensor, changes: Tensor, has_negative: Tensor) -> Tensor:
        """Add `changes` to `start`, and clip at `floor` unless the window has a negative value."""
        forecast = self.apply_changes(start, changes)
        return torch.where((forecast < self.floor) & ~has_negative, self.floor, forecast)


TENSOR_KEYS: KeyTables = {
    ForecastNetwork: {key: key for key in ("center", "scale", "gain", "floor", "linear", "network")},
    LinearForecast: {"weights": "weights"},
}
"""The key in a model file of each attribute that holds tensors."""


def _split_batches(row_count: int, values_per_row: int) -> list[IndexArray]:
    """Split `range(row_count)` into batches of about `_VALUES_PER_BATCH` values."""
    batch_count = row_count * values_per_row // _VALUES_PER_BATCH + 1
    return np.array_split(np.arange(row_count), max(1, min(row_count, batch_count)))
