"""Prediction intervals: the current error scale, times a quantile of past errors relative to their own scale."""

from dataclasses import dataclass
from numbers import Real
from typing import Any, Self

import numpy as np
import torch
from scipy.special import ndtri, stdtrit

from gatewise.deployment.description import deserialize_array
from gatewise.estimators.forecasting.network import ForecastNetwork
from gatewise.estimators.forecasting.selection import mask_target_spikes
from gatewise.estimators.forecasting.volatility import (
    compute_errors,
    compute_one_step_errors,
    estimate_error_scales,
    estimate_prior_scale,
)
from gatewise.estimators.forecasting.windows import FloatArray, IndexArray, drop_missing, find_last_true
from gatewise.exceptions import ParameterError

COVERAGE_LEVELS = np.array(
    [0, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.85, 0.9, 0.925, 0.95, 0.975, 0.99, 0.995, 0.999, 0.9999]
)
_MIN_PRIOR_COUNT = 10
# With this many independent errors beyond a level, the empirical and the normal quantile have equal weight.
_TAIL_COUNT = 4
# At this many held-out errors, half of their excess over the training errors is attributed to overfitting.
_OPTIMISM_COUNT = 50


@dataclass(frozen=True, eq=False)
class IntervalModel:
    """The half-widths of a forecaster's intervals, in model units."""

    half_widths: FloatArray
    """At the end of the training series, shape `(levels, horizon, targets)`."""
    quantiles: FloatArray | None
    """The half-widths at an error scale of 1. If None, `half_widths` apply to every history."""
    prior_scale: FloatArray | None
    """The one-step error scale at the end of the training series, shape `(targets,)`."""

    @classmethod
    def fit(
        cls,
        module: ForecastNetwork,
        values: FloatArray,
        origins: IndexArray,
        partial_module: ForecastNetwork,
        split_step: int,
    ) -> Self:
        """Calibrate on a `(time, channels)` series.

        Args:
            module: The model that was fitted on all of `values`.
            values: The training series.
            origins: Where to measure the training errors of `module`.
            partial_module: A model that was fitted on `values[:split_step]`. Its later errors are out of sample.
            split_step: The first held-out step.
        """
        masked = mask_target_spikes(values, module.target_columns)
        training, prior_scale = _compute_scaled_errors(module, masked, origins, len(values))
        held_out, _ = _compute_scaled_errors(
            partial_module, masked, np.arange(split_step - 1, len(values) - 1), split_step
        )
        quantiles = np.stack(
            [_estimate_quantiles(training[..., index], held_out[..., index]) for index in range(training.shape[2])], 2
        )
        factors = _compute_width_factors(module, values, np.array([len(values) - 1]), quantiles, prior_scale)
        return cls(quantiles * factors, quantiles, prior_scale)

    def compute_bounds(
        self,
        module: ForecastNetwork,
        forecast: FloatArray,
        coverage: float,
        history: tuple[FloatArray, IndexArray] | None,
    ) -> tuple[FloatArray, FloatArray]:
        """Compute the lower and upper bounds in series units, each shaped like `forecast`.

        Args:
            module: The fitted model.
            forecast: Shape `(origins, horizon, targets)`.
            coverage: The probability that a value lies between its bounds.
            history: The `(time, channels)` series and the forecast's origins, or None for the training series' end.
        """
        if not isinstance(coverage, Real) or not 0 < coverage < 1:
            raise ParameterError(f"coverage must lie between 0 and 1, such as 0.9; got {coverage!r}")
        floor = module.floor.numpy()
        if history is None or self.quantiles is None or self.prior_scale is None:
            widths = _interpolate_level(self.half_widths, coverage)
        else:
            values, origins = history
            factors = _compute_width_factors(module, values, origins, self.quantiles, self.prior_scale)
            widths = _interpolate_level(self.quantiles, coverage) * factors
            has_negative = np.logical_or.accumulate(values[:, module.target_columns] < 0)[origins, None]
            floor = np.where(has_negative, -np.inf, floor)
        lower, upper = (
            module.apply_changes(torch.tensor(forecast), torch.tensor(w)).numpy() for w in (-widths, widths)
        )
        lower = np.where(forecast < 0, lower, np.maximum(lower, floor))
        return np.minimum(lower, forecast), np.maximum(upper, forecast)

    def compute_final_bounds(
        self, module: ForecastNetwork, forecast: FloatArray, coverage: float, values: FloatArray | None
    ) -> tuple[FloatArray, FloatArray]:
        """Call `compute_bounds` for the one `(horizon, targets)` forecast from the end of `values`."""
        history = None if values is None else (values, np.array([len(values) - 1]))
        lower, upper = self.compute_bounds(module, forecast[None], coverage, history)
        return lower[0], upper[0]

    def to_json(self) -> dict[str, Any]:
        """Serialize to the top-level keys of a forecaster's description."""
        fields: dict[str, Any] = {"half_widths": self.half_widths.tolist()}
        if self.quantiles is not None and self.prior_scale is not None:
            fields["volatility"] = {"quantiles": self.quantiles.tolist(), "prior_scale": self.prior_scale.tolist()}
        return fields

    @classmethod
    def from_json(cls, description: dict[str, Any], horizon: int, target_count: int) -> Self:
        """Invert `to_json`. Raises `ModelFileError` if an array's shape does not match the arguments."""
        shape = (len(COVERAGE_LEVELS), horizon, target_count)
        half_widths = deserialize_array(description, "half_widths", shape)
        if (volatility := description.get("volatility")) is None:
            return cls(half_widths, None, None)
        quantiles = deserialize_array(volatility, "quantiles", shape)
        return cls(half_widths, quantiles, deserialize_array(volatility, "prior_scale", (target_count,)))


