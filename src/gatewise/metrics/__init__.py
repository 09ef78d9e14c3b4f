"""Scores and prediction tables for any model with scikit-learn's interface. This package imports no estimator."""

from gatewise.metrics.classification import ClassificationScores
from gatewise.metrics.evaluation import Scores, evaluate
from gatewise.metrics.predictions import Predictions, tabulate_predictions
from gatewise.metrics.regression import RegressionScores

__all__ = ["ClassificationScores", "Predictions", "RegressionScores", "Scores", "evaluate", "tabulate_predictions"]
