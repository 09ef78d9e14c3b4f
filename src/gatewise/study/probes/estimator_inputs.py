"""Converting a fitted estimator and the user's data to a torch module and its inputs."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import is_classifier
from torch import Tensor, nn

from gatewise.data import Dataset, as_sequences
from gatewise.data.series_reading import align_series, as_series
from gatewise.estimators import Forecaster
from gatewise.estimators.base import NetworkEstimator
from gatewise.estimators.forecasting.windows import find_origins, gather_future_values, gather_windows
from gatewise.exceptions import DataError, ParameterError

_MAX_WINDOWS = 1024


def unpack_estimator(
    estimator: Any, X: Any, y: Any, needs_y: bool
) -> tuple[nn.Module, Any, Any, Callable[[Tensor, Tensor], Tensor] | None]:
    """Return the estimator's module, its inputs, its targets, and its loss or None for the default loss."""
    if not hasattr(estimator, "module_"):
        description = "an unfitted " * isinstance(estimator, NetworkEstimator) + type(estimator).__name__
        raise ParameterError(f"A probe needs a torch module or a fitted gatewise estimator, got {description}")
    if isinstance(estimator, Forecaster):
        return estimator.module_, *_sample_windows(estimator, X), _compute_masked_squared_error
    data, dtype = estimator.align_data(X), estimator.module_.spec.input_dtype
    X = data.X.astype(dtype, copy=False) if data.kind == "images" else Dataset(as_sequences(data.X, dtype)).X
    targets = _encode_targets(estimator, data.y if y is None else y, len(data)) if needs_y else None
    return estimator.module_, X, targets, None


def _encode_targets(estimator: Any, y: Any, sample_count: int) -> Any:
    """Return class indices for a classifier, and floats for a regressor."""
    if y is None:
        raise ParameterError("The gradients of an estimator need y, or a Dataset that has it")
    y = estimator.validate_targets(y, sample_count)
    if not is_classifier(estimator):
        return y.astype(np.float64)  # The loss casts them to the dtype of the outputs.
    indices = pd.Index(estimator.classes_).get_indexer(pd.Index(y))
    if indices.min() < 0:
        raise DataError(f"y has the class {y[indices.argmin()]}, which the model was not trained on")
    return indices


def _sample_windows(forecaster: Forecaster, series: Any) -> tuple[Any, Any]:
    """Return evenly spaced input windows of `series`, and the target values that follow each."""
    values = align_series(as_series(series), forecaster.schema_).values
    targets = values[:, forecaster.target_columns_]
    origins = find_origins(targets, min(forecaster.lookback_, len(values) // 2) - 1)
    origins = origins[:: len(origins) // _MAX_WINDOWS + 1]
    windows = gather_windows(values, origins, forecaster.lookback_).numpy()
    return windows, gather_future_values(targets, origins, forecaster.horizon)


def _compute_masked_squared_error(forecast: Tensor, actual: Tensor) -> Tensor:
    return (forecast - actual).where(~actual.isnan(), 0).square()
