"""The sizes and options of each kind of network."""

from dataclasses import KW_ONLY, dataclass
from typing import Any, ClassVar, Literal

from gatewise._utils.validation import check_choice, check_count, check_probability
from gatewise.exceptions import ParameterError
from gatewise.kernels.ops.filters.tables import GROUP_SIZE

# These limits stop a corrupt model file from requesting billions of layers or points.
_MAX_LAYER_COUNT, _MAX_POINT_COUNT = 100, 4096


def broadcast_setting[T](value: T | tuple[T, ...], layer_count: int = 1) -> tuple[T, ...]:
    """Return `value` if it is a tuple of per-layer settings, and otherwise repeat it `layer_count` times."""
    return value if isinstance(value, tuple) else (value,) * layer_count


@dataclass(frozen=True, kw_only=True)
class FrontConfig:
    """The feature extractor before a classifier's recurrent layers, and its data augmentation.

    The extractor applies fixed random filters to a sample and pools their responses over segments of equal length.

    Attributes:
        segments: The number of segments in a sample. Each one is a step of the first recurrent layer.
        width: The number of features in a step.
        filters: The number of filters whose pooled responses are projected into each step. A multiple of 16.
        points: The number of local means of each channel that are projected into each step.
        readout_filters: The number of filters of the ridge readout, whose class scores are projected into every
            step. A multiple of 16, or 0 for no readout.
        readout_stride: Every readout filter gives one feature, its mean activation. One filter in `readout_stride`
            gives four more.
        sharp_readout: Whether half as many readout filters smooth their signal, and none responds to its mean level.
        find_dropouts: Whether error codes such as -9999, and isolated zeros in a smooth channel, count as missing.
            A fitted model lists them in `module_.front.lost`, and `module_.spec.indicator_channels` lists the channels
            whose missing positions are an input because they predict the class.
        dropout: The dropout probability of the filter responses.
        distortion: The strength of time warping, channel scaling and channel mixing in training, from 0 to 1.
        mixup: The maximum fraction of another sample that is mixed into each training sample. It applies to batches
            of equal lengths. The `loss` in `history_` is that of the distorted and mixed samples.

    Examples:
        >>> RecurrentConfig(front=FrontConfig(segments=32, mixup=0), pooling="mean_max").causal
        False
    """

    segments: int = 16
    width: int = 64
    filters: int = 512
    points: int = 4
    readout_filters: int = 2048
    readout_stride: int = 1
    sharp_readout: bool = False
    find_dropouts: bool = True
    dropout: float = 0.5
    distortion: float = 1.0
    mixup: float = 0.3

    def __post_init__(self) -> None:
        for name in ("segments", "width", "filters", "points", "readout_stride"):
            check_count(name, getattr(self, name))
        if self.readout_filters != 0:
            check_count("readout_filters", self.readout_filters)
        if self.filters % GROUP_SIZE or self.readout_filters % GROUP_SIZE:
            raise ParameterError(f"filters and readout_filters must be multiples of {GROUP_SIZE}")
        if self.segments * self.points > _MAX_POINT_COUNT:
            raise ParameterError(f"expected segments times points to be at most {_MAX_POINT_COUNT}")
        for name in ("dropout", "distortion", "mixup"):
            check_probability(name, getattr(self, name))
        for name in ("sharp_readout", "find_dropouts"):
            check_choice(name, getattr(self, name), True, False)