def _interpolate_level(half_widths: FloatArray, coverage: float) -> FloatArray:
    return np.apply_along_axis(lambda widths: np.interp(coverage, COVERAGE_LEVELS, widths), 0, half_widths)


def _compute_scaled_errors(
    module: ForecastNetwork, values: FloatArray, origins: IndexArray, training_step_count: int
) -> tuple[FloatArray, FloatArray]:
    """Divide the absolute errors of a model fitted on `values[:training_step_count]` by the scale at their origin.

    Returns:
        The scaled errors, shape `(origins, horizon, targets)`, and the prior scale, shape `(targets,)`. An error is NaN
        if the target is missing at its origin, since that forecast spans more steps than its lead.
    """
    one_step_errors = compute_one_step_errors(module, values, np.append(origins, training_step_count - 1))
    prior_scale = estimate_prior_scale(one_step_errors[:training_step_count])
    scales = estimate_error_scales(one_step_errors, origins, prior_scale, module.horizon)
    is_valid = (scales > 0) & ~np.isnan(values[:, module.target_columns][origins, None])
    errors = np.abs(compute_errors(module, values, origins, module.horizon))
    return errors / np.where(is_valid, scales, np.nan), prior_scale


def _compute_width_factors(
    module: ForecastNetwork, values: FloatArray, origins: IndexArray, quantiles: FloatArray, prior_scale: FloatArray
) -> FloatArray:
    """Compute what multiplies `quantiles` at each origin of `values`, shape `(origins, horizon, targets)`."""
    errors = compute_one_step_errors(module, values, origins)
    scales = estimate_error_scales(errors, origins, prior_scale, module.horizon)
    return scales * _compute_gap_factors(quantiles, values[:, module.target_columns], origins)


def _compute_gap_factors(quantiles: FloatArray, targets: FloatArray, origins: IndexArray) -> FloatArray:
    """Compute how much wider an interval is because the latest `(time, targets)` values before its origin are missing.

    Each missing step adds one to the lead. Beyond the horizon, widths keep growing by the same power of the lead.

    Returns:
        The factors, shape `(origins, horizon, targets)`.
    """
    widths = np.maximum(_interpolate_level(quantiles, 0.9), np.finfo(np.float64).eps)
    horizon, target_count = widths.shape
    exponents = np.clip(np.log(widths[-1] / widths[0]) / np.log(horizon), 0, 1) if horizon > 1 else 0.5
    gap_lengths = np.nan_to_num(origins[:, None] - find_last_true(~np.isnan(targets))[origins], posinf=0)
    leads = np.arange(1, horizon + 1)[:, None] + gap_lengths[:, None].astype(np.int64)
    clipped_leads = np.minimum(leads, horizon)
    shifted_widths = widths[clipped_leads - 1, np.arange(target_count)]
    factors: FloatArray = shifted_widths / widths * (leads / clipped_leads) ** exponents
    return factors


def _estimate_quantiles(training: FloatArray, held_out: FloatArray) -> FloatArray:
    """Estimate the quantiles at `COVERAGE_LEVELS` of one target's future scaled errors, shape `(levels, horizon)`.

    The training errors are many, and give the distribution at each lead. They are too small on a short series, so the
    held-out errors inflate them, and Student's t allows for the uncertainty of that.

    Args:
        training: Absolute scaled in-sample errors, shape `(origins, horizon)`, with NaN where unknown.
        held_out: The same for out-of-sample errors.
    """
    probabilities = (1 + COVERAGE_LEVELS[1:]) / 2
    normal = ndtri(probabilities)
    quantiles = np.zeros((len(COVERAGE_LEVELS), training.shape[1]))
    variance = 1.0
    for lead in range(training.shape[1]):
        training_errors, held_out_errors = drop_missing(training[:, lead]), drop_missing(held_out[:, lead])
        # A lead without a nonzero error grows from the previous one, as that of a random walk does.
        variance = np.mean(training_errors**2) if training_errors.any() else variance * (lead + 1) / max(lead, 1)
        ratio = np.mean(held_out_errors**2) / variance if len(held_out_errors) else 1.0
        if lead == 0:
            first_count = len(held_out_errors)
            optimism_weight = _OPTIMISM_COUNT / (_OPTIMISM_COUNT + first_count)
            prior_ratio = optimism_weight * ratio + 1 - optimism_weight
        # The errors of neighbouring origins overlap, so only one in `lead + 1` is independent.
        training_count, held_out_count = len(training_errors) / (lead + 1), len(held_out_errors) / (lead + 1)
        prior_count = max(training_count - held_out_count, _MIN_PRIOR_COUNT)
        inflation = (held_out_count * ratio + prior_count * prior_ratio) / (held_out_count + prior_count)
        degrees_of_freedom = max(min(first_count / optimism_weight, held_out_count + prior_count), 3)
        widths = np.sqrt(variance) * normal
        if training_errors.any():
            tail_counts = training_count * (1 - COVERAGE_LEVELS[1:])
            empirical = np.quantile(training_errors, COVERAGE_LEVELS[1:], method="weibull")
            widths += tail_counts / (tail_counts + _TAIL_COUNT) * (empirical - widths)
        quantiles[1:, lead] = widths * np.sqrt(inflation) * stdtrit(degrees_of_freedom, probabilities) / normal
    return np.maximum.accumulate(quantiles)
