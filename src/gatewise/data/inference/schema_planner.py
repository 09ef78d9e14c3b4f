"""`SchemaPlanner`: what ``like=schema`` changes about reading, for every format."""

import math
from collections.abc import Mapping, Sequence, Set
from dataclasses import dataclass, replace
from typing import Any, Self, override

import numpy as np

from gatewise._utils.formatting import format_option
from gatewise.data.dataset import Dataset
from gatewise.data.inference.plan import ReadPlan
from gatewise.data.inference.planner import Planner, is_vector
from gatewise.data.options import ReadOptions
from gatewise.data.schema import Schema, is_same_rate
from gatewise.exceptions import DataError, ParameterError

_FILE_FORMAT_OPTIONS = ("separator", "decimal", "day_first", "time_format", "header", "sheet", "encoding")
# A pixel value above this indicates the range 0 to 255.
_MIN_BYTE_RANGE_PIXEL = 32


def create_planner(arguments: Mapping[str, Any], schema: Schema | None) -> Planner:
    """Create the planner for one call of `read`.

    Args:
        arguments: The read options that the caller passed.
        schema: The schema of the model to read for, or None to read training data.

    Returns:
        A `Planner`, or a `SchemaPlanner` whose options are those of `schema`, updated with `arguments`.

    Raises:
        ParameterError: An option is invalid, or both `label` and `target` are set.
    """
    options = (schema.options if schema else ReadOptions()).updated(arguments)
    if options.target and options.label and options.label.lower() != "none":
        raise ParameterError(
            f"set {format_option('label')} for classification or {format_option('target')} for regression, not both"
        )
    if schema is None:
        return Planner(options)
    if arguments.get("channels_first") is None:
        options = replace(options, channels_first=None)  # The stored axis order only breaks ties.
    if arguments.get("source_rate") is not None:
        options = replace(options, rate=options.rate or schema.rate)
    elif arguments.get("rate") is not None and options.rate:
        if schema.rate and not is_same_rate(options.rate, schema.rate):
            # The model accepts only its training rate, so this rate can only describe the file.
            options = replace(options, source_rate=options.rate, rate=schema.options.rate or schema.rate)
        else:
            options = replace(options, source_rate=None)
    return SchemaPlanner(options, schema, arguments)


