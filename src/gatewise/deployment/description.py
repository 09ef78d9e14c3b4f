"""JSON encodings of the values in a model's description: constructor arguments, classes and arrays."""

import json
import math
from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from gatewise.exceptions import ModelFileError
from gatewise.networks import NetworkConfig, deserialize_config, serialize_config
from gatewise.nn.activations import get_activation_name

_LABEL_DTYPES = {np.dtype(code).name: np.dtype(code) for code in "?bhiqBHIQefd"}


def to_json_types(value: object) -> Any:
    """Copy `value`, converting NumPy arrays and scalars, which parameter searches pass, to built-in types."""
    return json.loads(json.dumps(value, default=lambda item: np.asarray(item).tolist()))


def serialize_parameter(value: object) -> object:
    """Encode the value of one constructor argument. An activation function is stored by name."""
    if isinstance(value, NetworkConfig):
        return {"config": serialize_config(value)}
    if isinstance(value, Mapping):
        return {"items": list(value.items())}  # A JSON object would convert numeric keys to strings.
    if isinstance(value, np.random.RandomState):
        return None  # The fit has advanced its state, so it would not reproduce the fit.
    if isinstance(value, torch.device):
        return str(value)
    return get_activation_name(value) if callable(value) else value


def deserialize_parameter(value: Any) -> Any:
    """Invert `serialize_parameter`."""
    if not isinstance(value, dict):
        return value
    return deserialize_config(value["config"]) if "config" in value else dict(value["items"])


def serialize_classes(classes: NDArray[Any]) -> dict[str, Any]:
    """Encode `(classes,)` labels with their dtype."""
    return {"values": classes.tolist(), "dtype": "str" if classes.dtype.kind == "U" else classes.dtype.name}


def deserialize_classes(entry: Mapping[str, Any]) -> NDArray[Any]:
    """Invert `serialize_classes`."""
    return np.array(entry["values"], dtype=str if entry["dtype"] == "str" else _LABEL_DTYPES[entry["dtype"]])


def serialize_array(values: NDArray[np.float64]) -> list[float | None]:
    """Encode one-dimensional `values`, with None for NaN."""
    return [None if math.isnan(value) else value for value in values.tolist()]


def deserialize_array(entry: Mapping[str, Any], key: str, shape: tuple[int, ...]) -> NDArray[np.float64]:
    """Decode `entry[key]` as float64, with NaN for None. Raises `ModelFileError` unless it has `shape`."""
    array = np.array(entry[key], dtype=np.float64)
    if array.shape != shape:
        raise ModelFileError(f"{key} must have shape {shape}, got {array.shape}")
    return array
