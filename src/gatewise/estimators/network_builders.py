"""Resolving an estimator's architecture parameters to a `NetworkSpec`, and building the initial network."""

from dataclasses import dataclass, replace
from typing import Any, Protocol, Self, cast

import numpy as np

from gatewise._utils.formatting import format_parameter
from gatewise._utils.validation import check_choice
from gatewise.cells import Activation, Reset, Update
from gatewise.data import Dataset, Sequences
from gatewise.estimators.defaults import (
    IMAGE_CONFIGS,
    PLAIN_CONFIG,
    make_default_classifier_config,
    make_default_image_config,
    make_default_recurrent_config,
)
from gatewise.exceptions import ParameterError
from gatewise.networks import (
    Activations,
    CellName,
    ImageConfig,
    Network,
    NetworkSpec,
    RecurrentConfig,
    build_initialized_network,
)
from gatewise.nn import make_activation
from gatewise.training import Examples


class NetworkBuilder(Protocol):
    """The part of an estimator that determines the architecture and the initial weights.

    Its constructor raises `ParameterError` for an invalid field.
    """

    def build_network(
        self, data: Dataset, examples: Examples, output_count: int, like: NetworkSpec | None = None
    ) -> Network:
        """Build a network to train on `examples`, the encoded `data`, with the spec `like` if that is given."""


@dataclass(frozen=True)
class RecurrentNetworkBuilder:
    """Builds recurrent networks. `allows_feature_extractor` requires class labels, on which an extractor is fitted."""

    network: str | RecurrentConfig
    activations: Activations
    cell: CellName
    reset: Reset
    update: Update
    causal: bool
    allows_feature_extractor: bool

    @classmethod
    def from_estimator(cls, estimator: Any, causal: bool = False, allows_feature_extractor: bool = False) -> Self:
        """Read the architecture parameters that `SequenceClassifier` documents from `estimator`."""
        candidate = "elu" if estimator.candidate is None and estimator.cell == "mopgru" else estimator.candidate
        activations = resolve_activations(estimator.activation, estimator.dense_activation, estimator.gate, candidate)
        cell = (estimator.cell, estimator.reset, estimator.update)
        return cls(estimator.network, activations, *cell, causal, allows_feature_extractor)

    def __post_init__(self) -> None:
        check_choice("causal", self.causal, True, False)
        self.make_spec((1, 1), 1)

    def make_spec(self, input_shape: tuple[int, int], output_count: int, sample_count: int = 1) -> NetworkSpec:
        """Resolve `network` for samples of the typical `(steps, channels)` shape `input_shape`."""
        if isinstance(self.network, RecurrentConfig):
            config = replace(self.network, bidirectional=False) if self.causal else self.network
        elif self.network == "plain":
            config = PLAIN_CONFIG
        elif self.network != "auto":
            raise ParameterError(
                f"{format_parameter('network')} must be 'auto' or 'plain', or a gatewise.networks.RecurrentConfig, "
                f"got {self.network!r}"
            )
        elif self.allows_feature_extractor and not self.causal:
            config = make_default_classifier_config(sample_count, *input_shape)
        else:
            config = make_default_recurrent_config(input_shape[0], self.causal)
        if self.causal and not config.causal:
            raise ParameterError(
                "causal=True needs a network with front=None, stride=1, max_pool=1 and pooling 'last' or 'mean'"
            )
        if config.requires_class_labels and not self.allows_feature_extractor:
            raise ParameterError("only SequenceClassifier accepts a network with a feature extractor; set front=None")
        return NetworkSpec(config, input_shape, output_count, self.activations, self.cell, self.reset, self.update)

    def build_network(
        self, data: Dataset, examples: Examples, output_count: int, like: NetworkSpec | None = None
    ) -> Network:
        inputs, missing_value = cast(Sequences, examples.inputs), data.options.missing_value
        spec = like or self.make_spec((int(np.median(inputs.lengths)), inputs.channel_count), output_count, len(inputs))
        return build_initialized_network(spec, examples, missing_value=missing_value, resolve_inputs=like is None)


@dataclass(frozen=True)
class ImageNetworkBuilder:
    """Builds convolutional and dense networks."""

    network: str | ImageConfig
    activations: Activations

    def __post_init__(self) -> None:
        if not isinstance(self.network, ImageConfig) and self.network not in ("auto", *IMAGE_CONFIGS):
            raise ParameterError(
                f"{format_parameter('network')} must be 'auto', 'ccnn', 'dense' or a gatewise.networks.ImageConfig, "
                f"got {self.network!r}"
            )

    def build_network(
        self, data: Dataset, examples: Examples, output_count: int, like: NetworkSpec | None = None
    ) -> Network:
        config, shape = self.network, data.X.shape[1:]
        if isinstance(config, str):
            config = make_default_image_config(*shape[:2]) if config == "auto" else IMAGE_CONFIGS[config]
        return build_initialized_network(like or NetworkSpec(config, shape, output_count, self.activations), examples)


def resolve_activations(
    preset: str,
    dense: str | Activation | None,
    gate: str | Activation | None = None,
    candidate: str | Activation | None = None,
) -> Activations:
    """Look up `preset`, and apply each override that is not None."""
    activations = Activations.from_preset(preset)
    for name, override in (("gate", gate), ("candidate", candidate), ("dense", dense)):
        if override is not None:
            make_activation(override)  # Raises for an unknown name.
            activations = replace(activations, **{name: override})
    return activations
