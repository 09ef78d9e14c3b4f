"""The interface of a network, and the dense layers that all networks share."""

import copy
from typing import Self

import torch
from torch import Tensor, nn

from gatewise.cells import Activation
from gatewise.networks.batching import Examples, Inputs, make_valid_mask
from gatewise.networks.config import NetworkConfig, broadcast_setting
from gatewise.networks.scaling import Standardize
from gatewise.networks.spec import NetworkSpec
from gatewise.nn.activations import make_activation


class Network(nn.Module):
    """Maps a batch of raw samples, and optionally their lengths, to logits or values of shape `(batch, output_size)`.

    A subclass takes a `NetworkSpec`, creates `dense` and `output`, and implements `encode_input` and `from_examples`.
    It may override `prepare_training_inputs` and `run_training_batch`.

    Attributes:
        spec: The architecture.
        scaling: The input scaling.
        dense: The hidden dense layers.
        output: The output layer.
        calibration: Maps raw logits to calibrated logits.
        target_scaling: Maps standardized outputs to the units of the targets.
        empty_scores: The scores of a sample whose values are all missing, shape `(output_size,)`. Set after training.
        min_step_count: The number of steps that a sample occupies inside the network, however short it is.
        has_fixed_length: Whether a sequence must have exactly `spec.input_shape[0]` steps.
        has_fitted_features: Whether `from_examples` fits discriminative features, and training augments the data.
            Estimators choose the number of updates accordingly.
        exports_per_sample: Whether an exported graph must process one sample at a time to bound its memory.
    """

    dense: nn.Sequential
    output: nn.Sequential
    empty_scores: Tensor | None
    min_step_count = 1
    has_fixed_length = has_fitted_features = exports_per_sample = False

    def __init__(self, spec: NetworkSpec) -> None:
        super().__init__()
        self.spec = spec
        self.scaling = Standardize(spec.channel_count)
        self.calibration: nn.Module = nn.Identity()
        self.target_scaling: nn.Module = nn.Identity()
        self.register_buffer("empty_scores", None)

    @classmethod
    def from_spec(cls, spec: NetworkSpec) -> Self:
        """Implement `build_network`."""
        network = cls(spec).float()
        network.scaling.mean = network.scaling.mean.to(getattr(torch, spec.input_dtype))
        return network

    @classmethod
    def from_examples(
        cls, spec: NetworkSpec, examples: Examples, missing_value: float | None, resolve_inputs: bool
    ) -> Self:
        """Implement `build_initialized_network`. `spec.input_dtype` is already resolved."""
        raise NotImplementedError

    def prepare_training_inputs(self, inputs: Inputs) -> Inputs:
        """Preprocess the training samples once. `run_training_batch` receives batches of the result."""
        return inputs

    def run_training_batch(
        self, x: Tensor, lengths: Tensor | None, targets: Tensor, weights: Tensor | None
    ) -> tuple[Tensor, Tensor, Tensor | None]:
        """Run the forward pass of a training step.

        Args:
            x: A batch of the prepared inputs.
            lengths: The length of each sample, shape `(batch,)`, or None if there is no padding.
            targets: The target of each sample.
            weights: The weight of each sample, shape `(batch,)`, or None.

        Returns:
            The outputs, and the targets and weights for the loss, which data augmentation may have changed.
        """
        return self(x, lengths), targets, weights

    def encode_input(self, x: Tensor, lengths: Tensor | None = None) -> Tensor:
        """Compute the input of the dense layers from the raw batch `x`."""
        raise NotImplementedError

    def compute_features(self, x: Tensor, lengths: Tensor | None = None) -> Tensor:
        """Compute the output of the last hidden dense layer from the raw batch `x`. Returns `(batch, features)`."""
        x = self.encode_input(x, lengths)
        features: Tensor = self.dense(x.flatten(0, 1)).view(x.shape[0], -1) if x.dim() == 3 else self.dense(x)
        return features

    def compute_scores(self, x: Tensor, lengths: Tensor | None = None) -> Tensor:
        """Compute the outputs before `target_scaling` from the raw batch `x`. Returns `(batch, output_size)`."""
        scores: Tensor = self.calibration(self.output(self.compute_features(x, lengths)))
        if self.empty_scores is None:
            return scores
        return torch.where(self.count_observed(x, lengths)[:, None] > 0, scores, self.empty_scores)

    def find_missing(self, x: Tensor) -> Tensor:
        """Return the mask of the raw values in `x`, shape `(..., channels)`, that the network treats as missing."""
        return self.scaling.find_missing(x)

    def count_observed(self, x: Tensor, lengths: Tensor | None = None) -> Tensor:
        """Count the values of each sample in `x` that are neither missing nor padding. Returns shape `(batch,)`."""
        counts = (~self.find_missing(x)).flatten(2).sum(dim=2)
        return (counts if lengths is None else counts * make_valid_mask(x, lengths)).sum(dim=1)

    def forward(self, x: Tensor, lengths: Tensor | None = None) -> Tensor:
        outputs: Tensor = self.target_scaling(self.compute_scores(x, lengths))
        return outputs


class LastAxisBatchNorm(nn.BatchNorm1d):
    """Batch normalization over the last axis. A single row has no variance, so it uses the running statistics."""

    def forward(self, input: Tensor) -> Tensor:
        rows = input.reshape(-1, self.num_features)
        if self.training and len(rows) == 1:
            rows = nn.functional.batch_norm(rows, self.running_mean, self.running_var, self.weight, self.bias)
        else:
            rows = super().forward(rows)
        return rows.view(input.shape)


def copy_activation(activation: str | Activation) -> nn.Module:
    """Create a module for `activation` that training can update without changing the caller's module."""
    return make_activation(copy.deepcopy(activation))


def make_dense_layers(input_size: int, config: NetworkConfig, activation: str | Activation) -> list[nn.Module]:
    """Create each hidden linear layer of `config`, followed by `activation`, batch normalization and dropout."""
    sizes = broadcast_setting(config.dense_size)
    norms = broadcast_setting(config.dense_batch_norm, len(sizes))
    layers: list[nn.Module] = []
    for size, has_norm, dropout in zip(sizes, norms, broadcast_setting(config.dense_dropout, len(sizes)), strict=True):
        layers += [nn.Linear(input_size, size), copy_activation(activation)]
        layers += [LastAxisBatchNorm(size)] if has_norm else []
        layers += [nn.Dropout(dropout)] if dropout else []
        input_size = size
    return layers
