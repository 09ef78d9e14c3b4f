"""The table of a model's predictions."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.base import is_classifier

from gatewise._utils.formatting import format_count
from gatewise.data import Dataset
from gatewise.data.evaluation import get_target_names


@dataclass(frozen=True)
class Predictions:
    """A table with one row per sample.

    Attributes:
        origins: The columns that identify each sample in its source file.
        predictions: Classes or values, shape `(samples,)` or `(samples, targets)`.
        labels: A classifier's classes, or a regressor's target names.
        probabilities: Shape `(samples, classes)`, or None for a regressor.
    """

    origins: dict[str, NDArray[Any]]
    predictions: NDArray[Any]
    labels: list[Any]
    probabilities: NDArray[np.float64] | None

    @property
    def header(self) -> list[str]:
        """The column names. An origin column is prefixed if its name collides with an output column."""
        outputs = ["prediction"] if self.predictions.ndim == 1 else [f"prediction_{name}" for name in self.labels]
        if self.probabilities is not None:
            outputs += [f"probability_{label}" for label in self.labels]
        return [f"sample_{name}" if name in outputs else name for name in self.origins] + outputs

    def iterate_rows(self) -> Iterator[tuple[Any, ...]]:
        """Iterate over the rows, with probabilities formatted to six decimals."""
        columns = [*self.origins.values(), *np.atleast_2d(self.predictions.T)]
        if self.probabilities is not None:
            columns += [[f"{probability:.6f}" for probability in column.tolist()] for column in self.probabilities.T]
        return zip(*columns, strict=True)


def tabulate_predictions(model: Any, data: Dataset) -> Predictions:
    """Predict each sample of a data set.

    Args:
        model: A fitted classifier or regressor.
        data: The samples. Labels are not required.

    Returns:
        The table of predictions.
    """
    if not is_classifier(model):
        names = get_target_names(model.schema_, model.n_outputs_)
        return Predictions(dict(data.origins), model.predict(data), names, None)
    probabilities = model.predict_proba(data)
    predicted = model.classes_[probabilities.argmax(axis=1)]
    return Predictions(dict(data.origins), predicted, model.classes_.tolist(), probabilities)


def describe_empty_samples(data: Dataset) -> list[str]:
    """Return a note on the samples of `data` in which every value is missing, if there are any."""
    empty_count = sum(bool(np.isnan(sample.flat[0]) and np.isnan(sample).all()) for sample in data.X)
    if not empty_count:
        return []
    samples = format_count(empty_count, "sample")
    return [f"Every value is missing in {samples}, whose predictions are not based on the signal."]
