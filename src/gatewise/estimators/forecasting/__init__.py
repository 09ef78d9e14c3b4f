"""Forecasting of one time series: a linear model with a recurrent correction, and prediction intervals."""

from gatewise.estimators.forecasting.forecaster import Forecaster

__all__ = ["Forecaster"]
