"""The base class of the sequence and image classifiers."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import torch
from numpy.typing import ArrayLike, NDArray
from sklearn.base import ClassifierMixin
from sklearn.utils.validation import column_or_1d

from gatewise._utils.formatting import format_parameter
from gatewise._utils.validation import check_choice, check_probability
from gatewise.data import Dataset
from gatewise.data.labels import NonIntegerLabelError, as_labels, match_labels
from gatewise.deployment.description import deserialize_classes, serialize_classes
from gatewise.estimators.calibration import Calibrator
from gatewise.estimators.supervised import SupervisedEstimator
from gatewise.estimators.target_encoders import ClassEncoder, ClassWeight, SampleWeights, validate_sample_weights
from gatewise.exceptions import DataError, ModelFileError, ParameterError
from gatewise.networks import Network, NetworkSpec
from gatewise.networks.calibration import LogitCalibration
from gatewise.training import Examples, make_cross_entropy


@dataclass(eq=False, repr=False, kw_only=True)
class NetworkClassifier(ClassifierMixin, SupervisedEstimator):  # type: ignore[misc]  # scikit-learn is untyped.
    """Predicts one class for each sample, with calibrated probabilities."""

    class_weight: ClassWeight = None
    label_smoothing: float = 0.1
    monitor: Literal["loss", "accuracy"] = "loss"
    calibrate: bool = True

    def predict_proba(self, X: Any) -> NDArray[np.float64]:
        """Predict the class probabilities. Apart from float32 rounding, they do not depend on the other samples.

        Args:
            X: The samples.

        Returns:
            Shape `(samples, classes)`, in the order of `classes_`.
        """
        return self._run_network(X, "compute_scores").double().softmax(dim=1).numpy()

    def predict(self, X: Any) -> NDArray[Any]:
        """Predict the most probable classes.

        Args:
            X: The samples.

        Returns:
            Shape `(samples,)`.
        """
        indices = self.predict_proba(X).argmax(axis=1)
        labels: NDArray[Any] = self.classes_[indices]
        return labels

    def score(self, X: Any, y: ArrayLike | None = None, sample_weight: ArrayLike | None = None) -> float:
        """Compute the accuracy. A label that is not in `classes_` counts as an error.

        Args:
            X: The samples.
            y: Their labels. Defaults to `X.y` for a `Dataset`.
            sample_weight: Shape `(samples,)`.

        Returns:
            The weighted fraction of correct predictions.
        """
        predicted = self.predict_proba(X).argmax(axis=1)
        actual, _ = match_labels(self._resolve_targets(X, y, len(predicted)), self.classes_)
        return float(np.average(predicted == actual, weights=validate_sample_weights(sample_weight, len(actual))))

    def validate_parameters(self) -> None:
        super().validate_parameters()
        check_probability("label_smoothing", self.label_smoothing)
        check_choice("calibrate", self.calibrate, True, False)
        check_choice("monitor", self.monitor, "loss", "accuracy")
        if isinstance(self.class_weight, Mapping):
            if not all(0 <= weight < np.inf for weight in self.class_weight.values()):
                raise ParameterError("class_weight must be finite, and not negative")
        elif not isinstance(self.class_weight, str | None) or self.class_weight not in (None, "balanced"):
            raise ParameterError(
                f"{format_parameter('class_weight')} must be 'balanced', a dict by class or None, "
                f"got {self.class_weight!r}"
            )

    def validate_targets(self, y: Any, sample_count: int, name: str = "y") -> NDArray[Any]:
        try:
            labels = as_labels(y, sample_count, name)
        except NonIntegerLabelError as error:
            raise DataError(f"Unknown label type: {error}; for continuous targets, use SequenceRegressor") from None
        if np.asarray(y).ndim == 2:
            column_or_1d(y, warn=True)
        return labels

    def _fit_target_encoder(self, all_y: NDArray[Any], y: NDArray[Any], weights: SampleWeights) -> ClassEncoder:
        objective = make_cross_entropy(self.label_smoothing, self.monitor)
        return ClassEncoder.fit(np.unique(all_y), y, weights, self.class_weight, objective)

    def _store_target_encoder(self, encoder: ClassEncoder, network: Network) -> None:
        self.classes_ = encoder.classes

    def _calibrate_network(
        self, network: Network, data: Dataset, examples: Examples, validation: Examples | None, epoch_count: int
    ) -> None:
        if self.calibrate:
            objective = make_cross_entropy(self.label_smoothing)
            calibrator = Calibrator(
                self._make_input_adapter(), self._make_network_builder(), self._make_trainer(), objective
            )
            calibrator.calibrate_network(network, data, examples, validation, epoch_count)

    def _serialize_state(self) -> dict[str, Any]:
        return super()._serialize_state() | {
            "classes": serialize_classes(self.classes_),
            "is_calibrated": isinstance(self.module_.calibration, LogitCalibration),
        }

    def _restore_state(self, description: dict[str, Any], spec: NetworkSpec) -> None:
        super()._restore_state(description, spec)
        self.classes_ = deserialize_classes(description["classes"])
        if self.classes_.shape != (spec.output_size,):
            raise ModelFileError("the classes do not match the network's outputs")
        if description.get("is_calibrated"):
            self.module_.calibration = LogitCalibration(1.0, torch.empty(len(self.classes_)))
