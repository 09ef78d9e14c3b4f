"""The fit that the classifiers and the regressor share: sample weights, validation and early stopping."""

import warnings
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, ClassVar, Literal, Self

import numpy as np
import torch
from numpy.typing import ArrayLike, NDArray
from sklearn.base import TransformerMixin, is_classifier
from sklearn.utils.metadata_routing import UNUSED
from sklearn.utils.validation import check_is_fitted, validate_data
from torch import Tensor

from gatewise._utils.validation import check_choice
from gatewise.data import Dataset, Sequences, hold_out
from gatewise.deployment.fitted_model import FittedModel
from gatewise.estimators.base import NetworkEstimator
from gatewise.estimators.input_adapters import InputAdapter, is_table
from gatewise.estimators.input_range import InputRange
from gatewise.estimators.network_builders import NetworkBuilder
from gatewise.estimators.target_encoders import SampleWeights, TargetEncoder, validate_sample_weights
from gatewise.exceptions import DataError, DataWarning, InputError, ParameterError
from gatewise.networks import Network, NetworkSpec, build_network
from gatewise.training import Callback, Examples, Inputs, run_inference


@dataclass(eq=False, repr=False, kw_only=True)
class SupervisedEstimator(TransformerMixin, NetworkEstimator):  # type: ignore[misc]  # scikit-learn is untyped.
    """An estimator of labelled samples.

    A subclass implements `validate_targets` and selects its parts in `_make_input_adapter`, `_make_network_builder`
    and `_fit_target_encoder`. `_store_target_encoder` sets the fitted attributes of its task.
    """

    early_stopping: Literal["auto"] | bool = "auto"
    validation_fraction: float = 0.2

    # A search routes `groups` to `fit` only on request, and without them the validation split would mix subjects.
    __metadata_request__fit: ClassVar[dict[str, Any]] = {"groups": True, "callback": UNUSED}
    __metadata_request__transform: ClassVar[dict[str, Any]] = {"layer": UNUSED}

    def fit(
        self,
        X: Any,
        y: ArrayLike | None = None,
        *,
        groups: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
        X_val: Any = None,
        y_val: ArrayLike | None = None,
        callback: Callback | None = None,
    ) -> Self:
        """Train a new network. If training fails, the estimator is unchanged.

        `fit` uses and restores torch's global generators, so run seeded fits in parallel as processes, not threads.

        Args:
            X: The samples.
            y: Their labels or targets. Defaults to `X.y` for a `Dataset`.
            groups: The subject of each sample, shape `(samples,)`. Validation and calibration hold out whole groups.
                Defaults to `X.groups` for a `Dataset`. A scikit-learn search forwards it only under metadata routing.
            sample_weight: The weight of each sample in the loss, shape `(samples,)`. Samples of weight 0 are dropped.
                A weight of 2 is not equivalent to a repeated sample, which changes the batches.
            X_val: Validation samples, for early stopping and for the validation metrics in `history_`.
            y_val: Their labels or targets.
            callback: Called as `callback(module, epoch)` after each epoch, with that epoch's entry of `history_`.
                The module is in evaluation mode, on the training device. A regressor's module returns standardized
                targets until the fit ends.

        Returns:
            The fitted estimator.

        Raises:
            DivergenceError: If the loss or the weights are not finite, or the loss ends ten times above its start.
        """
        self.validate_parameters()
        adapter, trainer = self._make_input_adapter(), self._make_trainer()
        data = adapter.to_dataset(X)
        schema, all_y = data.schema, self._resolve_targets(data, y, len(data))
        weights = validate_sample_weights(sample_weight, len(data))
        if groups is not None and np.shape(groups) not in ((len(data),), (len(data), 1)):
            raise DataError(f"groups must have one value for each of the {len(data)} samples, got {np.shape(groups)}")
        adapter.check_training_data(data)
        data = replace(data, y=all_y, groups=data.groups if groups is None else np.ravel(groups))
        if weights is not None and not weights.all():
            if not weights.any():
                raise ParameterError("sample_weight is zero for every sample; at least one weight must be above zero")
            data, weights = data.take(weights > 0), weights[weights > 0]

        validation_data = validation_weights = None
        if X_val is not None:
            validation_data = adapter.align_dataset(adapter.to_dataset(X_val), schema)
            y_val = self._resolve_targets(validation_data, y_val, len(validation_data), "y_val")
            validation_data = replace(validation_data, y=y_val)
        elif y_val is not None:
            raise ParameterError("y_val was given without X_val")
        elif self.early_stopping != "auto" and self.early_stopping:
            train, test = _split_validation(data, trainer.draw_seed(), self.validation_fraction, is_classifier(self))
            data, validation_data = data.take(train), data.take(test)
            weights, validation_weights = (None, None) if weights is None else (weights[train], weights[test])

        encoder = self._fit_target_encoder(all_y, np.asarray(data.y), weights)

        def make_examples(subset: Dataset, weights: SampleWeights, like: Inputs | None = None) -> Examples:
            targets, weights = encoder.encode_targets(np.asarray(subset.y), weights)
            weight_tensor = None if weights is None else torch.tensor(weights)
            return Examples(adapter.to_inputs(subset, like), targets, weight_tensor)

        examples, validation = make_examples(data, weights), None
        if validation_data is not None:
            validation = make_examples(validation_data, validation_weights, examples.inputs)
        if not self.early_stopping:  # A validation set is then used only for the history.
            trainer = replace(trainer, config=replace(trainer.config, patience=None))
        build = partial(self._make_network_builder().build_network, data, examples, encoder.output_count)
        network, history = trainer.fit_network(build, examples, encoder.objective, validation, callback=callback)
        self._calibrate_network(network, data, examples, validation, len(history))
        is_empty = run_inference(network, examples.inputs, network.count_observed) == 0
        network.empty_scores = encoder.compute_empty_scores(examples, is_empty).float()

        inputs = examples.inputs
        self.input_range_ = InputRange.from_samples(inputs, network) if isinstance(inputs, Sequences) else None
        for name in ("n_features_in_", "feature_names_in_"):
            self.__dict__.pop(name, None)
        if is_table(X):
            validate_data(self, X, skip_check_array=True)
        self._store_target_encoder(encoder, network)
        self.module_, self.history_, self.schema_ = network, history, schema
        return self

    def transform(self, X: Any, *, layer: Literal["dense", "encoder"] = "dense") -> NDArray[np.float32]:
        """Compute the learned features.

        Args:
            X: The samples.
            layer: `"dense"` for the output of the last hidden dense layer, `"encoder"` for the input of the first.

        Returns:
            Shape `(samples, features)`.
        """
        check_choice("layer", layer, "dense", "encoder")
        return self._run_network(X, "compute_features" if layer == "dense" else "encode_input").flatten(1).numpy()

    def get_feature_names_out(self, input_features: object = None) -> NDArray[np.object_]:
        """Name the columns of `transform`.

        Args:
            input_features: Ignored.

        Returns:
            Shape `(features,)`.
        """
        check_is_fitted(self)
        prefix, feature_count = type(self).__name__.lower(), self.module_.output[0].in_features
        return np.array([f"{prefix}{index}" for index in range(feature_count)], dtype=object)

    @property
    def n_channels_in_(self) -> int:
        """The number of channels in the training data."""
        return len(self.schema_.channels)

    def validate_parameters(self) -> None:
        """Raise `ParameterError` or `ParameterTypeError` for an invalid constructor argument."""
        super().validate_parameters()
        # The constructors validate their fields.
        self._make_network_builder()
        self._make_input_adapter()
        check_choice("early_stopping", self.early_stopping, "auto", True, False)
        if not 0 < self.validation_fraction < 1:
            raise ParameterError(f"validation_fraction must be between 0 and 1, got {self.validation_fraction!r}")

    def validate_targets(self, y: Any, sample_count: int, name: str = "y") -> NDArray[Any]:
        """Convert labels or targets to an array, with the checks of `fit`.

        Args:
            y: The labels or targets.
            sample_count: The required length.
            name: The name of the argument in error messages.

        Returns:
            Shape `(sample_count,)`, or `(sample_count, targets)` for a regressor.
        """
        raise NotImplementedError

    def prepare_training_data(self, X: Any) -> Dataset:
        """Convert training samples, with the checks of `fit`.

        Args:
            X: The samples.

        Returns:
            The samples, with the channels on the last axis.
        """
        adapter = self._make_input_adapter()
        adapter.check_training_data(data := adapter.to_dataset(X))
        return data

    def align_data(self, X: Any) -> Dataset:
        """Convert new samples for the fitted model.

        Args:
            X: The samples.

        Returns:
            The samples, with the channels of `schema_`.
        """
        adapter = self._make_input_adapter()
        return adapter.align_dataset(adapter.to_dataset(X), self.schema_)

    def to_fitted_model(self) -> FittedModel:
        """Return the fitted network with the metadata that streaming and export need."""
        check_is_fitted(self)
        network, schema, input_range = self.module_, self.schema_, self.input_range_ if self.check_range else None
        return FittedModel(
            "classification" if is_classifier(self) else "regression",
            network,
            schema,
            window=getattr(self, "window_", None),
            input_dtype=getattr(torch, network.spec.input_dtype),
            input_center=network.scaling.mean,
            input_scale=network.scaling.gain.reciprocal().nan_to_num(posinf=1),
            classes=getattr(self, "classes_", None),
            target_names=schema.options.target,
            is_flat=getattr(self, "is_flat_", False),
            check_window=partial(input_range.check_window, schema.channels, network) if input_range else None,
        )

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.three_d_array = tags.input_tags.allow_nan = True
        tags.transformer_tags.preserves_dtype = ["float32"]
        return tags

    def _make_input_adapter(self) -> InputAdapter:
        raise NotImplementedError

    def _make_network_builder(self) -> NetworkBuilder:
        raise NotImplementedError

    def _fit_target_encoder(self, all_y: NDArray[Any], y: NDArray[Any], weights: SampleWeights) -> TargetEncoder:
        """Fit the encoder on the training part `y`. `all_y` also has the held-out and zero-weight samples."""
        raise NotImplementedError

    def _store_target_encoder(self, encoder: Any, network: Network) -> None:
        raise NotImplementedError

    def _calibrate_network(
        self, network: Network, data: Dataset, examples: Examples, validation: Examples | None, epoch_count: int
    ) -> None:
        """Set `network.calibration`, if the task has probabilities."""

    def _resolve_targets(self, X: Any, y: ArrayLike | None, sample_count: int, name: str = "y") -> NDArray[Any]:
        y = X.y if y is None and isinstance(X, Dataset) else y
        if y is None:
            raise DataError(f"{type(self).__name__} requires {name} to be passed, but the target {name} is None")
        return self.validate_targets(y, sample_count, name)

    def _prepare_inputs(self, X: Any) -> Inputs:
        check_is_fitted(self)
        # The columns of a table are time steps, so after a fit on a table they are checked as scikit-learn's features.
        if hasattr(self, "n_features_in_") and not isinstance(X, list | tuple) and is_table(X):
            try:
                validate_data(self, X, reset=False, skip_check_array=True)
            except ValueError as error:
                raise DataError(
                    f"{error} Pass samples of another length as a list, or as (samples, time, 1)."
                ) from None
        return self._make_input_adapter().to_prediction_inputs(X, self.schema_, self.module_.spec)

    def _run_network(self, X: Any, method_name: str) -> Tensor:
        """Apply a method of `module_` to `X`, after the range check."""
        inputs = self._prepare_inputs(X)
        if self.check_range and self.input_range_ is not None and isinstance(inputs, Sequences):
            self.input_range_.check_samples(inputs, self.schema_.channels, self.module_)
        outputs = run_inference(self.module_, inputs, getattr(self.module_, method_name))
        if not np.isfinite(outputs.numpy()).all():
            index = int((~outputs.isfinite()).nonzero()[0, 0])
            raise DataError(f"the network's output for sample {index} is not finite; use a bounded gate and candidate")
        return outputs

    def _serialize_state(self) -> dict[str, Any]:
        state: dict[str, Any] = {"has_empty_scores": self.module_.empty_scores is not None}
        if hasattr(self, "n_features_in_"):
            state["n_features_in_"] = self.n_features_in_
        if hasattr(self, "feature_names_in_"):
            state["feature_names_in_"] = self.feature_names_in_
        if self.schema_.kind == "sequences":
            state["input_range"] = self.input_range_ and self.input_range_.to_json()
        return state

    def _restore_state(self, description: dict[str, Any], spec: NetworkSpec) -> None:
        self.module_, input_range = build_network(spec), description.get("input_range")
        if description.get("has_empty_scores"):
            self.module_.empty_scores = torch.empty(spec.output_size, dtype=torch.float32)
        if self.schema_.kind == "sequences":
            self.module_.scaling.missing_value = self.schema_.options.missing_value
        self.input_range_ = None if input_range is None else InputRange.from_json(input_range, self.n_channels_in_)
        if "n_features_in_" in description:
            self.n_features_in_: int = int(description["n_features_in_"])
        if "feature_names_in_" in description:
            self.feature_names_in_: NDArray[Any] = np.array(description["feature_names_in_"], dtype=object)


def _split_validation(
    data: Dataset, seed: int, fraction: float, classify: bool
) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """Return the training and validation indices for early stopping."""
    try:
        train, test, _ = hold_out(data, seed, fraction, classify=classify)
    except InputError as error:
        raise DataError(
            f"early_stopping=True cannot hold out any of these {len(data)} samples; disable it, or pass X_val"
        ) from error
    groups = data.groups
    if groups is not None and len(np.unique(groups)) > 1 and np.isin(groups[test], groups[train]).any():
        warnings.warn(
            "every group has a class that no other group has, so early stopping validates on training groups",
            DataWarning,
            stacklevel=3,
        )
    return train, test
