"""The `Schema` type: the properties of the training data that a model stores."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, Literal, Protocol, Self

from gatewise._utils.formatting import format_name_list, format_option
from gatewise.data.names import find_name_indices
from gatewise.data.options import ReadOptions
from gatewise.exceptions import DataError

DataKind = Literal["sequences", "images"]

RATE_TOLERANCE = 0.05
"""The relative difference up to which two sampling rates are equal. A phone's rate deviates by 1 to 2%."""


def is_same_rate(first: float, second: float) -> bool:
    """Return whether the sampling rates `first` and `second` differ by at most `RATE_TOLERANCE`."""
    return abs(first - second) <= RATE_TOLERANCE * min(first, second)


def make_index_names(channel_count: int) -> tuple[str, ...]:
    """Return "0", "1" and so on, the names of `channel_count` unnamed channels."""
    return tuple(map(str, range(channel_count)))


class _Alignable(Protocol):
    """The part of `Dataset` that `Schema.align` uses. `dataset` imports this module."""

    __dataclass_fields__: ClassVar[dict[str, Any]]

    @property
    def channels(self) -> tuple[str, ...]: ...

    @property
    def rate(self) -> float | None: ...

    @property
    def kind(self) -> DataKind: ...

    def with_channels(self, positions: Sequence[int]) -> Self: ...


@dataclass(frozen=True)
class Schema:
    """The channels, sampling rate and read options of a model's training data.

    `read(path, like=model.schema_)` reads another file in the same way.

    Attributes:
        channels: The channel names, or the channel indices as text.
        rate: The sampling rate in Hz, if known.
        window: The number of steps in a sample, if all samples have the same length.
        options: The options with which the data was read.
        kind: "sequences" or "images".
        image_shape: `(height, width, channel_count)`, for images.
        pixel_max: The maximum pixel value, which distinguishes images in [0, 1] from those in [0, 255].

    Examples:
        >>> Schema.from_json(Schema(("x", "y"), rate=50.0).to_json()).channels
        ('x', 'y')
    """

    channels: tuple[str, ...]
    rate: float | None = None
    window: int | None = None
    options: ReadOptions = field(default_factory=ReadOptions)
    kind: DataKind = "sequences"
    image_shape: tuple[int, ...] | None = None
    pixel_max: float | None = None

    @classmethod
    def unnamed(cls, channels: int, window: int | None = None) -> Self:
        """Create the schema of a plain array.

        Args:
            channels: The number of channels.
            window: The number of steps in a sample, if it is fixed.

        Returns:
            A schema whose channel names are indices.
        """
        return cls(make_index_names(channels), window=window)

    @property
    def named(self) -> bool:
        """Whether the channels have names and not only indices."""
        return self.channels != make_index_names(len(self.channels))

    def to_json(self) -> dict[str, Any]:
        """Return the JSON object that a model file stores."""
        return {
            "channels": list(self.channels),
            "rate": self.rate,
            "window": self.window,
            "options": self.options.to_json(),
            "kind": self.kind,
            "image_shape": None if self.image_shape is None else list(self.image_shape),
            "pixel_max": self.pixel_max,
        }

    @classmethod
    def from_json(cls, description: Any) -> Self:
        """Deserialize a schema.

        Args:
            description: The result of `to_json`.

        Returns:
            The schema.

        Raises:
            InputError: If `description` is malformed.
        """
        match description:
            case {
                "channels": [*channels],
                "rate": None | float() | int() as rate,
                "window": None | int() as window,
                "options": dict() as options,
                "kind": "sequences" | "images" as kind,
                "image_shape": None | [int(), int(), int()] as shape,
                "pixel_max": None | float() | int() as pixel_max,
            } if all(isinstance(name, str) for name in channels):
                read_options, image_shape = ReadOptions().updated(options), tuple(shape) if shape else None
                return cls(tuple(channels), rate, window, read_options, kind, image_shape, pixel_max)
        raise DataError("the schema of the model's data is malformed")

    def align[D: _Alignable](self, data: D) -> D:
        """Match the channels of `data` to this schema: by name if both have names, else by index.

        Args:
            data: A `Dataset`.

        Returns:
            The data with this schema's channels, in its order.

        Raises:
            DataError: If a channel is absent, or the kind or the sampling rate differs.
        """
        if data.kind != self.kind:
            raise DataError(f"the model takes {self.kind}, but the data holds {data.kind}")
        if self.rate and data.rate and not is_same_rate(self.rate, data.rate):
            raise DataError(
                f"the data is sampled at {data.rate:.4g} Hz, but the model was trained at {self.rate:.4g} Hz; "
                f"to resample it, set {format_option('rate')} to {self.rate:.4g}"
            )
        if self.kind == "images" or data.channels == self.channels:
            return data
        indices = find_name_indices(data.channels, self.channels)
        absent = [name for name, index in zip(self.channels, indices, strict=True) if index is None]
        if self.named and not absent:
            return data.with_channels([index for index in indices if index is not None])
        if self.named and Schema(data.channels).named:
            raise DataError(
                f"the model needs the channels {format_name_list(absent)}; "
                f"the data has {format_name_list(data.channels)}"
            )
        if len(data.channels) != len(self.channels):
            raise DataError(f"the data has {len(data.channels)} channels, but the model takes {len(self.channels)}")
        return replace(data, channels=self.channels)
