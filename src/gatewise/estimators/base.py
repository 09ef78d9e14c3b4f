"""The base class of all estimators: training parameters, saving, export and streaming."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, ClassVar, Literal, Self

import numpy as np
import torch
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted
from torch import Tensor

from gatewise._utils.files import StrPath
from gatewise._utils.validation import check_choice
from gatewise.cells import Activation
from gatewise.data import Schema
from gatewise.deployment.description import deserialize_parameter, serialize_parameter, to_json_types
from gatewise.deployment.fitted_model import FittedModel
from gatewise.deployment.model_file import write_model_file
from gatewise.deployment.onnx_export import export_onnx
from gatewise.estimators.registry import ESTIMATOR_MODULES
from gatewise.estimators.streaming import Stream
from gatewise.estimators.trainer import Trainer
from gatewise.networks import NetworkSpec, deserialize_spec, load_tensors, serialize_spec, serialize_tensors
from gatewise.networks.tensor_keys import KeyTables
from gatewise.training import EpochMetrics, TrainingConfig
from gatewise.training.config import OptimizerName, Schedule
from gatewise.training.devices import find_device


# Dataclass fields are inherited, and still appear in the signature that scikit-learn inspects.
@dataclass(eq=False, repr=False, kw_only=True)
class NetworkEstimator(BaseEstimator):  # type: ignore[misc]  # scikit-learn is untyped.
    """An estimator that trains a torch network. Each public subclass documents all of its parameters.

    A subclass's `fit` sets `module_`, `history_` and `schema_`. It implements `to_fitted_model` for streaming and
    export, and `_serialize_state` and `_restore_state` for the model file.
    """

    activation: str = "sst"
    dense_activation: str | Activation | None = None
    epochs: Literal["auto"] | int = "auto"
    batch_size: int = 32
    learning_rate: float = 0.002
    weight_decay: float = 0.05
    optimizer: OptimizerName = "adam"
    momentum: float = 0.9
    schedule: Schedule = "cosine"
    max_gradient_norm: float | None = 1.0
    patience: int = 10
    check_range: bool = True
    device: str | torch.device = "cpu"
    verbose: bool = False
    random_state: int | np.random.RandomState | None = None

    if TYPE_CHECKING:  # The fitted attributes, which must not become dataclass fields.
        module_: Any = field(init=False)
        history_: list[EpochMetrics] = field(init=False)
        schema_: Schema = field(init=False)

    # The stored keys of the module classes that `gatewise.networks` does not define.
    _tensor_keys: ClassVar[KeyTables] = {}

    def save(self, path: StrPath) -> None:
        """Write the fitted model atomically, in the format that `gatewise.load` reads.

        After a failure, `path` is unchanged. The file holds an activation's name and trained parameters, never its
        code, so call `gatewise.register_activation` for a custom one before saving and before loading.

        Args:
            path: The output file, usually with the suffix ``.gw``.

        Raises:
            ModelFileError: If the file would not load.
        """
        state = self.fitted_state()
        # A user's subclass is stored as the estimator that it extends, since loading imports no user code.
        base: Any = next(cls for cls in type(self).__mro__ if ESTIMATOR_MODULES.get(cls.__name__) == cls.__module__)
        write_model_file(path, base.__name__, self.module_, state, base.from_fitted_state)

    def export_onnx(self, path: StrPath, stateful: bool = False) -> dict[str, Any]:
        """Write a self-contained ONNX file that takes raw values, after verifying it with ONNX Runtime.

        The graph has opset 18 and IR version 8. It is traced from `module_`, so it supports every cell, and any
        activation made of torch functions that ONNX has, registered or not. The verification uses three input sizes,
        with missing values.

        The input `x` has the layout of the training data, and is float32, or float64 where float32 would lose a
        channel's signal. The same applies to a regressor's output and its targets. The output is `probabilities` or
        `values`, shaped as by `predict_proba` or `predict`. A forecaster reads the last `window_` steps, and returns
        `(samples, horizon, targets)` without intervals.

        The `samples` and `time` axes take any size from 1, except that `pooling="flatten"` requires the training
        length. Padding would count as missing steps, so run unequal lengths in separate calls. The graph has no range
        check. With a feature extractor it loops over the samples to bound its memory, and is slower than `predict`.

        Each metadata value is JSON, and null where it does not apply: `classes` and `targets` name the output's last
        axis, `channels` names the input's channels, `window` is the training length in steps, `rate` is the sampling
        rate in Hz, and `missing_value` is the marker of a missing reading in the training file.

        Args:
            path: The output file.
            stateful: Whether the graph has the required input `state` and the output `next_state`, both of shape
                `(samples, size)`. Requires a causal model. Chunks may have any length, and the prediction covers every
                step since the state was zero, so zero it at the start of each gesture or window.

        Returns:
            The shapes of the `inputs` and `outputs` by name, and the `largest_difference` found in the verification.

        Raises:
            ExportError: If the model cannot be exported.
            MissingDependencyError: If the ``onnx`` extra is not installed.
        """
        return export_onnx(self.to_fitted_model(), path, stateful)

    def stream(self, window: int | None = None) -> Stream:
        """Create a stream that predicts from a sliding window of live data.

        The model need not be causal. An `ImageClassifier` has no stream.

        Args:
            window: The window length in steps. None is the training length.

        Returns:
            An empty stream.
        """
        return Stream(self, window)

    def fitted_state(self) -> tuple[dict[str, Any], dict[str, Tensor]]:
        """Serialize the fitted model.

        Returns:
            A JSON-compatible description, and the tensors by key, on the CPU.
        """
        check_is_fitted(self)
        description = {
            "parameters": {name: serialize_parameter(value) for name, value in self.get_params(deep=False).items()},
            "network": serialize_spec(self.module_.spec),
            "history": self.history_,
            "schema": self.schema_.to_json(),
            **self._serialize_state(),
        }
        return to_json_types(description), serialize_tensors(self.module_, self._tensor_keys)

    @classmethod
    def from_fitted_state(cls, description: dict[str, Any], tensors: dict[str, Tensor]) -> Self:
        """Invert `fitted_state`.

        Args:
            description: The JSON-compatible description.
            tensors: The tensors by key. They are not copied.

        Returns:
            A fitted estimator.
        """
        model = cls(**{name: deserialize_parameter(value) for name, value in description["parameters"].items()})
        model.history_, model.schema_ = list(description["history"]), Schema.from_json(description["schema"])
        # The meta device allocates nothing, so a false size in the description cannot exhaust memory.
        with torch.device("meta"):
            model._restore_state(description, deserialize_spec(description["network"]))
        load_tensors(model.module_, tensors, cls._tensor_keys)
        model.module_.eval()
        return model

    def validate_parameters(self) -> None:
        """Raise `ParameterError` or `ParameterTypeError` for an invalid constructor argument."""
        self._make_trainer()
        check_choice("check_range", self.check_range, True, False)

    def to_fitted_model(self) -> FittedModel:
        """Return the fitted network with the metadata that streaming and export need."""
        raise NotImplementedError

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "module_")

    def _make_trainer(self) -> Trainer:
        config = TrainingConfig(
            epochs=1 if self.epochs == "auto" else self.epochs,
            batch_size=self.batch_size,
            learning_rate=self.learning_rate,
            weight_decay=self.weight_decay,
            optimizer=self.optimizer,
            momentum=self.momentum,
            schedule=self.schedule,
            max_gradient_norm=self.max_gradient_norm,
            patience=self.patience,
        )
        return Trainer(config, self.epochs == "auto", find_device(self.device), self.verbose, self.random_state)

    def _serialize_state(self) -> dict[str, Any]:
        """Return the keys that this estimator adds to the description."""
        raise NotImplementedError

    def _restore_state(self, description: dict[str, Any], spec: NetworkSpec) -> None:
        """Invert `_serialize_state`, and set `module_` to a module with all the stored tensors, uninitialized."""
        raise NotImplementedError