@dataclass(frozen=True)
class RecurrentConfig:
    """The layers of a recurrent network. A tuple sets one value per layer, and a scalar applies to every layer.

    An estimator's `causal=True` turns `bidirectional` off. It rejects `front`, a `stride` or `max_pool` above 1, and
    any `pooling` but "mean" and "last".

    Attributes:
        hidden_size: The hidden size of the recurrent layers.
        num_layers: The number of recurrent layers, if `hidden_size` is a scalar.
        bidirectional: Whether each recurrent layer also runs backward in time.
        dense_size: The size of the hidden dense layers.
        stride: The number of consecutive frames that are concatenated into one step of the first layer.
        front: The feature extractor that computes the first layer's steps, instead of `stride`. Classifiers only.
        pooling: The input of the dense layers: the mean over time, the mean and the maximum, the final state, or
            each step separately ("flatten").
        dropout: The dropout probability of each recurrent layer's output.
        recurrent_dropout: The dropout probability of the state in the recurrent products.
        batch_norm: Whether batch normalization follows each recurrent layer.
        max_pool: The window, in steps, of the max pooling that follows each recurrent layer.
        layer_norm: Whether layer normalization precedes the dense layers.
        dense_batch_norm: Whether batch normalization follows each hidden dense layer.
        dense_dropout: The dropout probability of each hidden dense layer's output.
        output_activation: The name of an activation to apply to the logits or the standardized targets.

    Examples:
        >>> RecurrentConfig((128, 64), dense_size=(64, 32), dropout=(0.2, 0), pooling="last").widths
        (128, 64)
    """

    kind: ClassVar[str] = "recurrent"

    hidden_size: int | tuple[int, ...] = 64
    num_layers: int = 1
    bidirectional: bool = True
    dense_size: int | tuple[int, ...] = 64
    stride: int = 1
    _: KW_ONLY
    front: FrontConfig | None = None
    pooling: Literal["mean", "mean_max", "last", "flatten"] = "mean"
    dropout: float | tuple[float, ...] = 0.0
    recurrent_dropout: float = 0.0
    batch_norm: bool = False
    max_pool: int = 1
    layer_norm: bool = True
    dense_batch_norm: bool | tuple[bool, ...] = False
    dense_dropout: float | tuple[float, ...] = 0.0
    output_activation: str | None = None

    def __post_init__(self) -> None:
        _convert_lists_to_tuples(self)
        for name in ("num_layers", "stride", "max_pool"):
            check_count(name, getattr(self, name))
        if self.num_layers > _MAX_LAYER_COUNT:
            raise ParameterError(f"expected num_layers to be at most {_MAX_LAYER_COUNT}, got {self.num_layers}")
        _check_stack(self, "hidden_size", self.widths, "dropout")
        _check_stack(self, "dense_size", broadcast_setting(self.dense_size), "dense_dropout", "dense_batch_norm")
        if self.num_layers not in (1, len(self.widths)):
            raise ParameterError(f"num_layers is {self.num_layers}, but hidden_size lists {len(self.widths)} layers")
        check_probability("recurrent_dropout", self.recurrent_dropout)
        check_choice("pooling", self.pooling, "mean", "mean_max", "last", "flatten")
        if not isinstance(self.front, FrontConfig | None):
            raise ParameterError(f"front must be a FrontConfig or None, got {self.front!r}")
        if self.front and (self.stride > 1 or self.pooling == "flatten"):
            raise ParameterError("a config that sets front takes no stride, and no pooling='flatten'")

    @property
    def widths(self) -> tuple[int, ...]:
        """The hidden size of each recurrent layer."""
        return broadcast_setting(self.hidden_size, self.num_layers)

    @property
    def causal(self) -> bool:
        """Whether the network can process one step at a time, carrying a state between calls."""
        is_stepwise = self.stride == self.max_pool == 1 and self.front is None
        return is_stepwise and not self.bidirectional and self.pooling in ("mean", "last")

    @property
    def requires_class_labels(self) -> bool:
        """Whether the network is initialized from class labels, so that only a classifier can use it."""
        return self.front is not None


@dataclass(frozen=True)
class ImageConfig:
    """The layers of an image network. The defaults are the CCNN of the NIPUNA paper.

    Attributes:
        filters: The output channels of each convolution, which an activation and 2 x 2 max pooling follow. An empty
            tuple gives a dense network.
        dense_size: The size of the hidden dense layers.
        kernel_size: The height and width of each convolution kernel.
        dropout: The dropout probability of the first dense layer's input.
        dense_batch_norm: Whether batch normalization follows each hidden dense layer.
        dense_dropout: The dropout probability of each hidden dense layer's output.
        initialization: "he" for He-normal weights and zero biases, or "torch" for torch's defaults.
        scaling: "standard" scales each channel to mean 0 and variance 1, and "range" scales it to [-1, 1].

    Examples:
        >>> ImageConfig(filters=(), dense_size=(512, 256), dropout=0, dense_dropout=0).dense_size
        (512, 256)
    """

    kind: ClassVar[str] = "image"

    filters: tuple[int, ...] = (32, 64)
    dense_size: int | tuple[int, ...] = 128
    _: KW_ONLY
    kernel_size: int = 3
    dropout: float = 0.25
    dense_batch_norm: bool | tuple[bool, ...] = True
    dense_dropout: float | tuple[float, ...] = 0.5
    initialization: Literal["he", "torch"] = "he"
    scaling: Literal["standard", "range"] = "standard"

    def __post_init__(self) -> None:
        _convert_lists_to_tuples(self)
        if self.filters:
            _check_stack(self, "filters", self.filters)
        _check_stack(self, "dense_size", broadcast_setting(self.dense_size), "dense_dropout", "dense_batch_norm")
        check_count("kernel_size", self.kernel_size)
        check_probability("dropout", self.dropout)
        check_choice("initialization", self.initialization, "he", "torch")
        check_choice("scaling", self.scaling, "standard", "range")


NetworkConfig = RecurrentConfig | ImageConfig


def _convert_lists_to_tuples(config: NetworkConfig) -> None:
    for name, value in vars(config).items():
        if isinstance(value, list):
            object.__setattr__(config, name, tuple(value))


def _check_stack(config: NetworkConfig, name: str, sizes: tuple[Any, ...], *setting_names: str) -> None:
    """Check the layer `sizes` of the field `name`, and the per-layer fields `setting_names`."""
    if not 1 <= len(sizes) <= _MAX_LAYER_COUNT:
        raise ParameterError(f"expected {name} to list from 1 to {_MAX_LAYER_COUNT} layers, got {len(sizes)}")
    for size in sizes:
        check_count(name, size)
    for setting in setting_names:
        values = broadcast_setting(getattr(config, setting), len(sizes))
        if len(values) != len(sizes):
            raise ParameterError(f"expected {setting} to be one value, or one for each of the {len(sizes)} layers")
        for value in values if setting.endswith("dropout") else ():
            check_probability(setting, value)
