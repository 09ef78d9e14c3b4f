"""The complete description of a network, with no value left to the data or to a default."""

import math
from dataclasses import dataclass, field
from typing import Literal, get_args

from gatewise._utils.validation import check_choice, check_count
from gatewise.cells import Reset, Update
from gatewise.exceptions import ParameterError, SizeLimitError
from gatewise.networks.activations import Activations
from gatewise.networks.config import NetworkConfig, RecurrentConfig

CellName = Literal["gru", "mopgru", "lstm"]

# Bounds the memory that a corrupt model file can make a stream or an export allocate.
_MAX_SAMPLE_SIZE = 2**28
# The largest `max_pool` that may exceed the typical length. An exported graph pads its input to `max_pool` steps.
_MAX_POOL_SIZE = 2**16


@dataclass(frozen=True)
class NetworkSpec:
    """A resolved architecture, from which `build_network` creates the network.

    Attributes:
        config: The layer sizes and options.
        input_shape: The shape of a typical sample: `(time, channels)` or `(height, width[, channels])`.
        output_size: The number of classes or targets.
        activations: The gate, candidate and dense activations.
        cell: The type of the recurrent layers.
        reset: The `reset` argument of `gatewise.nn.GRU`.
        update: The `update` argument of `gatewise.nn.GRU`.
        input_dtype: The dtype in which the input is centered. All later layers are float32.
        indicator_channels: The channels whose missing-value masks are appended to the input.
    """

    config: NetworkConfig
    input_shape: tuple[int, ...]
    output_size: int
    activations: Activations = field(default_factory=Activations)
    cell: CellName = "gru"
    reset: Reset = "before"
    update: Update = "write"
    input_dtype: Literal["float32", "float64"] = "float32"
    indicator_channels: tuple[int, ...] = ()

    def __post_init__(self) -> None:
        shape = self.input_shape
        check_choice("cell", self.cell, *get_args(CellName))
        check_choice("reset", self.reset, "after", "before")
        check_choice("update", self.update, "keep", "write")
        for size in (*shape, self.output_size):
            check_count("each size", size)
        if math.prod(shape) > _MAX_SAMPLE_SIZE:
            raise SizeLimitError(f"a sample may have at most {_MAX_SAMPLE_SIZE:,} values, got shape {shape}")
        if isinstance(self.config, RecurrentConfig) and self.config.max_pool > max(shape[0], _MAX_POOL_SIZE):
            raise ParameterError(f"max_pool is {self.config.max_pool}, far more than a sample's {shape[0]} steps")
        check_choice("input_dtype", self.input_dtype, "float32", "float64")
        if not all(type(channel) is int and 0 <= channel < shape[-1] for channel in self.indicator_channels):
            raise ParameterError(f"indicator_channels must be from 0 to {shape[-1] - 1}, got {self.indicator_channels}")

    @property
    def channel_count(self) -> int:
        """The number of input channels. An image without a channel axis has one."""
        return self.input_shape[1] if isinstance(self.config, RecurrentConfig) else (*self.input_shape, 1)[2]
