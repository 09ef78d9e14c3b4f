"""A recurrent network that maps each sequence to one output vector."""

import copy
import math
from dataclasses import replace
from typing import Any, Self, cast

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from gatewise._utils.formatting import format_option
from gatewise.data import Sequences
from gatewise.exceptions import ConstantInputError, DataError, ParameterError
from gatewise.networks.base import LastAxisBatchNorm, Network, make_dense_layers
from gatewise.networks.batching import Examples, make_valid_mask, to_tensor
from gatewise.networks.config import RecurrentConfig, broadcast_setting
from gatewise.networks.missing_values import find_error_codes
from gatewise.networks.spec import NetworkSpec
from gatewise.nn import GRU, LSTM, MOPGRU, make_activation

LAYER_TYPES: dict[str, type[nn.Module]] = {"gru": GRU, "mopgru": MOPGRU, "lstm": LSTM}
"""The layer class for each value of `NetworkSpec.cell`."""

# Spikes in more than this fraction of the samples may distinguish a class, so the scaling includes them.
_MAX_OUTLIER_FRACTION = 0.03


class RecurrentNetwork(Network):
    """Scaling, recurrent layers, pooling over time, dense layers and a linear output.

    The input is raw, of shape `(batch, time, channels)`. Steps past a sample's length are ignored. Keep `lengths` on
    the CPU, as for torch's packed sequences.

    Attributes:
        error_codes: The value that marks a missing reading in each channel, or NaN, shape `(channels,)`. None if no
            channel has one.
    """

    error_codes: Tensor | None

    def __init__(self, spec: NetworkSpec) -> None:
        super().__init__(spec)
        self.config = config = cast(RecurrentConfig, spec.config)
        self.has_fixed_length = config.pooling == "flatten"
        self.recurrent, self.output_blocks = nn.ModuleList(), nn.ModuleList()
        self.register_buffer("error_codes", None)
        size, step_count = self._build_input_stage(), math.ceil(spec.input_shape[0] / config.stride)
        for width, dropout in zip(config.widths, broadcast_setting(config.dropout, len(config.widths)), strict=True):
            self.recurrent.append(self._make_recurrent_layer(size, width))
            size, step_count = width * (2 if config.bidirectional else 1), math.ceil(step_count / config.max_pool)
            self.output_blocks.append(RecurrentOutputBlock(size, config.batch_norm, config.max_pool, dropout))
        size *= 2 if config.pooling == "mean_max" else 1
        # An untrained GRU has small outputs, and the squared tanh has a vanishing gradient near 0.
        norm = [nn.LayerNorm(size)] if config.layer_norm else []
        self.dense = nn.Sequential(*norm, *make_dense_layers(size, config, spec.activations.dense))
        size = broadcast_setting(config.dense_size)[-1] * (step_count if self.has_fixed_length else 1)
        activation = [make_activation(config.output_activation)] if config.output_activation else []
        self.output = nn.Sequential(nn.Linear(size, spec.output_size), *activation)

    @classmethod
    def from_examples(
        cls, spec: NetworkSpec, examples: Examples, missing_value: float | None, resolve_inputs: bool
    ) -> Self:
        samples = cast(Sequences, examples.inputs)
        if resolve_inputs:
            codes = find_error_codes(samples.frames.astype(np.float32, copy=False))
            spec = replace(spec, indicator_channels=tuple(np.flatnonzero(~np.isnan(codes)).tolist()))
        network = cls.from_spec(spec)
        network._fit_scaling(samples, missing_value)
        return network

    def encode_input(self, x: Tensor, lengths: Tensor | None = None) -> Tensor:
        """Compute the last recurrent layer's output for the raw batch `x`, pooled over time."""
        if self.has_fixed_length and (lengths is not None or x.shape[1] != self.spec.input_shape[0]):
            raise DataError(f"with pooling='flatten', every sample must have {self.spec.input_shape[0]} steps")
        return self._encode_steps(*self._compute_steps(x, lengths))

    def find_missing(self, x: Tensor) -> Tensor:
        is_missing, codes = super().find_missing(x), self.error_codes
        return is_missing if codes is None else is_missing | (x.to(codes.dtype) == codes)

    @property
    def causal(self) -> bool:
        """Whether the network supports `advance_state`."""
        return self.config.causal

    @property
    def state_size(self) -> int:
        """The size of one sample's state in `advance_state`."""
        return sum(self._get_state_sizes())

    def advance_state(self, x: Tensor, state: Tensor) -> tuple[Tensor, Tensor]:
        """Process the next steps of a stream.

        Args:
            x: The raw new steps, shape `(batch, time, channels)`.
            state: The state after the previous call, or zeros, shape `(batch, state_size)`.

        Returns:
            The network's output for all steps so far, however they were chunked, and the new state.

        Raises:
            ParameterError: If the network is not causal.
        """
        if not self.causal:
            option = format_option("causal", True)
            raise ParameterError(f"only a causal network can carry a state; fit the model with {option}")
        previous, updated = iter(state.split(self._get_state_sizes(), dim=1)), []
        raw_input, x, is_lstm = x, self._scale_input(x), self.spec.cell == "lstm"
        for layer, block in zip(self.recurrent, self.output_blocks, strict=True):
            initial = tuple(next(previous)[None].contiguous() for _ in range(1 + is_lstm))
            x, final = layer(x, initial if is_lstm else initial[0], lengths=None)
            updated += [part[0] for part in (final if is_lstm else [final])]
            x, _ = block(x, None)
        pooled = x[:, -1]
        if self.config.pooling == "mean":
            updated += [next(previous) + x.sum(dim=1), next(previous) + x.shape[1]]
            pooled = updated[-2] / updated[-1]
        scores = self.calibration(self.output(self.dense(pooled)))
        if self.empty_scores is not None:
            updated.append((next(previous) + self.count_observed(raw_input)[:, None].to(state.dtype)).clamp(max=1))
            scores = torch.where(updated[-1] > 0, scores, self.empty_scores)
        return self.target_scaling(scores), torch.cat(updated, dim=1)

    def explain_backend(self, x: Tensor) -> str:
        """Return the back end that runs the first recurrent layer on the raw batch `x`, and the reason."""
        first_layer: Any = self.recurrent[0]
        return str(first_layer.explain_backend(self._compute_steps(x, None)[0]))

    def _build_input_stage(self) -> int:
        """Create the state that `_compute_steps` needs, and return the first recurrent layer's input size."""
        if self.spec.indicator_channels:
            self.error_codes = torch.full((self.spec.channel_count,), torch.nan)
        return (self.spec.channel_count + len(self.spec.indicator_channels)) * self.config.stride

    def _make_recurrent_layer(self, input_size: int, hidden_size: int) -> nn.Module:
        spec = self.spec
        gru_options = {"reset": spec.reset, "update": spec.update} if spec.cell == "gru" else {}
        # Activations are copied, so that training does not update the caller's modules.
        return LAYER_TYPES[spec.cell](
            input_size,
            hidden_size,
            batch_first=True,
            bidirectional=self.config.bidirectional,
            gate=copy.deepcopy(spec.activations.gate),
            candidate=copy.deepcopy(spec.activations.candidate),
            recurrent_dropout=self.config.recurrent_dropout,
            **gru_options,
        )

    def _fit_sentinels(self, frames: NDArray[Any]) -> NDArray[Any]:
        """Detect the values that mark missing readings, and return `frames` with NaN instead of them."""
        if self.error_codes is None:
            return frames
        self.error_codes.copy_(torch.from_numpy(find_error_codes(frames.astype(np.float32, copy=False))))
        return np.where(self.find_missing(to_tensor(frames)).numpy(), np.nan, frames)

    def _fit_scaling(self, samples: Sequences, missing_value: float | None) -> Sequences:
        """Fit the sentinels and the input scaling, and return `samples` with NaN instead of the sentinels."""
        frames = self._fit_sentinels(samples.frames)
        if not self.scaling.fit(frames, math.ceil(_MAX_OUTLIER_FRACTION * len(samples))).gain.any():
            raise ConstantInputError(
                f"every channel of X is constant or empty in its {len(samples)} sample(s), so there is nothing to learn"
            )
        self.scaling.missing_value = missing_value
        return Sequences(frames, samples.lengths)

    def _scale_input(self, x: Tensor) -> Tensor:
        """Standardize raw values. An error code becomes 0, and sets its indicator channel to 1."""
        scaled: Tensor = self.scaling(x)
        if self.error_codes is None:
            return scaled
        is_missing = self.find_missing(x)
        indicators = is_missing.to(scaled.dtype)[..., list(self.spec.indicator_channels)]
        return torch.cat([torch.where(is_missing, 0, scaled), indicators], dim=2)

    def _compute_steps(self, x: Tensor, lengths: Tensor | None) -> tuple[Tensor, Tensor | None]:
        """Compute the first recurrent layer's input, and the sample lengths in its steps."""
        x = self._scale_input(x)
        if self.config.stride == 1:
            return x, lengths
        x, lengths = _group_steps(x, lengths, self.config.stride, fill_value=0)
        return x.flatten(2), lengths

    def _encode_steps(self, x: Tensor, lengths: Tensor | None) -> Tensor:
        """Run the recurrent layers on the result of `_compute_steps`, and pool over time."""
        for layer, block in zip(self.recurrent, self.output_blocks, strict=True):
            x, lengths = block(layer(x, None, lengths=lengths)[0], lengths)
        if self.config.pooling == "flatten":
            return x
        lengths = None if lengths is None else lengths.to(x.device, non_blocking=True)
        if self.config.pooling != "last":
            # The padding is zero, so the sum covers the valid steps only.
            mean = x.mean(dim=1) if lengths is None else x.sum(dim=1) / lengths[:, None]
            if self.config.pooling == "mean":
                return mean
            return torch.cat([mean, _fill_padding(x, lengths, -math.inf).amax(dim=1)], dim=1)
        last = x[:, -1] if lengths is None else x[torch.arange(len(x), device=x.device), lengths - 1]
        # The backward direction ends at the first step.
        size = self.config.widths[-1]
        return torch.cat([last[:, :size], x[:, 0, size:]], dim=1) if self.config.bidirectional else last

    def _get_state_sizes(self) -> list[int]:
        """List the parts of the state: layer states, the sum and count for mean pooling, and an any-observed flag."""
        widths = self.config.widths
        sizes = [width for width in widths for _ in range(2 if self.spec.cell == "lstm" else 1)]
        sizes += [widths[-1], 1] if self.config.pooling == "mean" else []
        return sizes if self.empty_scores is None else [*sizes, 1]


