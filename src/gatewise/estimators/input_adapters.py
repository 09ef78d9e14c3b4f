"""Converting the `X` that a user passes to a validated `Dataset`, and that to network inputs."""

from dataclasses import dataclass, replace
from typing import Any, Protocol

import numpy as np
from numpy.typing import DTypeLike, NDArray
from sklearn.utils.validation import check_array
from torch import Tensor

from gatewise._utils.formatting import format_option
from gatewise._utils.validation import check_choice
from gatewise.data import Dataset, ReadOptions, Schema, Sequences, as_sequences
from gatewise.data.axis_order import check_axis_order
from gatewise.data.sequences import fill_masked_values
from gatewise.exceptions import DataError, ParameterError
from gatewise.networks import NetworkSpec, to_tensor
from gatewise.training import Inputs

_MAX_COLOR_CHANNELS = 4
_PIXEL_SCALE_RATIO = 16  # The geometric mean of the two common pixel maxima, 1 and 255.


class InputAdapter(Protocol):
    """The part of a supervised estimator that depends on the kind of sample. It holds no fitted state."""

    def to_dataset(self, X: Any) -> Dataset:
        """Validate and convert `X`."""

    def check_training_data(self, data: Dataset) -> None:
        """Raise for data that a fit would silently misinterpret."""

    def align_dataset(self, data: Dataset, schema: Schema) -> Dataset:
        """Match `data` to the `schema` of the training data, or raise `DataError`."""

    def to_inputs(self, data: Dataset, like: Inputs | None = None) -> Inputs:
        """Convert `data` to network inputs, with the dtype of `like` if that is given."""

    def to_prediction_inputs(self, X: Any, schema: Schema, spec: NetworkSpec) -> Inputs:
        """Convert `X` to inputs of the fitted network that `schema` and `spec` describe."""


@dataclass(frozen=True)
class SequenceAdapter:
    """Accepts arrays, lists of arrays or DataFrames of any lengths, and a `Dataset` of sequences."""

    channels_first: bool | None

    def __post_init__(self) -> None:
        check_choice("channels_first", self.channels_first, None, True, False)

    def to_dataset(self, X: Any, dtype: DTypeLike | None = None) -> Dataset:
        if isinstance(X, Dataset):
            if X.kind != "sequences":
                raise DataError("the data holds images; use ImageClassifier")
            return X
        names: tuple[str, ...] = ()
        if getattr(X, "ndim", None) == 1 and X.dtype == object:
            X = list(X)
        if isinstance(X, list | tuple) and len(X) and all(hasattr(sample, "columns") for sample in X):
            columns = list(X[0].columns)
            if any(set(sample.columns) != set(columns) for sample in X):
                raise DataError(f"every sample of X must have the columns of the first, {columns}")
            names = tuple(columns) if all(isinstance(name, str) for name in columns) else ()
            X = [_to_float_array(sample if list(sample.columns) == columns else sample[columns]) for sample in X]
        elif hasattr(X, "columns") or hasattr(X, "toarray") or (isinstance(X, np.ndarray) and _is_invalid_table(X)):
            X = _to_float_array(X)
        elif self.channels_first:
            X = _transpose_samples(X)
        sequences = as_sequences(X, dtype)
        data = Dataset(sequences, channels=names, options=ReadOptions(channels_first=self.channels_first))
        data.__dict__["sequences"] = sequences  # Fills the cached property, so that the values are validated once.
        return data

    def check_training_data(self, data: Dataset) -> None:
        if data.options.channels_first is not None:
            return
        if self.channels_first:
            raise ParameterError(
                "channels_first=True applies to arrays, but X is a Dataset, which is (samples, time, channels); "
                "pass channels_first=True to gatewise.read instead"
            )
        # `read` has already checked a file, and named channels are unambiguous.
        if self.channels_first is None and data.source is None and not data.schema.named:
            check_axis_order(data.X)

    def align_dataset(self, data: Dataset, schema: Schema) -> Dataset:
        actual, expected = len(data.channels), len(schema.channels)
        if actual != expected and not (schema.named and data.schema.named):
            axes = f"{expected}, time" if data.options.channels_first else f"time, {expected}"
            raise DataError(
                f"X has {actual} channels, but the model was fitted on {expected}; expected shape (samples, {axes})"
            )
        return schema.align(data)

    def to_inputs(self, data: Dataset, like: Inputs | None = None) -> Sequences:
        return as_sequences(data.X, like.frames.dtype) if isinstance(like, Sequences) else data.sequences

    def to_prediction_inputs(self, X: Any, schema: Schema, spec: NetworkSpec) -> Sequences:
        channels_first, channel_count = schema.options.channels_first, len(schema.channels)
        shape = getattr(X, "shape", ())
        if isinstance(X, np.ndarray) and shape[2:] == (channel_count,) and not channels_first:
            return as_sequences(X, spec.input_dtype)  # No names need matching. This minimizes single-sample latency.
        # With one channel, each step would otherwise be predicted as a separate sample.
        if shape[1:] == (channel_count,) and spec.input_shape[0] > 1:
            raise DataError(f"X has shape {shape}, which is one sample's (time, channels); pass it in a list, as [X]")
        if channels_first and shape[:-1] == (channel_count,) and channel_count > 1:
            raise DataError(f"X has shape {shape}, which is one sample's (channels, time); pass it in a list, as [X]")
        if channels_first and isinstance(X, list | tuple | np.ndarray) and len(X):
            # `Dataset.X` is always channels-last, which its shape reveals unless the samples are square.
            sample_shape = np.shape(X[0])
            channels_first = sample_shape[:1] == (channel_count,) or sample_shape[1:] != (channel_count,)
        data = SequenceAdapter(channels_first).to_dataset(X, spec.input_dtype)
        return as_sequences(self.align_dataset(data, schema).X, spec.input_dtype)


