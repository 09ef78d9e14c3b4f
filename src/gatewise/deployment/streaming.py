"""Sliding-window inference on live data."""

from collections import deque
from collections.abc import Mapping
from itertools import islice
from typing import Any

import numpy as np
import torch
from numpy.typing import ArrayLike, NDArray

from gatewise._utils.formatting import format_name_list
from gatewise._utils.validation import check_count, check_probability
from gatewise.data.names import find_name_indices
from gatewise.data.sequences import as_sequences, fill_masked_values
from gatewise.deployment.fitted_model import FittedModel, InferenceModule
from gatewise.exceptions import DataError, ParameterError

MAX_HOLD = 10_000


class SlidingWindowPredictor:
    """Predicts from the last `window` steps that it has received.

    Args:
        model: A model of sequences or of a time series.
        window: The window length in steps. None is the training length.
    """

    def __init__(self, model: FittedModel, window: int | None = None) -> None:
        if model.window is None:
            raise ParameterError("an image model has no time axis to stream; call predict_proba on each image")
        self.window = model.window if window is None else window
        check_count("window", self.window)
        if model.network.has_fixed_length and self.window != model.window:
            raise ParameterError(f"with pooling='flatten', window must be the training length, {model.window}")
        self._model, self._module = model, InferenceModule(model)
        is_float64 = model.task == "forecasting" or model.input_dtype == torch.float64
        self._dtype = np.float64 if is_float64 else np.float32  # The same dtype as in the estimator's `predict`.
        self.reset()

    def reset(self) -> None:
        """Discard all steps, as at the start of a new recording."""
        self._frames: NDArray[Any] = np.empty((0, len(self._model.schema.channels)), dtype=self._dtype)
        self._is_range_checked = False
        self._top_class: int | None = None
        # The probabilities of `_top_class` since it became the most probable class, latest first.
        self._top_probabilities: deque[float] = deque(maxlen=MAX_HOLD)

    @property
    def ready(self) -> bool:
        """Whether the window is full."""
        return len(self._frames) == self.window

    def update(self, chunk: ArrayLike | Mapping[str, ArrayLike]) -> NDArray[np.float64]:
        """Append steps, and predict from the current window. An empty or invalid chunk leaves the stream unchanged.

        The result does not depend on how the steps were chunked, and an empty chunk repeats the last result. Only the
        first full window in which most steps have a value is range-checked, so that an unusual event cannot stop the
        stream.

        Args:
            chunk: One `(channels,)` frame or `(time, channels)` steps; `(channels, time)` for a model fitted with
                `channels_first=True`. A dict, a DataFrame or one of its rows is matched to the channels by name. With
                one channel, a flat array is a chunk.

        Returns:
            The probabilities, values or forecast. Until the window is full, they are based on the steps so far.
                A forecast is NaN while its target is missing from the whole window.

        Raises:
            DataError: If `chunk` has the wrong shape, text or infinity, or if the range check fails.
        """
        new_frames = self._convert_chunk(chunk)
        frames = np.concatenate([self._frames, new_frames[-self.window :]])[-self.window :]
        if not len(frames):
            raise DataError("the chunk is empty, and the stream has no earlier step to predict from")
        is_observed = ~self._model.network.find_missing(torch.from_numpy(frames)).numpy()
        # Only one window is checked: units are constant in a recording, and an unusual event must not stop the stream.
        is_checkable = len(frames) == self.window and 2 * int(is_observed.any(axis=1).sum()) > self.window
        if is_checkable and not self._is_range_checked and self._model.check_window:
            self._model.check_window(frames)
        prediction = self._predict_window(frames)
        self._frames, self._is_range_checked = frames, self._is_range_checked or is_checkable
        if not is_observed.any():
            self._top_probabilities.clear()
        elif len(new_frames) and self._model.classes is not None:
            if (top_class := int(prediction.argmax())) != self._top_class:
                self._top_probabilities.clear()
            self._top_class = top_class
            self._top_probabilities.appendleft(float(prediction[top_class]))
        return prediction

    def label(self, threshold: float = 0.5, hold: int = 1) -> Any:
        """Return the debounced class of a classifier's stream.

        Args:
            threshold: The minimum probability.
            hold: The number of consecutive updates, at most 10,000.

        Returns:
            The class that was the most probable, with at least `threshold`, in each of the last `hold` updates. None
                if there is no such class, or if every value in the window is missing.
        """
        if self._model.classes is None:
            raise ParameterError("only a classifier's stream has labels; use the values that update returns")
        check_probability("threshold", threshold)
        check_count("hold", hold)
        if hold > MAX_HOLD:
            raise ParameterError(f"expected hold to be at most {MAX_HOLD} updates, got {hold}")
        is_stable = len(self._top_probabilities) >= hold and min(islice(self._top_probabilities, hold)) >= threshold
        return self._model.classes[self._top_class] if is_stable else None

    def _predict_window(self, frames: NDArray[Any]) -> NDArray[np.float64]:
        if self._model.network.has_fixed_length:
            frames = np.pad(frames, ((self.window - len(frames), 0), (0, 0)), constant_values=np.nan)
        x = torch.from_numpy(frames.T[None] if self._model.channels_first else frames[None])
        with torch.no_grad():
            prediction: NDArray[np.float64] = self._module(x).numpy().astype(np.float64)[0]
        # A forecast is NaN while its target is missing from the whole window, which must not stop the stream.
        if self._model.task != "forecasting" and not np.isfinite(prediction).all():
            raise DataError("the network's output for this window is not finite; use a bounded gate and candidate")
        return prediction

    def _convert_chunk(self, chunk: Any) -> NDArray[Any]:
        """Validate `chunk`, and convert it to shape `(time, channels)`."""
        channel_count, has_keys = len(self._model.schema.channels), hasattr(chunk, "keys")
        values = fill_masked_values(self._select_channels(chunk) if has_keys else chunk)
        if self._model.channels_first and not has_keys and values.shape[:-1] == (channel_count,):
            values = values.T
        if values.shape in ((0,), (0, channel_count)):
            return self._frames[:0]
        is_flat = values.ndim < 2 and channel_count in (1, values.size)
        if not is_flat and values.shape[1:] != (channel_count,):
            raise DataError(
                f"expected a frame of {channel_count} channels, or a chunk of shape (time, {channel_count}); "
                f"got {values.shape}"
            )
        return as_sequences(values.reshape(1, -1, channel_count), self._dtype).frames

    def _select_channels(self, chunk: Any) -> ArrayLike:
        """Select the model's channels from a dict, or from a DataFrame or Series if both sides have names."""
        keys, schema = list(chunk.keys()), self._model.schema
        if not isinstance(chunk, Mapping) and not (schema.named and any(isinstance(key, str) for key in keys)):
            return np.asarray(chunk)
        names = [str(key) for key in keys]
        indices = [index for index in find_name_indices(names, schema.channels) if index is not None]
        if len(indices) < len(schema.channels):
            raise DataError(
                f"the model needs the channels {format_name_list(schema.channels)}; "
                f"the chunk has {format_name_list(names)}"
            )
        return np.stack([np.asarray(chunk[keys[index]]) for index in indices], axis=-1)