@dataclass(frozen=True)
class SchemaPlanner(Planner):
    """Reads data for a fitted model: channels are matched by name, labels are optional, and the rate is checked.

    Attributes:
        schema: The schema of the training data.
        arguments: The options that the caller passed for this file.
    """

    schema: Schema
    arguments: Mapping[str, Any]
    is_strict = False
    preferred_split = "test"

    @override
    def plan_arrays(self, data: Dataset) -> ReadPlan:
        plan = super().plan_arrays(data)
        has_rate = data.rate or plan.source_rate or self.arguments.get("rate") or self.arguments.get("time")
        # The stored rate was a resampling target. It describes this file only if the file contains the model's windows.
        if not has_rate and (data.lengths != self.schema.window).any():
            self._reject_unknown_rate()
        return plan

    @override
    def finalize_dataset(self, data: Dataset) -> Dataset:
        data, notes = self._scale_pixels(data), []
        if self.schema.rate and not data.rate:
            notes.append(
                f"The data has no times to check against the model's {self.schema.rate:g} Hz. "
                f"If its rate differs, set {format_option('source_rate')}."
            )
        elif data.options.source_rate and not self.schema.rate:
            notes.append("The model's sampling rate is unknown, so the data was not resampled.")
        return self.schema.align(replace(data, notes=(*data.notes, *notes)))

    @override
    def make_fallback(self) -> Self | None:
        # The file may have been saved with another delimiter, encoding or date format than the training file.
        options = replace(self.options, **{name: self.arguments.get(name) for name in _FILE_FORMAT_OPTIONS})
        return None if options == self.options else replace(self, options=options)

    @override
    def is_inherited(self, option: str) -> bool:
        return bool(getattr(self.schema.options, option) == getattr(self.options, option))

    @override
    def get_image_flag(self) -> bool:
        return self.schema.kind == "images" if self.options.images is None else self.options.images

    @override
    def get_image_shape(self) -> tuple[int, ...]:
        if not self.schema.image_shape:
            raise DataError(f"the model takes {self.schema.kind}, but the data contains images")
        return self.schema.image_shape

    @override
    def is_channels_first_image(self, shape: tuple[int, ...]) -> bool:
        image_shape = self.schema.image_shape
        if len(shape) != 4 or self.options.channels_first is not None:
            return super().is_channels_first_image(shape)
        is_last, is_first = image_shape == shape[1:], image_shape == (*shape[2:], shape[1])
        if is_last and is_first:
            return bool(self.schema.options.channels_first)
        return is_first or (not is_last and super().is_channels_first_image(shape))

    @override
    def is_channels_first_sequence(self, shapes: Set[tuple[int, ...]]) -> bool:
        """Keep the axis order of the training file, unless only the other order fits the model."""
        if self.options.channels_first is not None:
            return self.options.channels_first
        was_first, channel_count = bool(self.schema.options.channels_first), len(self.schema.channels)
        if len(next(iter(shapes))) != 2:
            return was_first
        first_sizes, last_sizes = map(set, zip(*shapes, strict=True))
        channel_sizes, time_sizes = (first_sizes, last_sizes) if was_first else (last_sizes, first_sizes)
        if channel_sizes == {channel_count} or len(time_sizes) > 1:
            return was_first
        if len(channel_sizes) > 1:
            return not was_first
        is_swapped = time_sizes == {channel_count}
        if self.options.channels or self.options.ignore:
            # The file may have more channels than the model, so the channel count alone is not evidence.
            is_swapped &= channel_sizes == {self.schema.window} or max(channel_sizes) < channel_count
        return was_first != is_swapped

    @override
    def is_single_sample(self, shape: tuple[int, ...]) -> bool:
        if self.schema.image_shape:
            return self.schema.image_shape in (shape, (*shape, 1))
        return len(self.schema.channels) > 1 or shape[1] == 1 if len(shape) == 2 else len(shape) == 1

    @override
    def is_frame(self, shape: tuple[int, ...], *, is_in_clip_directory: bool) -> bool:
        is_inferred_frame = super().is_frame(shape, is_in_clip_directory=is_in_clip_directory)
        if self.options.layout:
            return is_inferred_frame
        if self.schema.kind == "images":
            return False
        # The channel count gives the frame size, unless the model uses a subset of the channels.
        if self.options.channels or self.options.ignore:
            return is_vector(shape) or is_inferred_frame
        channel_count = len(self.schema.channels)
        return channel_count > 1 and (is_vector(shape) or channel_count == math.prod(shape))

    @override
    def _select_channels(self, names: Sequence[str]) -> tuple[str, ...]:
        # The file may contain only the channels that were selected from the training file.
        return tuple(names) if len(names) == len(self.schema.channels) else super()._select_channels(names)

    def _reject_unknown_rate(self) -> None:
        """Raise if the training data was resampled using its time column, which this file does not have."""
        if self.options.rate and self.schema.options.time not in (None, ("none",)):
            raise DataError(
                f"the model takes {self.options.rate:g} Hz, but the data has no times to resample from; set its rate "
                f"with {format_option('source_rate')}, or select a time column with {format_option('time')}"
            )

    def _scale_pixels(self, data: Dataset) -> Dataset:
        """Convert images between the ranges 0 to 1 and 0 to 255, to match the training images."""
        if data.kind != "images" or self.schema.pixel_max is None:
            return data
        pixel_max = np.fmax.reduce(data.X, axis=None)
        is_byte_range = pixel_max > (1 if data.X.dtype == np.uint8 else _MIN_BYTE_RANGE_PIXEL)
        if self.schema.pixel_max <= 1 and is_byte_range:
            X, operation = data.X / np.float32(255), "divided"
        elif self.schema.pixel_max > _MIN_BYTE_RANGE_PIXEL and data.X.dtype.kind == "f" and 0 < pixel_max <= 1:
            X, operation = data.X * 255, "multiplied"
        else:
            return data
        note = f"Pixels were {operation} by 255 to match the model's training images."
        return replace(data, X=X, notes=(*data.notes, note))