@dataclass(frozen=True)
class ImageAdapter:
    """Accepts `(samples, height, width[, channels])` arrays, and a `Dataset` of images."""

    check_range: bool

    def to_dataset(self, X: Any) -> Dataset:
        if isinstance(X, Dataset) and X.kind != "images":
            raise DataError(
                f"the data holds sequences; use SequenceClassifier, or read it with {format_option('images', True)}"
            )
        samples = X.X if isinstance(X, Dataset) else X
        if isinstance(samples, list | tuple) and len({np.shape(image) for image in samples}) > 1:
            raise DataError("the images of X must all have one size; resize them first")
        images = fill_masked_values(samples)
        if images.ndim not in (3, 4) or not images.size:
            raise DataError(
                f"X must have shape (samples, height, width[, channels]), and not be empty; got {images.shape}"
            )
        if images.dtype != np.uint8:  # Bytes are not converted, since float32 needs four times the memory.
            rows = images.reshape(len(images), images.shape[1], -1)
            images = as_sequences(rows, np.float32).frames.reshape(images.shape)
        return replace(X, X=images) if isinstance(X, Dataset) else Dataset(images, kind="images")

    def check_training_data(self, data: Dataset) -> None:
        if data.X.ndim == 4 and data.X.shape[1] in (1, 3) and min(data.X.shape[2:]) > _MAX_COLOR_CHANNELS:
            raise DataError(
                f"X has shape {data.X.shape}, with its channels first; pass (samples, height, width, channels), "
                "such as X.transpose(0, 2, 3, 1)"
            )

    def align_dataset(self, data: Dataset, schema: Schema) -> Dataset:
        if (shape := np.atleast_3d(data.X[0]).shape) != schema.image_shape:
            raise DataError(
                f"the images have (height, width, channels) {shape}, but the model was fitted on {schema.image_shape}"
            )
        pixel_max = np.fmax.reduce(data.X, axis=None)
        # Rescaling automatically would make an image's prediction depend on the rest of its batch.
        if self.check_range and schema.pixel_max and _has_different_scale(pixel_max, schema.pixel_max):
            raise DataError(
                f"the maximum pixel value is {pixel_max:.4g}, but was {schema.pixel_max:.4g} in training; rescale the "
                "images to the training range, read files with gatewise.read(path, like=model.schema_), or skip this "
                f"check with {format_option('check_range', False)}"
            )
        return data

    def to_inputs(self, data: Dataset, like: Inputs | None = None) -> Tensor:
        return to_tensor(data.X if data.X.ndim == 4 else data.X[..., None])

    def to_prediction_inputs(self, X: Any, schema: Schema, spec: NetworkSpec) -> Tensor:
        return self.to_inputs(self.align_dataset(self.to_dataset(X), schema))


def is_table(X: Any) -> bool:
    """Whether `X` is two-dimensional, like the input of other scikit-learn estimators."""
    if isinstance(X, list | tuple):
        return len(X) > 0 and np.ndim(X[0]) == 1 and len({np.shape(row) for row in X}) == 1
    return hasattr(X, "__array__") and len(X.shape if hasattr(X, "shape") else np.asarray(X).shape) == 2


def convert_array(values: Any, **options: Any) -> NDArray[Any]:
    """Call scikit-learn's `check_array` with `options`, and convert its `ValueError` to `DataError`."""
    try:
        return np.asarray(check_array(values, **options))
    except ValueError as error:
        raise DataError(str(error)) from error


def _to_float_array(X: Any) -> NDArray[Any]:
    """Convert pandas' missing values to NaN, and reject strings and sparse matrices."""
    return convert_array(X, dtype=(np.float64, np.float32), ensure_all_finite=False, input_name="X")


def _transpose_samples(X: Any) -> Any:
    if isinstance(X, list | tuple):
        return [fill_masked_values(sample).T for sample in X]
    array = fill_masked_values(X)
    return array.swapaxes(1, 2) if array.ndim == 3 else array


def _is_invalid_table(X: NDArray[Any]) -> bool:
    """Whether `X` is complex, one-dimensional or empty. These get scikit-learn's standard messages."""
    return X.dtype.kind == "c" or (X.dtype != object and (X.ndim == 1 or (X.ndim == 2 and not X.size)))


def _has_different_scale(pixel_max: Any, training_max: float) -> bool:
    if pixel_max > _PIXEL_SCALE_RATIO * training_max > 0:
        return True
    # A dark 8-bit image still has integer values. For other training scales, darkness is no evidence.
    is_normalized = isinstance(pixel_max, np.floating) and (pixel_max == 1 or pixel_max % 1 > 0)
    return bool(is_normalized and 0 < 2 * _PIXEL_SCALE_RATIO * pixel_max < training_max <= 255)
