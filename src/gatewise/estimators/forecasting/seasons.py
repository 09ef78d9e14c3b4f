"""Detecting seasonal periods in the values of one target."""

import math
from collections.abc import Sequence

import numpy as np
import pandas as pd

from gatewise.estimators.forecasting.windows import FloatArray


def detect_seasons(values: FloatArray, expected_seasons: Sequence[int], max_period: int) -> list[int]:
    """List `expected_seasons`, and the periods that best explain the differences or the detrended values.

    Args:
        values: Shape `(time,)`, scaled so that a typical step is 1.
        expected_seasons: The periods that the calendar implies.
        max_period: The longest period to test.
    """
    values = np.asarray(pd.Series(values).interpolate().dropna(), dtype=np.float64)
    periods = range(2, min(max_period, int(len(values) / 2.4)) + 1)
    totals = np.concatenate([[0], (values - values[:1]).cumsum()])
    differences = np.diff(values)

    def remove_moving_mean(period: int) -> FloatArray:
        moving_mean: FloatArray = (totals[period:] - totals[:-period]) / period
        return values[period // 2 :][: len(totals) - period] - moving_mean

    seasons = list(expected_seasons)
    for gains in (
        {period: _score_period(remove_moving_mean(period), period) for period in periods},
        {period: _score_period(differences, period) for period in periods},
    ):
        for period in sorted(gains, key=gains.__getitem__, reverse=True)[:2]:
            # Period 11 fits a season of 12 only at lead 1, so a better period excludes its neighbours.
            if gains[period] > 0 and all(abs(period - other) > min(0.12 * other, 4) for other in seasons):
                seasons.append(period)
    return seasons


def choose_baseline_season(values: FloatArray, fitted_season: int, expected_seasons: Sequence[int]) -> int:
    """Choose the seasonal naive period: the best of `expected_seasons`, unless `fitted_season` is clearly better."""

    def compute_error(season: int) -> float:
        errors = np.abs(values[season:] - values[:-season])
        return float(np.nanmean(errors)) if np.isfinite(errors).any() else math.inf

    # Model selection may prefer twice the true period, because that lengthens the lookback.
    may_be_doubled = fitted_season > 2 and fitted_season % 2 == 0 and fitted_season not in expected_seasons
    if may_be_doubled and math.isclose(compute_error(fitted_season // 2), compute_error(fitted_season), rel_tol=0.15):
        fitted_season //= 2
    costs = {fitted_season: 1.1 * compute_error(fitted_season)} if fitted_season > 1 else {}
    costs |= {season: compute_error(season) for season in expected_seasons}
    return min((season for season in costs if costs[season] < math.inf), key=costs.__getitem__, default=1)


def _score_period(values: FloatArray, period: int) -> float:
    """Compute the gain in AIC from fitting one mean for each phase of `period`."""
    values, phases = values - values.mean(), np.arange(len(values)) % period
    means = np.bincount(phases, values) / np.bincount(phases)
    unexplained_fraction = (np.mean((values - means[phases]) ** 2) + 1e-12) / (np.mean(values**2) + 1e-12)
    return float(-(len(values) - period) * math.log(unexplained_fraction) - 2 * period)