class RecurrentOutputBlock(nn.Module):
    """Batch normalization, max pooling and dropout after a recurrent layer. The padding stays zero."""

    def __init__(self, size: int, batch_norm: bool, max_pool: int, dropout: float) -> None:
        super().__init__()
        self.norm = LastAxisBatchNorm(size) if batch_norm else None
        self.max_pool, self.dropout = max_pool, dropout

    def forward(self, x: Tensor, lengths: Tensor | None) -> tuple[Tensor, Tensor | None]:
        if self.norm is not None and lengths is not None:
            valid_mask = make_valid_mask(x, lengths)
            x = x.index_put((valid_mask,), self.norm(x[valid_mask]))
        elif self.norm is not None:
            x = self.norm(x)
        if self.max_pool > 1:
            # Any window longer than the sample gives the same single step. An exported graph has no static length.
            pool_size = self.max_pool if torch.compiler.is_compiling() else min(self.max_pool, x.shape[1])
            x, lengths = _group_steps(x, lengths, pool_size, fill_value=-math.inf)
            x = _fill_padding(x.amax(dim=2), lengths, 0)
        return nn.functional.dropout(x, self.dropout) if self.training and self.dropout else x, lengths

    def extra_repr(self) -> str:
        return f"max_pool={self.max_pool}, dropout={self.dropout}"


def _fill_padding(x: Tensor, lengths: Tensor | None, value: float) -> Tensor:
    return x if lengths is None else torch.where(make_valid_mask(x, lengths)[..., None], x, value)


def _group_steps(x: Tensor, lengths: Tensor | None, size: int, fill_value: float) -> tuple[Tensor, Tensor | None]:
    """Reshape `x` to `(batch, groups, size, features)`, and convert `lengths` to groups."""
    batch_size, step_count, feature_count = x.shape
    group_count = (step_count + size - 1) // size
    # A sample's last group may extend past its end, and must not depend on the padding there.
    x = _fill_padding(x, lengths, fill_value)
    x = nn.functional.pad(x, (0, 0, 0, group_count * size - step_count), value=fill_value)
    lengths = None if lengths is None else (lengths + size - 1) // size
    return x.reshape(batch_size, group_count, size, feature_count), lengths
