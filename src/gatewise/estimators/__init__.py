"""Estimators with scikit-learn's interface.

An estimator declares its parameters and composes four parts: an input adapter (`input_adapters`), a target encoder
(`target_encoders`), a network builder (`network_builders`) and a `Trainer`.
"""

from typing import TYPE_CHECKING, Any

from gatewise.estimators.registry import find_estimator_class

if TYPE_CHECKING:
    from gatewise.estimators.classifier import SequenceClassifier
    from gatewise.estimators.forecasting import Forecaster
    from gatewise.estimators.image import ImageClassifier
    from gatewise.estimators.regressor import SequenceRegressor

__all__ = ["Forecaster", "ImageClassifier", "SequenceClassifier", "SequenceRegressor"]


def __getattr__(name: str) -> Any:
    if (estimator_class := find_estimator_class(name)) is None:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return estimator_class
