"""The estimator classes by the name that model files store."""

from importlib import import_module
from typing import Any

ESTIMATOR_MODULES = {
    "Forecaster": "gatewise.estimators.forecasting.forecaster",
    "ImageClassifier": "gatewise.estimators.image",
    "SequenceClassifier": "gatewise.estimators.classifier",
    "SequenceRegressor": "gatewise.estimators.regressor",
}


def find_estimator_class(name: object) -> Any:
    """Import the estimator class `name`, or return None. Imports are lazy, since only a forecaster needs pandas."""
    if not isinstance(name, str) or name not in ESTIMATOR_MODULES:
        return None
    return getattr(import_module(ESTIMATOR_MODULES[name]), name)
