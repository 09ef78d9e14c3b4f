"""`Planner`: infers how to read training data from the data and the options."""

from collections.abc import Sequence, Set
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray

from gatewise._utils.formatting import format_option
from gatewise.data.dataset import Dataset
from gatewise.data.inference.plan import ColumnRoles, ReadPlan, Segmentation
from gatewise.data.names import select_names
from gatewise.data.options import ReadOptions
from gatewise.exceptions import DataError, ParameterError

_SEQUENCE_OPTIONS = ("channels", "ignore", "window", "step", "rate", "source_rate", "missing_value")
_IMAGE_CHANNEL_COUNTS = (1, 3, 4)
_MIN_IMAGE_SIDE = 8
_HOLISTIC_FRAME_SHAPE = (1662,)
# MediaPipe's hand, pose, two hands, pose with hands, face, face with irises, and all of them.
_LANDMARK_COUNTS = (21, 33, 42, 75, 468, 478, 543)


@dataclass(frozen=True)
class Planner:
    """Makes the decisions that a file format leaves open, from the data and `options`.

    A reader receives a planner and never sees a model. To read data for a model, `SchemaPlanner` overrides the
    decisions that the model's schema determines.

    Attributes:
        options: The read options.
        is_strict: Whether it is an error if the source cannot satisfy an option or has ambiguous labels.
        preferred_split: The split to read from a source that has a training and a test split.
    """

    options: ReadOptions
    is_strict: ClassVar[bool] = True
    preferred_split: ClassVar[str] = "train"

    def plan_arrays(self, data: Dataset) -> ReadPlan:
        """Return a plan with the layout "arrays" for `data`, the samples that a reader returned."""
        options = replace(self.options, target=data.options.target or self.options.target)
        if self.is_strict and options.group and options.group != "none" and data.groups is None:
            raise ParameterError(f"this format has no subjects for {format_option('group')} to select")
        for option in _SEQUENCE_OPTIONS if data.kind == "images" else ():
            if getattr(options, option) is not None:
                raise ParameterError(f"{format_option(option)} applies to sequences, but the data contains images")
        channels = self._select_channels(data.channels)
        return plan_whole_samples(ReadPlan("arrays", options, ColumnRoles(channels=channels), channels))

    def finalize_dataset(self, data: Dataset) -> Dataset:
        """Return the result of reading, given the preprocessed `data`."""
        return data

    def make_fallback(self) -> Self | None:
        """Return the planner to retry with after an error, if there is one."""
        return None

    def is_inherited(self, option: str) -> bool:
        """Return whether the value of `option` describes another file, so that this file need not match it."""
        return False

    def get_image_flag(self) -> bool | None:
        """Return True if the samples are images, False if they are sequences, or None if that is unknown."""
        return self.options.images

    def get_image_shape(self) -> tuple[int, ...] | None:
        """Return the (height, width, channels) to convert image files to, or None to select it from the files."""
        return None

    def is_image_array(self, X: NDArray[Any]) -> bool:
        """Return whether `X`, with 2 to 4 axes, contains images. Raises `DataError` if that is ambiguous."""
        if (is_image := self.get_image_flag()) is not None:
            return is_image
        height, width = X.shape[2:] if self.is_channels_first_image(X.shape) else (*X.shape, 1)[1:3]
        is_square = height == width >= _MIN_IMAGE_SIDE
        if X.ndim < 4:
            return is_square and X.dtype == np.uint8
        if is_square or X.dtype == np.uint8:
            return True
        raise DataError(
            f"an array of shape {X.shape} can contain images or (samples, time, points, coordinates); "
            f"set {format_option('images', True)} or {format_option('images', False)}"
        )

    def is_channels_first_image(self, shape: tuple[int, ...]) -> bool:
        """Return whether an image array of `shape` is (samples, channels, height, width)."""
        if len(shape) == 4 and self.options.channels_first is not None:
            return self.options.channels_first
        return len(shape) == 4 and shape[1] in _IMAGE_CHANNEL_COUNTS and shape[3] > max(_IMAGE_CHANNEL_COUNTS)

    def is_channels_first_sequence(self, shapes: Set[tuple[int, ...]]) -> bool | None:
        """Return whether sequence samples of these `shapes` have the channel axis first, or None if unknown."""
        return self.options.channels_first

    def is_single_sample(self, shape: tuple[int, ...]) -> bool:
        """Return whether an unlabelled array of `shape` is one sample, without a sample axis."""
        if len(shape) != 2:
            return len(shape) == 1
        return self.options.layout != "wide" if self.options.layout else self.options.window is not None

    def is_frame(self, shape: tuple[int, ...], *, is_in_clip_directory: bool) -> bool:
        """Return whether numbered files that contain arrays of `shape` are time steps, and not samples."""
        if self.options.layout:
            return self.options.layout != "wide"
        is_landmarks = len(shape) == 2 and shape[0] in _LANDMARK_COUNTS and 2 <= shape[1] <= 4
        return shape == _HOLISTIC_FRAME_SHAPE or (is_in_clip_directory and (is_vector(shape) or is_landmarks))

    def _select_channels(self, names: Sequence[str]) -> tuple[str, ...]:
        ignored = set(select_names(names, self.options.ignore or (), "ignore"))
        selected = select_names(names, self.options.channels, "channels") if self.options.channels else names
        if not (channels := tuple(name for name in selected if name not in ignored)):
            raise ParameterError(f"{format_option('ignore')} excludes all channels")
        return channels


def is_vector(shape: tuple[int, ...]) -> bool:
    """Return whether `shape` is (n,) or (1, n)."""
    return shape[:-1] in ((), (1,))


def plan_whole_samples(plan: ReadPlan) -> ReadPlan:
    """Return `plan` for samples that are already assembled, which are divided only if `window` is set."""
    options = plan.options
    if options.step and not options.window:
        raise ParameterError(f"{format_option('step')} requires {format_option('window')}")
    segmentation = Segmentation("window" if options.window else "segment", options.window)
    return replace(plan, segmentation=segmentation, source_rate=options.source_rate)
