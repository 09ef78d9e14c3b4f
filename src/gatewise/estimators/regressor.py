"""The `SequenceRegressor` estimator."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from numpy.typing import ArrayLike, NDArray
from sklearn.base import MultiOutputMixin, RegressorMixin

from gatewise.estimators.input_adapters import convert_array
from gatewise.estimators.sequence import SequenceEstimator
from gatewise.estimators.target_encoders import RegressionEncoder, SampleWeights
from gatewise.exceptions import DataError
from gatewise.networks import Network, NetworkSpec, Rescale


@dataclass(eq=False, repr=False, kw_only=True)
class SequenceRegressor(MultiOutputMixin, RegressorMixin, SequenceEstimator):  # type: ignore[misc]  # Untyped mixins.
    """Predicts one or more numeric targets for each sequence, in their original units.

    `X` is a `(samples, time, channels)` or `(samples, time)` array, a list of `(time, channels)` or `(time,)` arrays of
    any lengths, a list of DataFrames, whose channels are matched by name, or the result of `gatewise.read`. After a fit
    on a `(samples, time)` table, other tables need the same columns: pass another length as a list, or as `(samples,
    time, 1)`.

    Pass unscaled and unpadded values. NaN, a masked value and an error code such as -9999 are missing, but still count
    as steps. Infinity raises `DataError`. Each channel is standardized, ignoring a few outliers, and stays in float64
    until then if float32 would round it by over about 1% of a typical step. A constant or empty channel is ignored, but
    one channel must vary.

    `y` has shape `(samples,)` or `(samples, targets)`. A constant target is predicted exactly. A sample without any
    value is predicted as the mean target, unless the training data had such samples.

    Args:
        activation: A preset (`"sst"`, `"standard"`, `"sst_gates"`, `"sst_head"` or `"shifted"`), or the name of an
            activation for the dense layers, with sigmoid gates.
        gate: A name, function or module that overrides the preset's gate activation. A module is copied.
        candidate: The same for the candidate activation, which is otherwise tanh, or ELU in a MOPGRU.
        dense_activation: The same for the activation of the hidden dense layers.
        cell: `"gru"`, `"mopgru"` or `"lstm"`.
        reset: Where a GRU applies its reset gate, as in `gatewise.nn.GRU`. No preset changes it. Torch uses `"after"`.
        update: The meaning of a GRU's update gate, as in `gatewise.nn.GRU`. No preset changes it. Torch uses `"keep"`.
        network: `"auto"` stacks `max(1, window_ // 32)` frames into each step, followed by a bidirectional layer of 64
            units, the mean over time, layer normalization and a dense layer of 64. It may change between releases.
            `"plain"` is two forward layers of 64 units, their last output and a dense layer of 64, and is causal. Or a
            `gatewise.networks.RecurrentConfig` without `front`.
        causal: Whether each step depends only on earlier steps, which allows a stateful export. `network="auto"` is
            then one forward layer of 64 units, its last output, layer normalization and a dense layer of 64. A config
            loses `bidirectional`, and must have no `front`, `stride` or `max_pool`, and a `pooling` of `"last"` or
            `"mean"`.
        channels_first: Whether arrays are `(samples, channels, time)`, as in aeon and tsai. Streams and ONNX graphs use
            the same layout. None assumes not, and raises if the axes appear swapped. False skips that check.
        epochs: The number of passes over the data. `"auto"` gives about 2,000 updates, in 5 to 100 epochs.
        batch_size: The maximum number of samples in one update. The batches of an epoch have nearly equal sizes.
        optimizer: `"adam"` or `"sgd"`.
        momentum: Adam's first beta, or SGD's momentum.
        learning_rate: The peak learning rate.
        schedule: `"cosine"` warms up for a tenth of the updates and then decays. Or `"constant"`.
        weight_decay: The decoupled weight decay, as in AdamW, for both optimizers.
        max_gradient_norm: The norm to which gradients are clipped. None disables clipping.
        early_stopping: `"auto"` stops early if `fit` receives `X_val`. True also does so without `X_val`, by holding
            out whole groups, or else the latest samples, with no duplicate or overlapping window on both sides. False
            never stops early, but still records the validation metrics.
        validation_fraction: The fraction of the data that `early_stopping=True` holds out.
        patience: The number of epochs without improvement after which training stops and restores the best weights.
        check_range: Whether prediction raises `DataError`, with a channel and both ranges, for input far outside the
            training range. A smaller change of units is not detected, such as a tenfold smaller signal without an
            offset, for a model that was also trained on samples at rest.
        device: The training device, such as `"cuda"`. The fitted model is on the CPU, and predicts there.
        verbose: Whether to show a progress bar on standard error.
        random_state: A seed. It reproduces a fit exactly on the same machine with the same number of threads, and gives
            every activation the same initial weights, batches and dropout masks.

    Attributes:
        history_: A dict for each epoch, with `epoch` and `loss`, the squared error of the standardized targets. With
            validation it also has `val_loss`, and `val_rmse` in the units of the targets.
        module_: The trained torch module. `module_(x, lengths=None)` maps a raw `(batch, time, channels)` tensor to
            `(batch, targets)` predictions in their original units.
        n_outputs_: The number of targets.
        target_mean_: The training mean of each target.
        schema_: The channels, sampling rate and reading options of the training data.
        n_channels_in_: The number of channels.
        window_: The median length of the training samples.
        n_features_in_: The number of columns, after a fit on a `(samples, time)` table.
        feature_names_in_: Their names, if that table had string column names.

    Examples:
        >>> slopes = np.linspace(-1, 1, 20)
        >>> model = SequenceRegressor(random_state=0).fit(slopes[:, None] * np.arange(5), 100 + 10 * slopes)
        >>> model.predict([[0, 0.5, 1, 1.5, 2]]).round()
        array([105.])
    """

    def predict(self, X: Any) -> NDArray[np.float64]:
        """Predict the targets. Apart from float32 rounding, they do not depend on the other samples.

        Args:
            X: The samples.

        Returns:
            Shape `(samples,)` or `(samples, targets)`, like the training `y`.
        """
        # Rescaled in float64, since a target's offset may be far larger than its variation.
        scores, scaling = self._run_network(X, "compute_scores").double(), self.module_.target_scaling
        values: NDArray[np.float64] = scaling(scores.to(scaling.mean.device)).cpu().numpy()
        return values[:, 0] if self.is_flat_ else values

    def score(self, X: Any, y: ArrayLike | None = None, sample_weight: ArrayLike | None = None) -> float:
        """Compute the coefficient of determination.

        Args:
            X: The samples.
            y: Their targets. Defaults to `X.y` for a `Dataset`.
            sample_weight: Shape `(samples,)`.

        Returns:
            R squared, averaged over the targets.
        """
        from sklearn.metrics import r2_score  # It imports much of SciPy, which prediction does not need.

        predicted = self.predict(X)
        return float(r2_score(self._resolve_targets(X, y, len(predicted)), predicted, sample_weight=sample_weight))

    @property
    def n_outputs_(self) -> int:
        """The number of targets."""
        return len(self.target_mean_)

    @property
    def target_mean_(self) -> NDArray[np.float64]:
        """The training mean of each target, shape `(targets,)`."""
        return np.array(self.module_.target_scaling.mean.tolist())

    def validate_targets(self, y: Any, sample_count: int, name: str = "y") -> NDArray[Any]:
        targets = convert_array(y, dtype=np.float64, ensure_2d=False, input_name=name)
        if len(targets) != sample_count:
            raise DataError(
                f"{name} must have a row for each of the {sample_count} samples of X, got shape {targets.shape}"
            )
        return targets

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        # The check requires an R squared of 0.5 on ten independent columns. As time steps, the defaults reach 0.42.
        tags.regressor_tags.poor_score = True
        return tags

    def _fit_target_encoder(self, all_y: NDArray[Any], y: NDArray[Any], weights: SampleWeights) -> RegressionEncoder:
        return RegressionEncoder.fit(y, weights)

    def _store_target_encoder(self, encoder: RegressionEncoder, network: Network) -> None:
        network.target_scaling, self.is_flat_ = Rescale(encoder.mean, encoder.scale).eval(), encoder.is_flat

    def _serialize_state(self) -> dict[str, Any]:
        return super()._serialize_state() | {"is_flat": self.is_flat_}

    def _restore_state(self, description: dict[str, Any], spec: NetworkSpec) -> None:
        super()._restore_state(description, spec)
        self.module_.target_scaling = Rescale(torch.empty(spec.output_size), torch.empty(spec.output_size))
        self.is_flat_ = bool(description["is_flat"])
