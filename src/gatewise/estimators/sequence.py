"""The base class of the sequence classifier and regressor."""

from dataclasses import dataclass, field
from typing import Any, Literal, cast

import numpy as np
import torch
from sklearn.base import is_classifier

from gatewise.cells import Activation, Reset, Update
from gatewise.data import Sequences
from gatewise.estimators.input_adapters import SequenceAdapter
from gatewise.estimators.network_builders import RecurrentNetworkBuilder
from gatewise.estimators.supervised import SupervisedEstimator
from gatewise.networks import CellName, RecurrentConfig


@dataclass(eq=False, repr=False, kw_only=True)
class SequenceEstimator(SupervisedEstimator):
    """A supervised estimator that runs a recurrent network on sequences."""

    activation: str = field(default="sst", kw_only=False)
    gate: str | Activation | None = None
    candidate: str | Activation | None = None
    cell: CellName = "gru"
    reset: Reset = "before"
    update: Update = "write"
    network: Literal["auto", "plain"] | RecurrentConfig = "auto"
    causal: bool = False
    channels_first: bool | None = None

    @property
    def window_(self) -> int:
        """The median length of the training samples."""
        return int(self.module_.spec.input_shape[0])

    def explain_backend(self, X: Any) -> str:
        """Report which back end runs the recurrent layers.

        Args:
            X: The samples. Only the first is used.

        Returns:
            The name of the back end, and the reason for the choice.
        """
        inputs = cast(Sequences, self._prepare_inputs(X))
        return str(self.module_.explain_backend(torch.from_numpy(inputs.to_padded(np.arange(1)))))

    def _make_input_adapter(self) -> SequenceAdapter:
        return SequenceAdapter(self.channels_first)

    def _make_network_builder(self) -> RecurrentNetworkBuilder:
        return RecurrentNetworkBuilder.from_estimator(self, self.causal, allows_feature_extractor=is_classifier(self))
