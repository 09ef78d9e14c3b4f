"""Model selection for the linear part. Starting from the naive forecast, it adds only significant terms and seasons."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
import torch

from gatewise.estimators.forecasting.linear import TERMS, LinearForecast, LinearSpec
from gatewise.estimators.forecasting.seasons import detect_seasons
from gatewise.estimators.forecasting.windows import (
    FloatArray,
    IndexArray,
    drop_missing,
    find_origins,
    gather_future_changes,
    gather_windows,
)

_MIN_AUTO_LOOKBACK, _MAX_AUTO_LOOKBACK, _LOOKBACK_CYCLE_COUNT = 32, 1500, 8
_MAX_DETECTED_SEASON = 400
_MAX_ORIGIN_COUNT = 4000
_MIN_DEVIANCE_GAIN = 11.0  # Noise exceeds it in about 1 of 1,000 tests, and a fit runs a few dozen.
_EPSILON = 1e-18  # A smaller squared error is rounding error.
_SPIKE_FACTOR = 10  # Multiplies the 99th percentile of the absolute steps.
_LEAD_WEIGHT_STD = 0.2  # The prior standard deviation of one lead's weights around the pooled weights.


@dataclass(frozen=True)
class _LinearCandidate:
    """A spec with its selected terms, and its one-step squared errors by origin."""

    spec: LinearSpec
    term_indices: list[int]
    squared_errors: "pd.Series[float]"
    log_jacobian: "pd.Series[float]"
    """The log of the series units per model unit, which makes errors with and without a log transform comparable."""

    def compute_cost(self, origins: pd.Index) -> float:
        deviance = math.log(self.squared_errors[origins].mean() + _EPSILON) + 2 * self.log_jacobian[origins].mean()
        parameter_count = len(self.term_indices) + (self.spec.log_threshold is not None)
        return float(len(origins) * deviance + _MIN_DEVIANCE_GAIN / 2 * parameter_count)

    def is_better_than(self, other: "_LinearCandidate", margin: float = 0) -> bool:
        origins = self.squared_errors.index.intersection(other.squared_errors.index)
        return len(origins) > 3 and self.compute_cost(origins) + margin < other.compute_cost(origins)


def fit_linear(
    values: FloatArray, horizon: int, lookback: int | None, difference: bool, seasons: Sequence[int], detect: bool
) -> LinearForecast:
    """Select and fit the linear part for one target.

    Args:
        values: Shape `(time,)`.
        horizon: The number of leads.
        lookback: The window length, or None to derive it from the season.
        difference: Whether to exclude the mean-reversion term.
        seasons: The seasonal periods to test.
        detect: Whether to also test the periods that `detect_seasons` finds.
    """
    if np.isfinite(values[-_MAX_ORIGIN_COUNT:]).sum() > 50:
        values = values[-(_MAX_ORIGIN_COUNT + _MAX_AUTO_LOOKBACK + horizon) :]
    max_season = min(lookback or _MAX_AUTO_LOOKBACK, len(values) - 6)
    seasons = expected_seasons = [season for season in seasons if 1 < season <= max_season]
    if detect:
        recent = values[-_MAX_ORIGIN_COUNT:] / compute_mean_step(values)
        seasons = detect_seasons(recent, expected_seasons, min(max_season, _MAX_DETECTED_SEASON))
    low, high = np.nanmin(values), np.nanmax(values)
    best = None
    for log_threshold in [None, float(low / 4)] if high > 1.5 * low > 0 else [None]:
        spec = LinearSpec(lookback or choose_lookback(1, len(values)), 1, 0, 1, log_threshold, difference=difference)
        spec = _fit_scaling(spec, values)
        current = _select_terms(spec, values)
        for season in sorted(seasons):
            seasonal_spec = replace(spec, lookback=lookback or choose_lookback(season, len(values)), season=season)
            for is_smooth in (False, True) if season > 8 else (False,):
                candidate = _select_terms(replace(seasonal_spec, is_smooth=is_smooth), values)
                # A season detected in these same values has a selection bias, so it needs a larger gain.
                margin = 0 if season in (*expected_seasons, current.spec.season) else _MIN_DEVIANCE_GAIN
                if candidate.term_indices and candidate.is_better_than(current, margin):
                    current = candidate
        best = current if best is None or current.is_better_than(best) else best
    assert best is not None
    return _fit_weights(replace(best.spec, horizon=horizon), best.term_indices, values)


def choose_lookback(season: int, step_count: int) -> int:
    """Return the automatic lookback for a series of `step_count` steps."""
    return min(max(_LOOKBACK_CYCLE_COUNT * season, _MIN_AUTO_LOOKBACK), _MAX_AUTO_LOOKBACK, step_count)


def compute_mean_step(values: FloatArray) -> float:
    """Compute the mean absolute change, or 1 for a constant. Unlike a standard deviation, it cannot overflow."""
    steps = np.abs(np.diff(drop_missing(values)))
    return float(steps.mean()) if steps.any() else 1.0


def mask_target_spikes(values: FloatArray, columns: list[int]) -> FloatArray:
    """Copy a `(time, channels)` series, with NaN in place of isolated outliers in `columns`.

    One mistyped value would otherwise dominate the fit. A recurring peak raises the threshold, so it is retained.
    """
    values = values.copy()
    for column in columns:
        target = values[:, column]
        distances = np.abs(target - pd.Series(target).rolling(5, center=True, min_periods=1).median().to_numpy())
        distances[[0, -1]] = 0  # With one neighbour, a spike is indistinguishable from a level shift.
        if (typical_distance := np.nanquantile(distances, 0.99, method="lower")) > 0:
            target[distances > _SPIKE_FACTOR * typical_distance] = np.nan
    return values


def _fit_scaling(spec: LinearSpec, values: FloatArray) -> LinearSpec:
    encoded = spec.to_model_units(torch.tensor(values)).numpy()
    scale, steps = compute_mean_step(encoded), np.abs(np.diff(drop_missing(encoded)))
    spike_threshold = _SPIKE_FACTOR * float(np.quantile(steps, 0.99)) / scale if len(steps) else None
    return replace(spec, center=float(np.nanmean(encoded)), scale=scale, spike_threshold=spike_threshold or None)


def _make_regression_data(spec: LinearSpec, values: FloatArray) -> tuple[IndexArray, FloatArray, FloatArray]:
    """Return the origins, their `(origins, horizon, terms)` terms, and their `(origins, horizon)` future changes."""
    encoded = spec.to_model_units(torch.tensor(values)).numpy()
    max_origin_count = min(_MAX_ORIGIN_COUNT, max(500, 1_000_000 // max(spec.lookback, spec.horizon * 4)))
    origins = find_origins(encoded[:, None], first=spec.season - 1)[-max_origin_count:]
    terms = spec.compute_terms(gather_windows(encoded, origins, spec.lookback)).numpy()
    return origins, terms, gather_future_changes(encoded, origins, spec.horizon)


def _select_terms(spec: LinearSpec, values: FloatArray) -> _LinearCandidate:
    """Run forward selection at lead 1, where the errors are nearly independent."""
    origins, terms, changes = _make_regression_data(spec, values)
    is_observed = ~np.isnan(changes[:, 0])
    origins, terms, errors = origins[is_observed], terms[is_observed, 0], changes[is_observed, 0]
    selected: list[int] = []
    while (degrees_of_freedom := len(errors) - len(selected) - 1) > 2 and errors @ errors > _EPSILON * len(errors):
        squared_norms = (terms**2).sum(0)
        # A term that is dominated by one or two rows would only fit an outlier.
        is_usable = (squared_norms > _EPSILON * len(errors)) & (squared_norms > 2 * (terms**2).max(0))
        gains = np.where(is_usable, (errors @ terms) ** 2 / (squared_norms + _EPSILON), 0)
        index = int((gains >= gains.max() * (1 - 1e-12)).argmax())
        min_gain = _MIN_DEVIANCE_GAIN if spec.season == 1 or not selected else _MIN_DEVIANCE_GAIN / 2
        if gains[index] < errors @ errors * (1 - math.exp(-min_gain / degrees_of_freedom)):
            break
        selected.append(index)
        direction = terms[:, index] / math.sqrt(squared_norms[index])
        errors, terms = errors - direction * (direction @ errors), terms - np.outer(direction, direction @ terms)
    log_jacobian = math.log(spec.scale) + (0 if spec.log_threshold is None else np.log(values[origins + 1]))
    return _LinearCandidate(
        spec, selected, pd.Series(errors**2, origins), pd.Series(log_jacobian, origins, dtype=float)
    )


def _fit_weights(spec: LinearSpec, selected: list[int], values: FloatArray) -> LinearForecast:
    """Fit weights pooled over all leads, then a ridge-penalized deviation for each lead."""
    model = LinearForecast(spec)
    if not selected:
        return model
    if spec.horizon > 1 and len(selected) > 1:
        # A slope and its offset are identical at lead 1, so selection cannot separate them.
        selected = [*selected, *(index + 1 for index in selected if TERMS[index] in ("drift", "trend"))]
    selected = sorted(set(selected))
    _, terms, changes = _make_regression_data(spec, values)
    terms, is_observed = terms[:, :, selected], ~np.isnan(changes)
    pooled = np.linalg.lstsq(terms[is_observed], changes[is_observed], rcond=1e-9)[0]
    for lead in range(spec.horizon):
        x = terms[is_observed[:, lead], lead]
        errors, deviation = changes[is_observed[:, lead], lead] - x @ pooled, np.zeros(len(selected))
        if len(x) > 2 * len(selected):
            residuals = errors - x @ np.linalg.lstsq(x, errors, rcond=1e-9)[0]
            # The square root accounts for the correlated errors of neighbouring origins.
            variance = residuals @ residuals / (len(x) - len(selected)) * math.sqrt(lead + 1)
            ridge = np.eye(len(selected)) * (variance / _LEAD_WEIGHT_STD**2)
            deviation = np.linalg.lstsq(x.T @ x + ridge, x.T @ errors, rcond=1e-12)[0]
        model.weights[lead, selected] = torch.from_numpy(pooled + deviation)
    return model
