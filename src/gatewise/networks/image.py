"""A convolutional or dense network for images."""

import math
from typing import Self, cast

from torch import Tensor, nn

from gatewise.exceptions import ConstantInputError
from gatewise.networks.base import Network, copy_activation, make_dense_layers
from gatewise.networks.batching import Examples
from gatewise.networks.config import ImageConfig, broadcast_setting
from gatewise.networks.spec import NetworkSpec


class ImageNetwork(Network):
    """Scaling, optional convolutions, dense layers and a linear output, for `(batch, height, width[, channels])`."""

    def __init__(self, spec: NetworkSpec) -> None:
        super().__init__(spec)
        self.config = config = cast(ImageConfig, spec.config)
        (height, width), channel_count = spec.input_shape[:2], spec.channel_count
        activation, kernel_size = spec.activations.dense, config.kernel_size
        self.convolutions = nn.Sequential()
        for filter_count in config.filters:
            # An axis is padded only if it is no larger than the kernel.
            padding = (kernel_size // 2 * (height <= kernel_size), kernel_size // 2 * (width <= kernel_size))
            height, width = height + 2 * padding[0] - kernel_size + 1, width + 2 * padding[1] - kernel_size + 1
            pool_size = (min(height, 2), min(width, 2))
            convolution = nn.Conv2d(channel_count, filter_count, kernel_size, padding=padding)
            self.convolutions.extend([convolution, copy_activation(activation), nn.MaxPool2d(pool_size)])
            height, width, channel_count = height // pool_size[0], width // pool_size[1], filter_count
        hidden_layers = make_dense_layers(height * width * channel_count, config, activation)
        self.dense = nn.Sequential(nn.Dropout(config.dropout), *hidden_layers)
        self.output = nn.Sequential(nn.Linear(broadcast_setting(config.dense_size)[-1], spec.output_size))
        for layer in (*self.convolutions, *self.dense, *self.output) if config.initialization == "he" else ():
            # A network is built on the meta device before its weights are loaded.
            if isinstance(layer, nn.Conv2d | nn.Linear) and layer.bias is not None and not layer.weight.is_meta:
                nn.init.normal_(layer.weight, std=math.sqrt(2 / layer.weight[0].numel()))
                nn.init.zeros_(layer.bias)

    @classmethod
    def from_examples(
        cls, spec: NetworkSpec, examples: Examples, missing_value: float | None, resolve_inputs: bool
    ) -> Self:
        network = cls.from_spec(spec)
        fit_scaling = network.scaling.fit_range if network.config.scaling == "range" else network.scaling.fit
        if not fit_scaling(cast(Tensor, examples.inputs).reshape(-1, spec.channel_count).numpy()).gain.any():
            raise ConstantInputError("every channel of X is constant or empty, so there is nothing to learn from")
        return network

    def encode_input(self, x: Tensor, lengths: Tensor | None = None) -> Tensor:
        # The memory format stays channels-last, in which torch's convolutions and pooling are fastest.
        pixels = self.scaling(x if x.dim() == 4 else x[..., None]).permute(0, 3, 1, 2)
        feature_maps: Tensor = self.convolutions(pixels)
        return feature_maps.permute(0, 2, 3, 1).flatten(1)
