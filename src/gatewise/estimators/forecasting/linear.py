"""The linear part of a forecast: a weighted sum of level, trend and seasonal terms of a window."""

import math
from dataclasses import astuple, dataclass, replace
from functools import lru_cache
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor, nn

from gatewise.estimators.forecasting.nan_ops import compute_nanmean, fill_nan, take_last_observed, take_last_steps
from gatewise.estimators.forecasting.windows import FloatArray

_DECAYS = (0.5, 0.75, 0.9, 1.0)
_LAG_COUNT = 4
_HARMONIC_COUNT = 3
TERMS = (
    *("drift", "drift offset", "trend", "trend offset", "mean", "line"),
    *(f"level {decay}" for decay in _DECAYS),
    *(f"change {lag}" for lag in range(1, _LAG_COUNT + 1)),
    *("season", "season and level", "mean season", "last season"),
)
"""The names of the terms. Model files store the weights in this order."""
# The keys in a model file, in the order of the fields of `LinearSpec`.
_SPEC_KEYS = ("lookback", "horizon", "center", "scale", "knee", "season", "smooth", "difference", "spike")


@dataclass(frozen=True)
class LinearSpec:
    """The transform and the terms of one target.

    Attributes:
        lookback: The window length in steps.
        horizon: The number of leads.
        center: Subtracted from the values, after any log transform.
        scale: The typical absolute step, which is 1 in model units.
        log_threshold: If set, values above it are log-transformed. The transform is linear below it, so 0 is valid.
        season: The seasonal period in steps, or 1.
        is_smooth: Whether the seasonal profile is truncated to its first harmonics.
        difference: Whether the terms are independent of the window's level.
        spike_threshold: A value this far above or below both neighbours, in model units, is treated as missing.
    """

    lookback: int
    horizon: int
    center: float
    scale: float
    log_threshold: float | None = None
    season: int = 1
    is_smooth: bool = False
    difference: bool = True
    spike_threshold: float | None = None

    def to_json(self) -> dict[str, Any]:
        """Serialize to an entry of a model file's ``forms``."""
        return dict(zip(_SPEC_KEYS, astuple(self), strict=True))

    @classmethod
    def from_json(cls, entry: dict[str, Any]) -> Self:
        """Invert `to_json`."""
        return cls(*(entry[key] for key in _SPEC_KEYS))

    def to_model_units(self, values: Tensor) -> Tensor:
        """Convert `values` from series units to model units."""
        if self.log_threshold is not None:
            ratio = values / _to_float64(self.log_threshold)
            values = torch.where(ratio > 1, ratio.log(), ratio - 1)
        return (values - _to_float64(self.center)) / _to_float64(self.scale)

    def apply_change(self, values: Tensor, change: Tensor) -> Tensor:
        """Add `change`, in model units, to `values`, in series units."""
        if self.log_threshold is None:
            return values + change * _to_float64(self.scale)
        level = (self.to_model_units(values) + change) * _to_float64(self.scale) + _to_float64(self.center)
        return torch.where(level > 0, level.exp(), level + 1) * _to_float64(self.log_threshold)

    def compute_terms(self, window: Tensor) -> Tensor:
        """Compute the `TERMS` of an encoded `(batch, time)` window, shape `(batch, horizon, terms)`.

        Each term is an estimate of the change from the window's last observed value.
        """
        season, step_count = self.season, math.ceil(self.lookback / self.season) * self.season
        window = take_last_steps(take_last_steps(window, self.lookback), step_count)
        if self.spike_threshold is not None:
            window = _mask_spikes(window, self.spike_threshold)
        level = take_last_observed(window)
        window = window - level[:, None]
        time = torch.arange(step_count, dtype=torch.float64)
        leads = torch.arange(1, self.horizon + 1, dtype=torch.float64)
        slope = compute_nanmean(window[:, season:] - window[:, :-season]) / season if step_count > season else level * 0
        slope = fill_nan(slope, 0)[:, None]

        seasonal_terms = [torch.zeros_like(slope)] * 4
        if season > 1:
            phases = torch.arange(self.horizon) % season
            cycles = window.unflatten(1, (-1, season))
            profile = self._compute_profile(cycles - (slope * time).unflatten(1, (-1, season)))
            window = window - profile.repeat(1, step_count // season) - slope * time
            residual = take_last_observed(window)[:, None]
            seasonal = profile[:, phases] + residual + slope * (step_count - 1)
            with_level = seasonal + _compute_levels(window - residual)[:, 2:3] + slope * leads
            seasonal_terms = [seasonal, with_level, self._compute_profile(cycles)[:, phases], cycles[:, -1, phases]]
            window = window - residual
        recent = take_last_steps(window, _LAG_COUNT + 1)
        terms = [
            *(leads, torch.ones_like(leads), slope * leads, slope, level[:, None] * (0 if self.difference else -1)),
            _extend_trend_line(window, time, leads),
            *_compute_levels(window).split(1, dim=1),
            *reversed((recent[:, 1:] - recent[:, :-1]).split(1, dim=1)),
            *seasonal_terms,
        ]
        return fill_nan(torch.stack([term.expand(window.shape[0], self.horizon) for term in terms], dim=2), 0)

    def _compute_profile(self, cycles: Tensor) -> Tensor:
        """Average `(batch, cycles, season)` values at each phase."""
        profile = compute_nanmean(cycles)
        profile = fill_nan(profile, compute_nanmean(profile)[:, None])
        if not self.is_smooth:
            return profile
        phases = torch.arange(self.season, dtype=torch.float64) * (2 * math.pi / self.season)
        angles = phases[:, None] * torch.arange(1, _HARMONIC_COUNT + 1)
        # Saved weights were fitted to these float32 values, so float64 would change a saved model's forecasts.
        basis = torch.cat([angles.float().cos(), angles.float().sin()], dim=1).double()
        mean = profile.mean(1, keepdim=True)
        return mean + (profile - mean) @ basis @ basis.T * (2 / self.season)


class LinearForecast(nn.Module):
    """Maps one target's encoded `(batch, time)` window to `(batch, horizon)` changes. Zero weights forecast none."""

    weights: Tensor

    def __init__(self, spec: LinearSpec) -> None:
        super().__init__()
        self.spec = spec
        self.register_buffer("weights", torch.zeros(spec.horizon, len(TERMS), dtype=torch.float64))

    def forward(self, window: Tensor, lead_count: int | None = None) -> Tensor:
        if lead_count is None:
            return (self.spec.compute_terms(window) * self.weights).sum(2)
        return (replace(self.spec, horizon=lead_count).compute_terms(window) * self.weights[:lead_count]).sum(2)


def _to_float64(number: float) -> Tensor:
    """Wrap `number` in a tensor, since ONNX export rounds a Python float to float32."""
    return torch.tensor(number, dtype=torch.float64)


def _mask_spikes(window: Tensor, threshold: float) -> Tensor:
    """Replace spikes with NaN. The first value has one neighbour. The last is kept, as it may be a level shift."""
    edge = window[:, :1] * math.nan
    before, after = window - torch.cat([edge, window[:, :-1]], 1), window - torch.cat([window[:, 1:], edge], 1)
    before = fill_nan(before, after)
    is_spike = ((before > threshold) & (after > threshold)) | ((before < -threshold) & (after < -threshold))
    return torch.where(is_spike, math.nan, window)


def _compute_levels(window: Tensor) -> Tensor:
    """Compute the exponentially weighted mean for each of `_DECAYS`."""
    weights = torch.tensor(_compute_decay_weights(int(window.shape[1])))
    return (fill_nan(window, 0) @ weights) / ((~window.isnan()).double() @ weights)


@lru_cache(32)
def _compute_decay_weights(step_count: int) -> FloatArray:
    """Compute the weight of each step for each of `_DECAYS`, oldest first, shape `(step_count, decays)`."""
    return np.array([[max(decay**age, 1e-30) for decay in _DECAYS] for age in reversed(range(step_count))])


def _extend_trend_line(window: Tensor, time: Tensor, leads: Tensor) -> Tensor:
    """Evaluate the window's least-squares line at `leads`."""
    observed_time = window * 0 + time
    mean_time = compute_nanmean(observed_time)[:, None]
    offsets = observed_time - mean_time
    slope = compute_nanmean(offsets * window) / compute_nanmean(offsets * offsets)
    return compute_nanmean(window)[:, None] + slope[:, None] * (time[-1] + leads - mean_time)
