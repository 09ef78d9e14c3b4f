"""The scale of a forecast's errors at each origin, estimated from the one-step errors before it."""

import numpy as np
import pandas as pd
import torch

from gatewise.estimators.forecasting.network import ForecastNetwork
from gatewise.estimators.forecasting.windows import FloatArray, IndexArray, drop_missing, gather_future_values

_FAST_HALF_LIFE, _SLOW_HALF_LIFE, _MEMORY_STEP_COUNT = 10, 120, 1000
# The fast estimate's weight at the first lead, and the number of further leads at which it has halved.
_FAST_WEIGHT, _FAST_WEIGHT_LEAD_COUNT = 0.7, 15
_PSEUDO_COUNT = 2
_PRIOR_STEP_COUNT = 250
_OUTLIER_FACTOR, _OUTLIER_WINDOW = 7, 5
_MIN_PRIOR_FRACTION = 0.01


def compute_errors(module: ForecastNetwork, values: FloatArray, origins: IndexArray, lead_count: int) -> FloatArray:
    """Compute actual minus forecast in model units, shape `(origins, lead_count, targets)`. NaN if unknown."""
    actual = gather_future_values(values[:, module.target_columns], origins, lead_count)
    forecast = module.compute_forecasts(values, origins, lead_count)
    return (module.encode_targets(torch.from_numpy(actual)) - module.encode_targets(torch.from_numpy(forecast))).numpy()


def compute_one_step_errors(module: ForecastNetwork, values: FloatArray, origins: IndexArray) -> FloatArray:
    """Compute the one-step errors that the scales at `origins` depend on, shape `(time, targets)`.

    The other steps are NaN, as are those of a target's first season.
    """
    steps = np.arange(max(int(origins.min()) - _MEMORY_STEP_COUNT - _OUTLIER_WINDOW, 0), origins.max() + 1)
    errors = np.full((len(values), len(module.target_columns)), np.nan)
    errors[steps] = compute_errors(module, values, np.maximum(steps - 1, 0), lead_count=1)[:, 0]
    return np.where(np.arange(len(values))[:, None] < [spec.season for spec in module.linear_specs], np.nan, errors)


def estimate_prior_scale(errors: FloatArray) -> FloatArray:
    """Compute the root mean square of the latest `(time, targets)` one-step errors, shape `(targets,)`."""
    latest = [drop_missing(column)[-_PRIOR_STEP_COUNT:] for column in errors.T]
    # With no error to measure, the prior is a typical step, which is 1 in model units.
    return np.array([np.sqrt(np.mean(column**2)) if len(column) else 1.0 for column in latest])


def estimate_error_scales(errors: FloatArray, origins: IndexArray, prior: FloatArray, horizon: int) -> FloatArray:
    """Blend a fast and a slow exponentially weighted variance of the one-step errors up to each origin.

    Volatility reverts to its long-run level, so later leads give the slow estimate more weight.

    Args:
        errors: The result of `compute_one_step_errors`. No step after an origin affects that origin's scale.
        origins: The last step seen by each forecast.
        prior: Each target's scale when there are few errors, shape `(targets,)`.
        horizon: The number of leads.

    Returns:
        The scales in model units, shape `(origins, horizon, targets)`.
    """
    start = max(int(origins.min()) - _MEMORY_STEP_COUNT - _OUTLIER_WINDOW, 0)
    errors = np.abs(errors[start : origins.max() + 1])
    # An isolated outlier is clipped. A sustained increase is not, once it has raised the median.
    medians = pd.DataFrame(errors).rolling(_OUTLIER_WINDOW, min_periods=3).median().to_numpy()
    errors = np.minimum(errors, _OUTLIER_FACTOR * np.fmax(medians, prior))
    squares, counts = np.nan_to_num(errors) ** 2, (~np.isnan(errors)).astype(np.float64)
    fast_sum, fast_count, slow_sum, slow_count = (
        _compute_decayed_sums(terms, half_life)[origins - start]
        for half_life in (_FAST_HALF_LIFE, _SLOW_HALF_LIFE)
        for terms in (squares, counts)
    )
    # The prior fades quickly, or a large one would dominate the variance of a much less volatile history.
    prior_count = _PSEUDO_COUNT * 0.5 ** (slow_count / _FAST_HALF_LIFE)
    slow = (slow_sum + prior_count * prior**2) / (slow_count + prior_count)
    fast = (fast_sum + _PSEUDO_COUNT * slow) / (fast_count + _PSEUDO_COUNT)
    fast_weights = _FAST_WEIGHT / (1 + np.arange(horizon)[:, None] / _FAST_WEIGHT_LEAD_COUNT)
    variances = fast_weights * fast[:, None] + (1 - fast_weights) * slow[:, None]
    scales: FloatArray = np.maximum(np.sqrt(variances), _MIN_PRIOR_FRACTION * prior)
    return scales


def _compute_decayed_sums(terms: FloatArray, half_life: int) -> FloatArray:
    """Sum the `(steps, targets)` terms up to each step, with weights that halve every `half_life` steps."""
    weights = 0.5 ** (np.arange(min(_MEMORY_STEP_COUNT, len(terms))) / half_life)
    return np.column_stack([np.convolve(column, weights)[: len(column)] for column in terms.T])
