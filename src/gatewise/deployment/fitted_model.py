"""A trained network with the metadata that is needed to run it outside its estimator."""

from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any, Literal

import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from gatewise.data import Schema


@dataclass(frozen=True, eq=False)
class FittedModel:
    """A snapshot of a fitted estimator, which a later `fit` or `set_params` does not change.

    Attributes:
        task: What the network predicts.
        network: The module from raw values to logits or values. Besides `forward`, it has the members `spec`,
            `find_missing`, `has_fixed_length` and `exports_per_sample` of a `gatewise.networks.Network`.
        schema: The channels, sampling rate and reading options of the training data.
        window: The training length in steps. None for images.
        input_dtype: The narrowest dtype that preserves the signal of every training channel.
        input_center: A typical value of each channel, shape `(channels,)`.
        input_scale: A typical deviation of each channel, shape `(channels,)`.
        classes: The sorted labels of a classifier.
        target_names: The name or names of the targets, if known.
        is_flat: Whether predictions have no target axis.
        check_window: Raises `DataError` if raw `(time, channels)` values are far outside the training range.
    """

    task: Literal["classification", "regression", "forecasting"]
    network: Any
    schema: Schema
    _: KW_ONLY
    window: int | None
    input_dtype: torch.dtype
    input_center: Tensor
    input_scale: Tensor
    classes: NDArray[Any] | None = None
    target_names: Sequence[str | int] | str | int | None = None
    is_flat: bool = False
    check_window: Callable[[NDArray[Any]], None] | None = None

    @property
    def channels_first(self) -> bool:
        """Whether the input is `(samples, channels, time)`, as the training data was."""
        return bool(self.schema.options.channels_first) and self.task != "forecasting"

    @property
    def input_shape(self) -> list[int | str]:
        """The size of each input axis, or its name if it is dynamic."""
        if self.window is None:
            return ["samples", *self.network.spec.input_shape]
        axes: list[int | str] = [self.window if self.network.has_fixed_length else "time", len(self.schema.channels)]
        return ["samples", *(axes[::-1] if self.channels_first else axes)]


class InferenceModule(nn.Module):
    """Maps raw input of shape `model.input_shape` to probabilities or values. Streams run it and exporters trace it."""

    def __init__(self, model: FittedModel) -> None:
        super().__init__()
        self.network = model.network
        self.channels_first, self.is_flat = model.channels_first, model.is_flat
        self.is_classifier = model.task == "classification"
        self.eval()

    def forward(self, x: Tensor, state: Tensor | None = None) -> Any:
        """Return the predictions. With a causal network's `state`, return them for all steps so far, and the state."""
        x = x.mT if self.channels_first else x
        if state is None:
            return self._convert_outputs(self.network(x))
        outputs, state = self.network.advance_state(x, state)
        return self._convert_outputs(outputs), state

    def _convert_outputs(self, outputs: Tensor) -> Tensor:
        if self.is_classifier:
            return outputs.softmax(dim=1)
        return outputs[:, 0] if self.is_flat else outputs
